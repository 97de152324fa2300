//! Every recipe of the manual does what it says.

use std::collections::BTreeSet;

use super::in_repository;
use crate::support::{Site, Value, items, text};

fn page() -> String {
    std::fs::read_to_string(in_repository("docs/recipes.md")).unwrap()
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    page.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect()
}

#[test]
fn each_expression_has_its_result() {
    let (site, page) = (Site::on_sqlite(), page());
    site.write("order.json", &blocks(&page, "json")[0]);
    let rows: Vec<_> = page.lines().filter(|line| line.starts_with('|') && line.contains('`')).collect();
    assert!(rows.len() > 20);
    for row in rows {
        let mut cells = row.rsplit('`').skip(1).step_by(2);
        let (result, source) = (cells.next().unwrap(), cells.next().unwrap());
        assert_eq!(site.json(&["eval", source, "--input", "order.json"]), result.parse::<Value>().unwrap(), "{source}");
    }
}

#[test]
fn each_workflow_passes_its_cases() {
    let site = Site::on_sqlite();
    site.write("config/recipes.yaml", blocks(&page(), "yaml").join("---\n"));
    site.write("config/recipes.test.yaml", include_str!("recipes.test.yaml"));
    let report = site.json(&["test", "config"]);
    assert_eq!(report["warnings"], Value::Array(Vec::new()));
    let played: BTreeSet<_> = items(&report["cases"]).iter().map(|case| text(&case["runs"][0]["workflow"])).collect();
    assert_eq!(played.len(), page().matches("\n    steps:").count());
}
