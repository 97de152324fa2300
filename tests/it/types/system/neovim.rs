//! Headless Neovim, with the settings that `init` writes.

use std::path::Path;

use super::super::with_forge;
use crate::support::site::{BINARY, finish};
use crate::support::{Site, assert_has, json, text};

const SCRIPT: &str = r#"
local seen = {}
local function wait(what, holds) assert(vim.wait(60000, holds, 10), "gave up waiting for " .. what) end
local function type_line(text)
  vim.api.nvim_buf_set_lines(0, 7, 8, false, { text })
  vim.api.nvim_win_set_cursor(0, { 8, #text })
end
vim.o.virtualedit = "onemore"
vim.cmd.edit("review.yaml")
wait("the server", function() return #vim.lsp.get_clients({ name = "hookwright", bufnr = 0 }) == 1 end)
local client = vim.lsp.get_clients()[1]
local function ask(what)
  return client:request_sync("textDocument/" .. what, vim.lsp.util.make_position_params(0, client.offset_encoding), 60000).result
end

type_line("      - { name: note, type: pass, input: 'é {{ steps.pull.haed.sha }}' }")
wait("a finding", function() return #vim.diagnostic.get(0) == 1 end)
local finding = vim.diagnostic.get(0)[1]
seen.finding = { finding.message, vim.fn.getline(8):sub(finding.col + 1, finding.end_col) }

type_line("      - { name: note, type: pass, input: 'é {{ steps.pull.head.s")
vim.lsp.util.apply_text_edits({ ask("completion")[1].textEdit }, vim.api.nvim_get_current_buf(), client.offset_encoding)
seen.completed = vim.fn.getline(8)
type_line(seen.completed .. " }}' }")
wait("no finding", function() return #vim.diagnostic.get(0) == 0 end)

vim.fn.search("sha", "b")
seen.hover = ask("hover").contents.value
vim.lsp.buf.definition()
wait("the jump", function() return vim.fn.expand("%:t") == "forge.json" end)
seen.defined = vim.trim(vim.fn.getline("."))
io.stdout:write(vim.json.encode(seen))
"#;

#[test]
fn neovim_shows_findings_completes_and_jumps() {
    let site = with_forge(Site::on_sqlite());
    site.ok(&["init", "config"]);
    site.write("script.lua", SCRIPT);
    let path = format!("{}:{}", Path::new(BINARY).with_file_name("").display(), std::env::var("PATH").unwrap());
    let mut neovim = site.program("nvim", &["--headless", "-n", "-u", ".nvim.lua", "-l", "../script.lua"]);
    let seen = finish(neovim.current_dir(site.path("config")).env("PATH", path), b"").exits(0).json();
    assert_eq!(seen["finding"], json!(["steps.pull has no field \"haed\"; did you mean \"head\"?", "haed"]));
    assert!(text(&seen["completed"]).ends_with("é {{ steps.pull.head.sha"), "{seen}");
    assert_has(text(&seen["hover"]), "The newest commit.");
    assert_eq!(seen["defined"], "\"sha\": {");
}
