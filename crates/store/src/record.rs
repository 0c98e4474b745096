//! What a commit says: the body of a frame.
//!
//! ```text
//! body:        horizon (i64) | time (i64) | records
//! insert (1), update (2), move (3):
//!              kind | collection | [insertion number] | length | stored document
//! delete by a user (4), by expiry (5), by eviction (6):
//!              kind | collection | [insertion number] | old position | old length | type of _id (u8) | length | _id
//! definition (7):
//!              kind | length | a `Definition`, in the postcard format
//! ```
//!
//! `kind` is one byte, with bit 7 set if an insertion number follows. Numbers and lengths are varints.

use ebbdb_pager::format::{Reader, push_bytes, push_varint};
use ebbdb_query::{Kind, Value};
use ebbdb_ttl::Millis;
use ebbdb_wal::{FRAME_HEADER_BYTES, Frame, Position};
use serde::{Deserialize, Serialize};

use crate::catalog::IndexId;
use crate::document::{Address, stamp};
use crate::manifest::StoredIndex;
use crate::{Capped, CollectionId, Retention};

/// The bytes of a frame before its first record.
pub(crate) const COMMIT_HEADER_BYTES: usize = FRAME_HEADER_BYTES + 16;
const HAS_SEQUENCE: u8 = 0x80;
const DEFINITION: u8 = 7;

/// Why a document is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Insert = 1,
    Update = 2,
    /// The cleaner copies it, unchanged, out of a segment.
    Move = 3,
}

/// Why a document was deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// A user deleted it.
    User = 4,
    /// Its deadline passed.
    Expired = 5,
    /// A capped collection needed the room.
    Evicted = 6,
}

/// A change to the catalog.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Definition {
    CreateCollection {
        collection: CollectionId,
        namespace: String,
        capped: Option<Capped>,
    },
    DropCollection {
        collection: CollectionId,
    },
    RenameCollection {
        collection: CollectionId,
        namespace: String,
    },
    /// The index comes with its trees, which are durable already.
    CreateIndex {
        collection: CollectionId,
        index: StoredIndex,
    },
    DropIndex {
        collection: CollectionId,
        index: IndexId,
    },
    ModifyIndex {
        collection: CollectionId,
        index: IndexId,
        spec: Vec<u8>,
    },
    SetRetention(Option<Retention>),
}

/// Which document a record is about, apart from its `_id`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Subject {
    pub collection: CollectionId,
    /// Its insertion number, in a capped collection.
    pub sequence: Option<u64>,
}

#[derive(Debug, Clone)]
pub(crate) enum Record<'a> {
    Put { subject: Subject, purpose: Purpose, address: Address, stored: &'a [u8] },
    Delete { subject: Subject, reason: Reason, old: Address, id: Value<'a> },
    Define(Box<Definition>),
}

/// A frame being filled. Its position is known from the start, and so is the address of each document in it.
#[derive(Debug)]
pub(crate) struct FrameBuilder {
    pub position: Position,
    pub bytes: Vec<u8>,
}

impl FrameBuilder {
    pub fn new(position: Position, horizon: Millis, time: Millis) -> Self {
        let mut bytes = Vec::with_capacity(1024);
        bytes.resize(FRAME_HEADER_BYTES, 0);
        bytes.extend([horizon, time].map(Millis::to_le_bytes).as_flattened());
        Self { position, bytes }
    }

    pub fn has_records(&self) -> bool {
        self.bytes.len() > COMMIT_HEADER_BYTES
    }

    pub fn end(&self) -> Position {
        self.position + self.bytes.len() as u64
    }

    /// The stored document at `address`, if it is in this frame.
    pub fn stored(&self, address: Address) -> Option<&[u8]> {
        self.bytes.get(address.position.checked_sub(self.position)? as usize..)?.get(..address.len as usize)
    }

    #[inline]
    fn start_record(&mut self, kind: u8, subject: Subject) {
        self.bytes.push(kind | subject.sequence.map_or(0, |_| HAS_SEQUENCE));
        push_varint(&mut self.bytes, subject.collection.0);
        subject.sequence.inspect(|&sequence| push_varint(&mut self.bytes, sequence));
    }

    #[inline]
    pub fn put(&mut self, subject: Subject, purpose: Purpose, stored: &[u8]) -> Address {
        self.start_record(purpose as u8, subject);
        push_bytes(&mut self.bytes, stored);
        let start = self.bytes.len() - stored.len();
        let address = Address::of(stored, self.position + start as u64);
        stamp(&mut self.bytes[start..], address.position);
        address
    }

    pub fn delete(&mut self, subject: Subject, reason: Reason, old: Address, id: Value) {
        self.start_record(reason as u8, subject);
        push_varint(&mut self.bytes, old.position);
        push_varint(&mut self.bytes, old.len.into());
        self.bytes.push(id.kind() as u8);
        push_bytes(&mut self.bytes, id.bytes());
    }

    pub fn define(&mut self, definition: &Definition) {
        self.bytes.push(DEFINITION);
        push_bytes(&mut self.bytes, &postcard::to_vec(definition).expect("a definition has a stored form"));
    }
}

/// Reads the records of a frame.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Records<'a> {
    pub horizon: Millis,
    pub time: Millis,
    reader: Reader<'a>,
    end: Position,
}

impl<'a> Records<'a> {
    /// `None` if the frame is too short to be a commit.
    pub fn new(frame: Frame<'a>) -> Option<Self> {
        let mut reader = Reader::new(frame.body);
        Some(Self { horizon: reader.u64()? as Millis, time: reader.u64()? as Millis, reader, end: frame.end() })
    }

    /// Reads records from the middle of a frame, whose header is lost. `bytes` end at position `end`.
    pub fn ending_at(bytes: &'a [u8], end: Position) -> Self {
        Self { horizon: Millis::MIN, time: Millis::MIN, reader: Reader::new(bytes), end }
    }

    /// Where the next record starts.
    pub fn position(&self) -> Position {
        self.end - self.reader.rest().len() as u64
    }

    pub fn is_done(&self) -> bool {
        self.reader.rest().is_empty()
    }

    /// The next record. `None` if it is malformed, or there is none.
    pub fn take(&mut self) -> Option<Record<'a>> {
        let kind = self.reader.u8()?;
        if kind == DEFINITION {
            return postcard::from_bytes(self.reader.bytes()?).ok().map(Record::Define);
        }
        let collection = CollectionId(self.reader.varint()?);
        let sequence = if kind & HAS_SEQUENCE == 0 { None } else { Some(self.reader.varint()?) };
        let (subject, kind) = (Subject { collection, sequence }, kind & !HAS_SEQUENCE);
        if let Some(&purpose) = [Purpose::Insert, Purpose::Update, Purpose::Move].iter().find(|&&it| it as u8 == kind) {
            let stored = self.reader.bytes()?;
            let address = Address::of(stored, self.position() - stored.len() as u64);
            return Some(Record::Put { subject, purpose, address, stored });
        }
        let reason = [Reason::User, Reason::Expired, Reason::Evicted].into_iter().find(|&it| it as u8 == kind)?;
        let old = Address { position: self.reader.varint()?, len: self.reader.length()? as u32, base: None };
        let id = Value::new(Kind::from_tag(self.reader.u8()?)?, self.reader.bytes()?);
        Some(Record::Delete { subject, reason, old, id })
    }
}
