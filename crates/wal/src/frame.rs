//! A frame: one commit, or the seal that ends a segment.
//!
//! ```text
//! magic (4) | header checksum | body length | body checksum | previous | salt | unsynced | body
//! ```
//!
//! Each field but the first and last is a `u32`. The header checksum covers the five fields after it, the database
//! and the frame's position. `previous` is the header checksum of the frame before. `unsynced` is how many bytes
//! before this frame were not yet known to be synced. A seal is a frame with an empty body.

use ebbdb_pager::format::{Reader, checksum};

use crate::Position;

/// The bytes of a frame that come before its body.
pub const FRAME_HEADER_BYTES: usize = 28;

pub(crate) const MAGIC: [u8; 4] = [0xeb, 0xbd, 0xb0, 0xf7];

/// A commit, as it lies in the log.
#[derive(Debug, Clone, Copy)]
pub struct Frame<'a> {
    /// Where its header starts.
    pub position: Position,
    /// What was appended.
    pub body: &'a [u8],
}

impl Frame<'_> {
    /// Where the body starts.
    pub fn body_position(&self) -> Position {
        self.position + FRAME_HEADER_BYTES as u64
    }

    /// Where the next frame starts.
    pub fn end(&self) -> Position {
        self.body_position() + self.body.len() as u64
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    pub body_len: u32,
    pub body_checksum: u32,
    pub previous: u32,
    pub salt: u32,
    pub unsynced: u32,
}

impl Header {
    /// The header's bytes and its checksum. `place` is the frame's position, mixed with the database's id.
    pub fn encode(&self, place: u64) -> ([u8; FRAME_HEADER_BYTES], u32) {
        let fields = [self.body_len, self.body_checksum, self.previous, self.salt, self.unsynced].map(u32::to_le_bytes);
        let sum = checksum(place, fields.as_flattened());
        let mut bytes = [0; FRAME_HEADER_BYTES];
        bytes[..4].copy_from_slice(&MAGIC);
        bytes[4..8].copy_from_slice(&sum.to_le_bytes());
        bytes[8..].copy_from_slice(fields.as_flattened());
        (bytes, sum)
    }

    /// The header in `bytes` and its checksum, if it is whole and was written for `place`.
    pub fn decode(bytes: &[u8], place: u64) -> Option<(Self, u32)> {
        let mut reader = Reader::new(bytes.get(..FRAME_HEADER_BYTES)?);
        let (magic, sum) = (reader.array()?, reader.u32()?);
        if magic != MAGIC || sum != checksum(place, reader.rest()) {
            return None;
        }
        let (body_len, body_checksum) = (reader.u32()?, reader.u32()?);
        let (previous, salt, unsynced) = (reader.u32()?, reader.u32()?, reader.u32()?);
        Some((Self { body_len, body_checksum, previous, salt, unsynced }, sum))
    }
}

/// The checksum of a body. It does not depend on the body's place, which the header vouches for.
pub(crate) fn body_checksum(body: &[u8]) -> u32 {
    checksum(0, body)
}
