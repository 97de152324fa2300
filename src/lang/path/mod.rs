//! JSONPath into the payload (`$`) or the run's context (`$$`).

mod pattern;
mod query;
mod select;
mod syntax;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::{Budget, Found, Scope, Variable, cost};
use crate::base::{Json, JsonType, Node, suggestion};
pub use query::Member;
use query::{Segment, position};
use select::Selection;

const MAX_LENGTH: usize = 512;

#[derive(Clone, Debug, PartialEq)]
pub enum Root {
    /// `$`: the payload, or the item in a map.
    Current,
    Input,
    Payload,
    RunId,
    RunWorkflow,
    RunPrincipal,
    RunToken,
    EventType,
    Index,
    CallbackUrl(String),
    CallbackToken(String),
}

const CONTEXT: [(&str, Root); 8] = [
    ("$$.input", Root::Input),
    ("$$.payload", Root::Payload),
    ("$$.run.id", Root::RunId),
    ("$$.run.workflow", Root::RunWorkflow),
    ("$$.run.principal", Root::RunPrincipal),
    ("$$.run.token", Root::RunToken),
    ("$$.event.type", Root::EventType),
    ("$$.index", Root::Index),
];

#[derive(Clone, Debug)]
pub struct Path {
    root: Root,
    members: Arc<[Member]>,
    /// All from the first wildcard, slice or filter on, as written and as read. It selects an array of matches.
    query: Option<(String, Vec<Segment>)>,
}

impl PartialEq for Path {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

impl Path {
    pub(super) fn of_keys<'a>(root: Root, keys: impl Iterator<Item = &'a str>) -> Self {
        Self { root, members: keys.map(|key| Member::Key(key.into())).collect(), query: None }
    }

    pub fn root(&self) -> &Root {
        &self.root
    }

