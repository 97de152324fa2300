use std::net::IpAddr;

use super::{DenyList, Settings};
use crate::base::testing::fuzz;

fn with_variable(name: &str, value: &str) -> Result<Settings, String> {
    Settings::parse("", [(name.into(), value.into())].into_iter())
}

#[test]
fn denied_networks() {
    fuzz(500, &["192.0.2.0/24, 198.51.100.7", r#"["2001:db8::/32","203.0.113.9/30"]"#], |text| {
        let Ok(settings) = with_variable("HOOKWRIGHT_STEPS__DENY_NETWORKS", text) else { return false };
        let list = DenyList::new(&settings.steps.deny_networks);
        let words = text.split(|c: char| !c.is_ascii_hexdigit() && !".:".contains(c));
        for address in words.flat_map(str::parse::<IpAddr>) {
            let ways = ["", "::ffff:", "64:ff9b::"].map(|prefix| format!("{prefix}{address}").parse());
            assert!(
                ways.into_iter().take(if address.is_ipv4() { 3 } else { 1 }).all(|it| list.check(it.unwrap()).is_err())
            );
        }
        true
    });
}

#[test]
fn names_of_variables() {
    fuzz(100, &["HOOKWRIGHT_HOOKS__HOP_LIMIT", "HOOKWRIGHT_STORE", "HOOKWRIGHT_SECRETS_A"], |name| {
        let Err(problem) = with_variable(name, "7") else { return true };
        if let Some((_, meant)) = problem.strip_suffix('?').and_then(|it| it.split_once("did you mean ")) {
            assert!(!with_variable(meant, "7").is_err_and(|problem| problem.contains("none of that name")));
        }
        false
    });
}
