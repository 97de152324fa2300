//! Lists: their rows, their addresses, and searches that take more than one request.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use maud::{Markup, html};

use super::{empty, hidden, moment, sentence};
use crate::base::{Error, ErrorKind, Id, Result};
use crate::ops::{self, Paging};
use crate::server::console::layout::{Page, Section};
use crate::server::console::{Fields, address};

const PAGE_LENGTH: usize = 50;
/// How long a list is searched before its page is shown, and how long each further request goes on.
const FIRST_LOOK: Duration = Duration::from_millis(50);
const FURTHER_LOOK: Duration = Duration::from_millis(700);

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

/// A page of a list that may have to be searched.
pub struct Search<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
    /// If one request was not enough: the address that has what is found so far, and goes on from there.
    onward: Option<String>,
    /// Set while it goes on.
    reached: Option<Id>,
    /// The address at which it has begun.
    anew: String,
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

    /// Newest first. `recall` reads again those that earlier requests have found, which the address names.
    pub fn search<T>(
        &self,
        fields: &Fields,
        id_of: impl Fn(&T) -> Id,
        find: impl Fn(&Paging) -> Result<ops::Page<T>>,
        recall: impl Fn(&[Id]) -> Result<Vec<T>>,
    ) -> Result<Search<T>> {
        let mut found = BTreeMap::new();
        let look = |found: &mut BTreeMap<Id, T>, cursor: Option<String>, limit: usize, deadline| -> Result<_> {
            let page = find(&Paging { limit: Some(limit as u32), cursor, deadline: Some(deadline) })?;
            found.extend(page.items.into_iter().map(|item| (id_of(&item), item)));
            Ok(page.next.and_then(|cursor| cursor.parse::<Id>().ok()))
        };
        let (end, earlier, mut reached) = (Id::default(), fields.optional::<Id>("reached")?, None);
        // Once a search is over, this still finds what has come since.
        if earlier.is_none_or(|earlier| earlier == end) {
            reached = look(&mut found, fields.optional("cursor")?, PAGE_LENGTH, Instant::now() + FIRST_LOOK)?;
        }
        if let Some(earlier) = earlier {
            let known = Vec::from_iter(fields.words("found")?.into_iter().take(PAGE_LENGTH + 1));
            found.extend(recall(&known)?.into_iter().map(|item| (id_of(&item), item)));
            reached = Some(earlier).filter(|earlier| *earlier != end);
            let deadline = Instant::now() + FURTHER_LOOK;
            while let Some(cursor) = reached.filter(|_| found.len() <= PAGE_LENGTH && Instant::now() < deadline) {
                let wanted = PAGE_LENGTH + 1 - found.len();
                reached = look(&mut found, Some(cursor.to_string()), wanted, deadline)?;
            }
        }
        // One more than a page holds shows that there is another.
        let has_next =
            found.len() > PAGE_LENGTH || (found.len() == PAGE_LENGTH && reached.is_some() && earlier.is_none());
        let (ids, reached) = (found.keys().rev().take(PAGE_LENGTH + 1), reached.filter(|_| !has_next));
        let ids = Vec::from_iter(ids.map(Id::to_string));
        let onward = (earlier.is_some() || reached.is_some()).then(|| {
            let (found, reached) = (ids.join(" "), reached.unwrap_or(end).to_string());
            self.with(&[("cursor", self.cursor), ("found", &found), ("reached", &reached)])
        });
        let next = ids.get(PAGE_LENGTH - 1).filter(|_| has_next).cloned();
        Ok(Search {
            items: found.into_values().rev().take(PAGE_LENGTH).collect(),
            next,
            onward,
            reached,
            anew: self.here(),
        })
    }
}

impl<T> Search<T> {
    /// Whether it has searched all, and found nothing.
    pub fn is_in_vain(&self) -> bool {
        self.items.is_empty() && self.reached.is_none()
    }

    pub fn progress(&self) -> Markup {
        html! {
            @if let Some((reached, onward)) = self.reached.zip(self.onward.as_ref()) {
                p.empty #searching {
                    "Searched back to " (moment(reached.time())) ", and there is more. " a href=(onward) { "Search further" }
                }
            } @else if self.onward.is_some() {
                p.empty #searched {
                    "This follows what was found, and what is new. For older ones that have changed since, "
                    a href=(self.anew) { "search again" } "."
                }
            }
        }
    }

    /// The script goes on with the search by following the page.
    pub fn lead(&self, mut page: Page) -> Page {
        page.is_unfinished = self.reached.is_some();
        self.onward.iter().fold(page, |page, onward| page.following(onward))
    }
}

/// The page of a list whose filters cannot be used, with its form as it was filled in.
pub fn unfit_filter(error: Error, section: Section, title: &str, form: Markup) -> Result<Page> {
    if !matches!(error.kind, ErrorKind::Invalid | ErrorKind::NotFound) {
        return Err(error);
    }
    let body = html! { (form) p.callout.bad role="alert" { (sentence(&error.message)) } };
    Ok(Page::new(section, title, body).still().failing(&error))
}
