//! `init`: writes the quickstart example, with its own copies of the schemas.

use std::path::Path;

use super::{Context, Exit};
use crate::base::{Error, Result};
use crate::tree::shell_word;

const FILES: [(&str, &str); 3] = [
    ("orders.yaml", include_str!("../../examples/quickstart/orders.yaml")),
    ("notify.yaml", include_str!("../../examples/quickstart/notify.yaml")),
    ("orders.test.yaml", include_str!("../../examples/quickstart/orders.test.yaml")),
];

pub fn init(context: &Context, dir: &Path) -> Result<Exit> {
    let schemas = [("config.schema.json", crate::config::schema()), ("tests.schema.json", crate::rehearsal::schema())];
    let schemas = schemas.map(|(name, schema)| (dir.join("schema").join(name), format!("{schema:#}\n")));
    let files = FILES.map(|(name, text)| (dir.join(name), text.replace("../../schema/", "schema/")));
    let all: Vec<_> = files.into_iter().chain(schemas).collect();
    // A link to nothing counts too, since writing would follow it.
    if let Some((path, _)) = all.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(Error::conflict(format!(
            "{} exists already, so nothing was written; name another folder",
            path.display()
        )));
    }
    let schema_folder = dir.join("schema");
    std::fs::create_dir_all(&schema_folder).map_err(Error::io("create", &schema_folder))?;
    for (path, text) in &all {
        std::fs::write(path, text).map_err(Error::io("write", path))?;
    }
    let written: Vec<String> = all.iter().map(|(path, _)| path.display().to_string()).collect();
    context.show(&serde_json::json!({"files": written}), |screen, _| {
        for path in &written {
            screen.line(format_args!("Wrote {path}"));
        }
        let dir = shell_word(&dir.to_string_lossy());
        screen.end().line("Next:");
        screen.line(format_args!("    hookwright test {dir}     # try it offline"));
        screen.line(format_args!("    hookwright serve {dir}    # run it, and apply each edit as you save"));
    })
}
