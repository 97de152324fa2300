//! YAML text to a tree whose nodes know their place and their spelling, with aliases and `<<` resolved.

use std::collections::{HashMap, HashSet};

use libyaml_safer::{Event, EventData, ScalarStyle};

use super::diagnostic::{Position, Report};
use super::syntax::{self, Fatal, TextParser, check_depth, check_text, explain, span};
use crate::lang::Member;
use crate::model::Limits;

/// About what a node costs in memory beside its text, for bounding what aliases expand to.
const NODE_WEIGHT: usize = 16;

#[derive(Clone, Debug)]
pub struct Node {
    pub at: Position,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub enum Shape {
    /// Only a `plain` (unquoted) scalar can be a number, a boolean or null.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Node>),
    Map(Vec<Field>),
}

#[derive(Clone, Debug)]
pub struct Field {
    pub key: String,
    pub at: Position,
    pub value: Node,
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(&self.shape, Shape::Scalar { text, plain: true } if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    pub fn text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Scalar { text, .. } if !self.is_null() => Some(text),
            _ => None,
        }
    }

    pub fn fields(&self) -> &[Field] {
        if let Shape::Map(fields) = &self.shape { fields } else { &[] }
    }

    /// The items of a list, or a lone scalar as a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.shape {
            Shape::List(items) => items,
            _ if self.text().is_some() => std::slice::from_ref(self),
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.fields().iter().find(|field| field.key == key).map(|field| &field.value)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        let Shape::Map(fields) = &mut self.shape else { return None };
        fields.iter_mut().find(|field| field.key == key).map(|field| &mut field.value)
    }

    pub fn at_member(&self, member: &Member) -> Option<&Node> {
        match (member, &self.shape) {
            (Member::Key(key), _) => self.get(key),
            (Member::Index(index), Shape::List(items)) => items.get(*index as usize),
            _ => None,
        }
    }

    pub fn at_member_mut(&mut self, member: &Member) -> Option<&mut Node> {
        match member {
            Member::Key(key) => self.get_mut(key),
            Member::Index(at) => {
                if let Shape::List(items) = &mut self.shape {
                    items.get_mut(*at as usize)
                } else {
                    None
                }
            }
        }
    }

    pub fn fields_of(&self, key: &str) -> &[Field] {
        self.get(key).map_or(&[], Self::fields)
    }

    pub fn items_of(&self, key: &str) -> &[Node] {
        self.get(key).map_or(&[], Self::items)
    }

    /// The place of a field's value, or of this node if there is no such field.
    pub fn place_of(&self, key: &str) -> Position {
        self.get(key).map_or(self.at, |value| value.at)
    }

    /// The place of a field's key, or of this node if there is no such field.
    pub fn place_of_key(&self, key: &str) -> Position {
        self.fields().iter().find(|field| field.key == key).map_or(self.at, |field| field.at)
    }

    /// How deep the node nests, and about how many bytes it takes.
    fn measure(&self) -> (usize, usize) {
        let add =
            |(depth, weight): (usize, usize), (child, more): (usize, usize)| (depth.max(child + 1), weight + more);
        match &self.shape {
            Shape::Scalar { text, .. } => (0, NODE_WEIGHT + text.len()),
            Shape::List(items) => items.iter().map(Self::measure).fold((1, NODE_WEIGHT), add),
            Shape::Map(fields) => {
                let keys: usize = fields.iter().map(|field| NODE_WEIGHT + field.key.len()).sum();
                fields.iter().map(|field| field.value.measure()).fold((1, NODE_WEIGHT + keys), add)
            }
        }
    }
}

struct Reader<'a, 'r> {
    parser: TextParser<'a>,
    anchors: HashMap<String, Node>,
    /// The most that aliases may add, and the end of a sentence about that.
    bound: (usize, &'a str),
    limits: &'a Limits,
    report: &'r mut Report<'a>,
}

/// The file's documents, or `None` if it cannot be read to its end.
pub fn parse<'a>(report: &mut Report<'a>, limits: &'a Limits) -> Option<Vec<Node>> {
    parse_within(report, limits, (limits.alias_bytes(), "a file may hold (limits.max_file_bytes)"))
}

pub(super) fn parse_within<'a>(
    report: &mut Report<'a>,
    limits: &'a Limits,
    bound: (usize, &'a str),
) -> Option<Vec<Node>> {
    let source = report.source;
    let documents = check_text(source, limits).and_then(|()| {
        Reader { parser: syntax::parser(&source.text), anchors: HashMap::new(), bound, limits, report }.documents()
    });
    // An earlier error on the same line is the better account of it.
    let is_news =
        |at: Position, report: &Report| report.found.errors.last().is_none_or(|last| last.line != Some(at.line));
    documents.map_err(|(at, message)| is_news(at, report).then(|| report.error(at, message))).ok()
}

