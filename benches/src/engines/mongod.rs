//! A MongoDB server of our own, on a free local port. Every write carries `j: true`.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bson::raw::cstr;
use bson::{DateTime, RawArrayBuf, RawDocumentBuf, rawdoc};
use parking_lot::Mutex;

use super::wire::Pool;
use super::{Engine, PAGE, Schema, Setup, Visit, customer_and_total, group_by_customer};
use crate::data::SWEEP_MILLIS;
use crate::fields::{Id, PENDING};

const DATABASE: &str = "bench";
const COLLECTION: &str = "docs";
const PATIENCE: Duration = Duration::from_secs(600);

struct Mongod {
    process: Mutex<Child>,
    pool: Pool,
    schema: Schema,
    /// The number of sessions when `sweep` last looked.
    unswept: AtomicUsize,
}

/// Starts a server that expires nothing. It listens on the address once it is ready.
pub fn spawn(program: &Path, dir: &Path, cache_bytes: usize, options: &[&str]) -> Result<(Child, SocketAddr)> {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let mut command = Command::new(program);
    command.arg("--dbpath").arg(dir).args(options).args([
        &format!("--bind_ip={}", address.ip()),
        &format!("--port={}", address.port()),
        &format!("--wiredTigerCacheSizeGB={}", (cache_bytes >> 20) as f64 / 1000.0),
        "--setParameter=ttlMonitorEnabled=false",
        "--setParameter=ttlMonitorSleepSecs=1",
    ]);
    command.args(cfg!(unix).then_some("--nounixsocket"));
    let process = command.stdout(Stdio::null()).spawn().with_context(|| format!("cannot run {}", program.display()))?;
    Ok((process, address))
}

pub fn open(setup: &Setup, cache_bytes: usize) -> Result<Box<dyn Engine>> {
    let program = setup.mongod.context("give the path of MongoDB's server with --mongod")?;
    let is_new = setup.dir.read_dir()?.next().is_none();
    let (process, address) = spawn(program, setup.dir, cache_bytes, &[])?;
    let server = Mongod { process: process.into(), pool: Pool::new(address), schema: setup.schema, unswept: 0.into() };
    server.wait_until("start", || Ok(server.admin(rawdoc! { "ping": 1 }).is_ok()))?;
    if is_new {
        server.write(rawdoc! { "create": COLLECTION }, None)?;
        server.build(setup.schema)?;
        server.settle()?;
    }
    Ok(Box::new(server))
}

