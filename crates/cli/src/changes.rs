//! `ebbdb changes`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use bson::raw::cstr;
use bson::{Document, RawBson, RawDocumentBuf, rawdoc};
use ebbdb::{Change, DeleteReason, Operation, ResumeToken, Watch};

use crate::commands::{self, Commands};
use crate::ejson::{Mode, write_document};
use crate::output::Output;
use crate::{dates, folder};

/// Print the inserts, updates and deletes that the log still holds, as JSON Lines
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ebbdb changes data
  ebbdb changes data shop.carts --relaxed | jq 'select(.reason == \"expired\") | .document'
  ebbdb changes data --after $(tail -n 1 seen.jsonl | jq -r .token)

To keep a day of history:
  ebbdb shell data --eval 'db.adminCommand({ retainChanges: 1, seconds: 86400 })'")]
pub struct Args {
    /// The database folder
    dir: PathBuf,
    /// Only this database, or this DB.COLLECTION
    name: Option<String>,
    /// Start after the change that had this token. It is an error if the log no longer reaches back to it
    #[arg(long, value_name = "TOKEN")]
    after: Option<ResumeToken>,
    /// Write plain numbers and readable dates, at the price of some types
    #[arg(long)]
    relaxed: bool,
    /// The output is JSON either way
    #[arg(long, hide = true)]
    json: bool,
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    let client = folder::read(&args.dir)?;
    let watch = match args.name.as_deref().map(|name| (name, name.split_once('.'))) {
        None => client.watch(),
        Some((database, None)) => client.database(database).watch(),
        Some((_, Some((database, collection)))) => client.database(database).collection::<Document>(collection).watch(),
    };
    // A collection that was dropped or renamed still has its changes, so only silence casts doubt on a name.
    if print(watch.with_type(), &args)? == 0 {
        let collections = Commands::new(&client).collections()?;
        commands::check_selection(args.name.as_slice(), collections.iter().map(|(namespace, _)| namespace))?;
    }
    Ok(())
}

/// Gives the number of changes.
fn print(watch: Watch<RawDocumentBuf>, args: &Args) -> Result<u64> {
    let watch = match args.after {
        Some(token) => watch.resume_after(token),
        None => watch.start_at_oldest(),
    };
    let (mut output, mut line, mut count) = (Output::create(None)?, Vec::new(), 0);
    for change in watch.run()? {
        line.clear();
        write_document(&mut line, &describe(change?)?, if args.relaxed { Mode::Relaxed } else { Mode::Canonical })?;
        line.push(b'\n');
        output.write_all(&line)?;
        count += 1;
    }
    output.finish().map(|()| count)
}

fn describe(change: Change<RawDocumentBuf>) -> Result<RawDocumentBuf> {
    let time = dates::iso(change.time.timestamp_millis()).unwrap_or_default();
    let mut line = rawdoc! { "token": change.token.to_string(), "time": time, "namespace": change.namespace };
    let (operation, detail) = match change.operation {
        Operation::Insert => ("insert", None),
        Operation::Update => ("update", None),
        Operation::Delete(DeleteReason::User) => ("delete", Some((cstr!("reason"), "user".into()))),
        Operation::Delete(DeleteReason::Expired) => ("delete", Some((cstr!("reason"), "expired".into()))),
        Operation::Delete(DeleteReason::Evicted) => ("delete", Some((cstr!("reason"), "evicted".into()))),
        Operation::Drop => ("drop", None),
        Operation::Rename(to) => ("rename", Some((cstr!("to"), to))),
        other => bail!("cannot print the operation {other:?}"),
    };
    line.append(cstr!("operation"), operation);
    if let Some((name, text)) = detail {
        line.append(name, text);
    }
    if let Some(id) = change.id {
        line.append(cstr!("_id"), RawBson::try_from(id)?);
    }
    if let Some(document) = change.document {
        line.append(cstr!("document"), document);
    }
    Ok(line)
}
