//! The change feed: the log, read back as inserts, updates and deletes.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bson::RawDocumentBuf;
use ebbdb_query::{Code, Value, ValueBuf};
use ebbdb_ttl::Millis;
use ebbdb_wal::Position;
use serde::{Deserialize, Serialize};

use crate::document::{Address, as_document, id_of};
use crate::record::{Definition, Purpose, Record, Records};
use crate::shared::Shared;
use crate::usage::Usage;
use crate::version::Version;
use crate::{CollectionId, Error, Reason, Result};

/// How much history the log keeps for the change feed, beyond what it happens to have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Retention {
    /// The changes that are no older than this.
    Time(Duration),
    /// This many bytes of the log.
    Size(u64),
}

/// A place in the feed, which stays valid across restarts. Its text form is 48 hexadecimal digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token {
    database_id: u64,
    /// The frame in which the next change lies, or before which.
    frame: Position,
    /// Records before this position have been read.
    record: Position,
}

impl fmt::Display for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:016x}{:016x}{:016x}", self.database_id, self.frame, self.record)
    }
}

impl FromStr for Token {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let part = |index: usize| u64::from_str_radix(text.get(16 * index..)?.get(..16)?, 16).ok();
        match (text.len(), part(0), part(1), part(2)) {
            (48, Some(database_id), Some(frame), Some(record)) => Ok(Self { database_id, frame, record }),
            _ => Err(Error::query(Code::BadValue, "a resume token is 48 hexadecimal digits")),
        }
    }
}

/// Where a feed starts.
#[derive(Debug, Clone, Copy)]
pub enum Start {
    /// With the next commit.
    Now,
    /// As far back as the log has no gap.
    Earliest,
    /// After the change that had this token.
    After(Token),
}

/// What happened.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ChangeKind {
    /// A document was inserted.
    Insert,
    /// A document was updated or replaced.
    Update,
    /// A document was deleted.
    Delete(Reason),
    /// The collection was dropped, with all its documents.
    Drop,
    /// The collection got this name.
    Rename(String),
}

/// One change.
#[derive(Debug, Clone)]
pub struct Change {
    /// Resumes the feed after this change.
    pub token: Token,
    /// The clock's time at the commit.
    pub time: Millis,
    /// The collection, by the name that it then had.
    pub namespace: String,
    /// What happened.
    pub kind: ChangeKind,
    /// The document's `_id`. It is unknown for a document that was damaged when it was deleted.
    pub id: Option<ValueBuf>,
    /// The document after an insert or update. For a delete, its last image, if the log still has it.
    pub document: Option<RawDocumentBuf>,
}

/// For each open feed, the position of the first frame that it may still read.
pub(crate) type Holds = BTreeMap<u64, Position>;

impl Shared {
    /// No feed will read before this position: neither an open one nor, unless `forget_history`, one that resumes
    /// within the retention.
    pub(crate) fn history_floor(&self, usage: &Usage, version: &Version, forget_history: bool) -> Position {
        let retained = match version.retention.filter(|_| !forget_history) {
            None => Position::MAX,
            Some(Retention::Size(bytes)) => version.end.position.saturating_sub(bytes),
            Some(Retention::Time(time)) => {
                let oldest = self.now().saturating_sub(time.as_millis().try_into().unwrap_or(Millis::MAX));
                usage.segments.iter().find(|segment| segment.last_time >= oldest).map_or(Position::MAX, |it| it.start)
            }
        };
        self.holds.lock().values().fold(retained, |floor, &hold| floor.min(hold))
    }

    /// The end of what a feed may show: published, and synced.
    fn durable_end(&self, version: &Version) -> Position {
        version.end.position.min(self.writable.as_ref().map_or(Position::MAX, |writable| writable.group.synced()))
    }
}

/// A change whose document has not been read yet.
#[derive(Debug)]
struct Pending {
    change: Change,
    address: Option<Address>,
}

/// An open feed. The log keeps all that it has not read.
#[derive(Debug)]
pub struct Watch {
    shared: Arc<Shared>,
    hold: u64,
    /// The place after the last change that was returned.
    token: Token,
    /// The rest of the frame at `token`.
    pending: VecDeque<Pending>,
    next_frame: Position,
}

impl Watch {
    pub(crate) fn new(shared: Arc<Shared>, start: Start) -> Result<Self> {
        shared.check_open()?;
        // Segments are retired under this lock, so none goes between the check and the hold.
        let usage = shared.usage.lock();
        let (database_id, end) = (shared.database_id, shared.version().end.position.max(usage.history_start));
        let token = match start {
            Start::Now => Token { database_id, frame: end, record: end },
            Start::Earliest => Token { database_id, frame: usage.history_start, record: usage.history_start },
            Start::After(token) if token.database_id != database_id || token.frame > end => {
                return Err(Error::query(Code::BadValue, "the resume token is not from this database"));
            }
            Start::After(token) if token.frame < usage.history_start => return Err(Error::HistoryLost),
            Start::After(token) => token,
        };
        let mut holds = shared.holds.lock();
        let hold = holds.last_key_value().map_or(0, |(last, _)| last + 1);
        holds.insert(hold, token.frame);
        drop((holds, usage));
        let watch = Self { shared, hold, token, pending: VecDeque::new(), next_frame: token.frame };
        // If a power cut took the log back behind a token, other commits would come to lie where it points.
        watch.shared.writable.as_ref().map(|writable| writable.group.wait(token.frame)).transpose()?;
        Ok(watch)
    }

