//! What an editor asks: which names could stand at a place, with their types and descriptions.

use indexmap::{IndexMap, IndexSet};

use super::api::Api;
use super::expr::Typer;
use super::finding::Place;
use super::flow::Flow;
use super::operation::Operation;
use super::request::Request;
use super::select::{self, Listing, as_text};
use super::shape::Type;
use super::variables::Scope;
use crate::base::Node;
use crate::lang::{Expr, Member, Variable};

/// Stands in an expression for the field that is being typed.
pub const CURSOR: &str = "hookwright_cursor";

pub enum Question {
    /// The variables in reach.
    Variables,
    /// The fields or the values that [`CURSOR`] could be in this expression.
    Cursor {
        expr: Expr,
        is_value: bool,
    },
    /// Those that a request takes where this way leads.
    Keys(Vec<Member>),
    Values(Vec<Member>),
    /// How the call's path could go on. With `any_method`, also those of another method than the call's.
    Paths {
        any_method: bool,
    },
    /// The one that the call is.
    Operation,
}

pub struct Inquiry<'a> {
    pub place: Place<'a>,
    pub question: &'a Question,
    pub answer: Option<Vec<Choice>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChoiceKind {
    Variable,
    Field,
    Value,
    Operation,
}

#[derive(Debug)]
pub struct Choice {
    pub name: String,
    pub kind: ChoiceKind,
    /// Its type, or an operation's method and path.
    pub detail: String,
    pub description: Option<String>,
    pub is_deprecated: bool,
    /// Of its node, if it is in a document.
    pub address: Option<usize>,
}

impl Choice {
    fn new(name: &str, kind: ChoiceKind, r#type: &Type) -> Self {
        let text = |keyword| r#type.keyword(keyword).and_then(Node::as_str).map(String::from);
        Self {
            name: name.into(),
            kind,
            detail: r#type.to_string(),
            description: text("description").or_else(|| text("title")),
            is_deprecated: r#type.keyword("deprecated").and_then(Node::as_bool) == Some(true),
            address: if let Type::Schemas(all) = r#type { all.first().map(|it| it.address()) } else { None },
        }
    }

    fn of_operation(name: String, operation: Operation) -> Self {
        let texts = Vec::from_iter(["summary", "description"].into_iter().filter_map(|key| operation.text(key)));
        Self {
            name,
            kind: ChoiceKind::Operation,
            detail: operation.title(),
            description: (!texts.is_empty()).then(|| texts.join("\n\n")),
            is_deprecated: operation.is_deprecated(),
            address: Some(operation.own.address()),
        }
    }
}

fn fields_of(holder: &Type, is_request: bool) -> Vec<Choice> {
    let (shapes, mut all) = (holder.shapes().unwrap_or_default(), IndexMap::<&str, Vec<_>>::new());
    let objects = Listing::of(&shapes).0;
    objects.iter().flat_map(|(it, _)| &it.fields).for_each(|(name, field)| all.entry(name).or_default().push(field));
    let each = all.into_iter().map(|(name, fields)| {
        let first = Choice::new(name, ChoiceKind::Field, &fields[0].r#type);
        let is_needed = is_request && objects.iter().all(|(it, _)| it.demands(name));
        let r#type = Type::union(fields.iter().map(|it| it.r#type.clone()));
        Choice {
            detail: format!("{type}{}", if is_needed { ", required" } else { "" }),
            description: fields[0].description.as_deref().map(String::from).or(first.description.clone()),
            ..first
        }
    });
    each.collect()
}

fn values_of(r#type: &Type) -> Vec<Choice> {
    let shapes = r#type.present().unwrap_or_default();
    let values = IndexSet::<String>::from_iter(shapes.iter().flat_map(|it| &*it.values).map(as_text));
    values.iter().map(|it| Choice::new(it, ChoiceKind::Value, r#type)).collect()
}

impl<'a> Flow<'_, 'a> {
    fn question_at(&self, place: Place) -> Option<&'a Question> {
        let Inquiry { place: asked, question, .. } = self.inquiry.as_ref().filter(|it| it.answer.is_none())?;
        let is_here = (asked.step, asked.field) == (place.step, place.field)
            && asked.part.is_none_or(|it| place.part == Some(it));
        is_here.then_some(*question)
    }

    fn answer(&mut self, choices: Vec<Choice>) {
        if let Some(inquiry) = &mut self.inquiry {
            inquiry.answer = Some(choices);
        }
    }

    /// For a place where an expression has this scope.
    pub fn answer_in(&mut self, scope: &Scope<'a>, place: Place) {
        let choices = match self.question_at(place) {
            Some(Question::Variables) => {
                let variables = Variable::all().filter_map(|it| Some((it.as_str(), scope.variable(it)?)));
                let all = variables.chain(scope.aliases.iter().cloned());
                all.map(|(name, r#type)| Choice::new(name, ChoiceKind::Variable, &r#type)).collect()
            }
            Some(Question::Cursor { expr, is_value }) => {
                let mut typer = Typer::new(self.checker, scope, &self.results);
                typer.expr(expr, false);
                let found = typer.at_cursor.unwrap_or_default();
                if *is_value { values_of(&found) } else { fields_of(&found, false) }
            }
            _ => return,
        };
        self.answer(choices);
    }

    /// For a template that has to fit this type.
    pub fn answer_about(&mut self, wanted: &Type<'a>, place: Place) {
        let inside = |way: &[Member]| {
            way.iter().fold(wanted.clone(), |holder, member| match member {
                Member::Key(name) => select::field(&holder, name, "", true).0,
                Member::Index(_) => holder.items(),
            })
        };
        let choices = match self.question_at(place) {
            Some(Question::Keys(way)) => fields_of(&inside(way), true),
            Some(Question::Values(way)) => values_of(&inside(way)),
            _ => return,
        };
        self.answer(choices);
    }

    pub fn answer_with_paths(&mut self, api: &'a Api, request: &Request, place: Place) {
        let Some(Question::Paths { any_method }) = self.question_at(place) else { return };
        let (routes, root) = (api.document.routes(), api.root(self.checker.reader));
        let typed = Vec::from_iter(request.path.iter().map(|(segment, _)| segment.clone()));
        let below = |start: usize| {
            let wanted = routes.all.iter().filter(|route| *any_method || route.method == request.method);
            let each = wanted.filter_map(|route| {
                Some(Choice::of_operation(route.below(&typed[start..])?, Operation::of(route, root)?))
            });
            Vec::from_iter(each)
        };
        let choices = routes.starts(&typed, request.base).into_iter().map(below).find(|it| !it.is_empty());
        self.answer(choices.unwrap_or_default());
    }

    pub fn answer_with(&mut self, operation: Operation, place: Place) {
        if let Some(Question::Operation) = self.question_at(place) {
            self.answer(vec![Choice::of_operation(operation.title(), operation)]);
        }
    }
}
