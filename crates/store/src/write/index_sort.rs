//! Sorts the documents of one version into the first trees of new indexes, in bounded memory and on every core.

use ebbdb_btree::{Batch, Direction, Entry, Layer, Stack, Tree};
use ebbdb_query::Keys;
use ebbdb_query::key::KeyRange;

use super::entry_limit::EntryLimit;
use crate::document::{Address, as_document};
use crate::parallel::{CORES, map_in_parallel};
use crate::shapes::Shapes;
use crate::shared::Shared;
use crate::version::Version;
use crate::{Cause, Collection, Index, Result};

/// The entries that one part of a collection has in one index.
struct Sort {
    /// Its facts are about this part alone.
    index: Index,
    unsorted: Batch,
    sorted: Vec<Layer>,
}

impl Shared {
    /// Gives each index one tree, with the entries of all the collection's documents in `base`, gone or not.
    pub(super) fn sort_documents(&self, base: &Version, collection: &Collection, indexes: &mut [Index]) -> Result<()> {
        let is_large = collection.facts.documents > 8 * self.options.tuning.small_tree_entries;
        let threads = if is_large && self.options.background { *CORES } else { 1 };
        let parts = map_in_parallel(collection.partitions(threads)?, threads, |range| {
            let start = |index: &Index| Sort { index: index.clone(), unsorted: Batch::default(), sorted: Vec::new() };
            let mut sorts: Vec<_> = indexes.iter().map(start).collect();
            // A batch's vectors may be twice its size, sorting it makes a copy, and writes go on meanwhile.
            let outcome =
                self.sort_part(base, collection, &range, self.options.memory_budget / 4 / threads, &mut sorts);
            (sorts, outcome)
        });
        let mut jobs: Vec<_> = indexes.iter_mut().map(|index| (index, Vec::new())).collect();
        let mut outcome = Ok(());
        for (sorts, of_part) in parts {
            outcome = outcome.and(of_part);
            for ((index, layers), sort) in jobs.iter_mut().zip(sorts) {
                index.facts.absorb(sort.index.facts);
                layers.extend(sort.sorted);
            }
        }
        outcome?;
        let write = |(index, layers): (&mut Index, Vec<Layer>)| {
            let tree = self.write_layers(index, &layers, true)?;
            index.stack = Stack::new(Vec::from_iter(tree), index.spec.unique()).into();
            Ok(())
        };
        map_in_parallel(jobs, threads, write).into_iter().collect()
    }

    fn sort_part(
        &self,
        base: &Version,
        collection: &Collection,
        range: &KeyRange,
        most_bytes: usize,
        sorts: &mut [Sort],
    ) -> Result<()> {
        let mut documents = collection.primary().stack.scan(&range.start, &range.end, Direction::Forward)?;
        let (mut bytes, mut keys) = (Vec::new(), Keys::default());
        while documents.advance()? {
            let Entry { key: primary_key, value, .. } = documents.entry();
            base.read(Address::decode(value), &mut bytes)?;
            let mut limit = EntryLimit::new(collection, primary_key);
            for Sort { index, unsorted, .. } in &mut *sorts {
                index.spec.keys(as_document(&bytes), &mut keys)?;
                limit.check(as_document(&bytes), &keys)?;
                index.facts.shapes.absorb(Shapes::of(&keys));
                for key in keys.iter() {
                    index.note_added(key);
                    unsorted.push(Entry { key, value: primary_key, tombstone: false });
                }
            }
            if sorts.iter().map(|sort| sort.unsorted.memory_bytes()).sum::<usize>() > most_bytes {
                self.check_open()?;
                let largest = sorts.iter_mut().max_by_key(|sort| sort.unsorted.memory_bytes());
                let Sort { index, unsorted, sorted } = largest.expect("there is an index to build");
                let run = std::mem::take(unsorted).take_run(false).map(Layer::from);
                sorted.extend(self.write_layers(index, run.as_slice(), false)?);
            }
        }
        for Sort { unsorted, sorted, .. } in sorts {
            sorted.extend(std::mem::take(unsorted).take_run(false).map(Layer::from));
        }
        Ok(())
    }

    /// Writes the sum of `layers` as a tree of `index`, in a file of its own. One that is not `kept` is part of a sort.
    pub(super) fn write_layers(&self, index: &mut Index, layers: &[Layer], kept: bool) -> Result<Option<Layer>> {
        if layers.is_empty() {
            return Ok(None);
        }
        let mut pages = self.files.pager.create()?;
        let filtered = kept && index.spec.unique();
        let Some(root) = ebbdb_btree::write_tree(layers, filtered, &mut pages)? else { return Ok(None) };
        let file = if kept { pages.finish()? } else { pages.finish_unsynced()? };
        index.facts.written[Cause::IndexBuild] += file.reference().size;
        Ok(Some(Tree::new(file, root).into()))
    }
}
