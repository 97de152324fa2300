//! Real folders, repositories and signatures for tests.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use super::git::{Access, Mirror};
use super::{Fence, Selection};

/// Runs a program that must succeed, free of the developer's Git settings, and gives its output.
pub fn run(folder: &Path, program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program)
        .args(arguments)
        .current_dir(folder)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .output()
        .unwrap();
    assert!(output.status.success(), "{program} {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

pub fn select(paths: &[&str]) -> Selection {
    Selection {
        paths: paths.iter().map(|path| path.to_string()).collect(),
        fence: Fence::Without(Default::default()),
        documents: Default::default(),
        unsaved: Default::default(),
        max_file_bytes: 100,
        max_bytes: usize::MAX,
        is_lenient: false,
    }
}

pub fn access() -> Access {
    Access {
        username: None,
        token: None,
        ssh_key_file: None,
        ssh_key: None,
        ssh_passphrase: None,
        confinement: None,
        known_hosts_file: None,
        ca_file: None,
        timeout: Duration::from_secs(30),
    }
}

/// A tree, with room around it for what must lie outside.
pub struct Sandbox {
    pub around: TempDir,
    pub root: PathBuf,
}

impl Sandbox {
    pub fn new() -> Sandbox {
        let around = tempfile::tempdir().unwrap();
        let root = around.path().canonicalize().unwrap().join("tree");
        fs::create_dir(&root).unwrap();
        Sandbox { around, root }
    }

    pub fn repository() -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox.git("init -b main");
        sandbox
    }

    pub fn write(&self, path: &str, content: &str) {
        fs::write(self.vacant(path), content).unwrap();
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.vacant(path)).unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.root.join(from), self.root.join(to)).unwrap();
    }

    fn vacant(&self, path: &str) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn git(&self, command: &str) -> String {
        let command = format!("-c user.name=release-lead -c user.email=lead@example.com {command}");
        run(&self.root, "git", &command.split(' ').collect::<Vec<_>>())
    }

    pub fn commit(&self, message: &str) -> String {
        self.git("add --all");
        self.git(&format!("commit --allow-empty -m {message}"));
        self.git("rev-parse HEAD")
    }

    pub fn cache(&self) -> PathBuf {
        self.around.path().join("cache")
    }

    pub fn mirror(&self) -> Mirror {
        Mirror::new(&self.cache(), self.root.to_str().unwrap())
    }
}

pub fn signature_fixture(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/signatures").join(name)).unwrap()
}

/// The private key, the public key, and its signature of "data".
pub fn ssh_signed(kind: &str, namespace: &str) -> [String; 3] {
    let folder = tempfile::tempdir().unwrap();
    let bits = if kind == "rsa" { "2048" } else { "256" };
    fs::write(folder.path().join("data"), "data").unwrap();
    run(folder.path(), "ssh-keygen", &["-q", "-t", kind, "-b", bits, "-N", "", "-C", "laptop", "-f", "key"]);
    run(folder.path(), "ssh-keygen", &["-Y", "sign", "-n", namespace, "-f", "key", "data"]);
    ["key", "key.pub", "data.sig"].map(|name| fs::read_to_string(folder.path().join(name)).unwrap())
}
