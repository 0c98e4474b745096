//! An index: trees, and above them the runs that no checkpoint has written yet.

use std::ops::{ControlFlow, Range};

use ebbdb_disk::Result;

use crate::entry::Head;
use crate::policy::like_sized;
use crate::run::RunBuilder;
use crate::tree::Leaf;
use crate::{Batch, Direction, Layer, Merge, Probe, Run};

const RUN_FANOUT: u64 = 4;
/// Larger runs wait for the checkpoint.
const MAX_MERGED_RUN_BYTES: usize = 2 << 20;
/// Past this many runs, whoever adds one also does the merges that were left to others.
const CROWDED_RUNS: usize = 32;
const TREE_FANOUT: u64 = 8;
/// Past this many trees, sizes are too uneven to wait for eight alike.
const CROWDED_TREES: usize = 20;

/// The layers of one index. A clone shares them, and is a snapshot.
#[derive(Debug, Clone)]
pub struct Stack {
    /// Oldest first.
    layers: Vec<Layer>,
    filtered: bool,
    is_whole: bool,
}

impl Stack {
    /// A stack of `layers`, oldest first. With `filtered`, new layers get Bloom filters, which speed up
    /// [`find`](Self::find).
    pub fn new(layers: Vec<Layer>, filtered: bool) -> Self {
        Self { layers, filtered, is_whole: true }
    }

    /// A stack that gathers changes while its oldest layer is still being built. It may have tombstones for
    /// entries that it lacks.
    pub fn without_foundation(filtered: bool) -> Self {
        Self { layers: Vec::new(), filtered, is_whole: false }
    }

    /// The layers, oldest first.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// The layers that are on disk, oldest first.
    pub fn trees(&self) -> &[Layer] {
        &self.layers[..self.layers.iter().take_while(|layer| layer.tree().is_some()).count()]
    }

    /// Whether its layers have Bloom filters.
    pub fn is_filtered(&self) -> bool {
        self.filtered
    }

    /// How many live entries there are.
    pub fn entries(&self) -> u64 {
        self.layers.iter().map(|layer| layer.end.net() - layer.start.net()).sum::<i64>().max(0) as u64
    }

    /// How many live entries have a key from `start` up to but not including `end`. It reads only the two ends.
    pub fn count(&self, start: &[u8], end: &[u8]) -> Result<u64> {
        let mut live = 0i64;
        for layer in &self.layers {
            let leaf = &mut Leaf::default();
            let mut net_below = |key| layer.seek(key, leaf).and_then(|place| layer.rank(place, leaf));
            live = live.wrapping_sub(net_below(start)?.net()).wrapping_add(net_below(end)?.net());
        }
        Ok(live.max(0) as u64)
    }

