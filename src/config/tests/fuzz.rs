//! Seeded fuzzing of the parsers and the loader. `HOOKWRIGHT_TEST_FUZZ_CASES` sets how many inputs each gets,
//! and `HOOKWRIGHT_TEST_FUZZ_SEED` which.

use std::fmt::{Debug, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::str::FromStr;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::{EVERY_FIELD, load, survives, with_steps};
use crate::base::{Duration, Json};
use crate::lang::{Budget, Condition, EventScope, Expr, Path, Template, UrlTemplate};
use crate::model::{Permission, Selector};

/// Pieces of syntax, each followed by `¦`, that are put into the samples.
const PIECES: &str = "$¦$$¦.¦..¦[¦]¦(¦)¦'¦\"¦\\¦{¦}¦{{¦}}¦{{$.a}}¦{{'{{'}}¦${¦$${¦${A}¦:-¦:¦: ¦,¦ ¦\t¦\n¦\n  ¦\r¦*¦?¦@¦/¦#¦ #¦%¦\
    %2e¦-¦- ¦!¦!!str ¦&a ¦*a¦<<: ¦|¦>¦---¦==¦<¦ in ¦not ¦null¦~¦true¦0¦-1¦1.10¦e999¦9999999999999999999¦a¦ü¦😀¦\u{85}¦\u{a0}¦\
    \u{2028}¦\u{feff}¦\\u0024¦\\n¦\\ud800¦$serde_json::private::Number";

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

fn mutate(sample: &str, pieces: &[&str], random: &mut StdRng) -> String {
    let mut text = sample.to_owned();
    for _ in 0..random.random_range(1..=4) {
        let start = text.floor_char_boundary(random.random_range(0..=text.len()));
        let end = text.floor_char_boundary(start + random.random_range(0..8));
        match random.random_range(0..16) {
            0 => text.truncate(start),
            1..4 => text.replace_range(start..end, ""),
            4..6 => text.insert_str(start, &text.clone()[start..end]),
            6..9 => text.replace_range(start..end, pieces.choose(random).unwrap()),
            _ => text.insert_str(start, pieces.choose(random).unwrap()),
        }
    }
    text
}

/// `accepts` asserts what must hold of an input, and says whether it was valid.
fn fuzz(cases: u64, samples: &[&str], accepts: impl Fn(&str) -> bool) {
    let (mut random, pieces) =
        (StdRng::seed_from_u64(setting("HOOKWRIGHT_TEST_FUZZ_SEED").unwrap_or(1)), PIECES.split('¦'));
    let (cases, pieces, mut valid) =
        (setting("HOOKWRIGHT_TEST_FUZZ_CASES").unwrap_or(cases), pieces.collect::<Vec<_>>(), 0);
    for _ in 0..cases {
        let input = mutate(samples.choose(&mut random).unwrap(), &pieces, &mut random);
        valid +=
            u64::from(catch_unwind(AssertUnwindSafe(|| accepts(&input))).unwrap_or_else(|_| panic!("on {input:?}")));
    }
    assert!(valid > 0 && valid < cases, "{valid} of {cases} inputs are valid");
}

/// Parses, and checks that the normal form is its own normal form.
fn parse<T: FromStr<Err: Debug> + Display>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse::<T>().unwrap().to_string(), value.to_string());
    Some(value)
}

fn payload() -> (Json, Budget) {
    (
        json!({"a": "\"}, ../@other.example/?#\\{{$.b}}${A}\n", "b": [1, {"c": null}], "dots": ".."}).into(),
        Budget::unlimited(),
    )
}

fn scope<'a>((payload, budget): &'a (Json, Budget)) -> EventScope<'a> {
    EventScope::of(payload, budget)
}

#[test]
fn paths() {
    let samples =
        ["$.a.b[0]", "$['odd \\'key'][-1]", "$.b[?@.c == 'x'].d", "$..b[1:2]", "$$.callbacks.a.b.url", "$$.input.b[*]"];
    let payload = payload();
    fuzz(4000, &samples, |text| parse::<Path>(text).is_some_and(|path| path.get(&scope(&payload)).is_ok()));
}

#[test]
fn a_path_that_ends_inside_an_escape_is_refused() {
    let whole = r#"$[?@['\u00fc'] == "\uD83D\uDE00"]"#;
    assert!(whole.parse::<Path>().is_ok());
    assert!((2..whole.len()).all(|end| whole[..end].parse::<Path>().is_err()));
}

#[test]
fn conditions() {
    let samples = [
        "not $.a == 'x y'",
        "$.b[0] >= 1.0",
        "$.a in [1, \"b\", c d]",
        "$.a matches ^.{2}$",
        "$.b contains 1",
        "$.a exists",
    ];
    let payload = payload();
    fuzz(4000, &samples, |text| {
        let Some(condition) = parse::<Condition>(text) else { return false };
        let normal: Condition = condition.to_string().parse().unwrap();
        assert_eq!(normal.holds(&scope(&payload)), condition.holds(&scope(&payload)));
        true
    });
}

