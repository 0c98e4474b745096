//! Compares a collection's indexes and counts with its documents, in constant memory.
//!
//! Each side adds up a hash of its entries, so order does not matter and nothing needs sorting.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use ebbdb_query::Keys;
use ebbdb_query::key::{self, KeyRange};

use crate::document::{Address, as_document, id_of};
use crate::repair::Problems;
use crate::shapes::Shapes;
use crate::{Collection, Direction, Error, Index, Result, Snapshot};

/// The outcome of comparing a collection's indexes with its documents.
#[derive(Debug, Clone, Default)]
pub struct Verification {
    /// How many documents could be read, not counting those that have expired.
    pub documents: u64,
    /// For each index, its name and how many entries those documents have in it.
    pub keys_per_index: Vec<(String, u64)>,
    /// What is wrong. Damage names its file and offset.
    pub problems: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Tally {
    entries: u64,
    hash: u64,
}

impl Tally {
    fn add(&mut self, key: &[u8], primary_key: &[u8]) {
        self.entries += 1;
        self.hash = self.hash.wrapping_add(BuildHasherDefault::<DefaultHasher>::new().hash_one((key, primary_key)));
    }
}

/// What the documents call for in one index.
#[derive(Debug, Clone, Copy, Default)]
struct Expected {
    tally: Tally,
    unexpired_entries: u64,
}

pub(crate) fn collection(snapshot: &Snapshot, namespace: &str) -> Result<Verification> {
    let collection = snapshot.collection(namespace).ok_or_else(|| Error::no_collection(namespace))?;
    let mut problems = Problems::default();
    let report = examine(snapshot, collection, &mut problems);
    Ok(Verification { problems: problems.into_vec().iter().map(ToString::to_string).collect(), ..report })
}

/// Makes the counts of a [`Verification`], and adds what is wrong to `problems`.
pub(crate) fn examine(snapshot: &Snapshot, collection: &Collection, problems: &mut Problems) -> Verification {
    let (indexes, namespace) = (Vec::from_iter(collection.indexes()), collection.namespace());
    let (mut report, mut expected) = (Verification::default(), vec![Expected::default(); indexes.len()]);
    let outcome = read_documents(snapshot, collection, &indexes, &mut expected, &mut report, problems);
    let documents_are_whole = problems.note(outcome) == Some(true);
    for layer in collection.indexes.iter().flat_map(|index| index.stack.layers()) {
        problems.note(layer.verify());
    }
    for (index, expected) in indexes.into_iter().zip(expected) {
        let name = index.spec.name();
        report.keys_per_index.push((name.into(), expected.unexpired_entries));
        match tally(collection, index) {
            Ok((_, true)) => problems.say(format!("{namespace}: unique index {name} has a key twice")),
            Ok((tally, _)) if documents_are_whole && (tally != expected.tally || tally.entries != index.entries()) => {
                let (held, wanted) = (tally.entries, expected.tally.entries);
                problems.say(format!(
                    "{namespace}: the {held} entries of {name} are not the {wanted} that its documents call for"
                ));
            }
            Ok(_) => {}
            Err(damage) => problems.add(damage),
        }
    }
    report
}

/// Says whether every document could be read.
fn read_documents(
    snapshot: &Snapshot,
    collection: &Collection,
    indexes: &[&Index],
    expected: &mut [Expected],
    report: &mut Verification,
    problems: &mut Problems,
) -> Result<bool> {
    let mut are_whole = true;
    let (all, namespace) = (KeyRange::all(), collection.namespace());
    let mut entries = collection.primary().stack.scan(&all.start, &all.end, Direction::Forward)?;
    let (mut bytes, mut keys, mut own_key, mut stored) = (Vec::new(), Keys::default(), Vec::new(), 0);
    while entries.advance()? {
        let entry = entries.entry();
        stored += 1;
        if let Err(damage) = snapshot.version.read(Address::decode(entry.value), &mut bytes) {
            problems.add(damage);
            are_whole = false;
            continue;
        }
        let document = ebbdb_query::validate(&bytes).map(|_| as_document(&bytes))?;
        let mut complain = |what: &str| problems.say(format!("{namespace}: _id {} {what}", id_of(document)));
        Collection::primary_key(id_of(document), collection.sequence(entry.key), &mut own_key);
        if entry.tombstone || own_key != entry.key {
            complain("is not where its primary key says");
        }
        let is_live = collection.deadline(document) > snapshot.horizon;
        for (index, expected) in indexes.iter().zip(&mut *expected) {
            index.spec.keys(document, &mut keys)?;
            keys.iter().for_each(|key| expected.tally.add(key, entry.key));
            expected.unexpired_entries += if is_live { keys.len() as u64 } else { 0 };
            let mut dates = keys.iter().filter_map(key::as_date).filter(|_| index.lifetime().is_some());
            let is_noted = index.id == collection.primary().id || index.facts.shapes.includes(Shapes::of(&keys));
            if !is_noted || dates.any(|date| date < index.facts.first_date) {
                complain(&format!(
                    "has an array, a type, an order of fields or a date that index {} has not noted",
                    index.spec.name()
                ));
            }
        }
        report.documents += u64::from(is_live);
    }
    if stored != collection.facts.documents {
        problems.say(format!("{namespace} holds {stored} documents, and counts {}", collection.facts.documents));
    }
    Ok(are_whole)
}

/// Adds up an index's entries, and says whether it repeats a key that should be unique.
fn tally(collection: &Collection, index: &Index) -> Result<(Tally, bool)> {
    let (all, is_primary) = (KeyRange::all(), index.id == collection.primary().id);
    let mut entries = index.stack.scan(&all.start, &all.end, Direction::Forward)?;
    let (mut tally, mut previous, mut repeats) = (Tally::default(), Vec::new(), false);
    while entries.advance()? {
        let entry = entries.entry();
        tally.add(entry.key, if is_primary { entry.key } else { entry.value });
        repeats |= index.spec.unique() && previous == entry.key;
        entry.key.clone_into(&mut previous);
    }
    Ok((tally, repeats))
}
