//! Gives the space of dead documents back to the file system.
//!
//! A segment with no live document is retired by the next checkpoint. Under expiry that is the usual end, and nothing
//! is copied. Otherwise the cleaner empties the deadest segments, by moving their live documents to the end of the log.

use std::collections::BTreeSet;

use ebbdb_btree::Direction;
use ebbdb_query::key::KeyRange;
use ebbdb_wal::Position;

use crate::document::{Address, as_document};
use crate::shared::{Shared, Writable};
use crate::usage::SegmentUsage;
use crate::{CollectionId, Result};

/// A commit of moves holds this much, uncompressed: little enough that other writers hardly wait.
const MOVE_BATCH_BYTES: usize = 128 << 10;

/// A document that has been read, and is to be moved.
struct Move {
    primary_key: Vec<u8>,
    from: Address,
    document: Vec<u8>,
}

impl Shared {
    pub(super) fn tolerated_dead_bytes(&self, idle: bool) -> u64 {
        self.options.tuning.dead_bytes / if idle { 16 } else { 1 }
    }

    /// Unlinks what nothing needs, and makes a checkpoint if that would free enough more. Says whether it made one.
    pub(super) fn reclaim(&self, writable: &Writable, idle: bool) -> Result<bool> {
        let checkpointer = writable.checkpointer.lock();
        self.check_running(writable)?;
        self.files.remove_unused(&*self.disk)?;
        let version = self.version();
        let (current, manifest) = (version.page_files(), checkpointer.meta.meta().manifest.map(|it| it.file));
        let superseded = checkpointer.page_files.values().map(|file| file.reference());
        let superseded = superseded.filter(|file| !current.contains_key(&file.number) && Some(*file) != manifest);
        let page_bytes: u64 = superseded.map(|file| file.size).sum();
        let has_failed = checkpointer.has_failed();
        drop((checkpointer, current));

        let usage = self.usage.lock();
        let spent = usage.spent(self.history_floor(&usage, &version, false));
        let spent = spent.filter_map(|spent| self.files.segments.files().get(spent.number));
        let freed = page_bytes + spent.map(|segment| segment.size()).sum::<u64>();
        let live_bytes = usage.live_bytes();
        drop((usage, version));

        let mut core = self.lock_core(writable)?;
        let (is_short_of_space, backlog) = (core.reserve.is_released(), core.backlog);
        core.reserve.adjust(&*self.disk, &self.options.tuning, live_bytes, &backlog)?;
        drop(core);
        let is_worthwhile = freed > self.tolerated_dead_bytes(idle) / 2 || freed > 0 && is_short_of_space;
        Ok((is_worthwhile || has_failed) && self.checkpoint_when(|_| true, false)?)
    }

    /// Empties the deadest segments if there is too much dead space, and says whether it did.
    pub(super) fn clean(&self, writable: &Writable, idle: bool) -> Result<bool> {
        let mut core = self.lock_core(writable)?;
        let usage = self.usage.lock();
        let (floor, live_bytes) = (self.history_floor(&usage, &core.head, false), usage.live_bytes());
        // While the reserve is spent, writes are refused, so any dead space is worth the work.
        let is_short_of_space = core.reserve.is_released();
        let tolerated = if is_short_of_space { 0 } else { live_bytes / 2 + self.tolerated_dead_bytes(idle) };
        let (last, sealed) = usage.segments.split_last().expect("the log has a segment");
        let mut candidates: Vec<_> =
            sealed.iter().filter(|it| it.end <= floor && !it.live.is_empty() && !it.stuck).collect();
        let dead = |segment: &SegmentUsage| segment.used_bytes().saturating_sub(segment.live_bytes());
        let mut dead_bytes: u64 = candidates.iter().map(|segment| dead(segment)).sum();

        if dead_bytes <= tolerated || is_short_of_space && candidates.iter().all(|it| dead(it) < it.used_bytes() / 4) {
            let is_mostly_dead = 2 * last.live_bytes() < last.used_bytes() && last.end <= floor;
            let waste = core
                .log
                .segment()
                .size()
                .saturating_sub(last.live_bytes() + self.options.tuning.segment_bytes(live_bytes));
            let must_roll = idle
                && is_mostly_dead
                && dead_bytes + waste.max(dead(last)) > tolerated.max(self.options.tuning.min_segment_bytes / 4);
            drop(usage);
            if must_roll {
                self.roll_log(&mut core, 0, false)?;
            }
            return Ok(must_roll);
        }

        // Finding the live documents reads the primary indexes, so one round takes a share of the log, not one segment.
        // On a full disk the reserve has room for only one.
        let mut budget = if is_short_of_space { 1 } else { live_bytes / 8 + 1 };
        candidates
            .sort_by_key(|segment| u128::from(segment.live_bytes()) * 1024 / u128::from(segment.used_bytes().max(1)));
        let mut victims = Vec::new();
        for segment in candidates {
            if budget == 0 || dead_bytes <= tolerated / 4 * 3 {
                break;
            }
            (budget, dead_bytes) = (budget.saturating_sub(segment.live_bytes()), dead_bytes - dead(segment));
            victims.push(segment.clone());
        }
        drop(usage);
        drop(core);
        self.evacuate(writable, victims, false).map(|()| true)
    }

    /// Moves every live document out of `victims`. A damaged one is an error if `strict`; if not, its segment stays.
    pub(super) fn evacuate(&self, writable: &Writable, mut victims: Vec<SegmentUsage>, strict: bool) -> Result<()> {
        victims.sort_by_key(|victim| victim.start);
        let is_in_victim = |position: Position| {
            victims[..victims.partition_point(|victim| victim.start <= position)]
                .last()
                .is_some_and(|it| position < it.end)
        };
        let (version, all) = (self.lock_core(writable)?.head.clone(), KeyRange::all());
        let collections: BTreeSet<_> = victims.iter().flat_map(|victim| victim.live.keys()).collect();
        for collection in collections.into_iter().filter_map(|&id| version.collection(id)) {
            let mut entries = collection.primary().stack.scan(&all.start, &all.end, Direction::Forward)?;
            let (mut batch, mut batch_bytes) = (Vec::new(), 0);
            while entries.advance()? {
                let (from, mut document) = (Address::decode(entries.entry().value), Vec::new());
                if !is_in_victim(from.position) {
                    continue;
                }
                match version.read(from, &mut document) {
                    Ok(()) => {
                        batch_bytes += document.len();
                        batch.push(Move { primary_key: entries.entry().key.into(), from, document });
                    }
                    Err(damage) if damage.is_damage() && !strict => tracing::error!("cannot clean a segment: {damage}"),
                    Err(error) => return Err(error),
                }
                if batch_bytes >= MOVE_BATCH_BYTES.min(self.options.tuning.min_segment_bytes as usize / 2) {
                    self.move_documents(collection.id, &std::mem::take(&mut batch))?;
                    batch_bytes = 0;
                }
            }
            self.move_documents(collection.id, &batch)?;
        }
        let mut usage = self.usage.lock();
        for segment in usage.segments.iter_mut().filter(|segment| is_in_victim(segment.start)) {
            segment.stuck = !segment.live.is_empty() && segment.used_bytes() > 0;
        }
        Ok(())
    }

    fn move_documents(&self, collection: CollectionId, batch: &[Move]) -> Result<()> {
        let mut writer = self.begin_upkeep()?;
        for Move { primary_key, from, document } in batch {
            writer.relocate(collection, primary_key, *from, as_document(document))?;
        }
        writer.commit()
    }
}
