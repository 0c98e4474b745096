//! What an index has met in documents, and its keys do not tell. It only ever grows.

use ebbdb_query::{Forms, Keys};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shapes {
    /// Bit `i` says that the path of field `i` has met an array.
    pub array_fields: u32,
    /// These two are the [`Forms`].
    pub numbers: u64,
    pub orders: u64,
}

impl Shapes {
    #[inline]
    pub fn of(keys: &Keys) -> Self {
        let Forms { numbers, orders } = keys.forms();
        Self { array_fields: keys.array_fields(), numbers, orders }
    }

    #[inline]
    pub fn absorb(&mut self, other: Self) {
        self.array_fields |= other.array_fields;
        self.numbers |= other.numbers;
        self.orders |= other.orders;
    }

    #[inline]
    pub fn includes(self, mut other: Self) -> bool {
        other.absorb(self);
        other == self
    }
}
