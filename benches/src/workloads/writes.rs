//! Small commits to a loaded database.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::Result;
use bson::RawDocumentBuf;

use super::reads::check_oldest_pending;
use super::{CHECK_STRIDE, LOAD_BATCH, Run, UPDATE_BATCH, check_stored};
use crate::data::{self, Stream};
use crate::engines::{Engine, Schema};
use crate::fields::{self, Id, PENDING};

impl Run<'_> {
    /// The documents that are set aside for a round's single commits. An engine that uses up its share stops early.
    pub(super) fn spare(&self, round: usize) -> Range<usize> {
        let count = self.docs.min(200_000);
        self.docs + round * count..self.docs + (round + 1) * count
    }

    pub(super) fn writes(&self) -> Result<()> {
        let mut orders = self.orders(0..self.docs);
        data::rng(Stream::Workload, 1).shuffle(&mut orders);
        let (pending, others): (Vec<_>, Vec<_>) = orders.into_iter().partition(|order| fields::is_pending(order));
        let spare = self.orders(self.spare(self.round));
        let (for_one, for_eight) = spare.split_at(spare.len() / 4);

        let engine = &*(self.open)(Schema::Orders)?;
        let shipped = self.time_updates(engine, "ship_pending", &pending, "shipped")?;
        check_oldest_pending(engine, &pending[shipped..])?;
        self.time_updates(
            engine,
            "flip_other",
            &others[self.round * (self.docs / 20)..][..self.docs / 20],
            "returned",
        )?;
        let added = [self.time_commits(engine, 1, for_one)?, self.time_commits(engine, 8, for_eight)?];

        // The next round finds the same orders pending.
        let ids = |orders: &[RawDocumentBuf]| {
            Vec::from_iter(orders.iter().filter(|it| fields::is_pending(it)).map(|it| Id::of(it)))
        };
        ids(&added.concat()).chunks(LOAD_BATCH).try_for_each(|batch| engine.set_status(batch, "shipped"))?;
        ids(&pending[..shipped]).chunks(LOAD_BATCH).try_for_each(|batch| engine.set_status(batch, PENDING))?;
        engine.settle()
    }

    /// Returns how many orders there was time for.
    fn time_updates(&self, engine: &dyn Engine, phase: &str, orders: &[RawDocumentBuf], status: &str) -> Result<usize> {
        let ids: Vec<Id> = orders.iter().map(|order| Id::of(order)).collect();
        let meter = self.meter(engine);
        let mut done = 0;
        for batch in ids.chunks(UPDATE_BATCH).take_while(|_| meter.elapsed() < 10 * self.read_time) {
            engine.set_status(batch, status)?;
            done += batch.len();
        }
        self.settle(engine, &meter, phase, done)?;
        for order in orders[..done].iter().rev().step_by(CHECK_STRIDE) {
            check_stored(engine, &fields::with_text(order, "status", status))?;
        }
        Ok(done)
    }

    /// Returns the orders that there was time for.
    fn time_commits<'a>(
        &self,
        engine: &dyn Engine,
        threads: usize,
        orders: &'a [RawDocumentBuf],
    ) -> Result<&'a [RawDocumentBuf]> {
        let (next, limit) = (AtomicUsize::new(0), 2 * self.read_time);
        let meter = self.meter(engine);
        let writer = || -> Result<()> {
            while meter.elapsed() < limit
                && let Some(order) = orders.get(next.fetch_add(1, Ordering::Relaxed))
            {
                engine.insert(std::slice::from_ref(order))?;
            }
            Ok(())
        };
        thread::scope(|scope| {
            let writers = Vec::from_fn(threads, |_| scope.spawn(writer));
            writers.into_iter().try_for_each(|writer| writer.join().expect("a writer panicked"))
        })?;
        let done = next.into_inner().min(orders.len());
        self.settle(engine, &meter, &format!("commit_{threads}"), done)?;
        orders[..done].iter().rev().step_by(CHECK_STRIDE).try_for_each(|order| check_stored(engine, order))?;
        Ok(&orders[..done])
    }
}
