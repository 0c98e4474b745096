//! Checks on an index's keys, which spare fetching documents.

use std::sync::Arc;

use crate::key::{self, KeyRange};
use crate::{Pattern, Result};

/// Checks what ranges can't say: the later fields of a key, and regular expressions.
#[derive(Clone, Debug, Default)]
pub struct Sieve {
    /// For each field up to the last that is checked.
    pub(super) fields: Vec<Check>,
}

#[derive(Clone, Debug)]
pub(super) struct Check {
    pub descending: bool,
    /// Sorted and disjoint.
    pub ranges: Option<Vec<KeyRange>>,
    /// Text must match them all. The bounds let through no other value that fails one.
    pub patterns: Vec<Arc<Pattern>>,
}

impl Sieve {
    /// Whether every key passes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// Whether `key` is within the bounds. It fails only if a pattern does, and nothing else refuses the key.
    #[inline]
    pub fn passes(&self, key: &[u8]) -> Result<bool> {
        let mut failure = None;
        for (check, _, field) in self.split(key) {
            if check.ranges.as_deref().is_some_and(|ranges| gap_at(ranges, field).is_some()) {
                return Ok(false);
            }
            for pattern in &check.patterns {
                if let Some(text) = key::as_text(field, check.descending)
                    && pattern.is_match(&text).map_err(|error| failure = Some(error)) == Ok(false)
                {
                    return Ok(false);
                }
            }
        }
        failure.map_or(Ok(true), Err)
    }

    /// Keys around `key` of which none passes, if one of its fields is out of range.
    pub fn refused_around(&self, key: &[u8]) -> Option<KeyRange> {
        self.split(key).find_map(|(check, before, field)| {
            let ranges = check.ranges.as_deref()?;
            let next = gap_at(ranges, field)?;
            let start = ranges[..next].last().map_or(&[][..], |range| &range.end);
            let end = ranges.get(next).map_or(&[0xFF][..], |range| &range.start);
            Some(KeyRange { start: [before, start].concat(), end: [before, end].concat() })
        })
    }

    /// Each check, with the part of `key` before its field, and the field.
    #[inline]
    fn split<'a>(&self, key: &'a [u8]) -> impl Iterator<Item = (&Check, &'a [u8], &'a [u8])> {
        let mut end = 0;
        self.fields.iter().map(move |check| {
            let (before, rest) = key.split_at(end);
            let field = key::split_first(rest, check.descending).map_or(rest, |(field, _)| field);
            end += field.len();
            (check, before, field)
        })
    }
}

/// How many of `ranges` lie before `field`, unless one holds it.
#[inline]
pub(super) fn gap_at(ranges: &[KeyRange], field: &[u8]) -> Option<usize> {
    let next = ranges.partition_point(|range| *range.end <= *field);
    ranges.get(next).is_none_or(|range| *field < *range.start).then_some(next)
}
