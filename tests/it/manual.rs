//! The README and the manual match the product and each other.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::site::REPOSITORY;
use crate::support::{Site, json};

fn read(page: &Path) -> String {
    std::fs::read_to_string(page).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let files = ignore::Walk::new(REPOSITORY).map(|entry| entry.unwrap().into_path());
    files.filter(|file| file.extension().is_some_and(|it| it == "md")).collect()
}

/// As GitHub makes them from headings.
fn anchors(text: &str) -> Vec<String> {
    let headings = text.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
    let is_kept = |letter: &char| letter.is_alphanumeric() || "-_".contains(*letter);
    headings.map(|heading| heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()).collect()
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let (link, readme) =
        (Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap(), Path::new(REPOSITORY).join("README.md"));
    let mut faults = Vec::new();
    for page in pages() {
        for found in link.captures_iter(&read(&page)) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_anchor = |anchor: regex::Match| anchors(&read(&target)).iter().any(|it| it == anchor.as_str());
            if !target.exists() || !found.get(2).is_none_or(has_anchor) {
                faults.push(format!("{} links to {}", page.display(), &found[0]));
            }
        }
        let name = page.strip_prefix(REPOSITORY).unwrap().to_str().unwrap();
        if name.starts_with("docs/") && !read(&readme).contains(name) {
            faults.push(format!("the README does not list {name}"));
        }
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn the_plans_in_the_readme_are_real() {
    let (site, readme) = (Site::new(), read(&Path::new(REPOSITORY).join("README.md")));
    let block = |opening: &str| readme.split_once(opening).unwrap().1.split_once("```").unwrap().0;
    let (job, plans) = (block("```yaml\n"), block("$ hookwright plan config\n"));
    let (typo, refusal) = plans.split_once("$ hookwright plan config --as developer").unwrap();
    site.write("config/deployer.openapi.yaml", include_str!("../../examples/typed/deployer.openapi.yaml"));
    let people = json!({"principals": {
        "pager": {"type": "service_account", "roles": ["operator"]},
        "developer": {"type": "user", "roles": ["operator"]},
    }});
    site.write("config/people.yaml", people.to_string());
    site.write("config/main.yaml", job);
    assert_eq!(site.run(&["plan", "config"]).exits(1).all().trim_end(), typo.trim_end());

    let mended = job.replace("adress", "address");
    site.write("config/main.yaml", mended.split_once("hooks:").unwrap().0);
    site.ok(&["apply", "config", "--yes"]);
    site.write("config/main.yaml", mended);
    let plan = site.run(&["plan", "config", "--as", "developer"]).exits(3).stdout;
    let (start, end) = refusal.split_once('\n').unwrap().1.split_once("…\n").unwrap();
    assert!(plan.starts_with(start) && plan.ends_with(end), "{plan}");
}

#[test]
fn the_manual_gives_the_editor_settings_that_init_writes() {
    let (site, page) = (Site::new(), read(&Path::new(REPOSITORY).join("docs/editors.md")));
    site.ok(&["init"]);
    for (file, language) in [(".nvim.lua", "lua"), (".helix/languages.toml", "toml")] {
        let (written, opening) = (site.read(file), format!("```{language}\n"));
        let block = page.split_once(&opening).unwrap().1.split_once("```").unwrap().0;
        let without_comments = Vec::from_iter(written.lines().filter(|line| !line.starts_with("--")));
        assert_eq!(without_comments, Vec::from_iter(block.lines()), "{file}");
    }
}
