//! Work on a folder that may be damaged: finding the damage, and copying out what is left.
//!
//! An open stops at the first fault, since it must never serve a wrong history. The code here goes on, and keeps a
//! list. It never changes the folder.

mod cautious;
mod check;
mod history;
mod problem;
mod remains;
mod salvage;
#[cfg(test)]
mod tests;

pub(crate) use check::check_checksums;
pub use check::{CheckReport, check};
pub use problem::Problem;
pub(crate) use problem::Problems;
pub use salvage::{SalvageReport, SalvagedCollection, salvage};
