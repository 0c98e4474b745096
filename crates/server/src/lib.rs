//! Serves an open ebbdb database to MongoDB's drivers, shell and tools.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! let client = ebbdb::open(&folder)?;
//! let server = ebbdb_server::serve(&client, 0)?;
//! println!("mongosh '{}'", server.uri());
//! // The program goes on using `client`. The server stops when it is dropped.
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each connection has a thread, which reads a message, checks it against the user's roles and hands it, still in
//! the buffer that it arrived in, to [`ebbdb::Session`]. The library has every command about data. This crate adds the
//! framing, the handshake and the users. Writes of different connections share their syncs, as any threads' do.
//!
//! # Invariants
//!
//! - It listens on 127.0.0.1 only, and asks for a password unless told not to: the files are private, and the port
//!   is not.
//! - A command runs only if one table names it, and the user has what the table asks for.
//! - No data command reaches the stored credentials, whoever sends it. So no dump holds them.
//! - No password or key is logged, or repeated in an error.
//! - A malformed message, a stalled client or a panic ends one connection and nothing else.

mod command;
mod connection;
mod connections;
mod first_user;
#[cfg(feature = "fuzzing")]
mod fuzzing;
mod roles;
mod scram;
mod server;
mod users;
mod wire;

#[cfg(feature = "fuzzing")]
pub use fuzzing::converse;
pub use server::{DEFAULT_PORT, ServeOptions, Server, serve};

/// Compiles the manual's example.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/server.md")]
struct Manual;
