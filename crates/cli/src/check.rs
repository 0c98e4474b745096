//! `ebbdb check`.

use std::path::PathBuf;

use anyhow::Result;
use ebbdb::{CheckReport, Problem};

use crate::progress;
use crate::report::{Exit, Report, count, printable};

/// Verify every checksum, tree and index of a database, and name each damaged file and offset
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ebbdb check data
  ebbdb check data --json | jq .problems

It changes nothing. The exit status is 1 if anything is wrong.")]
pub struct Args {
    /// The database folder
    dir: PathBuf,
    #[command(flatten)]
    report: Report,
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    let spinner = progress::spinner("Checking");
    let found = ebbdb::check(&args.dir)?;
    drop(spinner);
    let printed = args.report.print(&found, || list(&found.problems) + &verdict(&found));
    // A closed pipe must not turn damage into success.
    if found.problems.is_empty() { printed } else { Err(Exit(1).into()) }
}

/// One line for each problem.
pub fn list(problems: &[Problem]) -> String {
    problems.iter().map(|problem| format!("{}\n", printable(&problem.to_string()))).collect()
}

fn verdict(found: &CheckReport) -> String {
    let (documents, indexes) = (count(found.documents, "document"), count(found.indexes, "index"));
    let contents = format!("{documents} and {indexes} in {}", count(found.collections, "collection"));
    let (problems, advice) =
        (count(found.problems.len() as u64, "problem"), "Restore a backup, or run `ebbdb salvage`");
    match (found.problems.is_empty(), found.opens) {
        (true, _) => format!("Checked {contents}, and found nothing wrong."),
        (false, true) => format!("Found {problems}. The database opens, with {contents}. {advice}."),
        (false, false) => format!("Found {problems}. The database does not open. {advice}."),
    }
}
