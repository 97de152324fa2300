//! What one check has worked out already. Many workflows ask the same of a document.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::Hash;

pub struct Memo<K, V>(RefCell<HashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn get_or(&self, key: K, work_out: impl FnOnce() -> V) -> V {
        if let Some(known) = self.0.borrow().get(&key) {
            return known.clone();
        }
        let value = work_out();
        self.0.borrow_mut().insert(key, value.clone());
        value
    }
}

impl<K: Eq + Hash + Clone, V: Clone + Default> Memo<K, V> {
    /// For work that can lead back to its own key, where it then finds the default.
    pub fn get_or_break_circle(&self, key: K, work_out: impl FnOnce() -> V) -> V {
        self.get_or(key.clone(), || {
            self.0.borrow_mut().insert(key, V::default());
            work_out()
        })
    }
}
