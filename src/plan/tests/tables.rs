use super::applying;
use super::{ann_with, assert_needs, missing, tree};
use crate::config::Diagnostic;
use crate::model::TreeName;
use crate::model::{OWNER, State};
use crate::plan::plan;

const BOT: &str = "principal:bot:impersonate";
const UPDATE: &str = "hook:alert:update";
const READ: &str = "workflow:ops:build:read";
const DISABLED: &str = "hooks: {alert: {enabled: false}}";

#[track_caller]
fn check_from(start: &str, change: &str, needs: &[&str]) {
    let (before, after) = (tree(&[start]), tree(&[start, change]));
    assert_needs(needs, |actor| applying(&before, &after, actor));
}

#[track_caller]
fn check(change: &str, needs: &[&str]) {
    check_from("", change, needs);
}

#[test]
fn creating_a_hook_needs_the_grant_even_if_it_is_disabled() {
    for enabled in [true, false] {
        let hook = format!("{{on: 'execution:ops:build:*', workflow: notify, principal: bot, enabled: {enabled}}}");
        check(&format!("hooks: {{new: {hook}}}"), &["hook:*:create", BOT, READ]);
    }
}

#[test]
fn rebinding_a_hook_needs_the_grant_on_the_new_principal_only() {
    check("hooks: {alert: {principal: spare}}", &[UPDATE, "principal:spare:impersonate"]);
}

#[test]
fn reaiming_a_hook_needs_the_grant_and_to_read_all_that_it_covers() {
    check("hooks: {alert: {workflow: build}}", &[UPDATE, BOT, READ]);
    check("hooks: {alert: {filter: input.hop == 0}}", &[UPDATE, BOT, READ]);
    check_from("hooks: {alert: {filter: input.hop == 0}}", "hooks: {alert: {filter: null}}", &[UPDATE, BOT, READ]);
    check("hooks: {alert: {on: 'execution:ops:build:failed'}}", &[UPDATE, BOT, READ]);
    check("hooks: {alert: {on: 'task:ops:*:charge:failed'}}", &[UPDATE, BOT, "workflow:ops:*:read"]);
    check("hooks: {alert: {on: 'sync:refused'}}", &[UPDATE, BOT, "sync:*:read"]);
    check("hooks: {alert: {on: '*'}}", &[UPDATE, BOT, "workflow:*:*:read", "sync:*:read"]);
    check_from(DISABLED, "hooks: {alert: {workflow: build}}", &[UPDATE, BOT, READ]);
}

#[test]
fn enabling_a_hook_needs_the_grant() {
    check_from(DISABLED, "hooks: {alert: {enabled: true}}", &[UPDATE, BOT]);
}

#[test]
fn disabling_deleting_and_tuning_a_hook_do_not_need_the_grant() {
    check(DISABLED, &[UPDATE]);
    check("hooks: {alert: null}", &["hook:alert:delete"]);
    check("hooks: {alert: {max_attempts: 9}}", &[UPDATE]);
}

#[test]
fn restating_a_hook_is_no_change_and_reordering_its_selectors_needs_no_grant() {
    let restated = tree(&["hooks: {alert: {enabled: true, max_attempts: 5, workflow: ops/notify}}"]);
    assert!(plan(&tree(&[]), restated, &ann_with(&[])).changes.is_empty());
    check("hooks: {alert: {on: ['execution:ops:build:cancelled', 'execution:ops:build:failed']}}", &[UPDATE]);
}

#[test]
fn editing_what_a_hook_runs_needs_the_grant_at_any_depth_enabled_or_not() {
    for start in ["", DISABLED] {
        let (notify, run) = ("workflows: {notify: {timeout: 1m}}", "workflow:ops:child:run");
        check_from(start, notify, &["workflow:ops:notify:register", run, BOT]);
        check_from(start, "workflows: {grandchild: {timeout: 1m}}", &["workflow:ops:grandchild:register", BOT]);
    }
}

#[test]
fn editing_what_two_hooks_run_needs_the_grant_on_both_principals() {
    let second = "hooks: {second: {on: 'sync:*', workflow: child, principal: spare}}";
    let needs = ["workflow:ops:grandchild:register", BOT, "principal:spare:impersonate"];
    check_from(second, "workflows: {grandchild: {timeout: 1m}}", &needs);
}

#[test]
fn creating_the_lost_target_of_a_hook_needs_the_grant_and_deleting_it_does_not() {
    let aimed = "hooks: {alert: {enabled: false, workflow: later}}";
    let declared = "workflows: {later: {steps: [{name: work, type: pass}]}}";
    check_from(aimed, declared, &["workflow:ops:later:register", BOT]);
    check_from(&format!("{aimed}\n{declared}"), "workflows: {later: null}", &["workflow:ops:later:register"]);
}

#[test]
fn a_handler_that_a_hook_runs_is_guarded_like_a_workflow() {
    let start = "handlers: {post: {source: app, url: 'https://a.example'}}
hooks: {alert: {workflow: handlers/post}}";
    let needs = ["workflow:handlers:post:register", "source:app:read", BOT];
    check_from(start, "handlers: {post: {url: 'https://b.example'}}", &needs);
}

