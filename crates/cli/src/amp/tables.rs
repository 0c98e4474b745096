//! The findings as rows, for the terminal and for the page.

use indicatif::{HumanBytes, HumanCount};

use super::findings::{Findings, PhaseCost};
use crate::report::{self, count};

/// The columns of [`set_rows`].
pub const SET_HEADING: [&str; 7] =
    ["Set", "Written", "Amplification", "On disk", "Inserts/s", "Updates/s", "Expiries/s"];
/// The columns of [`index_rows`].
pub const INDEX_HEADING: [&str; 9] =
    ["Set", "Index", "Entries", "B/entry", "B/document", "B/update", "B/expiry", "On disk", "Insert rate"];
/// How to read them.
pub const KEY: &str = "\
B/ is bytes written. Written covers all three phases; amplification, entries and sizes are after the inserts.
A set's rates are compared with no index, and an index's insert rate with its set without it.";

/// The report for a terminal.
pub fn text(findings: &Findings) -> String {
    let (sets, indexes) =
        (report::table(SET_HEADING, set_rows(findings)), report::table(INDEX_HEADING, index_rows(findings)));
    format!("{}\n\n{sets}\n{indexes}\n{KEY}", report::printable(&summary(findings)))
}

/// What was run.
pub fn summary(findings: &Findings) -> String {
    let baseline = &findings.sets[0];
    let mut text = format!(
        "{} from {} ({}), {} updated and {} expired, in batches of {}. Best of {}.",
        count(findings.documents, "document"),
        findings.source,
        HumanBytes(findings.data_bytes),
        HumanCount(baseline.updates.documents),
        HumanCount(baseline.expiry.documents),
        HumanCount(findings.batch as u64),
        count(findings.rounds as u64, "round"),
    );
    for set in findings.sets.iter().filter(|set| set.expiry.documents != baseline.expiry.documents) {
        text += &format!("\nBy the deadlines in the set {:?}, {} expired.", set.name, HumanCount(set.expiry.documents));
    }
    text
}

/// A row for each set.
pub fn set_rows(findings: &Findings) -> impl Iterator<Item = [String; 7]> {
    findings.sets.iter().map(|set| {
        let rate = |phase: &PhaseCost| match (phase.per_second, phase.relative_rate) {
            (Some(rate), Some(relative)) => format!("{} ({relative:.2}×)", HumanCount(rate as u64)),
            _ => String::new(),
        };
        [
            set.name.clone(),
            HumanBytes(set.written.total).to_string(),
            format!("{:.3}", set.amplification),
            HumanBytes(set.disk_bytes).to_string(),
            rate(&set.inserts),
            rate(&set.updates),
            rate(&set.expiry),
        ]
    })
}

/// A row for each index.
pub fn index_rows(findings: &Findings) -> impl Iterator<Item = [String; 9]> {
    let figure = |bytes: Option<f64>| bytes.map_or_default(|bytes| format!("{bytes:.2}"));
    findings.indexes().map(move |(set, index)| {
        [
            set.name.clone(),
            index.name.clone(),
            HumanCount(index.entries).to_string(),
            figure(index.bytes_per_entry),
            figure(index.bytes_per_document),
            figure(index.bytes_per_update),
            figure(index.bytes_per_expiry),
            HumanBytes(index.disk_bytes).to_string(),
            index.relative_insert_rate.map_or_default(|relative| format!("{relative:.2}×")),
        ]
    })
}
