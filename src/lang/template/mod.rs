//! Templates that make JSON. They are parsed into a tree and filled in one pass, so data never becomes syntax.

mod query;
mod stored;

use std::borrow::Cow;
use std::collections::HashSet;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub use query::Query;

use super::text::placeholder;
use super::{Expr, Filled, Scope, Text, cost};
use crate::base::Json;

/// Below the 128 levels that serde reads, so that a stored template can always be read again.
const MAX_DEPTH: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    root: Arc<Node>,
    form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Json,
    /// Plain words, which make a string.
    Prose,
    /// YAML's `null`, which makes a request without a body, and is JSON's `null` anywhere else.
    Nothing,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Scalar(Value),
    Text(Text),
    Value(Expr),
    Array(Vec<Node>),
    /// Sorted by key, so that reordering is no change.
    Object(Vec<(Text, Node)>),
}

impl Template {
    pub fn root(&self) -> &Node {
        &self.root
    }

    pub fn is_prose(&self) -> bool {
        self.form == Form::Prose
    }

    pub fn is_nothing(&self) -> bool {
        self.form == Form::Nothing
    }

    pub fn exprs(&self) -> Vec<&Expr> {
        let mut exprs = Vec::new();
        self.root.visit(&mut |leaf| match leaf {
            Leaf::Text(text) => exprs.extend(text.exprs()),
            Leaf::Value(expr) => exprs.push(expr),
        });
        exprs
    }

    /// The words, if they are all that it has and read like an expression that lacks its braces.
    pub fn unbraced(&self, aliases: &[&str]) -> Option<Expr> {
        let expr: Expr = self.words()?.parse().ok()?;
        let selects = expr.path().is_some()
            || expr.uses().iter().any(|it| !it.keys.is_empty())
            || expr.as_program().is_some_and(|program| program.selects_from_alias());
        (selects && expr.unknown_name(aliases).is_none()).then_some(expr)
    }

    /// Its text, if it is plain words with no placeholder.
    fn words(&self) -> Option<&str> {
        let Node::Text(text) = &*self.root else { return None };
        (self.is_prose() && text.exprs().next().is_none()).then(|| text.source())
    }

    /// For a field that needs a list, in which plain words can only be an expression.
    pub fn or_expr<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        let template = Option::<Self>::deserialize(deserializer)?;
        let Some(text) = template.as_ref().filter(|it| matches!(*it.root, Node::Text(_))) else { return Ok(template) };
        let words = text.words().ok_or_else(|| "this makes text, not a list; write one placeholder, or a list".into());
        words.and_then(str::parse).map(Self::of_expr).map(Some).map_err(serde::de::Error::custom)
    }

    /// One that is a placeholder and nothing else.
    pub fn of_expr(expr: Expr) -> Self {
        Self { root: Node::Value(expr).into(), form: Form::Json }
    }

    pub fn sole_placeholder(&self) -> Option<&Expr> {
        if let Node::Value(expr) = &*self.root { Some(expr) } else { None }
    }

    pub fn texts(&self) -> Vec<&Text> {
        let mut texts = Vec::new();
        self.root.visit(&mut |leaf| {
            if let Leaf::Text(text) = leaf {
                texts.push(text);
            }
        });
        texts
    }

    /// The JSON as it is written, with `null` for each bare placeholder. Other placeholders stay in their strings.
    pub fn outline(&self) -> Value {
        self.root.outline()
    }

    /// Makes JSON text. Secrets stand inside strings, so their values need [`Template::escape`].
    pub fn fill(&self, scope: &dyn Scope) -> Result<Filled, String> {
        let mut filled = Filled::default();
        self.root.check_keys(scope)?;
        self.root.fill(&mut filled, scope)?;
        Ok(filled)
    }

    /// Makes a value that stays inside the daemon, and so has no secrets. A whole document is not copied.
    pub fn render(&self, scope: &dyn Scope) -> Result<Json, String> {
        match &*self.root {
            Node::Value(expr) => expr.to_json(scope),
            _ => Json::from_text(self.fill(scope)?.text),
        }
    }

    /// Its text, if that is written as XML.
    pub fn as_xml(&self) -> Option<&Text> {
        let Node::Text(text) = &*self.root else { return None };
        text.source().trim_start().starts_with('<').then_some(text)
    }

    /// Text as it is written between the quotes of a JSON string.
    pub fn escape(text: &str) -> Cow<'_, str> {
        if !text.contains(|c| c < ' ' || c == '"' || c == '\\') {
            return text.into();
        }
        let quoted = Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned().into()
    }

    pub(super) fn from_value(value: Value) -> Result<Self, String> {
        let template = Self::of_any_depth(value)?;
        if template.root.depth() > MAX_DEPTH {
            return Err(format!("a template nests at most {MAX_DEPTH} levels deep"));
        }
        Ok(template)
    }

    fn of_any_depth(value: Value) -> Result<Self, String> {
        let Value::String(text) = value else {
            let form = if value.is_null() { Form::Nothing } else { Form::Json };
            return Ok(Self { root: Node::build(value, &Node::from_yaml_string, &str::parse)?.into(), form });
        };
        match Node::from_json_text(&text) {
            Ok(root) => Ok(Self { root: root.into(), form: Form::Json }),
            Err(problem) if looks_like_json(text.trim()) => Err(problem),
            Err(_) => Ok(Self { root: Node::Text(text.parse()?).into(), form: Form::Prose }),
        }
    }
}

