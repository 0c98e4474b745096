//! One layer of a stack: a run or a tree, less the entries that have been trimmed from its front.

use std::sync::Arc;

use ebbdb_disk::Result;
use ebbdb_pager::format::Reader;
use ebbdb_pager::{FileRef, Pager};

use crate::entry::{Head, Rank, head};
use crate::tree::Leaf;
use crate::{Entry, Probe, Run, Tree, TreeRoot};

#[derive(Debug, Clone)]
enum Table {
    Run(Arc<Run>),
    Tree(Arc<Tree>),
}

/// A run or a tree, from some entry on. Clones share it.
#[derive(Debug, Clone)]
pub struct Layer {
    table: Table,
    pub(crate) start: Rank,
    pub(crate) end: Rank,
    pub(crate) first_head: Head,
    pub(crate) last_head: Head,
    /// A job is merging the layer, so nothing else may merge or drop it.
    pub(crate) claimed: bool,
}

impl From<Run> for Layer {
    fn from(run: Run) -> Self {
        let end = run.end();
        let (first_head, last_head) = (run.head(0), run.head(end.entries - 1));
        Self { table: Table::Run(run.into()), start: Rank::default(), end, first_head, last_head, claimed: false }
    }
}

impl From<Tree> for Layer {
    fn from(tree: Tree) -> Self {
        let TreeRoot { end, first_head, last_head, .. } = tree.root;
        Self { table: Table::Tree(tree.into()), start: Rank::default(), end, first_head, last_head, claimed: false }
    }
}

impl Layer {
    /// How many entries and tombstones the layer holds.
    pub fn entries(&self) -> u64 {
        self.end.entries - self.start.entries
    }

    /// The tree, if the layer is on disk.
    pub fn tree(&self) -> Option<&Tree> {
        match &self.table {
            Table::Run(_) => None,
            Table::Tree(tree) => Some(tree),
        }
    }

    /// About how much of its file a tree still uses.
    pub fn untrimmed_bytes(&self) -> u64 {
        let bytes = u128::from(self.tree().map_or(0, Tree::bytes));
        (bytes * u128::from(self.entries()) / u128::from(self.end.entries.max(1))) as u64
    }

    /// The memory that the layer takes, which is none for a tree.
    pub fn memory_bytes(&self) -> usize {
        match &self.table {
            Table::Run(run) => run.memory_bytes(),
            Table::Tree(_) => 0,
        }
    }

    /// Whether a job has claimed the layer.
    pub fn is_claimed(&self) -> bool {
        self.claimed
    }

    /// The layer as it is stored: its file, its [`TreeRoot`], the rank of its start, and the head of the key there.
    ///
    /// # Panics
    /// If the layer is a run.
    pub fn encode(&self) -> Vec<u8> {
        let (tree, mut bytes) = (self.tree().expect("only trees are stored"), Vec::new());
        tree.file().reference().encode(&mut bytes);
        tree.root.encode(&mut bytes);
        self.start.encode(&mut bytes);
        bytes.extend(self.first_head.to_be_bytes());
        bytes
    }

    /// Opens what [`encode`](Self::encode) described. Returns `None` if `bytes` are malformed.
    pub fn decode(bytes: &[u8], pager: &Pager) -> Option<Result<Self>> {
        let reader = &mut Reader::new(bytes);
        let (file, root) = (FileRef::decode(reader)?, TreeRoot::decode(reader)?);
        // Memory is sized by these counts. Entries differ, so each takes at least a byte.
        (root.bytes <= file.size && root.end.entries <= root.bytes).then_some(())?;
        let start = Rank::decode(reader).filter(|start| start.entries <= root.end.entries)?;
        let first_head = Head::from_be_bytes(reader.array()?);
        Some(pager.open(file).map(|file| Self { start, first_head, ..Tree::new(file, root).into() }))
    }

    /// Reads every page, and checks the order of the entries, their counts and the filter.
    pub fn verify(&self) -> Result<()> {
        let Some(tree) = self.tree() else { return Ok(()) };
        let (mut leaf, mut buffer, mut previous) = (Leaf::default(), Vec::new(), None::<(Vec<u8>, Vec<u8>)>);
        let mut tombstones = 0;
        for rank in 0..self.end.entries {
            let counted = tree.tombstones_before(rank, &mut leaf)? == tombstones;
            let entry = self.read(rank, &mut leaf, &mut buffer)?;
            let is_new_key = previous.as_ref().is_none_or(|(key, _)| key != entry.key);
            let in_order = previous.is_none_or(|(key, value)| (&*key, &*value) < (entry.key, entry.value));
            let in_range = (tree.root.first_head..=tree.root.last_head).contains(&head(entry.key));
            let found = !is_new_key || tree.count_below(entry.key, &mut Leaf::default())? == rank;
            if !(counted && in_order && in_range && found && tree.may_contain(Probe::new(entry.key).hash)?) {
                let what = format!("entry {rank} of a tree is out of order, miscounted or cannot be found");
                return Err(tree.file().corrupt(tree.root.page.offset, what));
            }
            tombstones += u64::from(entry.tombstone);
            previous = Some((entry.key.into(), entry.value.into()));
        }
        if tombstones == self.end.tombstones { Ok(()) } else { Err(tree.malformed(tree.root.page)) }
    }

