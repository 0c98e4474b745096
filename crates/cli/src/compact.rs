//! `ebbdb compact`.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanBytes;
use serde_json::json;

use crate::report::Report;
use crate::{folder, progress};

/// Rewrite a database to its smallest size, leaving no byte of a deleted or expired document
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ebbdb compact data
  ebbdb compact data --json")]
pub struct Args {
    /// The database folder
    dir: PathBuf,
    #[command(flatten)]
    report: Report,
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    let client = folder::write(&args.dir)?;
    let before = folder::size(&args.dir)?;
    let spinner = progress::spinner("Compacting");
    client.compact()?;
    client.close()?;
    drop(spinner);
    let after = folder::size(&args.dir)?;
    args.report.print(&json!({ "bytesBefore": before, "bytesAfter": after }), || {
        format!("Compacted {} from {} to {}.", args.dir.display(), HumanBytes(before), HumanBytes(after))
    })
}
