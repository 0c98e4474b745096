//! Reads everything in a snapshot, and holds it against a state.

use std::fmt;

use ebbdb_query::key::{self, KeyRange};
use ebbdb_query::{ValueBuf, field};
use ebbdb_store::{Collection as Stored, Direction, Index, Snapshot, Store};
use ebbdb_ttl::Millis;

use crate::document::label;
use crate::state::{Collection, State};
use crate::{IndexKind, Result, Violation, ensure};

/// A live document, and its primary key.
struct Row {
    primary_key: Vec<u8>,
    bytes: Vec<u8>,
}

/// The documents of a snapshot.
pub(crate) struct Contents {
    snapshot: Snapshot,
    /// For each collection, in order of name.
    rows: Vec<Vec<Row>>,
}

impl Contents {
    pub fn read(snapshot: Snapshot) -> ebbdb_store::Result<Self> {
        let read_rows = |collection| {
            let (mut scan, mut rows) = (snapshot.scan(collection, None, &KeyRange::all(), Direction::Forward)?, vec![]);
            while scan.advance()? {
                let mut bytes = Vec::new();
                if scan.load(&mut bytes)? {
                    rows.push(Row { primary_key: scan.primary_key().into(), bytes });
                }
            }
            Ok(rows)
        };
        let rows = snapshot.collections().map(read_rows).collect::<ebbdb_store::Result<_>>()?;
        Ok(Self { snapshot, rows })
    }

    /// Whether it has the definitions of `state`, and the documents that outlive `horizon`.
    pub fn shows(&self, state: &State, horizon: Millis) -> bool {
        let mut pairs = self.snapshot.collections().zip(&self.rows).zip(&state.collections);
        self.rows.len() == state.collections.len()
            && pairs.all(|((stored, rows), (name, collection))| {
                let indexes = collection.indexes.iter().map(|&(kind, lifetime)| (kind.name(), lifetime));
                let live = collection.documents.iter().filter(|document| !collection.is_gone(document, horizon));
                (stored.namespace(), stored.capped()) == (name.namespace(), collection.capped)
                    && definitions(stored).eq(indexes)
                    && rows.iter().map(|row| &row.bytes[..]).eq(live.map(|document| document.bytes.as_bytes()))
            })
    }

    /// Fails unless it shows one of `states`, with every index right.
    pub fn expect<'a>(
        &self,
        states: impl DoubleEndedIterator<Item = &'a State> + Clone,
        horizon: Millis,
    ) -> Result<()> {
        let Some(mut state) = states.clone().rfind(|state| self.shows(state, horizon)).cloned() else {
            let states = states.map(|state| format!("\n  expected {:?}", state.collections));
            return Err(Violation(format!("the contents are wrong\n  found    {self:?}{}", String::from_iter(states))));
        };
        state.expire(horizon);
        for ((stored, rows), collection) in self.snapshot.collections().zip(&self.rows).zip(state.collections.values())
        {
            let count = self.snapshot.count(stored)?;
            ensure!(count == rows.len() as u64, "{} counts {count} documents of {}", stored.namespace(), rows.len());
            let kinds = [None].into_iter().chain(collection.indexes.iter().map(|&(kind, _)| Some(kind)));
            for (index, kind) in stored.indexes().zip(kinds) {
                let checked = self.check_index(stored, index, kind, collection, rows);
                checked.map_err(|it| it.during(format_args!("{} of {}", index.spec().name(), stored.namespace())))?;
            }
        }
        Ok(())
    }

    /// With no `kind`, it is the index on `_id`.
    fn check_index(
        &self,
        stored: &Stored,
        index: &Index,
        kind: Option<IndexKind>,
        collection: &Collection,
        rows: &[Row],
    ) -> Result<()> {
        let mut expected = Vec::new();
        for (row, document) in collection.documents.iter().enumerate() {
            let keys = kind.map_or_else(|| vec![[document.fields.id.into(), 0]], |kind| kind.keys(&document.fields));
            expected.extend(keys.into_iter().map(|key| (key, row)));
        }
        expected.sort_unstable();

        // Both directions get their turn, as the number of documents changes.
        let direction = if rows.len().is_multiple_of(2) { Direction::Forward } else { Direction::Backward };
        let (mut scan, mut found) = (self.snapshot.scan(stored, Some(index), &KeyRange::all(), direction)?, Vec::new());
        while scan.advance()? {
            match rows.binary_search_by(|row| row.primary_key[..].cmp(scan.primary_key())) {
                Ok(row) => found.push(row),
                Err(_) => {
                    ensure!(self.snapshot.has_expired(stored), "an entry has no document");
                }
            }
        }
        if direction == Direction::Backward {
            found.reverse();
        }
        ensure!(found.iter().eq(expected.iter().map(|(_, row)| row)), "it has rows {found:?}, not {expected:?}");
        if !self.snapshot.has_expired(stored) {
            let counted = (index.entries(), self.snapshot.entries_in(stored, index, &KeyRange::all())?);
            ensure!(counted == (found.len() as u64, found.len() as u64), "it counts {counted:?} of {}", found.len());
        }

        let mut bytes = Vec::new();
        for &([number, _], row) in &expected {
            let key = match kind {
                None | Some(IndexKind::Code | IndexKind::UniqueTags) => key::of(ValueBuf::from(number).as_value()),
                Some(IndexKind::Marker) if let Some(marker) = field(&collection.documents[row].bytes, "marker") => {
                    key::of(marker)
                }
                Some(_) => break,
            };
            let is_found = self.snapshot.get(stored, index, &key, &mut bytes)? && bytes == rows[row].bytes;
            ensure!(is_found, "a lookup misses {}", label(&rows[row].bytes));
        }
        Ok(())
    }
}

/// The names and lifetimes of the indexes but `_id_`.
fn definitions(collection: &Stored) -> impl Iterator<Item = (&str, Option<i32>)> {
    let specs = collection.indexes().skip(1).map(Index::spec);
    specs.map(|spec| (spec.name(), spec.lifetime_millis().map(|millis| (millis / 1000) as i32)))
}

impl fmt::Debug for Contents {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for (collection, rows) in self.snapshot.collections().zip(&self.rows) {
            let (indexes, labels) = (Vec::from_iter(definitions(collection)), rows.iter().map(|row| label(&row.bytes)));
            write!(formatter, "{} {indexes:?} [{}] ", collection.namespace(), Vec::from_iter(labels).join(", "))?;
        }
        Ok(())
    }
}

/// Has the engine check itself, which also covers the documents that have expired and are still stored.
pub(crate) fn verify(store: &Store) -> Result<()> {
    for collection in store.snapshot()?.collections() {
        let problems = store.verify(collection.namespace())?.problems;
        ensure!(problems.is_empty(), "the engine's own check found {problems:?}");
    }
    Ok(())
}