impl Reader<'_, '_> {
    fn documents(mut self) -> Result<Vec<Node>, Fatal> {
        let mut documents = Vec::new();
        loop {
            match self.next()?.data {
                EventData::StreamEnd => return Ok(documents),
                EventData::DocumentStart { .. } => {
                    self.anchors.clear();
                    let first = self.next()?;
                    documents.push(self.node(first, 0)?);
                }
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<Event, Fatal> {
        self.parser.parse().map_err(|error| explain(&error, self.report.source))
    }

    fn node(&mut self, event: Event, depth: usize) -> Result<Node, Fatal> {
        let at = span(event.start_mark, event.end_mark);
        let (anchor, tag, shape) = match event.data {
            EventData::Alias { anchor } => return self.alias(&anchor, at, depth),
            EventData::Scalar { anchor, tag, value, style, .. } => {
                let plain = style == ScalarStyle::Plain && !tag.as_ref().is_some_and(|tag| tag.ends_with(":str"));
                (anchor, tag, Shape::Scalar { text: value, plain })
            }
            EventData::SequenceStart { anchor, tag, .. } => {
                (anchor, tag, Shape::List(self.children(at, depth, false)?))
            }
            EventData::MappingStart { anchor, tag, .. } => {
                // The inner mapping of an unquoted `{{$.path}}` is reported with the outer one.
                let before = self.report.source.text.get(..event.start_mark.index as usize);
                let children = self.children(at, depth, !before.is_some_and(|text| text.ends_with('{')))?;
                (anchor, tag, self.mapping(children, at)?)
            }
            _ => return Err((at, "a value is missing".into())),
        };
        if let Some(tag) = tag.filter(|tag| !tag.starts_with("tag:yaml.org,2002:")) {
            self.report.sole_error(at, format!("YAML reads {tag} as a tag; put quotes around text that starts with !"));
        }
        let node = Node { at, shape };
        if let Some(anchor) = anchor {
            self.spend(node.measure().1, at)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn children(&mut self, at: Position, depth: usize, needs_values: bool) -> Result<Vec<Node>, Fatal> {
        check_depth(depth + 1, at, self.limits)?;
        let mut children = Vec::new();
        loop {
            let event = self.next()?;
            if matches!(event.data, EventData::SequenceEnd | EventData::MappingEnd) {
                return Ok(children);
            }
            if needs_values && children.len() % 2 == 1 && self.is_left_out(&event) {
                let key = children.pop();
                children.extend(key.into_iter().flat_map(|key| self.lone_key(key)));
            } else {
                children.push(self.node(event, depth + 1)?);
            }
        }
    }

    /// Whether this is the null that YAML supplies for a key with no colon after it.
    fn is_left_out(&self, value: &Event) -> bool {
        let (start, end) = (value.start_mark.index as usize, value.end_mark.index as usize);
        let before = self.report.source.text.get(..start).unwrap_or(":");
        start == end && matches!(value.data, EventData::Scalar { .. }) && !before.trim_end().ends_with(':')
    }

    /// In `{a:1}` and `{text: Hello, world}` YAML finds keys with no value. Returns the pair that was meant, if any.
    fn lone_key(&mut self, key: Node) -> Vec<Node> {
        let scalar = |text: &str| Node { at: key.at, shape: Shape::Scalar { text: text.into(), plain: true } };
        match key.text() {
            Some(text) if let Some((name, value)) = text.split_once(':') => {
                self.report.sole_error(key.at, format!("YAML reads {text:?} as one word; put a space after the colon"));
                vec![scalar(name), scalar(value)]
            }
            Some(text) => {
                let hint = "give it one after a colon, or put quotes around the text that holds the comma";
                self.report.error(key.at, format!("YAML reads {text:?} as a key with no value; {hint}"));
                Vec::new()
            }
            None => vec![key.clone(), scalar("")],
        }
    }

    fn alias(&mut self, anchor: &str, at: Position, depth: usize) -> Result<Node, Fatal> {
        let unknown =
            || (at, format!("no anchor &{anchor} comes before this; put quotes around text that starts with *"));
        let node = self.anchors.get(anchor).ok_or_else(unknown)?.clone();
        let (height, weight) = node.measure();
        check_depth(depth + height, at, self.limits)?;
        self.spend(weight, at)?;
        Ok(node)
    }

    fn spend(&mut self, weight: usize, at: Position) -> Result<(), Fatal> {
        let (most, words) = self.bound;
        self.report.added += weight;
        if self.report.added > most { Err((at, format!("the aliases expand to more than {words}"))) } else { Ok(()) }
    }

    fn mapping(&mut self, keys_and_values: Vec<Node>, at: Position) -> Result<Shape, Fatal> {
        let (mut fields, mut merged, mut lines) = (Vec::new(), Vec::new(), HashMap::new());
        let mut nodes = keys_and_values.into_iter();
        while let (Some(key), Some(value)) = (nodes.next(), nodes.next()) {
            let Shape::Scalar { text, plain } = key.shape else {
                self.report
                    .sole_error(at, "YAML reads this as a mapping; put quotes around a value that starts with {{");
                return Ok(Shape::Scalar { text: "{{$}}".into(), plain: false });
            };
            if plain && text.starts_with(char::is_whitespace) {
                let message = "this line is indented with no-break or other special spaces; indent with plain spaces";
                return Err((key.at, message.into()));
            }
            if plain && text == "<<" {
                let sources = if let Shape::List(items) = value.shape { items } else { vec![value] };
                for source in sources {
                    match source.shape {
                        Shape::Map(more) => merged.extend(more),
                        _ => self.report.error(source.at, "<< takes a mapping, or a list of mappings"),
                    }
                }
            } else if let Some(first) = lines.insert(text.clone(), key.at) {
                let first = self.report.source.place(first);
                self.report.error(key.at, format!("the key {text:?} is repeated; it is also at {first}"));
            } else {
                fields.push(Field { key: text, at: key.at, value });
            }
        }
        if !merged.is_empty() {
            let mut taken: HashSet<String> = lines.into_keys().collect();
            fields.extend(merged.into_iter().filter(|field| taken.insert(field.key.clone())));
        }
        Ok(Shape::Map(fields))
    }
}
