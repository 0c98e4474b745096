//! Cuts one row of CSV or TSV into cells.
//!
//! The `csv` crate accepts any input, so a quote that is never closed would swallow the rest of the file unnoticed.

use std::ops::Range;

/// Why a row could not be read.
#[derive(Debug, PartialEq)]
pub enum RowError {
    /// The window ends before the row does.
    Short,
    /// A quoted cell is never closed, or more follows its closing quote.
    Quote,
}

/// A row's cells, without their quotes or the spaces around them.
#[derive(Clone, Default)]
pub struct Row {
    bytes: Vec<u8>,
    cells: Vec<Range<usize>>,
}

impl Row {
    /// Reads the row that begins `text`, and gives its length with its line end. `is_whole`: no text follows.
    pub fn read(&mut self, text: &[u8], separator: u8, is_whole: bool) -> Result<usize, RowError> {
        self.bytes.clear();
        self.cells.clear();
        let spaces = |at: usize| text[at..].iter().take_while(|&&byte| byte == b' ' && byte != separator).count();
        let ends_cell = |byte: u8| byte == separator || byte == b'\n' || byte == b'\r';
        let mut at = 0;
        loop {
            let start = self.bytes.len();
            at += spaces(at);
            let quoted = (text.get(at) == Some(&b'"')).then(|| self.unquote(text, at).map(|end| end + spaces(end)));
            match quoted {
                Some(Some(end)) if text.get(end).is_none_or(|&byte| ends_cell(byte)) => at = end,
                Some(None) if !is_whole => return Err(RowError::Short),
                // Many programs write TSV with no quoting at all, and there a quote is only a character.
                Some(_) if separator != b'\t' => return Err(RowError::Quote),
                _ => {
                    let length = text[at..].iter().position(|&byte| ends_cell(byte)).unwrap_or(text.len() - at);
                    self.bytes.truncate(start);
                    self.bytes.extend_from_slice(text[at..at + length].trim_ascii_end());
                    at += length;
                }
            }
            self.cells.push(start..self.bytes.len());
            match text[at..] {
                [] | [b'\r'] if !is_whole => return Err(RowError::Short),
                [] => return Ok(at),
                [b'\r', b'\n', ..] => return Ok(at + 2),
                [b'\r' | b'\n', ..] => return Ok(at + 1),
                _ => at += 1,
            }
        }
    }

    /// Appends the cell whose opening quote is at `at`, and gives the offset after its closing quote.
    fn unquote(&mut self, text: &[u8], mut at: usize) -> Option<usize> {
        loop {
            let quote = at + 1 + memchr::memchr(b'"', &text[at + 1..])?;
            self.bytes.extend_from_slice(&text[at + 1..quote]);
            at = quote + 1;
            if text.get(at) != Some(&b'"') {
                return Some(at);
            }
            self.bytes.push(b'"');
        }
    }

    /// How many cells it has.
    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// Whether no cell holds anything.
    pub fn is_blank(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The bytes of a cell; none past the end of the row.
    pub fn cell(&self, column: usize) -> &[u8] {
        self.cells.get(column).map_or(&[], |range| &self.bytes[range.clone()])
    }

    /// The bytes of each cell.
    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        self.cells.iter().map(|range| &self.bytes[range.clone()])
    }
}
