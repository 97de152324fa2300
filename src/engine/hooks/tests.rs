use super::*;
use crate::base::{Duration, Id, Time};
use crate::model::{Key, Kind, Selector, State};
use crate::plan::tests::tree;

const HOP_LIMIT: u32 = 3;
const EVENTS: [&str; 7] = [
    "execution:ops:build:failed",
    "execution:ops:build:completed",
    "execution:web:build:failed",
    "task:ops:build:work:failed",
    "task:ops:pay:charge:rejected",
    "task:failed:failed:failed:started",
    "sync:refused",
];

fn selector(text: &str) -> Selector {
    text.parse().unwrap()
}

fn listening_to(selectors: &[&str]) -> State {
    tree(&[&format!("hooks: {{alert: {{on: {selectors:?}}}}}")])
}

#[test]
fn a_last_wildcard_stands_for_the_rest_or_none_and_any_other_for_one_segment() {
    for (text, expected) in [
        ("*", &[0, 1, 2, 3, 4, 5, 6][..]),
        ("execution:*", &[0, 1, 2]),
        ("execution:ops:*", &[0, 1]),
        ("execution:*:*:failed", &[0, 2]),
        ("execution:ops:build:failed:*", &[0]),
        ("task:*:*:*:failed", &[3]),
        ("task:ops:*:*:rejected", &[4]),
        ("task:ops:pay:*", &[4]),
        ("*:ops:build:*", &[0, 1, 3]),
        ("*:*:*:failed", &[0, 2]),
        ("sync:*", &[6]),
        ("sync:applied", &[]),
    ] {
        let index = Index::new(&listening_to(&[text]));
        for (position, event) in EVENTS.into_iter().enumerate() {
            assert_eq!(index.matches(event).len(), usize::from(expected.contains(&position)), "{text} on {event}");
            assert_eq!(selector(text).matches(event), expected.contains(&position), "{text} on {event}");
        }
        let rehearsed = Occurrence::made_up(&selector(text), Id(1), Time(0)).key();
        assert_eq!(index.matches(&rehearsed).len(), 1, "{text} on the made-up {rehearsed}");
        assert!(!rehearsed.contains('*'));
    }
}

#[test]
fn a_selector_that_could_never_match_is_refused_with_its_reason() {
    for (text, reason) in [
        ("executions:*", "did you mean \"execution\""),
        ("execution:ops:failed", "execution:<namespace>:<workflow>:<status>"),
        ("execution", "wrong number of segments"),
        ("execution:a:b:c:d:*", "wrong number of segments"),
        ("execution:a:b:faild", "unknown status"),
        ("execution:a:b:rejected", "unknown status"),
        ("task:a:b:c:queued", "unknown event"),
        ("sync:failed", "unknown outcome"),
        ("execution::b:failed", "empty segment"),
        ("", "empty segment"),
        ("execution:rel*:b:failed", "partial wildcard"),
        ("execution:a/b:*", "not a valid name"),
    ] {
        let problem = text.parse::<Selector>().unwrap_err();
        assert!(problem.contains(reason), "{text}: {problem}");
    }
}

