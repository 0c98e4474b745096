//! What can be found of a database when any of its files may be damaged or missing.

use std::collections::BTreeSet;
use std::range::Range;
use std::sync::Arc;

use ebbdb_disk::{Access, Disk, Lock};
use ebbdb_pager::format::second_copy_offset;
use ebbdb_pager::{META_FILE, ManifestPointer, MetaFile, PAGE_FILE_HEADER_BYTES, PAGE_FILES};
use ebbdb_wal::{Frame, Piece, Position, SEGMENT_FILES, Segment, Segments, Survey};

use super::Problems;
use crate::manifest::Manifest;
use crate::shared::Files;
use crate::usage::SegmentUsage;
use crate::{Error, Result};

/// A stretch of the log.
pub(super) enum Stretch<'a> {
    Commit(&'a Segment, Frame<'a>),
    /// Frames that fail their checksums. Some of their records may be whole.
    Damaged(&'a Segment, Range<Position>),
    /// Commits up to here are absent: their segments were retired, lost or cut short.
    Gap(Position),
}

pub(super) struct FoundSegment {
    pub segment: Arc<Segment>,
    /// The log is known to have been synced up to here.
    pub synced: Position,
    /// A later segment is in use, so this one had a seal.
    is_superseded: bool,
    is_cut_short: bool,
}

pub(super) struct Remains {
    pub files: Files,
    pub listing: Vec<String>,
    pub manifest: Option<Manifest>,
    /// In order. If there is a manifest, those that it retired are left out.
    pub segments: Vec<FoundSegment>,
    /// The log ends at the checkpoint.
    was_closed: bool,
    _lock: Lock,
}

/// Tells damage, which goes on the list, from a folder that this release must not judge.
fn tolerate<T>(outcome: ebbdb_disk::Result<T>, problems: &mut Problems) -> Result<Option<T>> {
    use ebbdb_disk::Error::{Io, Version};
    match outcome {
        Err(error @ (Version { .. } | Io { action: "open", .. })) => Err(error.into()),
        outcome => Ok(problems.note(outcome)),
    }
}

impl Remains {
    pub fn find(disk: &Arc<dyn Disk>, problems: &mut Problems) -> Result<Self> {
        let (_lock, listing) = (disk.lock(Access::Read)?, disk.list()?);
        let numbers = || listing.iter().filter_map(|name| SEGMENT_FILES.number(name));
        if numbers().next().is_none() && !listing.iter().any(|name| name == META_FILE) {
            return Err(Error::Format(format!("{} holds no ebbdb database", disk.path().display())));
        }
        let meta_file = tolerate(MetaFile::open(&**disk, Access::Read), problems)?;
        if let Some(damage) = meta_file.as_ref().and_then(MetaFile::damage) {
            problems.add(damage.clone());
        }
        let meta = meta_file.map(|file| file.meta());
        let id_in_log = || numbers().rev().find_map(|number| Segments::database_id_in(&**disk, number));
        let files = Files::new(disk, meta.map(|meta| meta.database_id).or_else(id_in_log).unwrap_or(0), &listing);
        let manifest = match meta {
            Some(meta) => meta.manifest.and_then(|pointer| read_manifest(&**disk, pointer, problems)),
            None => listing.iter().rev().find_map(|name| recognise_manifest(&**disk, name)),
        };
        let was_closed = meta.is_some_and(|meta| meta.closed) && manifest.is_some();
        let listed = manifest.as_ref().map_or(&[][..], |manifest| &manifest.usage.segments);
        let segments = find_segments(&files.segments, listed, numbers(), problems)?;
        Ok(Self { files, listing, manifest, segments, was_closed, _lock })
    }

