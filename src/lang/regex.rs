//! Regular expressions whose work is counted.

use regex_automata::meta;

use super::Budget;
use super::budget::cost;

/// Compiling takes about this long for each byte that it makes.
const COMPILING: usize = 40;
/// What any compilation costs, which is more than a trial has, and what one costs that turns out too large to use.
const SETTING_UP: usize = 400_000;
const COMPILING_TOO_MUCH: usize = 200_000_000;
/// Finding the other case of each character in a class, which may be all of Unicode.
const FOLDING: usize = 8_000_000;

#[derive(Clone, Debug)]
pub struct Regex {
    compiled: meta::Regex,
    /// What a byte of text costs at worst, when the search has to follow every state of the automaton at once.
    worst_cost: usize,
}

impl Regex {
    pub fn new(source: &str) -> Result<Self, String> {
        let compiled = meta::Regex::new(source).map_err(|error| match error.syntax_error() {
            Some(error) => error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").into(),
            None => error.to_string(),
        })?;
        Ok(Self { worst_cost: cost::SCAN + compiled.memory_usage() / 64, compiled })
    }

    /// Pays for compiling one that came with the data. `None` if it is not valid.
    pub fn from_data(
        source: &str,
        budget: &Budget,
        compile: impl FnOnce(&str) -> Option<Self>,
    ) -> Result<Option<Self>, String> {
        let ignores_case = source
            .split("(?")
            .skip(1)
            .any(|group| group.split([')', ':', '<']).next().is_some_and(|flags| flags.contains('i')));
        let classes: usize =
            ["[", r"\p", r"\P"].iter().filter(|_| ignores_case).map(|it| source.matches(it).count()).sum();
        budget.spend(SETTING_UP + source.len() * 1000 + classes * FOLDING)?;
        let regex = compile(source);
        let may_be_too_large = if source.contains('{') { COMPILING_TOO_MUCH } else { 0 };
        budget.spend(regex.as_ref().map_or(may_be_too_large, |it| it.compiled.memory_usage() * COMPILING))?;
        Ok(regex)
    }

    /// For one that the config spells out, which is taken to be as fast as such expressions usually are.
    pub fn is_match(&self, text: &str, budget: &Budget) -> Result<bool, String> {
        let is_allowed = budget.allows(text.len().saturating_mul(self.worst_cost));
        budget.spend(cost::LOOKUP + text.len() * cost::SCAN).map(|()| is_allowed && self.compiled.is_match(text))
    }

    /// For one that came with the data.
    pub fn is_match_at_worst(&self, text: &str, budget: &Budget) -> Result<bool, String> {
        budget.spend(text.len().saturating_mul(self.worst_cost))?;
        self.is_match(text, budget)
    }
}
