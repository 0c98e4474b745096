//! The writing end of the log.

use std::sync::Arc;

use ebbdb_disk::{Error, File, Result};

use crate::frame::{Header, body_checksum};
use crate::segment::HEADER_BYTES;
use crate::{FRAME_HEADER_BYTES, GroupCommit, Position, Segment, Segments};

/// The first write to an allocated block also changes the file's metadata, which costs a sync further blocks and a
/// second flush. So after a streak of small commits, blocks are written as zeros ahead of the tail. For large commits
/// that would only double the bytes.
const SMALL_FRAME_BYTES: usize = 2048;
const SMALL_STREAK: u32 = 8;
const ZEROS_BYTES: u64 = 256 << 10;
const BLOCK_BYTES: u64 = 4096;

/// A place between two frames, with all that is needed to go on from there.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Mark {
    /// The number of the segment in which the next frame or seal lies.
    pub segment: u64,
    /// The position of the next frame.
    pub position: Position,
    /// The header checksum of the frame before.
    pub previous: u32,
}

/// Bytes that the log wrote besides the frames of commits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Written {
    /// Zeros ahead of the tail.
    pub padding: u64,
    /// Segment headers, seals, and frames that recovery wrote again.
    pub structure: u64,
}

/// Appends frames. There is one for each open database, behind its write lock.
#[derive(Debug)]
pub struct Log {
    segment: Arc<Segment>,
    file: Arc<dyn File>,
    end: Mark,
    salt: u32,
    group: Arc<GroupCommit>,
    small_streak: u32,
    zeroed_to_offset: u64,
    pub(crate) written: Written,
}

impl Log {
    /// Starts an empty log, in a first segment of `size` bytes.
    pub fn create(segments: &Segments, size: u64, salt: u32) -> Result<Self> {
        let (segment, file) = segments.create(1, 0, size)?;
        let mut log = Self::resume(segment, file, Mark { segment: 1, ..Mark::default() }, salt);
        log.written.structure = HEADER_BYTES;
        Ok(log)
    }

    pub(crate) fn resume(segment: Arc<Segment>, file: Box<dyn File>, end: Mark, salt: u32) -> Self {
        let file: Arc<dyn File> = file.into();
        let group = Arc::new(GroupCommit::new(file.clone(), end.position));
        Self { segment, file, end, salt, group, small_streak: 0, zeroed_to_offset: 0, written: Written::default() }
    }

    /// Where the next frame will lie.
    pub fn end(&self) -> Mark {
        self.end
    }

    /// The segment that is being written.
    pub fn segment(&self) -> &Arc<Segment> {
        &self.segment
    }

    /// What writers wait on for their frames to be durable.
    pub fn group(&self) -> &Arc<GroupCommit> {
        &self.group
    }

    /// What was written besides commits since the last call.
    pub fn take_written(&mut self) -> Written {
        std::mem::take(&mut self.written)
    }

    /// Whether a frame of this length, its header included, fits in the present segment.
    pub fn fits(&self, frame_len: usize) -> bool {
        self.end.position + frame_len as u64 <= self.segment.limit()
    }

    /// Seals the present segment and goes on in a new one of `size` bytes. The position of the end does not change.
    pub fn roll(&mut self, segments: &Segments, size: u64) -> Result<()> {
        self.group.check()?;
        let (segment, file) = segments.create(self.end.segment + 1, self.end.position, size)?;
        self.written.structure += HEADER_BYTES;
        let (seal, checksum) = self.header(&[]);
        // The seal may be on disk whatever the outcome, so after an error there is no going on in either segment.
        self.group.stop_on_error(self.file.write_at(self.segment.offset(self.end.position), &seal))?;
        self.written.structure += seal.len() as u64;
        self.file = file.into();
        self.group.switch_to(self.file.clone())?;
        self.end = Mark { segment: segment.number(), previous: checksum, ..self.end };
        self.segment = segment;
        self.zeroed_to_offset = 0;
        Ok(())
    }

