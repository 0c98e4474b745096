//! Builds a tree bottom-up, from entries in order, holding one node of each level in memory.

use ebbdb_disk::Result;
use ebbdb_pager::PageWriter;

use crate::entry::{Rank, hash, head};
use crate::filter::FilterBuilder;
use crate::node::{Child, NodeBuilder};
use crate::{Entry, Layer, Merge, TreeRoot};

/// Writes the sum of `layers`, which are neighbours in a stack, as one tree. Returns `None` if all of it cancels.
/// With `filtered`, the tree gets a Bloom filter.
pub fn write_tree(layers: &[Layer], filtered: bool, pages: &mut PageWriter) -> Result<Option<TreeRoot>> {
    let mut merge = Merge::of_differences(layers)?;
    let mut filter = filtered.then(|| FilterBuilder::new(layers.iter().map(Layer::entries).sum()));
    let started_at = pages.size();
    let mut builder = Builder { pages, levels: vec![Level::default()], page: Vec::new() };
    let mut root = TreeRoot::default();
    while merge.advance()? {
        let entry = merge.entry();
        root.last_head = head(entry.key);
        if root.end.entries == 0 {
            root.first_head = root.last_head;
        }
        if let Some(filter) = &mut filter {
            filter.add(hash(entry.key));
        }
        builder.push(0, entry, root.end)?;
        root.end.entries += 1;
        root.end.tombstones += u64::from(entry.tombstone);
    }
    if root.end.entries == 0 {
        return Ok(None);
    }
    // The top level never has a parent, so what it holds at the end is the root.
    while usize::from(root.height) + 1 < builder.levels.len() {
        builder.end_node(root.height.into())?;
        root.height += 1;
    }
    root.page = builder.write_node(root.height.into())?.1.page;
    if let Some(filter) = filter {
        pages.align();
        root.filter = pages.push(&filter.finish())?;
    }
    root.bytes = pages.size() - started_at;
    Ok(Some(root))
}

#[derive(Default)]
struct Level {
    node: NodeBuilder,
    /// The place in the tree of the first entry below `node`.
    first: Rank,
}

struct Builder<'a, 'p> {
    pages: &'a mut PageWriter<'p>,
    /// From the leaves up.
    levels: Vec<Level>,
    page: Vec<u8>,
}

impl Builder<'_, '_> {
    /// A full node ends only when its successor begins, so no level is ever empty.
    #[inline]
    fn push(&mut self, height: usize, entry: Entry, rank: Rank) -> Result<()> {
        if self.levels[height].node.is_full(height == 0) {
            self.end_node(height)?;
            self.levels[height].first = rank;
        }
        self.levels[height].node.push(entry);
        Ok(())
    }

    fn end_node(&mut self, height: usize) -> Result<()> {
        let (last_key, child) = self.write_node(height)?;
        if height + 1 == self.levels.len() {
            self.levels.push(Level::default());
        }
        self.push(height + 1, Entry { key: &last_key, value: &child.encode(), tombstone: false }, child.first)
    }

    fn write_node(&mut self, height: usize) -> Result<(Vec<u8>, Child)> {
        let level = &mut self.levels[height];
        let last_key = level.node.finish(&mut self.page);
        Ok((last_key, Child { page: self.pages.push(&self.page)?, first: level.first }))
    }
}
