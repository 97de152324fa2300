//! Which of a document's paths a call's address is, though both have placeholders.

use std::cell::Cell;
use std::cmp::Reverse;
use std::fmt;

use super::document::follow;
use super::select::is_slip;
use crate::base::{Json, Node, nearest};
use crate::model::Method;

pub const MOST_SEGMENTS: usize = 64;
const MOST_BASES: usize = 32;
/// For one path. Only placeholders that stand for several segments make it try more than one way.
const MOST_TRIES: usize = 2000;

/// Of a call's path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Segment {
    Fixed(String),
    /// It has placeholders between these two texts.
    Filled(String, String),
    /// A secret, or a placeholder that keeps its slashes.
    Several,
}

impl Segment {
    pub fn is_fixed(&self) -> bool {
        matches!(self, Self::Fixed(_))
    }
}

impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(text) => f.write_str(text),
            Self::Filled(start, end) => write!(f, "{start}{{}}{end}"),
            Self::Several => f.write_str("{}"),
        }
    }
}

/// Of a document's path.
#[derive(PartialEq)]
enum Part {
    Fixed(String),
    Parameter { name: String, prefix: String, suffix: String },
}

pub struct Route {
    pub method: Method,
    pub path: String,
    parts: Vec<Part>,
}

pub struct Routes {
    pub all: Vec<Route>,
    /// The paths of its servers.
    bases: Vec<Vec<Part>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Leeway {
    Exact,
    /// One segment is misspelt.
    Slip,
    /// One segment is somewhat like the right one.
    Likeness,
    /// A placeholder may stand for fixed text, and a parameter for several segments.
    Loose,
}

/// How a call matches a route. Positions count from the end of the call's path.
#[derive(Clone, Default)]
pub struct Match<'r> {
    /// A bit for each segment that is the route's own text.
    pub fixed: u64,
    pub letters: usize,
    /// How many fixed parts of the route a placeholder stands for.
    pub guesses: usize,
    /// The parameters that stand for several segments.
    pub spanning: Vec<&'r str>,
    pub parameters: Vec<(usize, &'r str)>,
    pub wrong: Option<usize>,
}

fn parts_of(path: &str) -> Vec<Part> {
    let segments = path.split(['?', '#']).next().unwrap_or_default().split('/').filter(|it| !it.is_empty());
    let part = |segment: &str| match segment.split_once('{').zip(segment.rsplit_once('}')) {
        Some(((prefix, rest), (_, suffix))) => {
            // Two in one segment, as in `{id}.{format}`, get a name that no parameter has, so that neither is checked.
            let name = rest.rsplit_once('}').map_or(rest, |(name, _)| name).into();
            Part::Parameter { name, prefix: prefix.into(), suffix: suffix.into() }
        }
        None => Part::Fixed(segment.into()),
    };
    segments.map(part).collect()
}

/// What follows the host. Anything but a path is taken to start with one.
pub fn path_of(address: &str) -> &str {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    rest.find('/').map_or("", |at| &rest[at..])
}

impl Routes {
    pub fn of(root: &Json) -> Self {
        let mut routes = Self { all: Vec::new(), bases: Vec::new() };
        routes.add_servers(root.node());
        for (path, item) in root.node().get("paths").into_iter().flat_map(Node::fields) {
            let Some(item) = follow(root, item) else {
                // Its operations are in another file, and may be any.
                routes.all.extend(Method::all().map(|method| Route {
                    method,
                    path: path.to_string(),
                    parts: parts_of(&path),
                }));
                continue;
            };
            routes.add_servers(item);
            for (key, operation) in item.fields() {
                if let Ok(method) = key.to_uppercase().parse() {
                    routes.add_servers(operation);
                    routes.all.push(Route { method, path: path.to_string(), parts: parts_of(&path) });
                }
            }
        }
        routes
    }

    fn add_servers(&mut self, holder: Node) {
        for server in holder.get("servers").into_iter().flat_map(Node::items) {
            let Some(url) = server.get("url").and_then(Node::as_str) else { continue };
            let variables = server.get("variables").into_iter().flat_map(Node::fields).take(MOST_BASES);
            let defaults =
                variables.filter_map(|(name, it)| Some((format!("{{{name}}}"), it.get("default")?.as_text())));
            let filled = defaults.fold(url.to_string(), |url, (name, value)| url.replacen(&name, &value, 1));
            for base in [&*filled, &*url].map(|url| parts_of(path_of(url))) {
                if self.bases.len() < MOST_BASES && !self.bases.contains(&base) {
                    self.bases.push(base);
                }
            }
        }
    }

