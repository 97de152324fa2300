//! What could stand at the cursor. Completion offers all of it, and hover and definition go by the one that stands there.

use super::cursor::Cursor;
use super::expression::{self, Typing, is_in_word};
use super::workspace::Workspace;
use crate::config::diagnostic::Position;
use crate::config::editing::is_bare_at;
use crate::config::yaml::{Field, Node};
use crate::config::{self, outline};
use crate::lang::{Member, Text, function_names};
use crate::model::{BUILT_IN_ROLES, Definition, Key, Kind, PrincipalType, Resource};
use crate::types::{CURSOR, Choice, ChoiceKind, Question, split_pointer};

pub struct Name {
    pub text: String,
    pub sort: Sort,
    pub detail: String,
    pub description: Option<String>,
    pub is_deprecated: bool,
    pub home: Option<Home>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Typed(ChoiceKind),
    /// A field after a dot, where one with odd characters needs quoting.
    Member,
    Function,
    Step,
    Resource,
    File,
}

/// Where something is defined.
#[derive(Clone)]
pub enum Home {
    /// In the cursor's file.
    Here(Position),
    Resource(Key),
    /// The address of a node in a document.
    Node(usize),
    Pointer(String),
}

#[derive(Default)]
pub struct Names {
    pub all: Vec<Name>,
    /// What each of them goes on from.
    pub kept: String,
    /// The word at the cursor, on either side of it.
    pub typed: String,
    pub rest: String,
}

impl Name {
    fn plain(text: &str, sort: Sort) -> Self {
        Self { text: text.into(), sort, detail: String::new(), description: None, is_deprecated: false, home: None }
    }
}

impl From<Choice> for Name {
    fn from(Choice { name, kind, detail, description, is_deprecated, address }: Choice) -> Self {
        Self { text: name, sort: Sort::Typed(kind), detail, description, is_deprecated, home: address.map(Home::Node) }
    }
}

pub struct Finder<'a> {
    pub workspace: &'a Workspace,
    pub cursor: Cursor,
    /// As against being asked about the name that is there.
    pub is_completing: bool,
}

