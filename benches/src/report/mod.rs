//! Turns JSON lines into Markdown tables and a chart.

mod chart;
mod measures;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;

use crate::meter::Row;
use measures::{MEASURES, Measure, Rounds};

const SUBJECT: &str = "ebbdb";

/// Where the report goes.
#[derive(Args)]
pub struct Output {
    /// Writes the Markdown tables to this file, and not to standard output
    #[arg(long, value_name = "FILE")]
    tables: Option<PathBuf>,
    /// Draws ebbdb's ratios to the best peers in this SVG file, for the first shape and scale that has any
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

impl Output {
    pub fn write(&self, rows: &[Row]) -> Result<()> {
        let trials = trials(rows);
        let tables = Vec::from_iter(trials.iter().map(Trial::markdown)).join("\n");
        let save = |path: &Path, text| fs::write(path, text).with_context(|| format!("cannot write {path:?}"));
        match &self.tables {
            Some(path) => save(path, tables)?,
            None => print!("{tables}"),
        }
        if let Some(path) = &self.chart {
            let trial = trials.iter().find(|trial| !trial.comparisons().is_empty());
            let trial = trial.context("a chart needs results of both ebbdb and a peer")?;
            save(path, chart::draw(&trial.title(), &trial.comparisons())?)?;
        }
        Ok(())
    }
}

pub fn read_rows(path: &Path) -> Result<Vec<Row>> {
    let rows = fs::read_to_string(path).map_err(Into::into).and_then(|text| parse_rows(&text));
    rows.with_context(|| format!("cannot read the results in {}", path.display()))
}

pub fn parse_rows(lines: &str) -> Result<Vec<Row>> {
    Ok(serde_json::Deserializer::from_str(lines).into_iter().collect::<Result<_, _>>()?)
}

/// The results for one shape at one scale, which alone may be compared.
struct Trial<'a> {
    shape: &'a str,
    docs: usize,
    engines: BTreeMap<&'a str, Rounds<'a>>,
}

/// ebbdb beside the best peer, on one measure.
struct Comparison<'a> {
    label: &'static str,
    ours: f64,
    peer: &'a str,
    theirs: f64,
    /// How many times better ebbdb is. Below 1, the peer wins.
    ratio: f64,
}

/// In order of first appearance. A later row replaces an earlier one of the same engine, round and phase.
fn trials(rows: &[Row]) -> Vec<Trial<'_>> {
    let mut trials: Vec<Trial> = Vec::new();
    for row in rows {
        let trial = match trials.iter().position(|trial| (trial.shape, trial.docs) == (&row.shape, row.docs)) {
            Some(index) => &mut trials[index],
            None => trials.push_mut(Trial { shape: &row.shape, docs: row.docs, engines: BTreeMap::new() }),
        };
        trial.engines.entry(&row.engine).or_default().entry(row.round).or_default().insert(&row.phase, row.totals);
    }
    trials
}