    /// Where the document's paths may begin in an address whose first `own` segments are the connection's, likeliest
    /// first. A connection may leave out a server's path, have another, as a proxy does, or go on below it.
    pub fn starts(&self, address: &[Segment], own: usize) -> Vec<usize> {
        let after_bases = |from: usize| {
            let is_there = move |base: &&Vec<Part>| {
                address
                    .get(from..from + base.len())
                    .is_some_and(|it| Matcher::new(Leeway::Exact).best(it, base, false).is_some())
            };
            self.bases.iter().filter(is_there).map(move |base| from + base.len())
        };
        let all = after_bases(0).chain([own, 0]).chain((0..=own).flat_map(|from| after_bases(from).chain([from])));
        Vec::from_iter(indexmap::IndexSet::<usize>::from_iter(all))
    }
}

impl Route {
    pub fn matches(&self, path: &[Segment], leeway: Leeway) -> Option<Match<'_>> {
        let may_be_wrong = matches!(leeway, Leeway::Slip | Leeway::Likeness);
        Matcher::new(leeway).best(path, &self.parts, may_be_wrong).filter(|it| it.wrong.is_some() == may_be_wrong)
    }

    /// What is left of its path below these segments.
    pub fn below(&self, start: &[Segment]) -> Option<String> {
        let is_so_long =
            |count: &usize| Matcher::new(Leeway::Exact).best(start, &self.parts[..*count], false).is_some();
        let rest =
            self.path.split('/').filter(|it| !it.is_empty()).skip((start.len()..self.parts.len()).find(is_so_long)?);
        Some(format!("/{}", Vec::from_iter(rest).join("/")))
    }
}

struct Matcher {
    leeway: Leeway,
    tries: Cell<usize>,
}

impl Matcher {
    fn new(leeway: Leeway) -> Self {
        Self { leeway, tries: Cell::new(0) }
    }

    fn best<'r>(&self, path: &[Segment], parts: &'r [Part], may_be_wrong: bool) -> Option<Match<'r>> {
        self.tries.set(self.tries.get() + 1);
        let ((segment, rest), (part, later)) = match (path.split_first(), parts.split_first()) {
            (Some(ours), Some(theirs)) if self.tries.get() < MOST_TRIES => (ours, theirs),
            (ours, theirs) => return (ours.is_none() && theirs.is_none()).then(Match::default),
        };
        let (position, is_loose) = (rest.len(), self.leeway == Leeway::Loose);
        let go_on = |rest, later| self.best(rest, later, may_be_wrong);
        let with = |found: Option<Match<'r>>, change: &dyn Fn(&mut Match<'r>)| {
            found.map(|mut found| {
                change(&mut found);
                found
            })
        };
        let rank = |it: &Match| (it.letters, Reverse(it.guesses + it.spanning.len()));
        let (start, end) = match segment {
            Segment::Fixed(text) => (text, text),
            Segment::Filled(start, end) => (start, end),
            Segment::Several => {
                let guesses = |count: usize| parts[..count].iter().filter(|it| matches!(it, Part::Fixed(_))).count();
                let counts =
                    (1..=parts.len().min(MOST_SEGMENTS)).filter(|count| is_loose || *count > 1 && guesses(*count) == 0);
                let ways =
                    counts.filter_map(|count| with(go_on(rest, &parts[count..]), &|it| it.guesses += guesses(count)));
                return ways.max_by_key(rank);
            }
        };
        match (segment, part) {
            (Segment::Fixed(text), Part::Fixed(own)) if text.eq_ignore_ascii_case(own) => {
                with(go_on(rest, later), &|it| {
                    it.fixed |= 1 << (position % MOST_SEGMENTS);
                    it.letters += own.len();
                })
            }
            (Segment::Fixed(text), Part::Fixed(own)) if may_be_wrong => {
                let is_like = |_: &Match| match self.leeway {
                    Leeway::Slip => is_slip(text, own),
                    _ => nearest(text, [&**own]).is_some(),
                };
                with(self.best(rest, later, false).filter(is_like), &|it| it.wrong = Some(position))
            }
            (Segment::Filled(..), Part::Fixed(own)) if is_loose && own.starts_with(start) && own.ends_with(end) => {
                with(go_on(rest, later), &|it| it.guesses += 1)
            }
            (_, Part::Parameter { name, prefix, suffix }) => {
                let is_filled = matches!(segment, Segment::Filled(..));
                let could_be = is_loose && is_filled && prefix.starts_with(start) && suffix.ends_with(end);
                let one = (start.starts_with(prefix) && end.ends_with(suffix) || could_be).then(|| go_on(rest, later));
                let one = with(one.flatten(), &|it| match prefix.len() + suffix.len() {
                    0 => it.parameters.push((position, name)),
                    _ if could_be && (start, end) != (prefix, suffix) => it.guesses += 1,
                    letters => it.letters += letters,
                });
                let ends_it = |last: &Segment| match last {
                    Segment::Fixed(end) | Segment::Filled(_, end) => end.ends_with(suffix),
                    Segment::Several => true,
                };
                let counts =
                    (0..rest.len()).filter(|last| is_loose && start.starts_with(prefix) && ends_it(&rest[*last]));
                let several = counts.filter_map(|last| {
                    with(go_on(&rest[last + 1..], later), &|it| {
                        it.spanning.push(name);
                        it.letters += suffix.len();
                    })
                });
                several.chain(one).max_by_key(rank)
            }
            _ => None,
        }
    }
}
