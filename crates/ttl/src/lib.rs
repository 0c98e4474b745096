//! Expiry: the clock, the horizon and the sweeper.
//!
//! A document's *deadline* is the least `date + lifetime` over the TTL indexes that hold it. Deleting it takes a
//! commit, which cannot happen at the very instant. So the two are kept apart:
//!
//! ```text
//!   deleted        gone, but still stored      live
//! ----------|-------------------------------|-----------|--------> deadlines
//!        sweeper                         horizon      clock
//! ```
//!
//! Each snapshot takes the [`Horizon`], and treats what is due at or before it as absent. The [`Sweeper`] follows, and
//! logs the deletes.
//!
//! Invariants:
//! - The horizon goes back only when all that is gone has been deleted, so nothing that was gone returns.
//! - It does not pass the old deadline of a document whose longer life is committed but not yet visible.

mod clock;
mod horizon;
mod sweeper;

pub use clock::{Clock, Millis, SystemClock, TestClock};
pub use horizon::{Horizon, NEVER, Pin};
pub use sweeper::{Expiring, Sweeper};
