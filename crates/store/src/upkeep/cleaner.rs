//! Gives the space of dead documents back to the file system.
//!
//! A segment with no live document is retired by the next checkpoint. Under expiry that is the usual end, and nothing
//! is copied. Otherwise the cleaner empties the deadest segments, by moving their live documents to the end of the log.

use std::collections::BTreeSet;

use ebbdb_btree::Direction;
use ebbdb_query::key::KeyRange;
use ebbdb_wal::Position;

use super::unless_full;
use crate::document::{Address, as_document};
use crate::shared::{Shared, Writable};
use crate::usage::SegmentUsage;
use crate::{CollectionId, Result};

/// A commit of moves holds at least this much, uncompressed: little enough that other writers hardly wait.
const MOVE_BATCH_BYTES: u64 = 128 << 10;
/// The most that it grows to, to keep up with writers whose own commits are long.
const LONGEST_MOVE_BATCH_BYTES: u64 = 8 << 20;

/// A document that has been read, and is to be moved.
struct Move {
    primary_key: Vec<u8>,
    from: Address,
    /// `None` for a patch whose base can stay where it is.
    document: Option<Vec<u8>>,
}

/// A segment, and what emptying it would cost and gain.
struct Candidate<'a> {
    usage: &'a SegmentUsage,
    live_bytes: u64,
    dead_bytes: u64,
    is_mostly_dead: bool,
}

