//! Turns stretches of layers into single trees, off the write lock. Checkpoints and merges both do this.

use std::ops::Range;

use ebbdb_btree::{Layer, Tree, merge_runs, write_tree};
use ebbdb_pager::Pager;

use crate::catalog::IndexId;
use crate::version::Version;
use crate::{Cause, CollectionId, Index, Result};

/// Trees from fewer entries share a file. Larger ones each have their own, so that each is freed as soon as it dies.
const SHARED_FILE_ENTRIES: u64 = 1 << 16;

#[derive(Debug)]
struct Job {
    collection: CollectionId,
    index: IndexId,
    inputs: Vec<Layer>,
    filtered: bool,
    output: Option<Layer>,
}

impl Job {
    fn index<'a>(&self, version: &'a mut Version) -> Option<&'a mut Index> {
        version.collection_mut(self.collection)?.index_mut(self.index)
    }
}

/// Claimed stretches of layers, at most one for each index.
#[derive(Debug)]
pub(super) struct Rewrite {
    jobs: Vec<Job>,
    cause: Cause,
}

impl Rewrite {
    /// Claims the stretch that `choose` gives for each index of the head.
    pub fn claim(head: &mut Version, cause: Cause, choose: impl Fn(&Index) -> Option<Range<usize>>) -> Self {
        let mut chosen = Vec::new();
        for collection in head.collections.values() {
            let stretches =
                collection.indexes.iter().filter_map(|index| Some((collection.id, index.id, choose(index)?)));
            chosen.extend(stretches.filter(|(.., stretch)| !stretch.is_empty()));
        }
        let jobs = chosen.into_iter().filter_map(|(collection, index, stretch)| {
            let stack = head.collection_mut(collection)?.index_mut(index)?.stack_mut();
            Some(Job { collection, index, inputs: stack.claim(stretch), filtered: stack.is_filtered(), output: None })
        });
        Self { jobs: jobs.collect(), cause }
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// Writes and syncs the trees. Returns the bytes written that belong to none of them.
    pub fn write(&mut self, pager: &Pager) -> Result<u64> {
        let is_large = |job: &Job| job.inputs.iter().map(Layer::entries).sum::<u64>() >= SHARED_FILE_ENTRIES;
        self.jobs.sort_by_key(is_large);
        let mut overhead = 0;
        for sharing in self.jobs.chunk_by_mut(|_, next| !is_large(next)) {
            let mut pages = pager.create()?;
            let roots = sharing.iter().map(|job| write_tree(&job.inputs, job.filtered, &mut pages));
            let roots = roots.collect::<ebbdb_disk::Result<Vec<_>>>()?;
            if roots.iter().any(Option::is_some) {
                let file = pages.finish()?;
                overhead += file.reference().size - roots.iter().flatten().map(|root| root.bytes()).sum::<u64>();
                for (job, root) in sharing.iter_mut().zip(roots) {
                    job.output = root.map(|root| Tree::new(file.clone(), root).into());
                }
            }
        }
        Ok(overhead)
    }

    /// Makes runs instead, of stretches that hold only runs.
    pub fn merge_in_memory(&mut self) {
        self.jobs.iter_mut().for_each(|job| job.output = merge_runs(&job.inputs, job.filtered));
    }

    /// Puts the trees in the place of their inputs, in a version that has the claims.
    pub fn install(&self, version: &mut Version) -> Result<()> {
        for job in &self.jobs {
            let bytes = job.output.as_ref().and_then(Layer::tree).map_or(0, Tree::bytes);
            match job.index(version) {
                Some(index) => {
                    index.stack_mut().replace(&job.inputs, job.output.clone())?;
                    index.facts.written[self.cause] += bytes;
                }
                None => version.dropped[self.cause] += bytes,
            }
        }
        Ok(())
    }

    /// Gives up the claims that have not been installed.
    pub fn release(&self, head: &mut Version) {
        for job in &self.jobs {
            if let Some(index) = job.index(head) {
                index.stack_mut().release(&job.inputs);
            }
        }
    }
}
