//! The cleaner's moves, each of which takes effect only if the document still needs the bytes that are to be freed.

use bson::RawDocument;
use ebbdb_query::FieldSet;

use super::{Old, Writer};
use crate::document::{Address, FAILS_CHECKSUM};
use crate::record::{Purpose, Subject};
use crate::{CollectionId, Result};

impl Writer<'_> {
    /// Copies the `document` that was read at `from` to the end of the log. Without one, `from` is a patch that is to
    /// keep its base.
    pub(crate) fn relocate(
        &mut self,
        id: CollectionId,
        primary_key: &[u8],
        from: Address,
        document: Option<&RawDocument>,
    ) -> Result<()> {
        let Some(collection) = self.draft.version.collection(id) else { return Ok(()) };
        let subject = Subject { collection: id, sequence: collection.sequence(primary_key) };
        let (mut bytes, no_fields) = (Vec::new(), FieldSet::default());
        let Some(address) = self.draft.address(id, primary_key, &mut bytes)? else { return Ok(()) };
        // Since it was read, it may have become a patch on what is to be freed.
        let is_on_victim = document.is_some() && from.spans().any(|span| address.base == Some(span));
        let fields = (document.is_none() && address == from).then_some(&no_fields);
        let old = match document {
            Some(document) if address == from => Old::whole(address, document),
            _ if address == from || is_on_victim => {
                self.draft.old(id, Some(&self.frame), address, fields, &mut bytes)?
            }
            _ => return Ok(()),
        };
        let document = old.document.ok_or_else(|| self.draft.version.damage_at(address.position, FAILS_CHECKSUM))?;
        self.with_scratch(|writer, scratch| {
            primary_key.clone_into(&mut scratch.primary_key);
            scratch.changes.clear();
            writer.put(subject, Purpose::Move, Some(old), (document, fields), scratch)
        })
    }
}