#[test]
fn an_event_makes_one_match_a_hook_credited_to_its_first_selector() {
    let state = tree(&["hooks:
  alert: {on: ['sync:*', 'execution:*', 'execution:ops:build:failed']}
  exact: {on: ['execution:ops:build:failed', '*'], workflow: notify, principal: bot}
  off: {on: '*', workflow: notify, principal: bot, enabled: false}
  stopped: {on: '*', workflow: notify, principal: bot}"]);
    let index = Index::new(&State { stops: [Key::new(Kind::Hook, "stopped")].into(), ..state });
    let found = index.matches(EVENTS[0]);
    let found: Vec<_> = found.iter().map(|it| (&*it.key.name, it.selector.as_str())).collect();
    assert_eq!(found, [("alert", "execution:*"), ("exact", "execution:ops:build:failed")]);
}

fn judge(state: &State, hop: u32) -> Result<String, String> {
    let selector = selector(EVENTS[0]);
    let event = Occurrence::made_up(&selector, Id(1), Time(0));
    let envelope = Envelope {
        hook: "alert".into(),
        selector,
        delivery_id: Id(2),
        event_key: "1:1".into(),
        attempt: 1,
        hop,
        event,
    };
    verdict(state, &envelope, HOP_LIMIT).map(|(hook, _)| hook.workflow.to_string())
}

fn without(kind: Kind, name: &str, mut state: State) -> State {
    state.entries.remove(&Key::new(kind, name));
    state
}

fn stopping(kind: Kind, name: &str) -> State {
    State { stops: [Key::new(kind, name)].into(), ..tree(&[]) }
}

#[test]
fn a_delivery_runs_unless_one_of_the_findings_makes_it_dead() {
    assert_eq!(judge(&tree(&[]), HOP_LIMIT - 1), Ok("ops/notify".into()));
    assert_eq!(judge(&listening_to(&["execution:*"]), 0), Ok("ops/notify".into()));
    let retyped = tree(&["hooks: {alert: null}\nprincipals: {bot: {type: user}}"]).entries;
    let retyped = State { entries: tree(&[]).entries.into_iter().chain(retyped).collect(), ..State::default() };
    for (state, hop, reason) in [
        (tree(&["hooks: {alert: {enabled: false}}"]), 0, "the hook is disabled"),
        (stopping(Kind::Hook, "alert"), 0, "the hook is stopped"),
        (tree(&["hooks: {alert: null}"]), 0, "the hook was deleted"),
        (tree(&[]), HOP_LIMIT, "the hop limit of 3"),
        (without(Kind::Workflow, "ops/notify", tree(&[])), 0, "the target ops/notify no longer exists"),
        (without(Kind::Principal, "bot", tree(&[])), 0, "bot does not exist"),
        (tree(&["principals: {bot: {enabled: false}}"]), 0, "bot is disabled"),
        (stopping(Kind::Principal, "bot"), 0, "bot is disabled"),
        (tree(&["principals: {bot: {banned: true}}"]), 0, "bot is banned"),
        (retyped, 0, "bot is a user"),
        (tree(&["principals: {bot: {roles: []}}"]), 0, "lacks workflow:ops:notify:run"),
        (listening_to(&["execution:ops:pay:*"]), 0, "selectors no longer match"),
    ] {
        let found = judge(&state, hop).unwrap_err();
        assert!(found.contains(reason), "expected {reason}: {found}");
    }
}

#[test]
fn the_findings_are_checked_in_order() {
    let banned = "principals: {bot: {banned: true}}";
    let lost = |patches: &[&str]| without(Kind::Workflow, "ops/notify", tree(patches));
    assert!(judge(&lost(&[banned, "hooks: {alert: {enabled: false}}"]), HOP_LIMIT).unwrap_err().contains("hook is"));
    assert!(judge(&lost(&[banned]), HOP_LIMIT).unwrap_err().contains("hop limit"));
    assert!(judge(&lost(&[banned]), 0).unwrap_err().contains("target"));
}

#[test]
fn the_delay_doubles_up_to_an_hour_until_the_attempts_are_used_up() {
    let delays: Vec<_> = (1..=5).map(|attempts| retry_delay(attempts, 5).map(Duration::as_millis)).collect();
    assert_eq!(delays, [Some(1000), Some(2000), Some(4000), Some(8000), None]);
    assert_eq!(retry_delay(u32::MAX - 1, u32::MAX), Some(Duration::seconds(3600)));
}

#[test]
fn the_type_checker_knows_every_field_of_an_envelope() {
    let (selector, id): (crate::model::Selector, _) =
        ("task:a:b:c:awaiting_approval".parse().unwrap(), crate::base::Id::default());
    let event = Occurrence { item: Some("eu".into()), ..Occurrence::made_up(&selector, id, Default::default()) };
    let (hook, event_key) = Default::default();
    let envelope =
        Envelope { hook, selector, delivery_id: id, event_key, attempt: 1, hop: 1, event }.to_json().to_value();
    let fields = [&envelope["event"], &envelope].map(|it| it.as_object().unwrap().keys().cloned().collect());
    assert_eq!(crate::types::envelope_fields(), fields);
}
