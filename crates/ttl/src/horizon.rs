//! The instant up to which documents are gone.

use crate::Millis;

/// The deadline of a document that does not expire.
pub const NEVER: Millis = Millis::MAX;

/// Follows the clock forwards, except where it is pinned.
///
/// Its owner keeps it under the same lock as the published data, so that a reader takes both in one step.
#[derive(Debug)]
pub struct Horizon {
    at: Millis,
    paused: bool,
    pins: Vec<Millis>,
}

/// Holds the horizon back until it is given to [`Horizon::unpin`].
#[derive(Debug)]
#[must_use]
pub struct Pin(Millis);

impl Horizon {
    /// A horizon that stands `at` some instant.
    pub fn new(at: Millis, paused: bool) -> Self {
        Self { at, paused, pins: Vec::new() }
    }

    /// Where it stands.
    pub fn at(&self) -> Millis {
        self.at
    }

    /// Whether expiry is paused.
    pub fn is_paused(&self) -> bool {
        self.paused
    }

    /// Pauses or resumes, and returns the earlier setting. A pause is a clock at minus infinity.
    pub fn set_paused(&mut self, paused: bool) -> bool {
        std::mem::replace(&mut self.paused, paused)
    }

    fn target(&self, clock: Millis) -> Millis {
        if self.paused { Millis::MIN } else { clock.min(NEVER - 1) }
    }

    /// Moves up to the clock or to the lowest pin, and returns where it then stands.
    #[inline]
    pub fn raise(&mut self, clock: Millis) -> Millis {
        self.at = self.at.max(self.pins.iter().fold(self.target(clock), |limit, &pin| limit.min(pin)));
        self.at
    }

    /// Whether the clock has stepped back behind it. A new document could then be born dead.
    pub fn is_ahead_of(&self, clock: Millis) -> bool {
        self.target(clock) < self.at
    }

    /// Moves back to the clock. All that is gone must have been deleted, and those deletes published.
    pub fn rewind(&mut self, clock: Millis) {
        self.at = self.at.min(self.target(clock));
    }

    /// Keeps it where it stands.
    pub fn pin(&mut self) -> Pin {
        self.pins.push(self.at);
        Pin(self.at)
    }

    /// Keeps it short of `deadline`. Returns `None` if it is too late: a reader may have seen the document gone.
    pub fn pin_below(&mut self, deadline: Millis) -> Option<Pin> {
        (self.at < deadline).then(|| {
            self.pins.push(deadline - 1);
            Pin(deadline - 1)
        })
    }

    /// Releases a pin.
    pub fn unpin(&mut self, pin: Pin) {
        if let Some(index) = self.pins.iter().position(|&at| at == pin.0) {
            self.pins.swap_remove(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_the_clock_forwards_up_to_the_lowest_pin() {
        let mut horizon = Horizon::new(0, false);
        assert_eq!((horizon.raise(10), horizon.raise(5)), (10, 10));
        assert!(horizon.pin_below(10).is_none());
        let (low, high) = (horizon.pin_below(20).unwrap(), horizon.pin_below(30).unwrap());
        assert_eq!(horizon.raise(99), 19);
        horizon.unpin(low);
        assert_eq!(horizon.raise(99), 29);
        horizon.unpin(high);
        assert_eq!(horizon.raise(99), 99);
    }

    #[test]
    fn a_pause_is_a_clock_at_minus_infinity() {
        let mut horizon = Horizon::new(10, true);
        assert_eq!(horizon.raise(50), 10);
        assert!(horizon.is_ahead_of(50));
        horizon.rewind(50);
        assert_eq!(horizon.raise(50), Millis::MIN);
    }
}
