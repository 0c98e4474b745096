//! The write path: from a caller's change, through records, to the next version.

mod commit;
mod define;
mod draft;
mod entry_limit;
mod expiry;
mod index_build;
mod index_sort;
mod pack;
mod packer;
mod relocate;
mod splitter;
mod writer;

pub(crate) use draft::{Draft, DraftBuffers, KeyChanges, New, Old};
pub use index_build::IndexesCreated;
pub(crate) use packer::Packers;
pub(crate) use writer::Scratch;
pub use writer::Writer;