    pub(crate) fn is_same_table(&self, other: &Self) -> bool {
        match (&self.table, &other.table) {
            (Table::Run(a), Table::Run(b)) => Arc::ptr_eq(a, b),
            (Table::Tree(a), Table::Tree(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }

    #[inline]
    pub(crate) fn spans(&self, head: Head) -> bool {
        (self.first_head <= head) & (head <= self.last_head)
    }

    #[inline]
    pub(crate) fn may_contain(&self, probe: &Probe) -> Result<bool> {
        match &self.table {
            Table::Run(run) => Ok(run.may_contain(probe.hash)),
            Table::Tree(tree) => tree.may_contain(probe.hash),
        }
    }

    /// The rank of the first entry whose key is not less than `key`.
    #[inline]
    pub(crate) fn seek(&self, key: &[u8], leaf: &mut Leaf) -> Result<u64> {
        let head = head(key);
        let below = match &self.table {
            _ if head < self.first_head => 0,
            _ if head > self.last_head => self.end.entries,
            Table::Run(run) => run.count_below(key),
            Table::Tree(tree) => tree.count_below(key, leaf)?,
        };
        Ok(below.max(self.start.entries))
    }

    /// The rank of the first entry that is not less than `wanted` or, with `past`, is greater.
    pub(crate) fn seek_entry(&self, wanted: &Entry, past: bool, leaf: &mut Leaf) -> Result<u64> {
        let mut buffer = Vec::new();
        let mut low = self.seek(wanted.key, leaf)?;
        let mut is_before = |rank: u64| -> Result<bool> {
            let order = self.read(rank, leaf, &mut buffer)?.order(wanted);
            Ok(order.is_lt() || past && order.is_eq())
        };
        // Most keys have one entry and some have millions, so gallop, then bisect.
        let mut step = 1;
        while low + step <= self.end.entries && is_before(low + step - 1)? {
            (low, step) = (low + step, step * 2);
        }
        let mut high = self.end.entries.min(low + step - 1);
        while low < high {
            let middle = low.midpoint(high);
            if is_before(middle)? { low = middle + 1 } else { high = middle }
        }
        Ok(low)
    }

    /// Copies entry `rank` into `buffer`: its key, then its value.
    #[inline]
    pub(crate) fn read<'a>(&self, rank: u64, leaf: &mut Leaf, buffer: &'a mut Vec<u8>) -> Result<Entry<'a>> {
        buffer.clear();
        let (key_len, tombstone) = match &self.table {
            Table::Run(run) => {
                let (bytes, key_len, tombstone) = run.get(rank);
                buffer.extend_from_slice(bytes);
                (key_len, tombstone)
            }
            Table::Tree(tree) => tree.read(rank, leaf, buffer)?,
        };
        let (key, value) = buffer.split_at(key_len);
        Ok(Entry { key, value, tombstone })
    }

    /// The place before entry `entries`.
    pub(crate) fn rank(&self, entries: u64, leaf: &mut Leaf) -> Result<Rank> {
        let tombstones = match &self.table {
            _ if entries == self.end.entries => self.end.tombstones,
            _ if entries == self.start.entries || self.start.tombstones == self.end.tombstones => self.start.tombstones,
            Table::Run(run) => run.tombstones_before(entries),
            Table::Tree(tree) => tree.tombstones_before(entries, leaf)?,
        };
        Ok(Rank { entries, tombstones })
    }

    /// Drops all before entry `entries`.
    pub(crate) fn trim_to(&mut self, entries: u64) -> Result<()> {
        if entries > self.start.entries {
            let (leaf, mut buffer) = (&mut Leaf::default(), Vec::new());
            let is_empty = entries == self.end.entries;
            let first_head = if is_empty { Head::MAX } else { head(self.read(entries, leaf, &mut buffer)?.key) };
            (self.start, self.first_head) = (self.rank(entries, leaf)?, first_head);
        }
        Ok(())
    }
}
