//! Random histories of two teams' commits in the root's repository, against a real daemon.

use std::os::unix::fs::symlink;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;

const TEAMS: [&str; 2] = ["north", "south"];
const ROUNDS: usize = 25;
/// All that is the root's alone has this in it.
const MARK: &str = "PRIVATE";
const ROOT: &str = "vars: { STAGE: PRIVATE-stage }\nworkflows: { root-job: { description: PRIVATE, steps: [{ name: a, type: pass }] } }";

/// What a team may write, with `OWN` and `OTHER` for the teams' names.
const FAIR: [&str; 4] = [
    "namespace: OWN\nworkflows: { flow-N: { steps: [{ name: step-R, type: pass }] } }",
    "namespace: common\nworkflows: { flow-N: { steps: [{ name: step-R, type: pass }] } }",
    "sources: { OWN: { type: event, headers: [x-R] } }",
    "",
];
const FOUL: [&str; 11] = [
    "namespace: OTHER\nworkflows: { one: { steps: [{ name: FOUL, type: pass }] } }",
    "namespace: OTHER\nworkflows: { FOUL: { steps: [{ name: a, type: pass }] } }",
    "workflows: { root-job: { steps: [{ name: FOUL, type: pass }] } }",
    "namespace: OWN\nworkflows: { FOUL: { description: '${STAGE}', steps: [{ name: a, type: pass }] } }",
    "namespace: OWN\nworkflows: { FOUL: { steps: [{ name: a, url: 'https://a.example/${STAGE}/${GIT_TOKEN}' }] } }",
    "principals: { FOUL: { type: user, roles: [admin] } }",
    "roles: { OWN: { permissions: ['*'] } }",
    "hooks: { FOUL: { on: 'sync:*', workflow: ops/notify, principal: ops-sa } }",
    "trees: { FOUL: { paths: [teams/OWN/sub], principal: OWN-tree } }",
    "trees: { FOUL: { paths: [teams/OTHER], principal: OWN-tree } }\nvars: { STAGE: FOUL }",
    BROKEN.1,
];
/// Each of these would load, and be within the principal.
const LINKS: [&str; 4] = ["../../.drafts/a.yaml", "../../.drafts", "../OTHER/../../.drafts/a.yaml", "/dev/null"];

fn write(repo: &Repository, dice: &mut StdRng, round: usize) {
    let own = dice.random_range(0..2);
    let (slot, kind) = (dice.random_range(0..2), dice.random_range(0..10));
    let path = format!("repo/teams/{}/{slot}.yaml", TEAMS[own]);
    drop(std::fs::remove_file(repo.path(&path)));
    let choices: &[&str] = if kind < 7 {
        &FAIR
    } else if kind < 9 {
        &FOUL
    } else {
        &LINKS
    };
    let content = choices.choose(dice).unwrap().replace("OWN", TEAMS[own]).replace("OTHER", TEAMS[1 - own]);
    let content = content.replace("-N", &format!("-{slot}")).replace("-R", &format!("-{round}"));
    if kind < 9 { repo.write(&path, content) } else { symlink(content, repo.path(&path)).unwrap() }
}

#[test]
fn no_history_lets_a_team_pass_its_principal_or_reach_what_is_not_its_own() {
    let seeds =
        std::env::var("HOOKWRIGHT_TEST_HISTORIES").map_or(2, |seeds| seeds.parse::<u64>().unwrap().div_ceil(200));
    let mut states = std::collections::BTreeSet::new();
    for seed in 0..seeds {
        let (repo, mut dice) = (two_teams(), StdRng::seed_from_u64(seed));
        repo.run_with_input(&["secret", "set", "GIT_TOKEN"], "PRIVATE-token").exits(0);
        let head =
            repo.commit("lead", &[("root.yaml", ROOT), (".drafts/a.yaml", &flows(&["common/PRIVATE"], "first"))]);
        let daemon = repo.follow();
        applies(&daemon, &head);
        let root = exported(&daemon, "root");
        for round in 0..ROUNDS {
            let mut head = String::new();
            for _ in 0..dice.random_range(1..3) {
                write(&repo, &mut dice, round);
                head = repo.commit(["lead", UNSIGNED].choose(&mut dice).unwrap(), &[]);
            }
            let status = applies(&daemon, &head);
            assert_eq!((exported(&daemon, "root"), items(&status["trees"]).len()), (root.clone(), 2), "seed {seed}");
            for tree in TEAMS {
                let (status, yaml) = (of(&status, tree), exported(&daemon, tree));
                assert_lacks(format!("{yaml}{status}"), MARK);
                assert_lacks(&yaml, "FOUL");
                assert_eq!(owner(&daemon, &format!("{tree}/one")), tree, "seed {seed}");
                assert!(status["state"] != "synced" || status["applied"]["commit"] == head, "seed {seed}: {status:#}");
                states.insert(text(&status["state"]).to_owned());
            }
        }
        assert!(items(&daemon.get("/revisions")).len() > 5, "seed {seed}: too little was applied to tell");
    }
    assert_eq!(Vec::from_iter(states), ["invalid", "refused", "synced"]);
}
