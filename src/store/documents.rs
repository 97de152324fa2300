//! Values. Each long document is stored once, whoever uses it, and goes when its last use does.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Table;
use super::sql::{Text, Tx, cells, unreadable};
use crate::base::{Document, Error, ErrorKind, Id, Json, Result, even_null};

/// A shorter document stands where it is used. Sharing those too would save some space, but cost throughput.
pub(super) const LONGEST_INLINE: usize = 512;
/// A shorter redacted copy is stored again rather than looked for.
const SHORTEST_COPY_LOOKED_UP: usize = 8 << 10;
/// A transaction that has read or written more should take on no more large values.
const HEAVY: usize = 4 << 20;

/// Where a value is: each of its [parts](Json::parts).
#[derive(Clone, Serialize, Deserialize)]
pub struct Parts(Vec<Part>);

#[derive(Clone, Serialize, Deserialize)]
struct Part {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    at: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    id: Option<Id>,
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    json: Option<Json>,
}

impl Parts {
    pub(super) fn ids(&self) -> impl Iterator<Item = Id> {
        self.0.iter().filter_map(|part| part.id)
    }

    /// The value, if it is one short document.
    pub(super) fn inline(&self) -> Option<&Json> {
        if let [only] = &self.0[..] { only.json.as_ref() } else { None }
    }
}

/// Whether a value is stored as itself, and not as its [`Parts`].
pub(super) fn is_inline(json: &Json) -> bool {
    json.size() <= LONGEST_INLINE && json.documents().nth(1).is_none()
}

/// What one transaction knows of the documents in the store.
#[derive(Default)]
pub(super) struct Documents {
    by_id: HashMap<Id, Arc<Document>>,
    /// By address. Keeping the document keeps that from being used again.
    ids: HashMap<usize, (Id, Arc<Document>)>,
    /// Each holder, and a document that it is known to use.
    uses: BTreeSet<(Id, Id)>,
    /// A value can pass from a run that ends to its parent, so nothing is deleted before the transaction's end.
    dropped: Vec<Id>,
    ended_holders: Vec<Id>,
    /// The last run to add to its history, and the values that stand in that row, by the numbers of their events.
    pub last_inline: (Id, Vec<(u32, Json)>),
    bytes: usize,
    /// Set from the start of an operation that finds the transaction heavy, until its first write.
    pub may_postpone: bool,
}

impl Documents {
    fn add(&mut self, id: Id, document: &Arc<Document>) {
        self.ids.insert(Arc::as_ptr(document).addr(), (id, document.clone()));
        self.by_id.insert(id, document.clone());
    }

    pub fn id_of(&self, document: &Arc<Document>) -> Option<Id> {
        self.ids.get(&Arc::as_ptr(document).addr()).map(|(id, _)| *id)
    }

    /// The number under which the run's history has just taken this short value.
    pub fn event_with(&self, run: Id, json: &Json) -> Option<u32> {
        let (last, values) = &self.last_inline;
        values.iter().find(|(_, it)| *last == run && it.is_same(json)).map(|(number, _)| *number)
    }

    pub fn know_use(&mut self, holder: Id, document: Id) {
        self.uses.insert((holder, document));
    }

    pub fn is_used(&self, holder: Id, document: Id) -> bool {
        self.uses.contains(&(holder, document))
    }

    /// Has it deleted then, if it has lost its last use.
    pub fn check_at_the_end(&mut self, document: Id) {
        self.dropped.push(document);
    }

    pub fn used_by(&self, holder: Id) -> Vec<Id> {
        self.uses.range((holder, Id(i64::MIN))..=(holder, Id::MAX)).map(|(_, document)| *document).collect()
    }
}

