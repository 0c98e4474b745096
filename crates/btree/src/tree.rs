//! Reads one immutable B+tree, by key or by rank.

use std::sync::Arc;

use ebbdb_disk::{Error, Result};
use ebbdb_pager::format::{Reader, push_varint};
use ebbdb_pager::{PageFile, PagePointer};

use crate::branch::{Branch, LazyBranch};
use crate::entry::{Head, Rank};
use crate::node::{Child, Node, malformed};
use crate::{Probe, filter};

/// Fetching a leaf's cache lines all at once costs little more than the first miss of a search.
const PREFETCH_BYTES: usize = 3072;

/// All that is needed to read a tree, but for its file.
///
/// ```text
/// root page | filter page (length 0 for none) | height (u8) | entries | tombstones | bytes | first head | last head
/// ```
///
/// The three counts are varints. A head is the first 16 bytes of a key, padded with zeros.
#[derive(Debug, Clone, Copy, Default)]
pub struct TreeRoot {
    pub(crate) page: PagePointer,
    pub(crate) filter: PagePointer,
    /// How many levels lie above the leaves.
    pub(crate) height: u8,
    pub(crate) end: Rank,
    pub(crate) bytes: u64,
    pub(crate) first_head: Head,
    pub(crate) last_head: Head,
}

impl TreeRoot {
    /// How much of its file the tree takes.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        self.page.encode(out);
        self.filter.encode(out);
        out.push(self.height);
        self.end.encode(out);
        push_varint(out, self.bytes);
        out.extend(self.first_head.to_be_bytes());
        out.extend(self.last_head.to_be_bytes());
    }

    pub(crate) fn decode(reader: &mut Reader) -> Option<Self> {
        Some(Self {
            page: PagePointer::decode(reader)?,
            filter: PagePointer::decode(reader)?,
            height: reader.u8()?,
            end: Rank::decode(reader)?,
            bytes: reader.varint()?,
            first_head: Head::from_be_bytes(reader.array()?),
            last_head: Head::from_be_bytes(reader.array()?),
        })
    }
}

/// A leaf that has been found, so that its neighbouring entries need no descent.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Leaf {
    child: Child,
    node: Node,
}

impl Leaf {
    #[inline]
    fn index_of(&self, rank: u64) -> Option<usize> {
        let index = rank.wrapping_sub(self.child.first.entries);
        (index < self.node.count as u64).then_some(index as usize)
    }
}

/// An immutable B+tree in a page file.
#[derive(Debug)]
pub struct Tree {
    file: Arc<PageFile>,
    pub(crate) root: TreeRoot,
    top: LazyBranch,
}

impl Tree {
    /// The tree at `root` in `file`.
    pub fn new(file: Arc<PageFile>, root: TreeRoot) -> Self {
        Self { file, root, top: LazyBranch::default() }
    }

    /// The file that holds the tree.
    pub fn file(&self) -> &Arc<PageFile> {
        &self.file
    }

    /// How much of its file the tree takes.
    pub fn bytes(&self) -> u64 {
        self.root.bytes
    }

    /// Checks every page that can be reached, and passes `visit` each one's pointer or what is wrong with it.
    pub fn visit_pages(&self, mut visit: impl FnMut(Result<PagePointer>)) {
        let mut waiting = vec![(self.root.page, self.root.height)];
        waiting.extend((self.root.filter.len > 0).then_some((self.root.filter, 0)));
        // Nodes that share their children could otherwise make the walk endless.
        let mut unvisited_bytes = self.file.reference().size;
        while let Some((pointer, height)) = waiting.pop() {
            let page = self.file.page(pointer).and_then(|page| {
                let rest = unvisited_bytes.checked_sub(page.len().max(1) as u64);
                unvisited_bytes = rest.ok_or_else(|| self.malformed(pointer))?;
                if height > 0 {
                    let node = Node::parse(page).ok_or_else(|| self.malformed(pointer))?;
                    waiting
                        .extend((0..node.count).filter_map(|index| Some((node.child(page, index)?.page, height - 1))));
                }
                Ok(pointer)
            });
            visit(page);
        }
    }

