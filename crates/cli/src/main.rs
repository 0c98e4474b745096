//! The `ebbdb` command: a JavaScript shell and the tools, each of the form `ebbdb COMMAND DIR`.
//!
//! Each subcommand is a module with a clap `Args` and a `run`. They share these manners:
//!
//! - Only `shell`, `serve`, `import` and `restore` create a database, and looking changes nothing ([`folder`]).
//! - Results go to standard output ([`report`]); notes, progress and errors go to standard error.
//! - Output gets its final name only once it is whole, and a closed pipe is a quiet end ([`output`]).

mod amp;
mod backup;
mod changes;
mod check;
mod commands;
mod compact;
mod crash_test;
mod dates;
mod dump;
mod ejson;
mod encode;
mod export;
mod folder;
mod format;
mod import;
mod input;
mod interrupt;
mod layout;
mod load;
mod output;
mod progress;
mod report;
mod restore;
mod salvage;
mod serve;
mod shell;
mod stats;
mod ttl;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// A durable document store with MongoDB's partial, sparse, unique and TTL indexes
#[derive(Parser)]
#[command(name = "ebbdb", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  ebbdb shell data                           Open the folder `data`, creating it if need be
  ebbdb import data shop.orders orders.csv   Load a file
  ebbdb help import                          Each command has examples of its own";

#[derive(Subcommand)]
enum Command {
    Shell(shell::Args),
    Serve(serve::Args),
    Import(import::Args),
    Export(export::Args),
    Dump(dump::Args),
    Restore(restore::Args),
    Backup(backup::Args),
    Stats(stats::Args),
    Ttl(ttl::Args),
    Changes(changes::Args),
    Compact(compact::Args),
    CrashTest(crash_test::Args),
    Amp(amp::Args),
    Check(check::Args),
    Salvage(salvage::Args),
    /// Print a script that completes ebbdb's commands and options
    #[command(after_help = "Examples:
  source <(ebbdb completions bash)
  ebbdb completions fish > ~/.config/fish/completions/ebbdb.fish")]
    Completions {
        /// The shell that will run the script
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    match command {
        Command::Serve(_) => log.init(),
        Command::Shell(_) => log.without_time().with_max_level(tracing::Level::WARN).init(),
        // The tools report for themselves.
        _ => {}
    }
    let result = match command {
        Command::Shell(args) => shell::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Import(args) => import::run(args),
        Command::Export(args) => export::run(args),
        Command::Dump(args) => dump::run(args),
        Command::Restore(args) => restore::run(args),
        Command::Backup(args) => backup::run(args),
        Command::Stats(args) => stats::run(args),
        Command::Ttl(args) => ttl::run(args),
        Command::Changes(args) => changes::run(args),
        Command::Compact(args) => compact::run(args),
        Command::CrashTest(args) => crash_test::run(args),
        Command::Amp(args) => amp::run(args),
        Command::Check(args) => check::run(args),
        Command::Salvage(args) => salvage::run(args),
        Command::Completions { shell } => completions(shell),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) if let Some(&report::Exit(status)) = error.downcast_ref() => ExitCode::from(status),
        Err(error) => {
            report::error(format_args!("{error:#}"));
            if interrupt::is_raised() { ExitCode::from(interrupt::EXIT_STATUS) } else { ExitCode::FAILURE }
        }
    }
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator panics on a failed write, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ebbdb", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
