//! The records that a sorter holds in memory.

/// Records are packed into blocks that never grow, so that memory is known exactly and nothing is copied twice.
pub(super) struct Buffer {
    blocks: Vec<Vec<u8>>,
    entries: Vec<Entry>,
    block_bytes: usize,
    largest_block: usize,
}

#[derive(Clone, Copy)]
struct Entry {
    /// The start of the key, padded with zeros. It settles most comparisons without a visit to the block.
    prefix: u128,
    block: u32,
    offset: u32,
    key_len: u32,
    value_len: u32,
}

impl Entry {
    fn record(self, blocks: &[Vec<u8>]) -> (&[u8], &[u8]) {
        let (key, rest) = blocks[self.block as usize][self.offset as usize..].split_at(self.key_len as usize);
        (key, &rest[..self.value_len as usize])
    }
}

impl Buffer {
    pub(super) fn new(budget_bytes: usize) -> Self {
        Self {
            blocks: Vec::new(),
            entries: Vec::new(),
            block_bytes: 0,
            largest_block: (budget_bytes / 32).min(1 << 20),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.block_bytes + self.entries.capacity() * size_of::<Entry>()
    }

    /// The most memory held at any moment, if one more record of this size is pushed.
    pub(super) fn bytes_with(&self, record_bytes: usize) -> usize {
        // While a vector doubles, the old and the new one may both exist.
        let copies = if self.entries.len() == self.entries.capacity() { 3 } else { 1 };
        self.block_bytes + record_bytes.max(self.largest_block) + copies * self.entries.capacity() * size_of::<Entry>()
    }

    pub(super) fn push(&mut self, key: &[u8], value: &[u8]) {
        let record_bytes = key.len() + value.len();
        if self.blocks.last().is_none_or(|block| block.capacity() - block.len() < record_bytes) {
            let capacity = self.block_bytes.max(4096).min(self.largest_block).max(record_bytes);
            self.blocks.push(Vec::with_capacity(capacity));
            self.block_bytes += capacity;
        }
        let last = self.blocks.len() - 1;
        let block = &mut self.blocks[last];
        let mut prefix = [0; 16];
        let shared = key.len().min(prefix.len());
        prefix[..shared].copy_from_slice(&key[..shared]);
        self.entries.push(Entry {
            prefix: u128::from_be_bytes(prefix),
            block: last as u32,
            offset: block.len() as u32,
            key_len: key.len() as u32,
            value_len: value.len() as u32,
        });
        block.extend_from_slice(key);
        block.extend_from_slice(value);
    }

    /// Keeps the first `limit` records, in order.
    pub(super) fn sort_first(&mut self, limit: usize) {
        let blocks = &self.blocks;
        // A record's place tells when it arrived, which makes the sort stable without scratch space.
        let order = |a: &Entry, b: &Entry| {
            let arrival = |entry: &Entry| (entry.block, entry.offset, entry.value_len);
            let keys = || a.record(blocks).0.cmp(b.record(blocks).0);
            a.prefix.cmp(&b.prefix).then_with(keys).then_with(|| arrival(a).cmp(&arrival(b)))
        };
        if limit < self.entries.len() {
            self.entries.select_nth_unstable_by(limit, order);
            self.entries.truncate(limit);
        }
        self.entries.sort_unstable_by(order);
    }

    pub(super) fn record(&self, position: usize) -> (&[u8], &[u8]) {
        self.entries[position].record(&self.blocks)
    }

    pub(super) fn records(&self) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> {
        self.entries.iter().map(|entry| entry.record(&self.blocks))
    }
}
