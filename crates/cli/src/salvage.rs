//! `ebbdb salvage`.

use std::path::PathBuf;

use anyhow::Result;
use ebbdb::{SalvageReport, SalvagedCollection};
use indicatif::HumanCount;

use crate::report::{Exit, Report, count, printable, table};
use crate::{check, progress};

/// The copy exists, but a script must not take it for the original.
const INEXACT_STATUS: u8 = 3;

/// Copy all that can be read of a damaged database into a new one, and say what may be lost or stale
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ebbdb salvage data rescued

The original is not changed. The exit status is 0 if the copy is exact, 3 if it was made but something may be lost or
stale, and 1 if none was made.")]
pub struct Args {
    /// The damaged database folder
    dir: PathBuf,
    /// The folder to create
    new_dir: PathBuf,
    #[command(flatten)]
    report: Report,
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    let spinner = progress::spinner("Salvaging");
    let salvaged = ebbdb::salvage(&args.dir, &args.new_dir)?;
    drop(spinner);
    let printed = args.report.print(&salvaged, || {
        let row = |it: &SalvagedCollection| {
            let [copied, stale, aside, lost] =
                [it.documents, it.maybe_stale, it.set_aside, it.lost].map(|number| HumanCount(number).to_string());
            [it.namespace.clone(), copied, stale, aside, lost]
        };
        let heading = ["Collection", "Copied", "May be stale", "Set aside", "Unreadable"];
        let parts = [check::list(&salvaged.problems), table(heading, salvaged.collections.iter().map(row))];
        format!("{}\n{}", parts.join("\n").trim_start(), printable(&caveats(&salvaged).join("\n")))
    });
    if salvaged.is_exact() { printed } else { Err(Exit(INEXACT_STATUS).into()) }
}

fn caveats(salvaged: &SalvageReport) -> Vec<String> {
    let mut lines = Vec::new();
    if salvaged.commits_lost {
        lines.push(
            "Some recent commits are lost. What they inserted is missing and uncounted; what they updated, deleted or \
             dropped may be back as it was."
                .into(),
        );
    }
    if salvaged.catalog_lost {
        lines.push("The catalog is lost. Check the collections' names, and create their indexes again.".into());
    }
    for collection in &salvaged.collections {
        let name = &collection.namespace;
        if let Some(aside) = &collection.set_aside_in {
            let documents = count(collection.set_aside, "document");
            lines.push(format!("{aside} holds {documents} that may have been deleted from {name}, or replaced there."));
        }
        lines.extend(collection.lost_indexes.iter().map(|index| format!("{name} lacks its index {index}.")));
    }
    lines.push(if salvaged.is_exact() { "Nothing is lost." } else { "The copy is sound, but it is not exact." }.into());
    lines
}
