//! Fetching through a real `sshd`.

use std::fs::File;
use std::process::{Child, Command};

use crate::git::repository::*;
use crate::support::*;

/// A server or an agent, which ends when dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Lets the key `deploy` in as the current user, and has the host keys `host` and `ecdsa`.
pub struct Sshd {
    port: u16,
    user: String,
    _process: Process,
}

impl Sshd {
    pub fn start(repo: &Repository) -> Self {
        let (port, site) = (free_port(), repo.path("").display().to_string());
        repo.key("host");
        if !repo.path("ecdsa.key").exists() {
            repo.tool("ssh-keygen", &["-q", "-t", "ecdsa", "-N", "", "-f", "ecdsa.key"]);
        }
        repo.write("authorized_keys", repo.key("deploy"));
        let settings = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {site}/host.key\nHostKey {site}/ecdsa.key
            AuthorizedKeysFile {site}/authorized_keys\nPidFile none\nStrictModes no\nUsePAM no
            PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitRootLogin prohibit-password\n"
        );
        let [config, log] = ["config", "log"].map(|kind| format!("sshd-{port}.{kind}"));
        repo.write(&config, settings);
        // Only root needs this folder, and only root can make it.
        drop(std::fs::create_dir_all("/run/sshd"));
        // It starts itself again for each connection, and so must be named by its whole path.
        let program = repo.tool("sh", &["-c", "PATH=$PATH:/usr/sbin; command -v sshd"]);
        let mut command = Command::new(program);
        command.args(["-D", "-e", "-f"]).arg(repo.path(&config));
        // Newer servers turn an address away for a while after failed logins, which these tests are full of.
        let no_penalties = ["-o", "PerSourcePenalties=no"];
        let check = Command::new(command.get_program()).args(command.get_args()).args(no_penalties).arg("-t").output();
        if check.unwrap().status.success() {
            command.args(no_penalties);
        }
        let mut process = Process(command.stderr(File::create(repo.path(&log)).unwrap()).spawn().unwrap());
        wait_until("sshd to listen", || {
            assert!(process.0.try_wait().unwrap().is_none(), "{}", repo.read(&log));
            repo.read(&log).contains("Server listening")
        });
        Self { port, user: repo.tool("id", &["-un"]), _process: process }
    }

    pub fn url(&self, repo: &Repository) -> String {
        format!("ssh://{}@127.0.0.1:{}{}", self.user, self.port, repo.path("repo").display())
    }

    pub fn known_as(&self, key: &str) -> String {
        format!("[127.0.0.1]:{} {key}\n", self.port)
    }
}

#[test]
fn only_a_known_host_key_is_trusted() {
    let repo = Repository::new();
    let sshd = Sshd::start(&repo);
    repo.set("ssh_key_file = 'deploy.key'\nknown_hosts_file = 'known_hosts'");
    let daemon = repo.follow_at(&sshd.url(&repo));
    ends(&daemon, "unreachable", &["the host key SHA256:", "ssh-keyscan"]);

    let (host, right) = (repo.key("host"), sshd.known_as(&repo.key("host")));
    repo.write("hashed", &right);
    repo.tool("ssh-keygen", &["-H", "-f", "hashed"]);
    for trusted in [right.clone(), repo.read("hashed"), sshd.known_as(&repo.key("ecdsa")), format!("[127.*]:* {host}")]
    {
        repo.write("known_hosts", trusted);
        applies(&daemon, &repo.commit("dev", &[]));
    }
    for untrusted in [
        sshd.known_as(&repo.key("impostor")),
        format!("{right}@revoked * {host}"),
        format!("*,!*127.0.0.1* {host}"),
        format!("[127.0.0.1]:1 {host}"),
    ] {
        repo.write("known_hosts", untrusted);
        ends(&daemon, "unreachable", &["is not trusted"]);
    }
}

#[test]
fn the_key_and_its_passphrase_must_be_right_and_are_shown_nowhere() {
    let repo = Repository::on(Site::new().env("HOOKWRIGHT_LOG__LEVEL", "trace"));
    let sshd = Sshd::start(&repo);
    repo.write(".ssh/known_hosts", sshd.known_as(&repo.key("host")));
    repo.tool("ssh-keygen", &["-q", "-p", "-a", "1", "-N", "right-phr4se", "-f", "deploy.key"]);
    repo.set("ssh_key_file = 'identity'\nssh_passphrase_file = 'passphrase'");
    repo.write("passphrase", "right-phr4se\n");
    let daemon = repo.follow_at(&sshd.url(&repo));
    ends(&daemon, "unreachable", &["cannot read the SSH key"]);
    repo.write("identity", repo.read("dev.key"));
    ends(&daemon, "unreachable", &["authentication with the SSH key"]);

    repo.write("identity", repo.read("deploy.key"));
    applies(&daemon, &repo.commit("dev", &[WORKFLOW]));
    repo.write("passphrase", "wrong-phr4se");
    ends(&daemon, "unreachable", &["the passphrase"]);
    assert_lacks(daemon.log() + &repo.ok(&["status"]), "phr4se");
}

#[test]
fn an_agent_and_addresses_in_the_style_of_scp_work() {
    let repo = Repository::on(Site::new().env("SSH_AUTH_SOCK", "agent"));
    let sshd = Sshd::start(&repo);
    repo.write(".ssh/known_hosts", sshd.known_as(&repo.key("host")));
    assert_has(repo.fails(1, &["validate", "--git", &sshd.url(&repo)]), "SSH agent");

    let mut agent = repo.program("ssh-agent", &["-D", "-a", "agent"]);
    let _agent = Process(agent.stdout(std::process::Stdio::null()).spawn().unwrap());
    wait_until("the agent to listen", || repo.path("agent").exists());
    assert_has(repo.fails(1, &["validate", "--git", &sshd.url(&repo)]), "SSH agent");
    repo.tool("ssh-add", &["deploy.key"]);
    let (user, port, path) = (&sshd.user, sshd.port, repo.path("repo").display().to_string());
    repo.ok(&["validate", "--git", &format!("[{user}@127.0.0.1:{port}]:{path}")]);
    repo.set(&format!("username = '{user}'"));
    repo.ok(&["validate", "--git", &format!("[127.0.0.1:{port}]:{path}")]);
    assert_has(repo.fails(1, &["validate", "--git", &format!("{}-missing", sshd.url(&repo))]), "check the address");
}
