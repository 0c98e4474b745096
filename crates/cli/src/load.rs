//! Stores a stream of documents, for `import` and `restore`.
//!
//! One thread reads and converts while another stores, with a few batches between them, so memory does not grow
//! with the input. Records are stored in order: if the load stops, what came before is in and the rest is out.

use std::thread;

use anyhow::{Result, anyhow};
use bson::oid::ObjectId;
use bson::{DateTime, RawBsonRef, RawDocument, rawdoc};
use crossbeam::channel::{self, Sender};
use ebbdb_query::{IndexSpec, MAX_DOCUMENT_BYTES};

use crate::commands::{self, Commands, Namespace};
use crate::{encode, interrupt};

const BATCH_BYTES: usize = 2 << 20;
const BATCH_DOCUMENTS: usize = 20_000;
const BATCHES_AHEAD: usize = 2;

/// Documents for one write command, end to end.
#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Batch {
    /// Adds a whole document.
    pub fn push(&mut self, document: &[u8]) {
        self.bytes.extend_from_slice(document);
        self.ends.push(self.bytes.len());
    }

    /// How many documents it has.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether it is time to send it.
    pub fn is_full(&self) -> bool {
        self.bytes.len() >= BATCH_BYTES || self.len() >= BATCH_DOCUMENTS
    }

    /// Its documents.
    pub fn documents(&self) -> impl Iterator<Item = &RawDocument> {
        let starts = std::iter::once(&0).chain(&self.ends);
        let document = |(&start, &end)| RawDocument::from_bytes(&self.bytes[start..end]);
        starts.zip(&self.ends).map(document).map(|document| document.expect("only whole documents are pushed"))
    }
}

/// Gives a document a new `_id`, in front, unless it has one.
pub fn ensure_id(document: &mut Vec<u8>) {
    if RawDocument::from_bytes(document).is_ok_and(|document| ebbdb_query::field(document, "_id").is_none()) {
        let before = document.len();
        encode::element(document, "_id", RawBsonRef::ObjectId(ObjectId::new()));
        let length = document.len();
        document[4..].rotate_right(length - before);
        encode::set_length(document, 0, length);
    }
}

/// A record that was not stored.
pub struct Fault {
    /// Where it begins in the input: a line, or an offset.
    pub place: u64,
    /// Why.
    pub cause: String,
    /// Whether the records after it are out of reach.
    pub is_fatal: bool,
}

impl Fault {
    /// A fault that spoils one record.
    pub fn new(place: u64, cause: impl ToString) -> Self {
        Self { place, cause: cause.to_string(), is_fatal: false }
    }

    /// A fault that ends the input.
    pub fn fatal(place: u64, cause: impl ToString) -> Self {
        Self { is_fatal: true, ..Self::new(place, cause) }
    }
}

/// Where documents come from.
pub trait Source: Send + 'static {
    /// Writes the next document to the empty `out`, and gives its place. None at the end.
    fn next(&mut self, out: &mut Vec<u8>) -> Result<Option<u64>, Fault>;
}

/// How to store.
#[derive(Default)]
pub struct Settings {
    /// Whether to go on after a bad record.
    pub keep_going: bool,
    /// If there are any, a document replaces the one that has the same values in these fields.
    pub upsert_fields: Vec<String>,
    /// The TTL indexes by which to count the documents that are past their lifetime.
    pub lifetimes: Vec<IndexSpec>,
}

/// What a load did.
#[derive(Default)]
pub struct Outcome {
    /// New documents.
    pub inserted: u64,
    /// Documents that took the place of another.
    pub replaced: u64,
    /// How many of those two were past their lifetime.
    pub expired: u64,
    /// Records that were not stored.
    pub failed: u64,
    /// If the load stopped early, the place of the first record that it left out.
    pub stopped_at: Option<u64>,
}

/// A batch, with what the reader learned on the way.
#[derive(Default)]
struct Parcel {
    batch: Batch,
    /// For each document, its place and whether it is past its lifetime.
    records: Vec<(u64, bool)>,
    faults: Vec<Fault>,
}

