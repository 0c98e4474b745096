//! The end of one life of the store, and the start of the next.

use std::sync::Arc;

use ebbdb_store::{Error, Options, Store};
use ebbdb_ttl::Millis;

use super::{Injection, Simulation};
use crate::compare::{Contents, verify};
use crate::{Ending, Result, ensure};

impl Simulation {
    pub(super) fn restart(&mut self, ending: Ending, clock_step: Millis, paused: bool, peek: bool) -> Result<()> {
        self.store()?;
        let ending = self.end_life(ending)?;
        self.model.time.now += clock_step;
        self.model.time.paused = paused;
        self.clock.set(self.model.time.now);
        self.open(peek, ending).map(drop)
    }

    /// Returns how the life really ended: a halted disk cannot be closed.
    fn end_life(&mut self, ending: Ending) -> Result<Ending> {
        self.held = None;
        self.feed.iter_mut().for_each(|feed| feed.watch = None);
        self.model.possible.append(&mut self.in_doubt);
        let store = self.store.take();
        if let Some(store) = store.as_ref().filter(|_| ending == Ending::Close) {
            let closed = store.close();
            self.probe(self.recorder.take_images(), None)?;
            match closed {
                // With no room for a checkpoint, it only syncs the log.
                Ok(()) if self.is_limited || self.has_struck() => self.model.sync(),
                Ok(()) => self.model.close(),
                Err(error) => self.excuse(error)?,
            }
        }
        let (waiting, counters) = (self.injection.filter(|_| !self.has_struck()), self.disk.counters());
        self.injection = None;
        let ending = if ending == Ending::Close && self.disk.is_halted() { Ending::Kill } else { ending };
        // Even a close gets a copy of the disk, so that nothing of the last life can touch the next.
        self.disk = if ending == Ending::PowerCut { self.disk.power_cut() } else { self.disk.kill() };
        if ending == Ending::Close && store.is_some() {
            let problems = ebbdb_store::check(Arc::new(self.disk.kill_image()))?.problems;
            // A write that failed may have torn a meta slot, until the next open.
            ensure!(problems.is_empty() || counters.faults > 0, "the check of the closed folder found {problems:?}");
        }
        self.recorder.attach(&self.disk);
        self.tally.operations += counters.operations;
        self.tally.faults += counters.faults;
        self.tally.crash_states += u64::from(ending != Ending::Close);
        if let Some(waiting) = waiting {
            self.arm(Injection { at: waiting.at.saturating_sub(counters.operations), earlier_faults: 0, ..waiting });
        }
        if ending == Ending::PowerCut {
            // From here on, a kill vouches for no commit.
            self.model.state.commits = 0;
        }
        Ok(ending)
    }

    /// Opens the store, again and again if faults strike, and finds out which state it has recovered.
    pub(super) fn open(&mut self, peek: bool, ending: Ending) -> Result<Store> {
        let options = Options { expiry_paused: self.model.time.paused, ..self.settings.options(&self.clock) };
        let opened =
            self.peek(peek, &options).and_then(|seen| Ok((seen, Store::open(Arc::new(self.disk.clone()), options)?)));
        self.probe(self.recorder.take_images(), None)?;
        let (seen, store) = match opened {
            Ok(opened) => opened,
            Err(error) => {
                ensure!(self.has_struck(), "the database does not open after {ending:?}: {error}");
                self.excuse(error)?;
                let ending = self.end_life(self.injection.expect("it has struck").ending)?;
                return self.open(peek, ending);
            }
        };
        let (contents, commits) = (Contents::read(store.snapshot()?)?, self.model.state.commits);
        self.model.possible.retain(|state| state.commits >= commits);
        for contents in seen.iter().chain([&contents]) {
            self.model.narrow(contents).map_err(|violation| violation.during(format_args!("after {ending:?}")))?;
        }
        verify(&store)?;
        if let Some(feed) = &mut self.feed
            && !feed.resume(&store, &mut self.model)?
        {
            self.feed = None;
        }
        self.model.resume(store.retention())?;
        Ok(self.store.insert(store).clone())
    }

    /// Opens the database read-only, which must change nothing.
    fn peek(&self, peek: bool, options: &Options) -> ebbdb_store::Result<Option<Contents>> {
        if !peek {
            return Ok(None);
        }
        self.disk.start_trace();
        let store = Store::open(Arc::new(self.disk.clone()), Options { read_only: true, ..options.clone() })?;
        let contents = Contents::read(store.snapshot()?)?;
        assert!(matches!(store.begin(), Err(Error::ReadOnly)), "a read-only store took a write");
        store.close()?;
        assert!(!self.disk.trace().iter().any(|it| it.action.changes_disk()), "a read-only store changed the disk");
        Ok(Some(contents))
    }
}
