//! What is saved of a step's calls and bodies while others are under way, and what a redrive and the step's end make of that.
//!
//! Together it is one JSON object, written a few fields at a time. This is part of the store's format:
//!
//! | Key | Value |
//! |---|---|
//! | `ITEM` | The result of a branch or an item, or the items of its last page |
//! | `ITEM#SERIES#N` | Its round N, after which there was another: `[items, cursor]` |
//! | `ITEM#` | `[SERIES, N]`, if its last page was N |
//! | `ITEM?` | Its `error`, if it has failed and the others go on |
//! | `ITEM^N` | The layers of sensitive values that its body had added when it ended, after the run's event N |
//! | `ITEM!N` | What round N has computed from sensitive values |

use std::sync::Arc;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::digest::digest;
use super::{Derived, Sensitive, variables};
use crate::base::{Json, Node, Time, from_json, is_default};
use crate::lang::{Budget, cost};
use crate::model::{Call, Failure, OnItemFailure, Step};

/// One round of a call that polls or pages. Any other call has only the first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Round {
    /// From 0.
    pub number: u32,
    /// The round with which the step started or was redriven, from which a poll counts.
    #[serde(skip_serializing_if = "is_default")]
    pub first: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub cursor: Option<Cursor>,
}

/// What a page after the first needs of those before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub next: NextPage,
    /// That of the first page. If it moved, so would a window such as the last 24 hours, and items would slip through.
    pub now: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NextPage {
    Url(String),
    /// Each name, and the values that it has in place of its usual ones.
    Query(Vec<(String, Vec<String>)>),
}

/// A call that has succeeded.
#[derive(Clone)]
pub enum Answer {
    /// `None` if it is empty. For the last page, that page's items.
    Last(Option<Json>),
    /// There is to be another round. A poll has neither items nor a cursor.
    Again { items: Option<Json>, cursor: Option<Cursor> },
}

impl Answer {
    pub fn value(&self) -> Option<&Json> {
        let (Self::Last(value) | Self::Again { items: value, .. }) = self;
        value.as_ref()
    }
}

/// Pages count only for the list that they were read from, which a newer definition may have changed.
pub(super) fn series(call: &Call) -> String {
    let Some(pages) = call.pages() else { return String::new() };
    let listing = Json::of(&(&call.url, &call.query, &call.input, &pages.items, &pages.query));
    let listing = listing.text();
    format!("{:08x}", digest(&Vec::from_iter([&*listing].into_iter().chain(call.connection.as_deref()))) as u32)
}

/// A result as it is stored, and as [`Data::results`](super::Data::results) has it.
pub fn result_field(key: &str, result: &str) -> String {
    format!("{}:{result}", serde_json::Value::from(key))
}

/// All that is to be saved of one round.
pub fn round_fields(step: &Step, item: u32, round: u32, answer: &Answer, derived: Option<&Json>) -> String {
    let (name, series) = (step.item_name(item), step.call(item).map(series).unwrap_or_default());
    let value = answer.value().map_or("null".into(), Json::text);
    let mut fields = match answer {
        Answer::Last(_) => result_field(&name, &value),
        Answer::Again { cursor, .. } => {
            result_field(&format!("{name}#{series}#{round}"), &format!("[{value},{}]", Json::of(cursor).text()))
        }
    };
    let mut add = |key: String, value: &Json| fields.extend([",", &result_field(&key, &value.text())]);
    if matches!(answer, Answer::Last(_)) && !series.is_empty() {
        add(format!("{name}#"), &Json::of(&(&series, round)));
    }
    derived.into_iter().for_each(|derived| add(format!("{name}!{round}"), derived));
    fields
}

/// The same for a round that has failed for good.
pub(super) fn failure_fields(step: &Step, item: u32, round: u32, failure: Failure, derived: Option<&Json>) -> String {
    let (name, step) = (step.item_name(item), failure.step.clone().or_else(|| Some(step.name.to_string())));
    let error = result_field(&format!("{name}?"), &variables::error(&Failure { step, ..failure }).text());
    let derived = derived.map(|derived| format!(",{}", result_field(&format!("{name}!{round}"), &derived.text())));
    error + &derived.unwrap_or_default()
}

pub(super) fn learnt_field(step: &Step, item: u32, event: u32, layers: &[Json]) -> String {
    let layers: Vec<_> = layers.iter().map(Json::text).collect();
    result_field(&format!("{}^{event}", step.item_name(item)), &format!("[{}]", layers.join(",")))
}