impl Finder<'_> {
    pub fn names(&self) -> Option<Names> {
        let Cursor { before, after, way, is_in_key, .. } = &self.cursor;
        let expression = match is_bare_at(self.cursor.holder()?, way) {
            _ if *is_in_key => None,
            Some(true) => Some((&**before, "now")),
            Some(false) => {
                let open =
                    Text::insides(before).last().filter(|(at, inside)| !before[at + inside.len()..].starts_with("}}"));
                let stand_in = if self.cursor.keys() == ["url"] { "/{{ now }}" } else { "{{ now }}" };
                open.map(|(at, _)| (&before[at..], stand_in))
            }
            None => None,
        };
        match expression {
            Some((start, stand_in)) => {
                Some(self.in_expression(start.trim_start(), self.cursor.resource_with(stand_in)))
            }
            None if self.is_completing && !is_in_key && self.cursor.keys() == ["url"] => self.paths(),
            None => {
                Some(Names { all: self.of_field()?, typed: before.clone(), rest: after.clone(), ..Names::default() })
            }
        }
    }

    fn ask(&self, resource: Field, question: &Question) -> Vec<Name> {
        let (Cursor { source, kind, namespace, .. }, workspace) = (&self.cursor, self.workspace);
        let declared = workspace.loader_of(&source.path).declare(source, (*kind, namespace), resource);
        let Some(((key, definition), place)) = declared.zip(self.cursor.place()) else { return Vec::new() };
        let world = config::world(&Vec::from_iter(&workspace.drafts));
        world.ask((&key, &definition), place, question).into_iter().map(Name::from).collect()
    }

    fn in_expression(&self, start: &str, resource: Field) -> Names {
        let ((typing, typed), after) = (expression::read(start), &self.cursor.after);
        let functions = |are_methods| function_names(are_methods).map(|it| Name::plain(it, Sort::Function));
        let ask = |expr: Option<_>, is_value| {
            expr.map(|expr| self.ask(resource.clone(), &Question::Cursor { expr, is_value }))
        };
        let mut rest = &after[..after.len() - after.trim_start_matches(is_in_word).len()];
        let (mut all, holder): (Vec<Name>, _) = match typing {
            Typing::Name(locals) => {
                let locals = locals.into_iter().map(|it| Name::plain(it, Sort::Typed(ChoiceKind::Variable)));
                (locals.chain(self.ask(resource.clone(), &Question::Variables)).chain(functions(false)).collect(), "")
            }
            Typing::String { is_key, expr } => {
                rest = after.split(['\'', '"', '`']).next().unwrap_or_default();
                let holder = start[..start.len() - typed.len() - 1].trim_end_matches(['[', '?']);
                (
                    ask(expr, !is_key).unwrap_or_default(),
                    &holder[holder.trim_end_matches(|c| is_in_word(c) || c == '.').len()..],
                )
            }
            Typing::Member { receiver, expr } => {
                let in_group = function_names(false).filter_map(|it| it.strip_prefix(receiver)?.strip_prefix('.'));
                let mut all = Vec::from_iter(in_group.map(|it| Name::plain(it, Sort::Function)));
                all.extend(ask(expr, false).into_iter().flatten().map(|it| Name { sort: Sort::Member, ..it }));
                if all.is_empty() && !matches!(receiver, "steps" | "approvals") && !start.starts_with('$') {
                    all.extend(functions(true));
                }
                (all, receiver)
            }
        };
        if matches!(holder, "steps" | "approvals") {
            let steps = self.steps(outline::all_steps(&self.cursor.resource.value));
            for name in &mut all {
                if let Some(step) = steps.iter().find(|step| step.text == name.text) {
                    name.description = Some(step.detail.clone());
                    name.home.clone_from(&step.home);
                }
            }
        }
        Names { all, typed: typed.into(), rest: rest.into(), ..Names::default() }
    }

    /// The segments that are typed stay as they are, with their placeholders.
    fn paths(&self) -> Option<Names> {
        let (kept, typed) = self.cursor.before.split_at(self.cursor.before.rfind('/').unwrap_or(0));
        let question = Question::Paths { any_method: self.cursor.holder()?.get("method").is_none() };
        let all = self.ask(self.cursor.resource_with(&format!("{kept}/")), &question);
        Some(Names { all, kept: kept.into(), typed: typed.into(), rest: String::new() })
    }

    fn of_field(&self) -> Option<Vec<Name>> {
        let Cursor { way, is_in_key, kind, before, after, .. } = &self.cursor;
        let whole = || format!("{before}{after}");
        Some(match (&self.cursor.keys()[..], *is_in_key) {
            (["roles"], _) => {
                let built_in = BUILT_IN_ROLES
                    .map(|(name, _)| Name { detail: "built-in role".into(), ..Name::plain(name, Sort::Resource) });
                self.resources(&[Kind::Role]).into_iter().chain(built_in).collect()
            }
            (["events"] | ["cancel_on", "events"], _) => self.event_types()?,
            (["input" | "query", ..], true) => self.ask(self.cursor.resource.clone(), &Question::Keys(way[1..].into())),
            (_, true) => return None,
            (["input" | "query", ..], _) => {
                self.ask(self.cursor.resource_with("{{ now }}"), &Question::Values(way[1..].into()))
            }
            (["url"], _) => {
                let found = self.ask(self.cursor.resource_with(&whole()), &Question::Operation);
                found.into_iter().map(|it| Name { text: whole(), ..it }).collect()
            }
            (["goto" | "default"] | ["catch" | "choices", "goto"], _) => {
                let (_, to_body) = self.cursor.to_step.split_last()?;
                self.steps(self.cursor.node(to_body.to_vec())?.items())
            }
            (["source"] | ["cancel_on", "source"], _) => self.resources(&[Kind::Source]),
            (["connection"], _) => self.resources(&[Kind::Connection]),
            (["workflow"], _) => self.resources(&[Kind::Workflow, Kind::Handler]),
            (["principal"], _) => self.resources(&[Kind::Principal]),
            (["openapi" | "schema" | "proto"] | ["payloads", _], _) if *kind != Kind::Hook && !self.is_completing => {
                vec![Name {
                    detail: split_pointer(&whole()).0,
                    home: Some(Home::Pointer(whole())),
                    ..Name::plain(&whole(), Sort::File)
                }]
            }
            _ => return None,
        })
    }

    fn steps<'n>(&self, steps: impl IntoIterator<Item = &'n Node>) -> Vec<Name> {
        let each = steps.into_iter().filter_map(|step| {
            let (name, text) = (step.get("name")?, |key| step.get(key).and_then(Node::text));
            let call = text("url")
                .map(|url| format!(": {} {url}", text("method").unwrap_or("POST")))
                .filter(|_| text("type").is_none());
            let detail = format!("{} step{}", text("type").unwrap_or("http"), call.unwrap_or_default());
            Some(Name {
                detail: detail.replace(CURSOR, ""),
                home: Some(Home::Here(name.at)),
                ..Name::plain(name.text()?, Sort::Step)
            })
        });
        each.collect()
    }

    fn definitions(&self, kind: Kind) -> impl Iterator<Item = (&Key, &Definition)> {
        self.workspace
            .drafts
            .iter()
            .flat_map(move |draft| draft.state.of_kind(kind))
            .map(|(key, entry)| (key, &*entry.definition))
    }

    fn resources(&self, kinds: &[Kind]) -> Vec<Name> {
        let (own, is_qualified) = (
            format!("{}/", self.cursor.namespace),
            [&self.cursor.before, &self.cursor.after].iter().any(|it| it.contains('/')),
        );
        let each = kinds.iter().flat_map(|kind| self.definitions(*kind)).filter_map(|(key, definition)| {
            let name = key.workflow_name().map_or_else(|| key.name.to_string(), |it| it.to_string());
            let (detail, description) = match &definition.resource {
                Resource::Principal(it) if it.r#type == PrincipalType::User && self.is_completing => return None,
                Resource::Principal(it) => (
                    format!(
                        "{} with the roles [{}]",
                        it.r#type,
                        Vec::from_iter(it.roles.iter().map(|it| &**it)).join(", ")
                    ),
                    None,
                ),
                Resource::Source(it) => (format!("{} source", it.r#type), None),
                Resource::Connection(it) => (format!("connection to {}", it.url), None),
                Resource::Workflow(it) => (key.to_string(), it.description.clone()),
                _ => (key.to_string(), None),
            };
            let text = name.strip_prefix(&own).filter(|_| !is_qualified).unwrap_or(&name);
            Some(Name {
                detail,
                description,
                home: Some(Home::Resource(key.clone())),
                ..Name::plain(text, Sort::Resource)
            })
        });
        each.collect()
    }

    /// Those for which the source beside the cursor has `payloads`.
    fn event_types(&self) -> Option<Vec<Name>> {
        let rule = self.cursor.way.iter().take_while(|it| **it != Member::Key("events".into()));
        let named = rule
            .into_iter()
            .try_fold(self.cursor.holder()?, |node, member| node.at_member(member))?
            .get("source")?
            .text()?;
        let (_, source) = self.definitions(Kind::Source).find(|(key, _)| *key.name == *named)?;
        let each = source.source()?.payloads.iter().map(|(name, pointers)| Name {
            detail: pointers.0.join(", "),
            home: pointers.0.first().cloned().map(Home::Pointer),
            ..Name::plain(name, Sort::Typed(ChoiceKind::Value))
        });
        Some(each.collect())
    }
}
