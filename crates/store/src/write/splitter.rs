//! Packs a document that has long fields into [parts](crate::split), and keeps those that an update leaves alone.

use std::collections::BTreeMap;
use std::ops::Range;

use bson::RawDocument;
use ebbdb_pager::format::checksum;
use ebbdb_query::fields;
use lzzzz::lz4;

use crate::document::{SPLIT, Span, Wanted, start_stored};
use crate::parallel::map_in_parallel;
use crate::split::{LENGTH_BYTES, PART_BYTES, Part, Split, threads_for};

/// The document that is being replaced, which is stored in parts.
pub(super) struct Earlier<'a> {
    pub document: &'a RawDocument,
    pub parts: Vec<Part<'a>>,
    /// Which of its long fields were read. The others are nulls, in the new document too.
    pub was_read: Wanted<'a>,
    /// The stored document that a patch would refer to, and its bytes.
    pub base: Option<(Span, &'a [u8])>,
    /// Which fields a patch must hold itself. Those of indexes, so that replay can apply it without the base.
    pub must_hold: Wanted<'a>,
}

enum Piece<'a> {
    New { name: &'a [u8], fields: &'a [u8] },
    Kept(Part<'a>),
}

impl<'a> Earlier<'a> {
    fn long_fields(&self) -> BTreeMap<&'a [u8], &[Part<'a>]> {
        let named = self.parts.chunk_by(Part::is_of_the_same_field).filter(|parts| !parts[0].name.is_empty());
        named.map(|parts| (parts[0].name, parts)).collect()
    }

    /// Points the `kept` parts at the base or away from it, and returns the base if the result is a patch.
    fn refer(&self, kept: &mut [&mut Part]) -> Option<Span> {
        let offset_of = |part: &Part| self.base?.1.subslice_range(part.block).filter(|_| !(self.must_hold)(part.name));
        let bytes = |is_in_base| -> usize {
            kept.iter().filter(|part| offset_of(part).is_some() == is_in_base).map(|part| part.block.len()).sum()
        };
        // All of a base counts as live, so most of it must be.
        let base = self.base.filter(|(_, base)| 4 * bytes(true) >= 3 * base.len() && bytes(true) >= bytes(false));
        for part in kept {
            part.offset_in_base = base.and_then(|_| Some(offset_of(part)?.start));
        }
        base.map(|(span, _)| span)
    }
}

/// Each field's name, and its place in the document.
fn places(document: &RawDocument) -> impl Iterator<Item = (&[u8], Range<usize>)> {
    let (mut fields, len) = (fields(document), document.as_bytes().len());
    std::iter::from_fn(move || {
        let start = len - fields.rest().len();
        fields.next().map(|(name, _)| (name, start..len - fields.rest().len()))
    })
}

pub(super) fn has_long_field(document: &RawDocument, long_bytes: usize) -> bool {
    document.as_bytes().len() > long_bytes && places(document).any(|(_, place)| place.len() >= long_bytes)
}

fn cut<'a>(document: &'a RawDocument, long_bytes: usize, earlier: Option<&Earlier<'a>>) -> Vec<Piece<'a>> {
    let (bytes, stored) = (document.as_bytes(), earlier.map(Earlier::long_fields).unwrap_or_default());
    let is_long = |(name, place): &(&[u8], Range<usize>)| place.len() >= long_bytes || stored.contains_key(name);
    let mut counts = BTreeMap::from_iter(places(document).filter(is_long).map(|(name, _)| (name, 0)));
    places(document).for_each(|(name, _)| counts.get_mut(name).into_iter().for_each(|count| *count += 1));
    let was =
        earlier.iter().flat_map(|it| places(it.document).map(|(name, place)| (name, &it.document.as_bytes()[place])));
    let was = BTreeMap::from_iter(was.filter(|(name, _)| stored.contains_key(name)));

    let (mut pieces, mut done) = (Vec::new(), LENGTH_BYTES);
    let new =
        |name, place: Range<usize>| bytes[place].chunks(PART_BYTES).map(move |fields| Piece::New { name, fields });
    // A name must tell one field from all others.
    for (name, place) in places(document).filter(|(name, _)| !name.is_empty() && counts.get(name) == Some(&1)) {
        let is_unchanged =
            |earlier: &Earlier| !(earlier.was_read)(name) || was.get(name) == Some(&&bytes[place.clone()]);
        let kept = stored.get(name).filter(|_| earlier.is_some_and(is_unchanged));
        if kept.is_some() || place.len() >= long_bytes {
            pieces.extend(new(&[], done..place.start));
            done = place.end;
            match kept {
                Some(parts) => pieces.extend(parts.iter().copied().map(Piece::Kept)),
                None => pieces.extend(new(name, place)),
            }
        }
    }
    pieces.extend(new(&[], done..bytes.len() - 1));
    pieces
}

/// Replaces `stored` with the stored form of `document`. Returns the length of the document with no field left out,
/// or `None` if a part that had to be copied is damaged.
pub(super) fn pack(
    document: &RawDocument,
    long_bytes: usize,
    earlier: Option<&Earlier>,
    stored: &mut Vec<u8>,
) -> Option<usize> {
    let pieces = cut(document, long_bytes, earlier);
    let fresh =
        Vec::from_iter(pieces.iter().map(|piece| if let Piece::New { fields, .. } = piece { *fields } else { &[] }));
    let threads = threads_for(fresh.iter().map(|fields| fields.len()).sum());
    let compress = |fields: &[u8]| {
        let mut block = Vec::new();
        let len = lz4::compress_to_vec(fields, &mut block, lz4::ACC_LEVEL_DEFAULT).ok();
        len.filter(|&len| len < fields.len()).map(|_| block)
    };
    let blocks = map_in_parallel(fresh, threads, compress);
    let mut parts = Vec::from_iter(pieces.iter().zip(&blocks).map(|(piece, block)| match *piece {
        Piece::Kept(part) => part,
        Piece::New { name, fields } => {
            let block = block.as_deref().unwrap_or(fields);
            Part { name, len: fields.len(), block, offset_in_base: None, checksum: checksum(0, block) }
        }
    }));
    let kept = parts.iter_mut().zip(&pieces).filter(|(_, piece)| matches!(piece, Piece::Kept(_)));
    let mut kept = Vec::from_iter(kept.map(|(part, _)| part));
    let base = earlier.and_then(|earlier| earlier.refer(&mut kept));
    kept.iter().all(|part| part.offset_in_base.is_some() || part.is_whole() && !part.block.is_empty()).then_some(())?;
    start_stored(stored, SPLIT);
    Split::encode(base, &parts, stored);
    Some(LENGTH_BYTES + parts.iter().map(|part| part.len).sum::<usize>() + 1)
}
