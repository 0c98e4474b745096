//! A document as it lies in the log, and its address there.
//!
//! ```text
//! checksum (u32) | 0 | BSON
//! checksum (u32) | 1 | its parts, if it has long fields
//! checksum (u32) | 2 + dictionary (varint) | length of the BSON (varint) | LZ4 block
//! ```
//!
//! Dictionary 0 is empty. The checksum covers the rest and the document's position, so a document is checked each
//! time that it is read, without its frame. Of [parts](crate::split) it covers the table, which has their checksums.

use bson::RawDocument;
use ebbdb_pager::format::{Reader, checksum, push_varint};
use ebbdb_query::{MAX_DOCUMENT_BYTES, Value};
use ebbdb_wal::Position;
use parking_lot::RwLock;

use crate::record::FrameBuilder;
use crate::split::Split;
use crate::version::Version;
use crate::{Error, Result};

const CHECKSUM_BYTES: usize = 4;
pub(crate) const FAILS_CHECKSUM: &str = "a document fails its checksum";
pub(crate) const PLAIN: u64 = 0;
pub(crate) const SPLIT: u64 = 1;
/// The form of a document that is compressed against dictionary 0.
pub(crate) const COMPRESSED: u64 = 2;
/// Enough to cover the first misses; the hardware fetches the rest of a long document by itself.
const PREFETCH_BYTES: usize = 512;

/// Tells by its name whether a long field is to be unpacked.
pub(crate) type Wanted<'a> = &'a dyn Fn(&[u8]) -> bool;

/// A stretch of the log that holds one stored document.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    pub position: Position,
    pub len: u32,
}

impl Span {
    /// Big-endian, so that neighbours share their first bytes.
    #[inline]
    fn encode(self) -> [u8; 12] {
        let mut bytes = [0; 12];
        bytes[..8].copy_from_slice(&self.position.to_be_bytes());
        bytes[8..].copy_from_slice(&self.len.to_be_bytes());
        bytes
    }

    #[inline]
    fn decode(reader: &mut Reader) -> Option<Self> {
        Some(Self { position: u64::from_be_bytes(reader.array()?), len: u32::from_be_bytes(reader.array()?) })
    }
}

/// Where a stored document lies. It is the value of the primary index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Address {
    pub position: Position,
    pub len: u32,
    /// That of a patch. A reader finds it in the patch itself; here it tells the cleaner what is live.
    pub base: Option<Span>,
}

impl Address {
    /// That of `stored`, if it lies at `position`.
    #[inline]
    pub fn of(stored: &[u8], position: Position) -> Self {
        let base = if let Some((Packed::Split(split), _)) = Packed::parse(stored) { split.base } else { None };
        Self { position, len: stored.len() as u32, base }
    }

    #[inline]
    pub fn span(self) -> Span {
        Span { position: self.position, len: self.len }
    }

    /// All of the log that the document needs.
    #[inline]
    pub fn spans(self) -> impl Iterator<Item = Span> {
        std::iter::once(self.span()).chain(self.base)
    }

    #[inline]
    pub fn encode(self, buffer: &mut [[u8; 12]; 2]) -> &[u8] {
        *buffer = [self.span().encode(), self.base.map(Span::encode).unwrap_or_default()];
        buffer[..1 + usize::from(self.base.is_some())].as_flattened()
    }

    /// A value that is too short gives an address at which no document can be read.
    #[inline]
    pub fn decode(bytes: &[u8]) -> Self {
        let reader = &mut Reader::new(bytes);
        let Span { position, len } = Span::decode(reader).unwrap_or(Span { position: 0, len: 0 });
        Self { position, len, base: Span::decode(reader) }
    }
}

