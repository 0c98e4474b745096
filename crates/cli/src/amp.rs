//! `ebbdb amp`: what would this index cost?
//!
//! The same [`workload`] runs under each [`set`] of indexes, each time in a new scratch database ([`trial`]). Bytes
//! come from the ledger, so they are exact; times are the best of a few rounds. The [`findings`] are shown as
//! [`tables`], as JSON or as a [`page`].

mod findings;
mod page;
mod set;
mod tables;
mod trial;
mod workload;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use bson::spec::ElementType;
use clap::builder::RangedU64ValueParser;
use ebbdb_query::{Kind, ValueBuf};

use self::findings::Findings;
use self::set::Set;
use self::trial::Lab;
use self::workload::{BuiltIn, Workload};
use crate::commands::Namespace;
use crate::import::Reading;
use crate::output::{self, Output};
use crate::report::Report;
use crate::{ejson, interrupt};

/// Measure what indexes would cost: bytes written, bytes on disk and throughput
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ebbdb amp                                  No index, a full, a sparse and a partial one, on sample orders
  ebbdb amp --workload sessions --batch 100 --html amp.html
  ebbdb amp data shop.orders                 The collection's own indexes; it is only read
  ebbdb amp users.csv --index '{email: 1}' --index 'sparse={key: {email: 1}, sparse: true}'")]
pub struct Args {
    /// A file of documents as `import` reads it (`-` is standard input), or a database folder
    #[arg(value_name = "FILE|DIR")]
    source: Option<PathBuf>,
    /// The collection in that folder
    #[arg(value_name = "DB.COLLECTION")]
    namespace: Option<Namespace>,
    /// The sample documents to use in place of your own [default: orders]
    #[arg(long, conflicts_with = "source", ignore_case = true)]
    workload: Option<BuiltIn>,
    /// A set of indexes to try: a key pattern, a definition such as '{key: {a: 1}, unique: true}', or an array of
    /// them. Repeat it to compare sets
    #[arg(long = "index", value_name = "[NAME=]JSON", value_parser = Set::parse)]
    sets: Vec<Set>,
    /// How many documents to insert [default: 50,000 samples, or up to 1,000,000 of yours]
    #[arg(long, value_name = "N", value_parser = from_one_to(100_000_000))]
    documents: Option<usize>,
    /// Writes in each commit
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = from_one_to(10_000))]
    batch: usize,
    /// The update, as operators or a pipeline. For your own documents the default adds a field that no index has
    #[arg(long, value_name = "JSON", value_parser = update)]
    update: Option<ValueBuf>,
    /// The share of the documents to update
    #[arg(long, value_name = "PERCENT", default_value = "20", value_parser = percentage)]
    updated: f64,
    /// The share to expire. In a set with no TTL index, the first ones inserted are deleted by _id
    #[arg(long, value_name = "PERCENT", default_value = "20", value_parser = percentage)]
    expired: f64,
    /// How often to run each set. The best times count
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = from_one_to(100))]
    rounds: usize,
    /// Where to put the scratch databases, and so which disk to time [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Also write a page with charts. With `-`, print only the page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    reading: Reading,
}

fn from_one_to(most: u64) -> RangedU64ValueParser<usize> {
    (1..=most).into()
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_suffix('%').parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("give a number from 0 to 100")
}

fn update(text: &str) -> Result<ValueBuf> {
    let update = json_value(text)?;
    let value = update.as_value();
    let has_operators = value.is_document() && value.fields().next().is_some_and(|(name, _)| name.starts_with(b"$"));
    ensure!(has_operators || value.is_array(), "give operators such as {{$set: {{seen: true}}}}, or a pipeline");
    Ok(update)
}

fn json_value(text: &str) -> Result<ValueBuf> {
    let mut bytes = Vec::new();
    let kind = match ejson::parse_value(text, &mut bytes)? {
        ElementType::EmbeddedDocument => Kind::Document,
        ElementType::Array => Kind::Array,
        _ => bail!("expected a document or an array"),
    };
    ebbdb_query::validate(&bytes)?;
    Ok(ValueBuf::from_vec(kind, bytes))
}

/// Runs the command.
pub fn run(mut args: Args) -> Result<()> {
    let page_path = output::named_file(&args.html).map(Path::to_owned);
    let prints_page = args.html.is_some() && page_path.is_none();
    ensure!(!(prints_page && args.report.json), "--json and `--html -` can't both have standard output");
    if let Some(page) = page_path.as_ref().and_then(|path| path.canonicalize().ok()) {
        let source = args.source.as_ref().and_then(|path| path.canonicalize().ok());
        ensure!(!source.is_some_and(|source| page.starts_with(source)), "--html would overwrite the documents");
    }
    let workload = Workload::read(&mut args)?;
    // From here on there are scratch files to remove.
    interrupt::catch_with_termination()?;
    let page = args.html.is_some().then(|| Output::create(page_path.as_deref())).transpose()?;
    let lab = Lab::new(&workload, &args)?;
    let findings = Findings::measure(&lab, &workload, &args)?;
    if let Some(mut page) = page {
        page.write_all(page::render(&findings).as_bytes())?;
        page.finish()?;
    }
    if prints_page { Ok(()) } else { args.report.print(&findings, || tables::text(&findings)) }
}
