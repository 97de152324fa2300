//! An expression's tree, in which every name has been resolved.

use std::ops::Range;

use super::library::Function;
use crate::base::words;
use crate::lang::regex::Regex;

words! {
    Variable {
        Input = "input",
        Payload = "payload",
        Steps = "steps",
        Event = "event",
        Run = "run",
        Item = "item",
        Index = "index",
        Response = "response",
        Error = "error",
        Outcome = "outcome",
        Approvals = "approvals",
        Incoming = "incoming",
        Now = "now",
    }
}

impl Variable {
    /// Its fields, if they are the same in every run.
    pub fn fields(self) -> Option<&'static [&'static str]> {
        match self {
            Self::Event => Some(&["type", "source", "id", "query", "headers"]),
            Self::Run => {
                Some(&["id", "workflow", "url", "started_at", "started_by", "principal", "revision", "commit"])
            }
            Self::Response => Some(&["status", "headers", "body", "links"]),
            Self::Error => Some(&["message", "type", "status", "step", "body"]),
            Self::Index | Self::Outcome | Self::Now => Some(&[]),
            Self::Input | Self::Payload | Self::Steps | Self::Item | Self::Approvals | Self::Incoming => None,
        }
    }
}

#[derive(Debug)]
pub struct Ast {
    pub kind: Kind,
    pub span: Range<usize>,
    /// How many levels it has, itself included.
    pub height: usize,
}

#[derive(Debug)]
pub enum Kind {
    Constant(Constant),
    Variable(Variable),
    /// Any other name, which only the `as` of a map around the expression can give a value.
    Alias(Box<str>),
    /// A loop's variable, by its place among those in scope, outermost first.
    Local(usize),
    /// `a.b`, `a[b]`, their optional forms, and `has(a.b)`.
    Select(Box<[Ast; 2]>, Selection),
    List(Vec<Element>),
    Map(Vec<(Ast, Element)>),
    /// `&&` is decided by an operand that is false, and `||` by one that is true.
    Logic {
        deciding: bool,
        operands: Vec<Ast>,
    },
    Conditional(Box<[Ast; 3]>),
    /// `a.or(b)`, or `a.orValue(b)`, which unwraps. They evaluate `b` only if they need it.
    Fallback {
        operands: Box<[Ast; 2]>,
        unwraps: bool,
    },
    /// A function or an operator. A method's receiver comes first.
    Call(&'static Function, Vec<Ast>),
    /// A text and a pattern, which is compiled already if it is spelled out.
    Matches(Box<[Ast; 2]>, Option<Regex>),
    Loop(Box<Loop>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Constant {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Box<str>),
    Bytes(Box<[u8]>),
    Type(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Selection {
    Required,
    Optional,
    Presence,
}

/// An item of a list or a value of a map. An optional one, written with `?`, is left out if it is empty.
#[derive(Debug)]
pub struct Element {
    pub value: Ast,
    pub is_optional: bool,
}

#[derive(Debug)]
pub struct Loop {
    pub kind: LoopKind,
    pub over: Ast,
    /// Whether it binds an index or a key, and then the value.
    pub binds_two: bool,
    pub filter: Option<Ast>,
    pub body: Ast,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LoopKind {
    All,
    Exists,
    ExistsOne,
    Filter,
    Map,
    TransformMap,
    SortBy,
    OptMap,
    OptFlatMap,
}

impl Ast {
    pub fn as_string(&self) -> Option<&str> {
        if let Kind::Constant(Constant::String(text)) = &self.kind { Some(text) } else { None }
    }
}

impl Kind {
    pub fn children(&self) -> Vec<&Ast> {
        match self {
            Self::Constant(_) | Self::Variable(_) | Self::Alias(_) | Self::Local(_) => Vec::new(),
            Self::Select(operands, _) | Self::Fallback { operands, .. } | Self::Matches(operands, _) => {
                operands.iter().collect()
            }
            Self::List(items) => items.iter().map(|item| &item.value).collect(),
            Self::Map(entries) => entries.iter().flat_map(|(key, element)| [key, &element.value]).collect(),
            Self::Logic { operands, .. } | Self::Call(_, operands) => operands.iter().collect(),
            Self::Conditional(operands) => operands.iter().collect(),
            Self::Loop(it) => [&it.over].into_iter().chain(&it.filter).chain([&it.body]).collect(),
        }
    }
}