    fn header(&self, body: &[u8]) -> ([u8; FRAME_HEADER_BYTES], u32) {
        let within_segment = |bytes: u64| u32::try_from(bytes).expect("a segment is shorter than 4 GiB");
        let header = Header {
            body_len: within_segment(body.len() as u64),
            body_checksum: body_checksum(body),
            previous: self.end.previous,
            salt: self.salt,
            unsynced: within_segment(self.end.position - self.group.synced()),
        };
        header.encode(self.segment.place(self.end.position))
    }

    /// Appends `frame`: [`FRAME_HEADER_BYTES`] of room, which this fills in, and then the body.
    /// `to_be_synced` says that a sync will follow at once.
    ///
    /// After [`Error::Full`] nothing was appended, and the log can go on. Any other error stops it.
    ///
    /// # Panics
    /// If the body is empty, or the frame does not [fit](Self::fits).
    pub fn append(&mut self, frame: &mut [u8], to_be_synced: bool) -> Result<()> {
        assert!(frame.len() > FRAME_HEADER_BYTES && self.fits(frame.len()));
        self.group.check()?;
        let (header, checksum) = self.header(&frame[FRAME_HEADER_BYTES..]);
        frame[..FRAME_HEADER_BYTES].copy_from_slice(&header);
        let offset = self.segment.offset(self.end.position);
        let small = to_be_synced && frame.len() < SMALL_FRAME_BYTES;
        self.small_streak = if small { self.small_streak.saturating_add(1) } else { 0 };
        match self.write_zeros_after(offset + frame.len() as u64).and_then(|()| self.file.write_at(offset, frame)) {
            Err(full @ Error::Full { .. }) => {
                // A refused commit must not turn up in a later replay. If even this is refused, so was the header.
                let _ = self.file.write_at(offset, &[0; FRAME_HEADER_BYTES]);
                return Err(full);
            }
            outcome => self.group.stop_on_error(outcome)?,
        }
        if to_be_synced && self.group.has_one_writer() {
            self.file.expect_sync(offset, frame.len() as u64);
        }
        self.end.position += frame.len() as u64;
        self.end.previous = checksum;
        self.group.appended(self.end.position, to_be_synced);
        Ok(())
    }

    fn write_zeros_after(&mut self, offset: u64) -> Result<()> {
        if self.small_streak >= SMALL_STREAK && offset > self.zeroed_to_offset {
            // No more zeros than the streak so far has cost in blocks.
            let wanted = (u64::from(self.small_streak) * BLOCK_BYTES).min(ZEROS_BYTES);
            let end = (offset + wanted).next_multiple_of(BLOCK_BYTES).min(self.segment.size());
            // The system caches a long write in one large piece, all of which it then looks at for each small sync.
            for block in (offset - offset % BLOCK_BYTES..end).step_by(BLOCK_BYTES as usize) {
                let (from, to) = (block.max(offset), end.min(block + BLOCK_BYTES));
                self.file.write_at(from, &[0; BLOCK_BYTES as usize][..(to - from) as usize])?;
                self.written.padding += to - from;
            }
            self.zeroed_to_offset = end;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use ebbdb_disk::MemoryDisk;

    use super::*;
    use crate::Replay;

    #[test]
    fn positions_go_on_past_4_gib() {
        let segments = Segments::new(Arc::new(MemoryDisk::new()), 7);
        let start = Mark { segment: 1, position: (1 << 32) - 40, previous: 0 };
        let (segment, file) = segments.create(1, start.position, 4096).unwrap();
        let mut log = Log::resume(segment, file, start, 1);
        for byte in 1..=3 {
            log.append(&mut [byte; FRAME_HEADER_BYTES + 2], false).unwrap();
        }
        log.roll(&segments, 4096).unwrap();
        log.append(&mut [4; FRAME_HEADER_BYTES + 2], false).unwrap();

        let (mut replay, mut bodies) = (Replay::new(&segments, start).unwrap(), Vec::new());
        let gather = |bodies: &mut Vec<u8>, _: &Segment, frame: crate::Frame| {
            bodies.extend(frame.body);
            Ok::<(), Error>(())
        };
        replay.run(&[], &mut bodies, |_, _| (), gather).unwrap();
        assert_eq!((bodies, replay.end()), (vec![1, 1, 2, 2, 3, 3, 4, 4], log.end()));
    }
}
