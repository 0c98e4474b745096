//! Tests the engine against a model that is too simple to be wrong. The test suite and `ebbdb crash-test` share it.
//!
//! A [`Workload`] is a list of [`Step`]s, drawn from a seed. Each is done twice: to the store, and to a model that is a
//! few sorted lists. The answers, the documents, every index and the change feed must then agree.
//!
//! The model also keeps every state that a crash may leave. A synced commit narrows those to one:
//!
//! ```text
//!   durable     acknowledged, not synced     in flight
//!      A ------------- B ------- C ------------- D        a recovery must give one of these, whole
//! ```
//!
//! A [`Simulation`] runs on a simulated disk. It recovers from a crash at each I/O operation on the side, and goes on
//! from those that the workload itself calls for. [`Kills`] runs the same steps in a real process and a real folder.
//!
//! Invariants:
//! - The model uses none of the engine's code: it works out keys, deadlines and evictions by itself.
//! - A step does not depend on those before it, so any part of a workload is a workload, and a failure can be shrunk.
//! - A simulation has one thread and no source of chance but its seed.

mod action;
mod compare;
mod document;
mod execute;
mod feed;
mod generate;
mod index;
mod kills;
mod model;
mod probe;
mod recorder;
mod shrink;
mod simulation;
mod state;
mod workload;

pub use action::{Action, Change, Name};
pub use document::Fields;
pub use generate::Generator;
pub use index::IndexKind;
pub use kills::{Kills, work_until_killed};
pub use simulation::{Simulation, Tally};
pub use workload::{Ending, Settings, Step, Workload};

/// How the engine departed from the model.
pub struct Violation(pub String);

/// The result of a comparison with the model.
pub type Result<T> = std::result::Result<T, Violation>;

impl<E: std::error::Error> From<E> for Violation {
    fn from(error: E) -> Self {
        Self(format!("unexpected error: {error}"))
    }
}

impl std::fmt::Debug for Violation {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl Violation {
    fn during(self, what: impl std::fmt::Display) -> Self {
        Self(format!("{what}: {}", self.0))
    }
}

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Violation(format!($($message)+)));
        }
    };
}
use ensure;
