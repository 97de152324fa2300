//! Syncing a repository of signed commits, with one workflow in each file.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/git/repository.rs"]
pub mod repository;

use http::Method;

use self::repository::{Repository, applies};
use crate::support::daemon::Answer;
use crate::support::{Daemon, json};
use crate::{median, millis_of, report};

const WORKFLOWS: usize = 1_000;
const PUSHES: usize = 21;
const SECRET: &str = "push-secret";

pub fn workflow(number: usize, version: usize) -> String {
    format!(
        "workflows:
  flow-{number}:
    steps:
      - {{ name: fetch, url: 'https://backend.example/v{version}/{{{{$.id}}}}', result_path: $.found }}
      - {{ name: route, type: choice, choices: [{{ when: $.found.size > 10, goto: store }}], default: store }}
      - {{ name: store, url: 'https://backend.example/store', input: {{ id: '{{{{$.id}}}}' }} }}\n"
    )
}

/// Gives the file's name.
fn write_workflow(repo: &Repository, number: usize, version: usize) -> String {
    let file = format!("flow-{number}.yaml");
    repo.write(&format!("repo/{file}"), workflow(number, version));
    file
}

fn commit_edit(repo: &Repository, number: usize, version: usize) {
    repo.git_as("dev", &format!("commit -q -m edit {}", write_workflow(repo, number, version)));
}

/// From sending the webhook until `GET /status` shows the head as applied.
fn millis_until_live(repo: &Repository, daemon: &Daemon) -> f64 {
    let head = repo.git("rev-parse HEAD");
    let push = daemon.request(Method::POST, "/sync").header("X-Gitlab-Token", SECRET).json(&json!({}));
    millis_of(|| {
        Answer::to(push).expect(202);
        loop {
            let status = daemon.get("/status");
            assert_eq!(status["state"], "synced", "{status:#}");
            if status["applied"]["commit"] == head {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    })
}

pub fn measure() {
    let repo = Repository::new();
    repo.write("secret", SECRET);
    repo.set("webhook_secret_file = 'secret'");
    (0..WORKFLOWS).for_each(|number| drop(write_workflow(&repo, number, 0)));
    let daemon = repo.follow();
    applies(&daemon, &repo.commit("lead", &[]));

    let pushes: [f64; PUSHES] = std::array::from_fn(|number| {
        commit_edit(&repo, number, 1);
        millis_until_live(&repo, &daemon)
    });
    report(&format!("from a push webhook to live, among {WORKFLOWS} workflows"), median(pushes), "ms");
    report(&format!("the slowest of those {PUSHES}"), pushes.into_iter().fold(0.0, f64::max), "ms");

    (0..WORKFLOWS).for_each(|number| commit_edit(&repo, number, 2));
    report(&format!("catching up on {WORKFLOWS} signed one-file commits"), millis_until_live(&repo, &daemon), "ms");
    assert_eq!(daemon.get("/revisions?limit=1")[0]["updated"], WORKFLOWS);
}
