//! `init`: writes the quickstart example, with its own copies of the schemas and settings for editors.

use std::path::Path;

use super::{Context, Exit};
use crate::base::{Error, Result};
use crate::tree::shell_word;

const FILES: [(&str, &str); 3] = [
    ("orders.yaml", include_str!("../../examples/quickstart/orders.yaml")),
    ("notify.yaml", include_str!("../../examples/quickstart/notify.yaml")),
    ("orders.test.yaml", include_str!("../../examples/quickstart/orders.test.yaml")),
];

/// They start `hookwright lsp`. Someone who has such a file already keeps it.
const EDITORS: [(&str, &str); 2] = [
    (
        ".nvim.lua",
        r#"-- Neovim 0.11 or later reads this if 'exrc' is set.
vim.lsp.config("hookwright", { cmd = { "hookwright", "lsp" }, filetypes = { "yaml" }, root_markers = { ".nvim.lua" } })
vim.lsp.enable("hookwright")
"#,
    ),
    (
        ".helix/languages.toml",
        r#"[language-server.hookwright]
command = "hookwright"
args = ["lsp"]

[[language]]
name = "yaml"
language-servers = ["hookwright", "yaml-language-server"]
"#,
    ),
];

pub fn init(context: &Context, dir: &Path) -> Result<Exit> {
    let schemas = [("config.schema.json", crate::config::schema()), ("tests.schema.json", crate::rehearsal::schema())];
    let schemas = schemas.map(|(name, schema)| (dir.join("schema").join(name), format!("{schema:#}\n")));
    let files = FILES.map(|(name, text)| (dir.join(name), text.replace("../../schema/", "schema/")));
    let mut all: Vec<_> = files.into_iter().chain(schemas).collect();
    // A link to nothing counts too, since writing would follow it.
    if let Some((path, _)) = all.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(Error::conflict(format!(
            "{} exists already, so nothing was written; name another folder",
            path.display()
        )));
    }
    let editors = EDITORS.map(|(name, text)| (dir.join(name), text.to_owned()));
    all.extend(editors.into_iter().filter(|(path, _)| path.symlink_metadata().is_err()));
    for (path, text) in &all {
        let folder = path.parent().unwrap_or(dir);
        std::fs::create_dir_all(folder).map_err(Error::io("create", folder))?;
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
