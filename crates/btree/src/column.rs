//! The keys of a node, or its values: byte strings, stored without the bytes that all of them share.
//!
//! Neighbouring keys share a prefix, and often more: the middle of an ObjectId, the low bytes of a whole number, a
//! terminator. So the shared bytes go once into a *template*, and each string keeps only its *row*.
//!
//! ```text
//! strings    07 6a 01 5e 1f 10      template  07 6a __ 5e 1f     rows  01 10
//!            07 6a 01 5e 1f 11      span            ^^^^^^^^           01 11
//!            07 6a 02 5e 1f 12      varying         1  0  0            02 12
//!
//! template (varint length, bytes) | span (u8) | varying (varint) | width + 1 (varint) | rows
//!                             ... | span (u8) | varying (varint) | 0 | rows' length (varint) | ends | rows
//! ```
//!
//! The last `span` bytes of the template, at most 32, may have holes: bit `i` of `varying` marks the `i`th of them.
//! A row is the bytes for the holes, then all that follows the template. Rows sort as their strings do, so a search
//! needs no decoding. If rows differ in length, each has an end offset: a `u16`, or a `u32` past 65,535 bytes of rows.

use std::cmp::Ordering;
use std::hint::select_unpredictable;

use ebbdb_pager::format::{Reader, push_bytes, push_varint};

const MAX_SPAN: usize = 32;

/// A search reads this many bytes at the start of each row, so a node has as many after its keys.
pub(crate) const OVERREAD_BYTES: usize = 8;

fn holes(mut varying: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let hole = varying.lowest_one()?;
        varying &= varying - 1;
        Some(hole as usize)
    })
}

fn end_width(rows_len: usize) -> usize {
    if rows_len > u16::MAX.into() { 4 } else { 2 }
}

/// Appends the column of `strings`, of which there is at least one.
pub(crate) fn encode<'a>(strings: impl Iterator<Item = &'a [u8]> + Clone, out: &mut Vec<u8>) {
    let first = strings.clone().next().expect("a node is not empty");
    let mut differences = vec![0; first.len()];
    let (mut count, mut total_len, mut same_len) = (0, 0, true);
    for string in strings.clone() {
        differences.truncate(string.len());
        differences.iter_mut().zip(string.iter().zip(first)).for_each(|(difference, (a, b))| *difference |= a ^ b);
        (count, total_len, same_len) = (count + 1, total_len + string.len(), same_len && string.len() == first.len());
    }
    let prefix_len = differences.iter().take_while(|&&difference| difference == 0).count();
    let window = &differences[prefix_len..differences.len().min(prefix_len + MAX_SPAN)];
    let span = window.iter().rposition(|&difference| difference == 0).map_or(0, |last| last + 1);
    let varying = window[..span].iter().rev().fold(0, |mask, &difference| mask << 1 | u32::from(difference != 0));
    let template_len = prefix_len + span;
    let saved = template_len - varying.count_ones() as usize;

    push_bytes(out, &first[..template_len]);
    out.push(span as u8);
    push_varint(out, varying.into());
    if same_len {
        push_varint(out, (first.len() - saved + 1) as u64);
    } else {
        let rows_len = total_len - count * saved;
        out.push(0);
        push_varint(out, rows_len as u64);
        let mut end = 0;
        for string in strings.clone() {
            end += string.len() - saved;
            out.extend_from_slice(&(end as u32).to_le_bytes()[..end_width(rows_len)]);
        }
    }
    for string in strings {
        out.extend(holes(varying).map(|hole| string[prefix_len + hole]));
        out.extend_from_slice(&string[template_len..]);
    }
}

/// Where the parts of a column lie in its page. Each method takes that page.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Column {
    template_at: usize,
    template_len: usize,
    prefix_len: usize,
    varying: u32,
    hole_count: usize,
    /// Of a row, or if `ends_at` is not zero, of an end offset.
    width: usize,
    ends_at: usize,
    rows_at: usize,
}

impl Column {
    /// Takes a column of `count` strings from `reader`, whose bytes are the end of `page`.
    #[inline(always)]
    pub fn parse(page: &[u8], reader: &mut Reader, count: usize) -> Option<Self> {
        let at = |reader: &Reader| page.len() - reader.rest().len();
        let template_len = reader.bytes()?.len();
        let template_at = at(reader) - template_len;
        let (span, varying) = (usize::from(reader.u8()?), reader.length()? as u32);
        let prefix_len = template_len.checked_sub(span)?;
        if span > MAX_SPAN || u64::from(varying) >> span != 0 {
            return None;
        }
        let (width, ends_at, rows_len) = match reader.length()? {
            0 => {
                let rows_len = reader.length()?;
                let ends_at = at(reader);
                reader.take(count * end_width(rows_len))?;
                (end_width(rows_len), ends_at, rows_len)
            }
            width => (width - 1, 0, (width - 1).checked_mul(count)?),
        };
        let (rows_at, hole_count) = (at(reader), varying.count_ones() as usize);
        reader.take(rows_len)?;
        Some(Self { template_at, template_len, prefix_len, varying, hole_count, width, ends_at, rows_at })
    }

