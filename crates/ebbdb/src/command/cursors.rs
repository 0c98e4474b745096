//! The cursors that stay open between commands.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use ebbdb_query::{Builder, Kind, MAX_DOCUMENT_BYTES, Value, ValueBuf, fail};
use parking_lot::Mutex;

use super::Command;
use crate::Result;
use crate::held::Held;
use crate::operation::Stream;

const FIRST_BATCH_DOCUMENTS: u64 = 101;
/// Even with `noCursorTimeout` a cursor ends, as it does in MongoDB when its session times out.
const LASTING_TIMEOUT: Duration = Duration::from_mins(30);
const LONGEST_REAPER_SLEEP: Duration = Duration::from_secs(1);
const MAX_CURSORS: usize = 10_000;
/// All cursors may hold this many memory budgets, and at least [`LEAST_SHARED_BYTES`].
const SHARED_BUDGETS: usize = 4;
const LEAST_SHARED_BYTES: usize = 256 << 20;
/// About how much larger a filter or a pipeline is once parsed and planned.
const PARSED_GROWTH: usize = 8;

/// All open cursors of a client. While there are any, a thread closes those that are abandoned, since each holds on to
/// a snapshot's files.
pub(crate) struct Cursors {
    table: Mutex<Table>,
    pub timeout_millis: AtomicU64,
}

#[derive(Default)]
struct Table {
    open: HashMap<i64, Entry>,
    /// At least the sum of their bytes. Closing leaves it too high, until room is next looked for.
    most_bytes: usize,
    has_reaper: bool,
}

struct Entry {
    session: u64,
    /// The id of the driver's own session, for `endSessions`.
    driver_session: Option<Box<[u8]>>,
    /// About how much memory it holds.
    bytes: usize,
    namespace: String,
    used: Instant,
    is_lasting: bool,
    /// Empty while a `getMore` has it.
    cursor: Option<Cursor>,
}

struct Cursor {
    stream: Stream,
    /// Whether the stream stands on a document that is not yet sent.
    is_ahead: bool,
    /// What remains of `maxTimeMS`. Time between commands doesn't count.
    time_left: Option<Duration>,
    /// The memory of its parsed command, and of its sorts, groups and joins.
    held_bytes: usize,
    /// Its buffers keep the size of the largest document.
    largest_document: usize,
}

/// How a command wants its first batch.
#[derive(Clone, Copy, Default)]
pub(super) struct FirstBatch {
    pub size: Option<u64>,
    pub is_only: bool,
    pub is_lasting: bool,
    pub deadline: Option<Instant>,
}

impl Default for Cursors {
    fn default() -> Self {
        Self { table: Mutex::default(), timeout_millis: AtomicU64::new(600_000) }
    }
}

impl Cursors {
    pub fn count(&self) -> usize {
        self.table.lock().open.len()
    }

    /// Closes those of one session, or of all.
    pub fn close_all(&self, session: Option<u64>) {
        self.table.lock().open.retain(|_, entry| session.is_some_and(|session| session != entry.session));
    }

    fn register(self: &Arc<Self>, entry: Entry, memory_budget: usize) -> i64 {
        let mut table = self.table.lock();
        // Random, so that an id from before a restart names no new cursor.
        let mut ids = std::iter::repeat_with(|| (RandomState::new().hash_one(()) >> 1) as i64);
        let id = ids.find(|id| *id != 0 && !table.open.contains_key(id)).unwrap_or_default();
        table.most_bytes += entry.bytes;
        table.open.insert(id, entry);
        table.make_room(id, memory_budget);
        if !table.has_reaper {
            let cursors = Arc::downgrade(self);
            table.has_reaper = std::thread::Builder::new().name("ebbdb-cursors".into()).spawn(|| reap(cursors)).is_ok();
        }
        id
    }
}