#[test]
fn cel() {
    let samples = [
        "input.b.filter(x, type(x) == int && x > 0).map(x, x * 2.5 / -1).sum() % 3u",
        "has(input.a) ? input.?b[?1].c.orValue({'k': [?optional.none(), 0x1F, 1e3, .5]}) : !true || 'a' in input",
        r#"r'\d' + '\u00fc\x41\101' + """a"b""" + string(b'\xff') // }} 'note"#,
        "input.a.split('', 3).join('-').substring(1, 4).replace('', 'ü').charAt(2).lastIndexOf('ü', 1)",
        "'%s %.2f %x %e'.format([input.b, 1, 'é', 1.5]).matches(input.dots + '{2}')",
        "(timestamp('2030-01-31T23:59:59.5+01:00') + duration('-1.5d3µs')).format('%-10e %Z %%', 'Asia/Tokyo')",
        "[now - timestamp(1), duration(9)].sort().reverse().distinct().flatten(2).slice(0, 1)[0].getHours()",
        "json.decode(json.encode(input)).merge({1: sha256(base64.decode('YQ'))}).transformMap(k, v, k != 'a', [v])",
        "lists.range(9).sortBy(i, math.bitShiftLeft(-i, 61)).exists_one(i, math.least(i, 9223372036854775807) < 1)",
        "input.`a`.size() + int('7') - uint(2.0) == google.protobuf.Duration",
    ];
    let (payload, _) = payload();
    fuzz(8000, &samples, |text| {
        let Some(expr) = parse::<Expr>(text) else {
            assert!(Expr::flaw_in(text, &[]).is_none_or(|flaw| text.trim().get(flaw.span).is_some()));
            return false;
        };
        let value = |expr: &Expr| {
            let budget = Budget::new(5_000_000, 1 << 20);
            expr.to_json(&EventScope::of(&payload, &budget)).map(|json| json.text().into_owned())
        };
        assert!(expr.unknown_name(&["a"]).is_none_or(|flaw| text.trim().get(flaw.span).is_some()));
        assert_eq!(value(&expr), value(&expr.to_string().parse().unwrap()));
        expr.as_program().iter().for_each(|it| drop((it.unknown_fields().count(), it.doubtful_divisions())));
        true
    });
}

#[test]
fn templates() {
    let samples = [
        r#"{"k": {{$.a}}, "{{$.a}}": ["x {{$['b']}} ${A:-d}", 1.5]}"#,
        "Say {{ $.a }} $${A}",
        r#"["1", "{{$.a}}"]"#,
        r#"{"k": {{ {"}}": input.a} }}, "l": "x {{ [input.a, '$${'][0] }}"}"#,
        "[{{ size(input.b) // }}] {{ '{{' }}",
    ];
    let payload = payload();
    fuzz(1000, &samples, |text| {
        let forms = [json!(text), json!({"k": [text]}), json!({text: 1})];
        let templates =
            forms.iter().filter_map(|form| Some((form, serde_json::from_value::<Template>(form.clone()).ok()?)));
        let checked = templates.inspect(|(form, template)| {
            if let Ok(filled) = template.fill(&scope(&payload)) {
                Json::from_text(filled.reveal(|_| Ok("secret".into())).unwrap()).unwrap();
            }
            let form = form.to_string().replace('\u{85}', "\\u0085").replace('\u{2028}', "\\u2028");
            let step = format!("{{name: s, url: 'http://h', encoding: text, input: {form}}}");
            load(&with_steps(&step)).state.iter().for_each(|state| survives(state).unwrap());
        });
        checked.count() > 0
    });
}

#[test]
fn urls() {
    let samples = [
        "http://h.example/a/{{$.a}}?q={{$.a}}",
        "https://u@h:1/x/y/{{$.dots}}z",
        "${A}/{{$.a}}",
        "http://h?{{$.a}}",
        "http://h/{{ input.a }}",
    ];
    let payloads = [payload(), (json!({"a": "plain", "dots": "plain"}).into(), Budget::unlimited())];
    fuzz(4000, &samples, |text| {
        let Some(template) = parse::<UrlTemplate>(text) else { return false };
        let fill = |payload| template.fill(&scope(payload))?.reveal(|_| Ok("http://secret.example".into()));
        if let [Ok(hostile), Ok(plain)] = payloads.each_ref().map(fill) {
            assert_eq!((hostile.origin(), hostile.username()), (plain.origin(), plain.username()));
            assert!(text.contains("{{+") || hostile.path().matches('/').count() == plain.path().matches('/').count());
        }
        true
    });
}

#[test]
fn selectors_permissions_and_durations() {
    fuzz(
        4000,
        &["execution:*:w:failed", "task:n:*", "sync:*", "*:*:*", "workflow:n:*:task:s:approve", "1.5h"],
        |text| {
            let selector = parse::<Selector>(text).inspect(|selector| assert!(selector.expansions().count() > 0));
            let permission = parse::<Permission>(text).inspect(|permission| assert!(permission.covers(permission)));
            selector.is_some() | permission.is_some() | parse::<Duration>(text).is_some()
        },
    );
}

#[test]
fn the_loader() {
    let short = "vars: {A: 1}\nx-a: &a [a, b]\nworkflows:\n  w:\n    description: >-\n      a\n      b\n    steps:\n    - name: s\n      \
        type: pass\n      input:\n        k: *a\n        q: \"x\"\n        t: |\n          ${A}";
    let nested = "workflows: {w: {finally: [{name: f, type: pass}], steps: [{name: m, type: map, items: [a], as: x, steps: [\
        {name: p, type: parallel, branches: [{name: b, steps: [{name: g, type: group, steps: [{name: s, type: pass}]}]}], \
        undo: [{name: u, type: pass, if: x == steps.s}]}]}]}}";
    fuzz(1200, &[EVERY_FIELD, short, short, short, nested, nested], |text| {
        let loaded = load(text);
        assert_eq!(loaded.state.is_none(), !loaded.diagnostics.errors.is_empty());
        assert!(loaded.diagnostics.errors.iter().all(|error| error.line > Some(0) && error.column > Some(0)));
        loaded.state.inspect(|state| survives(state).unwrap()).is_some()
    });
}
