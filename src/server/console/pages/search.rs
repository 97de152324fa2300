//! A list whose search may take more than one request.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use maud::{Markup, html};

use crate::base::{Error, ErrorKind, Id, Result};
use crate::ops::{self, Paging};
use crate::server::console::Fields;
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{Listing, moment, sentence};

const PAGE_LENGTH: usize = 50;
/// How long a list is searched before its page is shown, and how long each further request goes on.
const FIRST_LOOK: Duration = Duration::from_millis(50);
const FURTHER_LOOK: Duration = Duration::from_millis(700);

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

/// Newest first. `recall` reads again those that earlier requests have found, which the address names.
pub fn search<T>(
    listing: &Listing,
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
    let has_next = found.len() > PAGE_LENGTH || (found.len() == PAGE_LENGTH && reached.is_some() && earlier.is_none());
    let (ids, reached) = (found.keys().rev().take(PAGE_LENGTH + 1), reached.filter(|_| !has_next));
    let ids = Vec::from_iter(ids.map(Id::to_string));
    let onward = (earlier.is_some() || reached.is_some()).then(|| {
        let (found, reached) = (ids.join(" "), reached.unwrap_or(end).to_string());
        listing.with(&[("cursor", fields.text("cursor")), ("found", &found), ("reached", &reached)])
    });
    let next = ids.get(PAGE_LENGTH - 1).filter(|_| has_next).cloned();
    Ok(Search {
        items: found.into_values().rev().take(PAGE_LENGTH).collect(),
        next,
        onward,
        reached,
        anew: listing.here(),
    })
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