    /// Passes all of the log to `visit`, in order.
    pub fn walk_log(&self, problems: &mut Problems, mut visit: impl FnMut(Stretch, &mut Problems)) {
        let (mut end, mut goes_on) = (0, true);
        for FoundSegment { segment, synced, is_superseded, is_cut_short } in &self.segments {
            if segment.start() > end {
                visit(Stretch::Gap(segment.start()), problems);
            }
            let mut survey = Survey::new(segment, *synced);
            for piece in &mut survey {
                match piece {
                    Piece::Commit(frame) => visit(Stretch::Commit(segment, frame), problems),
                    Piece::Damaged(range) => {
                        let what = format!("{} bytes of commits fail their checksums", range.end - range.start);
                        problems.add(segment.corrupt(range.start, what));
                        visit(Stretch::Damaged(segment, range), problems);
                    }
                }
            }
            if *is_superseded && !survey.is_sealed() {
                problems.add(segment.corrupt(survey.position(), "the seal that ends the segment is damaged"));
            }
            (end, goes_on) = (survey.position(), survey.is_sealed() || *is_superseded || *is_cut_short);
        }
        let checkpoint = self.manifest.as_ref().and_then(|manifest| manifest.usage.segments.last());
        let last = self.segments.last().map(|last| last.segment.number());
        if goes_on || checkpoint.is_some_and(|checkpoint| Some(checkpoint.number) > last) {
            let known_end = checkpoint.filter(|_| self.was_closed).map(|checkpoint| checkpoint.end);
            visit(Stretch::Gap(known_end.unwrap_or(Position::MAX)), problems);
        }
    }
}

fn content(disk: &dyn Disk, name: &str) -> ebbdb_disk::Result<ebbdb_disk::Map> {
    disk.open(name, Access::Read)?.map()
}

/// Checks both copies, and reads the first that is whole. The file's size is not held against it.
fn read_manifest(disk: &dyn Disk, pointer: ManifestPointer, problems: &mut Problems) -> Option<Manifest> {
    let name = PAGE_FILES.name(pointer.file.number);
    let map = problems.note(content(disk, &name))?;
    let copies = pointer.copies.map(|copy| {
        let bytes = map.get(copy.offset, copy.len as usize);
        let whole = bytes.filter(|bytes| ebbdb_pager::format::checksum(copy.offset, bytes) == copy.checksum);
        let damage = || Error::corrupt(disk.path().join(&name), copy.offset, "a copy of the manifest is damaged");
        problems.note(whole.and_then(Manifest::decode).ok_or_else(damage))
    });
    copies.into_iter().flatten().next()
}

/// Without the meta slots, a manifest is known by its shape: a page file that holds one page twice.
fn recognise_manifest(disk: &dyn Disk, name: &str) -> Option<Manifest> {
    let map = PAGE_FILES.number(name).and_then(|_| content(disk, name).ok())?;
    let (first, second) = map.get(0, map.size() as usize)?.split_at(second_copy_offset(map.size()) as usize);
    first.get(PAGE_FILE_HEADER_BYTES..)?.starts_with(second).then(|| Manifest::decode(second))?
}

/// Opens the segments that the checkpoint lists, and those of `present` that came after it.
fn find_segments(
    segments: &Segments,
    listed: &[SegmentUsage],
    present: impl Iterator<Item = u64>,
    problems: &mut Problems,
) -> Result<Vec<FoundSegment>> {
    let last_listed = listed.last().map_or(0, |last| last.number);
    let numbers: BTreeSet<_> =
        listed.iter().map(|it| it.number).chain(present.filter(|&it| it > last_listed)).collect();
    let mut found: Vec<FoundSegment> = Vec::new();
    for number in numbers {
        let usage = listed.iter().find(|usage| usage.number == number);
        let predecessor = found.last().filter(|last| last.segment.number() + 1 == number);
        let opened = segments.open(number);
        let is_cut_short = matches!(opened, Err(ebbdb_disk::Error::Corrupt { offset: 1.., .. }));
        let segment = tolerate(opened, problems)?.or_else(|| {
            let after_predecessor = || {
                let mut survey = predecessor.map(|it| Survey::new(&it.segment, it.synced))?;
                survey.by_ref().for_each(drop);
                Some(survey.position())
            };
            let start = usage.map(|usage| usage.start).or_else(after_predecessor).or((number == 1).then_some(0))?;
            segments.open_unchecked(number, start).ok().map(Arc::new)
        });
        // A crash can leave a new segment that the log never entered. It has no frames.
        let is_in_use =
            usage.is_some() || segment.as_ref().is_none_or(|it| it.find_frames(it.start()).next().is_some());
        if let Some(last) = found.last_mut().filter(|_| is_in_use) {
            last.is_superseded = true;
            if let Some(successor) = segment.as_ref().filter(|_| last.segment.number() + 1 == number) {
                last.synced = successor.start();
            }
        }
        if let Some(segment) = segment.filter(|it| found.last().is_none_or(|last| last.segment.start() <= it.start())) {
            let synced = usage.map_or(segment.start(), |usage| usage.end);
            found.push(FoundSegment { segment, synced, is_superseded: false, is_cut_short });
        }
    }
    Ok(found)
}
