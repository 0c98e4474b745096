//! Tells a table's header from the title rows above it.

use std::borrow::Cow;

use anyhow::{Result, bail};

use super::cell::{self, DecimalMark};
use super::row::Row;
use super::text::Text;
use crate::dates;

/// How far below the first row of several cells the header is looked for.
const TITLE_ROWS: usize = 10;
/// What people write in a cell that has no value.
const PLACEHOLDERS: [&str; 9] = ["n/a", "#n/a", "na", "nan", "nil", "none", "null", "tbd", "unknown"];

/// The position of the header among `rows`. A later row that stands directly above the data is the header if it is
/// fuller than all before it. If it is only as full, it may as well hold units, or a first record.
pub fn find_header(text: &Text, rows: &[(Row, usize)]) -> Result<usize> {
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

/// Whether a cell is a number or a date, and so is no name for a column.
pub fn looks_like_data(name: &str) -> bool {
    cell::is_code(name) || cell::number(name, DecimalMark::Point).is_some() || dates::looks_like_one(name)
}

/// The commonest width, and how many rows have it.
pub fn commonest(widths: &[usize]) -> (usize, usize) {
    let counted = widths.iter().map(|&width| (width, widths.iter().filter(|&&other| other == width).count()));
    counted.max_by_key(|&(width, rows)| (rows, width)).unwrap_or_default()
}