/// A document's bytes, compressed or not.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Packed<'a> {
    Plain(&'a [u8]),
    Split(Split<'a>),
    Compressed { dictionary: u64, len: usize, block: &'a [u8] },
}

impl<'a> Packed<'a> {
    pub fn dictionary(&self) -> u64 {
        if let Self::Compressed { dictionary, .. } = self { *dictionary } else { 0 }
    }

    /// What `stored` holds, and the bytes that its checksum covers.
    #[inline]
    fn parse(stored: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let covered = stored.get(CHECKSUM_BYTES..)?;
        let mut reader = Reader::new(covered);
        Some(match reader.varint()? {
            PLAIN => (Self::Plain(reader.rest()), covered),
            SPLIT => {
                let split = Split::decode(&mut reader)?;
                (Self::Split(split), &covered[..covered.len() - split.blocks.len()])
            }
            form => {
                let len = reader.length().filter(|&len| len <= MAX_DOCUMENT_BYTES)?;
                (Self::Compressed { dictionary: form - COMPRESSED, len, block: reader.rest() }, covered)
            }
        })
    }

    /// What `stored` holds, if it was written at `position` and is whole. Parts are checked as they are unpacked.
    #[inline]
    pub fn decode(stored: &'a [u8], position: Position) -> Option<Self> {
        let (packed, covered) = Self::parse(stored)?;
        (Reader::new(stored).u32()? == checksum(position, covered)).then_some(packed)
    }

    /// Whether the parts that it holds, if any, pass their checksums.
    pub fn is_whole(&self) -> bool {
        if let Self::Split(split) = self { split.is_whole() } else { true }
    }
}

/// Replaces `out` with the start of a stored document. [`stamp`] adds the checksum once its position is known.
pub(crate) fn start_stored(out: &mut Vec<u8>, form: u64) {
    out.clear();
    out.extend([0; CHECKSUM_BYTES]);
    push_varint(out, form);
}

/// Fills in the checksum of a stored document that lies at `position`.
#[inline]
pub(crate) fn stamp(stored: &mut [u8], position: Position) {
    let sum = checksum(position, Packed::parse(stored).expect("it has just been packed").1);
    stored[..CHECKSUM_BYTES].copy_from_slice(&sum.to_le_bytes());
}

/// Views bytes that [`Version::unpack`] has accepted.
#[inline]
pub(crate) fn as_document(bytes: &[u8]) -> &RawDocument {
    RawDocument::from_bytes(bytes).expect("a document is checked as it is unpacked")
}

/// The `_id` of a document. Every stored one has it.
#[inline]
pub(crate) fn id_of(document: &RawDocument) -> Value<'_> {
    ebbdb_query::field(document, "_id").unwrap_or(Value::NULL)
}

impl Version {
    /// Replaces `into` with the document at `address`.
    #[inline]
    pub fn read(&self, address: Address, into: &mut Vec<u8>) -> Result<()> {
        self.read_wanted(None, address, &|_| true, into).map(drop)
    }

    /// [Unpacks](Self::unpack) the document at `address`, which may be in a writer's own `frame`.
    #[inline]
    pub fn read_wanted(
        &self,
        frame: Option<&RwLock<FrameBuilder>>,
        address: Address,
        is_wanted: Wanted,
        into: &mut Vec<u8>,
    ) -> Result<usize> {
        self.with_stored(frame, address, |stored| self.unpack(stored, address.position, is_wanted, into))
    }

    #[inline]
    pub fn stored(&self, Span { position, len }: Span) -> Option<&[u8]> {
        let segment = &self.extent_at(position)?.segment;
        segment.prefetch(position, PREFETCH_BYTES.min(len as usize));
        segment.bytes(position, len as usize)
    }

    /// Gives `work` the stored document at `address`, which may be in a writer's own `frame`.
    #[inline]
    pub fn with_stored<T>(
        &self,
        frame: Option<&RwLock<FrameBuilder>>,
        address: Address,
        work: impl FnOnce(Option<&[u8]>) -> T,
    ) -> T {
        let frame = frame.filter(|_| address.position >= self.end.position).map(RwLock::read);
        work(frame.as_ref().map_or_else(|| self.stored(address.span()), |frame| frame.stored(address)))
    }

    /// The stored bytes of a patch's base, or none.
    pub fn base_of(&self, split: &Split) -> &[u8] {
        let segment = |base: Span| self.extent_at(base.position)?.segment.bytes(base.position, base.len as usize);
        split.base.and_then(segment).unwrap_or_default()
    }

    /// Replaces `into` with the document whose stored form is `stored`, with a null for each long field that is not
    /// wanted. Returns the length of the whole document.
    #[inline]
    pub fn unpack(
        &self,
        stored: Option<&[u8]>,
        position: Position,
        is_wanted: Wanted,
        into: &mut Vec<u8>,
    ) -> Result<usize> {
        let len = match stored.and_then(|stored| Packed::decode(stored, position)) {
            None => return Err(self.damage_at(position, FAILS_CHECKSUM)),
            Some(Packed::Plain(bytes)) => {
                bytes.clone_into(into);
                Some(bytes.len())
            }
            Some(Packed::Split(split)) => {
                let len = split.unpack(self.base_of(&split), is_wanted, into);
                Some(len.ok_or_else(|| self.damage_in_parts(&split, position))?)
            }
            Some(Packed::Compressed { dictionary, len, block }) => {
                let sample = match self.dictionaries.get(&dictionary) {
                    Some(dictionary) => dictionary.sample()?,
                    None if dictionary == 0 => &[],
                    None => return Err(self.damage_at(position, "a document names a dictionary that does not exist")),
                };
                into.resize(len, 0);
                lzzzz::lz4::decompress_with_dict(block, into, sample).ok().filter(|&unpacked| unpacked == len)
            }
        };
        let len = len.filter(|_| RawDocument::from_bytes(into).is_ok());
        len.ok_or_else(|| self.damage_at(position, "a document is malformed"))
    }

    /// The error for the document at `position`, of which a part can't be unpacked.
    #[cold]
    pub fn damage_in_parts(&self, split: &Split, position: Position) -> Error {
        let base = split.base.filter(|_| split.is_whole());
        self.damage_at(base.map_or(position, |base| base.position), FAILS_CHECKSUM)
    }

    /// The error for damage at `position` of the log.
    #[cold]
    pub fn damage_at(&self, position: Position, what: &str) -> Error {
        match self.extent_at(position) {
            Some(extent) => extent.segment.corrupt(position, what).into(),
            None => Error::corrupt("the log", position, format!("{what}: no segment holds this position")),
        }
    }
}
