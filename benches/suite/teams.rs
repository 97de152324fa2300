//! A hundred trees against one. Each has ten workflows in ten files, and signed commits.

use std::net::{TcpListener, TcpStream};
use std::process::Child;
use std::time::Duration;

use http::Method;

use crate::git::repository::{Repository, applies};
use crate::git::workflow;
use crate::load::mebibytes;
use crate::support::daemon::Answer;
use crate::support::{Daemon, free_port, items, json, wait_until};
use crate::{in_turns, median, millis_of, report, report_turns};

const TREES: usize = 100;
const WORKFLOWS: usize = 10;
const HUGE: usize = 10_000;
const ROUNDS: usize = 31;
/// Two polls.
const IDLE: Duration = Duration::from_secs(30);
const SECRET: &str = "push-secret";

/// `git daemon` on loopback, which serves a site's repositories until it is dropped.
struct GitServer(Child, u16);

impl GitServer {
    fn start(repo: &Repository) -> Self {
        let (program, port) = (format!("{}/git-daemon", repo.git("--exec-path")), free_port());
        let arguments = [
            "--export-all",
            "--base-path=.",
            "--listen=127.0.0.1",
            &format!("--port={port}"),
            "--log-destination=none",
        ];
        let server = Self(repo.program(&program, &arguments).spawn().unwrap(), port);
        wait_until("git daemon to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }
}

impl Drop for GitServer {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

struct Teams {
    repo: Repository,
    /// Set if each tree has a repository of its own.
    server: Option<GitServer>,
    count: usize,
}

impl Teams {
    fn new(count: usize, are_remote: bool) -> Self {
        let repo = Repository::new();
        repo.write("secret", SECRET);
        repo.write("hookwright.toml", "[sync]\nwebhook_secret_file = 'secret'\nfetch_timeout = '1h'\n");
        let teams = Self { server: are_remote.then(|| GitServer::start(&repo)), repo, count };
        for team in 0..count {
            (0..WORKFLOWS).for_each(|number| teams.write(team, number, 0));
            let place = match &teams.server {
                Some(GitServer(_, port)) => {
                    teams.repo.tool("git", &["init", "-b", "main", &teams.folder(team)]);
                    teams.commit(team);
                    format!("git: 'git://127.0.0.1:{port}/team-{team}'")
                }
                None => format!("paths: [teams/team-{team}]"),
            };
            teams.declare(&format!("team-{team}"), &place);
        }
        teams.repo.commit("lead", &[]);
        teams
    }

    fn declare(&self, name: &str, place: &str) {
        let declaration = format!(
            "trees: {{ {name}: {{ principal: {name}, {place} }} }}
roles: {{ {name}: {{ permissions: ['workflow:{name}:*'] }} }}
principals: {{ {name}: {{ type: service_account, roles: [{name}] }} }}"
        );
        self.repo.write(&format!("repo/{name}.yaml"), declaration);
    }

    fn folder(&self, team: usize) -> String {
        if self.server.is_some() { format!("team-{team}") } else { format!("repo/teams/team-{team}") }
    }

    fn write(&self, team: usize, number: usize, version: usize) {
        let file = format!("{}/flow-{number}.yaml", self.folder(team));
        self.repo.write(&file, format!("namespace: team-{team}\n{}", workflow(number, version)));
    }

    fn commit(&self, team: usize) -> String {
        let git = |command: &str| self.repo.git_as("dev", &format!("-C ../{} {command}", self.folder(team)));
        git("add .");
        git(&format!("commit -q -m edit --gpg-sign={}", self.repo.path("dev.key").display()));
        git("rev-parse HEAD")
    }

    fn follow(&self) -> Daemon<'_> {
        let daemon = self.repo.follow();
        let count_synced = |trees: &[_]| trees.iter().filter(|it: &&serde_json::Value| it["state"] == "synced").count();
        daemon.wait_status("all trees", |status| {
            status.get("trees").is_some_and(|it| count_synced(items(it)) == self.count)
        });
        daemon
    }

    /// From sending the push webhook of one tree's commit until that is its newest revision. Gives the commit too.
    fn millis_of_push(&self, daemon: &Daemon, team: usize, version: usize) -> (f64, String) {
        self.write(team, 0, version + 1);
        let head = self.commit(team);
        let push = daemon.request(Method::POST, &format!("/sync?tree=team-{team}")).header("X-Gitlab-Token", SECRET);
        let took = millis_of(|| {
            Answer::to(push.json(&json!({}))).expect(202);
            while daemon.get(&format!("/revisions?limit=1&tree=team-{team}"))[0]["commit"] != head {
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        (took, head)
    }

    /// Always the same tree, since a fetch takes longer with more history.
    fn millis_until_live(&self, daemon: &Daemon, round: usize) -> f64 {
        let (took, head) = self.millis_of_push(daemon, self.count / 2, round);
        // The other trees of the repository take note of the commit too, which must not slow the next measurement.
        let is_behind =
            |tree: &serde_json::Value| tree["source"]["paths"] != json!([]) && tree["applied"]["commit"] != head;
        daemon.wait_status("the others", |status| !items(&status["trees"]).iter().any(is_behind));
        took
    }
}

fn cpu_seconds(daemon: &Daemon) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", daemon.pid())).unwrap();
    let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    ticks.map(|field| field.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

fn compare(are_remote: bool) {
    let sides = [1, TREES].map(|count| Teams::new(count, are_remote));
    let daemons = sides.each_ref().map(Teams::follow);
    let before = daemons.each_ref().map(cpu_seconds);
    std::thread::sleep(IDLE);
    let [one, all] = daemons.each_ref().map(|daemon| mebibytes(daemon, "VmRSS"));
    report("idle memory with one tree", one, "MiB");
    report(&format!("  what {TREES} add"), all - one, "MiB");
    for (side, name) in ["one".into(), TREES.to_string()].iter().enumerate() {
        let share = (cpu_seconds(&daemons[side]) - before[side]) / IDLE.as_secs_f64();
        report(&format!("idle CPU with {name}"), share * 100.0, "% of a core");
    }

    let push =
        |first: usize| in_turns(ROUNDS, |side, round| sides[side].millis_until_live(&daemons[side], first + round));
    report_turns(&push(0), ["from a push webhook to live, alone", &format!("  among {TREES}")], "ms");
    let (silent, all) = (TcpListener::bind("127.0.0.1:0").unwrap(), &sides[1]);
    all.declare("hung", &format!("git: 'http://{}/a.git'", silent.local_addr().unwrap()));
    applies(&daemons[1], &all.repo.commit("lead", &[]));
    let _held = silent.accept().unwrap();
    report_turns(&push(ROUNDS), ["alone again", &format!("  among {TREES}, while another's remote hangs")], "ms");
    if are_remote {
        beside_a_huge_commit(all, &daemons[1]);
    }
}

/// Small commits to other trees, one after the other, for as long as one tree's commit of 10,000 workflows takes.
fn beside_a_huge_commit(teams: &Teams, daemon: &Daemon) {
    let (huge, mut pushes) = (TREES - 1, Vec::new());
    (WORKFLOWS..HUGE).for_each(|number| teams.write(huge, number, 0));
    let (head, tree) = (teams.commit(huge), format!("team-{huge}"));
    let took = millis_of(|| {
        daemon.post(&format!("/sync?tree={tree}"), json!({})).expect(202);
        while daemon.get(&format!("/revisions?limit=1&tree={tree}"))[0]["commit"] != head {
            pushes.push(teams.millis_of_push(daemon, pushes.len() % huge, 2 * ROUNDS + pushes.len()).0);
        }
    });
    report(&format!("a commit of {HUGE} workflows to one tree"), took, "ms");
    report(&format!("  the median of {} commits to others meanwhile", pushes.len()), median(pushes.clone()), "ms");
    report("  the slowest", pushes.into_iter().fold(0.0, f64::max), "ms");
    let after = (0..ROUNDS).map(|round| teams.millis_of_push(daemon, round, 1000).0);
    report("  the median afterwards", median(after), "ms");
}

pub fn measure() {
    for (are_remote, title) in [(false, "in the root's repository"), (true, "each in its own repository, over git://")]
    {
        println!(" {title}");
        compare(are_remote);
    }
}
