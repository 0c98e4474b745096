//! Counts what a running query keeps between its results, so that open cursors can share a limit.
//!
//! The stages of a query are closures, which can't be asked. So whatever is large carries a [`Held`], and is counted on
//! the thread that makes or drops it. A query runs on one thread from one batch to the next, so the change in that
//! thread's count is the query's own.

use std::cell::Cell;

thread_local! {
    static BYTES: Cell<usize> = const { Cell::new(0) };
}

/// A number of bytes that count until it is dropped.
pub(crate) struct Held(usize);

impl Held {
    /// What a temporary file counts as, since descriptors and disk run out too.
    pub const FILE_BYTES: usize = 16 << 20;

    pub fn new(bytes: usize) -> Self {
        BYTES.set(BYTES.get().wrapping_add(bytes));
        Self(bytes)
    }

    /// Runs `work`, and adds to `bytes` what it came to hold, less what it let go of.
    pub fn track<R>(bytes: &mut usize, work: impl FnOnce() -> R) -> R {
        let (before, outcome) = (BYTES.get(), work());
        *bytes = bytes.saturating_add_signed(BYTES.get().wrapping_sub(before).cast_signed());
        outcome
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        BYTES.set(BYTES.get().wrapping_sub(self.0));
    }
}
