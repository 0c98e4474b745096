//! Reads the log from a checkpoint to its end, and decides whether that end is a torn tail or damage.

use std::range::Range;
use std::sync::Arc;

use ebbdb_disk::{Access, Result};

use crate::{FRAME_HEADER_BYTES, Frame, Log, Mark, Position, SEGMENT_FILES, Segment, Segments};

/// A pass over the frames that follow a [`Mark`].
#[derive(Debug)]
pub struct Replay<'a> {
    segments: &'a Segments,
    segment: Arc<Segment>,
    end: Mark,
    /// What has been read that no later frame shows to have been synced.
    unproven: Vec<(Arc<Segment>, Range<Position>)>,
}

impl<'a> Replay<'a> {
    /// Starts at `from`, up to which the log is known to be synced.
    pub fn new(segments: &'a Segments, from: Mark) -> Result<Self> {
        let segment = segments.open(from.segment)?;
        if !(segment.start()..=segment.limit()).contains(&from.position) {
            return Err(segment.corrupt(segment.start(), "the checkpoint's position is not in this segment"));
        }
        Ok(Self { segments, segment, end: from, unproven: Vec::new() })
    }

    /// The place after the last frame that was read.
    pub fn end(&self) -> Mark {
        self.end
    }

    /// Passes each commit to `apply` in order, and each further segment to `enter` before its commits.
    /// `listing` is the folder's names.
    pub fn run<S, E: From<ebbdb_disk::Error>>(
        &mut self,
        listing: &[String],
        state: &mut S,
        enter: impl Fn(&mut S, &Arc<Segment>),
        apply: impl Fn(&mut S, &Segment, Frame) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        loop {
            let (segment, position) = (self.segment.clone(), self.end.position);
            let header = segment.header_at(position).filter(|(header, _)| header.previous == self.end.previous);
            let whole = header.and_then(|(header, sum)| Some((header, sum, segment.frame_after(&header, position)?)));
            let Some((header, checksum, frame)) = whole else {
                return Ok(self.check_tail_is_torn(listing)?);
            };
            let synced = position.saturating_sub(header.unsynced.into());
            let unproven_from = match self.unproven.pop() {
                Some((last, range)) if last.number() == segment.number() => range.start.max(synced),
                _ => position,
            };
            self.unproven = vec![(segment.clone(), (unproven_from..frame.end()).into())];
            self.end.previous = checksum;
            if frame.body.is_empty() {
                self.enter_successor()?;
                enter(state, &self.segment);
            } else if frame.end() <= segment.limit() {
                apply(state, &segment, frame)?;
                self.end.position = frame.end();
            } else {
                return Err(segment.corrupt(position, "a frame leaves no room for the seal").into());
            }
        }
    }

    fn enter_successor(&mut self) -> Result<()> {
        self.end.segment += 1;
        self.segment = self.segments.open(self.end.segment)?;
        if self.segment.start() != self.end.position {
            return Err(self.segment.corrupt(self.segment.start(), "the segment does not start where the last ended"));
        }
        Ok(())
    }

    /// Unsynced writes land in any order, so a whole frame after a broken one proves nothing by itself. It proves
    /// damage if it says that the broken one had been synced, or if it lies in a later segment.
    fn check_tail_is_torn(&self, listing: &[String]) -> Result<()> {
        let (segment, end) = (&self.segment, self.end.position);
        let mut damaged = segment.shows_synced(end);
        for number in listing.iter().filter_map(|name| SEGMENT_FILES.number(name)) {
            if number > segment.number() && !damaged {
                let later = self.segments.read(number)?;
                damaged = later.find_frames(later.start()).next().is_some();
            }
        }
        if damaged { Err(segment.corrupt(end, "a frame is damaged, and later commits follow it")) } else { Ok(()) }
    }

    /// Goes on writing after the last frame. `salt` must differ from that of every earlier open.
    pub fn into_log(self, salt: u32) -> Result<Log> {
        // After a failed sync the cache may hold frames that the disk lacks, and that no later sync would write.
        let mut writes = Vec::from_iter(self.unproven.iter().map(|(segment, range)| {
            let frames = segment.bytes(range.start, (range.end - range.start) as usize);
            (segment, range.start, frames.expect("replay has read these bytes").to_vec())
        }));
        // A torn frame may lack only bytes that the next one shares, and would come back if that were torn too.
        match writes.last_mut().filter(|(segment, ..)| segment.number() == self.end.segment) {
            Some((.., frames)) => frames.extend([0; FRAME_HEADER_BYTES]),
            None => writes.push((&self.segment, self.end.position, vec![0; FRAME_HEADER_BYTES])),
        }
        let mut rewritten = 0;
        for (segment, position, bytes) in writes {
            let file = self.segments.file(segment.number(), Access::Write)?;
            file.write_at(segment.offset(position), &bytes)?;
            file.sync()?;
            rewritten += bytes.len() as u64;
        }
        let file = self.segments.file(self.end.segment, Access::Write)?;
        let mut log = Log::resume(self.segment, file, self.end, salt);
        log.written.structure = rewritten;
        Ok(log)
    }
}
