use gen_lsp_types as lsp;

use super::workspace::Workspace;
use super::{expression, repair, replies, text};
use crate::base::testing::fuzz;
use crate::config::diagnostic::SourceFile;
use crate::model::Limits;
use crate::types::CURSOR;

const FILE: &str = r#"connections: {c: {url: 'https://a.example'}}
workflows:
  w:
    params: [{name: a}]
    steps:
    - {name: s, type: pass, input: {k: [1, "😀 {{ input.a }}"]}}
    - name: t
      if: steps.s.k.exists(x, x == input['a'] ? true : has(steps.s.k))
      connection: c
      url: /a/{{ steps.s.k[0] }}
      goto: s
"#;

#[test]
fn half_typed_lines() {
    fuzz(1000, &Vec::from_iter(FILE.lines()), |line| {
        let line = line.replace('\n', "");
        let (before, after) = line.split_at(line.floor_char_boundary(line.len() * 3 / 4));
        let repaired = repair::lines(before, after);
        assert!(repaired.iter().all(|it| it.matches(CURSOR).count() == 1));
        assert!(before.ends_with(expression::read(before).1));
        repaired.iter().any(|it| serde_yaml::from_str::<serde_yaml::Value>(it).is_ok())
    });
}

#[test]
fn a_cursor_after_an_edit() {
    let folder = tempfile::tempdir().unwrap();
    let mut workspace = Workspace::new(folder.path().into(), &[], &Limits::default());
    let uri = workspace.uri_of("a.yaml").unwrap();
    fuzz(100, &[FILE], |edited| {
        workspace.edit(uri.clone(), 1, edited.into());
        workspace.refresh();
        let source = SourceFile::new("a.yaml", edited.as_bytes());
        let unchanged = source.text.bytes().rev().zip(FILE.bytes().rev()).take_while(|(a, b)| a == b).count();
        let before = &source.text[..source.text.floor_char_boundary(source.text.len() - unchanged.max(1))];
        let (line, start) = (before.matches('\n').count() as u32, before.rsplit('\n').next().unwrap());
        let position = lsp::Position { line, character: text::units(start) };
        assert_eq!(text::offset(&source, position), before.len());
        let at =
            serde_json::from_value(serde_json::json!({"textDocument": {"uri": uri}, "position": position})).unwrap();
        let [items, _, definition] =
            [replies::completion, replies::hover, replies::definition].map(|it| it(&workspace, &at));
        assert!(definition.is_null() || definition["uri"] == uri.as_str());
        let items = items.as_array().unwrap();
        assert!(items.iter().all(|item| item["textEdit"]["range"]["start"]["line"] == line));
        !items.is_empty()
    });
}
