//! The stored form of a document that has long fields.
//!
//! Its fields are cut into *parts*. A long field is one or more, which have its name, and the fields between long ones
//! are parts with no name. A part is compressed and checked alone, so a reader skips the long fields that it does not
//! need, and finds a null in their place. An update may be a *patch*, which leaves unchanged fields in its *base*: the
//! last version that was stored whole.
//!
//! ```text
//! the base's position and length, or 0 0 | length of the table | table | the blocks, end to end
//! in the table, for each part:
//!     length of name | name | length of the fields | length of the block | 0, or 1 + offset in the base | checksum (u32)
//! ```
//!
//! Numbers are varints. A block is LZ4 if it is shorter than its fields, and is otherwise those.

use ebbdb_pager::format::{Reader, checksum, push_bytes, push_varint};
use ebbdb_query::{Kind, MAX_DOCUMENT_BYTES};
use lzzzz::lz4;

use crate::document::{Span, Wanted};
use crate::parallel::{CORES, map_in_parallel};

/// A document is its length, its fields and a zero.
pub(crate) const LENGTH_BYTES: usize = 4;
/// LZ4 looks back only 64 KiB, so little is lost by cutting here, and threads can share a field.
pub(crate) const PART_BYTES: usize = 128 << 10;

/// How many threads are worth starting for this many bytes of parts.
pub(crate) fn threads_for(bytes: usize) -> usize {
    (bytes / (2 * PART_BYTES)).clamp(1, *CORES)
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Split<'a> {
    pub base: Option<Span>,
    table: &'a [u8],
    pub blocks: &'a [u8],
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Part<'a> {
    pub name: &'a [u8],
    /// Of its fields.
    pub len: usize,
    pub block: &'a [u8],
    /// Where the block starts in the base, if it lies there.
    pub offset_in_base: Option<usize>,
    pub checksum: u32,
}

impl Part<'_> {
    pub fn is_whole(&self) -> bool {
        checksum(0, self.block) == self.checksum
    }

    fn unpack(&self, into: &mut [u8]) -> bool {
        if self.block.len() == into.len() {
            into.copy_from_slice(self.block);
            return true;
        }
        lz4::decompress(self.block, into).is_ok_and(|unpacked| unpacked == into.len())
    }

    pub fn is_of_the_same_field(&self, next: &Self) -> bool {
        !self.name.is_empty() && self.name == next.name
    }
}

impl<'a> Split<'a> {
    pub fn decode(reader: &mut Reader<'a>) -> Option<Self> {
        let base = Span { position: reader.varint()?, len: reader.length()? as u32 };
        Some(Self { base: (base.len > 0).then_some(base), table: reader.bytes()?, blocks: reader.rest() })
    }

    /// Appends the stored form of `parts`, which name no base unless there is one.
    pub fn encode(base: Option<Span>, parts: &[Part], out: &mut Vec<u8>) {
        let mut table = Vec::new();
        for part in parts {
            push_bytes(&mut table, part.name);
            let source = part.offset_in_base.map_or(0, |offset| offset + 1);
            [part.len, part.block.len(), source].into_iter().for_each(|number| push_varint(&mut table, number as u64));
            table.extend(part.checksum.to_le_bytes());
        }
        push_varint(out, base.map_or(0, |base| base.position));
        push_varint(out, base.map_or(0, |base| base.len.into()));
        push_bytes(out, &table);
        parts.iter().filter(|part| part.offset_in_base.is_none()).for_each(|part| out.extend_from_slice(part.block));
    }

    /// `None` if the table is malformed. A block that `base` does not hold is empty, and fails when it is unpacked.
    pub fn parts(&self, base: &'a [u8]) -> Option<Vec<Part<'a>>> {
        let (mut table, mut blocks) = (Reader::new(self.table), Reader::new(self.blocks));
        let (mut parts, mut room) = (Vec::new(), MAX_DOCUMENT_BYTES - LENGTH_BYTES - 1);
        while !table.rest().is_empty() {
            let (name, len, block_len) = (table.bytes()?, table.length()?, table.length()?);
            room = room.checked_sub(len)?;
            let offset_in_base = table.length()?.checked_sub(1);
            let block = match offset_in_base {
                Some(offset) => base.get(offset..).and_then(|rest| rest.get(..block_len)).unwrap_or_default(),
                None => blocks.take(block_len)?,
            };
            parts.push(Part { name, len, block, offset_in_base, checksum: table.u32()? });
        }
        blocks.rest().is_empty().then_some(parts)
    }

    /// Whether the blocks that it holds itself pass their checksums.
    pub fn is_whole(&self) -> bool {
        self.parts(&[]).is_some_and(|parts| parts.iter().all(|part| part.offset_in_base.is_some() || part.is_whole()))
    }

    /// Replaces `into` with the document, and returns the length that it has with no field left out.
    pub fn unpack(&self, base: &[u8], is_wanted: Wanted, into: &mut Vec<u8>) -> Option<usize> {
        let parts = self.parts(base)?;
        let fields = parts.chunk_by(Part::is_of_the_same_field);
        let fields = Vec::from_iter(fields.map(|parts| (parts, parts[0].name.is_empty() || is_wanted(parts[0].name))));
        let len_of = |parts: &[Part]| parts.iter().map(|part| part.len).sum::<usize>();
        let lens =
            fields.iter().map(|&(parts, is_wanted)| if is_wanted { len_of(parts) } else { parts[0].name.len() + 2 });
        let len = LENGTH_BYTES + lens.sum::<usize>() + 1;
        into.resize(len, 0);
        into[..LENGTH_BYTES].copy_from_slice(&(len as u32).to_le_bytes());
        into[len - 1] = 0;
        let (mut rest, mut jobs) = (&mut into[LENGTH_BYTES..], Vec::new());
        for (parts, is_wanted) in fields {
            if is_wanted {
                for part in parts {
                    jobs.push((part, rest.split_off_mut(..part.len)?));
                }
            } else {
                let null = [&[Kind::Null as u8], parts[0].name, &[0]].concat();
                rest.split_off_mut(..null.len())?.copy_from_slice(&null);
            }
        }
        let unpack = |(part, into): (&Part, &mut [u8])| part.is_whole() && part.unpack(into);
        let are_whole = !map_in_parallel(jobs, threads_for(len), unpack).contains(&false);
        are_whole.then(|| LENGTH_BYTES + len_of(&parts) + 1)
    }
}
