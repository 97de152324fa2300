//! The one type of expression, which is spelled in CEL, as a `$` path, or as a comparison of one.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::cel::{self, Flaw, Program, Use, Variable};
use super::comparison::Comparison;
use super::{Found, Path, Root, Scope};
use crate::base::{Json, JsonType};

#[derive(Clone, Debug)]
pub enum Expr {
    Cel(Arc<Program>),
    Path(Path),
    Comparison(Arc<Comparison>),
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

impl Expr {
    /// For where a condition stands, in which a path by itself asks whether its value is set.
    pub fn condition(text: &str) -> Result<Self, String> {
        if Comparison::is_spelled_by(text) { Ok(Self::Comparison(Arc::new(text.parse()?))) } else { text.parse() }
    }

    /// Where the text is wrong, if it is CEL and these aliases are in reach. The span is in the text without the space
    /// around it.
    pub fn flaw_in(text: &str, aliases: &[&str]) -> Option<Flaw> {
        Program::flaw_in(text.trim(), aliases).filter(|_| !Comparison::is_spelled_by(text))
    }

    /// Parsing takes any name for an alias, so whatever reads an expression from a user has to ask this too.
    pub fn unknown_name(&self, aliases: &[&str]) -> Option<Flaw> {
        self.as_program()?.unknown_name(aliases)
    }

    /// The length of the expression at the start of a placeholder's inside.
    pub(super) fn extent(text: &str) -> usize {
        if text.trim_start().starts_with('$') { Path::extent(text, |c| c == '}') } else { cel::extent(text) }
    }

    /// With its braces. `sign` goes right after the opening ones.
    pub fn as_placeholder(&self, sign: &str) -> String {
        let space = if matches!(self, Self::Cel(_)) { " " } else { "" };
        format!("{{{{{sign}{space}{self}{space}}}}}")
    }

    pub fn as_program(&self) -> Option<&Program> {
        if let Self::Cel(program) = self { Some(program) } else { None }
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Cel(_) => None,
            Self::Path(path) => Some(path),
            Self::Comparison(comparison) => Some(comparison.path()),
        }
    }

    /// The path that says the same, if it only selects from the payload or the input.
    pub fn selection(&self) -> Option<Path> {
        let Some(program) = self.as_program() else { return self.path().cloned() };
        let Use { variable, keys, .. } = program.selection()?;
        let root = match variable {
            Variable::Payload => Root::Payload,
            Variable::Input => Root::Input,
            _ => return None,
        };
        Some(Path::of_keys(root, keys.into_iter().map(|(key, _)| key)))
    }

    pub fn uses(&self) -> Vec<Use<'_>> {
        self.as_program().map(Program::uses).unwrap_or_default()
    }

    /// `None` for a path that finds nothing, and for an empty optional.
    pub fn get<'a>(&'a self, scope: &'a dyn Scope) -> Result<Option<Found<'a>>, String> {
        match self {
            Self::Cel(program) => program.get(scope),
            Self::Path(path) => path.get(scope),
            Self::Comparison(comparison) => Ok(Some(Found::of(&comparison.holds(scope)?))),
        }
    }

    /// `null` for what is missing. A whole document is not copied.
    pub fn to_json(&self, scope: &dyn Scope) -> Result<Json, String> {
        self.get(scope)?.map_or(Ok(Json::null()), |found| found.into_json(scope.budget()))
    }

    pub fn holds(&self, scope: &dyn Scope) -> Result<bool, String> {
        match self {
            Self::Cel(program) => program.holds(scope),
            Self::Comparison(comparison) => comparison.holds(scope),
            Self::Path(path) => Comparison::of(path.clone()).holds(scope),
        }
    }

    /// A string as it is, and anything else as its JSON. What is missing is an error.
    pub fn text<'a>(&'a self, scope: &'a dyn Scope) -> Result<Cow<'a, str>, String> {
        let text = match self {
            Self::Cel(program) => program.text(scope, false)?,
            _ => self.get(scope)?.map(|found| found.into_text(scope.budget())).transpose()?,
        };
        text.ok_or_else(|| match self {
            Self::Path(path) => {
                let with_default = path.as_optional(scope.current());
                format!(
                    "{path} is missing, so it has no text; for a default, write {{{{ {with_default}.orValue('') }}}}"
                )
            }
            _ => format!("{} is empty, so it has no text; for a default, add .orValue('')", self.quoted()),
        })
    }

    /// As [`Expr::text`], but `None` for what is missing, `null` or an array of no matches.
    pub fn present_text<'a>(&'a self, scope: &'a dyn Scope) -> Result<Option<Cow<'a, str>>, String> {
        match self {
            Self::Cel(program) => program.text(scope, true),
            Self::Path(path) => path.present(scope)?.map(|found| found.into_text(scope.budget())).transpose(),
            Self::Comparison(_) => self.text(scope).map(Some),
        }
    }

    /// Its value as a name for something, unless that is missing, blank or empty.
    pub fn name(&self, scope: &dyn Scope) -> Result<Option<String>, String> {
        let found =
            self.get(scope)?.filter(|found| !found.node().is(JsonType::Null) && found.node().count() != Some(0));
        let text = found.map(|found| found.into_text(scope.budget())).transpose()?;
        Ok(text.filter(|text| !text.trim().is_empty()).map(Cow::into_owned))
    }

    /// For a message.
    pub fn quoted(&self) -> String {
        self.as_program().map_or_else(|| self.to_string(), |program| cel::quoted(program.source()))
    }
}

impl FromStr for Expr {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if Comparison::is_spelled_by(text) {
            return text.parse().map(Self::Path);
        }
        Ok(Self::Cel(Program::parse(text).map_err(|flaw| flaw.message)?.into()))
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cel(program) => f.write_str(program.source()),
            Self::Path(path) => path.fmt(f),
            Self::Comparison(comparison) => comparison.fmt(f),
        }
    }
}

crate::base::string_form!(Expr, {"type": "string", "pattern": "^\\s*([^{\\s]|\\{[^{])"});
