//! `ebbdb backup`.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanBytes;
use serde_json::json;

use crate::report::Report;
use crate::{folder, progress};

/// Copy a database to a new folder that opens as one, and verify the copy's checksums
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ebbdb backup data backups/monday

While a server has the database open, send it the command instead:
  db.adminCommand({ backup: '/backups/monday' })")]
pub struct Args {
    /// The database folder
    dir: PathBuf,
    /// The folder to create
    new_dir: PathBuf,
    #[command(flatten)]
    report: Report,
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    let client = folder::read(&args.dir)?;
    let spinner = progress::spinner("Copying");
    client.backup(&args.new_dir)?;
    drop(spinner);
    let bytes = folder::size(&args.new_dir)?;
    args.report.print(&json!({ "bytes": bytes }), || {
        format!("Copied {} to {} ({}).", args.dir.display(), args.new_dir.display(), HumanBytes(bytes))
    })
}
