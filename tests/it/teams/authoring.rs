//! `validate`, `test` and `graph` with several trees, and the manual's way from one to three.

use std::path::Path;

use super::*;
use crate::support::site::{BINARY, REPOSITORY, finish};

fn with_example(site: Site) -> Site {
    finish(&mut site.program("cp", &["-r", &format!("{REPOSITORY}/examples/teams"), "teams"]), b"").exits(0);
    site
}

#[test]
fn the_manual_leads_from_one_tree_to_two_teams_and_loses_no_run() {
    let page = std::fs::read_to_string(format!("{REPOSITORY}/docs/teams.md")).unwrap();
    let commands: String = page.split("```").filter_map(|block| block.strip_prefix("sh\n")).collect();
    let site = with_example(Site::new().env("HOOKWRIGHT_SERVER__LISTEN", "127.0.0.1:0").env("GIT_CONFIG_NOSYSTEM", 1));
    // `$!` is the daemon. A wait for one that has failed ends with the shell's time limit.
    let mut shell = site.program("timeout", &["120", "bash", "-ec", &format!("trap 'kill $!; wait' EXIT\n{commands}")]);
    let path = format!("{}:{}", Path::new(BINARY).with_file_name("").display(), std::env::var("PATH").unwrap());
    let shown = finish(shell.env("PATH", path), b"").exits(0).stdout;

    let printed = page.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    printed.split("…\n").for_each(|part| assert_has(&shown, part));
    let field = |list: &[&str], name: &str| Vec::from_iter(items(&site.json(list)).iter().map(|it| it[name].clone()));
    assert_eq!(field(&["workflow", "list"], "tree"), ["payments", "root", "search"]);
    assert_eq!(field(&["runs", "list"], "status"), ["paused"; 2]);
    assert_eq!(field(&["revisions", "list"], "deleted"), [0; 4]);
}

#[test]
fn a_separate_repository_is_checked_among_the_trees_that_it_is_given() {
    let site = with_example(Site::on_sqlite());
    let with =
        |command: &str, more: &str| site.run(&words(&format!("{command} teams/search --with teams/platform{more}")));
    assert_has(site.fails(1, &["validate", "teams/search"]), "there is no workflow \"platform/announce\"");
    assert_has(with("validate", "").exits(0).stdout, "1 resource, 0 warnings");
    assert_has(with("test", "").exits(0).stdout, "1 case passed");
    assert_has(with("graph", " --tree search").exits(0).stdout, "platform/announce");
    assert_has(with("validate", " --tree serach").exits(1).stderr, "did you mean \"search\"?");
    for line in [
        "test teams/platform",
        "test teams/platform --tree payments",
        "test teams/platform/teams/payments --with teams/platform",
    ] {
        assert_has(site.ok(&words(line)), "2 cases passed");
    }

    // Another team's errors are not this one's.
    site.write("teams/platform/teams/payments/broken.yaml", BROKEN.1);
    assert_has(with("validate", "").exits(0).stderr, "the tree payments has errors");
    assert_has(site.fails(1, &["validate", "teams/platform"]), "teams/platform/teams/payments/broken.yaml:");
    std::fs::remove_file(site.path("teams/platform/teams/payments/broken.yaml")).unwrap();
    site.write("teams/search/more.yaml", flows(&["payments/other"], "first"));
    assert_has(with("validate", "").exits(0).stderr, "search-tree, lacks workflow:payments:other:register");
    site.write("teams/search/more.yaml", flows(&["payments/refund"], "first"));
    assert_has(with("validate", "").exits(1).stderr, "the tree payments has it");
    std::fs::remove_file(site.path("teams/search/more.yaml")).unwrap();

    site.write(
        "teams/platform/more.yaml",
        "workflows: { all: { steps: [{ name: a, type: workflow, workflow: search/reindex }] } }",
    );
    assert_has(site.fails(1, &["validate", "teams/platform"]), "if it is in search, give that with --with DIR");
    site.ok(&["validate", "teams/platform", "--with", "teams/search"]);
}

#[test]
fn mistakes_in_a_declaration_are_named() {
    let site = Site::on_sqlite();
    site.write("config/a/x.yaml", "");
    for (trees, error) in [
        ("t: { principal: bot }", "a tree needs git or paths"),
        ("root: { principal: bot, paths: [a] }", "the tree name root is reserved"),
        ("t: { paths: [a] }", "principal"),
        ("t: { principal: person, paths: [a] }", "is a user, not a service account"),
        ("t: { principal: owner, paths: [a] }", "owner is a user"),
        ("t: { principal: bott, paths: [a] }", "did you mean \"bot\"?"),
        ("t: { principal: bot, paths: [../a] }", "without .."),
        ("t: { principal: bot, paths: [./] }", "the root's own folder"),
        ("t: { principal: bot, paths: [b] }", "the path \"b\" leads to nothing"),
        ("t: { principal: bot, paths: [a] }, u: { principal: bot, paths: [a/b] }", "overlaps \"a\", which tree t has"),
        ("t: { principal: bot, paths: [a], ref: main }", "ref has no effect without git"),
        ("t: { principal: bot, git: 'https://me:hunter2@git.example/a' }", "cannot hold a user or a password"),
        ("t: { principal: bot, git: 'me:hunter2@/srv/a' }", "cannot hold a user or a password"),
        ("t: { principal: bot, git: 'https://${HOST}/a' }", "a secret cannot stand here"),
        ("t: { principal: bot, git: 'https://git.example/a', token: hunter2 }", "write ${NAME} for a secret"),
        ("t: { principal: bot, paths: [a], trust_root: main }", "the id of a commit"),
        ("t: { principal: bot, paths: [a], vars: { A: '${SECRET}' } }", "a secret cannot stand here"),
        ("t: { principal: bot, paths: [a], vars: { A: [1] } }", "a variable is a plain value"),
    ] {
        site.write(
            "config/main.yaml",
            format!(
                "principals: {{ bot: {{ type: service_account }}, person: {{ type: user }} }}\ntrees: {{ {trees} }}"
            ),
        );
        let shown = site.fails(1, &["validate", "config"]);
        assert_has(&shown, error);
        assert_lacks(shown, "hunter2");
    }
}

#[test]
fn a_given_variable_keeps_its_type_and_its_spelling() {
    let site = Site::on_sqlite();
    let vars = "vars: { TRIES: 3, QUOTED: '4', VERSION: 1.10, CODE: 007, FLAG: true, EMPTY: null, PLAIN: '$${A}' }";
    site.write("config/north.yaml", team("north", &format!("paths: ./north/, {vars}")));
    let flow = "namespace: north
workflows:
  one:
    description: ${VERSION} ${CODE} ${EMPTY:-none}
    steps:
      - name: a
        type: pass
        input:
          tries: ${TRIES}
          quoted: ${QUOTED}
          flag: ${FLAG}
          plain: ${PLAIN}
";
    site.write("config/north/a.yaml", flow);
    site.write("alone/a.yaml", format!("{flow}{vars}"));
    site.ok(&["apply", "config", "--yes"]);
    let (given, alone) = (site.ok(&["export", "--tree", "north"]), Site::on_sqlite());
    alone.ok(&["apply", site.path("alone").to_str().unwrap(), "--yes"]);
    assert_eq!(given, alone.ok(&["export"]));
    assert_has(given, "1.10 007 none");
    // As it comes back from the store, too.
    site.ok(&["plan", "config", "--tree", "north", "--detailed-exitcode"]);
    site.write("config/north/b.yaml", "vars: { TRIES: 4 }");
    assert_has(site.fails(1, &["validate", "config"]), "the root gives this tree the variable TRIES");
}
