//! The type of an expression, and what is wrong inside it.

use std::ops::Range;

use serde_json::Value;

use super::checker::Checker;
use super::describe::families;
use super::finding::Problem;
use super::inquiry::CURSOR;
use super::select::{self, outside_enum};
use super::shape::{Kind, Object, Origin, Others, Shape, Type, is_documented};
use super::variables::{Results, Scope, approval, record, string};
use crate::base::shortened;
use crate::lang::ast::{self, Ast, Constant, Element, Loop, LoopKind, Selection};
use crate::lang::{Expr, Member, Path, Root, Variable};

const LONGEST_SHOWN: usize = 80;

pub struct Typer<'s, 'a> {
    checker: &'s Checker<'a>,
    scope: &'s Scope<'a>,
    results: &'s Results<'a>,
    source: &'a str,
    locals: Vec<Type<'a>>,
    pub problems: Vec<(Range<usize>, Problem)>,
    /// What [`CURSOR`] is selected from as a field, or compared with as a string.
    pub at_cursor: Option<Type<'a>>,
}

pub fn optional(inner: Type) -> Type {
    Type::plain(Kind::Optional(inner.unwrapped().0))
}

pub fn boolean<'a>() -> Type<'a> {
    Type::plain(Kind::Boolean)
}

impl<'s, 'a> Typer<'s, 'a> {
    pub fn new(checker: &'s Checker<'a>, scope: &'s Scope<'a>, results: &'s Results<'a>) -> Self {
        Self { checker, scope, results, source: "", locals: Vec::new(), problems: Vec::new(), at_cursor: None }
    }

    pub fn expr(&mut self, expr: &'a Expr, is_condition: bool) -> Type<'a> {
        match expr {
            Expr::Cel(program) => {
                self.source = program.source();
                if is_condition { self.condition(program.root()) } else { self.ast(program.root()) }
            }
            Expr::Path(path) => self.path(path, expr),
            Expr::Comparison(comparison) => {
                let path = comparison.path();
                let shapes = self.path(path, expr).present().unwrap_or_default();
                // A path compares loosely, so only the spelling of a word can be wrong.
                let words =
                    Vec::from_iter(shapes.iter().filter(|_| shapes.iter().all(|it| matches!(it.kind, Kind::String))));
                for word in comparison.equated().filter(|word| !matches!(*word, "null" | "")) {
                    let text = expr.to_string();
                    let at = text.rfind(word).map_or(0..text.len(), |at| at..at + word.len());
                    self.problems.extend(outside_enum(word, &words, &path.to_string()).map(|it| (at, it)));
                }
                boolean()
            }
        }
    }

    fn path(&mut self, path: &Path, whole: &Expr) -> Type<'a> {
        let Scope { input, payload, item, is_item_current, .. } = self.scope;
        let (mut found, shown) = match path.root() {
            Root::Current if *is_item_current => (item.clone().unwrap_or_default(), "item"),
            Root::Current | Root::Payload if let Some(payload) = payload => (payload.clone(), "payload"),
            Root::Current | Root::Payload | Root::Input => (input.clone(), "input"),
            Root::Index => return Type::plain(Kind::Integer),
            _ => return string(),
        };
        let mut shown = shown.to_owned();
        for member in path.members() {
            let (word, (inner, problem)) = match member {
                _ if matches!(found, Type::Any) => break,
                Member::Key(key) => (key.clone(), select::field(&found, key, &shown, false)),
                Member::Index(at) => (at.to_string(), select::element(&found, &Type::plain(Kind::Integer), &shown)),
            };
            self.at_cursor = self.at_cursor.take().or((word == CURSOR).then_some(found));
            if let Some(problem) = problem {
                let (text, own) = (whole.to_string(), path.to_string());
                let start = text.find(&own).zip(own.rfind(&word)).map(|(start, at)| start + at);
                self.problems.push((start.map_or(0..text.len(), |start| start..start + word.len()), problem));
            }
            shown += &if let Member::Key(_) = member { format!(".{word}") } else { format!("[{word}]") };
            found = inner;
        }
        if path.is_singular() { found } else { Type::plain(Kind::list(Type::Any)) }
    }