    /// The keys and indexes before its first wildcard, slice or filter.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn is_whole_payload(&self) -> bool {
        self.root == Root::Current && self.is_whole_root()
    }

    pub fn is_whole_root(&self) -> bool {
        self.members.is_empty() && self.query.is_none()
    }

    /// Whether the path names one place in the payload, so that a value can be put there.
    pub fn is_assignable(&self) -> bool {
        self.root == Root::Current && self.query.is_none()
    }

    /// Whether it selects at most one value, rather than an array of matches.
    pub fn is_singular(&self) -> bool {
        self.query.is_none()
    }

    /// The part before its first wildcard, slice or filter, and the rest as a path into what that selects.
    pub fn split_at_query(&self) -> Option<(Self, Self)> {
        let rest = Self { root: Root::Current, members: Arc::default(), query: Some(self.query.clone()?) };
        Some((Self { query: None, ..self.clone() }, rest))
    }

    /// Whether it can select the given place in the payload, a part of it, or something that holds it.
    pub fn reaches(&self, place: &Self) -> bool {
        matches!(self.root, Root::Current | Root::Payload)
            && self.members.iter().zip(&*place.members).all(|(a, b)| a == b)
    }

    /// The value, or the array of matches, which may be empty.
    pub fn get<'a>(&self, scope: &'a dyn Scope) -> Result<Option<Found<'a>>, String> {
        let (root, budget) = (scope.root(&self.root)?, scope.budget());
        budget.spend(self.members.len() * cost::LOOKUP)?;
        let Some((_, segments)) = &self.query else {
            return Ok(match root {
                Found::Borrowed(root) => self.follow(root).map(Found::Borrowed),
                Found::Made(root) => self.follow(root.node()).map(|node| Found::Made(node.to_json())),
            });
        };
        let current = scope.root(&Root::Current)?;
        let mut selection = Selection::new(current.node(), budget);
        let matches = self.follow(root.node()).map(|start| selection.select(segments, start)).transpose()?;
        let matches = matches.unwrap_or_default();
        let size = matches.iter().map(|node| node.size() + 1).sum();
        budget.grow(size, size, &self.to_string())?;
        Ok(Some(Found::Made(Json::array(matches))))
    }

    /// Like [`Path::get`], but an array of no matches is nothing.
    pub fn selected<'a>(&self, scope: &'a dyn Scope) -> Result<Option<Found<'a>>, String> {
        Ok(self.get(scope)?.filter(|found| self.is_singular() || found.node().count() != Some(0)))
    }

    /// What it selects, unless that is nothing or `null`.
    pub fn present<'a>(&self, scope: &'a dyn Scope) -> Result<Option<Found<'a>>, String> {
        Ok(self.selected(scope)?.filter(|found| !found.node().is_null()))
    }

    /// The CEL that gives the same value as an optional.
    pub(super) fn as_optional(&self, current: Variable) -> String {
        let root = match self.root {
            Root::Current => current,
            Root::Payload if current != Variable::Input => Variable::Payload,
            _ => Variable::Input,
        };
        let is_name = |key: &str| {
            key.starts_with(|c: char| !c.is_ascii_digit()) && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let members = self.members.iter().map(|member| match member {
            Member::Key(key) if is_name(key) => format!(".?{key}"),
            Member::Key(key) => format!("[?{}]", quote(key)),
            Member::Index(-1) => ".last()".into(),
            Member::Index(index) => format!("[?{index}]"),
        });
        [root.to_string()].into_iter().chain(members).collect()
    }

    fn follow<'a>(&self, root: Node<'a>) -> Option<Node<'a>> {
        self.members.iter().try_fold(root, |node, member| member.of(node))
    }

    /// `target` with `value` at this path. Objects are created on the way, and only the last place is overwritten.
    pub fn set(&self, target: &Json, value: Json, budget: &Budget) -> Result<Json, String> {
        budget.open(target)?;
        self.put(&self.members, target.clone(), value, budget)
    }

    /// Only an array on the way is copied.
    fn put(&self, members: &[Member], mut target: Json, mut value: Json, budget: &Budget) -> Result<Json, String> {
        let (mut keys, mut place) = (Vec::new(), Some(target.node()));
        for (depth, member) in members.iter().enumerate() {
            match member {
                Member::Key(key) if place.is_none_or(|node| node.is_null() || node.is(JsonType::Object)) => {
                    keys.push(key);
                    place = place.and_then(|node| node.get(key));
                }
                Member::Key(key) => return Err(format!("cannot set {self}: what holds {key:?} is not an object")),
                Member::Index(index) => {
                    let found = place.and_then(|array| Some((array, position(*index, array)?, member.of(array)?)));
                    let (array, at, item) =
                        found.ok_or_else(|| format!("cannot set {self}: there is no item {index}"))?;
                    budget.spend((array.size() + value.size()) * cost::SCAN)?;
                    let new = self.put(&members[depth + 1..], item.to_json(), value, budget)?;
                    value = Json::array(
                        (0..).zip(array.items()).map(|(other, it)| if other == at { new.node() } else { it }),
                    );
                    break;
                }
            }
        }
        target.put(&keys, value);
        Ok(target)
    }

    /// The length of the path that `text` starts with: up to the first `stop` outside brackets and quotes.
    pub(super) fn extent(text: &str, stop: impl Fn(char) -> bool) -> usize {
        scan(text).find(|&(_, c, depth)| depth == 0 && stop(c)).map_or(text.len(), |(at, ..)| at)
    }
}

/// Each character outside quotes, with the number of brackets open before it.
fn scan(text: &str) -> impl Iterator<Item = (usize, char, usize)> {
    let (mut depth, mut quote, mut escaped) = (0usize, None, false);
    text.char_indices().filter_map(move |(at, c)| {
        let outside = quote.is_none().then_some((at, c, depth));
        match (quote, c) {
            (Some(_), _) if escaped => escaped = false,
            (Some(_), '\\') => escaped = true,
            (Some(open), _) if open == c => quote = None,
            (None, '\'' | '"') if depth > 0 => quote = Some(c),
            (None, '[' | '(') => depth += 1,
            (None, ']' | ')') => depth = depth.saturating_sub(1),
            _ => {}
        }
        outside
    })
}

