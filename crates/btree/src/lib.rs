//! On-disk B+trees of bytes, and the stacks of them that make an index.
//!
//! A [`Tree`] is built once, bottom-up and full, and never changed. A [`Run`] is its counterpart in memory. An index
//! is a short [`Stack`] of both, and each layer is the *difference* between two states of the index:
//!
//! ```text
//!  newest  run     -(b,2)  +(b,7)
//!          run             +(c,3)  -(a,1)
//!  oldest  tree    +(a,1)  +(b,2)  +(d,4)
//!          -------------------------------
//!          sum     (b,7)   (c,3)   (d,4)
//! ```
//!
//! An entry is a key and a value, ordered by both. A tombstone repeats the entry that it removes, so the two cancel
//! wherever they meet. That one rule gives three things. Any neighbouring layers can be merged. The live entries of a
//! range can be counted from the ends of the range alone. And entries that cancel at the front of a stack, as they do
//! in a queue or under expiry, are dropped by moving each layer's start, with nothing written.
//!
//! Invariants:
//! - For any one entry, additions and tombstones alternate from the oldest layer up, starting with an addition.
//! - A layer holds each entry at most once, in order.
//! - Bytes from disk are untrusted: a malformed node is an error, and a tree's height bounds every descent.

mod batch;
mod branch;
mod builder;
mod column;
mod cursor;
mod entry;
mod filter;
mod layer;
mod merge;
mod node;
mod policy;
mod run;
mod stack;
#[cfg(test)]
mod tests;
mod tree;

pub use batch::Batch;
pub use builder::write_tree;
pub use cursor::Direction;
pub use entry::{Entry, Probe};
pub use layer::Layer;
pub use merge::Merge;
pub use run::Run;
pub use stack::{Stack, merge_runs};
pub use tree::{Tree, TreeRoot};
