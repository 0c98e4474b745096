//! Reads a segment from start to end, going on past damage. A replay stops there; a check and a salvage must not.

use std::range::Range;

use crate::{FRAME_HEADER_BYTES, Frame, Position, Segment};

/// A stretch of a segment.
#[derive(Debug, Clone, Copy)]
pub enum Piece<'a> {
    /// A commit that is whole.
    Commit(Frame<'a>),
    /// One or more frames that are known to have been synced, and now fail their checksums.
    Damaged(Range<Position>),
}

/// The pieces of a segment, in order. It ends at the seal, or at a tail that a crash may have torn.
#[derive(Debug)]
pub struct Survey<'a> {
    segment: &'a Segment,
    synced: Position,
    position: Position,
    /// The header checksum of the frame before, if that is known.
    previous: Option<u32>,
    is_sealed: bool,
}

impl<'a> Survey<'a> {
    /// Starts at the first frame. The caller knows that the log was synced up to `synced`.
    pub fn new(segment: &'a Segment, synced: Position) -> Self {
        Self { segment, synced, position: segment.start(), previous: None, is_sealed: false }
    }

    /// The end of the pieces so far.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Whether the seal has been reached, and so the log goes on in the next segment.
    pub fn is_sealed(&self) -> bool {
        self.is_sealed
    }
}

impl<'a> Iterator for Survey<'a> {
    type Item = Piece<'a>;

    fn next(&mut self) -> Option<Piece<'a>> {
        if self.is_sealed {
            return None;
        }
        let (segment, start) = (self.segment, self.position);
        let header =
            segment.header_at(start).filter(|(header, _)| self.previous.is_none_or(|it| it == header.previous));
        if let Some((frame, checksum)) =
            header.and_then(|(header, sum)| Some((segment.frame_after(&header, start)?, sum)))
        {
            self.is_sealed = frame.body.is_empty();
            (!self.is_sealed).then_some(())?;
            (self.position, self.previous) = (frame.end(), Some(checksum));
            return Some(Piece::Commit(frame));
        }
        if start >= self.synced && !segment.shows_synced(start) {
            return None;
        }
        let next = match header {
            Some((header, _)) => Some(start.saturating_add(FRAME_HEADER_BYTES as u64 + u64::from(header.body_len))),
            None => segment.find_frames(start.saturating_add(1)).next(),
        };
        self.position = next.into_iter().chain(Some(self.synced).filter(|&synced| synced > start)).min()?;
        self.previous = None;
        (self.position > start).then_some(Piece::Damaged((start..self.position).into()))
    }
}