impl<'a> Candidate<'a> {
    fn new((usage, file_bytes): (&'a SegmentUsage, u64)) -> Self {
        let live_bytes = usage.live_bytes().min(usage.used_bytes());
        let is_mostly_dead = 2 * live_bytes < usage.used_bytes();
        // A segment's unused end counts only then. Otherwise long documents, which leave one, would move for ever.
        let freed = if is_mostly_dead { file_bytes } else { usage.used_bytes() };
        Self { usage, live_bytes, dead_bytes: freed.saturating_sub(live_bytes), is_mostly_dead }
    }
}

/// The deadest segments: at least one, and then more until they free `wanted_bytes` or need `budget` bytes moved.
fn deadest(mut candidates: Vec<Candidate>, wanted_bytes: u64, budget: u64) -> Vec<SegmentUsage> {
    candidates.sort_by_key(|it| u128::from(it.live_bytes) * 1024 / u128::from(it.live_bytes + it.dead_bytes));
    let (mut victims, mut freed, mut moved) = (Vec::new(), 0, 0);
    for candidate in candidates {
        victims.push(candidate.usage.clone());
        (freed, moved) = (freed + candidate.dead_bytes, moved + candidate.live_bytes);
        if freed >= wanted_bytes || moved >= budget {
            break;
        }
    }
    victims
}

/// Unless `strict`, a document that is damaged is only logged, and stays where it is.
fn unless_damaged<T>(outcome: Result<T>, strict: bool) -> Result<Option<T>> {
    match outcome {
        Err(damage) if damage.is_damage() && !strict => {
            tracing::error!("cannot clean a segment: {damage}");
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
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
        let sizes = core.head.extents.iter().map(|extent| extent.segment.size());
        let mut candidates: Vec<_> = usage.segments.iter().zip(sizes).map(Candidate::new).collect();
        let last = candidates.pop().expect("the log has a segment");
        candidates.retain(|it| it.usage.end <= floor && it.live_bytes > 0 && !it.usage.stuck);

        // While the reserve is spent, writes are refused, so any segment that is a quarter dead is worth the work. Only
        // one is taken at a time, since that is what there is room for.
        let (tolerated, budget) = if core.reserve.is_released() {
            candidates.retain(|it| 3 * it.dead_bytes >= it.live_bytes);
            (0, 0)
        } else {
            // Finding live documents reads the primary indexes, so a round takes a share of the log, not one segment.
            (live_bytes / 2 + self.tolerated_dead_bytes(idle), live_bytes / 8)
        };
        let dead_bytes: u64 = candidates.iter().map(|candidate| candidate.dead_bytes).sum();
        if dead_bytes > tolerated {
            let victims = deadest(candidates, dead_bytes - tolerated / 4 * 3, budget);
            drop((usage, core));
            return self.evacuate(writable, victims, false).map(|()| true);
        }

        // The last segment can be emptied only once it has a successor, which takes space of its own.
        let successor_bytes = self.options.tuning.segment_bytes(live_bytes);
        let gain = last.dead_bytes.saturating_sub(successor_bytes).max(last.usage.used_bytes() - last.live_bytes);
        let is_worthwhile = dead_bytes + gain > tolerated.max(self.options.tuning.min_segment_bytes / 4);
        let must_roll = idle && last.is_mostly_dead && last.usage.end <= floor && is_worthwhile;
        drop(usage);
        if must_roll {
            self.roll_log(&mut core, 0, false)?;
        }
        Ok(must_roll)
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
        let least_bytes = MOVE_BATCH_BYTES.min(self.options.tuning.min_segment_bytes / 2);
        let (mut end, mut wanted_bytes) = (version.end.position, least_bytes);
        let collections: BTreeSet<_> = victims.iter().flat_map(|victim| victim.live.keys()).collect();
        for collection in collections.into_iter().filter_map(|&id| version.collection(id)) {
            let mut entries = collection.primary().stack.scan(&all.start, &all.end, Direction::Forward)?;
            let (mut batch, mut batch_bytes) = (Vec::new(), 0);
            while entries.advance()? {
                let (from, mut document) = (Address::decode(entries.entry().value), Vec::new());
                if !from.spans().any(|span| is_in_victim(span.position)) {
                    continue;
                }
                let keeps_base = from.base.is_some_and(|base| !is_in_victim(base.position));
                let read = (!keeps_base).then(|| version.read(from, &mut document).map(|()| document)).transpose();
                if let Some(document) = unless_damaged(read, strict)? {
                    batch_bytes += document.as_ref().map_or(from.len as usize, Vec::len);
                    batch.push(Move { primary_key: entries.entry().key.into(), from, document });
                }
                if batch_bytes as u64 >= wanted_bytes {
                    let others_wrote =
                        self.move_documents(collection.id, &std::mem::take(&mut batch), strict, &mut end)?;
                    // Each byte that they write can cost two moved, and is several bytes before compression.
                    (batch_bytes, wanted_bytes) = (0, (4 * others_wrote).clamp(least_bytes, LONGEST_MOVE_BATCH_BYTES));
                }
            }
            self.move_documents(collection.id, &batch, strict, &mut end)?;
        }
        let mut usage = self.usage.lock();
        for segment in usage.segments.iter_mut().filter(|segment| is_in_victim(segment.start)) {
            segment.stuck = !segment.live.is_empty() && segment.used_bytes() > 0;
        }
        Ok(())
    }

    /// Returns how much others have added to the log since `end`, which it moves past its own commit.
    fn move_documents(
        &self,
        collection: CollectionId,
        batch: &[Move],
        strict: bool,
        end: &mut Position,
    ) -> Result<u64> {
        let mut writer = self.begin_upkeep()?;
        let others_wrote = writer.draft.version.end.position.saturating_sub(*end);
        for Move { primary_key, from, document } in batch {
            unless_damaged(
                writer.relocate(collection, primary_key, *from, document.as_deref().map(as_document)),
                strict,
            )?;
        }
        *end = writer.log_end();
        let must_merge = writer.core_mut().pace.take_crowded() && !writer.core_mut().reserve.is_released();
        writer.commit()?;
        // Nothing else can merge until the cleaning ends, and its own commits add trees.
        if must_merge {
            unless_full(self.merge(self.writable()?, false, false))?;
        }
        Ok(others_wrote)
    }
}
