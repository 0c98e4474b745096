//! Works out from its first rows how a table was saved: its separator, where its header is, and its decimal mark.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};

use super::cell::{self, DecimalMark};
use super::row::Row;
use super::text::Text;
use super::title::{commonest, find_header, looks_like_data};
use crate::{encode, report};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// Enough rows to outvote any title above them.
const LAYOUT_ROWS: usize = 200;

/// The options of `import` that concern tables.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "CSV and TSV")]
pub struct Options {
    /// The character between cells, or `tab`. The default is to tell it from the file
    #[arg(long, value_name = "CHARACTER", value_parser = separator)]
    separator: Option<u8>,
    /// The number of lines above the header. The default is to skip a title
    #[arg(long, value_name = "N")]
    skip_lines: Option<u64>,
    /// The columns' names, for a file with no header
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    /// The mark before a number's fraction. The default is to tell it from the file
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<DecimalMark>,
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("give one ASCII character, or `tab`"),
    }
}

/// The rows in the window, each with the offset of its end, up to any that can't be read.
pub fn sample(text: &Text, separator: u8) -> impl Iterator<Item = (Row, usize)> {
    let mut end = 0;
    let rows = std::iter::from_fn(move || {
        let mut row = Row::default();
        end += row.read(&text.rest()[end..], separator, text.is_whole).ok().filter(|length| *length > 0)?;
        Some((row, end))
    });
    rows.filter(|(row, _)| !row.is_blank())
}

/// Moves past the header, and gives the separator and the columns' names. A column may have an empty name.
pub fn read(text: &mut Text, usual: u8, options: &Options) -> Result<(u8, Vec<String>)> {
    while text.line <= options.skip_lines.unwrap_or(0) && !text.rest().is_empty() {
        text.skip_to(b"\n").map_err(|fault| anyhow::anyhow!(fault.cause))?;
        text.advance(text.rest().len().min(1));
    }
    // Excel reads, and some programs write, a first line that names the separator.
    let declared = match text.rest() {
        &[b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, b'\r' | b'\n', ..] => Some(separator),
        _ => None,
    };
    text.advance(if declared.is_some() { 5 } else { 0 });
    let separator = options.separator.or(declared).unwrap_or_else(|| likeliest_separator(text, usual));
    if !options.columns.is_empty() {
        return Ok((separator, options.columns.clone()));
    }

    let rows: Vec<_> = sample(text, separator).take(LAYOUT_ROWS).collect();
    let titles = if options.skip_lines.is_some() { 0 } else { find_header(text, &rows)? };
    let Some((header, end)) = rows.get(titles) else {
        let is_empty = text.rest().iter().all(|byte| byte.is_ascii_whitespace() || *byte == separator);
        ensure!(is_empty, "the header has a quote that is not closed, or is longer than 1 MiB");
        return Ok((separator, Vec::new()));
    };
    let line = text.line_at(end - 1);
    let names = header.cells().map(|name| Ok(cell::text(str::from_utf8(name)?.trim()).to_owned()));
    let names: Vec<String> =
        names.collect::<Result<_>>().context("the header is not UTF-8; save the file in that encoding")?;
    if options.skip_lines.is_none()
        && let Some(name) = names.iter().find(|name| looks_like_data(name))
    {
        bail!(
            "line {line} should be the header, but {name:?} looks like data. Name the columns with --columns, \
             or say where the header is with --skip-lines (here {} if it is that line)",
            line - 1
        );
    }
    if titles > 0 {
        report::note(format_args!("the header is on line {line}; what stands above it is taken for a title"));
    }
    text.advance(*end);
    Ok((separator, names))
}

/// The columns' names, if they can be those of a document's fields.
pub fn checked(names: Vec<String>) -> Result<Vec<String>> {
    let mut seen = std::collections::HashSet::new();
    for name in names.iter().filter(|name| !name.is_empty()) {
        encode::check_name(name.as_bytes())?;
        ensure!(seen.insert(name), "two columns are named {name:?}");
    }
    Ok(names)
}

/// The separator that gives the most rows of one width. A rare one in a table of one column is part of the text.
fn likeliest_separator(text: &Text, usual: u8) -> u8 {
    let score = |separator: u8| {
        let widths: Vec<usize> = sample(text, separator).take(LAYOUT_ROWS).map(|(row, _)| row.width()).collect();
        let (width, rows) = commonest(&widths);
        let is_plausible = width > 1 && (widths[0] > 1 || 2 * rows > widths.len());
        (if is_plausible { (rows, width) } else { (0, 0) }, separator == usual)
    };
    SEPARATORS.into_iter().max_by_key(|&separator| score(separator)).unwrap_or(usual)
}

/// Tells the decimal mark from the columns that hold nothing but numbers, some with a comma.
pub fn decimal_mark(columns: &[(&str, Vec<Cow<str>>)], separator: u8) -> Result<DecimalMark> {
    let (mut point, mut comma, mut doubtful) = (false, None, None);
    for (name, cells) in columns {
        let fits = |mark| cells.iter().all(|cell| cell::number(cell, mark).is_some());
        // Where semicolons separate cells, 1.234 is as likely to be a thousand.
        let example = cells
            .iter()
            .find(|cell| cell.contains(',') || separator == b';' && cell.contains('.'))
            .map(|cell| (name, cell));
        match (fits(DecimalMark::Point), fits(DecimalMark::Comma)) {
            (true, false) => point = true,
            (false, true) => comma = comma.or(example),
            (true, true) => doubtful = doubtful.or(example),
            (false, false) => {}
        }
    }
    match (comma, doubtful) {
        // Between commas, a quoted "1,2" is as likely a list.
        (Some(_), _) if !point && separator != b',' => Ok(DecimalMark::Comma),
        (None, Some(_)) if point => Ok(DecimalMark::Point),
        (Some((name, cell)), _) | (None, Some((name, cell))) => bail!(
            "the punctuation in {cell:?}, in the column {name:?}, may or may not be a decimal mark. \
             Pass --decimal comma or --decimal point, or name the column in --text"
        ),
        (None, None) => Ok(DecimalMark::Point),
    }
}
