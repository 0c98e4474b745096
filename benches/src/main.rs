//! The same document workloads on ebbdb and on its peers. `benches/README.md` gives the commands and the method.
//!
//! One process runs one workload on one engine and prints JSON lines. The suite starts such a process for each pair,
//! so that no engine inherits another's heap or threads, and turns the lines into tables.
//!
//! # Invariants
//!
//! - Every engine gets the same documents, indexes and durability: each commit is synced before it returns.
//! - Every answer that is timed is also checked against the generated data, outside the timing.

mod data;
mod engines;
mod features;
mod fields;
mod meter;
mod report;
mod suite;
mod workloads;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::RangedU64ValueParser;
use clap::{Args, Parser, Subcommand};

use meter::Row;
use workloads::{MOST_ROUNDS, Run, Workload};

/// Runs document workloads on ebbdb and on its peers.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    single: Option<Single>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Subcommand)]
enum Command {
    /// Runs workloads on several engines, and prints tables of the results
    Suite(suite::Suite),
    /// Times each feature through each interface beside MongoDB, and prints a table, the worst ratio first
    Features(features::Features),
    /// Prints tables of earlier results
    Report {
        /// A file of JSON lines. Where a measurement is repeated, the last one counts
        results: PathBuf,
        #[command(flatten)]
        output: report::Output,
    },
}

#[derive(Args)]
struct Single {
    workload: Workload,
    /// ebbdb, or a peer whose feature is on
    engine: String,
    /// The database's folder, on the disk to test
    dir: PathBuf,
    /// How many documents
    #[arg(value_parser = document_count)]
    docs: usize,
    /// Which repeat of `reads` or `writes` on this database it is
    #[arg(long, default_value_t = 0, value_parser = RangedU64ValueParser::<usize>::new().range(..MOST_ROUNDS))]
    round: usize,
}

#[derive(Args)]
struct Settings {
    /// The documents: `orders`, `wide` (2 KB, with random string ids), or the path of a JSON Lines file
    #[arg(long, default_value = "orders")]
    shape: String,
    /// How long to repeat each read. Single commits and updates get a multiple of it
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u64).range(1..=60_000))]
    millis: u64,
    /// The MongoDB server to start for the engines `mongod` and `mongod-2g`
    #[arg(long, value_name = "PATH")]
    mongod: Option<PathBuf>,
}

fn document_count(text: &str) -> Result<usize> {
    let count = text.replace(['_', ','], "").parse().ok();
    count.filter(|count| (10_000..=20_000_000).contains(count)).context("expected a number from 10000 to 20000000")
}

fn run_single(Single { workload, engine, dir, docs, round }: Single, settings: Settings) -> Result<()> {
    let opener = engines::find(&engine)?;
    let mongod = settings.mongod.as_deref();
    let run = Run {
        shape: data::shape(&settings.shape)?,
        dir: &dir,
        docs,
        round,
        read_time: std::time::Duration::from_millis(settings.millis),
        open: &|schema| {
            opener(&engines::Setup {
                dir: &dir,
                schema,
                mongod,
                background_sweeps: workload == Workload::ExpireLatency,
            })
        },
        emit: &|phase, totals| {
            let (engine, shape, phase) = (engine.clone(), data::shape_label(&settings.shape), phase.to_owned());
            println!("{}", serde_json::json!(Row { engine, shape, docs, round, phase, totals }));
        },
    };
    meter::quiet_disks();
    run.perform(workload).with_context(|| format!("{workload} on {engine}"))
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    match cli.command {
        Some(Command::Suite(suite)) => suite.run(),
        Some(Command::Features(features)) => features.run(),
        Some(Command::Report { results, output }) => output.write(&report::read_rows(&results)?),
        None => run_single(cli.single.context("expected WORKLOAD ENGINE DIR DOCS")?, cli.settings),
    }
}
