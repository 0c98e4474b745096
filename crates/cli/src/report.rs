//! What the tools say: results as text or JSON, tables, notes and errors.
//!
//! Nothing here uses `println!`, which panics on a closed pipe.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::io::{self, Write};

use anyhow::Result;
use console::{Alignment, measure_text_width, pad_str, style};
use indicatif::HumanCount;
use serde::Serialize;

use crate::progress;

/// The `--json` option of a reporting tool. Add it with `#[command(flatten)]`.
#[derive(clap::Args, Clone, Copy)]
pub struct Report {
    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,
}

impl Report {
    /// Prints `result` as JSON under `--json`, and otherwise what `text` gives.
    pub fn print(self, result: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        let text = if self.json { serde_json::to_string(result)? } else { text() };
        Ok(progress::suspend(|| writeln!(io::stdout(), "{}", text.trim_end()))?)
    }
}

/// Ends the command with this status and no further message: it has already said what went wrong.
#[derive(Debug)]
pub struct Exit(pub u8);

impl Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "exit status {}", self.0)
    }
}

impl std::error::Error for Exit {}

/// Tells the user something that is not part of the result.
pub fn note(message: impl Display) {
    complain(style("note:").for_stderr().yellow().bold(), message);
}

/// Reports a failure.
pub fn error(message: impl Display) {
    complain(style("error:").for_stderr().red().bold(), message);
}

/// Writes a labelled line to standard error.
pub fn complain(label: impl Display, message: impl Display) {
    // If standard error is closed there is nobody left to tell.
    let _ = progress::suspend(|| writeln!(io::stderr(), "{label} {}", printable(&message.to_string())));
}

/// Escapes control characters but the newline, so that stored text can't command the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() && c != '\n';
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// "1 document", "1,200 documents", "2 indexes".
pub fn count(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('x') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", HumanCount(number))
}

/// Lays out rows under a heading. A column whose cells all begin with a digit is aligned to the right.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut lines = vec![heading.map(str::to_owned)];
    lines.extend(rows.into_iter().map(|row| row.map(|cell| printable(&cell).into_owned())));
    let columns: [_; N] = std::array::from_fn(|column| {
        let cells = || lines.iter().map(|line| &line[column]);
        let numeric = cells().skip(1).all(|cell| cell.chars().next().is_none_or(|c| c.is_ascii_digit()));
        let width = cells().map(|cell| measure_text_width(cell)).max().unwrap_or(0);
        (width, if numeric { Alignment::Right } else { Alignment::Left })
    });
    let lay_out = |line: &[String; N]| {
        let cells = line.iter().zip(columns).map(|(cell, (width, alignment))| pad_str(cell, width, alignment, None));
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    lines.iter().map(lay_out).collect()
}
