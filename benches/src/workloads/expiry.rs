//! Deleting the sessions that have expired.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{CHECK_STRIDE, Run, check_stored, collect, find_by_id};
use crate::data::{self, SWEEP_MILLIS, Stream};
use crate::engines::{Engine, Schema};
use crate::fields;
use crate::meter::Totals;

impl Run<'_> {
    pub(super) fn expire(&self, phase: &str, batch: usize, scattered: bool) -> Result<()> {
        let sessions = Vec::from_fn(self.docs, |position| data::session(position, self.docs, scattered));
        let engine = (self.open)(Schema::Sessions)?;
        sessions.chunks(100_000).try_for_each(|batch| engine.insert(batch))?;
        engine.settle()?;

        engine.start_expiry()?;
        let meter = self.meter(&*engine);
        let deleted = sweep_all(&*engine, batch)?;
        let expired = sessions.iter().filter(|session| fields::expires_at(session) < SWEEP_MILLIS);
        self.finish(engine, &meter, phase, deleted, Schema::Sessions)?;
        ensure!(deleted == expired.count(), "the sweep deleted the wrong number of sessions");

        let engine = (self.open)(Schema::Sessions)?;
        for session in sessions.iter().step_by(CHECK_STRIDE) {
            let expected = (fields::expires_at(session) >= SWEEP_MILLIS).then_some(session);
            let by_token = collect(|visit| engine.by_unique(fields::text(session, "token"), visit))?;
            let is_right = by_token.iter().eq(expected) && find_by_id(&*engine, session)?.iter().eq(expected);
            ensure!(is_right, "the sweep deleted the wrong sessions");
        }
        engine.close()
    }

    pub(super) fn expire_latency(&self) -> Result<()> {
        let engine = &*(self.open)(Schema::Sessions)?;
        if !engine.has_background_sweeper() {
            return Ok(());
        }
        let session = |position| data::session(position, self.docs, false);
        Vec::from_fn(self.docs, session).chunks(10_000).try_for_each(|batch| engine.insert(batch))?;
        engine.settle()?;

        let (mut rng, mut spare) = (data::rng(Stream::Workload, 4), self.docs..);
        let mut traffic = |phase: &str, is_over: &dyn Fn() -> bool| -> Result<()> {
            let mut waits: [Vec<Duration>; 2] = Default::default();
            while waits[0].is_empty() || !is_over() {
                let [old, new] =
                    [rng.usize(self.docs / 2..self.docs), spare.next().expect("it has no end")].map(session);
                let started = Instant::now();
                check_stored(engine, &old)?;
                let read = started.elapsed();
                engine.insert(&[new])?;
                waits[0].push(read);
                waits[1].push(started.elapsed() - read);
            }
            for (kind, mut waits) in ["read", "insert"].into_iter().zip(waits) {
                waits.sort();
                (self.emit)(&format!("{phase}:{kind}_p99"), Totals::of_wait(waits[waits.len() * 99 / 100]));
            }
            Ok(())
        };
        let started = Instant::now();
        traffic("before_sweep", &|| started.elapsed() > 4 * self.read_time)?;
        engine.start_expiry()?;
        let meter = self.meter(engine);
        thread::scope(|scope| {
            let watcher = scope.spawn(|| sweep_all(engine, usize::MAX));
            traffic("during_sweep", &|| watcher.is_finished())?;
            watcher.join().expect("the watcher panicked")
        })?;
        (self.emit)("expire_loaded", meter.totals(self.docs / 2));
        ensure!(find_by_id(engine, &session(self.docs / 2 - 1))?.is_empty(), "the sweep ended too soon");
        Ok(())
    }
}

fn sweep_all(engine: &dyn Engine, batch: usize) -> Result<usize> {
    let mut deleted = 0;
    while let count @ 1.. = engine.sweep(batch)? {
        deleted += count;
    }
    Ok(deleted)
}
