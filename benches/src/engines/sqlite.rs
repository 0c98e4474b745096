//! SQLite in WAL mode with `synchronous=FULL`: a BSON blob, and indexed columns extracted from it.
//!
//! One connection holds an exclusive lock, which spares readers the file locks and writers the busy waits. Reads go
//! through a map, so they are not held to the cache's size. Limits are literals, because binding one makes SQLite
//! prepare the statement again.

use anyhow::Result;
use bson::{RawDocument, RawDocumentBuf};
use parking_lot::Mutex;
use rusqlite::{Connection, Params, params};
use rustc_hash::FxHashMap;

use super::{CACHE_BYTES, Engine, PAGE, Schema, Setup, Visit};
use crate::data::SWEEP_MILLIS;
use crate::fields::{self, Id, PENDING};

const PAGE_BYTES: usize = 4096;
const ORDERS: &str = "CREATE TABLE IF NOT EXISTS docs(
    id BLOB NOT NULL UNIQUE, uniq TEXT, customer INTEGER, created INTEGER, pending INTEGER, doc BLOB);";
const ORDER_INDEXES: &str = "CREATE UNIQUE INDEX IF NOT EXISTS by_ref ON docs(uniq);
    CREATE INDEX IF NOT EXISTS by_customer ON docs(customer, created);
    CREATE INDEX IF NOT EXISTS by_pending ON docs(created) WHERE pending = 1;";
const SESSIONS: &str = "CREATE TABLE IF NOT EXISTS docs(
    id BLOB NOT NULL UNIQUE, uniq TEXT UNIQUE, expires INTEGER, doc BLOB);
    CREATE INDEX IF NOT EXISTS by_expiry ON docs(expires);";

struct Sqlite {
    connection: Mutex<Connection>,
    schema: Schema,
}

/// The log is checkpointed when it reaches `log_bytes`.
pub fn open(setup: &Setup, log_bytes: usize) -> Result<Box<dyn Engine>> {
    let connection = Connection::open(setup.dir.join("data.sqlite"))?;
    // `fullfsync` matters only on macOS, where the other engines flush the drive's cache too.
    connection.execute_batch(&format!(
        "PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON;
         PRAGMA cache_size=-{}; PRAGMA mmap_size=2147418112; PRAGMA temp_store=MEMORY; PRAGMA threads=2;
         PRAGMA wal_autocheckpoint={};",
        CACHE_BYTES / 1024,
        log_bytes / PAGE_BYTES,
    ))?;
    connection.execute_batch(if setup.schema == Schema::Sessions { SESSIONS } else { ORDERS })?;
    if setup.schema == Schema::Orders {
        connection.execute_batch(ORDER_INDEXES)?;
    }
    Ok(Box::new(Sqlite { connection: Mutex::new(connection), schema: setup.schema }))
}

impl Sqlite {
    fn query(&self, sql: &str, params: impl Params, visit: Visit) -> Result<()> {
        let connection = self.connection.lock();
        let mut statement = connection.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()? {
            visit(RawDocument::from_bytes(row.get_ref(0)?.as_blob()?)?);
        }
        Ok(())
    }

    fn write<T>(&self, body: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let mut connection = self.connection.lock();
        let transaction = connection.transaction()?;
        let value = body(&transaction)?;
        transaction.commit()?;
        Ok(value)
    }
}

impl Engine for Sqlite {
    fn insert(&self, documents: &[RawDocumentBuf]) -> Result<()> {
        let are_sessions = self.schema == Schema::Sessions;
        let sql = if are_sessions {
            "INSERT INTO docs VALUES(?, ?, ?, ?)"
        } else {
            "INSERT INTO docs VALUES(?, ?, ?, ?, ?, ?)"
        };
        self.write(|connection| {
            let mut insert = connection.prepare_cached(sql)?;
            for new in documents {
                let (id, key) = (fields::id_bytes(new), fields::text(new, self.schema.unique_field().as_str()));
                if are_sessions {
                    insert.execute((id, key, fields::expires_at(new), new.as_bytes()))?;
                } else {
                    let (customer, created) = (fields::customer(new), fields::created_at(new));
                    insert.execute((id, key, customer, created, fields::is_pending(new), new.as_bytes()))?;
                }
            }
            Ok(())
        })
    }

    fn set_status(&self, ids: &[Id], status: &str) -> Result<()> {
        self.write(|connection| {
            let mut select = connection.prepare_cached("SELECT rowid, doc FROM docs WHERE id = ?")?;
            let mut update = connection.prepare_cached("UPDATE docs SET pending = ?, doc = ? WHERE rowid = ?")?;
            for id in ids {
                let (row, old): (i64, Vec<u8>) = select.query_row([id.as_ref()], |row| row.try_into())?;
                let new = fields::with_text(RawDocument::from_bytes(&old)?, "status", status);
                update.execute(params![status == PENDING, new.as_bytes(), row])?;
            }
            Ok(())
        })
    }

    fn by_id(&self, id: &Id, visit: Visit) -> Result<()> {
        self.query("SELECT doc FROM docs WHERE id = ?", [id.as_ref()], visit)
    }

    fn by_unique(&self, key: &str, visit: Visit) -> Result<()> {
        self.query("SELECT doc FROM docs WHERE uniq = ?", [key], visit)
    }

    fn oldest_pending(&self, visit: Visit) -> Result<()> {
        self.query(&format!("SELECT doc FROM docs WHERE pending = 1 ORDER BY created LIMIT {PAGE}"), [], visit)
    }

    fn by_customer(&self, first: i32, visit: Visit) -> Result<()> {
        let sql = format!("SELECT doc FROM docs WHERE customer >= ? ORDER BY customer, created LIMIT {PAGE}");
        self.query(&sql, [first], visit)
    }

    fn count_pending(&self) -> Result<usize> {
        let sql = "SELECT count(*) FROM docs WHERE pending = 1";
        Ok(self.connection.lock().query_row(sql, [], |row| row.get::<_, u32>(0))? as usize)
    }

    /// `GROUP BY` would sort the rows, which is slower than hashing them here.
    fn totals_by_customer(&self) -> Result<Vec<(i32, f64)>> {
        let mut totals = FxHashMap::default();
        let mut add = |order: &RawDocument| *totals.entry(fields::customer(order)).or_default() += fields::total(order);
        self.query("SELECT doc FROM docs", [], &mut add)?;
        Ok(totals.into_iter().collect())
    }

    fn create_indexes(&self) -> Result<bool> {
        self.write(|connection| Ok(connection.execute_batch(ORDER_INDEXES)?))?;
        Ok(true)
    }

    fn sweep(&self, limit: usize) -> Result<usize> {
        let sql = format!(
            "DELETE FROM docs WHERE rowid IN (SELECT rowid FROM docs WHERE expires < ? ORDER BY expires LIMIT {limit})"
        );
        self.write(|connection| Ok(connection.prepare_cached(&sql)?.execute([SWEEP_MILLIS])?))
    }

    fn settle(&self) -> Result<()> {
        Ok(self.connection.lock().execute_batch("PRAGMA wal_checkpoint(RESTART)")?)
    }
}
