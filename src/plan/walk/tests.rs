use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Branch, Claims, Judgement, Walk};
use crate::base::Time;
use crate::config::{Files, load};
use crate::model::TreeName;
use crate::model::key::Signature;
use crate::model::{Key, Kind, Limits, State};

/// One resource a line, as `section.name: definition`.
const BASE: [&str; 7] = [
    "roles.notifier: { permissions: ['workflow:default:*:run'] }",
    "principals.admin: { type: user, roles: [admin] }",
    "principals.dev: { type: user, roles: [operator] }",
    "principals.guest: { type: user }",
    "principals.sa: { type: service_account, roles: [notifier] }",
    "workflows.notify: { steps: [{ name: a, type: pass }] }",
    "workflows.build: { steps: [{ name: a, type: pass }] }",
];
const HOOK: &str = "hooks.page: { on: 'sync:*', workflow: notify, principal: sa }";
const OTHER_HOOK: &str = "hooks.page: { on: 'sync:*', workflow: notify, principal: sa, max_attempts: 2 }";
const NO_HOOK: &str = "hooks.page: ";
const EDIT_BUILD: &str = "workflows.build: { steps: [{ name: b, type: pass }] }";
const EDIT_NOTIFY: &str = "workflows.notify: { steps: [{ name: b, type: pass }] }";
const PROMOTE_DEV: &str = "principals.dev: { type: user, roles: [admin] }";
const DEMOTE_DEV: &str = BASE[2];
const BAN_DEV: &str = "principals.dev: { type: user, roles: [operator], banned: true }";
const BREAK: &str = "workflows.broken: [";
const MEND: &str = "workflows.broken: ";

/// A later line replaces an earlier one for the same resource, and an empty definition removes it.
fn tree(edits: &[&str]) -> Option<State> {
    let resources: BTreeMap<_, _> = BASE.iter().chain(edits).map(|line| line.split_once(": ").unwrap()).collect();
    let file = |(key, definition): (&str, &str)| {
        let (section, name) = key.split_once('.').unwrap();
        (format!("{key}.yaml"), format!("{section}:\n  {name}: {definition}").into_bytes().into())
    };
    let files: Files = resources.into_iter().filter(|(_, definition)| !definition.is_empty()).map(file).collect();
    load(&files, &Limits::default()).state
}

/// A signer, and what the commit changes.
type Commit<'a> = (&'a str, &'a [&'a str]);

/// Each objection as `resource, commit's number, signer`.
fn objections(stored: &State, earlier: &[&str], commits: &[Commit]) -> Vec<String> {
    let (mut walk, mut edits) = (Walk::new(stored, &TreeName::ROOT, Branch::new("main", [])), earlier.to_vec());
    for (number, (subject, changes)) in (1..).zip(commits) {
        edits.extend(*changes);
        walk.step_as(&number.to_string(), walk.granted.actor(subject).into(), tree(&edits).as_ref());
    }
    let Judgement::Refused { objections, .. } = walk.finish(&tree(&edits).unwrap()) else { return Vec::new() };
    let describe = |(key, found): (Key, Vec<super::Objection>)| {
        let found: Vec<_> = found.iter().map(|it| format!("{} {}", it.commit, it.signer)).collect();
        format!("{key}: {}", found.join(", "))
    };
    objections.into_iter().map(describe).collect()
}

#[track_caller]
fn check(earlier: &[&str], commits: &[Commit], expected: &[&str]) {
    assert_eq!(objections(&tree(earlier).unwrap(), earlier, commits), expected);
}

#[test]
fn each_change_needs_its_own_signers_permissions() {
    check(&[], &[("dev", &[EDIT_BUILD]), ("admin", &[HOOK]), ("guest", &[])], &[]);
    check(&[], &[("admin", &[EDIT_BUILD]), ("dev", &[HOOK])], &["hook page: 2 dev"]);
}

