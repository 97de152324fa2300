use serde_json::json;

use super::{check, files, state, stored, with_steps};
use crate::config::Loader;
use crate::model::{Kind, Limits};

#[test]
fn variables_replace_references_anywhere_in_the_tree() {
    let vars = "vars: {ENV: prod, TRIES: 3, CODE: '3', EMPTY: , ON: true}\n=== b.yaml\nnamespace: ${ENV}\n";
    let step = "{name: s, url: 'http://${ENV}.example/${KEY}', retry: {max: '${TRIES}'}, sensitive: '${ON}'}";
    let block = "  v-${ENV}:\n    steps:\n    - name: s\n      type: pass\n      input:\n      - ${TRIES}\n      - ${CODE}\n      \
        - '${TRIES}'\n      - ${EMPTY:-fallback}\n      - ${ENV:-unused}\n      - ${EMPTY}\n      - $${ENV}";
    let tree = format!("{vars}{}{block}", with_steps(step));
    let expected = json!({"name": "s", "url": "http://prod.example/${KEY}", "sensitive": true, "retry": {"max": 3}});
    assert_eq!(stored(&tree, Kind::Workflow, "prod/w")["steps"][0], expected);
    let input = json!([3, "3", "3", "fallback", "prod", "", "$${ENV}"]);
    assert_eq!(stored(&tree, Kind::Workflow, "prod/v-prod")["steps"][0]["input"], input);
}

#[test]
fn any_other_name_is_a_secret() {
    let step = "{name: s, url: '${A}', headers: {H: '${B:-b}'}, sign: '${C}', input: {k: '${D} $${E} ${V}'}}";
    let state = state(&format!("vars: {{V: 1}}\n{}", with_steps(step)));
    let mut names: Vec<&str> =
        state.named(Kind::Workflow, "default/w").unwrap().secrets().map(|it| &*it.name).collect();
    names.sort_unstable();
    assert_eq!(names, ["A", "B", "C", "D"]);
}

#[test]
fn a_secret_cannot_enter_a_payload() {
    check(
        |steps| format!("vars: {{LIMIT: 1}}\n{}", with_steps(steps)),
        &[
            ("{name: s, type: pass, input: {a: '${S}'}}", &["'${S}' => a secret cannot stand here; declare it"]),
            ("{name: s, type: pass, input: {'${S}': 1}}", &["'${S}' => a secret cannot stand here"]),
            ("{name: s, type: workflow, workflow: w, input: ['${S}']}", &["'${S}' => a secret cannot stand here"]),
            ("{name: s, url: 'http://h', output: {url: '${S}'}}", &["'${S}' => a secret cannot stand here"]),
            (r#"{name: s, type: pass, output: '["\u0024{S}"]'}"#, &["'[ => the secret S cannot stand in a payload"]),
            ("{name: s, type: fail, error: '${S}'}", &["'${S}' => a secret cannot stand here"]),
            ("{name: s, type: choice, choices: [{when: '$.a == ${S}', goto: s}]}", &["'$.a => a secret cannot stand"]),
            ("{name: s, url: 'http://h', timeout: '${LIMTI}'}", &["'${LIMTI}' => did you mean \"LIMIT\"?"]),
        ],
    );
}

#[test]
fn a_variable_is_a_plain_value_that_is_declared_once() {
    check(
        str::to_owned,
        &[
            ("vars: [a]", &["[a] => vars is a mapping"]),
            ("vars: {A: [1]}", &["[1] => use a YAML anchor"]),
            ("vars: {a b: 1}", &["a b => not a valid name"]),
            ("vars: {A: 1, B: '${A}'}", &["'${A}' => cannot refer to another"]),
            ("vars: {A: 1}\n=== b.yaml\nvars: {A: 2}", &["A: 2 => declared twice; it is also at a.yaml:1:8"]),
            (
                &format!("vars: {{T: 1\n=== b.yaml\n{}", with_steps("{name: s, type: wait, seconds: '${T}'}")),
                &["{T: 1 => not valid YAML"],
            ),
        ],
    );
}

#[test]
fn a_loader_that_remembers_files_sees_a_changed_variable() {
    let mut loader = Loader::new(&Limits::default());
    for value in [1, 2, 1] {
        let tree =
            format!("vars: {{T: {value}}}\n=== b.yaml\n{}", with_steps("{name: s, type: wait, seconds: '${T}'}"));
        assert!(loader.load(&files(&tree)).alone().state == Some(state(&tree)));
    }
}

#[test]
fn a_secret_that_is_one_slip_away_from_a_variable_draws_a_warning() {
    check(
        |steps| format!("vars: {{BACKEND: 'http://h', API_URL: 'http://h'}}\n{}", with_steps(steps)),
        &[
            ("{name: s, url: '${BAKEND}/a'}", &["warning '${BAKEND} => did you mean the variable \"BACKEND\"?"]),
            (
                "{name: s, url: '${API_URL}', headers: {A: '${API_KEY} ${backend}'}}",
                &["warning '${API_KEY} => BACKEND"],
            ),
            ("{name: s, url: '${BACKEND}', sign: '${API_KEY}'}", &[]),
        ],
    );
}
