//! A change as a diff of normalised YAML.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::Version;
use crate::model::Definition;

const CONTEXT_LINES: usize = 2;
/// After this long the diff settles for one that is right but not the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

/// In its normal form.
pub fn yaml_of(definition: &Definition) -> String {
    indent_lists(&serde_yaml::to_string(&definition.to_yaml()).expect("plain values are YAML"))
}

fn text(version: &Version) -> String {
    if version.entry.definition.secret().is_some() {
        return format!("value: (encrypted, {})\n", &version.entry.definition.hash[..12]);
    }
    let mut text = yaml_of(&version.entry.definition);
    if !version.entry.is_managed() {
        text.push_str("managed: false\n");
    }
    if version.stopped {
        text.push_str("stopped: true\n");
    }
    text
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// The YAML writer puts a list's dashes right under its key, where a diff's reader takes them for deletions.
fn indent_lists(yaml: &str) -> String {
    // The columns of the open lists' dashes, and the column beyond which lines are a block of text.
    let (mut lists, mut block) = (Vec::new(), None);
    let (mut indented, mut follows_key) = (String::new(), false);
    for line in yaml.lines() {
        let column = indentation(line);
        if !line.is_empty() && block.is_none_or(|start| column <= start) {
            let is_item = line[column..].starts_with("- ");
            lists.retain(|dash| *dash < column || (*dash == column && is_item));
            lists.extend((is_item && follows_key).then_some(column));
            follows_key = line.ends_with(':');
            let opens_block = line.trim_end_matches(['-', '+', '2']).ends_with(" |");
            block = opens_block.then(|| column + if is_item && line.contains(": |") { 2 } else { 0 });
        }
        indented.extend([&"  ".repeat(lists.len()), line, "\n"]);
    }
    indented
}

/// Each changed line, its neighbours, and the lines that it is nested under, which say which step it belongs to.
fn worth_showing(lines: &[(ChangeTag, &str)]) -> Vec<bool> {
    let (mut shown, mut enclosing) = (vec![false; lines.len()], Vec::<usize>::new());
    for (at, (tag, line)) in lines.iter().enumerate() {
        enclosing.retain(|outer| indentation(lines[*outer].1) < indentation(line) || line.trim().is_empty());
        if *tag != ChangeTag::Equal {
            shown[at.saturating_sub(CONTEXT_LINES)..lines.len().min(at + CONTEXT_LINES + 1)].fill(true);
            enclosing.iter().for_each(|outer| shown[*outer] = true);
        }
        enclosing.extend((!line.trim().is_empty()).then_some(at));
    }
    shown
}

/// Each line starts with `+ `, `- ` or two spaces. A comment stands for unchanged lines that are left out.
pub fn diff(before: Option<&Version>, after: Option<&Version>) -> String {
    let trees = [before, after].map(|version| version?.entry.tree.as_ref());
    let passes_over = matches!(trees, [Some(from), Some(to)] if from != to);
    let [before, after] = [before, after].map(|version| {
        let tree = version.filter(|_| passes_over).map(|version| format!("tree: {}\n", version.entry.shown_under()));
        tree.into_iter().chain(version.map(text)).collect::<String>()
    });
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(&before, &after);
    let lines: Vec<(ChangeTag, &str)> = diff.iter_all_changes().map(|line| (line.tag(), line.value())).collect();
    let lines: Vec<_> = worth_showing(&lines).into_iter().zip(lines).collect();
    let mut out = String::new();
    for stretch in lines.chunk_by(|(left, _), (right, _)| left == right) {
        if let [(false, (_, first)), _, ..] = stretch {
            out += &format!("  {}# {} unchanged lines\n", " ".repeat(indentation(first)), stretch.len());
            continue;
        }
        for (_, (tag, line)) in stretch {
            let sign = match tag {
                ChangeTag::Insert => "+ ",
                ChangeTag::Delete => "- ",
                ChangeTag::Equal => "  ",
            };
            out.extend([sign, line]);
        }
    }
    out
}

#[cfg(test)]
mod tests {
    #[test]
    fn lists_are_indented_and_blocks_of_text_keep_their_shape() {
        let written = "a:\n- b: |-\n    c:\n    - d\n  e:\n  - - f\n    - g\n  - h\n- i\nj: k\n";
        let indented = "a:\n  - b: |-\n      c:\n      - d\n    e:\n      - - f\n        - g\n      - h\n  - i\nj: k\n";
        assert_eq!(super::indent_lists(written), indented);
    }
}
