//! What one run has taken in that must stay out of its records, and how that grows.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::data::data_of;
use super::known::{CONFINED, Known, Layer, RESULT, SECRET, Summary, is_telling};
use super::spellings::SHORTEST_PART;
use crate::base::{Document, Json, from_json, number};
use crate::lang::{Budget, Marks};

/// What it costs to read a byte of a layer and to make it ready for searching.
const PREPARING: usize = 400;
/// What it costs to take a byte into a draft.
const DRAFTING: usize = 50;
/// Every change counts as this long at least, so that most runs have one layer.
const SHORTEST_CHANGE: usize = 1024;
/// A pool is added to on the writer and read by every frame, so its layers are small and few.
const LONGEST_POOLED: usize = 32 << 10;
const MOST_POOLED: usize = 32;

/// Layers, oldest first, each a document that is read only when it is needed. A change adds one, which takes in those
/// that are not much larger. So a value is stored and prepared again only a few times, however long the run.
#[derive(Clone, Default)]
pub struct Sensitive {
    pub layers: Vec<Arc<Document>>,
    /// How many are those of the frame around it. They are never taken in, so a body hands back only what is new.
    pub shared: usize,
}

/// A change that is being worked out.
pub struct Draft {
    before: Known,
    /// Only the marks that are new.
    added: BTreeMap<Box<str>, Marks>,
    summary: Summary,
}

impl Sensitive {
    pub fn of(layers: Vec<Arc<Document>>) -> Self {
        Self { layers, shared: 0 }
    }

    /// For a frame inside the one that has these.
    pub fn shared(&self) -> Self {
        Self { layers: self.layers.clone(), shared: self.layers.len() }
    }

    pub fn own_layers(&self) -> &[Arc<Document>] {
        &self.layers[self.shared..]
    }

    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    pub fn size(&self) -> usize {
        self.layers.iter().map(|layer| layer.text().len()).sum()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.layers.len() == other.layers.len() && self.layers_beyond(other).is_empty()
    }

    /// Its layers from the first that `other` does not share.
    pub fn layers_beyond(&self, other: &Self) -> &[Arc<Document>] {
        &self.layers
            [self.layers.iter().zip(&other.layers).take_while(|(ours, theirs)| Arc::ptr_eq(ours, theirs)).count()..]
    }

    /// `None` if it is empty, or if a trial has no room for it.
    pub fn known(&self, budget: &Budget) -> Option<Known> {
        let layers = self.layers.iter().map(|document| {
            document.derived().or_else(|| {
                let keep = || document.keep_derived(Arc::new(read(document).prepared()));
                budget.allows(document.text().len() * PREPARING).then(keep)
            })
        });
        layers.collect::<Option<_>>().map(Known).filter(|_| !self.is_empty())
    }

    /// `bytes` is the size of what `change` reads.
    pub fn change(&mut self, bytes: usize, budget: &Budget, change: impl FnOnce(&mut Draft)) -> Result<(), String> {
        let before = self.known(budget).unwrap_or_default();
        let ordinary = before.summary().map_or(0, |summary| summary.ordinary.len());
        if !budget.allows((bytes + ordinary * SHORTEST_PART) * DRAFTING) {
            return Ok(());
        }
        let mut draft =
            Draft { summary: before.summary().cloned().unwrap_or_default(), added: BTreeMap::new(), before };
        change(&mut draft);
        if draft.added.is_empty() && draft.before.summary().is_none_or(|it| it.ordinary == draft.summary.ordinary) {
            return Ok(());
        }
        if draft.summary.bytes > budget.max_bytes {
            let limit = budget.max_bytes;
            return Err(format!(
                "the run's sensitive values come to more than {limit} bytes (limits.max_payload_bytes)"
            ));
        }
        self.add_layer(draft, budget);
        Ok(())
    }

    /// Adds another frame's layer to a set that serves only to redact, and that forgets its oldest.
    pub fn pool(&mut self, layer: &Arc<Document>) {
        let (mut size, mut kept) = (layer.text().len(), self.layers.len());
        while let Some(older) = self.layers[..kept].last().map(|it| it.text().len())
            && older <= 2 * size.max(SHORTEST_CHANGE)
            && older + size <= LONGEST_POOLED
        {
            (size, kept) = (size + older, kept - 1);
        }
        let merged = (kept < self.layers.len()).then(|| {
            let mut values = BTreeMap::<_, Marks>::new();
            for (value, marks) in self.layers[kept..].iter().chain([layer]).flat_map(|it| read(it).values) {
                *values.entry(value).or_default() |= marks;
            }
            Json::of(&Layer::new(values.into_iter().collect(), Summary::default())).flattened()
        });
        self.layers.splice(kept.., [merged.unwrap_or_else(|| layer.clone())]);
        self.layers.drain(..self.layers.len().saturating_sub(MOST_POOLED));
    }