impl Mongod {
    fn wait_until(&self, what: &str, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
        let started = Instant::now();
        while !is_done()? {
            if let Some(status) = self.process.lock().try_wait()? {
                bail!("mongod ended with {status}");
            }
            ensure!(started.elapsed() < PATIENCE, "mongod did not {what}");
            sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    fn admin(&self, mut command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        command.append(cstr!("$db"), "admin");
        self.pool.call(&command, None)
    }

    fn read(&self, mut command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        command.append(cstr!("$db"), DATABASE);
        self.pool.call(&command, None)
    }

    fn write(&self, mut command: RawDocumentBuf, sequence: Option<(&str, &[RawDocumentBuf])>) -> Result<()> {
        command.append(cstr!("writeConcern"), rawdoc! { "w": 1, "j": true });
        command.append(cstr!("$db"), DATABASE);
        self.pool.call(&command, sequence).map(drop)
    }

    fn build(&self, schema: Schema) -> Result<()> {
        if schema == Schema::Bare {
            return Ok(());
        }
        self.write(bson::doc! { "createIndexes": COLLECTION, "indexes": schema.indexes() }.try_into()?, None)
    }

    /// Runs a command that opens a cursor, and reads all of it.
    fn stream(&self, command: RawDocumentBuf, visit: Visit) -> Result<()> {
        let (mut reply, mut batch) = (self.read(command)?, "firstBatch");
        loop {
            let cursor = reply.get_document("cursor")?;
            for found in cursor.get_array(batch)? {
                visit(found?.as_document().context("a result is no document")?);
            }
            match cursor.get_i64("id")? {
                0 => return Ok(()),
                id => (reply, batch) = (self.read(rawdoc! { "getMore": id, "collection": COLLECTION })?, "nextBatch"),
            }
        }
    }

    fn find_one(&self, filter: RawDocumentBuf, visit: Visit) -> Result<()> {
        self.stream(rawdoc! { "find": COLLECTION, "filter": filter, "limit": 1, "singleBatch": true }, visit)
    }

    /// Looks from the latest date back, where no deleted entries lie in the way until the sweep is over.
    fn has_expired_sessions(&self) -> Result<bool> {
        let expired = rawdoc! { "expiresAt": { "$lt": DateTime::from_millis(SWEEP_MILLIS) } };
        let mut found = false;
        self.find_page(expired, rawdoc! { "expiresAt": -1 }, &mut |_| found = true)?;
        Ok(found)
    }

    fn find_page(&self, filter: RawDocumentBuf, sort: RawDocumentBuf, visit: Visit) -> Result<()> {
        self.stream(rawdoc! { "find": COLLECTION, "filter": filter, "sort": sort, "limit": PAGE as i32 }, visit)
    }

    fn count(&self, filter: RawDocumentBuf) -> Result<usize> {
        Ok(self.read(rawdoc! { "count": COLLECTION, "query": filter })?.get_i32("n")? as usize)
    }
}

impl Drop for Mongod {
    fn drop(&mut self) {
        // The server hangs up instead of replying.
        let _ = self.admin(rawdoc! { "shutdown": 1 });
        let has_ended = || Ok(self.process.lock().try_wait()?.is_some());
        if self.wait_until("stop", has_ended).is_err() {
            let _ = self.kill_server();
        }
    }
}

impl Engine for Mongod {
    fn insert(&self, documents: &[RawDocumentBuf]) -> Result<()> {
        self.write(rawdoc! { "insert": COLLECTION }, Some(("documents", documents)))
    }

    fn set_status(&self, ids: &[Id], status: &str) -> Result<()> {
        let update = |id: &Id| rawdoc! { "q": id.filter(), "u": { "$set": { "status": status } } };
        self.write(rawdoc! { "update": COLLECTION }, Some(("updates", &Vec::from_iter(ids.iter().map(update)))))
    }

    fn by_id(&self, id: &Id, visit: Visit) -> Result<()> {
        self.find_one(id.filter(), visit)
    }

    fn by_unique(&self, key: &str, visit: Visit) -> Result<()> {
        self.find_one(RawDocumentBuf::from_iter([(self.schema.unique_field(), key)]), visit)
    }

    fn oldest_pending(&self, visit: Visit) -> Result<()> {
        self.find_page(rawdoc! { "status": PENDING }, rawdoc! { "createdAt": 1 }, visit)
    }

    fn by_customer(&self, first: i32, visit: Visit) -> Result<()> {
        self.find_page(rawdoc! { "customerId": { "$gte": first } }, rawdoc! { "customerId": 1, "createdAt": 1 }, visit)
    }

    fn count_pending(&self) -> Result<usize> {
        self.count(rawdoc! { "status": PENDING })
    }

    fn totals_by_customer(&self) -> Result<Vec<(i32, f64)>> {
        let pipeline = RawArrayBuf::from_iter([RawDocumentBuf::try_from(group_by_customer())?]);
        let mut totals = Vec::new();
        let command = rawdoc! { "aggregate": COLLECTION, "pipeline": pipeline, "cursor": { "batchSize": i32::MAX } };
        self.stream(command, &mut |group| totals.push(customer_and_total(group)))?;
        totals.into_iter().collect()
    }

    fn create_indexes(&self) -> Result<bool> {
        self.build(Schema::Orders).map(|()| true)
    }

    /// Returns at the first deletion, so that the monitor's sleep is not timed.
    fn start_expiry(&self) -> Result<()> {
        let before = self.count(rawdoc! {})?;
        self.unswept.store(before, Ordering::Relaxed);
        self.admin(rawdoc! { "setParameter": 1, "ttlMonitorEnabled": true })?;
        self.wait_until("start to expire", || Ok(self.count(rawdoc! {})? < before))
    }

    /// Watches the monitor, by a count that costs the server nothing.
    fn sweep(&self, _limit: usize) -> Result<usize> {
        let before = self.unswept.load(Ordering::Relaxed);
        self.wait_until("expire", || {
            sleep(Duration::from_millis(20));
            Ok(self.count(rawdoc! {})? < before || !self.has_expired_sessions()?)
        })?;
        let after = self.count(rawdoc! {})?;
        self.unswept.store(after, Ordering::Relaxed);
        Ok(before - after)
    }

    fn has_background_sweeper(&self) -> bool {
        true
    }

    fn settle(&self) -> Result<()> {
        self.admin(rawdoc! { "fsync": 1 }).map(drop)
    }

    fn server(&self) -> Option<u32> {
        Some(self.process.lock().id())
    }

    fn kill_server(&self) -> Result<()> {
        let mut process = self.process.lock();
        process.kill()?;
        process.wait()?;
        Ok(())
    }
}