/// One branch's part of the result of a `parallel` step.
pub fn result_of_branch<'a>(step: &Step, result: Node<'a>, branch: &str) -> Option<Node<'a>> {
    let is_its = |entry: &Node| entry.get("item").and_then(Node::as_str).is_some_and(|name| name == branch);
    match step.on_item_failure {
        OnItemFailure::Stop => result.get(branch),
        OnItemFailure::Continue => result.get("succeeded")?.items().find(is_its)?.get("result"),
    }
}

pub(super) struct Saved {
    fields: Json,
    /// False only if it has no `ITEM#`, which spares most maps a look for that of each item.
    may_have_pages: bool,
}

impl Saved {
    pub fn read(rows: Option<&[Arc<str>]>, budget: &Budget) -> Result<Self, String> {
        let rows = rows.unwrap_or_default();
        if !budget.allows(rows.iter().map(|fields| fields.len()).sum::<usize>() * 16 * cost::SCAN) {
            return Err("the results are too large for a trial".into());
        }
        let text = format!("{{{}}}", rows.join(","));
        let may_have_pages = memmem::find(text.as_bytes(), b"#\":").is_some();
        Ok(Self { fields: Json::from_text(text)?, may_have_pages })
    }

    pub fn is_empty(&self) -> bool {
        self.fields.node().count() == Some(0)
    }

    fn rounds<'a>(&'a self, name: &str, series: &str) -> impl Iterator<Item = Node<'a>> + use<'a> {
        let prefix = format!("{name}#{series}#");
        (0u32..).map_while(move |round| self.fields.node().get(&format!("{prefix}{round}")))
    }

    /// The items of each of its pages, if it has ended and has any.
    fn pages(&self, name: &str) -> Option<impl Iterator<Item = Node<'_>>> {
        if !self.may_have_pages {
            return None;
        }
        let (series, last): (String, usize) =
            from_json(&self.fields.node().get(&format!("{name}#"))?.to_string()).ok()?;
        Some(
            self.rounds(name, &series).take(last).filter_map(|round| round.item(0)).chain(self.fields.node().get(name)),
        )
    }

    /// The bytes of its result, if it has ended.
    pub fn size_of(&self, name: &str) -> Option<usize> {
        let last = self.fields.node().get(name)?;
        Some(self.pages(name).map_or(last.size(), |pages| pages.map(Node::size).sum()))
    }

    pub fn error_of(&self, name: &str) -> Option<Node<'_>> {
        self.fields.node().get(&format!("{name}?"))
    }

    /// For a call that has not ended: the round to go on with, and the bytes of its pages so far.
    pub fn next_round(&self, name: &str, call: &Call) -> Result<(Round, usize), String> {
        let rounds: Vec<Node> = call.repeat.iter().flat_map(|_| self.rounds(name, &series(call))).collect();
        let cursor = rounds.last().and_then(|last| last.item(1)).map(|cursor| from_json(&cursor.to_string()));
        let bytes = rounds.iter().filter(|_| call.pages().is_some()).filter_map(|round| round.item(0)).map(Node::size);
        let number = rounds.len() as u32;
        Ok((Round { number, first: number, cursor: cursor.transpose()?.flatten() }, bytes.sum()))
    }

    /// Adds an item's result to JSON that is being written. That of one which has not ended is its pages so far, or null.
    pub fn write(&self, step: &Step, item: u32, out: &mut String) {
        let name = &step.item_name(item);
        match (self.pages(name), self.fields.node().get(name), step.call(item).filter(|call| call.pages().is_some())) {
            (Some(pages), ..) => out.push_str(&Json::array(pages.flat_map(Node::items)).text()),
            (None, Some(result), _) => result.write(out),
            (None, None, Some(call)) => {
                let pages = self.rounds(name, &series(call)).filter_map(|round| round.item(0));
                out.push_str(&Json::array(pages.flat_map(Node::items)).text());
            }
            (None, None, None) => out.push_str("null"),
        }
    }

    pub fn add_learnt_to(&self, sensitive: &mut Sensitive, budget: &Budget) -> Result<(), String> {
        let learnt: Vec<Node> =
            self.fields.node().fields().filter(|(key, _)| key.contains('^')).map(|(_, it)| it).collect();
        if learnt.is_empty() {
            return Ok(());
        }
        let bytes = learnt.iter().map(|layers| layers.size()).sum();
        sensitive.change(bytes, budget, |draft| learnt.iter().for_each(|it| draft.absorb_stored(&it.to_string())))
    }

    pub fn add_derived_to(&self, derived: &Derived) -> Result<(), String> {
        self.fields
            .node()
            .fields()
            .filter(|(key, _)| key.contains('!'))
            .try_for_each(|(_, it)| derived.add_json(&it.to_string()))
    }
}
