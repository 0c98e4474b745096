//! Checks a closed database: first every checksum, and then that its parts agree with each other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ebbdb_btree::{Direction, Layer};
use ebbdb_disk::Disk;
use ebbdb_pager::{PageFile, PagePointer};
use ebbdb_query::key::KeyRange;
use serde::Serialize;

use super::cautious::CautiousDisk;
use super::remains::Remains;
use super::{Problem, Problems};
use crate::document::Address;
use crate::manifest::Manifest;
use crate::usage::Usage;
use crate::{Collection, Error, Options, Result, Store};

/// What a check found.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CheckReport {
    /// Whether the database can be opened. If not, only its checksums were checked, and the counts are zero.
    pub opens: bool,
    /// How many collections it has.
    pub collections: u64,
    /// How many indexes they have, `_id_` included.
    pub indexes: u64,
    /// How many documents could be read.
    pub documents: u64,
    /// What is wrong, by file and offset. A sound database has none.
    pub problems: Vec<Problem>,
}

/// Checks the database on `disk`, and changes nothing. Damage is in the report; an error means that there was no check.
pub fn check(disk: Arc<dyn Disk>) -> Result<CheckReport> {
    let (cautious, mut problems, mut report) = (CautiousDisk::new(disk), Problems::default(), CheckReport::default());
    let disk: Arc<dyn Disk> = cautious.clone();
    let remains = Remains::find(&disk, &mut problems)?;
    remains.check_checksums(&mut problems);
    let options = Options { read_only: true, expiry_paused: true, ..Options::default() };
    if let Some(store) = problems.note(Store::open(disk, options)) {
        let (snapshot, usage) = (store.snapshot()?, store.shared().usage.lock());
        for collection in snapshot.collections() {
            report.collections += 1;
            report.indexes += collection.indexes().count() as u64;
            report.documents += crate::verify::examine(&snapshot, collection, &mut problems).documents;
            if let Err(damage) = check_live_bytes(collection, &usage, &mut problems) {
                problems.add(damage);
            }
        }
        let owners: BTreeSet<_> = usage.segments.iter().flat_map(|segment| segment.live.keys()).collect();
        if owners.into_iter().any(|&owner| snapshot.version.collection(owner).is_none()) {
            problems.say("a segment counts live bytes for a collection that does not exist".into());
        }
        report.opens = true;
    }
    cautious.report(&mut problems);
    Ok(CheckReport { problems: problems.into_vec(), ..report })
}

/// The quick half of [`check`].
pub(crate) fn check_checksums(disk: &Arc<dyn Disk>) -> Result<Vec<Problem>> {
    let mut problems = Problems::default();
    Remains::find(disk, &mut problems)?.check_checksums(&mut problems);
    Ok(problems.into_vec())
}

impl Remains {
    fn check_checksums(&self, problems: &mut Problems) {
        let mut dictionaries = BTreeSet::new();
        if let Some(manifest) = &self.manifest {
            self.check_pages(manifest, problems);
            dictionaries.extend(manifest.usage.segments.iter().flat_map(|segment| &segment.dictionaries));
        }
        let checkpoint = self.manifest.as_ref().map_or(0, Manifest::position);
        // A dictionary that nothing names may have been torn by a crash, so only those in use are judged.
        self.walk_log(problems, |stretch, _| dictionaries.extend(stretch.dictionaries_named_after(checkpoint)));
        for number in dictionaries {
            if let Some(dictionary) = problems.note(self.files.dictionaries.open(number)) {
                (0..2).for_each(|copy| _ = problems.note(dictionary.check_copy(copy)));
            }
        }
    }

    /// Checks each page of each tree, and that no two of them share a byte. What no tree uses is free.
    fn check_pages(&self, manifest: &Manifest, problems: &mut Problems) {
        let mut files: BTreeMap<u64, (Arc<PageFile>, Vec<PagePointer>)> = BTreeMap::new();
        for stored in manifest.collections.iter().flat_map(|collection| &collection.indexes) {
            let Some(index) = stored.open(&self.files.pager).and_then(|index| problems.note(index)) else { continue };
            for tree in index.stack.layers().iter().filter_map(Layer::tree) {
                let (_, pages) = files.entry(tree.file().reference().number).or_insert((tree.file().clone(), vec![]));
                tree.visit_pages(|page| pages.extend(problems.note(page)));
            }
        }
        for (file, mut pages) in files.into_values() {
            pages.sort_by_key(|page| page.offset);
            for [_, page] in pages.array_windows().filter(|[a, b]| a.offset + u64::from(a.len) > b.offset) {
                problems.add(file.corrupt(page.offset, "a page is used twice"));
            }
        }
    }
}

/// A count that is too low would let the cleaner remove a segment that holds live documents.
fn check_live_bytes(collection: &Collection, usage: &Usage, problems: &mut Problems) -> Result<()> {
    let (all, mut live) = (KeyRange::all(), vec![0; usage.segments.len()]);
    let mut entries = collection.primary().stack.scan(&all.start, &all.end, Direction::Forward)?;
    while entries.advance()? {
        for span in Address::decode(entries.entry().value).spans() {
            // An address outside every segment has been reported as an unreadable document.
            if let Some(place) = usage.segments.partition_point(|it| it.start <= span.position).checked_sub(1) {
                live[place] += u64::from(span.len);
            }
        }
    }
    for (segment, held) in usage.segments.iter().zip(live) {
        let (counted, namespace) = (segment.live.get(&collection.id).copied().unwrap_or(0), collection.namespace());
        if counted != held {
            let what = format!("it holds {held} live bytes of {namespace}, and is counted as holding {counted}");
            problems.add(Error::corrupt(ebbdb_wal::SEGMENT_FILES.name(segment.number), 0, what));
        }
    }
    Ok(())
}
