//! Filling a database, indexing it, and opening it after a kill.

use anyhow::Result;
use bson::RawDocumentBuf;

use super::{CHECK_STRIDE, LOAD_BATCH, MOST_ROUNDS, Run, check_stored, reads};
use crate::engines::Schema;
use crate::fields;
use crate::meter::{Meter, Totals};

impl Run<'_> {
    pub(super) fn load(&self, phase: &str, schema: Schema) -> Result<()> {
        let orders = self.orders(0..self.docs);
        let bytes = orders.iter().map(|order| order.as_bytes().len() as u64).sum();
        let entries = 2 * self.docs + orders.iter().filter(|order| fields::is_pending(order)).count();
        (self.emit)("bson", Totals { bytes: Some(bytes), ..Totals::default() });
        (self.emit)("index_entries", Totals { ops: Some(entries), ..Totals::default() });

        let engine = (self.open)(schema)?;
        let meter = self.meter(&*engine);
        orders.chunks(LOAD_BATCH).try_for_each(|batch| engine.insert(batch))?;
        self.finish(engine, &meter, phase, self.docs, schema)?;

        let engine = (self.open)(schema)?;
        orders.iter().step_by(CHECK_STRIDE).try_for_each(|order| check_stored(&*engine, order))?;
        engine.close()
    }

    pub(super) fn create_indexes(&self) -> Result<()> {
        let engine = (self.open)(Schema::Bare)?;
        let meter = self.meter(&*engine);
        if engine.create_indexes()? {
            engine.settle()?;
            (self.emit)("create_indexes", meter.totals(1));
            reads::check_indexes(&*engine, &self.orders(0..self.docs))?;
        }
        engine.close()
    }

    fn orders_before_the_kill(&self) -> Vec<RawDocumentBuf> {
        let first = self.spare(MOST_ROUNDS as usize).start;
        self.orders(first..first + self.docs / 20)
    }

    pub(super) fn crash(&self) -> Result<()> {
        let engine = (self.open)(Schema::Orders)?;
        self.orders_before_the_kill().chunks(LOAD_BATCH).try_for_each(|batch| engine.insert(batch))?;
        engine.kill_server()?;
        // The suite takes this line as proof that the death which follows was meant.
        (self.emit)("crash", Totals::default());
        #[cfg(unix)]
        rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL)?;
        std::process::abort()
    }

    pub(super) fn reopen(&self) -> Result<()> {
        let orders = self.orders_before_the_kill();
        let meter = Meter::start(self.dir, None);
        let engine = (self.open)(Schema::Orders)?;
        check_stored(&*engine, &orders[orders.len() - 1])?;
        (self.emit)("reopen", meter.totals(1));
        orders.iter().step_by(CHECK_STRIDE).try_for_each(|order| check_stored(&*engine, order))?;
        engine.close()
    }
}
