//! A scratch folder with its own store, in which the built binary is run.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{Backend, Daemon};

pub const BINARY: &str = env!("CARGO_BIN_EXE_hookwright");
pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

pub struct Site {
    folder: TempDir,
    variables: BTreeMap<String, String>,
    /// `TEST_BINARY` names another build, such as an installed one.
    pub binary: String,
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

impl Site {
    /// On SQLite, or with `TEST_STORE=postgres` on a new database of the tests' own server.
    pub fn new() -> Self {
        match std::env::var("TEST_STORE").as_deref() {
            #[cfg(feature = "system-tests")]
            Ok("postgres") => Self::on_postgres(&super::postgres::SHARED.url()),
            Ok(other) => panic!("TEST_STORE={other}: it can only be postgres, with --features system-tests"),
            Err(_) => Self::on_sqlite(),
        }
    }

    /// `server` is an address without a database, such as `postgres://user@127.0.0.1:5432`.
    #[cfg(feature = "system-tests")]
    pub fn on_postgres(server: &str) -> Self {
        let name = format!("site_{:x}", rand::random::<u64>());
        super::sql(&format!("{server}/postgres"), &format!("CREATE DATABASE {name}")).unwrap();
        let site = Self::on_sqlite().env("HOOKWRIGHT_STORE", format!("{server}/{name}"));
        // A daemon that takes over from a killed one waits for its lease.
        site.env("HOOKWRIGHT_KEY", name).env("HOOKWRIGHT_REPLICAS__LEASE", "3s")
    }

    #[track_caller]
    #[cfg(feature = "system-tests")]
    pub fn variable(&self, name: &str) -> &str {
        &self.variables[name]
    }

    /// For a test that looks at the store's files, or at what only a SQLite store does.
    pub fn on_sqlite() -> Self {
        let binary = std::env::var("TEST_BINARY").unwrap_or_else(|_| BINARY.into());
        Self { folder: TempDir::new().unwrap(), variables: BTreeMap::new(), binary }
    }

    /// With `config/main.yaml`, in which `BACKEND` stands for the backend's address.
    pub fn with_config(yaml: &str, backend: &Backend) -> Self {
        let site = Self::new();
        site.configure(yaml, backend);
        site
    }

    pub fn configure(&self, yaml: &str, backend: &Backend) {
        self.write("config/main.yaml", yaml.replace("BACKEND", &backend.url));
    }

    /// Sets a variable for all later commands and daemons.
    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.insert(name.into(), value.to_string());
        self
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Saves as an editor does, by renaming, so that no half-written file is ever seen.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let (path, draft) = (self.path(relative), self.path(".draft"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&draft, content).unwrap();
        std::fs::rename(draft, path).unwrap();
    }

    #[track_caller]
    pub fn read(&self, relative: &str) -> String {
        std::fs::read_to_string(self.path(relative)).unwrap()
    }

    /// The binary in this folder, with nothing of the caller's environment that could change what it does.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.program(&self.binary, arguments)
    }

    pub fn program(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.folder.path()).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.folder.path()).envs(&self.variables);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        finish(&mut self.command(arguments), b"")
    }

    pub fn run_with_input(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Output {
        finish(&mut self.command(arguments), input.as_ref())
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        self.run(arguments).exits(0).stdout
    }

    /// The standard error of a command that must exit with `code`.
    #[track_caller]
    pub fn fails(&self, code: i32, arguments: &[&str]) -> String {
        self.run(arguments).exits(code).stderr
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        self.run(&[arguments, &["--format", "json"]].concat()).exits(0).json()
    }

    #[track_caller]
    pub fn token(&self, subject: &str) -> String {
        self.ok(&["token", "create", subject]).trim().into()
    }

    /// How many rows the store has, such as `runs WHERE status = 'failed'`.
    #[track_caller]
    pub fn count(&self, rows: &str) -> usize {
        let query = format!("SELECT count(*) FROM {rows}");
        #[cfg(feature = "system-tests")]
        if let Some(url) = self.variables.get("HOOKWRIGHT_STORE") {
            return super::sql(url, &format!("SET search_path = hookwright; {query}")).unwrap()[0].parse().unwrap();
        }
        let store = rusqlite::Connection::open(self.path(".hookwright/state.db")).unwrap();
        store.query_row(&query, [], |row| row.get::<_, u32>(0)).unwrap() as usize
    }

    /// `hookwright serve config`.
    #[track_caller]
    pub fn serve(&self) -> Daemon<'_> {
        self.serve_with(&["config"])
    }

    /// On a free port, unless the arguments have `--listen`.
    #[track_caller]
    pub fn serve_with(&self, arguments: &[&str]) -> Daemon<'_> {
        Daemon::start(self, arguments)
    }
}

pub fn finish(command: &mut Command, input: &[u8]) -> Output {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // A command may end without reading its input.
        scope.spawn(move || drop(stdin.write_all(input)));
        child.wait_with_output().unwrap()
    });
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Output { code: output.status.code().unwrap_or(-1), stdout, stderr }
}