/// Stores all that `source` gives, and passes each fault to `report`, in order.
pub fn load(
    commands: &Commands,
    namespace: &Namespace,
    source: impl Source,
    settings: Settings,
    mut report: impl FnMut(&Fault),
) -> Outcome {
    let keep_going = settings.keep_going;
    let (name, bulk) = if settings.upsert_fields.is_empty() { ("insert", "documents") } else { ("update", "updates") };
    let mut command = ebbdb_query::Builder::new();
    command.put(name, namespace.collection.as_str()).put("ordered", !keep_going).put("bypassEmptyTsReplacement", true);
    let command = command.finish();

    let (sender, parcels) = channel::bounded(BATCHES_AHEAD);
    // Joined only at the end of the input: after a stop it may be waiting on a pipe that stays open.
    let reader = thread::spawn(move || read(source, &settings, &sender));
    let mut outcome = Outcome::default();
    for mut parcel in parcels {
        if let Some(&(place, _)) = parcel.records.first() {
            let stored = interrupt::check().and_then(|()| {
                let reply =
                    commands.run_with(&namespace.db, &command, &[(bulk, parcel.batch.documents().collect())])?;
                outcome.add(&reply, &mut parcel, name == "update", keep_going)
            });
            parcel.faults.extend(stored.err().map(|error| Fault::fatal(place, error)));
        }
        parcel.faults.sort_by_key(|fault| fault.place);
        for fault in &parcel.faults {
            report(fault);
            outcome.failed += 1;
            if fault.is_fatal || !keep_going {
                return Outcome { stopped_at: Some(fault.place), ..outcome };
            }
        }
    }
    reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    outcome
}

impl Outcome {
    /// Counts a reply, and adds its errors to the parcel's faults.
    fn add(&mut self, reply: &RawDocument, parcel: &mut Parcel, upserts: bool, keep_going: bool) -> Result<()> {
        let stored = commands::number(reply, "n") as u64;
        let upserted = reply.get_array("upserted").map_or(0, |upserted| upserted.into_iter().count() as u64);
        let inserted = if upserts { upserted } else { stored };
        self.inserted += inserted;
        self.replaced += stored - inserted;
        for error in reply.get_array("writeErrors").into_iter().flat_map(commands::documents) {
            let error = error?;
            let index = commands::number(error, "index") as usize;
            parcel.faults.push(Fault::new(parcel.records[index].0, error.get_str("errmsg")?));
            parcel.records[index].1 = false;
            if !keep_going {
                parcel.records.truncate(index);
            }
        }
        self.expired += parcel.records.iter().filter(|(_, is_expired)| *is_expired).count() as u64;
        Ok(())
    }
}

fn read(mut source: impl Source, settings: &Settings, parcels: &Sender<Parcel>) {
    let now = DateTime::now().timestamp_millis();
    let (mut parcel, mut document) = (Parcel::default(), Vec::new());
    loop {
        document.clear();
        let added = match source.next(&mut document) {
            Ok(Some(place)) => {
                parcel.add(&mut document, place, settings, now).map_err(|error| Fault::new(place, error))
            }
            Ok(None) => break,
            Err(fault) => Err(fault),
        };
        if let Err(fault) = added
            && (parcel.faults.push_mut(fault).is_fatal || !settings.keep_going)
        {
            break;
        }
        let is_full = parcel.batch.is_full() || parcel.faults.len() >= BATCH_DOCUMENTS;
        if is_full && parcels.send(std::mem::take(&mut parcel)).is_err() {
            return;
        }
    }
    // If nobody listens, the load has already stopped.
    let _ = parcels.send(parcel);
}

impl Parcel {
    fn add(&mut self, bytes: &mut Vec<u8>, place: u64, settings: &Settings, now: i64) -> Result<()> {
        // A new `_id` would clash with that of a document found by other fields.
        if settings.upsert_fields.iter().all(|field| field == "_id") {
            ensure_id(bytes);
        }
        anyhow::ensure!(
            bytes.len() <= MAX_DOCUMENT_BYTES,
            "the document has {} bytes; the limit is 16 MiB",
            bytes.len()
        );
        // One malformed document would fail its whole command, and not be named.
        let document = ebbdb_query::validate(bytes)?;
        if settings.upsert_fields.is_empty() {
            self.batch.push(bytes);
        } else {
            let mut filter = ebbdb_query::Builder::new();
            for field in &settings.upsert_fields {
                let value =
                    commands::value_at(document, field).ok_or_else(|| anyhow!("it has no {field} to match by"))?;
                filter.open(field, ebbdb_query::Kind::Document).append("$eq", value).close();
            }
            // A first name such as `$set` would make the record an update to carry out, not a document to store.
            let is_operator = ebbdb_query::fields(document).next().is_some_and(|(name, _)| name.starts_with(b"$"));
            anyhow::ensure!(!is_operator, "a document that replaces another can't begin with a `$` field");
            self.batch.push(rawdoc! { "q": filter.finish(), "u": document.to_owned(), "upsert": true }.as_bytes());
        }
        let is_expired = settings.lifetimes.iter().any(|index| index.deadline(document).is_some_and(|at| at <= now));
        self.records.push((place, is_expired));
        Ok(())
    }
}
