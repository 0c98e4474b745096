//! The ways in which a simulated disk goes wrong, and when.

use std::io;

use fastrand::Rng;

use super::{Action, path_of};
use crate::Error;

/// Something that goes wrong with an operation of a [`SimDisk`](super::SimDisk).
///
/// A failed write may have written any prefix. After a file's sync fails, its unsynced writes can still be read and
/// the next sync succeeds, but they never reach the medium unless they are made again. A failed sync of the folder
/// leaves its changes unsynced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// This operation and all later ones fail and do nothing: the moment of a crash. Follow it with
    /// [`power_cut`](super::SimDisk::power_cut) or [`kill`](super::SimDisk::kill).
    Halt,
    /// One operation, of any kind, fails.
    Fail,
    /// This operation and all later ones fail, until the disk is [healed](super::SimDisk::heal).
    FailForGood,
    /// One read fails.
    FailedRead,
    /// One write fails.
    FailedWrite,
    /// One sync fails, of a file or of the folder.
    FailedSync,
    /// One write stops early and reports a full disk.
    ShortWrite,
    /// One write succeeds and can be read from the cache, but never reaches the medium.
    LostWrite,
    /// One write succeeds and can be read from the cache, but reaches the medium elsewhere in its file.
    MisplacedWrite,
    /// One write succeeds and can be read from the cache, but reaches the medium with one bit flipped.
    GarbledWrite,
}

impl Fault {
    fn applies_to(self, action: &Action) -> bool {
        match self {
            Self::Halt | Self::Fail | Self::FailForGood => true,
            Self::FailedRead => matches!(action, Action::Read { .. }),
            Self::FailedSync => matches!(action, Action::Sync { .. } | Action::SyncFolder { .. }),
            Self::FailedWrite | Self::ShortWrite | Self::LostWrite | Self::MisplacedWrite | Self::GarbledWrite => {
                matches!(action, Action::Write { len: 1.., .. })
            }
        }
    }

    pub(super) fn error(self, verb: &'static str, name: &str) -> Error {
        let source = match self {
            Self::Halt => io::Error::other("simulated crash"),
            Self::ShortWrite => io::ErrorKind::StorageFull.into(),
            _ => io::Error::other("simulated I/O error"),
        };
        Error::io(verb, path_of(name), source)
    }
}

/// The faults that are waiting to strike, each with the first operation that it may strike.
#[derive(Default)]
pub(super) struct Schedule(Vec<(Fault, u64)>);

impl Schedule {
    pub fn add(&mut self, fault: Fault, at: u64) {
        self.0.push((fault, at));
        // A disk that is failing for good must not hold off a crash.
        self.0.sort_by_key(|&(fault, _)| fault != Fault::Halt);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn strike(&mut self, number: u64, action: &Action) -> Option<Fault> {
        let index = self.0.iter().position(|&(fault, at)| at <= number && fault.applies_to(action))?;
        let (fault, _) = self.0[index];
        if fault != Fault::FailForGood {
            self.0.remove(index);
        }
        Some(fault)
    }
}

/// How much of what was not synced outlives a power cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Survival {
    /// None of it.
    Nothing,
    /// All of it.
    Everything,
    /// Any part of it, chosen by the seed.
    Random,
}

/// Decides which of a series of unsynced changes survive.
///
/// A fair coin for each would almost never keep a long write whole, or lose just one sector of it, and those are the
/// states that expose a missing sync. So each file, and the folder, first draws a pattern of its own.
#[derive(Clone, Copy)]
pub(super) enum Luck {
    None,
    All,
    First(usize),
    AllBut(usize),
    Odds(f32),
}

impl Luck {
    pub fn draw(survival: Survival, changes: usize, rng: &mut Rng) -> Self {
        match survival {
            Survival::Nothing => Self::None,
            Survival::Random if changes > 0 => match rng.u8(..8) {
                0 | 1 => Self::None,
                2 | 3 => Self::All,
                4 => Self::First(rng.usize(..=changes)),
                5 => Self::AllBut(rng.usize(..changes)),
                _ => Self::Odds(rng.f32()),
            },
            Survival::Everything | Survival::Random => Self::All,
        }
    }

    pub fn keeps(self, change: usize, rng: &mut Rng) -> bool {
        match self {
            Self::None => false,
            Self::All => true,
            Self::First(count) => change < count,
            Self::AllBut(lost) => change != lost,
            Self::Odds(odds) => rng.f32() < odds,
        }
    }

    /// Whether a sector that is not kept was caught halfway.
    pub fn tears(self, change: usize, rng: &mut Rng) -> bool {
        match self {
            Self::None | Self::All => false,
            Self::First(edge) | Self::AllBut(edge) => change == edge && rng.bool(),
            Self::Odds(_) => rng.u8(..8) == 0,
        }
    }
}
