//! Turns the fields of `--dates` into dates, and keeps dates written as text out of a TTL index's field.
//!
//! Such text is refused and not converted: converted, it could expire the document on arrival. Dates have more
//! spellings than any list holds, so all text with a digit counts as one.

use anyhow::{Result, anyhow, bail, ensure};
use bson::RawDocument;
use ebbdb_query::{Builder, IndexSpec, Kind, Value, ValueBuf};

use super::{Reading, spelling, ttl_fields};
use crate::load::{Fault, Source};
use crate::{dates, report};

/// A source whose documents pass through the rules.
pub struct DateFields {
    records: Box<dyn Source>,
    rules: Vec<Rule>,
    /// The fields that the user named, and so means as they are spelled.
    named: Vec<String>,
    has_records: bool,
    spare: Vec<u8>,
}

struct Rule {
    field: String,
    action: Action,
    /// How many values the field has had.
    values: u64,
}

enum Action {
    Convert { format: Option<String> },
    Guard { index: String, has_remarked: bool },
}

impl DateFields {
    /// `indexes` are the collection's.
    pub fn new(records: Box<dyn Source>, args: &Reading, indexes: &[IndexSpec]) -> Self {
        let rule = |field: &str, action| Rule { field: field.into(), action, values: 0 };
        let converted =
            args.dates.iter().map(|field| rule(field, Action::Convert { format: args.date_format.clone() }));
        let named = [&args.dates[..], &args.text].concat();
        let guarded = ttl_fields(indexes).filter(|(field, _)| !named.iter().any(|name| name == field));
        let guarded =
            guarded.map(|(field, index)| rule(field, Action::Guard { index: index.into(), has_remarked: false }));
        let rules = converted.chain(guarded).collect();
        Self { records, rules, named, has_records: false, spare: Vec::new() }
    }

    fn apply(&mut self, document: &mut Vec<u8>) -> Result<()> {
        for rule in &mut self.rules {
            let mut builder = Builder::reusing(std::mem::take(&mut self.spare));
            let (path, values_before) = (rule.field.clone(), rule.values);
            let fields = Value::document(RawDocument::from_bytes(document)?);
            rule.copy_fields(fields, &path, &mut builder)?;
            if rule.values == values_before
                && let Some(found) = spelling::find(fields, &path)
                && found != path
                && !self.named.contains(&found)
            {
                bail!(
                    "{found} differs from {path} only in letter case, so {} would miss it. Rename it, or pass `--text {found}` to keep it as it is",
                    rule.owner()
                );
            }
            self.spare = std::mem::replace(document, builder.into_bytes());
        }
        Ok(())
    }
}

impl Source for DateFields {
    fn next(&mut self, out: &mut Vec<u8>) -> Result<Option<u64>, Fault> {
        let Some(line) = self.records.next(out)? else {
            for rule in self.rules.iter().filter(|rule| self.has_records && rule.values == 0) {
                report::note(format_args!("no record has the field {:?}, which {} names", rule.field, rule.owner()));
            }
            return Ok(None);
        };
        self.has_records = true;
        self.apply(out).map(|()| Some(line)).map_err(|error| Fault::new(line, error))
    }
}

impl Rule {
    /// What names the field.
    fn owner(&self) -> String {
        match &self.action {
            Action::Convert { .. } => "--dates".into(),
            Action::Guard { index, .. } => format!("the TTL index {index}"),
        }
    }

    fn copy_fields(&mut self, document: Value, path: &str, out: &mut Builder) -> Result<()> {
        let (first, rest) = path.split_once('.').map_or((path, None), |(first, rest)| (first, Some(rest)));
        for (name, value) in document.fields() {
            match name {
                _ if name == path.as_bytes() => self.copy(name, value, None, out)?,
                _ if name == first.as_bytes() => self.copy(name, value, rest, out)?,
                _ => _ = out.append(name, value),
            }
        }
        Ok(())
    }

    /// Copies a value that lies on the path, of which `rest` remains. As in a query, arrays are looked into.
    fn copy(&mut self, name: &[u8], value: Value, rest: Option<&str>, out: &mut Builder) -> Result<()> {
        match (value.kind(), rest) {
            (Kind::Array, _) => {
                out.open(name, Kind::Array);
                value.fields().try_for_each(|(index, item)| self.copy(index, item, rest, out))?;
                out.close()
            }
            (Kind::Document, Some(rest)) => {
                self.copy_fields(value, rest, out.open(name, Kind::Document))?;
                out.close()
            }
            (_, None) if let Some(date) = self.date(value)? => out.put(name, ValueBuf::date(date)),
            _ => out.append(name, value),
        };
        Ok(())
    }

    /// The date to store in place of the field's value.
    fn date(&mut self, value: Value) -> Result<Option<i64>> {
        let field = &self.field;
        let is_fine = value.is_nullish() || value.as_date().is_some();
        self.values += 1;
        match &mut self.action {
            Action::Convert { format } => {
                let text = match value.as_str() {
                    _ if is_fine => return Ok(None),
                    Some("") => return Ok(None),
                    Some(text) => text.to_owned(),
                    None if let Some(number) = value.to_exact_i64() => number.to_string(),
                    None => bail!("{field}: {value} is not a date"),
                };
                let date = match format {
                    Some(format) => dates::parse_as(&text, format),
                    None => dates::parse(&text).map_err(|error| anyhow!("{error}; give its form with --date-format")),
                };
                date.map(Some).map_err(|error| anyhow!("{field}: {error}"))
            }
            Action::Guard { index, has_remarked } => {
                ensure!(
                    !value.as_str().is_some_and(|text| text.contains(char::is_numeric)),
                    "{field} is the text {value}, which the TTL index {index} would never expire. \
                     Pass `--dates {field}` to store a date, or `--text {field}` to keep the text"
                );
                if !is_fine && !std::mem::replace(has_remarked, true) {
                    report::note(format_args!("{field} holds {value}, and the TTL index {index} expires only dates"));
                }
                Ok(None)
            }
        }
    }
}
