//! `ebbdb serve`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use ebbdb_server::{DEFAULT_PORT, ServeOptions};

use crate::{folder, interrupt};

const CLOSE_PATIENCE: Duration = Duration::from_secs(20);

/// Serve a database to MongoDB's drivers and tools, on 127.0.0.1
///
/// The first line of output is the URI to give them. It holds a password, which is made on the first start and kept
/// in DIR/ebbdb.password. Ctrl-C or SIGTERM stops the server.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ebbdb serve data                        Then: mongosh 'THE PRINTED URI'
  ebbdb serve data --port 0 --no-auth     A free port and no password, for tests
  ebbdb serve data --read-only")]
pub struct Args {
    /// The database folder, which is created if need be
    dir: PathBuf,
    /// The port to listen on; 0 picks a free one
    #[arg(long, default_value_t = DEFAULT_PORT, value_name = "N")]
    port: u16,
    /// Ask for no password: every program on this machine can read and change the data
    #[arg(long)]
    no_auth: bool,
    /// Refuse writes, and change nothing in the folder
    #[arg(long)]
    read_only: bool,
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    interrupt::catch_with_termination()?;
    let client = if args.read_only { folder::read(&args.dir) } else { folder::create(&args.dir) }?;
    let server = ServeOptions::new().port(args.port).authentication(!args.no_auth).serve(&client)?;
    // A server is of use even if nobody reads its output.
    let _ = writeln!(io::stdout(), "{}", server.uri());
    tracing::info!("serving {} on {}", args.dir.display(), server.address());
    if args.no_auth {
        tracing::warn!("authentication is off: every program on this machine can read and change the data");
    }
    interrupt::wait();
    tracing::info!("stopping");
    drop(server);
    let (closed, outcome) = crossbeam::channel::bounded(1);
    std::thread::spawn(move || closed.send(client.close()));
    Ok(outcome
        .recv_timeout(CLOSE_PATIENCE)
        .context("a write is still running, so the database was left to recover")??)
}
