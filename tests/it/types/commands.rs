use super::{AROUND, REVIEW, forge_as_json, with_forge};
use crate::git::repository::{Repository, applies, ends};
use crate::support::{Site, assert_has, assert_lacks, json};

#[test]
fn updating_a_document_changes_nothing_and_shows_what_it_breaks() {
    let site = with_forge(Site::new());
    site.ok(&["apply", "config", "--yes"]);
    site.write("config/specs/forge.json", forge_as_json().replace("The newest commit.", "The last commit."));
    let plan = site.json(&["plan", "config"]);
    assert_eq!((&plan["changes"], &plan["warnings"]), (&json!([]), &json!([])));

    site.write("config/specs/forge.json", forge_as_json().replace("\"head\"", "\"heads\""));
    for command in [&["validate", "config"][..], &["plan", "config"], &["apply", "config", "--yes"]] {
        let shown = site.fails(1, command);
        assert_has(&shown, "steps.pull has no field \"head\"");
        assert_has(&shown, "review.yaml:8:57");
    }
    site.write("exported/all.yaml", site.ok(&["export"]));
    assert_eq!(site.json(&["plan", "exported"])["changes"], json!([]));
}

#[test]
fn only_the_json_that_is_named_is_read() {
    let site = with_forge(Site::on_sqlite().env("HOOKWRIGHT_LIMITS__MAX_FILE_BYTES", 100_000));
    site.write("config/package-lock.json", " ".repeat(200_000));
    site.write("config/unused.openapi.yaml", "not: [config");
    site.write(
        "config/around.yaml",
        AROUND.replace("specs/", "${SPECS}/").replace("openapi: ${SPECS}/forge.json", "openapi: '${SPECS}/link.json'")
            + "vars: { SPECS: specs }",
    );
    std::os::unix::fs::symlink("forge.json", site.path("config/specs/link.json")).unwrap();
    assert_has(site.ok(&["validate", "config"]), "3 resources, 0 warnings");
    site.write("config/specs/forge.json", " ".repeat(200_000));
    assert_has(site.fails(1, &["validate", "config"]), "limits.max_file_bytes");
}

#[test]
fn a_commit_with_a_typo_is_not_applied() {
    let repo = Repository::new();
    let daemon = repo.follow();
    let (document, typo) = (forge_as_json(), REVIEW.replace("head.sha", "head.sah"));
    applies(
        &daemon,
        &repo.commit("lead", &[("around.yaml", AROUND), ("specs/forge.json", &document), ("review.yaml", REVIEW)]),
    );
    repo.commit("lead", &[("review.yaml", &typo)]);
    ends(&daemon, "invalid", &["did you mean \"sha\"?"]);
    applies(&daemon, &repo.commit("dev", &[("review.yaml", REVIEW)]));
    repo.commit("dev", &[("specs/forge.json", &document.replace("\"sha\"", "\"shas\""))]);
    ends(&daemon, "invalid", &["did you mean \"shas\"?"]);
    repo.commit("dev", &[("specs/forge.json", "")]);
    ends(&daemon, "invalid", &["there is no file \"specs/forge.json\""]);
}

#[test]
fn a_team_is_checked_by_its_own_documents_and_by_the_roots() {
    let site = with_forge(Site::on_sqlite());
    let root = "trees: { shop: { paths: [shop], principal: shop } }\nprincipals: { shop: { type: service_account, roles: [admin] } }";
    site.write("config/trees.yaml", root);
    site.write("config/shop/own.json", forge_as_json());
    let own = "connections: { own: { url: 'https://own.example', openapi: shop/own.json } }\nnamespace: shop\n";
    for (connection, field, code) in [("forge", "sha", 0), ("forge", "sah", 1), ("own", "sha", 0), ("own", "sah", 1)] {
        let workflow = REVIEW.replace("connection: forge", &format!("connection: {connection}")).replace("sha", field);
        site.write("config/shop/review.yaml", format!("{own}{workflow}"));
        let shown = site.run(&["validate", "config"]).exits(code).stderr;
        assert_eq!(shown.contains("did you mean \"sha\"?"), code == 1, "{shown}");
    }
}

#[test]
fn a_case_fails_if_its_request_does_not_fit() {
    let site = with_forge(Site::on_sqlite());
    let workflow = "workflows: { open: { steps: [{ name: open, connection: forge, url: '/repos/a/b/{{ input.what }}', input: '{{ input.body }}' }] } }";
    let case = |name: &str, input: &str| format!("  - {{ name: {name}, workflow: open, input: {input} }}\n");
    let cases = [
        case("fits", "{ what: pulls, body: { title: a, later: 1 } }"),
        case("misspelt", "{ what: pulls, body: { titel: a } }"),
        case("mistyped", "{ what: pulls, body: { title: a, method: rebase, draft: 1 } }"),
        case("astray", "{ what: issues, body: {} }"),
    ];
    site.write("config/open.yaml", workflow);
    site.write("config/open.test.yaml", format!("steps: {{ open: 201 }}\ntests:\n{}", cases.concat()));
    let shown = site.run(&["test", "config"]).exits(1).stdout;
    for part in [
        "ok    fits",
        "does not fit: POST /repos/{owner}/{repo}/pulls has no field \"titel\"",
        "\"rebase\" is not a value of method",
        "takes a boolean as draft",
        "there is no operation POST /repos/a/b/issues",
        "3 cases failed",
    ] {
        assert_has(&shown, part);
    }
    site.write("config/open.yaml", workflow.replace("name: open,", "name: open, unchecked: true,"));
    assert_lacks(site.ok(&["test", "config"]), "FAIL");
}