    /// Resumes the feed after all that it has returned or passed over.
    pub fn token(&self) -> Token {
        self.token
    }

    /// The next change, waiting up to `patience` for one. A read-only database never gets another.
    pub fn next(&mut self, patience: Duration) -> Result<Option<Change>> {
        let give_up = Instant::now().checked_add(patience);
        loop {
            if let Some(change) = self.poll()? {
                return Ok(Some(change));
            }
            let mut front = self.shared.front.lock();
            if self.shared.durable_end(&front.version) > self.next_frame || self.shared.check_open().is_err() {
                continue;
            }
            match give_up {
                _ if self.shared.writable.is_none() => return Ok(None),
                Some(give_up) if self.shared.published.wait_until(&mut front, give_up).timed_out() => return Ok(None),
                Some(_) => {}
                None => self.shared.published.wait(&mut front),
            }
        }
    }

    fn poll(&mut self) -> Result<Option<Change>> {
        let version = self.shared.snapshot()?.version;
        while self.pending.is_empty() && self.next_frame < self.shared.durable_end(&version) {
            self.read_frame(&version)?;
            if self.pending.is_empty() {
                self.move_to(Token { frame: self.next_frame, record: self.next_frame, ..self.token });
            }
        }
        let Some(Pending { change, address }) = self.pending.front_mut() else { return Ok(None) };
        if let Some(address) = *address {
            let mut bytes = Vec::new();
            match version.read(address, &mut bytes) {
                Ok(()) => {
                    change.id = Some(id_of(as_document(&bytes)).to_buf());
                    change.document = RawDocumentBuf::from_bytes(bytes).ok();
                }
                Err(_) if matches!(change.kind, ChangeKind::Delete(_)) => {}
                Err(damage) => return Err(damage),
            }
        }
        let mut change = self.pending.pop_front().expect("it was just looked at").change;
        if self.pending.is_empty() {
            change.token = Token { frame: self.next_frame, record: self.next_frame, ..self.token };
        }
        self.move_to(change.token);
        Ok(Some(change))
    }

    fn move_to(&mut self, token: Token) {
        self.token = token;
        self.shared.holds.lock().insert(self.hold, token.frame);
    }

    fn read_frame(&mut self, version: &Version) -> Result<()> {
        let segment = &version.extent_at(self.next_frame).ok_or(Error::HistoryLost)?.segment;
        let frame = segment.frame(self.next_frame)?;
        let malformed = || segment.corrupt(frame.position, "a record is malformed");
        let (mut records, mut pending) = (Records::new(frame).ok_or_else(malformed)?, VecDeque::new());
        while !records.is_done() {
            let (start, record) = (records.position(), records.take().ok_or_else(malformed)?);
            let Some((collection, kind, id, address)) = describe(record).filter(|_| start >= self.token.record) else {
                continue;
            };
            let token = Token { frame: frame.position, record: records.position(), ..self.token };
            let namespace = version.name_at(collection, start).ok_or_else(malformed)?.into();
            let change =
                Change { token, time: records.time, namespace, kind, id: id.map(Value::to_buf), document: None };
            pending.push_back(Pending { change, address });
        }
        (self.pending, self.next_frame) = (pending, frame.end());
        Ok(())
    }
}

/// What the feed shows of a record, if anything.
fn describe(record: Record<'_>) -> Option<(CollectionId, ChangeKind, Option<Value<'_>>, Option<Address>)> {
    Some(match record {
        Record::Put { purpose: Purpose::Move, .. } => return None,
        Record::Put { subject, purpose, address, .. } => {
            let kind = if purpose == Purpose::Insert { ChangeKind::Insert } else { ChangeKind::Update };
            (subject.collection, kind, None, Some(address))
        }
        Record::Delete { subject, reason, old, id } => {
            let id = Some(id).filter(|id| id.kind() != ebbdb_query::Kind::Undefined);
            (subject.collection, ChangeKind::Delete(reason), id, Some(old))
        }
        Record::Define(definition) => match *definition {
            Definition::DropCollection { collection } => (collection, ChangeKind::Drop, None, None),
            Definition::RenameCollection { collection, namespace } => {
                (collection, ChangeKind::Rename(namespace), None, None)
            }
            _ => return None,
        },
    })
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.shared.holds.lock().remove(&self.hold);
    }
}
