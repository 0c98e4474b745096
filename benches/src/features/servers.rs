//! A server of our own, MongoDB's or ebbdb's, through the bare wire client.

use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicI64, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bson::raw::cstr;
use bson::{Document, RawDocument, RawDocumentBuf, Uuid, doc, rawdoc};

use super::DATABASE;
use super::commands::is_write;
use super::measure::{Answer, Interface};
use super::tickets::{Ticket, n_of};
use crate::engines::mongod;
use crate::engines::wire::Pool;

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Server {
    process: Child,
    pub address: SocketAddr,
    pool: Pool,
    session: bson::Binary,
    transactions: AtomicI64,
}

impl Server {
    fn new(process: Child, address: SocketAddr) -> Self {
        Self { process, address, pool: Pool::new(address), session: Uuid::new().into(), transactions: 0.into() }
    }

    pub fn mongod(program: &Path, dir: &Path, is_replica_set: bool) -> Result<Self> {
        let options: &[_] = if is_replica_set { &["--replSet=bench"] } else { &[] };
        let (process, address) = mongod::spawn(program, dir, 2 << 30, options)?;
        let server = Self::new(process, address);
        let wait_for = |field: &str| {
            let started = Instant::now();
            while !server.admin(doc! { "hello": 1 }).is_ok_and(|hello| hello.get_bool(field).is_ok_and(|is| is)) {
                ensure!(started.elapsed() < PATIENCE, "mongod did not start");
                sleep(Duration::from_millis(20));
            }
            Ok(())
        };
        if is_replica_set {
            wait_for("isreplicaset")?;
            let members = [doc! { "_id": 0, "host": address.to_string() }];
            server.admin(doc! { "replSetInitiate": { "_id": "bench", "members": members.as_slice() } })?;
        }
        wait_for("isWritablePrimary")?;
        Ok(server)
    }

    pub fn ebbdb(program: &Path, dir: &Path) -> Result<Self> {
        let mut command = Command::new(program);
        command.arg("serve").arg(dir).args(["--port=0", "--no-auth"]);
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut uri = String::new();
        BufReader::new(process.stdout.take().context("its output is piped")?).read_line(&mut uri)?;
        let port = uri.rsplit(':').next().and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next());
        let port = port.unwrap_or_default().parse().context("ebbdb serve did not start")?;
        Ok(Self::new(process, (Ipv4Addr::LOCALHOST, port).into()))
    }

    pub fn admin(&self, mut command: Document) -> Result<RawDocumentBuf> {
        command.insert("$db", "admin");
        self.pool.call(&command.try_into()?, None)
    }

    /// Sends a command, and reads its cursor to the end or until it would have to wait.
    fn send(&self, command: &RawDocumentBuf, answer: &mut Answer) -> Result<()> {
        let (mut reply, mut batch) = (self.pool.call(command, None)?, "firstBatch");
        while let Ok(cursor) = reply.get_document("cursor") {
            let documents = cursor.get_array(batch)?;
            take(documents.into_iter().filter_map(|found| found.ok()?.as_document()), answer)?;
            let id = cursor.get_i64("id")?;
            if id == 0 || documents.is_empty() {
                return Ok(());
            }
            let collection = cursor.get_str("ns")?.trim_prefix(DATABASE).trim_prefix('.');
            let more = rawdoc! { "getMore": id, "collection": collection, "$db": DATABASE };
            (reply, batch) = (self.pool.call(&more, None)?, "nextBatch");
        }
        match (reply.get("value")?, reply.get_array("values")) {
            (Some(value), _) => take(value.as_document().into_iter(), answer)?,
            (_, Ok(values)) => answer.add(values.into_iter().count() as i64),
            _ => answer.add(n_of(&reply)),
        }
        Ok(())
    }
}

/// Reads documents as raw BSON and then, timed apart, as the typed library does.
fn take<'a>(documents: impl Iterator<Item = &'a RawDocument>, answer: &mut Answer) -> Result<()> {
    let documents = Vec::from_iter(documents);
    documents.iter().for_each(|document| answer.add(n_of(document)));
    let started = Instant::now();
    for document in documents {
        std::hint::black_box(bson::deserialize_from_slice::<Ticket>(document.as_bytes())?);
    }
    answer.decoding += started.elapsed();
    Ok(())
}

impl Interface for Server {
    /// The command with its write concern, and without, as a transaction needs it.
    type Call = [RawDocumentBuf; 2];

    fn prepare(&self, command: Document) -> Result<Self::Call> {
        let mut bare = RawDocumentBuf::try_from(&command)?;
        bare.append(cstr!("$db"), DATABASE);
        let mut synced = bare.clone();
        if is_write(&command) {
            synced.append(cstr!("writeConcern"), rawdoc! { "w": 1, "j": true });
        }
        Ok([synced, bare])
    }

    fn call(&self, calls: &[Self::Call], answer: &mut Answer) -> Result<()> {
        calls.iter().try_for_each(|[command, _]| self.send(command, answer))
    }

    fn transact(&self, calls: &[Self::Call], answer: &mut Answer) -> Result<()> {
        let number = self.transactions.fetch_add(1, Ordering::Relaxed);
        let join = |mut command: RawDocumentBuf| {
            command.append(cstr!("lsid"), rawdoc! { "id": self.session.clone() });
            command.append(cstr!("txnNumber"), number);
            command.append(cstr!("autocommit"), false);
            command
        };
        for (position, [_, command]) in calls.iter().enumerate() {
            let mut command = join(command.clone());
            if position == 0 {
                command.append(cstr!("startTransaction"), true);
            }
            self.send(&command, answer)?;
        }
        let commit = rawdoc! { "commitTransaction": 1, "writeConcern": { "w": 1, "j": true }, "$db": "admin" };
        self.pool.call(&join(commit), None).map(drop)
    }
}

/// The data is of no further use, so nothing waits for a clean close.
impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
