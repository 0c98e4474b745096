//! Time, as the rest of ebbdb sees it.

mod clock;

pub use clock::{Clock, Millis, SystemClock, TestClock};
