//! The type checker and the language server, with GitHub's document.

use std::path::Path;

use crate::support::editor::Editor;
use crate::support::{Site, items, json};
use crate::{median, millis_of, report};

const WORKFLOWS: usize = 1000;
const ROUNDS: usize = 21;
const AROUND: &str = "
connections:
  github: { url: 'https://api.github.com', openapi: api.json }
sources:
  github: { type: event, payloads: { pull_request: 'hooks.json#/components/schemas/webhook-pull-request-*' } }
";

fn workflow(number: usize) -> String {
    format!(
        "  flow-{number}:
    source: github
    events: [pull_request]
    filter: input.action == 'opened' && input.pull_request.base.ref == 'team-{number}'
    steps:
      - name: pull
        connection: github
        method: GET
        url: /repos/{{{{+input.repository.full_name}}}}/pulls/{{{{ input.number }}}}
      - name: status
        if: steps.pull.labels.exists(l, l.name == 'ready')
        connection: github
        url: /repos/{{{{+input.repository.full_name}}}}/statuses/{{{{ steps.pull.head.sha }}}}
        input: {{ state: pending, context: flow-{number} }}
      - name: comment
        connection: github
        url: /repos/{{{{+input.repository.full_name}}}}/issues/{{{{ input.number }}}}/comments
        input: {{ body: 'Thanks, {{{{ steps.pull.user.login }}}}' }}\n"
    )
}

fn site(packages: &Path, workflows: usize, per_file: usize) -> Site {
    let site = Site::on_sqlite();
    for (file, package) in [("api", "openapi"), ("hooks", "openapi-webhooks")] {
        let document = packages.join(format!("@octokit/{package}/generated/api.github.com.json"));
        site.write(&format!("config/{file}.json"), std::fs::read(document).unwrap());
    }
    site.write("config/around.yaml", AROUND);
    for first in (0..workflows).step_by(per_file) {
        site.write(
            &format!("config/{first}.yaml"),
            format!("workflows:\n{}", String::from_iter((first..first + per_file).map(workflow))),
        );
    }
    site
}

pub fn measure() {
    let Some(packages) = std::env::var_os("API_DOCUMENTS") else {
        return println!("  skipped: set API_DOCUMENTS to a node_modules with @octokit/openapi and openapi-webhooks");
    };
    let packages = Path::new(&packages);
    for workflows in [1, WORKFLOWS] {
        let site = site(packages, workflows, workflows.min(10));
        let time =
            median([(); 5].map(|()| millis_of(|| assert!(site.ok(&["validate", "config"]).contains(" 0 warnings")))));
        report(&format!("validate, with {workflows} workflows"), time, "ms");
        let timed = site.program("time", &["-f", "%M", &site.binary, "validate", "config"]).output().unwrap();
        report(
            "  peak memory",
            String::from_utf8(timed.stderr).unwrap().trim().parse::<f64>().unwrap() / 1024.0,
            "MiB",
        );
    }
    for per_file in [1, 10, WORKFLOWS] {
        edit(&site(packages, WORKFLOWS, per_file), per_file);
    }
}

fn edit(site: &Site, per_file: usize) {
    let (file, mut editor) = ("config/0.yaml", Editor::start(site));
    let content = site.read(file);
    editor.open(file, &content);
    let mut rounds = |what: &str, action: &mut dyn FnMut(&mut Editor, usize)| {
        let times = Vec::from_iter((0..ROUNDS).map(|round| millis_of(|| action(&mut editor, round))));
        report(what, median(times.clone()), "ms");
        report("  the slowest", times.into_iter().fold(0.0, f64::max), "ms");
    };
    rounds(&format!("from an edit to its findings, {per_file} workflows to a file"), &mut |editor, round| {
        editor.edit(file, &content.replacen("head.sha", ["haed.sha", "head.sha"][round % 2], 1));
        assert_eq!(items(&editor.findings[file]).len(), 1 - round % 2);
    });
    rounds("  an edit and a completion", &mut |editor, round| {
        let typed = content.replacen("head.sha }}", ["head.§", "head.s§"][round % 2], 1);
        assert!(items(&editor.at("completion", file, &typed)).iter().any(|it| it["label"] == json!("sha")));
    });
    rounds("  an edit of the connection that all use", &mut |editor, round| {
        editor.edit("config/around.yaml", &AROUND.replace("api.json", &format!("api.json, timeout: {}s", round + 1)));
    });
}
