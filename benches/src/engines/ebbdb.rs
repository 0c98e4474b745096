//! ebbdb through its public library, with default settings. Building each query is part of its time.

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use bson::{RawDocumentBuf, doc, rawdoc};
use ebbdb::{Client, Collection, Database, OpenOptions, TestClock, WriteModel};

use super::{Account, Engine, PAGE, Schema, Setup, Visit, customer_and_total, group_by_customer};
use crate::data::{START_MILLIS, SWEEP_MILLIS};
use crate::fields::{Id, PENDING};

const COLLECTION: &str = "docs";

struct Ebbdb {
    client: Client,
    database: Database,
    documents: Collection<RawDocumentBuf>,
    schema: Schema,
    /// Used only for sessions, which must not expire until the sweep is timed.
    clock: TestClock,
    background_sweeps: bool,
}

pub fn open(setup: &Setup) -> Result<Box<dyn Engine>> {
    let is_new = setup.dir.read_dir()?.next().is_none();
    let clock = TestClock::new(START_MILLIS - 1);
    let Setup { schema, background_sweeps, .. } = *setup;
    let client = match schema {
        Schema::Sessions => OpenOptions::new().clock(clock.clone()).sweeper(background_sweeps).open(setup.dir)?,
        Schema::Orders | Schema::Bare => ebbdb::open(setup.dir)?,
    };
    let database = client.database("bench");
    let engine =
        Ebbdb { documents: database.collection(COLLECTION), client, database, schema, clock, background_sweeps };
    if is_new && schema != Schema::Bare {
        engine.build(schema)?;
    }
    Ok(Box::new(engine))
}

impl Ebbdb {
    fn build(&self, schema: Schema) -> Result<()> {
        self.database.run_command(doc! { "createIndexes": COLLECTION, "indexes": schema.indexes() })?;
        Ok(())
    }

    fn unswept(&self) -> Result<u64> {
        Ok(self.client.stats()?.collections.iter().map(|collection| collection.unswept).sum())
    }

    fn find_one(&self, filter: RawDocumentBuf, visit: Visit) -> Result<()> {
        self.documents.find_one(filter).run()?.as_deref().map(visit);
        Ok(())
    }

    fn find_page(&self, filter: RawDocumentBuf, sort: RawDocumentBuf, visit: Visit) -> Result<()> {
        let mut cursor = self.documents.find(filter).sort(sort).limit(PAGE as i64).run()?;
        while cursor.advance()? {
            visit(cursor.current());
        }
        Ok(())
    }
}

impl Engine for Ebbdb {
    fn insert(&self, documents: &[RawDocumentBuf]) -> Result<()> {
        match documents {
            [one] => drop(self.documents.insert_one(one).run()?),
            many => drop(self.documents.insert_many(many).run()?),
        }
        Ok(())
    }

    fn set_status(&self, ids: &[Id], status: &str) -> Result<()> {
        let update = |id: &Id| WriteModel::update_one(id.filter(), rawdoc! { "$set": { "status": status } });
        let result = self.documents.bulk_write(ids.iter().map(update)).run()?;
        ensure!(result.modified_count == ids.len() as u64, "no such order");
        Ok(())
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
        Ok(self.documents.count_documents(rawdoc! { "status": PENDING }).run()? as usize)
    }

    fn totals_by_customer(&self) -> Result<Vec<(i32, f64)>> {
        let mut cursor = self.documents.aggregate([group_by_customer()]).run()?;
        let mut totals = Vec::new();
        while cursor.advance()? {
            totals.push(customer_and_total(cursor.current())?);
        }
        Ok(totals)
    }

    fn create_indexes(&self) -> Result<bool> {
        self.build(Schema::Orders).map(|()| true)
    }

    fn start_expiry(&self) -> Result<()> {
        self.clock.set(SWEEP_MILLIS);
        // This wakes the sweeper, which can't see a test clock move.
        Ok(self.client.resume_expiry()?)
    }

    fn sweep(&self, limit: usize) -> Result<usize> {
        if !self.background_sweeps {
            return Ok(self.client.sweep(limit)?);
        }
        let before = self.unswept()?;
        while before > 0 && self.unswept()? == before {
            thread::sleep(Duration::from_millis(20));
        }
        Ok((before - self.unswept()?) as usize)
    }

    fn has_background_sweeper(&self) -> bool {
        self.background_sweeps
    }

    fn account(&self) -> Result<Option<Account>> {
        Ok(Some(Account { written_bytes: self.client.stats()?.written.total, unswept: self.unswept()? }))
    }

    fn settle(&self) -> Result<()> {
        Ok(self.client.finish_deferred_work()?)
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(self.client.close()?)
    }
}
