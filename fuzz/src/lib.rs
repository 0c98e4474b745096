//! What the fuzz targets share. `README.md` says how to run them.

pub mod commands;
pub mod stored;

use ebbdb::{OpenOptions, TestClock};
// Named only for its `fuzzing` feature.
use ebbdb_pager as _;
use ebbdb_store::Tuning;

/// With no threads and a clock that stands still, an input always does the same.
pub fn options(clock: &TestClock) -> OpenOptions {
    OpenOptions::new().background(false).tuning(Tuning::tiny()).clock(clock.clone())
}