#[test]
fn a_later_admin_does_not_launder_a_change_even_by_editing_it() {
    check(&[], &[("dev", &[HOOK]), ("admin", &[EDIT_BUILD])], &["hook page: 1 dev"]);
    check(&[], &[("dev", &[HOOK]), ("admin", &[OTHER_HOOK])], &["hook page: 1 dev"]);
    check(&[], &[("dev", &[HOOK]), ("admin", &[PROMOTE_DEV])], &["hook page: 1 dev"]);
}

#[test]
fn anyone_may_revert_a_refused_change_and_it_can_then_be_made_properly() {
    check(&[], &[("dev", &[HOOK]), ("guest", &[NO_HOOK])], &[]);
    check(&[], &[("dev", &[HOOK]), ("guest", &[NO_HOOK]), ("admin", &[HOOK])], &[]);
    check(&[], &[("admin", &[HOOK]), ("guest", &[NO_HOOK])], &["hook page: 2 guest"]);
}

#[test]
fn a_grant_counts_from_the_next_commit_and_only_if_it_was_allowed() {
    check(&[], &[("admin", &[PROMOTE_DEV]), ("dev", &[HOOK])], &[]);
    check(&[], &[("dev", &[PROMOTE_DEV, HOOK])], &["principal dev: 1 dev", "hook page: 1 dev"]);
    check(&[], &[("dev", &[PROMOTE_DEV]), ("dev", &[HOOK]), ("dev", &[DEMOTE_DEV])], &["hook page: 2 dev"]);
}

#[test]
fn a_ban_binds_from_the_next_commit() {
    check(&[], &[("dev", &[EDIT_BUILD]), ("admin", &[BAN_DEV])], &[]);
    check(&[], &[("admin", &[BAN_DEV]), ("dev", &[EDIT_BUILD])], &["workflow default/build: 2 dev"]);
}

#[test]
fn every_signer_since_the_last_tree_that_loaded_answers_for_the_next() {
    check(&[], &[("dev", &[BREAK, HOOK]), ("admin", &[MEND])], &["hook page: 1 dev"]);
    check(&[], &[("admin", &[BREAK]), ("dev", &[]), ("guest", &[MEND, HOOK])], &["hook page: 2 dev, 3 guest"]);
    check(&[], &[("dev", &[BREAK, EDIT_BUILD]), ("admin", &[MEND])], &[]);
    check(&[], &[("guest", &[BREAK]), ("guest", &[MEND]), ("admin", &[HOOK])], &[]);
}

#[test]
fn a_refused_deletion_of_a_hook_does_not_free_its_workflow() {
    let author = ["roles.author: { permissions: ['workflow:*'] }", "principals.guest: { type: user, roles: [author] }"];
    let earlier = [HOOK, author[0], author[1]];
    check(&earlier, &[("dev", &[NO_HOOK, EDIT_NOTIFY])], &[]);
    check(&earlier, &[("guest", &[NO_HOOK, EDIT_NOTIFY]), ("guest", &[HOOK])], &["workflow default/notify: 1 guest"]);
}

#[test]
fn the_first_commit_answers_for_all_in_which_it_differs_from_the_store() {
    assert_eq!(objections(&tree(&[]).unwrap(), &[HOOK], &[("dev", &[EDIT_BUILD])]), ["hook page: 1 dev"]);
    assert_eq!(objections(&tree(&[]).unwrap(), &[HOOK], &[]), ["hook page: "]);
}

#[test]
fn unmanaged_hooks_and_stops_take_part() {
    let mut stored = tree(&[HOOK]).unwrap();
    stored.entries.get_mut(&Key::new(Kind::Hook, "page")).unwrap().tree = None;
    assert_eq!(objections(&stored, &[], &[("dev", &[EDIT_BUILD])]), [""; 0]);
    assert_eq!(objections(&stored, &[], &[("dev", &[EDIT_NOTIFY])]), ["workflow default/notify: 1 dev"]);
    stored.stops.insert(Key::new(Kind::Principal, "dev"));
    assert_eq!(objections(&stored, &[], &[("dev", &[EDIT_BUILD])]), ["workflow default/build: 1 dev"]);
}

