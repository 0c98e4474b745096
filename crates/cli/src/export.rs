//! `ebbdb export`.

mod table;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use bson::{RawDocument, RawDocumentBuf, cstr, rawdoc};
use ebbdb_query::Builder;

use crate::commands::{Commands, Namespace};
use crate::ejson::{self, Mode};
use crate::format::Format;
use crate::output::{self, Output};
use crate::report::count;
use crate::{folder, interrupt, progress};

/// Write a collection as JSON, CSV or TSV
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ebbdb export data shop.orders orders.json
  ebbdb export data shop.orders orders.csv --fields total,address.city --sort '{total: -1}'
  ebbdb export data shop.orders --relaxed --filter '{placed: {$gte: ISODate(\"2031-01-01\")}}' | jq .total")]
pub struct Args {
    /// The database folder
    dir: PathBuf,
    /// The collection to write
    #[arg(value_name = "DB.COLLECTION")]
    namespace: Namespace,
    /// The file, gzipped if its name ends in .gz. Without one, or with `-`, standard output
    file: Option<PathBuf>,
    /// The format, if the extension does not tell
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Write JSON with plain numbers and readable dates, which does not keep the types of numbers
    #[arg(long)]
    relaxed: bool,
    /// Write only the documents that match this
    #[arg(long, alias = "query", value_name = "JSON", value_parser = ejson::parse_document)]
    filter: Option<RawDocumentBuf>,
    /// The order, such as '{placed: -1}'
    #[arg(long, value_name = "JSON", value_parser = ejson::parse_document)]
    sort: Option<RawDocumentBuf>,
    /// Write only these fields; in JSON, _id too
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    fields: Vec<String>,
    /// Write at most this many documents
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(1..))]
    limit: Option<i64>,
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    let namespace = &args.namespace;
    let commands = Commands::new(&folder::read(&args.dir)?);
    commands.check_readable(namespace)?;

    let path = output::named_file(&args.file);
    if let Some(path) = path {
        let target = std::path::absolute(path)?;
        let folder = target.parent().and_then(|folder| folder.canonicalize().ok());
        let is_inside = folder == Some(args.dir.canonicalize()?);
        ensure!(!is_inside, "{} is in the database's own folder; export to another", path.display());
    }
    let format = args.format.map_or_else(|| Format::of(path), Ok)?;
    if path.is_some() {
        interrupt::catch()?;
    }
    let mut out = Output::create(path)?;
    let find = find_command(&args, format);
    let table =
        format.separator().map(|separator| table::Table::new(separator, &args, &commands, &find)).transpose()?;
    let total = if args.filter.is_none() && args.limit.is_none() { Some(commands.count(namespace)?) } else { None };
    // On a terminal that also shows the documents, a bar would be drawn among them.
    let is_shown = path.is_none() && console::user_attended();
    let bar = (!is_shown).then(|| progress::documents(format_args!("Exporting {namespace}"), total));

    let mode = if args.relaxed { Mode::Relaxed } else { Mode::Canonical };
    let (mut line, mut written) = (Vec::new(), 0);
    match &table {
        Some(table) => out.write_all(&table.header())?,
        None => out.write_all(if format == Format::Array { b"[" } else { b"" })?,
    }
    commands.stream(&namespace.db, &find, |document: &RawDocument| {
        line.clear();
        if let Some(table) = &table {
            table.write_row(&mut line, document)?;
        } else if format == Format::Array {
            line.extend_from_slice(if written == 0 { b"\n" } else { b",\n" });
            ejson::write_document(&mut line, document, mode)?;
        } else {
            ejson::write_document(&mut line, document, mode)?;
            line.push(b'\n');
        }
        written += 1;
        bar.iter().for_each(|bar| bar.inc(1));
        Ok(out.write_all(&line)?)
    })?;
    out.write_all(if format == Format::Array { b"\n]\n" } else { b"" })?;
    out.finish()?;
    drop(bar);
    if let Some(path) = path.filter(|path| path.is_file()) {
        crate::report::complain("Exported", format_args!("{} to {}.", count(written, "document"), path.display()));
    }
    Ok(())
}

fn find_command(args: &Args, format: Format) -> RawDocumentBuf {
    let mut find = rawdoc! {
        "find": args.namespace.collection.as_str(),
        "filter": args.filter.clone().unwrap_or_default(),
        "sort": args.sort.clone().unwrap_or_default(),
        "limit": args.limit.unwrap_or(0),
    };
    // A table picks its own cells, since a projection can't name an array's item.
    if format.separator().is_none() && !args.fields.is_empty() {
        let mut projection = Builder::new();
        args.fields.iter().for_each(|field| _ = projection.put(field, 1));
        find.append(cstr!("projection"), projection.finish());
    }
    find
}