impl Trial<'_> {
    fn title(&self) -> String {
        format!("{} documents: {}", figure(self.docs as f64), self.shape)
    }

    fn compare(&self, measure: &Measure) -> Option<Comparison<'_>> {
        let ours = measure.of(self.engines.get(SUBJECT)?)?;
        let peers = self.engines.iter().filter(|&(&name, _)| name != SUBJECT);
        let comparisons = peers.filter_map(|(&peer, rounds)| {
            let theirs = measure.of(rounds)?;
            let ratio = if measure.more_is_better() { ours / theirs } else { theirs / ours };
            Some(Comparison { label: measure.label, ours, peer, theirs, ratio })
        });
        comparisons.min_by(|a, b| a.ratio.total_cmp(&b.ratio))
    }

    fn comparisons(&self) -> Vec<Comparison<'_>> {
        MEASURES.iter().filter_map(|measure| self.compare(measure)).collect()
    }

    fn markdown(&self) -> String {
        let mut text = format!("### {}\n\n", escape(&self.title()));
        let comparisons = self.comparisons();
        if !comparisons.is_empty() {
            text += "Against the best peer in each row. Above 1× ebbdb wins, and below it the peer does.\n\n";
            let rows = comparisons.iter().map(|row| {
                let figures = [figure(row.ours), figure(row.theirs), escape(row.peer), figure(row.ratio) + "×"];
                (row.label, figures.to_vec())
            });
            text += &table(&[SUBJECT, "Best peer", "Which", "Ratio"], rows);
            text += "\nEvery engine:\n\n";
        }
        let rows = MEASURES.iter().filter_map(|measure| {
            let figures = Vec::from_iter(self.engines.values().map(|rounds| measure.of(rounds)));
            let cells = figures.iter().map(|cell| cell.map_or_else(|| "–".to_owned(), figure));
            figures.iter().any(Option::is_some).then(|| (measure.label, cells.collect()))
        });
        text + &table(&Vec::from_iter(self.engines.keys().copied()), rows)
    }
}

fn table<'a>(columns: &[&str], rows: impl Iterator<Item = (&'a str, Vec<String>)>) -> String {
    let header = Vec::from_iter(columns.iter().map(|column| escape(column))).join(" | ");
    let mut text = format!("| Measure | {header} |\n|---|{}\n", "--:|".repeat(columns.len()));
    text.extend(rows.map(|(label, cells)| format!("| {label} | {} |\n", cells.join(" | "))));
    text
}

/// Keeps a file's or an engine's name from being read as Markdown.
fn escape(name: &str) -> String {
    name.chars().flat_map(|letter| r"\`*_[]<>|&".contains(letter).then_some('\\').into_iter().chain([letter])).collect()
}

/// Three significant digits, with k for thousands and M for millions.
fn figure(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().expect("a float's own text parses");
    match rounded {
        1e6.. => format!("{}M", rounded / 1e6),
        1e3.. => format!("{}k", rounded / 1e3),
        _ => rounded.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_compare_the_latest_figures_with_the_best_peer() {
        let line = |engine, docs, phase, secs| {
            format!(r#"{{"engine":"{engine}","shape":"a|b","docs":{docs},"phase":"{phase}","ops":1000,"secs":{secs}}}"#)
        };
        let lines = [
            line("ebbdb", 10_000, "by_id", 0.0001),
            line("ebbdb", 10_000, "by_id", 0.003),
            line("fast", 10_000, "by_id", 0.001),
            line("slow", 10_000, "by_id", 5.0),
            line("slow", 10_000, "by_id", 0.5).replace("{", r#"{"round":1,"#),
            line("slow", 10_000, "by_id", 1.0).replace("{", r#"{"round":2,"#),
            line("ebbdb", 10_000, "reopen", 2.0),
            line("slow", 10_000, "reopen", 9.0),
            line("slow", 20_000, "reopen", 1.0),
        ];
        let rows = parse_rows(&lines.join("\n")).unwrap();
        let trials = trials(&rows);
        assert_eq!(trials.len(), 2);
        let expected = r"### 10k documents: a\|b

Against the best peer in each row. Above 1× ebbdb wins, and below it the peer does.

| Measure | ebbdb | Best peer | Which | Ratio |
|---|--:|--:|--:|--:|
| Read by id (/s) | 333k | 1M | fast | 0.333× |
| Reopen after a kill (ms) | 2 | 9 | slow | 4.5× |

Every engine:

| Measure | ebbdb | fast | slow |
|---|--:|--:|--:|
| Read by id (/s) | 333k | 1M | 1k |
| Reopen after a kill (ms) | 2 | – | 9 |
";
        assert_eq!(trials[0].markdown(), expected);
        let chart = chart::draw("<title>", &trials[0].comparisons()).unwrap();
        assert!(chart.contains("&lt;title&gt;") && chart.contains("0.333× fast"), "{chart}");
    }
}