    /// Where row `index` starts in the page, and its length.
    #[inline(always)]
    fn locate(&self, page: &[u8], index: usize) -> Option<(usize, usize)> {
        if self.ends_at == 0 {
            return Some((self.rows_at + index * self.width, self.width));
        }
        let end_of = |index: usize| match *page.get(self.ends_at + index * self.width..)?.get(..self.width)? {
            [a, b] => Some(usize::from(u16::from_le_bytes([a, b]))),
            [a, b, c, d] => Some(u32::from_le_bytes([a, b, c, d]) as usize),
            _ => None,
        };
        let start = index.checked_sub(1).map_or(Some(0), end_of)?;
        Some((self.rows_at + start, end_of(index)?.checked_sub(start)?))
    }

    /// Appends string `index` to `out`.
    #[inline(always)]
    pub fn push_string(&self, page: &[u8], index: usize, out: &mut Vec<u8>) -> Option<()> {
        let (at, len) = self.locate(page, index)?;
        let (fillings, rest) = page.get(at..at + len)?.split_at_checked(self.hole_count)?;
        let span_start = out.len() + self.prefix_len;
        push_short(out, page.get(self.template_at..)?, self.template_len)?;
        let span = &mut out[span_start..];
        holes(self.varying).zip(fillings).for_each(|(hole, &byte)| span[hole] = byte);
        push_short(out, page.get(at + fillings.len()..)?, rest.len())
    }

    /// How many of the `count` strings, which are sorted, are less than `key`.
    #[inline]
    pub fn count_below(&self, page: &[u8], count: usize, key: &[u8]) -> Option<usize> {
        let template = page.get(self.template_at..self.template_at + self.template_len)?;
        let (prefix, span) = template.split_at(self.prefix_len);
        let (key_prefix, key_rest) = key.split_at(prefix.len().min(key.len()));
        match key_prefix.iter().zip(prefix).find(|(ours, theirs)| ours != theirs) {
            Some((ours, theirs)) => return Some(if ours < theirs { 0 } else { count }),
            None if key_prefix.len() < prefix.len() => return Some(0),
            None => {}
        }
        let target = Target::new(key_rest, span, self.varying);
        let (mut low, mut size) = (0, count);
        while size > 1 {
            let half = size / 2;
            low = select_unpredictable(self.is_below(page, low + half - 1, &target)?, low + half, low);
            size -= half;
        }
        Some(low + usize::from(self.is_below(page, low, &target)?))
    }

    #[inline(always)]
    fn is_below(&self, page: &[u8], index: usize, target: &Target) -> Option<bool> {
        let (at, len) = self.locate(page, index)?;
        let leading = u64::from_be_bytes(*page.get(at..)?.first_chunk()?) & leading_mask(len);
        // Rows of up to eight bytes are settled by their leading bytes and their length, with no branch to mispredict.
        let target_len = target.filled + target.rest.len();
        if len > 8 && leading == target.leading {
            return Some(target.is_above(page.get(at..at + len)?));
        }
        Some((leading < target.leading) | (leading == target.leading) & (target.above_equals | (len < target_len)))
    }
}

/// Appends the first `len` bytes of `source`. Most are a few bytes, for which a copy of fixed size beats a call.
#[inline(always)]
fn push_short(out: &mut Vec<u8>, source: &[u8], len: usize) -> Option<()> {
    match source.first_chunk::<32>() {
        Some(chunk) if len <= chunk.len() => {
            let end = out.len() + len;
            out.extend_from_slice(chunk);
            out.truncate(end);
        }
        _ => out.extend_from_slice(source.get(..len)?),
    }
    Some(())
}

/// Keeps the first `len` bytes of a big-endian word.
#[inline]
fn leading_mask(len: usize) -> u64 {
    !u64::MAX.unbounded_shr(8 * len.min(8) as u32)
}

/// A key as it would be if it were a row.
struct Target<'a> {
    fillings: [u8; MAX_SPAN],
    filled: usize,
    rest: &'a [u8],
    /// The key has a greater byte than the template, so it is above every row that starts with its fillings.
    above_equals: bool,
    /// The first eight bytes, which settle most comparisons.
    leading: u64,
}

impl<'a> Target<'a> {
    #[inline]
    fn new(key: &'a [u8], span: &[u8], varying: u32) -> Self {
        let rest = key.get(span.len()..).unwrap_or_default();
        let mut target = Self { fillings: [0; MAX_SPAN], filled: 0, rest, above_equals: false, leading: 0 };
        for (place, (&byte, &shared)) in key.iter().zip(span).enumerate() {
            if varying >> place & 1 == 1 {
                target.fillings[target.filled] = byte;
                target.leading |= (u64::from(byte) << 56).unbounded_shr(8 * target.filled as u32);
                target.filled += 1;
            } else if byte != shared {
                (target.rest, target.above_equals) = (&[], byte > shared);
                break;
            }
        }
        let following = if target.above_equals { u64::MAX } else { (crate::entry::head(target.rest) >> 64) as u64 };
        target.leading |= following.unbounded_shr(8 * target.filled as u32);
        target
    }

    fn is_above(&self, row: &[u8]) -> bool {
        let (fillings, rest) = row.split_at(self.filled.min(row.len()));
        match fillings.cmp(&self.fillings[..self.filled]) {
            Ordering::Equal => self.above_equals || rest < self.rest,
            order => order.is_lt(),
        }
    }
}
