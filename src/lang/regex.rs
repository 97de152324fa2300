//! Regular expressions whose work is counted.

use regex_automata::meta;

use super::Budget;
use super::budget::cost;

/// Compiling takes about this long for each byte that it makes.
const COMPILING: usize = 40;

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

    pub fn cost_of_compiling(&self) -> usize {
        self.compiled.memory_usage() * COMPILING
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
