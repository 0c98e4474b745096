//! Merges runs and trees, to keep stacks short and to leave page files that are mostly dead.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use ebbdb_btree::Layer;

use super::rewrite::Rewrite;
use crate::shared::{Shared, Writable};
use crate::version::Version;
use crate::{Cause, Index, Result};

/// Each file costs a map and a block, so past this many small ones they are packed together.
const MAX_SMALL_FILES: usize = 64;
const SMALL_FILE_BYTES: u64 = 64 << 10;

impl Shared {
    /// Merges the runs that commits have left to upkeep, and says whether there were any.
    pub(super) fn merge_runs(&self) -> Result<bool> {
        let writable = self.writable()?;
        // A checkpoint claims every run.
        let _checkpointer = writable.checkpointer.lock();
        self.check_open()?;
        let mut core = self.lock_core(writable)?;
        if !std::mem::take(&mut core.has_runs_to_merge) {
            return Ok(false);
        }
        let _half_done = self.stop_on_panic();
        let mut rewrite = core.rearrange(|head| Rewrite::claim(head, Cause::Merge, |it| it.stack.runs_to_merge()));
        drop(core);
        rewrite.merge_in_memory();
        let mut core = self.lock_core(writable)?;
        core.rearrange(|head| rewrite.install(head))?;
        // The next commit publishes the result. Until then, readers have the same entries in more runs.
        core.has_runs_to_merge |= !rewrite.is_empty();
        Ok(!rewrite.is_empty())
    }

    /// Does the merges that are due, and says whether there were any.
    pub(super) fn merge(&self, writable: &Writable, idle: bool, is_short_of_space: bool) -> Result<bool> {
        let small_entries = self.options.tuning.small_tree_entries;
        let due = |index: &Index| {
            let wasteful = index.stack.trees_past(|live| live + live / 2).filter(|_| is_short_of_space);
            wasteful.or_else(|| index.stack.trees_to_merge(small_entries))
        };
        if self.rewrite(writable, Cause::Merge, due)? {
            return Ok(true);
        }
        let wasteful = wasteful_files(&self.version(), self.tolerated_dead_bytes(idle) / 4);
        let is_in_wasteful = |layer: &Layer| {
            !layer.is_claimed() && layer.tree().is_some_and(|tree| wasteful.contains(&tree.file().reference().number))
        };
        let first_in_wasteful =
            |index: &Index| index.stack.layers().iter().position(is_in_wasteful).map(|at| at..at + 1);
        Ok(!wasteful.is_empty() && self.rewrite(writable, Cause::Cleaner, first_in_wasteful)?)
    }

    /// Makes one tree of the stretch that `choose` gives for each index. Says whether it gave any.
    pub(super) fn rewrite(
        &self,
        writable: &Writable,
        cause: Cause,
        choose: impl Fn(&Index) -> Option<Range<usize>>,
    ) -> Result<bool> {
        let choose = |index: &Index| choose(index).filter(|stretch| !index.building && !stretch.is_empty());
        // A look without the write lock, which usually finds nothing.
        if self.version().collections.values().flat_map(|it| &it.indexes).all(|index| choose(index).is_none()) {
            return Ok(false);
        }
        let _half_done = self.stop_on_panic();
        let mut rewrite = self.lock_core(writable)?.rearrange(|head| Rewrite::claim(head, cause, choose));
        let written = rewrite.write(&self.files.pager).map(|overhead| self.book(cause, overhead));
        self.rearrange(writable, |head| {
            written.and_then(|()| rewrite.install(head)).inspect_err(|_| rewrite.release(head))
        })??;
        Ok(!rewrite.is_empty())
    }
}

/// The page files whose live trees should be written elsewhere.
fn wasteful_files(version: &Version, tolerated_bytes: u64) -> BTreeSet<u64> {
    let mut files: BTreeMap<u64, (u64, u64)> = BTreeMap::new();
    for layer in version.layers() {
        if let Some(file) = layer.tree().map(|tree| tree.file().reference()) {
            files.entry(file.number).or_insert((file.size, 0)).1 += layer.untrimmed_bytes();
        }
    }
    let mostly_dead = files.iter().filter(|(_, (size, live))| 2 * live < *size);
    let small = files.iter().filter(|(_, (size, _))| *size < SMALL_FILE_BYTES);
    if mostly_dead.clone().map(|(_, (size, live))| size - live).sum::<u64>() > tolerated_bytes {
        mostly_dead.map(|(&number, _)| number).collect()
    } else if small.clone().count() > MAX_SMALL_FILES {
        small.map(|(&number, _)| number).collect()
    } else {
        BTreeSet::new()
    }
}
