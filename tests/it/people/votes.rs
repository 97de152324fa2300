//! Nobody but `owner` counts as two people, or gets around an exclusion, however they come to the gate.

use std::collections::BTreeSet;

use http::Method;
use rand::prelude::*;

use super::run;
use crate::support::*;

const PEOPLE: [&str; 4] = ["a", "b", "c", "d"];
const CONFIG: &str = r#"
workflows:
  w: { steps: [{ name: go, type: pass, approval: { count: 2, exclude: ["{{ input.excluded }}"] } }] }
  lends: { steps: [{ name: lend, type: callback, url: BACKEND/lend, input: "{{$$.run.token}}" }] }
hooks: { lender: { on: "sync:unreachable", workflow: lends, principal: robot } }
principals:
  a: { type: user, roles: [admin] }
  b: { type: user, roles: [admin] }
  c: { type: user, roles: [admin] }
  d: { type: user, roles: [admin] }
  robot: { type: service_account, roles: [admin] }
"#;

/// A way to come to a gate, and everyone who has a hand in it.
struct Way {
    token: String,
    acts_as: Option<&'static str>,
    hands: BTreeSet<&'static str>,
}

impl Way {
    fn approve(&self, daemon: &Daemon, id: &str) -> u16 {
        let request = daemon.request(Method::POST, &format!("/runs/{id}/approve")).bearer_auth(&self.token);
        daemon::Answer::to(self.acts_as.iter().fold(request, |request, it| request.header("x-hookwright-as", *it)))
            .status
    }
}

/// Each has a token from `owner`. The rest are made with other tokens, up to three deep.
fn ways(daemon: &Daemon, random: &mut StdRng) -> Vec<Way> {
    let own = |subject| Way { token: daemon.token_for(subject), acts_as: None, hands: [subject].into() };
    let mut ways = Vec::from(PEOPLE.map(own));
    for acts in [false, false, true] {
        for _ in 0..4 {
            let (maker, subject) =
                (ways.iter().filter(|it| it.acts_as.is_none()).choose(random), PEOPLE.choose(random));
            let (maker, subject) = (maker.unwrap(), *subject.unwrap());
            let token = if acts { maker.token.clone() } else { daemon.token_made_with(&maker.token, subject) };
            let hands = maker.hands.iter().copied().chain([subject]).collect();
            ways.push(Way { token, acts_as: acts.then_some(subject), hands });
        }
    }
    ways
}

#[test]
fn a_vote_counts_if_and_only_if_nobody_with_a_hand_in_it_is_excluded_or_has_voted() {
    let (backend, random) = (Backend::start(), &mut StdRng::seed_from_u64(6));
    let site = Site::with_config(CONFIG, &backend);
    let daemon = site.serve();
    daemon.post("/hooks/lender/test", json!({})).expect(200);
    let of_a_run = text(&backend.wait("/lend", 1)[0].json()["payload"]).to_owned();
    let of_a_run = Way { token: of_a_run, acts_as: None, hands: BTreeSet::new() };
    let (ways, mut passed, mut refused_for_another) = (ways(&daemon, random), 0, 0);
    for _ in 0..30 {
        let excluded = PEOPLE.choose(random).copied().filter(|_| random.random_bool(0.7));
        let id = run(&daemon, "w", json!({"excluded": excluded}), "paused");
        let (mut barred, mut votes) = (BTreeSet::from_iter(excluded), 0);
        for way in ways.sample(random, 8) {
            assert_eq!(of_a_run.approve(&daemon, &id), 403);
            let counts = way.hands.is_disjoint(&barred);
            assert_eq!(way.approve(&daemon, &id), if counts { 200 } else { 403 }, "{:?} after {barred:?}", way.hands);
            refused_for_another += usize::from(!counts && !way.hands.is_subset(&barred));
            barred.extend(way.hands.iter().filter(|_| counts));
            votes += usize::from(counts);
            if votes == 2 {
                break;
            }
        }
        daemon.wait_run(&id, if votes == 2 { "completed" } else { "paused" });
        passed += usize::from(votes == 2);
    }
    assert!(passed > 5 && passed < 30 && refused_for_another > 20, "{passed}, {refused_for_another}");
}

#[test]
fn whoever_has_approved_as_another_is_excluded_with_them() {
    let (backend, two_gates) = (
        Backend::start(),
        r#"
  two:
    steps:
      - { name: first, type: pass, requires_approval: true }
      - { name: second, type: pass, approval: { exclude: ["{{ approvals.first.by }}"] } }
hooks:"#,
    );
    let site = Site::with_config(&CONFIG.replace("\nhooks:", two_gates), &backend);
    let daemon = site.serve();
    let id = run(&daemon, "two", json!({}), "paused");
    let [a, b, c] = ["a", "b", "c"].map(|subject| daemon.token_for(subject));
    let approve = |token: &str, step: &str| {
        daemon.call_as(token, Method::POST, &format!("/runs/{id}/steps/{step}/approve"), None).status
    };
    assert_eq!(approve(&daemon.token_made_with(&a, "b"), "first"), 200);
    assert_eq!([a, b, c].map(|token| approve(&token, "second")), [403, 403, 200]);
}