    /// Both, to redact by.
    pub fn with(&self, pool: &Self) -> Cow<'_, Self> {
        if pool.is_empty() {
            Cow::Borrowed(self)
        } else {
            Cow::Owned(Self::of([&pool.layers[..], &self.layers].concat()))
        }
    }

    fn add_layer(&mut self, Draft { before, mut added, summary }: Draft, budget: &Budget) {
        let mut size: usize = added.keys().chain(&summary.ordinary).map(|value| value.len() + 8).sum();
        let mut kept = self.layers.len();
        while let Some(older) =
            self.layers[self.shared..kept].last().filter(|it| it.text().len() <= 2 * size.max(SHORTEST_CHANGE))
        {
            size += older.text().len();
            kept -= 1;
        }
        if !budget.allows(size * DRAFTING) {
            return;
        }
        for (value, marks) in before.0[kept..].iter().flat_map(|layer| &layer.values) {
            *added.entry(value.clone()).or_default() |= marks;
        }
        let layer = Layer::new(added.into_iter().collect(), summary);
        let document = Json::of(&layer).flattened();
        if budget.allows(document.text().len() * PREPARING) {
            document.keep_derived(Arc::new(layer.prepared()));
        }
        self.layers.splice(kept.., [document]);
    }
}

fn read(layer: &Document) -> Layer {
    from_json(layer.text()).expect("a run's sensitive values are as stored")
}

/// Calls `found` with each string and number of the values.
fn visit(holders: &[&Json], mut found: impl FnMut(&str)) {
    // A field that a put has replaced is still in its document, so each value is made one document first.
    for holder in holders.iter().map(|holder| holder.flattened()) {
        holder.scalars().for_each(|scalar| found(&scalar.text));
    }
}

impl Draft {
    pub(super) fn mark(&mut self, value: &str, marks: Marks) {
        let known = self.before.marks(value);
        if marks & !known == 0 {
            return;
        }
        if let Some(added) = self.added.get_mut(value) {
            *added |= marks;
        } else {
            self.added.insert(value.into(), marks);
            self.summary.bytes += if known == 0 { value.len() + 1 } else { 0 };
        }
    }

    fn add_host(&mut self, host: &str) -> Marks {
        if !self.summary.hosts.iter().any(|known| known == host) {
            self.summary.hosts.push(host.into());
        }
        self.summary.mark_of(host)
    }

    /// `layers` is a JSON array of them. They are not made ready for searching.
    pub fn absorb_stored(&mut self, layers: &str) {
        let layers: Vec<Layer> = from_json(layers).expect("a body's sensitive values are as stored");
        self.absorb(&Known(layers.into_iter().map(Arc::new).collect()));
    }

    pub fn absorb(&mut self, other: &Known) {
        for layer in &other.0 {
            let hosts: Vec<(Marks, Marks)> =
                layer.summary.hosts.iter().map(|host| (layer.summary.mark_of(host), self.add_host(host))).collect();
            for (value, marks) in &layer.values {
                let givers = hosts.iter().filter(|(theirs, _)| marks & theirs != 0);
                self.mark(value, givers.fold(marks & (RESULT | SECRET | CONFINED), |all, (_, ours)| all | ours));
            }
        }
        self.summary.ordinary.extend(other.summary().into_iter().flat_map(|it| it.ordinary.iter().cloned()));
    }

    /// Numbers count as text too, since a template can make text of them.
    pub fn learn(&mut self, result: &Json, host: Option<&str>) {
        let marks = RESULT | host.map_or(0, |host| self.add_host(host));
        for (value, is_number) in data_of(&result.flattened()) {
            self.mark(&value, marks);
            if is_number {
                self.mark(&number::canonical(&value), marks);
            }
        }
    }

    /// Notes that the host has given those of these values that are sensitive.
    pub fn credit(&mut self, given: &Json, host: &str) {
        let mark = self.add_host(host);
        for (value, _) in data_of(&given.flattened()) {
            if self.added.contains_key(&*value) || self.before.marks(&value) != 0 {
                self.mark(&value, mark);
            }
        }
    }

    pub(super) fn learn_secret(&mut self, secret: &str) {
        self.mark(secret, SECRET);
    }

    /// For a result that was learnt. What is in `known` is left free: a backend that repeats an order's id does not
    /// make that its secret.
    pub fn confine(&mut self, result: &Json, known: &[&Json]) {
        let result = result.flattened();
        let mut given: BTreeSet<Cow<str>> = data_of(&result).map(|(it, _)| it).filter(|it| !it.is_empty()).collect();
        visit(known, |value| drop(given.take(value)));
        for value in given {
            if is_telling(&value) {
                self.mark(&value, CONFINED);
            } else {
                self.summary.ordinary.insert(value.into());
            }
        }
    }

    /// Frees each ordinary value that is in none of `holders`, since it would be chance if it turned up again.
    pub fn free_those_outside(&mut self, holders: &[&Json]) {
        let mut loose = std::mem::take(&mut self.summary.ordinary);
        visit(holders, |value| self.summary.ordinary.extend(loose.take(value)));
    }
}
