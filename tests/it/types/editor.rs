//! `hookwright lsp`.

use super::{AROUND, FORGE, REVIEW, forge_as_json, with_forge};
use crate::support::editor::Editor;
use crate::support::{Site, Value, assert_has, items, json, text};

const FILE: &str = "config/review.yaml";

fn site() -> Site {
    let site = with_forge(Site::on_sqlite());
    let people =
        "principals:\n  robot: { type: service_account, roles: [operator] }\n  ada: { type: user, roles: [admin] }\n";
    site.write("config/people.yaml", people);
    site.write("config/other.yaml", "namespace: ops\nworkflows:\n  page: { params: [{ name: who, description: Whom to wake. }], steps: [{ name: p, type: pass }] }\n");
    site
}

fn messages(editor: &Editor, path: &str) -> Vec<String> {
    editor.findings.get(path).into_iter().flat_map(items).map(|it| text(&it["message"]).to_owned()).collect()
}

fn labels(completions: &Value) -> Vec<&str> {
    items(completions).iter().map(|it| text(&it["label"])).collect()
}

#[test]
fn findings_follow_the_buffers_in_all_files() {
    let site = site();
    let mut editor = Editor::start(&site);
    editor.open(FILE, &REVIEW.replace("'{{ steps.pull.head.sha }}'", "'🙂 {{ steps.pull.haed.sha }}'"));
    let finding = &editor.findings[FILE][0];
    assert_eq!(finding["range"], json!({"start": {"line": 7, "character": 59}, "end": {"line": 7, "character": 63}}));
    assert_eq!(
        (&finding["severity"], &finding["message"]),
        (&json!(1), &json!("steps.pull has no field \"haed\"; did you mean \"head\"?"))
    );
    editor.edit(FILE, REVIEW);
    assert_eq!(editor.findings[FILE], json!([]));

    editor.open("config/around.yaml", &AROUND.replace("  forge:", "  forges:"));
    assert_has(&messages(&editor, FILE)[0], "there is no connection \"forge\"");
    editor.open("config/new/unsaved.yaml", "connections: { forge: { url: 'https://a.example', timeout: soon } }");
    assert_eq!((messages(&editor, FILE).len(), messages(&editor, "config/new/unsaved.yaml").len()), (0, 1));
    for path in ["config/around.yaml", "config/new/unsaved.yaml"] {
        editor.tell("textDocument/didClose", json!({"textDocument": {"uri": editor.uri(path)}}));
    }
    editor.settle();
    assert!(editor.findings.values().all(|it| *it == json!([])), "{:?}", editor.findings);

    site.write("config/specs/forge.json", forge_as_json().replace("\"sha\"", "\"shas\""));
    editor.tell("workspace/didChangeWatchedFiles", json!({"changes": []}));
    editor.settle();
    assert_has(&messages(&editor, FILE)[0], "did you mean \"shas\"?");
    assert_eq!(editor.others[0]["method"], "client/registerCapability");
    assert_eq!((site.read(FILE), site.path(".hookwright").exists()), (REVIEW.into(), false));
    assert_eq!(editor.quit(), Some(0));
}

#[test]
fn its_findings_are_those_of_validate() {
    let site = site();
    site.write("config/trees.yaml", "trees: { shop: { paths: [shop], principal: robot } }\nhooks: { h: { on: 'execution:a:b:failed', workflow: nowhere, principal: ada } }");
    site.write(
        "config/shop/a.yaml",
        format!("namespace: shop\n{}", REVIEW.replace("sha", "sah").replace("pulls/7", "pulls/7?new=1")),
    );
    site.write("config/broken.yaml", "\u{feff}roles:\r\n  r: [\r\n");
    site.write("config/.hookwrightignore", "ignored.yaml");
    site.write("config/ignored.yaml", "not: ours");
    let report = site.run(&["validate", "config", "--format", "json"]).exits(1).json();
    let listed = [&report["errors"], &report["warnings"]].into_iter().flat_map(items);
    let mut expected = Vec::from_iter(
        listed.map(|it| format!("config/{}:{} {}", text(&it["file"]), it["line"], text(&it["message"]))),
    );

    let mut editor = Editor::start(&site);
    editor.open("config/ignored.yaml", "not: ours");
    let published = editor.findings.iter().flat_map(|(path, all)| items(all).iter().map(move |it| (path, it)));
    let line = |it: &Value| it["range"]["start"]["line"].as_u64().unwrap() + 1;
    let mut found = Vec::from_iter(published.map(|(path, it)| format!("{path}:{} {}", line(it), text(&it["message"]))));
    [&mut expected, &mut found].into_iter().for_each(|it| it.sort());
    assert!(found == expected && found.len() >= 4, "{found:#?}\n{expected:#?}");
}

