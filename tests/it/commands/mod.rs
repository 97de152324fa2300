//! The commands as a user meets them: what they print, how they exit, and what they make of bad input.

mod bad_input;
mod bodies;
mod folder_sync;
mod help;
mod mistakes;
mod plan_and_apply;
mod runs;
mod settings;
mod terminal;

use crate::support::{Site, Value};

/// Three resources, and a workflow that calls nothing and whose output is `{"version": 1}`.
const SHOP: &str = "\
sources:
  app: { type: event }
workflows:
  ship:
    source: app
    steps:
      - name: label
        type: pass
        input: { version: 1 }
principals:
  reader: { type: user, roles: [viewer] }
";

fn shop_version(version: u32) -> String {
    SHOP.replace("version: 1", &format!("version: {version}"))
}

fn with_shop(site: Site) -> Site {
    site.write("config/main.yaml", SHOP);
    site
}

fn applied_shop() -> Site {
    let site = with_shop(Site::new());
    site.ok(&["apply", "config", "--yes"]);
    site
}

fn revision(site: &Site) -> Value {
    site.json(&["status"])["applied"]["revision"].clone()
}

#[track_caller]
fn assert_fields(object: &Value, fields: &str) {
    for field in fields.split(' ') {
        assert!(object.get(field).is_some(), "no {field} in {object:#}");
    }
}