impl Tx<'_> {
    /// Whether it has handled so many bytes that more should wait for the next.
    pub fn is_heavy(&self) -> bool {
        self.documents.bytes > HEAVY
    }

    /// `may_postpone` is whether it can be run again in a later transaction.
    pub fn begin_operation(&mut self, may_postpone: bool) {
        self.documents.may_postpone = may_postpone && self.is_heavy();
    }

    /// For an operation that may be about to read large values. A small request can wake a large run.
    pub fn postpone_if_heavy(&self) -> Result<()> {
        if self.documents.may_postpone { Err(Error::new(ErrorKind::Postponed, "the store is busy")) } else { Ok(()) }
    }

    pub(super) fn weigh(&mut self, bytes: usize) {
        self.documents.bytes += bytes;
    }

    /// Stores what is new of a value that is on record, for as long as `holder` is.
    pub(super) fn record(&mut self, holder: Id, json: &Json) -> Result<Parts> {
        for (copy, fingerprint) in json.documents().filter_map(|it| Some((it, it.fingerprint()?))) {
            if copy.text().len() >= SHORTEST_COPY_LOOKED_UP && self.documents.id_of(copy).is_none() {
                let sql = "SELECT document FROM uses WHERE holder = ?1 AND fingerprint = ?2 LIMIT 1";
                self.value(sql, cells![holder, fingerprint])?.into_iter().for_each(|id| self.documents.add(id, copy));
            }
        }
        let parts = self.pack(json, false)?;
        parts.ids().try_for_each(|id| self.add_use(holder, id))?;
        Ok(parts)
    }

    /// Stores the documents that are new. Each then needs a use.
    pub(super) fn pack(&mut self, json: &Json, is_private: bool) -> Result<Parts> {
        let parts = json.parts().into_iter().map(|(keys, document)| {
            let is_long = document.text().len() > LONGEST_INLINE;
            let id = is_long.then(|| self.store(document, is_private)).transpose()?;
            Ok(Part {
                at: keys.into_iter().map(Into::into).collect(),
                id,
                json: (!is_long).then(|| document.clone().into()),
            })
        });
        parts.collect::<Result<_>>().map(Parts)
    }

    fn store(&mut self, document: &Arc<Document>, is_private: bool) -> Result<Id> {
        if let Some(id) = self.documents.id_of(document) {
            return Ok(id);
        }
        let (id, sql) = (self.new_id(), "INSERT INTO documents VALUES (?1, ?2)");
        self.write_row(Table::Documents, sql, cells![id, Text(document.text(), is_private)])?;
        self.take_in(id, document);
        Ok(id)
    }

    fn take_in(&mut self, id: Id, document: &Arc<Document>) {
        self.weigh(document.text().len());
        self.documents.add(id, document);
        self.local.iter_mut().for_each(|local| local.remember(id, document));
    }

    pub(super) fn unpack(&mut self, Parts(parts): &Parts) -> Result<Json> {
        let mut whole: Option<Json> = None;
        for Part { at, id, json } in parts {
            let part = id.map(|id| self.load(id)).transpose()?.map(Json::from).or(json.clone());
            let part = part.ok_or_else(|| unreadable("a part of a value is empty"))?;
            match &mut whole {
                Some(whole) => whole.put(at, part),
                None => whole = Some(part),
            }
        }
        whole.ok_or_else(|| unreadable("a value has no parts"))
    }

    pub(super) fn load(&mut self, id: Id) -> Result<Arc<Document>> {
        if let Some(known) = self.documents.by_id.get(&id) {
            return Ok(known.clone());
        }
        if let Some(known) = self.local.as_ref().and_then(|local| local.document(id)) {
            self.documents.add(id, &known);
            return Ok(known);
        }
        self.postpone_if_heavy()?;
        let json: Option<Json> = self.value("SELECT text FROM documents WHERE id = ?1", cells![id])?;
        let document = json.ok_or_else(|| unreadable(format!("the document {id} is missing")))?.flattened();
        self.take_in(id, &document);
        Ok(document)
    }

    /// Lets go of what a long transaction has loaded so far. Data that was read before must be read again.
    pub fn forget_documents(&mut self) {
        (self.documents.by_id, self.documents.ids, self.documents.uses) = Default::default();
    }

    pub(super) fn add_use(&mut self, holder: Id, document: Id) -> Result<()> {
        if !self.documents.uses.insert((holder, document)) {
            return Ok(());
        }
        let fingerprint = self.documents.by_id.get(&document).and_then(|it| it.fingerprint()).map(String::from);
        let sql = "INSERT INTO uses VALUES (?2, ?1, ?3) ON CONFLICT DO NOTHING";
        self.write_row(Table::Uses, sql, cells![document, holder, fingerprint])
    }

    pub(super) fn drop_use(&mut self, holder: Id, document: Id) -> Result<()> {
        self.documents.uses.remove(&(holder, document));
        self.documents.check_at_the_end(document);
        self.write_row(Table::Uses, "DELETE FROM uses WHERE document = ?1 AND holder = ?2", cells![document, holder])
    }

    /// Drops all uses of a holder that will have no more, and the documents that had no other.
    pub(super) fn end_holder(&mut self, holder: Id) {
        self.documents.ended_holders.push(holder);
    }

    /// The same, but the documents are left to [`Tx::delete_unused_documents`].
    pub(super) fn expire_holder(&mut self, holder: Id) -> Result<()> {
        self.write(Table::Uses, "DELETE FROM uses WHERE holder = ?1", cells![holder])
    }

    /// To be called last.
    pub fn finish(&mut self) -> Result<()> {
        for holder in std::mem::take(&mut self.documents.ended_holders) {
            let sql = "DELETE FROM documents WHERE id IN (SELECT document FROM uses WHERE holder = ?1)
                AND NOT EXISTS (SELECT 1 FROM uses WHERE document = documents.id AND holder <> ?1)";
            self.write(Table::Documents, sql, cells![holder])?;
            self.expire_holder(holder)?;
        }
        std::mem::take(&mut self.documents.dropped).into_iter().try_for_each(|id| self.delete_if_unused(id))
    }

    fn delete_if_unused(&mut self, id: Id) -> Result<()> {
        let sql = "DELETE FROM documents WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM uses WHERE document = ?1)";
        self.write(Table::Documents, sql, cells![id])
    }

    /// Looks at some of the documents between two ids. Returns the id to go on after, if there may be more.
    pub fn delete_unused_documents(&mut self, after: Id, before: Id, limit: u32) -> Result<Option<Id>> {
        let sql = "SELECT id, octet_length(text), EXISTS (SELECT 1 FROM uses WHERE document = documents.id)
            FROM documents WHERE id > ?1 AND id < ?2 ORDER BY id LIMIT ?3";
        let found: Vec<(Id, u64, bool)> =
            self.all(sql, cells![after, before, limit], |row| Ok((row.next()?, row.next()?, row.next()?)))?;
        for (id, bytes, _) in found.iter().filter(|(.., is_used)| !is_used) {
            self.delete_if_unused(*id)?;
            self.weigh(*bytes as usize);
            if self.is_heavy() {
                return Ok(Some(*id));
            }
        }
        Ok(found.last().map(|(id, ..)| *id))
    }
}
