//! The engine under crashes, faults and forced schedules. The tests share one binary, which links once.
#![cfg(test)]

mod builds;
mod damage;
mod expiry;
mod kills;
mod panics;
mod random;
mod space;
mod support;
mod syncs;
mod threads;
mod tour;
