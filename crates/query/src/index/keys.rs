//! A document's entries in an index.

use bson::{RawDocument, RawDocumentBuf};

use super::{Forms, IndexSpec};
use crate::key_pattern::{Reached, for_each_key};
use crate::{Builder, KeyField, Kind, Result, Value, fail, key};

/// The most that one document's keys in one index may take.
const MAX_BYTES: usize = 64 * 1024 * 1024;

/// The distinct keys of one document, sorted. Reuse it to avoid allocating.
#[derive(Clone, Debug, Default)]
pub struct Keys {
    bytes: Vec<u8>,
    spans: Vec<(u32, u32)>,
    array_fields: u32,
    forms: Forms,
}

impl Keys {
    /// The keys, in order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        self.spans.iter().map(|&span| slice(&self.bytes, span))
    }

    /// How many there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether the index leaves the document out.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// Bit `i` says that the path of field `i` met an array.
    #[inline]
    pub fn array_fields(&self) -> u32 {
        self.array_fields
    }

    /// What the keys do not tell of the document.
    #[inline]
    pub fn forms(&self) -> Forms {
        self.forms
    }

    /// Removes them all.
    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
        (self.array_fields, self.forms) = Default::default();
    }
}

#[inline]
fn slice(bytes: &[u8], (start, end): (u32, u32)) -> &[u8] {
    &bytes[start as usize..end as usize]
}

impl IndexSpec {
    /// Replaces `keys` with those of `document`: none if the index leaves it out. Fails on parallel arrays, on a path
    /// part that is both a position and a name, and past 64 MiB.
    pub fn keys(&self, document: &RawDocument, keys: &mut Keys) -> Result<()> {
        keys.clear();
        let Keys { bytes, spans, array_fields, forms } = keys;
        *array_fields = self.for_each_row(document, |row| {
            let start = bytes.len();
            forms.note(self.fields(), row);
            self.push_row(bytes, row);
            if bytes.len() > MAX_BYTES {
                fail!(KeyTooLong, "the document's keys in the index {} exceed the limit of 64 MiB", self.name());
            }
            spans.push((start as u32, bytes.len() as u32));
            Ok(())
        })?;
        if spans.len() > 1 {
            spans.sort_unstable_by_key(|&span| slice(bytes, span));
            spans.dedup_by_key(|span| slice(bytes, *span));
        }
        Ok(())
    }

    /// The values from which `document` got `key`, by path: the `keyValue` of a duplicate-key error.
    pub fn key_value(&self, document: &RawDocument, key: &[u8]) -> RawDocumentBuf {
        let (mut found, mut bytes) = (Builder::new(), Vec::new());
        // The document has this key, so finding its keys has already succeeded once.
        _ = self.for_each_row(document, |row| {
            bytes.clear();
            self.push_row(&mut bytes, row);
            if bytes == key && found.count() == 0 {
                for (field, reached) in self.fields().iter().zip(row) {
                    found.append(field.path.as_bytes(), reached.value.unwrap_or(Value::NULL));
                }
            }
            Ok(())
        });
        found.finish()
    }

    /// The start of `key`, up to the end of `field`. There is none if that field's key may stand for several things,
    /// as that of null also does for a missing value.
    pub fn key_through<'a>(&self, key: &'a [u8], field: usize) -> Option<&'a [u8]> {
        let (mut rest, mut rank) = (key, 0);
        for KeyField { descending, .. } in &self.fields()[..=field] {
            rank = rest.first().map(|&byte| if *descending { !byte } else { byte })?;
            rest = key::split_first(rest, *descending)?.1;
        }
        (rank != Kind::Null.rank() && rank != Kind::Undefined.rank()).then(|| &key[..key.len() - rest.len()])
    }

    /// When this index makes `document` expire: the least date among its keys, plus the lifetime.
    #[inline]
    pub fn deadline(&self, document: &RawDocument) -> Option<i64> {
        let lifetime = self.lifetime_millis()?;
        let mut least = None;
        let visit = |row: &[Reached]| {
            least = row[0].value.and_then(Value::as_date).into_iter().chain(least).min();
            Ok(())
        };
        self.for_each_row(document, visit).ok()?;
        least.map(|date| date.saturating_add(lifetime))
    }

    #[inline]
    fn push_row(&self, out: &mut Vec<u8>, row: &[Reached]) {
        self.fields().iter().zip(row).for_each(|(field, reached)| field.push(out, reached.value));
    }

    #[inline]
    fn for_each_row(&self, document: &RawDocument, mut visit: impl FnMut(&[Reached]) -> Result<()>) -> Result<u32> {
        if let Some(filter) = &self.0.filter
            && !filter.matches(document)?
        {
            return Ok(0);
        }
        for_each_key(self.fields(), document.into(), |row| {
            if self.sparse() && row.iter().all(|reached| reached.value.is_none()) { Ok(()) } else { visit(row) }
        })
    }
}
