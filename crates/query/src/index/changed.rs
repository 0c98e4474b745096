//! Which indexes an update can affect, so that the keys of the others need not be worked out.

use bson::RawDocument;

use super::IndexSpec;
use crate::path::split_first;
use crate::{Path, fields};

/// The top-level fields in which two documents may differ: one bit for each class of names.
#[derive(Clone, Copy, Debug)]
pub struct ChangedFields(u64);

fn class(name: &[u8]) -> u64 {
    1 << (name.iter().fold(0u32, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte.into())) % u64::BITS)
}

impl ChangedFields {
    /// Any field may differ.
    pub const ALL: Self = Self(u64::MAX);

    /// Compares the documents' fields in order. From the first place where the names differ, all count as changed.
    pub fn between(old: &RawDocument, new: &RawDocument) -> Self {
        let (mut old, mut new, mut classes) = (fields(old), fields(new), 0);
        loop {
            match (old.next(), new.next()) {
                (Some((name, was)), Some((other, is))) if name == other => {
                    if was.kind() != is.kind() || was.bytes() != is.bytes() {
                        classes |= class(name);
                    }
                }
                (was, is) => {
                    let rest = was.into_iter().chain(is).chain(old).chain(new);
                    return Self(rest.fold(classes, |classes, (name, _)| classes | class(name)));
                }
            }
        }
    }

    /// False only if the two documents have the same keys in the index.
    #[inline]
    pub fn may_affect(self, index: &IndexSpec) -> bool {
        self.0 == u64::MAX || index.reads(|name| self.0 & class(name) != 0)
    }
}

impl IndexSpec {
    /// Whether its keys or its filter depend on a top-level field for which `is_meant` holds.
    #[inline]
    pub fn reads(&self, is_meant: impl Fn(&[u8]) -> bool) -> bool {
        let starts_there = |path: &Path| is_meant(split_first(path.as_bytes()).0);
        self.fields().iter().any(|field| starts_there(&field.path))
            || self.0.filter.as_ref().is_some_and(|filter| filter.condition().mentions(&starts_there))
    }
}
