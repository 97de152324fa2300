//! Walks an expression's tree. All work and memory is paid for before it is taken.

use std::collections::HashMap;

use super::ast::{Ast, Constant, Element, Kind, Selection, Variable};
use super::json::scalar_text;
use super::library::{Effect, Fault, Function, regex};
use super::map::Map;
use super::taint::Tracker;
use super::value::{Str, Value};
use crate::base::{shortened, suggestion};
use crate::lang::regex::Regex;
use crate::lang::{Budget, Scope, cost};

/// What it costs to word an error, which an operator may then drop.
const ERROR: usize = 3000;
const MOST_KEYS_LISTED: usize = 20;
const MOST_KEYS_SEARCHED: usize = 200;
const LONGEST_KEY: usize = 40;

pub type Outcome<'a> = Result<Value<'a>, String>;

pub struct Evaluator<'a> {
    source: &'a str,
    scope: &'a dyn Scope,
    pub budget: &'a Budget,
    pub tracker: Tracker<'a>,
    pub locals: Vec<Value<'a>>,
    variables: Vec<(Variable, Value<'a>)>,
    aliases: Vec<(&'a str, Value<'a>)>,
    /// Those that came with the data. `None` is one that is not valid.
    regexes: HashMap<String, Option<Regex>>,
}

impl<'a> Evaluator<'a> {
    pub fn new(source: &'a str, scope: &'a dyn Scope) -> Self {
        let budget = scope.budget();
        let tracker = Tracker::new(scope.taint(), budget);
        let (locals, variables, aliases) = Default::default();
        Self { source, scope, budget, tracker, locals, variables, aliases, regexes: HashMap::new() }
    }

    pub fn quote(&self, ast: &Ast) -> String {
        super::quoted(&self.source[ast.span.clone()])
    }

    pub fn value(&mut self, ast: &'a Ast) -> Outcome<'a> {
        let budget = self.budget;
        budget.spend(cost::VISIT)?;
        match &ast.kind {
            Kind::Constant(constant) => constant.value(budget),
            Kind::Variable(variable) => self.variable(*variable),
            Kind::Alias(name) => self.alias(name),
            Kind::Local(place) => Ok(self.locals[*place].clone()),
            Kind::Select(operands, selection) => self.select(operands, *selection),
            Kind::List(items) => Value::list(items.iter().filter_map(|item| self.element(item).transpose()), budget),
            Kind::Map(entries) => {
                let entry = |(key, element): &'a (Ast, Element)| {
                    let (key, value) = (self.value(key)?.for_computing(budget)?, self.element(element)?);
                    Ok(value.map(|value| (key, value)))
                };
                Map::of(entries.iter().map(entry).filter_map(Result::transpose), budget).map(Value::Map)
            }
            Kind::Logic { deciding, operands } => {
                decide(*deciding, operands.iter().map(|operand| self.boolean(operand)), budget)
            }
            Kind::Conditional(operands) => {
                let holds = self.boolean(&operands[0])?;
                self.value(&operands[if holds { 1 } else { 2 }])
            }
            Kind::Fallback { operands, unwraps } => match self.optional(&operands[0])? {
                Some(value) if *unwraps => Ok(value),
                None if *unwraps => self.value(&operands[1]),
                None => Value::optional(self.optional(&operands[1])?, budget),
                some => Value::optional(some, budget),
            },
            Kind::Call(function, arguments) => self.call(function, arguments, ast),
            Kind::Matches(operands, regex) => self.matches(operands, regex.as_ref()).map(Value::Bool),
            Kind::Loop(it) => self.run_loop(it),
        }
    }

