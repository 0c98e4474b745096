//! Documents as rows of CSV or TSV.

use std::collections::HashMap;
use std::io::Write;

use anyhow::{Result, ensure};
use bson::{RawBsonRef as Ref, RawDocument};

use super::Args;
use crate::commands::Commands;
use crate::ejson::{self, Mode};
use crate::{dates, format, progress};

/// What a spreadsheet can hold. Documents that use values as field names would need more.
const MAX_COLUMNS: usize = 16_384;

/// The columns of an export.
pub struct Table {
    separator: u8,
    /// Each column's name, and the field names that lead to its value.
    columns: Vec<(String, Vec<String>)>,
    /// Whether the columns were asked for. If not, a document's fields have columns and the document has none.
    is_chosen: bool,
}

/// The fields met so far at one level of the documents.
#[derive(Default)]
struct Seen {
    has_column: bool,
    children: HashMap<String, Seen>,
}

impl Table {
    /// The columns of `--fields`, or else one for each field that any of the documents has.
    pub fn new(separator: u8, args: &Args, commands: &Commands, find: &RawDocument) -> Result<Self> {
        let columns = args.fields.iter().map(|field| (field.clone(), field.split('.').map(str::to_owned).collect()));
        let mut table = Self { separator, columns: columns.collect(), is_chosen: !args.fields.is_empty() };
        if !table.is_chosen {
            let _spinner = progress::spinner("Finding the columns");
            let mut seen = Seen::default();
            commands
                .stream(&args.namespace.db, find, |document| table.add_columns(document, &mut seen, &mut Vec::new()))?;
        }
        Ok(table)
    }

    fn add_columns<'a>(&mut self, document: &'a RawDocument, seen: &mut Seen, path: &mut Vec<&'a str>) -> Result<()> {
        for (name, value) in ebbdb_query::fields(document).named() {
            let seen = match seen.children.get_mut(name) {
                Some(seen) => seen,
                None => seen.children.entry(name.into()).or_default(),
            };
            path.push(name);
            if let Some(inner) = value.as_document().filter(|inner| value.is_document() && !inner.is_empty()) {
                self.add_columns(inner, seen, path)?;
            } else if !std::mem::replace(&mut seen.has_column, true) {
                ensure!(
                    self.columns.len() < MAX_COLUMNS,
                    "there are over {MAX_COLUMNS} fields; choose some with --fields"
                );
                self.columns.push((path.join("."), path.iter().map(|&name| name.into()).collect()));
            }
            path.pop();
        }
        Ok(())
    }

    /// The first line.
    pub fn header(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for (name, _) in &self.columns {
            self.write_text(&mut out, name);
            out.push(self.separator);
        }
        end_line(&mut out);
        out
    }

    /// Writes a line to the empty `out`.
    pub fn write_row(&self, out: &mut Vec<u8>, document: &RawDocument) -> Result<()> {
        for (_, path) in &self.columns {
            match find(document, path)? {
                Some(Ref::Document(inner)) if !self.is_chosen && !inner.is_empty() => {}
                Some(value) => self.write_cell(out, value)?,
                None => {}
            }
            out.push(self.separator);
        }
        end_line(out);
        Ok(())
    }

    fn write_cell(&self, out: &mut Vec<u8>, value: Ref) -> Result<()> {
        match value {
            Ref::Null | Ref::Undefined => {}
            Ref::String(text) | Ref::Symbol(text) => self.write_text(out, text),
            Ref::ObjectId(id) => write!(out, "ObjectId({id})")?,
            Ref::Decimal128(number) => write!(out, "{number}")?,
            Ref::DateTime(date) if let Some(text) = dates::iso(date.timestamp_millis()) => out.extend(text.bytes()),
            Ref::Double(number) if !number.is_finite() => self.write_text(out, &number.to_string()),
            Ref::Int32(_) | Ref::Int64(_) | Ref::Double(_) | Ref::Boolean(_) => {
                ejson::write_value(out, value, Mode::Relaxed)?
            }
            _ => {
                let mut json = Vec::new();
                ejson::write_value(&mut json, value, Mode::Relaxed)?;
                self.write_text(out, str::from_utf8(&json)?);
            }
        }
        Ok(())
    }

    fn write_text(&self, out: &mut Vec<u8>, text: &str) {
        let guard = if format::is_formula(text) { "'" } else { "" };
        // Any separator is quoted, since a spreadsheet splits on that of its own country.
        if text.contains([',', ';', '\t', '"', '\n', '\r']) || text != text.trim_ascii() {
            out.extend_from_slice(format!("\"{guard}{}\"", text.replace('"', "\"\"")).as_bytes());
        } else {
            out.extend_from_slice(guard.as_bytes());
            out.extend_from_slice(text.as_bytes());
        }
    }
}

/// Puts a line end in place of the last separator.
fn end_line(out: &mut Vec<u8>) {
    if out.pop().is_some() {
        out.push(b'\n');
    }
}

fn find<'a>(document: &'a RawDocument, path: &[String]) -> Result<Option<Ref<'a>>> {
    let Some((last, parents)) = path.split_last() else { return Ok(None) };
    let parent = parents.iter().try_fold(ebbdb_query::Value::document(document), |value, name| value.get(name));
    match parent.filter(|parent| parent.is_document() || parent.is_array()) {
        Some(parent) => Ok(RawDocument::from_bytes(parent.bytes())?.get(last)?),
        None => Ok(None),
    }
}