/// Words may start with a bracket or a quote, as `[prod] It is done` does, if they also go on after that is closed.
fn looks_like_json(text: &str) -> bool {
    let goes_on_after =
        |close| text[1..].contains(close) && (text.ends_with("}}") || !text.ends_with([']', '}', '"', ',']));
    match text.chars().next() {
        Some('{') => !text.starts_with("{{"),
        Some('[') => !goes_on_after(']'),
        Some('"') => !goes_on_after('"'),
        _ => false,
    }
}

enum Leaf<'a> {
    Text(&'a Text),
    Value(&'a Expr),
}

impl Node {
    fn build(
        value: Value,
        string: &dyn Fn(&str) -> Result<Self, String>,
        key: &dyn Fn(&str) -> Result<Text, String>,
    ) -> Result<Self, String> {
        Ok(match value {
            Value::String(text) => string(&text)?,
            Value::Array(items) => {
                Self::Array(items.into_iter().map(|item| Self::build(item, string, key)).collect::<Result<_, _>>()?)
            }
            Value::Object(fields) => {
                let fields =
                    fields.into_iter().map(|(name, value)| Ok((key(&name)?, Self::build(value, string, key)?)));
                let mut fields: Vec<(Text, Self)> = fields.collect::<Result<_, String>>()?;
                fields.sort_by(|(left, _), (right, _)| left.source().cmp(right.source()));
                if let Some(pair) = fields.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                    return Err(format!("the key {:?} is repeated", pair[0].0.source()));
                }
                Self::Object(fields)
            }
            scalar => Self::Scalar(scalar),
        })
    }

    fn from_yaml_string(text: &str) -> Result<Self, String> {
        let text: Text = text.parse()?;
        Ok(text.sole_placeholder().cloned().map_or(Self::Text(text), Self::Value))
    }

    /// Turns the text into real JSON for serde to parse. Each string gets a prefix: `<number>:` if it was written
    /// as one, which also keeps repeated keys apart, or `:` if it stands for a bare placeholder.
    fn from_json_text(text: &str) -> Result<Self, String> {
        let (mut json, mut rest) = (String::new(), text);
        while let Some(c) = rest.chars().next() {
            if c == '"' {
                let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                let content =
                    strings.next().and_then(Result::ok).ok_or("a string in the template is not valid JSON")?;
                json += &Value::from(format!("{}:{content}", rest.len())).to_string();
                rest = &rest[strings.byte_offset()..];
            } else if rest.starts_with("{{") && !rest.starts_with("{{{") {
                let (expr, after) = placeholder(&rest[2..])?;
                json += &Value::from(format!(":{expr}")).to_string();
                rest = after;
            } else {
                json.push(c);
                rest = &rest[c.len_utf8()..];
            }
        }
        let value = serde_json::from_str(&json).map_err(|error| {
            let problem = error.to_string();
            let problem = problem.split(" at line ").next().unwrap_or_default();
            format!("the template is not valid JSON: {problem}; a YAML mapping works here too, and needs fewer quotes")
        })?;
        let string = |marked: &str| match marked.split_once(':').unwrap_or_default() {
            ("", expr) => expr.parse().map(Self::Value),
            (_, text) => text.parse().map(Self::Text),
        };
        Self::build(value, &string, &|marked| match string(marked)? {
            Self::Text(key) => Ok(key),
            _ => Err("a placeholder that makes a key needs quotes around it".into()),
        })
    }

    fn outline(&self) -> Value {
        match self {
            Self::Scalar(value) => value.clone(),
            Self::Text(text) => text.source().into(),
            Self::Value(_) => Value::Null,
            Self::Array(items) => items.iter().map(Self::outline).collect(),
            Self::Object(fields) => fields.iter().map(|(key, value)| (key.source(), value.outline())).collect(),
        }
    }

    fn depth(&self) -> usize {
        match self {
            Self::Array(items) => 1 + items.iter().map(Self::depth).max().unwrap_or(0),
            Self::Object(fields) => 1 + fields.iter().map(|(_, value)| value.depth()).max().unwrap_or(0),
            _ => 0,
        }
    }

    fn visit<'a>(&'a self, visitor: &mut dyn FnMut(Leaf<'a>)) {
        match self {
            Self::Scalar(_) => {}
            Self::Text(text) => visitor(Leaf::Text(text)),
            Self::Value(expr) => visitor(Leaf::Value(expr)),
            Self::Array(items) => items.iter().for_each(|item| item.visit(visitor)),
            Self::Object(fields) => fields.iter().for_each(|(key, value)| {
                visitor(Leaf::Text(key));
                value.visit(visitor);
            }),
        }
    }

    /// A key that the payload chooses must not override another.
    fn check_keys(&self, scope: &dyn Scope) -> Result<(), String> {
        match self {
            Self::Array(items) => items.iter().try_for_each(|item| item.check_keys(scope)),
            Self::Object(fields) => {
                if fields.iter().any(|(key, _)| key.exprs().next().is_some()) {
                    let (mut seen, mut room) = (HashSet::new(), scope.budget().max_bytes);
                    for (key, _) in fields {
                        let name = key.fill(scope)?.text;
                        // Past the limit, filling fails anyway.
                        let Some(left) = room.checked_sub(name.len()) else { return Ok(()) };
                        room = left;
                        if !seen.insert(name) {
                            return Err(format!("the key {:?} would repeat another of its object", key.source()));
                        }
                    }
                }
                fields.iter().try_for_each(|(_, value)| value.check_keys(scope))
            }
            _ => Ok(()),
        }
    }

    fn fill(&self, filled: &mut Filled, scope: &dyn Scope) -> Result<(), String> {
        self.write(filled, &mut |filled, leaf| {
            scope.budget().spend(cost::VISIT)?;
            match leaf {
                Leaf::Text(text) => fill_string(text, filled, scope)?,
                Leaf::Value(expr) => match expr.get(scope)? {
                    Some(found) => found.read(scope.budget())?.write(&mut filled.text),
                    None => filled.push("null"),
                },
            }
            filled.check_length(scope.budget())
        })
    }

    /// Writes the JSON around the leaves, and has `leaf` write those.
    fn write<E>(&self, out: &mut Filled, leaf: &mut dyn FnMut(&mut Filled, Leaf) -> Result<(), E>) -> Result<(), E> {
        match self {
            Self::Scalar(value) => out.push(&value.to_string()),
            Self::Value(expr) => leaf(out, Leaf::Value(expr))?,
            Self::Text(text) => {
                out.push("\"");
                leaf(out, Leaf::Text(text))?;
                out.push("\"");
            }
            Self::Array(items) => {
                out.push("[");
                for (index, item) in items.iter().enumerate() {
                    out.push(if index == 0 { "" } else { "," });
                    item.write(out, leaf)?;
                }
                out.push("]");
            }
            Self::Object(fields) => {
                out.push("{");
                for (index, (key, value)) in fields.iter().enumerate() {
                    out.push(if index == 0 { "\"" } else { ",\"" });
                    leaf(out, Leaf::Text(key))?;
                    out.push("\":");
                    value.write(out, leaf)?;
                }
                out.push("}");
            }
        }
        Ok(())
    }
}

/// A string is sensitive as a whole if it has a sensitive part that could not be found in it again.
fn fill_string(text: &Text, filled: &mut Filled, scope: &dyn Scope) -> Result<(), String> {
    let (start, taint, mut marks) = (filled.text.len(), text.exprs().next().and_then(|_| scope.taint()), 0);
    let mut note = |part: &Cow<str>| marks |= taint.as_ref().map_or(0, |taint| taint.marks_lost_in_text(part));
    text.fill_into(filled, scope.budget(), |expr| expr.text(scope).inspect(&mut note), Template::escape)?;
    if let Some(taint) = taint.filter(|_| marks != 0) {
        let whole = serde_json::from_str::<String>(&format!("\"{}\"", &filled.text[start..]));
        taint.derive(&whole.map_err(|problem| problem.to_string())?, marks);
    }
    Ok(())
}

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::from_value(text.into())
    }
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_value(crate::base::any_value(deserializer)?).map_err(serde::de::Error::custom)
    }
}

crate::base::inline_schema!(Template, {"type": ["object", "array", "string", "number", "boolean"]});
