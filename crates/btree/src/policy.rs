//! Which layers to merge.
//!
//! Merging `n` layers of like size rewrites each entry once for each `n`-fold growth of the index. A larger `n` writes
//! less, and leaves more layers for a scan to visit.

use std::ops::Range;

/// The longest stretch of neighbours in which the largest is at most about one `fanout`th of the whole.
/// A stretch does not cross a `None`.
pub(crate) fn like_sized(sizes: impl Iterator<Item = Option<u64>> + Clone, fanout: u64) -> Option<Range<usize>> {
    let mut best: Option<Range<usize>> = None;
    for start in 0..(sizes.clone().count() + 1).saturating_sub(fanout as usize) {
        let (mut total, mut largest) = (0, 0);
        for (count, size) in (1..).zip(sizes.clone().skip(start).map_while(|size| size)) {
            (total, largest) = (total + size, size.max(largest));
            // The slack lets layers that differ by a tenth or so pass as equals.
            let is_even = count as u64 >= fanout && largest * (2 * fanout - 1) <= 2 * total;
            if is_even && best.as_ref().is_none_or(|best| count > best.len()) {
                best = Some(start..start + count);
            }
        }
    }
    best
}
