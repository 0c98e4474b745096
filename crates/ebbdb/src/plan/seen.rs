//! Remembers which documents a scan has met, within a memory budget.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::held::Held;

/// A set of primary keys. None is a prefix of another, so they lie end to end with no lengths.
pub(super) struct Seen {
    hasher: DefaultHashBuilder,
    /// Part of each key's hash, and where the key starts.
    table: HashTable<(u32, u32)>,
    keys: Vec<u8>,
    budget_bytes: usize,
    held: Held,
}

impl Seen {
    pub fn new(memory_budget: usize) -> Self {
        // While the table or the keys double, the old ones exist too.
        let budget_bytes = (memory_budget / 3).min(u32::MAX as usize);
        Self {
            hasher: DefaultHashBuilder::default(),
            table: HashTable::new(),
            keys: Vec::new(),
            budget_bytes,
            held: Held::new(0),
        }
    }

    /// Adds `key`, and says whether it is new. Once the set is full, it can't tell for a key that it lacks.
    pub fn insert(&mut self, key: &[u8]) -> Option<bool> {
        let widen = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let hash = self.hasher.hash_one(key) as u32;
        let is_key = |&(other, start): &(u32, u32)| other == hash && self.keys[start as usize..].starts_with(key);
        if self.table.find(widen(hash), is_key).is_some() {
            return Some(false);
        }
        if self.keys.len() + self.table.allocation_size() >= self.budget_bytes {
            return None;
        }
        self.table.insert_unique(widen(hash), (hash, self.keys.len() as u32), |&(hash, _)| widen(hash));
        self.keys.extend_from_slice(key);
        self.held = Held::new(self.keys.capacity() + self.table.allocation_size());
        Some(true)
    }
}