impl Table {
    /// Closes idle cursors, other than `spared`, until the limits hold.
    ///
    /// Refusing new ones instead would let a client that leaks cursors stop everyone's queries until they time out.
    fn make_room(&mut self, spared: i64, memory_budget: usize) {
        let limit = memory_budget.saturating_mul(SHARED_BUDGETS).max(LEAST_SHARED_BYTES);
        // The spared one is left out, so that one huge cursor can't close all others.
        let limit = limit.saturating_add(self.open[&spared].bytes);
        while self.most_bytes > limit || self.open.len() > MAX_CURSORS {
            self.most_bytes = self.open.values().map(|entry| entry.bytes).sum();
            let victim = match (self.most_bytes > limit, self.open.len() > MAX_CURSORS) {
                (true, _) => self.victim(spared, |entry| entry.bytes),
                (_, true) => self.victim(spared, |_| 1),
                _ => None,
            };
            let Some(closed) = victim.and_then(|id| self.open.remove(&id)) else { return };
            tracing::warn!("closing an idle cursor on {}: open cursors are at their limit", closed.namespace);
        }
    }

    /// Of the session whose cursors weigh the most, the one with the most weight for the longest idle time.
    fn victim(&self, spared: i64, weight: fn(&Entry) -> usize) -> Option<i64> {
        let (mut shares, now) = (HashMap::<u64, usize>::new(), Instant::now());
        self.open.values().for_each(|entry| *shares.entry(entry.session).or_default() += weight(entry));
        let waste = |entry: &Entry| weight(entry) as u128 * now.duration_since(entry.used).as_nanos();
        let idle = self.open.iter().filter(|(id, entry)| **id != spared && entry.cursor.is_some());
        idle.max_by_key(|(_, entry)| (shares[&entry.session], waste(entry))).map(|(id, _)| *id)
    }
}

fn reap(cursors: Weak<Cursors>) {
    while let Some(cursors) = cursors.upgrade() {
        let timeout = Duration::from_millis(cursors.timeout_millis.load(Ordering::Relaxed));
        let mut table = cursors.table.lock();
        let allowed = |entry: &Entry| if entry.is_lasting { timeout.max(LASTING_TIMEOUT) } else { timeout };
        table.open.retain(|_, entry| entry.cursor.is_none() || entry.used.elapsed() < allowed(entry));
        table.has_reaper = !table.open.is_empty();
        if !table.has_reaper {
            return;
        }
        drop(table);
        drop(cursors);
        std::thread::sleep(timeout.min(LONGEST_REAPER_SLEEP));
    }
}

impl Cursor {
    fn bytes(&self) -> usize {
        // A document may be held both as it is stored and as it is sent.
        self.held_bytes + 2 * self.largest_document
    }

    fn advance(&mut self) -> Result<bool> {
        let advanced = Held::track(&mut self.held_bytes, || self.stream.advance())?;
        self.largest_document = self.largest_document.max(self.stream.current().as_bytes().len());
        Ok(advanced)
    }

    /// Adds up to `size` documents or 16 MiB to the open array. Returns whether more may follow.
    fn fill(&mut self, batch: &mut Builder, size: u64, look_ahead: bool) -> Result<bool> {
        for sent in 0..size {
            if !std::mem::take(&mut self.is_ahead) && !self.advance()? {
                return Ok(false);
            }
            let document = self.stream.current();
            if batch.size() + document.as_bytes().len() > MAX_DOCUMENT_BYTES && sent > 0 {
                self.is_ahead = true;
                return Ok(true);
            }
            batch.push(Value::document(document));
        }
        // Finding the end now saves the client a round trip.
        if look_ahead && size > 0 {
            self.is_ahead = self.advance()?;
            return Ok(self.is_ahead);
        }
        Ok(true)
    }
}

fn time_until(deadline: Option<Instant>) -> Option<Duration> {
    deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
}

impl Command<'_> {
    /// Replies with the first batch of `stream`, and keeps the rest for `getMore`.
    pub(super) fn open_cursor(
        mut self,
        namespace: &str,
        stream: Stream,
        first: FirstBatch,
        reply: &mut Builder,
    ) -> Result<()> {
        let held_bytes = PARSED_GROWTH * self.bytes + stream.listed_bytes();
        let mut cursor = Cursor { stream, is_ahead: false, time_left: None, held_bytes, largest_document: 0 };
        reply.open("cursor", Kind::Document).open("firstBatch", Kind::Array);
        let mut id = 0;
        if cursor.fill(reply, first.size.unwrap_or(FIRST_BATCH_DOCUMENTS), !first.is_only)? && !first.is_only {
            cursor.time_left = time_until(first.deadline);
            let entry = Entry {
                session: self.session.id,
                driver_session: self.arguments.take("lsid").and_then(session_id).map(Box::from),
                bytes: cursor.bytes(),
                namespace: namespace.into(),
                used: Instant::now(),
                is_lasting: first.is_lasting,
                cursor: Some(cursor),
            };
            id = self.session.client.0.cursors.register(entry, self.store().options().memory_budget);
        }
        reply.close().put("id", id).put("ns", namespace).close();
        Ok(())
    }
}