#[test]
fn it_completes_names_paths_and_fields_in_what_is_half_typed() {
    let site = site();
    let mut editor = Editor::start(&site);
    let call = "      - name: open\n        connection: forge\n        url: /repos/a/b/pulls\n";
    let mut faults = Vec::new();
    for (typed, offered, left_out) in [
        ("      - { name: n, type: pass, input: '{{ steps.pull.head.§ }}' }", "sha ref", "title"),
        ("      - { name: n, type: pass, input: \"at {{ steps.pull.head.§", "sha", "title"),
        ("      - { name: n, type: pass, input: { a: ['{{ steps.pull.head.s§", "sha", "title"),
        ("      - name: n\n        type: pass\n        input:\n          sha: {{ steps.pull.head.§", "sha", "title"),
        (
            "      - name: n\n        type: pass\n        if: steps.pull.number > 1 && (steps.pull.?user.?§\n      - { name: later, type: pass }",
            "login",
            "sha",
        ),
        (
            "      - name: n\n        type: pass\n        if: >-\n          input.after != '' ?\n          steps.pull.labels.exists(l, l.§",
            "name",
            "sha",
        ),
        (
            "      - name: n\n        type: pass\n        if: steps.pull.labels.exists(label, §",
            "label steps input has size",
            "item response",
        ),
        ("      - name: n\n        type: pass\n        if: steps.pull.title.§", "startsWith", "sha"),
        ("      - name: n\n        type: pass\n        if: math.§", "greatest", "startsWith"),
        ("      - name: n\n        type: pass\n        if: steps.pull.state == '§", "open closed", "sha"),
        ("      - name: n\n        type: pass\n        if: steps['§", "pull note", "n"),
        (
            "      - { name: n, url: 'https://a.example/{{ steps.§\n      - { name: later, type: pass }",
            "pull note",
            "later",
        ),
        ("      - { name: n, url: 'https://a.example/{{ $$.input.§", "after repository", "sha"),
        (
            "      - { name: n, type: map, items: steps.pull.labels, as: label, url: 'https://a.example/{{ §",
            "item index label",
            "outcome",
        ),
        (
            "      - { name: n, type: map, items: steps.pull.labels, steps: [{ name: in, type: pass, input: '{{ item.§",
            "name",
            "sha",
        ),
        (
            "      - { name: n, type: parallel, branches: [{ name: b, connection: forge, method: GET, url: /repos/a/b, result: '{{ response.body.§",
            "full_name",
            "sha",
        ),
        ("      - name: n\n        if: steps.pull.head.§", "sha", "title"),
        (
            "      - name: y\n      - { name: z, url: 'https://a.example/{{ input. }}' }\n      - { name: n, type: map, items: steps.pull.§",
            "labels",
            "sha",
        ),
        (
            "      - name: n\n        type: choice\n        choices:\n          - when: steps.pull.head.§",
            "sha",
            "title",
        ),
        ("  new:\n    source: hooks\n    events: push\n    filter: input.§", "after", "sha"),
        ("hooks:\n  h:\n    filter: input.§", "event", "after"),
        (
            "      - { name: n, connection: forge, url: '/repos/{{+input.x}}/pulls/§",
            "/repos/{{+input.x}}/pulls/comments",
            "/search",
        ),
        ("    filter: input.repository.§", "full_name parent", "after"),
        ("    cancel_on: [{ source: hooks, events: [push], match: incoming.§", "after", "sha"),
        ("    cancel_on: [{ source: hooks, events: [§", "push", "hooks"),
        ("    cancel_on: [{ source: §", "hooks", "forge"),
        ("      - { name: n, connection: §", "forge", "hooks"),
        (
            "      - name: n\n        connection: forge\n        url: /re§",
            "/repos/{owner}/{repo}/pulls /charges /search",
            "forge",
        ),
        ("      - { name: n, connection: forge, method: GET, url: §", "/search", "/charges"),
        (&format!("{call}        input:\n          §"), "title draft", "state"),
        (&format!("{call}        input:\n          title: a\n          dr§\n          due: b"), "draft", "state"),
        (&format!("{call}        input: {{ title: a, reviewers: [{{ §"), "login", "title"),
        (&format!("{call}        input:\n          method: §"), "merge squash", "title"),
        (&format!("{call}        method: GET\n        query: {{ § }}"), "state per_page", "title"),
        ("      - { name: n, type: pass, goto: § }", "pull note", "forge"),
        ("      - { name: n, type: workflow, workflow: § }", "review ops/page", "forge"),
        ("      - { name: n, type: workflow, workflow: ops/page, input: { § } }", "who", "title"),
        ("hooks:\n  h:\n    principal: §", "robot", "ada"),
        (
            "hooks:\n  h: { on: 'sync:*', workflow: ops/page, principal: robot, filter: input.event.§ }",
            "workflow_name",
            "after",
        ),
        ("principals:\n  p:\n    roles:\n      - §", "operator", "robot"),
        (
            "handlers:\n  h: { source: hooks, events: push, connection: forge, url: /repos/a/b/pulls, transform: { title: '{{ input.§",
            "after",
            "sha",
        ),
    ] {
        let completions = editor.at("completion", FILE, &format!("{REVIEW}{typed}\n"));
        let found = labels(&completions);
        if !offered.split(' ').all(|it| found.contains(&it)) || left_out.split(' ').any(|it| found.contains(&it)) {
            faults.push(format!("{typed}\n  offers {found:?}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));

    let mut edit_for = |typed: &str, label: &str| {
        let completions = editor.at("completion", FILE, &format!("{REVIEW}{typed}"));
        let edit = &items(&completions).iter().find(|it| it["label"] == label).unwrap()["textEdit"];
        (edit["range"]["start"]["character"].as_u64().unwrap(), text(&edit["newText"]).to_owned())
    };
    assert_eq!(edit_for("      - { name: n, type: pass, if: steps.pull.rea§", "reactions"), (46, "reactions".into()));
    assert_eq!(edit_for("      - { name: n, type: pass, if: steps.pull.reactions.§", "+1"), (56, "`+1`".into()));
    assert_eq!(
        edit_for("      - { name: n, connection: forge, url: '/jo§", "/jobs/{id}:cancel"),
        (44, "/jobs/{{ id }}:cancel".into())
    );
}

#[test]
fn it_explains_a_name_and_leads_to_where_that_is_defined() {
    let site = site();
    let mut editor = Editor::start(&site);
    let more = "      - { name: wake, type: workflow, workflow: ops/page, input: { who: a }, goto: note }\n\
                hooks: { h: { on: 'sync:*', workflow: review, principal: robot } }\n";
    for (marked, hover, file, line) in [
        ("head.s§ha", "sha: string\n\nThe newest commit.", "specs/forge.json", "\"sha\": {"),
        ("steps.pu§ll.", "pull: object\n\nhttp step: GET /repos/", "review.yaml", "name: pull"),
        ("input.repos§itory", "repository: object", "specs/forge.json", "\"repository\": {"),
        (
            "/pul§ls/7",
            "GET /repos/{owner}/{repo}/pulls/{number}\n\nGet a pull request",
            "specs/forge.json",
            "\"get\": {",
        ),
        ("connection: §forge", "connection to https://forge.example/api/v3", "around.yaml", "  forge:"),
        ("source: hooks§", "event source", "around.yaml", "  hooks:"),
        ("[pu§sh]", "hook-push", "specs/forge.json", "\"hook-push\": {"),
        ("ops/pa§ge", "workflow ops/page", "other.yaml", "  page:"),
        ("workflow: rev§iew", "Reads a pull request.", "review.yaml", "  review:"),
        ("goto: no§te", "pass step", "review.yaml", "name: note"),
        ("ro§bot", "service_account with the roles [operator]", "people.yaml", "  robot:"),
    ] {
        let content = format!("{REVIEW}{more}").replacen(&marked.replace('§', ""), marked, 1);
        assert_has(editor.at("hover", FILE, &content)["contents"]["value"].as_str().unwrap_or(marked), hover);
        let found = editor.at("definition", FILE, &content);
        assert_eq!(editor.path_of(&found["uri"]), format!("config/{file}"), "{marked}");
        let there = site.read(&format!("config/{file}"));
        assert_has(there.lines().nth(found["range"]["start"]["line"].as_u64().unwrap() as usize).unwrap(), line);
    }
    let content = format!("{REVIEW}{more}").replace("who:", "w§ho:");
    assert_eq!(editor.at("hover", FILE, &content)["contents"]["value"], "who: string, required\n\nWhom to wake.");

    site.write("config/specs/forge.openapi.yaml", FORGE);
    site.write("config/around.yaml", AROUND.replace("forge.json", "forge.openapi.yaml"));
    let found = editor.at("definition", FILE, &REVIEW.replace(".sha", ".§sha"));
    assert_has(
        FORGE.lines().nth(found["range"]["start"]["line"].as_u64().unwrap() as usize).unwrap(),
        "The newest commit.",
    );
}

#[test]
fn it_answers_at_every_place_of_a_file_and_whatever_it_is_sent() {
    let site = site();
    let mut editor = Editor::start(&site);
    let content =
        format!("{REVIEW}      - {{ name: 'é🙂', if: \"x['\\\\\" ? `a` : $.b[\", input: [{{{{ a }}}}] }}\r\n");
    for (at, _) in content.char_indices().skip(REVIEW.find("      - { name: pull").unwrap()).step_by(2) {
        assert!(editor.at("completion", FILE, &format!("{}§", &content[..at])).is_array());
        editor.at("hover", FILE, &format!("{}§{}", &content[..at], &content[at..]));
    }
    for uri in [editor.uri(FILE), editor.uri("elsewhere.yaml"), "untitled:one".into()] {
        let params = json!({"textDocument": {"uri": uri}, "position": {"line": u32::MAX, "character": u32::MAX}});
        assert_eq!(editor.ask("textDocument/definition", params), Ok(Value::Null));
    }
    assert_eq!(editor.ask("textDocument/hover", json!({})), Err(-32602));
    editor.tell("textDocument/didOpen", json!(5));
    assert_eq!(editor.quit(), Some(0));

    let mut editor = Editor::with(&site, json!({"root": "nowhere"}));
    editor.settle();
    assert_has(json!(editor.others).to_string(), "cannot read");
}
