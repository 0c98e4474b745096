//! The server, through its port. Real clients are tested in the workspace's `tests/clients`.
#![allow(clippy::unwrap_used, reason = "a test's helpers may panic")]

mod access;
mod cursors;
mod first_user;
mod protocol;
mod support;
mod users;
