//! How a `match` is taken apart, and that equal values have one key.

use super::with_payload;
use crate::lang::{
    Budget, Condition, Expr, Extended, Found, Marks, Match, Root, Scope, Taint, Value, Variable, index_key,
};

fn parts(text: &str) -> [Vec<String>; 3] {
    let Match { guards, event_keys, run_keys, checks, .. } = Match::of(&Condition::One(text.parse().unwrap()));
    let keys = event_keys.iter().zip(run_keys).map(|(event, run)| format!("{event} | {run}"));
    let [guards, checks] = [guards, checks].map(|parts| parts.iter().map(ToString::to_string).collect());
    [guards, keys.collect(), checks]
}

#[test]
fn an_equality_between_the_event_and_the_run_is_a_key_whichever_way_round() {
    let [guards, keys, checks] = parts("input.a == incoming.a && (incoming.ok && size(incoming.b) == steps.s.n + 1)");
    assert_eq!(guards, ["incoming.ok"]);
    assert_eq!(keys, ["incoming.a | input.a", "size(incoming.b) | steps.s.n + 1"]);
    assert_eq!(checks.len(), 2);
}

#[test]
fn nothing_else_is_a_key() {
    for text in [
        "incoming.a == input.a || incoming.b == input.b",
        "!(incoming.a == input.a)",
        "incoming.a != input.a",
        "incoming.a + input.a == input.b",
        "incoming.a == incoming.b + input.b",
        "incoming.day == now.getDayOfYear()",
        "input.all.exists(it, it == incoming.a && true)",
    ] {
        let [guards, keys, checks] = parts(text);
        assert_eq!((guards.len(), keys.len(), checks), (0, 0, vec![text.to_owned()]));
    }
}

#[test]
fn only_a_condition_on_what_changes_has_a_later_visit_look_at_old_events_again() {
    let looks_again = |rest: &str| {
        Match::of(&Condition::One(format!("incoming.a == steps.s.a && {rest}").parse().unwrap())).can_change_its_mind
    };
    let rests = ["incoming.n > 1", "incoming.n > input.n", "incoming.n > steps.s.n", "timestamp(incoming.at) < now"];
    assert_eq!(rests.map(looks_again), [false, false, true, true]);
}

#[test]
fn values_that_are_equal_have_one_key_and_others_do_not() {
    let payload =
        r#"{"one": 1.0, "big": 1e20, "long": 100000000000000000000, "map": {"b": [2], "a": null}, "zero": -0.0}"#;
    let key = |text: &str| with_payload(payload, |scope| index_key(&[text.parse::<Expr>().unwrap()], scope)).unwrap();
    let groups: [&[&str]; 9] = [
        &["1", "1u", "1.0", "input.one", "'1'"],
        &["0", "input.zero", "-0.0"],
        &["input.big", "input.long", "1e20"],
        &["input.map", "{'a': null, 'b': [2.0]}", "{'b': [2], 'a': null}"],
        &["timestamp('2030-01-01T01:00:00+01:00')", "timestamp('2030-01-01T00:00:00Z')"],
        &["['a', 'b']"],
        &["['ab']"],
        &["[['a'], 'b']"],
        &["1.5"],
    ];
    for group in groups {
        for other in groups {
            assert!(other.iter().all(|text| (key(text) == key(group[0])) == (other == group)), "{group:?} {other:?}");
        }
    }
}

/// A scope in which `hunter2` is sensitive.
struct WithSecret<'a>(&'a dyn Scope);

impl Scope for WithSecret<'_> {
    fn root(&self, root: &Root) -> Result<Found<'_>, String> {
        self.0.root(root)
    }

    fn variable(&self, variable: Variable) -> Result<Value<'_>, String> {
        self.0.variable(variable)
    }

    fn budget(&self) -> &Budget {
        self.0.budget()
    }

    fn taint(&self) -> Option<Box<dyn Taint + '_>> {
        Some(Box::new(Self(self.0)))
    }
}

impl Taint for WithSecret<'_> {
    fn marks(&self, text: &str, _: bool) -> Marks {
        text.contains("hunter2").into()
    }

    fn marks_lost_in_text(&self, _: &str) -> Marks {
        0
    }

    fn knows_numbers(&self) -> bool {
        false
    }

    fn derive(&self, _: &str, _: Marks) {}
}

#[test]
fn an_error_does_not_quote_what_was_computed_from_a_sensitive_value() {
    let condition: Condition = "incoming[input.token.upperAscii()] == 1".parse().unwrap();
    let verdict = with_payload(r#"{"token": "hunter2"}"#, |scope| {
        let (scope, variable) = (&WithSecret(scope), Variable::Incoming);
        condition.holds(&Extended { scope, variable, value: &|budget| Value::record([], budget) })
    });
    let problem = verdict.unwrap_err();
    assert!(problem.contains("has no key") && !problem.contains("HUNTER2"), "{problem}");
}