#[test]
fn a_workflow_that_no_hook_runs_needs_no_grant() {
    check("workflows: {new: {steps: [{name: work, type: pass}]}}", &["workflow:ops:new:register"]);
    check("workflows: {build: {timeout: 1m}}", &["workflow:ops:build:register"]);
    check("workflows: {build: null}", &["workflow:ops:build:register"]);
    let both = "hooks: {alert: null}\nworkflows: {grandchild: {timeout: 1m}}";
    check(both, &["hook:alert:delete", "workflow:ops:grandchild:register"]);
}

#[test]
fn subscribing_needs_to_read_the_source_and_a_child_needs_its_run_permission() {
    check("workflows: {build: {source: app}}", &["workflow:ops:build:register", "source:app:read"]);
    let calls = "workflows: {build: {steps: [{name: call, type: workflow, workflow: notify}]}}";
    check(calls, &["workflow:ops:build:register", "workflow:ops:notify:run"]);
}

#[test]
fn cancelling_on_a_source_needs_to_read_it_and_answering_for_one_to_manage_it() {
    let (register, read) = ("workflow:ops:build:register", "source:app:read");
    check("workflows: {build: {cancel_on: [{source: app}]}}", &[register, read]);
    check("workflows: {build: {source: app, reply: thanks}}", &[register, read, "source:app:manage"]);
}

#[test]
fn a_secret_needs_its_read_permission_wherever_it_stands() {
    for fields in [
        "url: '${S}'",
        "url: 'https://a.example/${S:-default}'",
        "url: 'https://a.example', headers: {A: 'Bearer ${S}'}",
        "url: 'https://a.example', sign: '${S}'",
        "url: 'https://a.example', input: {a: [{b: '${S}'}]}",
        "url: 'https://a.example', input: '{\"a\": \"${S}\"}'",
        "type: grpc, url: 'https://a.example', headers: {a: '${S}'}",
        "type: map, items_path: $.all, url: 'https://a.example', input: {a: '${S}'}",
        "type: callback, url: 'https://a.example/${S}'",
        "type: parallel, branches: [{name: a, url: 'https://a.example'}, {name: b, url: '${S}'}]",
        "type: parallel, input: {a: '${S}'}, branches: [{name: a, url: 'https://a.example'}]",
    ] {
        let change = format!("workflows: {{build: {{steps: [{{name: call, {fields}}}]}}}}");
        check(&change, &["workflow:ops:build:register", "secret:S:read"]);
    }
    let handler = "handlers: {post: {source: app, url: 'https://a.example', transform: {a: '${S}'}}}";
    check(handler, &["workflow:handlers:post:register", "source:app:read", "secret:S:read"]);
    check("sources: {app: {type: webhook, verify: github, secret: '${S}'}}", &["source:app:manage", "secret:S:read"]);
}

#[test]
fn a_secret_guards_every_edit_of_what_reaches_it_but_not_its_removal() {
    let (register, secret) = ("workflow:ops:pay:register", "secret:PAY_KEY:read");
    check("workflows: {pay: {source: app}}", &[register, "source:app:read", secret]);
    check("workflows: {pay: {steps: [{name: work, type: pass}]}}", &[register]);
    check("workflows: {pay: null}", &[register]);
    let middle = "workflows: {middle: {steps: [{name: call, type: workflow, workflow: pay}]}}";
    let outer = "workflows: {build: {steps: [{name: call, type: workflow, workflow: middle}]}}";
    check_from(middle, outer, &["workflow:ops:build:register", "workflow:ops:middle:run", secret]);
}

#[test]
fn a_variable_is_judged_as_a_change_to_what_uses_it() {
    let start = "vars: {LIMIT: 1m}\nworkflows: {grandchild: {timeout: '${LIMIT}'}}";
    check_from(start, "vars: {LIMIT: 2m}", &["workflow:ops:grandchild:register", BOT]);
    check_from("vars: {PAY_KEY: plain}", "vars: null", &["workflow:ops:pay:register", "secret:PAY_KEY:read"]);
}

#[test]
fn a_source_needs_manage() {
    check("sources: {new: {type: event}}", &["source:new:manage"]);
    check("sources: {app: {public: true}}", &["source:app:manage"]);
    check("sources: {app: null}", &["source:app:manage"]);
}

#[test]
fn a_role_hands_out_only_what_its_author_holds() {
    check("roles: {new: {permissions: ['hook:*', 'secret:A:read']}}", &["role:new:manage", "hook:*", "secret:A:read"]);
    let widened = "roles: {runner: {permissions: ['workflow:ops:*:run', 'sync:*']}}";
    check(widened, &["role:runner:manage", "sync:*"]);
    check("roles: {runner: {permissions: ['workflow:ops:notify:run']}}", &["role:runner:manage"]);
    check_from("roles: {unused: {permissions: ['*']}}", "roles: {unused: null}", &["role:unused:manage"]);
}