fn is_key_character(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-')
}

pub(super) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

/// Splits a `$$` path's members into its root and the rest.
fn context_root(members: &mut Vec<Member>) -> Option<Root> {
    let keys: Vec<&str> = members
        .iter()
        .map_while(|member| if let Member::Key(key) = member { Some(key.as_str()) } else { None })
        .collect();
    let (root, width) = match keys.as_slice() {
        ["callbacks", step @ .., "url"] if !step.is_empty() => (Root::CallbackUrl(step.join(".")), keys.len()),
        ["callbacks", step @ .., "token"] if !step.is_empty() => (Root::CallbackToken(step.join(".")), keys.len()),
        _ => CONTEXT.into_iter().find_map(|(name, root)| {
            let wanted: Vec<&str> = name.split('.').skip(1).collect();
            keys.starts_with(&wanted).then_some((root, wanted.len()))
        })?,
    };
    members.drain(..width);
    Some(root)
}

impl FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let too_long = || format!("a path is at most {MAX_LENGTH} bytes long");
        if text.len() > MAX_LENGTH {
            return Err(too_long());
        }
        if text.contains("${") {
            return Err("a path cannot hold ${; declare the name under vars, or put it outside the path".into());
        }
        let Some(mut rest) = text.strip_prefix("$$").or(text.strip_prefix('$')) else {
            let key = text.trim_start_matches('.');
            let key = if key.is_empty() || !key.chars().all(|c| is_key_character(c) || c == '.') { "a.b" } else { key };
            let hint = if text.starts_with("{{") { "leave out the braces" } else { "start it with $" };
            return Err(format!("{text:?} is not a path; {hint}, as in $.{key}"));
        };
        let (mut members, mut query) = (Vec::new(), None::<(String, Vec<Segment>)>);
        while !rest.is_empty() {
            let hint = "a path looks like $.a.b, $.items[0] or $['odd key']";
            let (segment, after) = syntax::segment(rest)
                .ok_or_else(|| format!("cannot read the path {text:?} from {rest:?} on; {hint}"))?;
            match segment.member() {
                Some(member) if query.is_none() => members.push(member.clone()),
                _ => query.get_or_insert_with(|| (rest.into(), Vec::new())).1.push(segment),
            }
            rest = after;
        }
        let root = if text.starts_with("$$") {
            context_root(&mut members).ok_or_else(|| {
                let names = CONTEXT.map(|(name, _)| name);
                let mut hint = suggestion(text, names);
                if hint.is_empty() {
                    hint = format!("; it has {}, and $$.callbacks.<step>.url and .token", names.join(", "));
                }
                format!("the run's context has no {text}{hint}")
            })?
        } else {
            Root::Current
        };
        let path = Self { root, members: members.into(), query };
        // The normal form is what is stored and read again, and quoting can make it the longer one.
        if text.len() > MAX_LENGTH / 4 && path.to_string().len() > MAX_LENGTH { Err(too_long()) } else { Ok(path) }
    }
}

fn write_key(f: &mut fmt::Formatter<'_>, key: &str) -> fmt::Result {
    if !key.is_empty() && key.chars().all(is_key_character) {
        write!(f, ".{key}")
    } else {
        write!(f, "[{}]", quote(key))
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.root {
            Root::CallbackUrl(step) | Root::CallbackToken(step) => {
                f.write_str("$$.callbacks")?;
                write_key(f, step)?;
                f.write_str(if matches!(self.root, Root::CallbackUrl(_)) { ".url" } else { ".token" })?;
            }
            root => f.write_str(CONTEXT.iter().find(|(_, known)| known == root).map_or("$", |(name, _)| name))?,
        }
        for member in &*self.members {
            match member {
                Member::Key(key) => write_key(f, key)?,
                Member::Index(index) => write!(f, "[{index}]")?,
            }
        }
        f.write_str(self.query.as_ref().map_or("", |(text, _)| text))
    }
}

crate::base::string_form!(Path, {"type": "string", "pattern": "^\\s*\\$"});
