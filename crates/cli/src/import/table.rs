//! The records of a CSV or TSV file. An empty cell is a missing field, and a column named `a.b` is nested.

use std::cell::Cell;

use anyhow::{Context, Result, bail, ensure};
use bson::RawBsonRef;
use bson::spec::ElementType;
use ebbdb_query::{IndexSpec, MAX_DEPTH};

use super::cell::{self, DecimalMark};
use super::row::{Row, RowError};
use super::text::Text;
use super::{Reading, header, spelling, ttl_fields};
use crate::load::{Fault, Source};
use crate::{encode, report};

/// How many rows tell the decimal mark, and which columns hold codes.
const SAMPLE_ROWS: usize = 2000;

/// Reads a table's rows as documents.
pub struct Table {
    text: Text,
    separator: u8,
    mark: DecimalMark,
    names: Vec<String>,
    fields: Vec<Field>,
    row: Row,
    /// Where `row` begins.
    line: u64,
}

/// A field of the documents: a column, or the parent of columns, or in different rows both.
#[derive(Default)]
struct Field {
    name: String,
    column: Option<usize>,
    is_text: bool,
    /// Whether the column has held a number, and whether text.
    has_held: Cell<(bool, bool)>,
    children: Vec<Field>,
}

impl Table {
    /// Reads the header. Columns are spelled as in `indexes`, and the fields in `args` and `other_fields` as columns.
    /// `usual` is the separator to assume if the rows don't show one.
    pub fn new(
        mut text: Text,
        usual: u8,
        args: &mut Reading,
        indexes: &[IndexSpec],
        other_fields: &mut [String],
    ) -> Result<Self> {
        let (separator, header) = header::read(&mut text, usual, &args.table)?;
        let names = header::checked(spelling::as_indexed(&header, indexes))?;
        for (written, name) in header.iter().zip(&names).filter(|(written, name)| written != name) {
            report::note(format_args!("the column {written:?} is stored as {name:?}, to suit the indexes"));
        }
        for name in args.dates.iter_mut().chain(&mut args.text).chain(other_fields) {
            if !names.is_empty() && !names.contains(name) {
                let column = names.iter().find(|column| spelling::is_alike(column, name));
                *name =
                    column.with_context(|| format!("there is no column {name:?}; the columns are {names:?}"))?.clone();
            }
        }
        let sample: Vec<_> = header::sample(&text, separator).take(SAMPLE_ROWS).collect();
        let (mut fields, mut typed_columns) = (Vec::new(), Vec::new());
        for (column, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let cells = sample.iter().map(|(row, _)| row.cell(column)).filter(|cell| !cell.is_empty());
            let cells: Vec<_> = cells.map(String::from_utf8_lossy).collect();
            // If one postcode must stay text, all must, or a query would have to try both types.
            let is_text = args.text.contains(name)
                || args.dates.contains(name)
                || ttl_fields(indexes).any(|(field, _)| field == name)
                || cells.iter().any(|c| cell::is_code(cell::text(c)));
            let field = place(&mut fields, name);
            (field.column, field.is_text) = (Some(column), is_text);
            if !is_text {
                typed_columns.push((name.as_str(), cells));
            }
        }
        let mark = args.table.decimal.map_or_else(|| header::decimal_mark(&typed_columns, separator), Ok)?;
        Ok(Self { text, separator, mark, names: header, fields, row: Row::default(), line: 0 })
    }

    fn document(&self, out: &mut Vec<u8>) -> Result<()> {
        let (row, names) = (&self.row, &self.names);
        let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let is_stray =
            |(column, cell): (usize, &[u8])| !cell.is_empty() && names.get(column).is_none_or(String::is_empty);
        ensure!(row.width() >= named, "the row has {} of the header's {named} cells", row.width());
        if let Some(column) = row.cells().enumerate().position(is_stray) {
            bail!(
                "cell {} has no name in the header. Quote a cell that holds the separator, or name the column; \
                 if a title stands above the header, pass --skip-lines",
                column + 1
            );
        }
        ensure!(names.len() < 2 || !row.cells().eq(names.iter().map(String::as_bytes)), "the row repeats the header");
        self.fields(&self.fields, out).map(drop)
    }