pub(super) fn get_more(mut command: Command, reply: &mut Builder) -> Result<()> {
    let id = cursor_id(command.subject)?;
    let collection = command.arguments.require("collection", |arguments, name| arguments.string(name))?;
    let size = command.arguments.unsigned("batchSize")?.filter(|&size| size > 0);
    command.accept()?;
    let namespace = [command.database, ".", collection].concat();
    let table = &command.session.client.0.cursors.table;

    let taken = match table.lock().open.get_mut(&id).filter(|entry| entry.session == command.session.id) {
        None => {
            fail!(CursorNotFound, "cursor id {id} not found: it ended, timed out, was killed, or made room for others")
        }
        Some(entry) if entry.namespace != namespace => fail!(Unauthorized, "cursor id {id} is not on {namespace}"),
        Some(entry) => entry.cursor.take(),
    };
    let Some(mut cursor) = taken else { fail!(ConflictingOperationInProgress, "cursor id {id} is in use") };
    // Unless it is put back, the cursor is closed: at its end, after an error, and after a panic.
    let close = std::mem::DropGuard::new((), |()| _ = table.lock().open.remove(&id));
    let deadline = cursor.time_left.and_then(|left| Instant::now().checked_add(left));
    cursor.stream.set_deadline(deadline);
    reply.open("cursor", Kind::Document).open("nextBatch", Kind::Array);
    let has_more = cursor.fill(reply, size.unwrap_or(u64::MAX), true)?;
    reply.close().put("id", if has_more { id } else { 0 }).put("ns", &*namespace).close();
    let mut table = table.lock();
    if has_more && let Some(entry) = table.open.get_mut(&id) {
        std::mem::DropGuard::dismiss(close);
        let growth = cursor.bytes().saturating_sub(entry.bytes);
        (entry.used, entry.bytes) = (Instant::now(), cursor.bytes());
        entry.cursor = Some(Cursor { time_left: time_until(deadline), ..cursor });
        table.most_bytes += growth;
        table.make_room(id, command.store().options().memory_budget);
    }
    Ok(())
}

pub(super) fn kill_cursors(mut command: Command, reply: &mut Builder) -> Result<()> {
    let ids = command.arguments.require("cursors", |arguments, name| arguments.array(name))?;
    let ids: Vec<_> = ids.elements().map(cursor_id).collect::<Result<_>>()?;
    command.accept()?;
    let open = &mut command.session.client.0.cursors.table.lock().open;
    let may_kill = |entry: &Entry| command.session.oversees || entry.session == command.session.id;
    let (killed, not_found): (Vec<_>, Vec<_>) =
        ids.into_iter().partition(|id| open.get(id).is_some_and(may_kill) && open.remove(id).is_some());
    let lists = [
        ("cursorsKilled", killed),
        ("cursorsNotFound", not_found),
        ("cursorsAlive", vec![]),
        ("cursorsUnknown", vec![]),
    ];
    for (name, ids) in lists {
        reply.open(name, Kind::Array);
        ids.into_iter().for_each(|id| _ = reply.push(ValueBuf::from(id).as_value()));
        reply.close();
    }
    Ok(())
}

pub(super) fn end_sessions(command: Command, _: &mut Builder) -> Result<()> {
    let ended: HashSet<_> = command.subject.elements().filter_map(session_id).collect();
    command.session.client.0.cursors.table.lock().open.retain(|_, entry| {
        entry.session != command.session.id || entry.driver_session.as_deref().is_none_or(|id| !ended.contains(id))
    });
    Ok(())
}

fn session_id(session: Value<'_>) -> Option<&[u8]> {
    session.get("id").map(Value::bytes)
}

fn cursor_id(value: Value) -> Result<i64> {
    match value.as_i64() {
        Some(id) => Ok(id),
        None => fail!(TypeMismatch, "a cursor id must be a long, not {}", value.kind()),
    }
}
