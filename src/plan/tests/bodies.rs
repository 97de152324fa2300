//! A step needs the same rights wherever it stands.

use super::applying;
use super::{PLACES, ann_with, assert_needs, tree};
use crate::model::{Kind, State};

const REGISTER: &str = "workflow:ops:new:register";

/// For each place, a patch that declares the workflow with that step there.
fn placed(workflow: &str, step: &str) -> [String; 8] {
    PLACES.map(|place| format!("workflows: {{{workflow}: {}}}", place.replace("STEPS", &format!("[{step}]"))))
}

#[track_caller]
fn check(before: &State, after: &State, needs: &[&str]) {
    assert_needs(needs, |actor| applying(before, after, actor));
}

#[test]
fn a_secret_needs_the_right_to_read_it() {
    for patch in placed("new", "{name: s, url: 'http://h', headers: {Key: '${KEY}'}}") {
        check(&tree(&[]), &tree(&[&patch]), &[REGISTER, "secret:KEY:read"]);
    }
}

#[test]
fn awaiting_an_event_needs_the_right_to_read_its_source() {
    for patch in placed("new", "{name: s, type: await, source: app}") {
        check(&tree(&[]), &tree(&[&patch]), &[REGISTER, "source:app:read"]);
    }
}

#[test]
fn a_child_needs_the_rights_to_run_it_and_to_read_its_secrets() {
    for patch in placed("new", "{name: s, type: workflow, workflow: pay}") {
        check(&tree(&[]), &tree(&[&patch]), &[REGISTER, "workflow:ops:pay:run", "secret:PAY_KEY:read"]);
    }
}

#[test]
fn changing_a_child_of_a_hooks_target_needs_the_grant_on_its_principal() {
    for patch in placed("notify", "{name: s, type: workflow, workflow: build}") {
        let after = tree(&[&patch, "workflows: {build: {description: changed}}"]);
        check(&tree(&[&patch]), &after, &["workflow:ops:build:register", "principal:bot:impersonate"]);
    }
}

#[test]
fn a_gate_is_found_by_its_name_and_removing_it_needs_the_right_to_register() {
    let [gated, open] =
        [true, false].map(|it| placed("new", &format!("{{name: s, type: pass, requires_approval: {it}}}")));
    for (gated, open) in gated.iter().zip(&open) {
        let before = tree(&[gated]);
        let workflow = before.named(Kind::Workflow, "ops/new").unwrap().workflow().unwrap();
        assert!(workflow.step("s").unwrap().gate.is_some(), "{gated}");
        check(&before, &tree(&[open]), &[REGISTER]);
    }
}

#[test]
fn a_cycle_through_a_child_or_a_gate_is_found() {
    let through_a_child = placed("notify", "{name: s, type: workflow, workflow: build}").map(|patch| (patch, ""));
    let on_the_gate = "hooks: {alert: {on: 'task:ops:notify:s:awaiting_approval'}}";
    let through_a_gate = placed("notify", "{name: s, type: pass, requires_approval: true}").map(|it| (it, on_the_gate));
    for (patch, hook) in through_a_child.into_iter().chain(through_a_gate) {
        let before = tree(&[]);
        let warnings = applying(&before, &tree(&[&patch, hook]), &ann_with(&["*"])).review.findings.warnings;
        assert!(warnings.iter().any(|it| it.message.contains("alert → ops/notify → alert")), "{patch}: {warnings:?}");
    }
}

#[test]
fn children_that_start_each_other_share_their_secrets() {
    let back =
        "workflows: {other: {steps: [{name: s, url: 'http://h/${KEY}'}, {name: t, type: workflow, workflow: new}]}}";
    let start = "workflows: {new: {steps: [{name: s, type: pass}]}}";
    for patch in placed("new", "{name: s, type: workflow, workflow: other}") {
        check(&tree(&[back, start]), &tree(&[back, &patch]), &[REGISTER, "workflow:ops:other:run", "secret:KEY:read"]);
    }
}
