//! Lists: their rows and their addresses.

use maud::{Markup, html};

use super::{empty, hidden};
use crate::server::console::{Fields, address};

/// Each row needs an id. The script keeps the rows in their places while someone is using them.
pub fn table(headings: &[&str], rows: Markup) -> Markup {
    html! { table { thead { tr { @for heading in headings { th scope="col" { (heading) } } } } tbody data-rows { (rows) } } }
}

/// Likewise.
pub fn rows(rows: impl IntoIterator<Item = Markup>, otherwise: &str) -> Markup {
    let rows = Vec::from_iter(rows);
    html! { @if rows.is_empty() { (empty(otherwise)) } @else { ul.rows data-rows { @for row in rows { (row) } } } }
}

/// Each is an address, a label, and whether it is this page.
pub fn tabs<'a>(name: &str, tabs: impl IntoIterator<Item = (String, &'a str, bool)>) -> Markup {
    html! {
        nav.tabs aria-label=(name) {
            @for (address, label, is_current) in tabs { a href=(address) aria-current=[is_current.then_some("true")] { (label) } }
        }
    }
}

/// A list's address: its path, and those of its filters that are set.
pub struct Listing<'a> {
    path: &'a str,
    filters: Vec<(&'a str, &'a str)>,
    cursor: &'a str,
}

impl<'a> Listing<'a> {
    pub fn new(path: &'a str, fields: &'a Fields, names: &[&str]) -> Self {
        let filters = fields.pairs().filter(|(name, value)| names.contains(name) && !value.is_empty()).collect();
        Self { path, filters, cursor: fields.text("cursor") }
    }

    pub fn is_filtered(&self) -> bool {
        !self.filters.is_empty()
    }

    pub fn is_first(&self) -> bool {
        self.cursor.is_empty()
    }

    /// `text` is for a list that has nothing at all.
    pub fn none<'t>(&self, text: &'t str) -> &'t str {
        if self.is_first() { text } else { "There are no more." }
    }

    /// An empty value leaves its filter out.
    pub fn with(&self, changes: &[(&str, &str)]) -> String {
        let others = self.filters.iter().filter(|(name, _)| changes.iter().all(|change| change.0 != *name));
        address(self.path, &Vec::from_iter(others.chain(changes).copied()))
    }

    pub fn here(&self) -> String {
        self.with(&[("cursor", self.cursor)])
    }

    /// For a form that is to have these of the filters.
    pub fn as_fields(&self, is_wanted: impl Fn(&str) -> bool) -> Markup {
        html! { @for (name, value) in self.filters.iter().filter(|(name, _)| is_wanted(name)) { (hidden(name, value)) } }
    }

    /// Links that set the filter `status`.
    pub fn status_tabs(&self, words: &[&'static str]) -> Vec<(String, &'static str, bool)> {
        let current = self.filters.iter().find(|(name, _)| *name == "status").map_or("", |(_, value)| value);
        let choices = [("", "all")].into_iter().chain(words.iter().map(|word| (*word, *word)));
        Vec::from_iter(choices.map(|(value, label)| (self.with(&[("status", value)]), label, value == current)))
    }

    pub fn pager(&self, next: Option<&str>) -> Markup {
        self.pager_with(next, html! {})
    }

    pub fn pager_with(&self, next: Option<&str>, more: Markup) -> Markup {
        html! {
            @if !self.is_first() || next.is_some() {
                nav.pager aria-label="Pages" {
                    @if !self.is_first() { a.button href=(self.with(&[])) { "First page" } }
                    @if let Some(next) = next { a.button rel="next" href=(self.with(&[("cursor", next)])) { "Next page" } }
                    (more)
                }
            }
        }
    }
}