    pub fn shown(&self, ast: &Ast) -> String {
        let text = &self.source[ast.span.clone()];
        shortened(&text[..text.ceil_char_boundary(8 * LONGEST_SHOWN)], LONGEST_SHOWN)
    }

    /// Reports it, unless it may be of one of these families.
    pub fn expect(&mut self, ast: &Ast, found: &Type, wanted: &[&str]) {
        if let Some(shapes) = found.present().filter(|all| all.iter().all(|it| !wanted.contains(&it.kind.family()))) {
            let message = format!("{} is {}, and not {}", self.shown(ast), families(&shapes), wanted.join(" or "));
            self.problems.push((ast.span.clone(), Problem::new(is_documented(&shapes), message)));
        }
    }

    fn condition(&mut self, ast: &'a Ast) -> Type<'a> {
        let found = self.ast(ast);
        self.expect(ast, &found, &["a boolean"]);
        boolean()
    }

    pub fn ast(&mut self, ast: &'a Ast) -> Type<'a> {
        match &ast.kind {
            ast::Kind::Constant(constant) => match constant {
                Constant::Null => Type::constant(Value::Null),
                Constant::Bool(flag) => Type::constant((*flag).into()),
                Constant::Int(number) => Type::constant((*number).into()),
                Constant::Uint(number) => Type::constant((*number).into()),
                Constant::Double(number) => Type::constant((*number).into()),
                Constant::String(text) => Type::constant((**text).into()),
                Constant::Bytes(_) => Type::plain(Kind::Bytes),
                Constant::Type(_) => Type::Any,
            },
            ast::Kind::Variable(variable) => self.scope.variable(*variable).unwrap_or_default(),
            ast::Kind::Alias(name) => self
                .scope
                .aliases
                .iter()
                .rfind(|(own, _)| *own == &**name)
                .map(|(_, it)| it.clone())
                .unwrap_or_default(),
            ast::Kind::Local(position) => self.locals.get(*position).cloned().unwrap_or_default(),
            ast::Kind::Select(operands, selection) => self.select(operands, *selection),
            ast::Kind::List(items) => {
                Type::new(Kind::List(items.iter().map(|it| self.element(it)).collect()), Origin::Written)
            }
            ast::Kind::Map(entries) => {
                let mut object = Object::empty();
                for (key, element) in entries {
                    let (_, value) = (self.ast(key), self.element(element));
                    match key.as_string() {
                        Some(name) => drop(object.fields.insert(name.into(), value.into())),
                        None => object.others = Others::Some(Type::Any),
                    }
                }
                Type::object(object, Origin::Written)
            }
            ast::Kind::Logic { operands, .. } => {
                operands.iter().for_each(|operand| drop(self.condition(operand)));
                boolean()
            }
            ast::Kind::Conditional(operands) => {
                self.condition(&operands[0]);
                either(self.ast(&operands[1]), self.ast(&operands[2]))
            }
            ast::Kind::Fallback { operands, unwraps } => {
                let [first, second] = [&operands[0], &operands[1]].map(|it| self.ast(it).unwrapped().0);
                // An empty default says nothing of the type.
                let is_empty = matches!(&operands[1].kind, ast::Kind::List(items) if items.is_empty())
                    || matches!(&operands[1].kind, ast::Kind::Map(entries) if entries.is_empty());
                let found = if is_empty { first } else { Type::union([first, second]) };
                if *unwraps { found } else { optional(found) }
            }
            ast::Kind::Call(function, arguments) => self.call(function.name, arguments),
            ast::Kind::Matches(operands, _) => self.call("matches", &operands[..]),
            ast::Kind::Loop(it) => self.r#loop(it),
        }
    }

    fn element(&mut self, Element { value, is_optional }: &'a Element) -> Type<'a> {
        if *is_optional { self.ast(value).unwrapped().0 } else { self.ast(value) }
    }

    fn select(&mut self, [of, key]: &'a [Ast; 2], selection: Selection) -> Type<'a> {
        let Results { steps, gates } = self.results;
        let (holder, is_optional) = self.ast(of).unwrapped();
        let (found, problem) = match (&of.kind, key.as_string()) {
            (_, Some(CURSOR)) => {
                self.at_cursor = Some(match of.kind {
                    ast::Kind::Variable(Variable::Steps) => record(steps.iter().map(|(name, it)| (*name, it.clone()))),
                    ast::Kind::Variable(Variable::Approvals) => {
                        record(gates.iter().map(|(name, it)| (*name, approval(it))))
                    }
                    _ => holder,
                });
                (Type::Any, None)
            }
            (ast::Kind::Variable(Variable::Steps), Some(name)) => (steps.get(name).cloned().unwrap_or_default(), None),
            (ast::Kind::Variable(Variable::Approvals), Some(name)) => {
                (gates.get(name).map(|it| approval(it)).unwrap_or_default(), None)
            }
            (_, Some(_)) if matches!(holder, Type::Any) => (holder, None),
            (_, Some(name)) if let Some(found) = self.checker.listed_field(&holder, name) => (found, None),
            (_, Some(name)) => {
                select::field(&holder, name, &self.shown(of), is_optional || selection != Selection::Required)
            }
            (_, None) => select::element(&holder, &self.ast(key), &self.shown(of)),
        };
        self.problems.extend(problem.map(|it| (key.span.clone(), it)));
        match selection {
            Selection::Presence => boolean(),
            Selection::Required if !is_optional => found,
            _ => optional(found),
        }
    }

    fn r#loop(&mut self, Loop { kind, over: over_ast, binds_two, filter, body }: &'a Loop) -> Type<'a> {
        let (over, outer) = (self.ast(over_ast), self.locals.len());
        let shapes = over.present().unwrap_or_default();
        let objects = Vec::from_iter(shapes.iter().filter_map(Shape::as_object));
        let is_list = !shapes.is_empty() && objects.is_empty();
        match (kind, &objects[..]) {
            (LoopKind::OptMap | LoopKind::OptFlatMap, _) => self.locals.push(over.unwrapped().0),
            _ if is_list && *binds_two => self.locals.extend([Type::plain(Kind::Integer), over.items()]),
            _ if is_list => self.locals.push(over.items()),
            (_, [object]) if shapes.len() == 1 && *binds_two => self.locals.extend([string(), select::values(object)]),
            // Where it may be either, the author knows which.
            _ if *binds_two => self.locals.extend([Type::Any, Type::Any]),
            _ => self.locals.push(if !shapes.is_empty() && objects.len() == shapes.len() {
                string()
            } else {
                over.items()
            }),
        }
        if !matches!(kind, LoopKind::OptMap | LoopKind::OptFlatMap) {
            self.expect(over_ast, &over, &["a list", "an object"]);
        }
        filter.iter().for_each(|filter| drop(self.condition(filter)));
        let each = self.locals.last().cloned().unwrap_or_default();
        let found = match kind {
            LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne => self.condition(body),
            LoopKind::Filter => {
                self.condition(body);
                Type::plain(Kind::list(each))
            }
            LoopKind::SortBy => {
                self.ast(body);
                Type::plain(Kind::list(each))
            }
            LoopKind::Map => Type::plain(Kind::list(self.ast(body))),
            LoopKind::TransformMap => Type::object(Object::of_any(self.ast(body)), Origin::Tree),
            LoopKind::OptMap | LoopKind::OptFlatMap => optional(self.ast(body)),
        };
        self.locals.truncate(outer);
        found
    }
}

/// The two sides of a `?`. Constants of one kind become one shape, so that each of them has to fit.
fn either<'a>(one: Type<'a>, other: Type<'a>) -> Type<'a> {
    let is_constant = |it: &Shape| it.origin == Origin::Written && !it.values.is_empty();
    match (one.shapes().as_deref(), other.shapes().as_deref()) {
        (Some([one]), Some([other]))
            if is_constant(one) && is_constant(other) && one.kind.family() == other.kind.family() =>
        {
            Type::of([Shape { values: one.values.iter().chain(&*other.values).cloned().collect(), ..one.clone() }])
        }
        _ => Type::union([one, other]),
    }
}
