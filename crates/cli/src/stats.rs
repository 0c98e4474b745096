//! `ebbdb stats`.

use std::path::PathBuf;

use anyhow::Result;
use ebbdb::{BytesWritten, CollectionStats, IndexStats, Stats};
use indicatif::{HumanBytes, HumanCount};

use crate::folder;
use crate::report::{Report, table};

/// Show the size of each collection and index, and every byte written for it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ebbdb stats data
  ebbdb stats data --json | jq '.collections[].indexes[] | {name, written}'")]
pub struct Args {
    /// The database folder
    dir: PathBuf,
    #[command(flatten)]
    report: Report,
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    let stats = folder::read(&args.dir)?.stats()?;
    args.report.print(&stats, || [space(&stats), ledger(&stats)].join("\n"))
}

fn bytes(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}

fn number(number: u64) -> String {
    HumanCount(number).to_string()
}

/// A row for each collection, and under it one for each of its indexes.
fn rows<const N: usize>(
    stats: &Stats,
    of_collection: impl Fn(&CollectionStats) -> [String; N],
    of_index: impl Fn(&IndexStats) -> [String; N],
) -> Vec<[String; N]> {
    let both =
        |it: &CollectionStats| Vec::from_iter([of_collection(it)].into_iter().chain(it.indexes.iter().map(&of_index)));
    stats.collections.iter().flat_map(both).collect()
}

fn space(stats: &Stats) -> String {
    let none = String::new;
    let of_collection = |it: &CollectionStats| {
        [it.namespace.clone(), number(it.documents), none(), bytes(it.data_bytes), bytes(it.disk_bytes), none(), none()]
    };
    let of_index = |it: &IndexStats| {
        let (name, share) =
            (format!("  {}", it.name), it.share.map_or_default(|share| format!("{:.1}%", 100.0 * share)));
        [name, number(it.entries), share, none(), bytes(it.disk_bytes), bytes(it.dead_bytes), number(it.uses)]
    };
    let heading = ["Stored", "Entries", "Share", "As BSON", "On disk", "Dead", "Uses"];
    let [log, dead, pages] = [stats.log_bytes, stats.dead_log_bytes, stats.page_bytes].map(bytes);
    let summary = format!("The log takes {log}, of which {dead} is dead. Pages take {pages}.\n");
    table(heading, rows(stats, of_collection, of_index)) + &summary
}

fn ledger(stats: &Stats) -> String {
    let row = |name: &str, written: BytesWritten, added: String, removed: String| {
        let BytesWritten { log, padding, checkpoint, merge, cleaner, index_build, total, .. } = written;
        let [log, padding, checkpoint, merge, cleaner, build, total] =
            [log, padding, checkpoint, merge, cleaner, index_build, total]
                .map(|it| (it > 0).then_some(it).map_or_default(bytes));
        [name.into(), added, removed, log, padding, checkpoint, merge, cleaner, build, total]
    };
    let plain = |name: &str, written| row(name, written, String::new(), String::new());
    let of_index = |it: &IndexStats| {
        row(&format!("  {}", it.name), it.written, number(it.entries_added), number(it.entries_removed))
    };
    let mut rows = rows(stats, |it| plain(&it.namespace, it.written), of_index);
    rows.extend([plain("Shared or dropped", stats.overhead), plain("All", stats.written)]);
    let heading = ["Written", "Added", "Removed", "Log", "Padding", "Checkpoint", "Merge", "Cleaner", "Build", "Total"];
    let user_bytes = stats.collections.iter().map(|it| it.user_bytes).sum();
    let summary = (user_bytes > 0).then(|| {
        let ratio = stats.written.total as f64 / user_bytes as f64;
        format!(
            "That is {ratio:.2} times the {} of documents that users wrote to these collections.",
            bytes(user_bytes)
        )
    });
    table(heading, rows) + &summary.unwrap_or_default()
}
