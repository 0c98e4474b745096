//! The open connections, kept to limit their number and to end them.

use std::collections::BTreeMap;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

const MAX_CONNECTIONS: u64 = 4000;
/// File descriptors that connections leave to the database, which must be able to start a file at any time.
const SPARE_DESCRIPTORS: u64 = 128;

pub(crate) struct Connections {
    limit: usize,
    table: Mutex<Table>,
    one_ended: Condvar,
}

#[derive(Default)]
struct Table {
    open: BTreeMap<u64, Entry>,
    /// How many there have been, which is the id of the latest.
    created: u64,
}

struct Entry {
    stream: Arc<TcpStream>,
    is_admitted: bool,
}

/// What `serverStatus` reports.
pub(crate) struct Counts {
    pub current: usize,
    pub available: usize,
    pub created: u64,
}

impl Connections {
    /// Raises the process's limit on open files as far as the connections need, if it may.
    pub fn new() -> Self {
        let wanted = MAX_CONNECTIONS + SPARE_DESCRIPTORS;
        let allowed = rlimit::increase_nofile_limit(wanted).unwrap_or(wanted).min(wanted);
        let limit = allowed - SPARE_DESCRIPTORS.min(allowed / 2);
        if limit < MAX_CONNECTIONS {
            tracing::warn!("the process may open only {allowed} files, so it takes only {limit} connections");
        }
        Self { limit: limit as usize, table: Mutex::default(), one_ended: Condvar::new() }
    }

    /// Gives the connection an id, if there is room.
    ///
    /// At the limit, the oldest connection that has not authenticated makes way, so that strangers can't shut users
    /// out by holding connections open.
    pub fn add(&self, stream: Arc<TcpStream>, is_admitted: bool) -> Option<u64> {
        let mut table = self.table.lock();
        if table.open.len() >= self.limit {
            let (_, stranger) = table.open.extract_if(.., |_, entry| !entry.is_admitted).next()?;
            let _ = stranger.stream.shutdown(Shutdown::Both);
        }
        table.created += 1;
        let id = table.created;
        table.open.insert(id, Entry { stream, is_admitted });
        Some(id)
    }

    pub fn admit(&self, id: u64) {
        self.table.lock().open.entry(id).and_modify(|entry| entry.is_admitted = true);
    }

    pub fn remove(&self, id: u64) {
        self.table.lock().open.remove(&id);
        self.one_ended.notify_all();
    }

    pub fn counts(&self) -> Counts {
        let table = self.table.lock();
        Counts { current: table.open.len(), available: self.limit - table.open.len(), created: table.created }
    }

    /// Lets running commands finish and answer, for at most `grace`, and ends every connection.
    pub fn close_all(&self, grace: Duration) {
        let shut = |table: &Table, how| table.open.values().for_each(|entry| _ = entry.stream.shutdown(how));
        let mut table = self.table.lock();
        shut(&table, Shutdown::Read);
        self.one_ended.wait_while_for(&mut table, |table| !table.open.is_empty(), grace);
        shut(&table, Shutdown::Both);
    }
}
