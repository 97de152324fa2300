//! A PostgreSQL server of the tests' own, on loopback. Its programs must be on `PATH`.

use std::fs::File;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

use super::{free_port, sql, wait_until};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
/// Stops the server as in a crash once its input closes, and so also when the tests end without unwinding.
const SUPERVISOR: &str = r#"postgres "$@" & read -r _; kill -QUIT $!; wait; test -e shared && rm -r "$PWD""#;

/// For the tests that leave the server alone. It is never dropped, so its supervisor removes its folder.
pub static SHARED: LazyLock<Postgres> = LazyLock::new(|| {
    let server = Postgres::start();
    std::fs::write(server.folder.path().join("shared"), "").unwrap();
    server
});

pub struct Postgres {
    pub port: u16,
    folder: TempDir,
    supervisor: Option<Child>,
}

fn other_user() -> Option<u32> {
    rustix::process::geteuid().is_root().then_some(NOBODY)
}

impl Postgres {
    pub fn start() -> Self {
        Self::with_files(&[])
    }

    /// The files go into its data folder.
    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let mut server = Self { port: free_port(), folder: TempDir::new().unwrap(), supervisor: None };
        chown(server.folder.path(), other_user(), other_user()).unwrap();
        let options = ["-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"];
        let made = server.command("initdb").args(options).output().expect("initdb must be on PATH");
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        for (name, content) in files {
            let path = server.folder.path().join("data").join(name);
            std::fs::write(&path, content).unwrap();
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
            chown(&path, other_user(), other_user()).unwrap();
        }
        server.resume();
        server
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path());
        if let Some(user) = other_user() {
            command.uid(user).gid(user);
        }
        command
    }

    pub fn url(&self) -> String {
        format!("postgres://test@127.0.0.1:{}", self.port)
    }

    pub fn socket_folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    pub fn resume(&mut self) {
        let mut command = self.command("sh");
        command.args(["-c", SUPERVISOR, "sh", "-D", "data", "-h", "127.0.0.1", "-N", "300", "-k"]);
        let log = File::options().create(true).append(true).open(self.folder.path().join("log")).unwrap();
        command.arg(self.socket_folder()).args(["-p", &self.port.to_string()]);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log);
        self.supervisor = Some(command.spawn().unwrap());
        wait_until("PostgreSQL to start", || sql(&format!("{}/postgres", self.url()), "SELECT 1").is_ok());
    }

    /// With no checkpoint and no word to its clients.
    pub fn crash(&mut self) {
        if let Some(mut supervisor) = self.supervisor.take() {
            // `wait` closes its input first.
            supervisor.wait().unwrap();
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
