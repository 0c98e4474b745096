//! A database that need not fit in memory. Documents are made as they are needed, so the heap is the engine's.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{LOAD_BATCH, Run, UPDATE_BATCH, check_stored};
use crate::data::{self, Stream};
use crate::engines::{Engine, Schema};
use crate::fields::{self, Id};
use crate::meter::{self, Totals};

const HEAP_SAMPLE_INTERVAL: Duration = Duration::from_millis(5);

/// Keeps the longest of some waits.
#[derive(Default)]
struct Longest(Duration);

impl Longest {
    fn time<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let outcome = call();
        self.0 = self.0.max(started.elapsed());
        outcome
    }

    fn totals(&self) -> Totals {
        Totals::of_wait(self.0)
    }
}

impl Run<'_> {
    pub(super) fn scale(&self) -> Result<()> {
        let (engine, half) = (&*(self.open)(Schema::Bare)?, self.docs / 2);
        self.watch_heap("scale_bare", || self.stream(engine, "scale_bare", 0..half))?;
        let loaded = self.watch_heap("scale_build", || self.build_under_traffic(engine, half))?;
        self.watch_heap("scale_indexed", || self.stream(engine, "scale_indexed", loaded..self.docs))?;
        (self.emit)("scale:size", Totals { bytes: Some(meter::size_on_disk(self.dir)?), ..Totals::default() });
        self.watch_heap("scale_random", || self.read_and_update_at_random(engine))
    }

    /// Reports the most heap that the process had while it did `work`.
    fn watch_heap<T>(&self, phase: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let is_done = AtomicBool::new(false);
        let watch = || {
            let mut most = None;
            while !is_done.load(Ordering::Relaxed) {
                most = most.max(meter::heap_bytes());
                thread::sleep(HEAP_SAMPLE_INTERVAL);
            }
            most
        };
        thread::scope(|scope| {
            let watcher = scope.spawn(watch);
            let done = std::mem::DropGuard::new((), |()| is_done.store(true, Ordering::Relaxed));
            let outcome = work();
            drop(done);
            let bytes = watcher.join().expect("the watcher panicked");
            (self.emit)(&format!("{phase}:heap"), Totals { bytes, ..Totals::default() });
            outcome
        })
    }

    fn stream(&self, engine: &dyn Engine, phase: &str, positions: Range<usize>) -> Result<()> {
        let mut longest = Longest::default();
        for first in positions.clone().step_by(LOAD_BATCH) {
            let batch = self.orders(first..positions.end.min(first + LOAD_BATCH));
            longest.time(|| engine.insert(&batch))?;
        }
        (self.emit)(&format!("{phase}:longest_commit"), longest.totals());
        engine.settle()
    }

    /// Reads and inserts in turn while the indexes are built. Returns how many documents there are then.
    fn build_under_traffic(&self, engine: &dyn Engine, before: usize) -> Result<usize> {
        let (mut read, mut insert, mut loaded) = (Longest::default(), Longest::default(), before);
        let (meter, mut rng) = (self.meter(engine), data::rng(Stream::Workload, 2));
        thread::scope(|scope| {
            let build = scope.spawn(|| engine.create_indexes());
            while !build.is_finished() && loaded < self.docs {
                let [old, new] = [rng.usize(..loaded), loaded].map(|position| self.shape.order(position, self.docs));
                read.time(|| check_stored(engine, &old))?;
                insert.time(|| engine.insert(&[new]))?;
                loaded += 1;
            }
            build.join().expect("the build panicked")
        })?;
        (self.emit)("scale_build:traffic", meter.totals(loaded - before));
        (self.emit)("scale_build:longest_read", read.totals());
        (self.emit)("scale_build:longest_commit", insert.totals());
        Ok(loaded)
    }

    fn read_and_update_at_random(&self, engine: &dyn Engine) -> Result<()> {
        let (mut rng, limit) = (data::rng(Stream::Workload, 3), 10 * self.read_time);
        let (meter, mut reads) = (self.meter(engine), 0);
        while meter.elapsed() < limit {
            check_stored(engine, &self.shape.order(rng.usize(..self.docs), self.docs))?;
            reads += 1;
        }
        (self.emit)("scale_reads", meter.totals(reads));

        // A prime stride visits each document at most once, and in no useful order.
        let mut orders = (0..self.docs).map(|step| self.shape.order(step * 15_485_863 % self.docs, self.docs));
        let (meter, mut updates) = (self.meter(engine), 0);
        while meter.elapsed() < limit
            && let batch = Vec::from_iter(orders.by_ref().take(UPDATE_BATCH))
            && let Some(last) = batch.last()
        {
            engine.set_status(&Vec::from_iter(batch.iter().map(|order| Id::of(order))), "returned")?;
            check_stored(engine, &fields::with_text(last, "status", "returned"))?;
            updates += batch.len();
        }
        (self.emit)("scale_updates", meter.totals(updates));
        Ok(())
    }
}
