//! A Bloom filter of keys, in blocks of 32 bytes, so that a lookup reads one cache line.
//!
//! The high half of a key's hash chooses the block. The bytes of the hash times a constant choose seven bits in it.
//! At ten bits a key, about one absent key in a hundred passes.

const BLOCK_BYTES: usize = 32;
const BITS_PER_KEY: u64 = 10;
const BITS_SET: usize = 7;
/// Keeps the filter well within one page. Past 850 million keys in a tree, more absent keys pass.
const MAX_BLOCKS: u64 = 1 << 25;

fn block_index(hash: u64, blocks: usize) -> usize {
    (((hash >> 32) * blocks as u64) >> 32) as usize
}

fn bits(hash: u64) -> impl Iterator<Item = (usize, u8)> {
    let mixed = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_be_bytes();
    mixed.into_iter().take(BITS_SET).map(|bit| (usize::from(bit / 8), bit % 8))
}

fn blocks_for(keys: u64) -> usize {
    (keys.saturating_mul(BITS_PER_KEY) / (8 * BLOCK_BYTES as u64) + 1).min(MAX_BLOCKS) as usize
}

/// False only if no key with this hash was added. An empty filter passes everything.
#[inline]
pub(crate) fn may_contain(filter: &[u8], hash: u64) -> bool {
    let (blocks, _) = filter.as_chunks::<BLOCK_BYTES>();
    let block = blocks.get(block_index(hash, blocks.len()));
    block.is_none_or(|block| bits(hash).fold(1, |all, (byte, bit)| all & (block[byte] >> bit)) == 1)
}

#[derive(Debug)]
pub(crate) struct FilterBuilder {
    blocks: Vec<[u8; BLOCK_BYTES]>,
    keys: u64,
}

impl FilterBuilder {
    pub fn new(most_keys: u64) -> Self {
        let blocks = blocks_for(most_keys);
        // A round number can be halved, should most of the keys cancel.
        let blocks = blocks.next_multiple_of(1 << blocks.ilog2().saturating_sub(4));
        Self { blocks: vec![[0; BLOCK_BYTES]; blocks], keys: 0 }
    }

    #[inline]
    pub fn add(&mut self, hash: u64) {
        let index = block_index(hash, self.blocks.len());
        let block = &mut self.blocks[index];
        bits(hash).for_each(|(byte, bit)| block[byte] |= 1 << bit);
        self.keys += 1;
    }

    pub fn finish(mut self) -> Vec<u8> {
        while self.blocks.len().is_multiple_of(2) && self.blocks.len() / 2 >= blocks_for(self.keys) {
            let (pairs, _) = self.blocks.as_chunks::<2>();
            self.blocks = pairs.iter().map(|[left, right]| std::array::from_fn(|i| left[i] | right[i])).collect();
        }
        self.blocks.into_flattened()
    }
}
