//! Each limit at its bound, one past it, and far past it.

use super::{files, load, with_steps};
use crate::model::{Definition, Kind, Limits, MAX_BODY_DEPTH};

#[track_caller]
fn check(limits: &Limits, tree_of: fn(usize) -> String, [fits, far_over]: [usize; 2], setting: &str) {
    let errors = |size| crate::config::load(&files(&tree_of(size)), limits).diagnostics.errors;
    assert_eq!(errors(fits), []);
    for errors in [fits + 1, far_over].map(errors) {
        assert!(errors.len() == 1 && errors[0].message.contains(setting), "{errors:?}");
    }
}

#[test]
fn nesting() {
    let (limits, setting) = (&Limits::default(), "limits.max_depth");
    check(limits, |depth| format!("x-a: {}{}", "[".repeat(depth), "]".repeat(depth)), [99, 100_000], setting);
    check(limits, |depth| format!("x-a:\n{}Go!, now", "- ".repeat(depth)), [99, 100_000], setting);
    let aliases =
        |depth| (1..depth).fold("x-0: &a0 []".into(), |text, n| format!("{text}\nx-{n}: &a{n} [*a{}]", n - 1));
    check(limits, aliases, [99, 1000], setting);
}

/// A step inside so many bodies. `around` has `N` for a number and `STEP` for what is inside.
fn nested(depth: usize, around: &str, step: &str) -> String {
    (0..depth).fold(step.into(), |step, number| around.replace('N', &number.to_string()).replace("STEP", &step))
}

#[test]
fn bodies() {
    const GROUP: &str = "{name: gN, type: group, steps: [STEP]}";
    const STEP: &str = "{name: s, type: pass}";
    let (limits, problem) = (&Limits { max_depth: 500, ..Limits::default() }, "at most 8 bodies deep");
    let sizes = [MAX_BODY_DEPTH, 200];
    check(limits, |depth| with_steps(&nested(depth, GROUP, STEP)), sizes, problem);
    let in_an_undo =
        |depth| with_steps(&format!("{{name: a, type: pass, undo: [{}]}}", nested(depth - 1, GROUP, STEP)));
    check(limits, in_an_undo, sizes, problem);
    let in_the_finally =
        |depth| with_steps("{name: a, type: pass}") + &format!("    finally: [{}]", nested(depth - 1, GROUP, STEP));
    check(limits, in_the_finally, sizes, problem);
}

#[test]
fn the_deepest_workflow_can_be_read_from_the_store() {
    let condition = nested(32, "{all: [STEP]}", "response.body");
    let [mapping, text] = [16, 100].map(|depth| nested(depth, "[STEP]", "1"));
    let call = format!("{{name: b, url: 'http://h', retry: {{if: {condition}}}, input: {mapping}, result: {text}}}");
    let innermost = format!("{{name: s, type: parallel, branches: [{call}]}}");
    let steps = nested(MAX_BODY_DEPTH, "{name: pN, type: parallel, branches: [{name: b, steps: [STEP]}]}", &innermost);
    let loaded = crate::config::load(&files(&with_steps(&steps)), &Limits { max_depth: 500, ..Limits::default() });
    assert_eq!(loaded.diagnostics.errors, []);
    let stored = loaded.state.unwrap().named(Kind::Workflow, "default/w").unwrap().json.clone();
    assert_eq!(Definition::from_json(Kind::Workflow, &stored).unwrap().steps().count(), MAX_BODY_DEPTH + 1);
}

#[test]
fn file_size() {
    let limits = Limits { max_file_bytes: 1000, ..Limits::default() };
    check(&limits, |bytes| "#".repeat(bytes), [1000, 1_000_000], "limits.max_file_bytes");
}

#[test]
fn resources_in_one_file_or_many() {
    let limits = Limits { max_resources: 20, ..Limits::default() };
    let in_one = |count| (0..count).fold("roles:".into(), |text, n| format!("{text}\n  r{n}: {{}}"));
    let in_many = |count| (0..count).map(|n| format!("\n=== {n}.yaml\nroles: {{r{n}: {{}}}}")).collect();
    check(&limits, in_one, [20, 2000], "limits.max_resources");
    check(&limits, in_many, [20, 2000], "limits.max_resources");
}

#[test]
fn what_aliases_and_variables_expand_to() {
    let limits = Limits { max_file_bytes: 10_000, ..Limits::default() };
    let doubling =
        |count| (1..count).fold("x-0: &a0 x".into(), |text, n| format!("{text}\nx-{n}: &a{n} [*a{0}, *a{0}]", n - 1));
    check(&limits, doubling, [8, 90], "limits.max_file_bytes");
    let repeated = |count| format!("vars: {{A: {}}}\nx-a: {}", "x".repeat(1000), "${A}".repeat(count));
    check(&limits, repeated, [10, 2000], "limits.max_file_bytes");
}

#[test]
fn what_they_expand_to_in_all_files_together() {
    let limits = Limits { max_file_bytes: 100_000, ..Limits::default() };
    let doubling = (1..11).fold("x-0: &a0 x".into(), |text, n| format!("{text}\nx-{n}: &a{n} [*a{0}, *a{0}]", n - 1));
    let variable = format!("vars: {{A: {}}}", "x".repeat(90_000));
    let errors = |each: &str, count: usize| {
        let many = (0..count).map(|number| (format!("f{number:05}.yaml"), each.as_bytes().into()));
        let files = many.chain([("a.yaml".into(), variable.as_bytes().into())]).collect();
        crate::config::load(&files, &limits).diagnostics.errors
    };
    for each in [doubling.clone(), format!("{doubling}\nvars:"), format!("{doubling}\ntrees:"), "x-a: ${A}".into()] {
        assert_eq!(errors(&each, 3), [], "{each}");
        let errors = errors(&each, 10_000);
        assert!(errors.len() == 1 && errors[0].message.contains("more than a tree may hold"), "{errors:?}");
    }
    assert_eq!(errors("x-a: &a [1, 2, 3]\nx-b: [*a, *a, *a, *a, *a]", 10_000), []);
    let refusal = crate::config::documents::read("a.openapi.yaml", doubling.as_bytes(), &limits).err();
    assert!(refusal.is_some_and(|it| it.contains("a document of this size")));
}

#[test]
fn a_report_on_garbage_stays_small() {
    let many: String = (0..3000).map(|n| format!("\n  r{n}: 1")).collect();
    assert_eq!(load(&format!("roles:{many}")).diagnostics.errors.len(), 1000);
    let error = &load(&format!("roles: {{r: {}}}", "ü".repeat(50_000))).diagnostics.errors[0];
    assert!(error.message.len() < 1000 && error.source_line.as_ref().unwrap().len() <= 2000);
}