    fn variable(&mut self, variable: Variable) -> Outcome<'a> {
        if let Some((_, value)) = self.variables.iter().find(|(known, _)| *known == variable) {
            return Ok(value.clone());
        }
        let value = self.scope.variable(variable)?;
        self.variables.push((variable, value.clone()));
        Ok(value)
    }

    fn alias(&mut self, name: &'a str) -> Outcome<'a> {
        if let Some((_, value)) = self.aliases.iter().find(|(known, _)| *known == name) {
            return Ok(value.clone());
        }
        let value = self.scope.alias(name)?;
        self.aliases.push((name, value.clone()));
        Ok(value)
    }

    pub fn mismatch(&self, ast: &Ast, found: &Value, wanted: &str) -> String {
        format!("{} is {}, not {wanted}", self.quote(ast), found.kind())
    }

    pub fn boolean(&mut self, ast: &'a Ast) -> Result<bool, String> {
        match self.value(ast)? {
            Value::Bool(flag) => Ok(flag),
            other => Err(self.mismatch(ast, &other, "true or false")),
        }
    }

    pub fn optional(&mut self, ast: &'a Ast) -> Result<Option<Value<'a>>, String> {
        match self.value(ast)? {
            Value::Optional(inner) => Ok(inner.as_deref().cloned()),
            other => Err(self.mismatch(ast, &other, "an optional, as a.?b is")),
        }
    }

    fn string(&mut self, ast: &'a Ast) -> Result<Str<'a>, String> {
        match self.value(ast)? {
            Value::String(text) => Ok(text),
            other => Err(self.mismatch(ast, &other, "a string")),
        }
    }

    fn matches(&mut self, [text, pattern]: &'a [Ast; 2], fixed: Option<&Regex>) -> Result<bool, String> {
        let (text, source) = (self.string(text)?, self.string(pattern)?);
        if let Some(regex) = fixed {
            return regex.is_match_at_worst(&text, self.budget);
        }
        self.budget.spend(source.len() * cost::SCAN)?;
        if !self.regexes.contains_key(&*source) {
            let regex = Regex::from_data(&source, self.budget, |source| regex(source).ok())?;
            self.regexes.insert(source.to_string(), regex);
        }
        let invalid = || format!("{} is not a valid regular expression", self.quote(pattern));
        self.regexes[&*source].as_ref().ok_or_else(invalid)?.is_match_at_worst(&text, self.budget)
    }

    fn element(&mut self, Element { value, is_optional }: &'a Element) -> Result<Option<Value<'a>>, String> {
        if *is_optional { self.optional(value) } else { self.value(value).map(Some) }
    }

    fn select(&mut self, [of, key_ast]: &'a [Ast; 2], selection: Selection) -> Outcome<'a> {
        let (holder, key) = (self.value(of)?, self.value(key_ast)?);
        // What is selected from an optional is optional too.
        let is_optional = selection == Selection::Optional || matches!(holder, Value::Optional(_));
        let found = match holder.unwrapped() {
            None => None,
            Some(Value::Map(map)) => map.get(&key, self.budget)?,
            Some(Value::List(list)) => match position(&key.clone().for_computing(self.budget)?) {
                Some(position) => list.get(position, self.budget)?,
                None => {
                    return Err(format!(
                        "{} is a list, so it takes a whole number as its index; its length is size(…)",
                        self.quote(of)
                    ));
                }
            },
            // APIs write null for an object that is not there.
            Some(Value::Null) if selection != Selection::Required => None,
            Some(other) => return Err(self.mismatch(of, other, "a map or a list")),
        };
        match found {
            _ if selection == Selection::Presence => Ok(Value::Bool(found.is_some())),
            _ if is_optional => Value::optional(found, self.budget),
            Some(value) => Ok(value),
            None => Err(self.absence((of, &holder), (key_ast, &key))?),
        }
    }

    fn absence(&self, (of, holder): (&Ast, &Value), (key_ast, key): (&Ast, &Value)) -> Result<String, String> {
        let (of, is_plain) =
            (self.quote(of), matches!(key_ast.kind, Kind::Constant(_)) || self.tracker.marks(key)? == 0);
        let name = scalar_text(key).filter(|name| is_plain && name.len() <= 4 * LONGEST_KEY);
        let Value::Map(map) = holder else {
            let count = if let Value::List(list) = holder { list.len(self.budget)? } else { 0 };
            return Ok(format!("{of} has no item {}; it has {count}", name.map_or(self.quote(key_ast), Into::into)));
        };
        let (mut names, count) = (Vec::new(), map.len(self.budget)?);
        for known in map.names().take(MOST_KEYS_SEARCHED) {
            let comparing = known.len().min(LONGEST_KEY) * name.as_ref().map_or(0, |name| name.len());
            self.budget.spend(ERROR / 4 + (2 * known.len() + comparing) * cost::SCAN)?;
            // A key that is cut short could no longer be redacted, so a long one is left out.
            names.extend(Some(known).filter(|known| known.len() <= LONGEST_KEY));
        }
        let is_plain = |name: &str| self.tracker.marks(&name.into()) == Ok(0);
        names.retain(|name| is_plain(name));
        names.sort();
        let hint = name.as_ref().map(|name| suggestion(name, names.iter().map(|it| &**it))).unwrap_or_default();
        names.truncate(MOST_KEYS_LISTED);
        names.extend((count > names.len()).then(|| format!("{} more", count - names.len()).into()));
        let name = name.map_or(self.quote(key_ast), |name| format!("{name:?}"));
        let keys = if count == 0 { "it is empty".into() } else { format!("it has {}", names.join(", ")) };
        Ok(format!("{of} has no key {name} ({}){hint}", shortened(&keys, 300)))
    }

    fn call(&mut self, function: &Function, asts: &'a [Ast], whole: &Ast) -> Outcome<'a> {
        let mut arguments = Vec::with_capacity(asts.len());
        for ast in asts {
            let value = self.value(ast)?;
            self.budget.spend(match &value {
                Value::String(text) => text.len(),
                Value::Bytes(bytes) => bytes.len(),
                other => other.cost_of_settling(),
            })?;
            arguments.push(if function.takes_any_number { value } else { value.settled()? });
        }
        self.budget.spend(function.cost)?;
        let result = (function.run)(&arguments, self.budget).map_err(|fault| {
            let place = if whole.span.len() < self.source.len() {
                format!("in {}, ", self.quote(whole))
            } else {
                String::new()
            };
            match fault {
                Fault::Types => format!("{place}{}", function.refusal(&arguments)),
                Fault::Other(problem) if self.budget.is_spent() => problem,
                Fault::Other(problem) => place + &problem,
            }
        })?;
        let is_new = match function.effect {
            Effect::Computes => !matches!(result, Value::List(_) | Value::Map(_) | Value::Bool(_)),
            Effect::Splits => true,
            Effect::Keeps => false,
        };
        if is_new {
            let mut data = arguments.iter().zip(asts).filter(|(_, ast)| !matches!(ast.kind, Kind::Constant(_)));
            let marks = data.try_fold(0, |marks, (value, _)| self.tracker.marks(value).map(|more| marks | more))?;
            (marks != 0).then(|| self.tracker.mark(&result, marks)).transpose()?;
        }
        Ok(result)
    }
}

/// An operand that is an error matters only if no other decides. One for the budget always does.
pub fn decide<'a>(
    deciding: bool,
    operands: impl Iterator<Item = Result<bool, String>>,
    budget: &Budget,
) -> Outcome<'a> {
    let mut verdict = Ok(Value::Bool(!deciding));
    for operand in operands {
        match operand {
            Ok(holds) if holds == deciding => return Ok(Value::Bool(deciding)),
            Ok(_) => {}
            Err(problem) => {
                budget.spend(ERROR)?;
                verdict = verdict.and(Err(problem));
            }
        }
    }
    verdict
}

/// One that is negative is past any list's end.
fn position(index: &Value) -> Option<usize> {
    let whole = index.as_double().filter(|number| number.fract() == 0.0)?;
    Some(if whole < 0.0 { usize::MAX } else { whole as usize })
}

impl Constant {
    fn value(&self, budget: &Budget) -> Outcome<'_> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(flag) => Value::Bool(*flag),
            Self::Int(number) => Value::Int(*number),
            Self::Uint(number) => Value::Uint(*number),
            Self::Double(number) => Value::Double(*number),
            Self::String(text) => Value::from(&**text),
            Self::Bytes(bytes) => Value::bytes(bytes, budget)?,
            Self::Type(name) => Value::Type(name),
        })
    }
}