    /// Puts the value of a live entry with the probe's key in `value`, and says whether there is one.
    ///
    /// `expected` says that there probably is, which spares the filter of the last layer that could hold it.
    #[inline]
    pub fn find(&self, probe: &Probe, expected: bool, value: &mut Vec<u8>) -> Result<bool> {
        let oldest = if expected { self.layers.iter().position(|layer| layer.spans(probe.head)) } else { None };
        let mut removed = Vec::new();
        for (index, layer) in self.layers.iter().enumerate().skip(oldest.unwrap_or(0)).rev() {
            if layer.spans(probe.head)
                && (oldest == Some(index) || layer.may_contain(probe)?)
                && find_in(layer, probe.key, &mut removed, value)?.is_break()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Has the processor start to fetch the leaf that [`find`](Self::find) will probably need.
    pub fn prefetch(&self, probe: &Probe) {
        let mut spanning = self.trees().iter().filter(|layer| layer.spans(probe.head));
        let oldest = spanning.next();
        let likely = spanning.rfind(|layer| layer.may_contain(probe).unwrap_or(false)).or(oldest);
        // The lookup itself reports any damage.
        let _ = likely.and_then(Layer::tree).map(|tree| tree.prefetch(probe));
    }

    /// A scan of the live entries whose keys are from `start` up to but not including `end`.
    pub fn scan(&self, start: &[u8], end: &[u8], direction: Direction) -> Result<Merge> {
        let mut merge = Merge::new(&self.layers, direction, self.is_whole);
        merge.seek(start, end)?;
        Ok(merge)
    }

    /// The key and the value of the stored entry that `draw` picks among them all, if it is live. Keys must be unique.
    pub fn draw(&self, draw: impl FnOnce(u64) -> u64) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        let mut rank = draw(self.layers.iter().map(Layer::entries).sum::<u64>().max(1));
        let (mut buffer, mut live) = (Vec::new(), Vec::new());
        for layer in &self.layers {
            if rank < layer.entries() {
                let entry = layer.read(layer.start.entries + rank, &mut Leaf::default(), &mut buffer)?;
                let is_live = !entry.tombstone && self.find(&Probe::new(entry.key), true, &mut live)?;
                return Ok((is_live && live == entry.value).then(|| (entry.key.to_vec(), live)));
            }
            rank -= layer.entries();
        }
        Ok(None)
    }

    /// Up to `parts - 1` ascending keys that cut the entries into parts of about the same size.
    pub fn split_keys(&self, parts: usize) -> Result<Vec<Vec<u8>>> {
        let total: u64 = self.layers.iter().map(Layer::entries).sum();
        let step = (total / (parts.max(1) as u64 * 16)).max(1);
        let (mut samples, mut buffer) = (Vec::new(), Vec::new());
        for layer in &self.layers {
            for rank in (layer.start.entries + step / 2..layer.end.entries).step_by(step as usize) {
                samples.push(layer.read(rank, &mut Leaf::default(), &mut buffer)?.key.to_vec());
            }
        }
        samples.sort();
        let mut keys: Vec<_> =
            (1..parts).filter_map(|part| samples.get(part * samples.len() / parts).cloned()).collect();
        keys.dedup();
        Ok(keys)
    }

    /// Empties `batch` into a new top layer, and merges runs of up to `quick_bytes`. That bounds the delay; for the
    /// larger ones, see [`runs_to_merge`](Self::runs_to_merge).
    pub fn push(&mut self, batch: &mut Batch, quick_bytes: usize) {
        let Some(run) = batch.take_run(self.filtered) else { return };
        let layer = Layer::from(run);
        let front = self.layers.iter().map(|layer| layer.first_head).min().unwrap_or(Head::MAX);
        let may_cancel_front = self.is_whole && layer.end.tombstones > 0 && layer.first_head <= front;
        self.layers.push(layer);
        // Trimming is only an economy. Damage that stops it is reported by the read that needs the page.
        if may_cancel_front && let Ok(trimmed) = self.trimmed() {
            self.layers = trimmed;
        }
        let is_crowded = self.layers.len() - self.trees().len() > CROWDED_RUNS;
        while let Some(stretch) = self.like_runs(if is_crowded { MAX_MERGED_RUN_BYTES } else { quick_bytes }) {
            let merged = merge_runs(&self.layers[stretch.clone()], self.filtered);
            self.layers.splice(stretch, merged);
        }
    }

    /// The layers without what cancels before the first live entry.
    fn trimmed(&self) -> Result<Vec<Layer>> {
        let mut merge = Merge::new(&self.layers, Direction::Forward, true);
        merge.load()?;
        let first_live = merge.advance()?.then(|| merge.entry());
        let mut layers = self.layers.clone();
        for (layer, passed) in layers.iter_mut().zip(merge.places()).filter(|(layer, at)| *at > layer.start.entries) {
            // The scan has also passed any earlier life of the live entry. That stays, since `replace` counts on
            // each entry being trimmed from all layers or from none.
            let place = first_live.map_or(Ok(passed), |live| layer.seek_entry(&live, false, &mut Leaf::default()))?;
            layer.trim_to(place)?;
        }
        layers.retain(|layer| layer.entries() > 0 || layer.claimed);
        Ok(layers)
    }

    fn like_runs(&self, most_bytes: usize) -> Option<Range<usize>> {
        let first = self.trees().len();
        let size = |run: &Layer| (!run.claimed && run.memory_bytes() <= most_bytes).then(|| run.entries().max(2));
        let stretch = like_sized(self.layers[first..].iter().map(size), RUN_FANOUT)?;
        Some(first + stretch.start..first + stretch.end)
    }

    /// The stretch of runs that is due to be merged by [`merge_runs`], if any.
    pub fn runs_to_merge(&self) -> Option<Range<usize>> {
        self.like_runs(MAX_MERGED_RUN_BYTES)
    }

    /// The stretch of trees that is due to be merged, if any. Trees below `small_entries` count as alike.
    pub fn trees_to_merge(&self, small_entries: u64) -> Option<Range<usize>> {
        let trees = self.trees();
        let sizes = trees.iter().map(|layer| (!layer.claimed).then(|| layer.entries().max(small_entries)));
        let mostly_dead = self.trees_past(|live| 3 * live + small_entries);
        mostly_dead.or_else(|| like_sized(sizes, if trees.len() > CROWDED_TREES { 3 } else { TREE_FANOUT }))
    }

    /// All the trees, if they store more entries than `tolerated` gives for the number of live ones.
    pub fn trees_past(&self, tolerated: impl Fn(u64) -> u64) -> Option<Range<usize>> {
        let trees = self.trees();
        let stored: u64 = trees.iter().map(|layer| layer.end.entries).sum();
        let live: i64 = trees.iter().map(|layer| layer.end.net() - layer.start.net()).sum();
        // A damaged log can leave tombstones that cancel nothing, and rewriting those would never end.
        let can_shrink = self.is_whole && (trees.len() > 1 || trees.iter().any(|layer| layer.start.entries > 0));
        let is_due = can_shrink && stored > tolerated(live.max(0) as u64) && trees.iter().all(|layer| !layer.claimed);
        is_due.then_some(0..trees.len())
    }

    /// Sets a stretch of layers aside for a job that will [`replace`](Self::replace) or [`release`](Self::release) it.
    pub fn claim(&mut self, stretch: Range<usize>) -> Vec<Layer> {
        let layers = &mut self.layers[stretch];
        layers.iter_mut().for_each(|layer| assert!(!std::mem::replace(&mut layer.claimed, true), "claimed twice"));
        layers.to_vec()
    }

    fn stretch_of(&self, claimed: &[Layer]) -> Range<usize> {
        let start = claimed.first().and_then(|first| self.layers.iter().position(|layer| layer.is_same_table(first)));
        start.map_or(0..0, |start| start..start + claimed.len())
    }

    /// Gives claimed layers back unchanged.
    pub fn release(&mut self, claimed: &[Layer]) {
        let stretch = self.stretch_of(claimed);
        self.layers[stretch].iter_mut().for_each(|layer| layer.claimed = false);
    }

    /// Puts `merged`, the sum of the `claimed` layers, in their place. After an error they are still there.
    pub fn replace(&mut self, claimed: &[Layer], mut merged: Option<Layer>) -> Result<()> {
        let stretch = self.stretch_of(claimed);
        // Commits may have trimmed the layers meanwhile. Trimming goes in order, so it took all up to some entry.
        for (now, before) in self.layers[stretch.clone()].iter().zip(claimed) {
            if let Some(merged) = &mut merged
                && now.start > before.start
            {
                let mut buffer = Vec::new();
                let last_trimmed = now.read(now.start.entries - 1, &mut Leaf::default(), &mut buffer)?;
                merged.trim_to(merged.seek_entry(&last_trimmed, true, &mut Leaf::default())?)?;
            }
        }
        self.layers.splice(stretch, merged.filter(|merged| merged.entries() > 0));
        Ok(())
    }
}

/// Breaks, with the value in `value`, at the first entry for `key` that is not among the `removed` of newer layers.
#[inline]
fn find_in(layer: &Layer, key: &[u8], removed: &mut Vec<Vec<u8>>, value: &mut Vec<u8>) -> Result<ControlFlow<()>> {
    let leaf = &mut Leaf::default();
    for rank in layer.seek(key, leaf)?..layer.end.entries {
        let entry = layer.read(rank, leaf, value)?;
        if entry.key != key {
            break;
        } else if entry.tombstone {
            removed.push(entry.value.into());
        } else if !removed.iter().any(|removed| removed == entry.value) {
            value.copy_within(key.len().., 0);
            value.truncate(value.len() - key.len());
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// The sum of neighbouring runs, as one run. It is `None` if they cancel.
pub fn merge_runs(runs: &[Layer], filtered: bool) -> Option<Layer> {
    let slots: usize = runs.iter().map(|run| run.end.entries as usize).sum();
    let bytes = runs.iter().map(Layer::memory_bytes).sum::<usize>() - slots * Run::ENTRY_OVERHEAD_BYTES;
    let mut merged = RunBuilder::new(runs.iter().map(Layer::entries).sum::<u64>() as usize, bytes, filtered);
    let mut merge = Merge::of_differences(runs).expect("runs read no disk");
    while merge.advance().expect("runs read no disk") {
        merged.push(merge.entry());
    }
    merged.finish().map(Layer::from)
}
