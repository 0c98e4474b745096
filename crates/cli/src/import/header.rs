//! Works out from its first rows how a table was saved: its separator, where its header is, and its decimal mark.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};

use super::cell::{self, DecimalMark};
use super::row::Row;
use super::text::Text;
use crate::{dates, encode, report};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// Enough rows to outvote any title above them.
const LAYOUT_ROWS: usize = 200;
/// How far below the first row of several cells the header is looked for.
const TITLE_ROWS: usize = 10;
/// What people write in a cell that has no value.
const PLACEHOLDERS: [&str; 9] = ["n/a", "#n/a", "na", "nan", "nil", "none", "null", "tbd", "unknown"];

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

fn looks_like_data(name: &str) -> bool {
    cell::is_code(name) || cell::number(name, DecimalMark::Point).is_some() || dates::looks_like_one(name)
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

/// The commonest width, and how many rows have it.
fn commonest(widths: &[usize]) -> (usize, usize) {
    let counted = widths.iter().map(|&width| (width, widths.iter().filter(|&&other| other == width).count()));
    counted.max_by_key(|&(width, rows)| (rows, width)).unwrap_or_default()
}

/// The position of the header among `rows`. A later row that stands directly above the data is the header if it is
/// fuller than all before it. If it is only as full, it may as well hold units, or a first record.
fn find_header(text: &Text, rows: &[(Row, usize)]) -> Result<usize> {
    let first = count_titles(rows);
    let Some(later) = (first..rows.len()).take(TITLE_ROWS).find(|&at| heads_data(&rows[at..])) else {
        return Ok(first);
    };
    let Some(rival) = (first..later).find(|&at| filled(&rows[at].0) >= filled(&rows[later].0)) else {
        return Ok(later);
    };
    let [rival, later] = [rival, later].map(|at| text.line_at(rows[at].1 - 1));
    bail!(
        "lines {rival} and {later} could each be the header. Pass --skip-lines {} or --skip-lines {}",
        rival - 1,
        later - 1
    )
}

/// Whether the first row has only names, one of them above a column that has only numbers, dates or the like.
fn heads_data(rows: &[(Row, usize)]) -> bool {
    let [(top, _), below @ ..] = rows else { return false };
    let is_void = |cell: &str| {
        !cell.contains(char::is_alphanumeric) || PLACEHOLDERS.iter().any(|word| word.eq_ignore_ascii_case(cell))
    };
    let is_value = |cell: &str| {
        looks_like_data(cell)
            || cell::number(cell, DecimalMark::Comma).is_some()
            || cell::value(cell, DecimalMark::Point).as_str().is_none()
    };
    let names: Vec<_> = top.cells().map(String::from_utf8_lossy).collect();
    let heads_column = |(column, name): (usize, &Cow<str>)| {
        let cells = below.iter().map(|(row, _)| String::from_utf8_lossy(row.cell(column)));
        let cells: Vec<_> = cells.filter(|cell| !is_void(cell)).collect();
        // Codes and addresses are weaker evidence than values, so more of them are needed.
        let is_coded = |cell: &str| cell.contains(|c: char| c.is_ascii_digit() || c == '@');
        !is_void(name)
            && (cells.len() >= 2 && cells.iter().all(|cell| is_value(cell))
                || cells.len() >= 8 && !is_coded(name) && cells.iter().all(|cell| is_coded(cell)))
    };
    names.iter().all(|name| name.is_empty() || !is_value(name)) && names.iter().enumerate().any(heads_column)
}

fn filled(row: &Row) -> usize {
    row.cells().filter(|cell| !cell.is_empty()).count()
}

/// How many rows are plainly a title: those with one cell filled, in a table that has more columns.
fn count_titles(rows: &[(Row, usize)]) -> usize {
    let (width, count) = commonest(&rows.iter().map(|(row, _)| row.width()).collect::<Vec<_>>());
    let titles = rows.iter().take_while(|(row, _)| filled(row) == 1).count();
    let is_followed_by_table = rows.get(titles).is_some_and(|(header, _)| header.width() == width) && count > 1;
    if is_followed_by_table && 2 * count > rows.len() - titles { titles } else { 0 }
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
