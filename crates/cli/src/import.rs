//! `ebbdb import`.

mod cell;
mod date_fields;
mod header;
mod json;
mod row;
mod spelling;
mod table;
mod text;
mod title;

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ebbdb_query::IndexSpec;
use serde_json::json;

use self::date_fields::DateFields;
use self::text::Text;
use crate::commands::{Commands, Namespace};
use crate::format::Format;
use crate::load::{self, Outcome, Settings, Source};
use crate::report::{self, Exit, Report, count};
use crate::{folder, input, interrupt, output};

/// Load JSON, CSV or TSV into a collection
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ebbdb import data shop.orders orders.json
  ebbdb import data shop.orders orders.csv --dates placed,shipped --text zip
  ebbdb import data shop.users users.json --upsert-fields email
  mongoexport -d shop -c orders | ebbdb import data shop.orders")]
pub struct Args {
    /// The database folder; created if it does not exist
    dir: PathBuf,
    /// The collection to load into
    #[arg(value_name = "DB.COLLECTION")]
    namespace: Namespace,
    /// The file, which may be gzipped. Without one, or with `-`, standard input
    file: Option<PathBuf>,
    /// Replace the document that has the same _id
    #[arg(long)]
    upsert: bool,
    /// Replace the document that has the same values in these fields
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    upsert_fields: Vec<String>,
    /// Report each bad record and store the rest. The default is to stop at the first
    #[arg(long)]
    keep_going: bool,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    reading: Reading,
}

/// The options that say how to read a file.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Reading a file")]
pub struct Reading {
    /// The format, if the extension does not tell. Both kinds of JSON are read alike
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Store these fields as dates. One without a time zone is in UTC
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    dates: Vec<String>,
    /// How the dates are written: a strptime format such as %d/%m/%Y, %s for seconds, or `millis`
    #[arg(long, value_name = "FORMAT", requires = "dates")]
    date_format: Option<String>,
    /// Keep these fields as text, even if they look like numbers or dates
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    text: Vec<String>,
    #[command(flatten)]
    table: header::Options,
}

impl Reading {
    /// Starts to read `input`, which is the file `path`, for a collection with these `indexes`. For a table, `fields`
    /// are respelled as its columns are.
    pub fn records(
        &mut self,
        input: Box<dyn Read + Send>,
        path: Option<&Path>,
        indexes: &[IndexSpec],
        fields: &mut [String],
    ) -> Result<DateFields> {
        let text = Text::new(input)?;
        // JSON shows itself by its content, so an unknown extension needs no refusal here.
        let records: Box<dyn Source> = match self.format.or(Format::of(path).ok()).and_then(Format::separator) {
            Some(separator) => Box::new(table::Table::new(text, separator, self, indexes, fields)?),
            None => {
                ensure!(self.table == header::Options::default(), "the options for tables need --format csv or tsv");
                Box::new(json::Json::new(text))
            }
        };
        Ok(DateFields::new(records, self, indexes))
    }
}

/// Runs the command.
pub fn run(mut args: Args) -> Result<()> {
    let file = args.file.take();
    let path = output::named_file(&file);
    let name = path.map_or("standard input".into(), |path| path.to_string_lossy());
    let (input, bar) = input::open(path, format_args!("Importing {name}"))?;
    // A new database is made only once the file has proved readable.
    let client = args.dir.exists().then(|| folder::create(&args.dir)).transpose()?;
    let indexes = match client.as_ref().map(Commands::new) {
        Some(commands) if commands.exists(&args.namespace)? => commands.index_specs(&args.namespace)?,
        _ => Vec::new(),
    };
    let source = args.reading.records(input, path, &indexes, &mut args.upsert_fields);
    let source = source.with_context(|| format!("{name} was not imported"))?;

    let client = client.map_or_else(|| folder::create(&args.dir), Ok)?;
    let commands = Commands::new(&client);
    let upsert_fields = upsert_fields(&args, &indexes);
    let lifetimes: Vec<_> = indexes.into_iter().filter(|index| index.lifetime_millis().is_some()).collect();
    interrupt::catch()?;
    let settings = Settings { keep_going: args.keep_going, upsert_fields, lifetimes };
    let outcome = load::load(&commands, &args.namespace, source, settings, |fault| {
        report::error(format_args!("{name}, line {}: {}", fault.place, fault.cause));
    });
    bar.finish_and_clear();
    let closed = client.close();
    let printed = print(&args, &outcome);
    closed?;
    if outcome.failed > 0 { Err(Exit(1).into()) } else { printed }
}

fn upsert_fields(args: &Args, indexes: &[IndexSpec]) -> Vec<String> {
    if args.upsert_fields.is_empty() {
        return Vec::from_iter(args.upsert.then(|| "_id".to_owned()));
    }
    let is_indexed = |field: &String| field == "_id" || indexes.iter().any(|index| first_field(index) == field);
    if !args.upsert_fields.iter().any(is_indexed) {
        report::note("no index begins with one of the --upsert-fields, so each record reads the whole collection");
    }
    args.upsert_fields.clone()
}

fn first_field(index: &IndexSpec) -> &str {
    ebbdb_query::fields(index.key_pattern()).named().next().map_or("", |(name, _)| name)
}

/// The field and the name of each TTL index.
fn ttl_fields(indexes: &[IndexSpec]) -> impl Iterator<Item = (&str, &str)> {
    indexes.iter().filter(|index| index.lifetime_millis().is_some()).map(|index| (first_field(index), index.name()))
}

fn print(args: &Args, outcome: &Outcome) -> Result<()> {
    let &Outcome { inserted, replaced, expired, failed, stopped_at } = outcome;
    let result = json!({
        "inserted": inserted, "replaced": replaced, "expired": expired, "failed": failed, "stoppedAtLine": stopped_at,
    });
    args.report.print(&result, || {
        let mut text = format!("Imported {} into {}", count(inserted + replaced, "document"), args.namespace);
        text += &if replaced > 0 { format!(": {inserted} new, {replaced} replaced.") } else { ".".into() };
        if expired > 0 {
            text += &format!("\nAlready past a TTL index's lifetime, and so gone: {}.", count(expired, "document"));
        }
        match stopped_at {
            Some(line) if failed > 1 => {
                text + &format!(
                    "\nStopped at line {line}. Nothing from there on was stored, nor the records named above."
                )
            }
            Some(line) => {
                text + &format!(
                    "\nStopped at line {line}. Everything before that record was stored, and nothing from it on."
                )
            }
            None if failed > 0 => text + &format!("\nNot stored: the {} named above.", count(failed, "record")),
            None => text,
        }
    })
}