#[test]
fn a_principal_is_given_only_what_its_author_holds() {
    check("principals: {new: {type: user, roles: [worker]}}", &["principal:new:manage", "source:*:send"]);
    check("principals: {bot: {roles: [runner, worker]}}", &["principal:bot:manage", "source:*:send"]);
    check("principals: {ann: {roles: [runner]}}", &["principal:ann:manage", "workflow:ops:*:run"]);
    check("principals: {spare: {roles: []}}", &["principal:spare:manage"]);
    check("principals: {spare: null}", &["principal:spare:manage"]);
}

#[test]
fn reviving_a_principal_hands_out_all_that_it_has() {
    let needs = ["principal:spare:manage", "workflow:ops:*:run"];
    for (off, on) in [
        ("enabled: false", "enabled: true"),
        ("banned: true", "banned: false"),
        ("type: user", "type: service_account"),
    ] {
        let [off, on] = [off, on].map(|field| format!("principals: {{spare: {{{field}}}}}"));
        check(&off, &needs[..1]);
        check_from(&off, &on, &needs);
    }
    check_from("principals: {spare: {enabled: false, banned: true}}", "principals: {spare: {enabled: true}}", &needs);
}

#[test]
fn a_change_cannot_authorise_itself() {
    let before = tree(&["roles: {self: {permissions: ['principal:ann:manage']}}\nprincipals: {ann: {roles: [self]}}"]);
    let after = before.with_tree(
        &TreeName::ROOT,
        &tree(&["roles: {self: {permissions: ['*']}}\nprincipals: {ann: {roles: [admin]}}"]),
    );
    assert_eq!(missing(&plan(&before, after, &before.actor("ann"))), ["*", "role:self:manage"]);
}

#[test]
fn a_key_or_an_address_for_another_subject_needs_the_grant() {
    let needs = ["principal:bot:manage", BOT];
    check("principals: {bot: {keys: ['KEY0']}}", &needs);
    check("principals: {bot: {emails: [bot@example.com]}}", &needs);
    check("principals: {new: {type: user, keys: ['KEY0']}}", &["principal:new:manage", "principal:new:impersonate"]);
    check_from("principals: {bot: {keys: ['KEY0']}}", "principals: {bot: {keys: []}}", &needs[..1]);
}

#[test]
fn anyone_who_is_active_may_change_their_own_keys_and_nothing_else() {
    check_from("principals: {ann: {keys: ['KEY0']}}", "principals: {ann: {keys: ['KEY1']}}", &[]);
    check("principals: {ann: {emails: [ann@example.com]}}", &["principal:ann:manage"]);
    let as_another = ["principal:ann:manage", "principal:ann:impersonate"];
    check_from("principals: {ann: {banned: true}}", "principals: {ann: {keys: ['KEY0']}}", &as_another);
}

#[test]
fn only_an_admin_makes_or_adds_a_key_that_vouches_even_the_forge_itself() {
    let (forge, new_key) = ("principals: {ann: {vouches_for_authors: true}}", "principals: {ann: {keys: ['KEY0']}}");
    for (before, after) in [(tree(&[]), tree(&[forge])), (tree(&[forge]), tree(&[forge, new_key]))] {
        assert_eq!(missing(&plan(&before, after.clone(), &ann_with(&["principal:*"]))), ["*"]);
        assert!(missing(&plan(&before, after, &ann_with(&["*"]))).is_empty());
    }
    check_from(forge, "principals: {ann: {vouches_for_authors: false}}", &["principal:ann:manage"]);
}

fn findings(before: &State, after: &State) -> [Vec<String>; 2] {
    let findings = plan(before, after.clone(), &before.actor(OWNER)).review.findings;
    let messages = |list: Vec<Diagnostic>| list.into_iter().map(|finding| finding.message).collect();
    [messages(findings.errors), messages(findings.warnings)]
}

#[test]
fn an_unfit_principal_blocks_arming_a_hook_and_is_never_blocked_by_one() {
    for (field, fault) in [
        ("enabled: false", "is disabled"),
        ("banned: true", "is banned"),
        ("roles: []", "may not run ops/notify: it lacks workflow:ops:notify:run"),
    ] {
        let unfit = format!("principals: {{bot: {{{field}}}}}");
        let (after, fault) = (tree(&[&unfit]), vec![format!("hook alert: the principal bot {fault}")]);
        for hook in ["null", "{enabled: false}", "{principal: spare}", "{on: 'sync:*'}", "{workflow: build}"] {
            let before = tree(&[&unfit, &format!("hooks: {{alert: {hook}}}")]);
            assert_eq!(findings(&before, &after), [fault.clone(), vec![]], "from {hook}");
        }
        assert_eq!(findings(&tree(&[]), &after), [vec![], fault]);
        assert_eq!(findings(&after, &tree(&[&unfit, DISABLED])), [Vec::<String>::new(), vec![]]);
    }
}
