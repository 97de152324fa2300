use super::{ann_with, tree};
use crate::model::Permission;

fn holds(held: &str, needed: &str) -> bool {
    ann_with(&[held]).holds(&needed.parse().unwrap())
}

#[test]
fn a_pattern_is_held_through_one_that_matches_all_that_it_matches() {
    for (held, needed) in [
        ("*", "*"),
        ("workflow:*", "workflow:a:b:task:c:approve"),
        ("workflow:a:*:run", "workflow:a:b:run"),
        ("workflow:a:b:run:*", "workflow:a:b:run"),
        ("workflow:a:b:run", "workflow:a:b:run:*"),
        ("workflow:*:*:*", "workflow:*"),
        ("workflow:*:*:task:*:approve", "workflow:a:b:task:*"),
        ("hook:*:*", "hook:*"),
        ("role:*:manage", "role:*"),
    ] {
        assert!(holds(held, needed), "{held} covers {needed}");
    }
    for (held, needed) in [
        ("workflow:a:b:run", "workflow:a:*:run"),
        ("workflow:a:*:run", "workflow:a:*"),
        ("workflow:a:*", "workflow:ab:c:run"),
        ("workflow:*:*:read", "workflow:a:b:task:read:approve"),
        ("hook:a:read", "hook:*:read"),
        ("hook:*", "*"),
    ] {
        assert!(!holds(held, needed), "{held} does not cover {needed}");
    }
}

#[test]
fn a_long_row_of_wildcards_is_not_everything() {
    for approver in ["workflow:*:*:*:*:*", "*:*:*:*:*:*"] {
        assert!(holds(approver, "workflow:a:b:task:c:approve"));
        for needed in ["workflow:a:b:register", "workflow:a:*", "workflow:*", "*"] {
            assert!(!holds(approver, needed), "{approver} does not cover {needed}");
        }
    }
}

#[test]
fn a_permission_that_could_never_match_is_refused_with_its_reason() {
    for (text, reason) in [
        ("workflows:*", "did you mean \"workflow\""),
        ("workflow:a:b:write", "unknown action"),
        ("workflow:a:run", "wrong number of segments"),
        ("secret:DEPLOY_*:read", "partial wildcard"),
        ("hook::read", "empty segment"),
    ] {
        let problem = text.parse::<Permission>().unwrap_err();
        assert!(problem.contains(reason), "{text}: {problem}");
    }
}

#[test]
fn the_built_in_roles_hold_what_they_are_said_to() {
    let asked = [
        ("workflow:a:b:read", "admin operator viewer"),
        ("workflow:a:b:register", "admin operator"),
        ("workflow:a:b:run", "admin operator"),
        ("workflow:a:b:task:c:approve", "admin operator"),
        ("hook:a:read", "admin operator viewer"),
        ("hook:*:create", "admin operator"),
        ("hook:deliveries:read", "admin operator viewer"),
        ("hook:deliveries:retry", "admin operator"),
        ("source:a:send", "admin operator worker"),
        ("source:a:read", "admin operator"),
        ("sync:*:read", "admin operator viewer"),
        ("sync:*:manage", "admin operator"),
        ("secret:A:read", "admin"),
        ("principal:a:impersonate", "admin"),
        ("principal:a:manage", "admin"),
        ("role:a:manage", "admin"),
    ];
    for role in ["admin", "operator", "viewer", "worker"] {
        let actor = tree(&[&format!("principals: {{ann: {{roles: [{role}]}}}}")]).actor("ann");
        for (permission, holders) in asked {
            assert_eq!(actor.holds(&permission.parse().unwrap()), holders.contains(role), "{role}: {permission}");
        }
        assert_eq!(actor.has_say_in_config(), role != "worker");
    }
    assert!(ann_with(&["workflow:a:*"]).has_say_in_config());
    assert!(["secret:KEY:manage", "connection:api:manage"].iter().all(|it| ann_with(&[it]).has_say_in_config()));
    assert!(!ann_with(&["workflow:*:*:run", "secret:*:read", "connection:*:use"]).has_say_in_config());
}
