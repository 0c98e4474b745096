//! Chooses the form in which a writer stores a document: compressed whole, or in parts.

use std::sync::Arc;

use bson::RawDocument;
use ebbdb_query::FieldSet;

use super::splitter::{self, Earlier};
use super::{Old, Writer};
use crate::document::{FAILS_CHECKSUM, Packed};
use crate::record::Purpose;
use crate::{CollectionId, Result};

/// A document, and the fields with which the one that it was made from was read.
pub(super) type Narrowed<'a> = (&'a RawDocument, Option<&'a FieldSet>);

impl Writer<'_> {
    /// Replaces `stored` with the stored form of `new`. Returns its dictionary, and its length with no field left out.
    #[inline]
    pub(super) fn pack(
        &mut self,
        id: CollectionId,
        purpose: Purpose,
        old: Option<Old>,
        new: Narrowed,
        stored: &mut Vec<u8>,
    ) -> Result<(u64, usize)> {
        let (document, long_bytes) = (new.0.as_bytes(), self.shared.options.tuning.long_field_bytes);
        // If the old one has become unreadable, the nulls in the new one must not be taken at their word.
        let may_have_nulls =
            new.1.is_some() && old.is_some_and(|old| old.document.is_none_or(|it| it.as_bytes().len() != old.len));
        if may_have_nulls || splitter::has_long_field(new.0, long_bytes) {
            return Ok((0, self.pack_in_parts(id, purpose, old, new, may_have_nulls, stored)?));
        }
        let (core, version) = (self.core.as_mut().expect("the commit is open"), &self.draft.version);
        let used = core.packers.pack(self.shared, version, self.draft.collection(id)?, document, stored)?;
        let dictionary = used.map_or(0, |used| used.number);
        if let Some(used) = used.filter(|used| !version.dictionaries.contains_key(&used.number)) {
            Arc::make_mut(&mut self.draft.version_mut().dictionaries).insert(dictionary, used.clone());
        }
        Ok((dictionary, document.len()))
    }

    #[cold]
    fn pack_in_parts(
        &self,
        id: CollectionId,
        purpose: Purpose,
        old: Option<Old>,
        (document, fields): Narrowed,
        needs_old: bool,
        stored: &mut Vec<u8>,
    ) -> Result<usize> {
        let (version, collection) = (&*self.draft.version, self.draft.collection(id)?);
        let long_bytes = self.shared.options.tuning.long_field_bytes;
        let afresh =
            |stored: &mut Vec<u8>| splitter::pack(document, long_bytes, None, stored).expect("it copies no part");
        let Some(Old { address, document: old, .. }) = old else { return Ok(afresh(stored)) };
        version.with_stored(Some(&self.frame), address, |bytes| {
            let Some((Packed::Split(split), bytes)) =
                bytes.and_then(|it| Some((Packed::decode(it, address.position)?, it)))
            else {
                return if needs_old {
                    Err(version.damage_at(address.position, FAILS_CHECKSUM))
                } else {
                    Ok(afresh(stored))
                };
            };
            let in_base = version.base_of(&split);
            let itself = (address.position < version.end.position).then_some((address.span(), bytes));
            let base = split.base.map(|base| (base, in_base));
            // The cleaner reads a patch whole only to be rid of its base too.
            let base = if purpose == Purpose::Move { base.filter(|_| fields.is_some()) } else { base.or(itself) };
            let (was_read, must_hold) = (&collection.wanted(fields), &|name: &[u8]| collection.is_indexed(name));
            let earlier = old.zip(split.parts(in_base)).map(|(document, parts)| Earlier {
                document,
                parts,
                was_read,
                base,
                must_hold,
            });
            match earlier.and_then(|earlier| splitter::pack(document, long_bytes, Some(&earlier), stored)) {
                Some(len) => Ok(len),
                None if needs_old => Err(version.damage_in_parts(&split, address.position)),
                None => Ok(afresh(stored)),
            }
        })
    }
}
