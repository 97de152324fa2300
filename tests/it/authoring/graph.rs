//! `hookwright graph`, as text. That Mermaid draws it is checked in `system`.

use super::shop;
use crate::support::{Site, assert_has};

/// The edges of a chart, with the first line of each node's label for its number.
fn edges(chart: &str) -> Vec<String> {
    let title = regex::Regex::new(r#"(?m)^ +n\d+[^ "]+"([^"<]*)"#).unwrap();
    let titles: Vec<&str> = title.captures_iter(chart).map(|found| found.get(1).unwrap().as_str()).collect();
    let edge = regex::Regex::new(r#"(?m)^ +n(\d+) (\S+?>)(?:\|"(.*)"\|)? n(\d+)$"#).unwrap();
    let describe = |found: regex::Captures| {
        let [from, to] = [1, 4].map(|group| titles[found[group].parse::<usize>().unwrap()]);
        format!(
            "{from} {} {to}{}",
            &found[2],
            found.get(3).map(|label| format!(": {}", label.as_str())).unwrap_or_default()
        )
    };
    edge.captures_iter(chart).map(describe).collect()
}

#[test]
fn a_workflow_has_an_edge_for_each_way_that_a_run_can_go() {
    let site = Site::on_sqlite();
    site.write(
        "config/main.yaml",
        "workflows: {w: {steps: [
          {name: route, type: choice, choices: [{when: $.size == big, goto: ask}], default: end},
          {name: ask, type: pass, requires_approval: true, approval_timeout: 1d, catch: [{errors: [rejected], goto: route}], goto: call},
          {name: undo, type: fail},
          {name: call, url: 'https://a.example/', catch: [{errors: [409, timeout], goto: undo}], on_failure: continue},
          {name: end, type: pass, end: true}]}}",
    );
    let expected = [
        "start --> route",
        "route --> approval: $.size == big",
        "route --> end: otherwise",
        "approval --> ask: approved",
        "approval -.-> route: rejected",
        "approval -.-> failed: expired",
        "ask --> call",
        "undo -.-> failed",
        "call --> end: even if it fails",
        "call -.-> undo: catch timeout, 409",
        "end --> completed",
    ];
    assert_eq!(edges(&site.ok(&["graph", "config", "default/w"])), expected);
}

#[test]
fn a_body_is_a_subgraph_between_its_step_and_that_steps_end() {
    let site = Site::on_sqlite();
    site.write(
        "config/main.yaml",
        "workflows: {w: {finally: [{name: report, type: pass}], steps: [
          {name: regions, type: map, items: [us], as: region, steps: [
            {name: deploy, type: pass, undo: [{name: back, type: pass}]},
            {name: sick, type: fail, if: region == 'us'}]},
          {name: checks, type: parallel, branches: [{name: ping, url: 'http://h'}, {name: long, steps: [
            {name: try, type: group, on_failure: continue, finally: [{name: tidy, type: pass}],
             steps: [{name: probe, type: pass, requires_approval: true}]}]}]}]}}",
    );
    let chart = site.ok(&["graph", "config", "w"]);
    let outline = regex::Regex::new(r#"(?m)^    ( *)(?:(end)$|(subgraph )?\w+[^ "]+"([^"<]*))"#).unwrap();
    let outline: Vec<String> = outline
        .captures_iter(&chart)
        .map(|found| found.iter().skip(1).flatten().map(|part| part.as_str().replace("    ", ".")).collect())
        .collect();
    let expected = "start, regions, subgraph each region, .deploy, .subgraph undo of deploy, ..back, .end, .sick, end, \
        end, checks, subgraph branch long, .try, .subgraph steps of try, ..approval, ..probe, .end, \
        .subgraph finally of try, ..tidy, .end, .end, end, end, subgraph finally, .report, end, completed, failed";
    assert_eq!(outline.join(", "), expected);
    let expected = [
        "start --> regions",
        "regions --> deploy",
        "deploy -.-> back: undo",
        "deploy --> sick",
        "sick --> end of regions: skip unless region == 'us'",
        "sick -.-> report",
        "end of regions --> checks",
        "checks --> try",
        "try --> approval",
        "approval --> probe: approved",
        "approval -.-> tidy: rejected",
        "probe --> tidy",
        "tidy --> end of try",
        "end of try --> end of checks: even if it fails",
        "checks --> end of checks: ping",
        "end of checks --> report",
        "report --> completed",
        "report -.-> failed: after a failure",
    ];
    assert_eq!(edges(&chart.replace("end<br>", "end ")), expected);
}

#[test]
fn a_tree_shows_how_sources_workflows_and_hooks_connect() {
    let site = shop("");
    let chart = site.ok(&["graph", "config"]);
    let expected = [
        "fleet/fleet-parent --> fleet/lease: step borrow",
        "app --> shop/order: order.created",
        "shop/ship --> ops/tell: step tell",
        "forge --> shop/signed: tagged",
        "app --> handlers/audit: user.#42;",
        "app --> handlers/welcome: user.created",
        "shop/order -.-> page-on-call: charge failed",
        "config sync -.-> page-on-call: refused",
        "page-on-call --> ops/tell: as bot",
        "ops/tell -.-> tell-again: failed",
        "tell-again --> ops/tell: as bot",
    ];
    assert_eq!(edges(&chart), expected);
    assert_eq!(site.json(&["graph", "config"])["mermaid"], chart);
}

#[test]
fn a_wildcard_that_covers_many_workflows_gets_one_node() {
    let site = shop("");
    let hook = "{on: ['execution:shop:*:failed', 'task:*:*:deliver:failed'], workflow: ops/tell, principal: bot}";
    site.write("config/more.yaml", format!("hooks: {{wide: {hook}}}"));
    let mut edges = edges(&site.ok(&["graph", "config"]));
    edges.retain(|edge| edge.contains("> wide"));
    let expected = [
        "handlers/audit -.-> wide: deliver failed",
        "handlers/welcome -.-> wide: deliver failed",
        "any workflow in shop -.-> wide: failed",
    ];
    assert_eq!(edges, expected);
}

#[test]
fn a_workflow_is_found_by_its_name_alone_and_a_wrong_one_gets_a_hint() {
    let site = shop("");
    assert_eq!(site.ok(&["graph", "config", "order"]), site.ok(&["graph", "config", "shop/order"]));
    assert_has(site.ok(&["graph", "config", "handlers/audit"]), "deliver<br>POST audit.example\"");
    assert_has(site.fails(1, &["graph", "config", "shop/ordr"]), "did you mean \"shop/order\"?");
    site.write("config/more.yaml", "workflows: {w: {}}");
    assert_has(site.fails(1, &["graph", "config"]), "more.yaml:1:");
}

#[test]
fn a_chart_that_mermaid_would_refuse_comes_with_a_warning() {
    let site = Site::on_sqlite();
    let steps: String = (0..500).map(|number| format!("{{name: s{number}, type: pass}},")).collect();
    site.write("config/main.yaml", format!("workflows: {{w: {{steps: [{steps}]}}}}"));
    assert_has(site.run(&["graph", "config", "w"]).exits(0).stderr, "maxEdges");
}
