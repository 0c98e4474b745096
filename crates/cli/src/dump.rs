//! `ebbdb dump`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bson::{RawArrayBuf, RawDocument, rawdoc};
use ebbdb_disk::NewFolder;
use indicatif::HumanCount;
use serde::Serialize;

use crate::commands::{self, Commands, Namespace};
use crate::ejson::{self, Mode};
use crate::output::Output;
use crate::report::{self, Report};
use crate::{folder, interrupt, layout, progress};

/// Write every collection, with its options and indexes, as mongodump does
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ebbdb dump data dump
  ebbdb dump data dump --gzip --only shop,logs.errors
  mongorestore --uri mongodb://HOST dump")]
pub struct Args {
    /// The database folder
    dir: PathBuf,
    /// The folder to write, which must be new or empty
    out: PathBuf,
    /// Compress each file
    #[arg(long)]
    gzip: bool,
    /// Write only these databases or collections
    #[arg(long, value_name = "DB[.COLLECTION]", value_delimiter = ',')]
    only: Vec<String>,
    #[command(flatten)]
    report: Report,
}

#[derive(Serialize)]
struct Dumped {
    collection: String,
    documents: u64,
    indexes: usize,
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    let client = folder::read(&args.dir)?;
    let commands = Commands::new(&client);
    let mut collections = commands.collections()?;
    collections.retain(|(namespace, _)| !namespace.is_system());
    commands::check_selection(&args.only, collections.iter().map(|(namespace, _)| namespace))?;
    collections.retain(|(namespace, _)| namespace.is_selected(&args.only));

    interrupt::catch()?;
    let out = NewFolder::create(&args.out)?;
    let ending = if args.gzip { ".gz" } else { "" };
    let mut dumped = Vec::new();
    for (number, (namespace, entry)) in collections.iter().enumerate() {
        let folder = out.path().join(&namespace.db);
        std::fs::create_dir_all(&folder)?;
        let stem = layout::stem(&namespace.collection, number);
        let [metadata, documents] =
            [layout::METADATA, layout::DOCUMENTS].map(|kind| folder.join(format!("{stem}{kind}{ending}")));
        ensure!(
            !metadata.exists(),
            "{namespace} differs from another collection only in case, which this disk ignores"
        );
        let indexes = write_metadata(&commands, namespace, entry, &metadata)?;
        let documents = write_documents(&commands, namespace, &documents)?;
        dumped.push(Dumped { collection: namespace.to_string(), documents, indexes });
    }
    out.finish()?;
    args.report.print(&serde_json::json!({ "collections": dumped }), || {
        let row =
            |row: &Dumped| [row.collection.clone(), HumanCount(row.documents).to_string(), row.indexes.to_string()];
        report::table(["collection", "documents", "indexes"], dumped.iter().map(row))
    })
}

fn write_metadata(commands: &Commands, namespace: &Namespace, entry: &RawDocument, path: &Path) -> Result<usize> {
    let indexes = commands.indexes(namespace)?;
    let count = indexes.len();
    let metadata = rawdoc! {
        "options": entry.get_document("options")?.to_owned(),
        "indexes": RawArrayBuf::from_iter(indexes),
        "collectionName": namespace.collection.as_str(),
        "type": "collection",
    };
    let mut text = Vec::new();
    ejson::write_document(&mut text, &metadata, Mode::Canonical)?;
    let mut out = Output::create(Some(path))?;
    out.write_all(&text)?;
    out.finish().map(|()| count)
}

fn write_documents(commands: &Commands, namespace: &Namespace, path: &Path) -> Result<u64> {
    let bar = progress::documents(format_args!("Dumping {namespace}"), Some(commands.count(namespace)?));
    let mut out = Output::create(Some(path))?;
    commands.stream(&namespace.db, &rawdoc! { "find": namespace.collection.as_str() }, |document| {
        bar.inc(1);
        Ok(out.write_all(document.as_bytes())?)
    })?;
    out.finish().map(|()| bar.position())
}