    #[cold]
    pub(crate) fn malformed(&self, page: PagePointer) -> Error {
        malformed(&self.file, page)
    }

    #[inline]
    pub(crate) fn may_contain(&self, hash: u64) -> Result<bool> {
        Ok(self.root.filter.len == 0 || filter::may_contain(self.file.page(self.root.filter)?, hash))
    }

    /// Finds a leaf, taking in each inner node the child that `choose` gives, and has the processor start to fetch it.
    #[inline]
    fn approach(&self, choose: impl Fn(&Branch) -> Result<usize>) -> Result<Child> {
        let mut child = Child { page: self.root.page, first: Rank::default() };
        let (mut next, mut height) = ((self.root.height > 0).then_some(&self.top), self.root.height);
        while let Some(lazy) = next {
            let branch = lazy.get(&self.file, child.page, height)?;
            let index = choose(branch)?;
            (child, next, height) = (branch.children[index], branch.branches.get(index), height - 1);
        }
        self.file.prefetch(child.page, PREFETCH_BYTES);
        Ok(child)
    }

    pub(crate) fn prefetch(&self, probe: &Probe) -> Result<()> {
        self.approach(|branch| branch.child_for_key(&self.file, probe.key, probe.head)).map(drop)
    }

    #[inline]
    fn descend(&self, leaf: &mut Leaf, choose: impl Fn(&Branch) -> Result<usize>) -> Result<&[u8]> {
        let child = self.approach(choose)?;
        let page = self.file.page(child.page)?;
        let node = Node::parse(page).filter(|_| child.first.entries < self.root.end.entries);
        *leaf = Leaf { child, node: node.ok_or_else(|| self.malformed(child.page))? };
        Ok(page)
    }

    /// How many entries have a key less than `key`.
    pub(crate) fn count_below(&self, key: &[u8], leaf: &mut Leaf) -> Result<u64> {
        let head = crate::entry::head(key);
        let page = self.descend(leaf, |branch| branch.child_for_key(&self.file, key, head))?;
        let index = leaf.node.keys.count_below(page, leaf.node.count, key);
        let index = index.ok_or_else(|| self.malformed(leaf.child.page))?;
        Ok((leaf.child.first.entries + index as u64).min(self.root.end.entries))
    }

    /// Makes `leaf` the one that holds entry `rank`, and returns the entry's index in it.
    #[inline]
    fn reach(&self, rank: u64, leaf: &mut Leaf) -> Result<usize> {
        match leaf.index_of(rank) {
            Some(index) => Ok(index),
            None => self.descend_to_rank(rank, leaf),
        }
    }

    fn descend_to_rank(&self, rank: u64, leaf: &mut Leaf) -> Result<usize> {
        self.descend(leaf, |branch| Ok(branch.child_for_rank(rank)))?;
        leaf.index_of(rank).ok_or_else(|| self.malformed(leaf.child.page))
    }

    /// Appends the key and value of entry `rank` to `out`. Returns the key's length, and whether it is a tombstone.
    #[inline]
    pub(crate) fn read(&self, rank: u64, leaf: &mut Leaf, out: &mut Vec<u8>) -> Result<(usize, bool)> {
        let index = self.reach(rank, leaf)?;
        let (page, node, start) = (self.file.page(leaf.child.page)?, &leaf.node, out.len());
        let key_len = node.keys.push_string(page, index, out).map(|()| out.len() - start);
        let key_len = key_len.filter(|_| node.values.push_string(page, index, out).is_some());
        Ok((key_len.ok_or_else(|| self.malformed(leaf.child.page))?, node.is_tombstone(index)))
    }

    /// How many of the entries before entry `rank`, which exists, are tombstones.
    pub(crate) fn tombstones_before(&self, rank: u64, leaf: &mut Leaf) -> Result<u64> {
        let index = self.reach(rank, leaf)?;
        Ok(leaf.child.first.tombstones.saturating_add(leaf.node.tombstones_before(index)))
    }
}