    /// Says so, once, if a column holds both numbers and text: a total, a unit or an "n/a" is easily overlooked.
    fn remark_on_mixture(&self, field: &Field, value: RawBsonRef, cell: &str) {
        let is_number = matches!(value, RawBsonRef::Int32(_) | RawBsonRef::Int64(_) | RawBsonRef::Double(_));
        let before = field.has_held.get();
        field.has_held.set((before.0 || is_number, before.1 || value.as_str().is_some()));
        if before != (true, true) && field.has_held.get() == (true, true) {
            let (kind, others) = if is_number { ("a number", "text") } else { ("text", "numbers") };
            let (line, name) = (self.line, &self.names[field.column.unwrap_or(0)]);
            report::note(format_args!(
                "line {line}: {cell:?} is read as {kind}, though the column {name:?} has held {others}. \
                 --text keeps a whole column as text"
            ));
        }
    }

    /// Appends a document, and tells whether it has any field.
    fn fields(&self, fields: &[Field], out: &mut Vec<u8>) -> Result<bool> {
        let start = encode::open(out);
        for field in fields {
            let bytes = field.column.map_or(&[][..], |column| self.row.cell(column));
            if !field.children.is_empty() {
                let at = encode::name(out, field.name.as_bytes());
                encode::set_type(out, at, ElementType::EmbeddedDocument);
                match self.fields(&field.children, out)? {
                    true => ensure!(bytes.is_empty(), "{:?} has both a value and fields inside it", field.name),
                    false => out.truncate(at),
                }
            }
            if !bytes.is_empty() {
                let text =
                    str::from_utf8(bytes).ok().context("the text is not UTF-8; save the file in that encoding")?;
                let value =
                    if field.is_text { RawBsonRef::String(cell::text(text)) } else { cell::value(text, self.mark) };
                self.remark_on_mixture(field, value, text);
                encode::element(out, &field.name, value);
            }
        }
        let has_fields = out.len() > start + 4;
        encode::close(out, start);
        Ok(has_fields)
    }
}

impl Source for Table {
    fn next(&mut self, out: &mut Vec<u8>) -> Result<Option<u64>, Fault> {
        loop {
            let line = self.text.line;
            self.line = line;
            match self.row.read(self.text.rest(), self.separator, self.text.is_whole) {
                Ok(0) => return Ok(None),
                Ok(length) => {
                    self.text.advance(length);
                    if !self.row.is_blank() {
                        return self.document(out).map(|()| Some(line)).map_err(|error| Fault::new(line, error));
                    }
                }
                Err(RowError::Short) => self.text.read_more()?,
                Err(RowError::Quote) => {
                    self.text.skip_to(b"\n")?;
                    let cause = "a cell that begins with a quote must end with one; inside it, write a quote twice";
                    return Err(Fault::new(line, cause));
                }
            }
        }
    }
}

/// The field for a column, added if it is new. The dots of "No." and "incl. tax" are only punctuation.
fn place<'a>(mut fields: &'a mut Vec<Field>, name: &str) -> &'a mut Field {
    let is_path =
        name.split('.').enumerate().all(|(depth, part)| depth < MAX_DEPTH && !part.is_empty() && part == part.trim());
    let mut parts = name.splitn(if is_path { usize::MAX } else { 1 }, '.').peekable();
    loop {
        let part = parts.next().unwrap_or(name);
        let field = match fields.iter().position(|field| field.name == part) {
            Some(at) => &mut fields[at],
            None => fields.push_mut(Field { name: part.into(), ..Field::default() }),
        };
        if parts.peek().is_none() {
            return field;
        }
        fields = &mut field.children;
    }
}
