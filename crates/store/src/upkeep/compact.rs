//! Rewrites everything, so that no file holds a byte of a document that was deleted or had expired.
//!
//! Such bytes can be in segments, in dictionaries (which are samples of documents) and in index pages. So every
//! document is moved to a new segment and packed against a new dictionary, every index becomes one new tree, and
//! compaction ends only when all the older files have been unlinked.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use crate::shared::{Shared, Writable};
use crate::write::Packers;
use crate::{Cause, Error, Result};

const POLL: Duration = Duration::from_millis(10);

/// For each kind of file, the highest number that may hold deleted data.
struct Tainted {
    segment: u64,
    dictionary: u64,
    page_file: u64,
}

impl Shared {
    pub fn compact(&self, patience: Duration) -> Result<()> {
        let writable = self.writable()?;
        let (_building, _merging) = (writable.building.lock(), writable.merging.lock());
        let tainted = self.stop_on_io(self.rewrite_all(writable))?;
        for _ in 0..=patience.div_duration_f32(POLL) as u64 {
            self.checkpoint_when(|_| true, true)?;
            self.files.remove_unused(&*self.disk)?;
            let files = &self.files;
            if files.segments.files().all().iter().all(|file| file.number() > tainted.segment)
                && files.dictionaries.files.all().iter().all(|file| file.number > tainted.dictionary)
                && files.pager.files().all().iter().all(|file| file.reference().number > tainted.page_file)
            {
                // A power cut must not bring the old files back.
                return self.stop_on_io(self.disk.sync().map_err(Error::from));
            }
            thread::sleep(POLL);
        }
        Err(Error::Busy(format!("compaction cannot remove the old files, which are held by {}", self.holders())))
    }

    fn rewrite_all(&self, writable: &Writable) -> Result<Tainted> {
        self.drain()?;
        let mut core = self.lock_core(writable)?;
        let segment = core.log.segment().number();
        let dictionary = self.files.dictionaries.files.all().last().map_or(0, |last| last.number);
        core.packers = Packers::default();
        core.rearrange(|head| {
            for id in Vec::from_iter(head.collections.keys().copied()) {
                head.collection_mut(id).expect("it was just listed").facts.dictionary = 0;
            }
        });
        self.roll_log(&mut core, 0, false)?;
        let victims = self.usage.lock().segments.iter().filter(|it| it.number <= segment).cloned().collect();
        drop(core);
        self.evacuate(writable, victims, true)?;
        self.checkpoint()?;

        let checkpointer = writable.checkpointer.lock();
        let page_file = self.files.pager.files().all().last().map_or(0, |last| last.reference().number);
        // The lock keeps a checkpoint from claiming a small tree, which would then be left out.
        self.rewrite(writable, Cause::Cleaner, |index| Some(0..index.stack.trees().len()))?;
        // Even with no tree to rewrite, the manifest is to be replaced.
        self.rearrange(writable, |_| ())?;
        drop(checkpointer);
        Ok(Tainted { segment, dictionary, page_file })
    }

    fn holders(&self) -> String {
        let version = self.version();
        let scans = version.collections.values().map(|it| (it.open_scans.load(Ordering::Relaxed), it.namespace()));
        let mut holders: Vec<_> = scans
            .filter(|(open, _)| *open > 0)
            .map(|(open, name)| format!("{open} open cursor(s) on {name}"))
            .collect();
        holders.extend(
            Some(self.holds.lock().len()).filter(|&open| open > 0).map(|open| format!("{open} open change feed(s)")),
        );
        if holders.is_empty() { "an open cursor, transaction or backup".into() } else { holders.join(", ") }
    }
}
