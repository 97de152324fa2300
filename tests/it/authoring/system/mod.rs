//! The real Mermaid draws the charts in Chromium, and a real validator checks files against the schema of tests.

mod conformance;

use std::path::PathBuf;

use super::{example_folders, in_repository, shop};
use crate::support::site::finish;
use crate::support::{Site, Value, items, json, text};

/// Each would be syntax, markup, a formula or an icon if it were not escaped.
const AWKWARD: [&str; 14] = [
    "a\"] --> b[\"c|d",
    "<b>bold</b> &amp; <img src=x>",
    "**bold** _it_ `code` ~~gone~~ [link](x)",
    "$$x^2$$",
    "fa:fa-car",
    "#35; #quot; ;",
    "%% comment %%{init: {}}%%",
    "direction LR",
    "style x fill:#f00;",
    "back\\slash \\n",
    "www.shop.example a@shop.example https://shop.example",
    "{{ }} ([ ]) ::: @{ }",
    "größer 日本語 🙂",
    "end",
];
const NAMES: [&str; 7] = ["end", "_a_", "__init__", "1.", "---", "-", "graph"];

/// The npm package's `dist/mermaid.min.js`, which is not a program and so is not on the PATH.
fn mermaid() -> PathBuf {
    let path = std::env::var_os("MERMAID_JS").expect("set MERMAID_JS to the path of mermaid.min.js");
    std::fs::canonicalize(path).unwrap()
}

/// Mermaid breaks lines where it likes.
fn squeezed(label: &str) -> String {
    label.split_whitespace().collect()
}

/// For each chart, the labels that it shows.
fn draw(site: &Site, charts: &[String]) -> Vec<Vec<String>> {
    std::fs::copy(mermaid(), site.path("mermaid.js")).unwrap();
    let page = format!(
        r#"<!doctype html><meta charset="utf-8"><body><script src="mermaid.js"></script><script type="module">
        const drawn = [];
        for (const chart of {}) {{
            try {{
                document.body.innerHTML = (await mermaid.render("chart" + drawn.length, chart)).svg;
                const labels = [...document.querySelectorAll("text, foreignObject")];
                drawn.push(labels.map(label => label.textContent));
            }} catch (error) {{
                drawn.push(String(error));
            }}
        }}
        document.body.textContent = "DRAWN" + encodeURIComponent(JSON.stringify(drawn)) + " ";
        </script>"#,
        json!(charts)
    );
    site.write("page.html", page);
    let url = format!("file://{}", site.path("page.html").display());
    let arguments =
        [&crate::support::chromium::flags()[..], &["--virtual-time-budget=60000", "--dump-dom", &url]].concat();
    let page = finish(&mut site.program("chromium", &arguments), b"").exits(0).stdout;
    let encoded =
        page.split_once("<body>DRAWN").and_then(|(_, rest)| rest.split(' ').next()).expect("nothing was drawn");
    let drawn: Value = percent_encoding::percent_decode_str(encoded).decode_utf8().unwrap().parse().unwrap();
    items(&drawn).iter().map(|lines| items(lines).iter().map(|line| squeezed(text(line))).collect()).collect()
}

#[test]
fn mermaid_draws_every_chart_and_shows_names_and_conditions_as_they_are() {
    let site = shop("");
    let conditions = AWKWARD.map(|value| format!("$$.input.a contains '{value}'"));
    let choices = conditions.each_ref().map(|when| json!({"when": when, "goto": "end"}));
    let mut steps = vec![json!({"name": "route", "type": "choice", "choices": choices})];
    steps.extend(NAMES.map(|name| json!({"name": name, "type": "pass"})));
    let inner = json!({"name": "inner", "type": "pass", "undo": [{"name": "back", "type": "pass"}]});
    steps.push(json!({"name": "both", "type": "parallel", "branches": [{"name": "end", "steps": [inner]}]}));
    let workflow = json!({"source": "app", "events": AWKWARD[4], "steps": steps});
    site.write("config/awkward.yaml", json!({"workflows": {"awkward": workflow}}).to_string());
    // A chart shows a condition in its normal form, which a plan has too.
    let plan = site.json(&["plan", "config"]);
    let diff = items(&plan["changes"]).iter().find(|change| change["name"] == "default/awkward").unwrap();
    let normal: String = text(&diff["diff"]).lines().map(|line| format!("{}\n", &line[2..])).collect();
    let normal: Value = serde_yaml::from_str(&normal).unwrap();

    let mut charts = ["awkward", "review", "ship"].map(|name| site.ok(&["graph", "config", name])).to_vec();
    charts.extend(example_folders().iter().map(String::as_str).chain(["config"]).map(|tree| site.ok(&["graph", tree])));
    let drawn = draw(&site, &charts);
    assert_eq!(drawn.len(), charts.len());
    let conditions = items(&normal["steps"][0]["choices"]).iter().map(|choice| squeezed(text(&choice["when"])));
    for label in conditions.chain(NAMES.map(|name| format!("{name}pass"))) {
        assert!(drawn[0].contains(&label), "{label:?} is not among {:#?}", drawn[0]);
    }
    assert!(["branchend", "undoofinner"].iter().all(|title| drawn[0].iter().any(|line| line == title)));
    assert!(drawn.last().unwrap().iter().any(|line| line == AWKWARD[4]));
}

#[test]
fn the_schema_takes_every_test_file_and_refuses_a_wrong_one() {
    let site = Site::on_sqlite();
    let schema = in_repository("schema/tests.schema.json").display().to_string();
    let check =
        |files: &[String]| finish(site.program("check-jsonschema", &["--schemafile", &schema]).args(files), b"");
    let folders = example_folders().into_iter().map(PathBuf::from).chain([in_repository("tests/it/authoring/shop")]);
    let paths = folders.flat_map(|folder| std::fs::read_dir(folder).unwrap()).map(|entry| entry.unwrap().path());
    let files: Vec<String> =
        paths.map(|path| path.display().to_string()).filter(|path| path.ends_with(".test.yaml")).collect();
    check(&files).exits(0);

    let wrong = ["expcet: {}", "steps: {a: 99}", "approvals: {a: [maybe]}", "expect: {calls: {a: {uri: x}}}"];
    let files: Vec<String> = (0..wrong.len()).map(|number| format!("wrong-{number}.yaml")).collect();
    for (file, field) in files.iter().zip(wrong) {
        site.write(file, format!("tests: [{{name: n, workflow: w, {field}}}]"));
    }
    let refusal = check(&files).exits(1).stdout;
    assert!(files.iter().all(|file| refusal.contains(file)), "{refusal}");
}
