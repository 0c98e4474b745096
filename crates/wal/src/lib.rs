//! The write-ahead log: segments, frames, group commit, replay, and reads by position.
//!
//! The log is one endless sequence of frames, each a commit. A [`Position`] counts bytes along it. It is kept in
//! [`Segment`] files of fixed size, each of which starts at the position where the one before it ended. So a writer
//! knows where its bytes will lie before it knows whether they need a new segment.
//!
//! ```text
//!  segment 7                                 segment 8
//! | header | frame | frame | seal | 0 0 |   | header | frame | frame | 0 0 0 0 0 0 0 |
//!                          ^-------- one position ---^               ^ the end
//! ```
//!
//! The log is also where documents live: they are read in place, by position, for as long as their segment is kept.
//!
//! Invariants:
//! - A segment has its name only once its header is synced, and is sealed only once its successor's name is.
//! - No frame enters a segment before the seal of its predecessor is synced.
//! - A frame names its predecessor's checksum, and a salt that changes at each open, so a stale frame never joins on.
//! - A frame says how much of the log was synced when it was written. That tells damage from a torn tail.
//! - After a failed sync, nothing more is appended or acknowledged.

mod frame;
mod group_commit;
mod log;
mod replay;
mod segment;
mod survey;

pub use frame::{FRAME_HEADER_BYTES, Frame};
pub use group_commit::GroupCommit;
pub use log::{Log, Mark, Written};
pub use replay::Replay;
pub use segment::{NEW_SEGMENT_FILE, SEGMENT_FILES, SEGMENT_OVERHEAD_BYTES, Segment, Segments};
pub use survey::{Piece, Survey};

/// A count of bytes from the start of the log.
pub type Position = u64;