#[test]
fn no_history_gets_a_hook_granted_unless_an_admin_added_it() {
    let harmless = [EDIT_BUILD, BASE[6], BREAK, MEND, NO_HOOK, DEMOTE_DEV];
    let all = [&harmless[..], &[HOOK, OTHER_HOOK, PROMOTE_DEV]].concat();
    let (stored, mut random, mut refused) = (tree(&[]).unwrap(), StdRng::seed_from_u64(4), 0);
    for _ in 0..100 {
        let mut commit = || {
            let (subject, edits) =
                [("admin", &harmless[..]), ("dev", &all), ("guest", &all)][random.random_range(0..3)];
            (subject, [(); 2].map(|()| edits[random.random_range(0..edits.len())]))
        };
        let history = [commit(), commit(), commit(), commit(), ("admin", [MEND; 2])];
        let head = tree(&history.iter().flat_map(|(_, edits)| *edits).collect::<Vec<_>>()).unwrap();
        if head.hooks().next().is_some() {
            let commits = history.each_ref().map(|(subject, edits)| (*subject, &edits[..]));
            assert!(objections(&stored, &[], &commits).iter().any(|it| it.starts_with("hook page")), "{history:?}");
            refused += 1;
        }
    }
    assert!(refused > 20, "only {refused} histories had a hook");
}

#[test]
fn a_forge_vouches_only_for_a_merge_of_two_and_only_while_it_is_trusted_to() {
    let fixture = crate::tree::testing::signature_fixture;
    let signature = Signature::new(fixture("ed25519.sig").into(), fixture("message.txt").into());
    let admin = "principals.admin: { type: user, roles: [admin], emails: [admin@example.com] }";
    for (fields, parents, author_email, expected, is_admin) in [
        ("vouches_for_authors: true", 2, "Admin@Example.com", "admin (via forge)", true),
        ("vouches_for_authors: true", 1, "admin@example.com", "forge", false),
        ("vouches_for_authors: true", 3, "admin@example.com", "forge", false),
        ("vouches_for_authors: true", 2, "other@example.com", "no principal has the address", false),
        ("vouches_for_authors: false", 2, "admin@example.com", "forge", false),
        ("vouches_for_authors: true, enabled: false", 2, "admin@example.com", "forge (who is disabled)", false),
    ] {
        let forge = format!("principals.forge: {{ type: user, keys: [{:?}], {fields} }}", fixture("ed25519.asc"));
        let parents = &["base", "second", "third"].map(String::from)[..parents];
        let claims = Claims { id: "1", parents, subject: "", author_email, signature: Some(&signature) };
        let (state, branch) = (tree(&[admin, &forge]).unwrap(), Branch::new("main", ["base".into()]));
        let actor = Walk::new(&state, &TreeName::ROOT, branch).signer(&claims, Time::default()).actor;
        assert!(actor.to_string().contains(expected), "{actor}");
        assert_eq!(!actor.permissions.is_empty(), is_admin, "{actor}");
    }
}

#[test]
fn a_merge_is_into_the_branch_if_it_builds_on_a_head_and_its_message_names_no_other() {
    let branch = Branch::new("refs/heads/main", ["head".into()]);
    let received = |parents: [&str; 2], subject| {
        let parents = &parents.map(String::from);
        branch.received(&Claims { id: "1", parents, subject, author_email: "", signature: None })
    };
    for (subject, expected) in [
        ("Merge pull request #7 from team/proposal", true),
        ("Merge the two rollouts into one (#7)", true),
        ("Merge branch 'proposal' into 'main'", true),
        ("Merge branch 'main' into 'main'", true),
        ("Merge branch 'proposal' into main", true),
        ("Merge pull request 'Turn one into two' (#7) from proposal into main", true),
        ("Merge branch 'main' into proposal", false),
        ("Merge branch 'main' into main", false),
        ("Merge branch 'team:main' into main", false),
        ("Merge branch 'proposal' into 'staging'", false),
        ("Merge pull request 'From here into main' (#7) from proposal into staging", false),
    ] {
        assert_eq!(received(["head", "other"], subject), expected, "{subject}");
        assert!(!received(["other", "head"], subject), "{subject}");
    }
}
