//! OpenAPI documents and JSON Schemas. They are large, so each is kept once, and only what is asked for is read.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::matching::Routes;
use crate::base::{Json, JsonType, Node, suggestion};
use crate::model::tidy_path;

/// A longer chain of references is a circle.
const MOST_HOPS: usize = 32;

/// Those that a tree names, by path, each with the reason if it cannot be used.
pub type Documents = BTreeMap<String, Result<Arc<Document>, String>>;

pub struct Document {
    pub hash: [u8; 32],
    pub json: Json,
    routes: OnceLock<Routes>,
}

/// `FILE#POINTER` as its two parts.
pub fn split_pointer(reference: &str) -> (String, &str) {
    let (file, pointer) = reference.trim().split_once('#').unwrap_or((reference.trim(), ""));
    (tidy_path(file), pointer)
}

impl Document {
    /// `parse` is called only if no tree has these bytes already, in the same format.
    pub fn shared(
        (bytes, is_json): (&[u8], bool),
        parse: impl FnOnce() -> Result<Json, String>,
    ) -> Result<Arc<Self>, String> {
        static KEPT: LazyLock<Mutex<HashMap<[u8; 32], Weak<Document>>>> = LazyLock::new(Mutex::default);
        let hash = Sha256::new().chain_update([u8::from(is_json)]).chain_update(bytes).finalize().into();
        if let Some(known) = KEPT.lock().get(&hash).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let document = Arc::new(Self { hash, json: parse()?, routes: OnceLock::new() });
        let mut kept = KEPT.lock();
        kept.retain(|_, it| it.strong_count() > 0);
        kept.insert(hash, Arc::downgrade(&document));
        Ok(document)
    }

    /// Why it cannot describe a connection, as the end of a sentence about it.
    pub fn unfit_as_api(&self) -> Option<&'static str> {
        let root = self.json.node();
        match root.get("openapi") {
            None if root.get("swagger").is_some() => Some("is Swagger 2.0; convert it to OpenAPI 3.0 or 3.1"),
            Some(version) if version.as_text().starts_with('3') => {
                root.get("paths").is_none_or(|it| it.fields().next().is_none()).then_some("lists no paths")
            }
            _ => Some("is not an OpenAPI 3.0 or 3.1 document, since it has no such version under \"openapi\""),
        }
    }

    pub(super) fn routes(&self) -> &Routes {
        self.routes.get_or_init(|| Routes::of(&self.json))
    }

    /// The one that a pointer names. If that ends in `*`, all whose last keys start so.
    pub fn schemas_at(&self, pointer: &str) -> Result<Vec<Node<'_>>, String> {
        let (above, last) = pointer.rsplit_once('/').unwrap_or_default();
        let siblings = || self.json.node().at_pointer(above).into_iter().flat_map(Node::fields);
        let found = match last.strip_suffix('*') {
            Some(start) => siblings().filter(|(name, _)| name.starts_with(start)).map(|(_, it)| it).collect(),
            None => Vec::from_iter(self.json.node().at_pointer(pointer)),
        };
        if found.is_empty() {
            let names = Vec::from_iter(siblings().map(|(name, _)| name));
            return Err(format!("has nothing at #{pointer}{}", suggestion(last, names.iter().map(|it| &**it))));
        }
        match found.iter().all(|it| it.is(JsonType::Object) || it.is(JsonType::Boolean)) {
            true if pointer.is_empty() && self.json.node().get("openapi").is_some() => {
                Err("is an OpenAPI document; point into it, as with #/components/schemas/NAME".into())
            }
            true => Ok(found),
            false => Err(format!("has no schema at #{pointer}")),
        }
    }

    /// The keys that lead to one of its nodes, if the address is that of one.
    pub fn keys_to(&self, address: usize) -> Option<Vec<String>> {
        let (mut node, mut keys) = (Some(self.json.node()).filter(|it| it.addresses().contains(&address))?, Vec::new());
        while node.addresses().start != address {
            let items = node.items().enumerate().map(|(at, item)| (at.to_string().into(), item));
            let (key, inner) = node.fields().chain(items).find(|(_, it)| it.addresses().contains(&address))?;
            keys.push(key.into_owned());
            node = inner;
        }
        Some(keys)
    }
}

/// What a `$ref` names. `None` for anything in another file or on the network, which is never read.
pub(super) fn target<'a>(root: &'a Json, reference: Node) -> Option<Node<'a>> {
    root.node().at_pointer(reference.as_str()?.strip_prefix('#')?)
}

/// The node, or what it refers to.
pub(super) fn follow<'a>(root: &'a Json, mut node: Node<'a>) -> Option<Node<'a>> {
    for _ in 0..MOST_HOPS {
        let Some(reference) = node.get("$ref") else { return Some(node) };
        node = target(root, reference)?;
    }
    None
}
