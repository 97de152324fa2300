//! Fuzzing of the language's parsers and of the loader.

use regex::{Captures, Regex};
use serde_json::json;

use super::{EVERY_FIELD, load, survives, with_steps};
use crate::base::Json;
use crate::base::testing::{fuzz, fuzz_bytes, parse};
use crate::config::vars::{Given, Vars};
use crate::config::{Files, Loader};
use crate::lang::{Budget, Condition, EventScope, Expr, Path, Template, UrlTemplate};
use crate::model::sops::AgeKey;
use crate::model::{Limits, Literal, Permission, Selector};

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
    fuzz(4000, &samples, |text| {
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
    fuzz(400, &samples, |text| {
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
fn selectors_and_permissions() {
    fuzz(4000, &["execution:*:w:failed", "task:n:*", "sync:*", "*:*:*", "workflow:n:*:task:s:approve"], |text| {
        let selector = parse::<Selector>(text).inspect(|selector| assert!(selector.expansions().count() > 0));
        let permission = parse::<Permission>(text).inspect(|permission| assert!(permission.covers(permission)));
        selector.is_some() | permission.is_some()
    });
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

#[test]
fn variables() {
    let given = Given::from([("A".into(), Literal("${A}a".into())), ("E".into(), Literal("".into()))]);
    let vars = Vars::gather(std::iter::empty(), &given, &mut Default::default());
    let reference = Regex::new(r"\$\$\{|\$\{([A-Za-z0-9_.-]+)(?::-([^}]*))?\}").unwrap();
    fuzz(3000, &["a ${A}${E:-d} $${A} ${B:-${A}}", "${A:-x}${{$.a}}${E}"], |text| {
        let oracle = reference.replace_all(text, |found: &Captures| match found.get(1).map(|it| it.as_str()) {
            Some("A") => "${A}a".to_owned(),
            Some("E") => found.get(2).map_or("", |it| it.as_str()).into(),
            _ => found[0].into(),
        });
        assert_eq!(vars.filled(text, usize::MAX), oracle);
        oracle != text
    });
}

#[test]
fn files_of_secrets() {
    let mut key: AgeKey = include_str!("../../../fixtures/sops/key.txt").parse().unwrap();
    // The values that decrypt, and whether the file is sound as a whole.
    let mut open = |file: &[u8]| {
        let draft = Loader::new(&Limits::default()).load(&Files::from([("a.sops.yaml".into(), file.into())]));
        let secrets = draft.state.entries.iter().filter_map(|(it, entry)| Some((&it.name, entry.definition.secret()?)));
        let values = Vec::from_iter(secrets.filter_map(|(name, it)| Some((name.clone(), key.decrypt(name, it).ok()?))));
        (values, draft.is_sound() && draft.verify_secrets(&mut key).is_empty())
    };
    let file = include_str!("../../../fixtures/sops/first.sops.yaml");
    let (genuine, _) = open(file.as_bytes());
    // The type is the one part of a value that nothing authenticates.
    fuzz_bytes(200, &[file, file, &file.replace("type:str", "type:bool")], |input| {
        let (values, is_sound) = open(input);
        assert!(values.iter().all(|value| genuine.contains(value)) && (!is_sound || values == genuine));
        is_sound
    });
}
