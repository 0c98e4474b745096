//! The time limit of an operation.

use std::time::Instant;

use ebbdb_query::TimeLimit;

use crate::Result;

/// Enforces a deadline. It reads the clock at each step, since one document can take any time.
#[derive(Clone, Copy)]
pub(crate) struct Timer {
    deadline: Option<Instant>,
}

impl Timer {
    pub fn new(deadline: Option<Instant>) -> Self {
        Self { deadline }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    #[inline]
    pub fn step(&mut self) -> Result<()> {
        Ok(TimeLimit::check(self.deadline)?)
    }
}
