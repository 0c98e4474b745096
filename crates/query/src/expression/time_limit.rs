//! Stops an expression that loops for too long on one document.
//!
//! The deadline belongs to the thread, since filters, updates, projections and groups all hold expressions, and one
//! that is parsed once may serve several commands.

use std::cell::Cell;
use std::marker::PhantomData;
use std::time::Instant;

use crate::{Result, fail};

thread_local! {
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// While it lives, this thread's expressions fail once they loop past a deadline.
#[must_use]
pub struct TimeLimit {
    outer: Option<Instant>,
    this_thread: PhantomData<*const ()>,
}

impl TimeLimit {
    /// With `None`, there is no limit.
    #[inline]
    pub fn until(deadline: Option<Instant>) -> Self {
        Self { outer: DEADLINE.replace(deadline), this_thread: PhantomData }
    }

    /// Fails if `deadline` has passed.
    #[inline]
    pub fn check(deadline: Option<Instant>) -> Result<()> {
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            fail!(MaxTimeMSExpired, "operation exceeded time limit");
        }
        Ok(())
    }

    #[inline]
    pub(super) fn check_own() -> Result<()> {
        Self::check(DEADLINE.get())
    }
}

impl Drop for TimeLimit {
    #[inline]
    fn drop(&mut self) {
        DEADLINE.set(self.outer);
    }
}
