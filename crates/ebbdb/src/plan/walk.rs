//! A pass over some keys of one index, or over the collection, that stops at each match.

use std::sync::Arc;

use bson::RawDocument;
use ebbdb_query::key::KeyRange;
use ebbdb_query::{Condition, Cover, FieldSet, IndexSpec, KeySet, Keys, Kind, Value};
use ebbdb_store::{Collection, Direction, Index, Scan, Snapshot};

use super::Timer;
use super::scouts::Scouts;
use super::seen::Seen;
use crate::Result;
use crate::operation::as_document;

/// After passing this many keys in a row, a walk seeks past those that are bound to follow.
const PATIENCE: u32 = 32;

/// What a walk has done, for `explain`.
#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    pub entries: u64,
    pub documents: u64,
    pub matches: u64,
}

impl std::ops::AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        self.entries += other.entries;
        self.documents += other.documents;
        self.matches += other.matches;
    }
}

/// What each document must satisfy. The walks of an `$or` share the conditions that they have in common.
pub(super) type Residual = Vec<Arc<Condition>>;

pub(super) struct Walk {
    pub scan: Scan,
    /// `None` for the collection.
    index: Option<IndexSpec>,
    keys: KeySet,
    reverse: bool,
    /// How many of the ranges it has finished.
    finished: usize,
    /// Where its last leap ended. Each must go further, or keys that are out of order could lead in a circle.
    leapt_to: Option<Vec<u8>>,
    residual: Residual,
    /// Where documents are long, the fields that the residual reads. The others are unpacked only for a match.
    tested: Option<FieldSet>,
    document: Vec<u8>,
    /// The documents met so far, if one can come again.
    pub met: Option<Seen>,
    pub alike: Option<Alike>,
    pub cover: Option<Covering>,
    /// Whether `document` was made from the key.
    is_covered: bool,
    pub scouts: Option<Box<Scouts>>,
    pub leg: usize,
    pub work: Work,
}

/// A short cut for matches whose keys are the same up to some field.
pub(super) struct Alike {
    pub field: usize,
    /// Whether those after the first are left out. If not, the first one's document stands for theirs.
    pub are_left_out: bool,
    /// That part of the last match's key, or nothing.
    pub start: Vec<u8>,
}

/// A short cut for a walk with no residual: its documents are made from their keys, where those tell enough.
pub(super) struct Covering {
    pub cover: Cover,
    /// Whether a document that the sort keeps must still be read.
    pub is_for_sort_only: bool,
}

impl Walk {
    /// `None` if there are no ranges.
    pub fn new(
        snapshot: &Snapshot,
        collection: &Collection,
        index: Option<&Index>,
        keys: KeySet,
        reverse: bool,
        residual: Residual,
    ) -> Result<Option<Self>> {
        let Some(first) = (if reverse { keys.ranges.last() } else { keys.ranges.first() }) else { return Ok(None) };
        let direction = if reverse { Direction::Backward } else { Direction::Forward };
        let tested = (collection.has_long_documents() && !residual.is_empty()).then(|| {
            let mut fields = FieldSet::default();
            residual.iter().for_each(|condition| fields.add_condition(condition));
            fields
        });
        Ok(Some(Self {
            tested: tested.filter(|fields| !fields.is_all()),
            scan: snapshot.scan(collection, index, first, direction)?,
            index: index.map(|index| index.spec().clone()),
            keys,
            reverse,
            finished: 0,
            leapt_to: None,
            residual,
            document: Vec::new(),
            met: None,
            alike: None,
            cover: None,
            is_covered: false,
            scouts: None,
            leg: 0,
            work: Work::default(),
        }))
    }

    /// Moves to the next match. Unless `load` is set, [`document`](Self::document) may be stale.
    #[inline]
    pub fn advance(&mut self, load: bool, timer: &mut Timer) -> Result<bool> {
        let mut passed = 0;
        loop {
            timer.step()?;
            if let Some(scouts) = &mut self.scouts
                && scouts.take_over(&self.scan, self.work)?
            {
                return scouts.advance(&self.residual, &mut self.document, &mut self.work, timer);
            }
            if !self.scan.advance()? {
                self.finished += 1;
                let Some(position) = self.position() else { return Ok(false) };
                self.scan.seek(&self.keys.ranges[position])?;
                continue;
            }
            self.work.entries += 1;
            let key = self.scan.key();
            let alike = self.alike.as_ref().filter(|alike| !alike.start.is_empty() && key.starts_with(&alike.start));
            let (is_alike, left_out) = (alike.is_some(), alike.filter(|alike| alike.are_left_out));
            let passes = if left_out.is_some() { Ok(false) } else { self.keys.sieve.passes(key) };
            let Ok(passes) = passes else {
                // A pattern that gave up on a key is an error only if its document would otherwise match.
                if self.scan.load(&mut self.document)? && self.accepts(&self.document)? {
                    passes?;
                }
                continue;
            };
            if !passes {
                passed += 1;
                if passed % PATIENCE == 0 {
                    let useless = left_out.map(|alike| KeyRange::prefix(&alike.start));
                    useless.or_else(|| self.keys.sieve.refused_around(key)).map_or(Ok(()), |keys| self.leap(keys))?;
                }
            } else if self.is_at_match(load && !is_alike)? {
                if !is_alike && let Some((alike, index)) = self.alike.as_mut().zip(self.index.as_ref()) {
                    index.key_through(self.scan.key(), alike.field).unwrap_or_default().clone_into(&mut alike.start);
                }
                self.work.matches += 1;
                return Ok(true);
            }
        }
    }

    /// That of the range which it is in.
    fn position(&self) -> Option<usize> {
        let from_end = self.keys.ranges.len().checked_sub(self.finished + 1)?;
        Some(if self.reverse { from_end } else { self.finished })
    }

    /// Goes on after `useless`, which holds the current key.
    #[cold]
    fn leap(&mut self, useless: KeyRange) -> Result<()> {
        let KeyRange { start, end } = self.keys.ranges[self.position().expect("it is at an entry")].clone();
        let rest = match self.reverse {
            true => KeyRange { end: useless.start.max(start.clone()), start },
            false => KeyRange { start: useless.end.min(end.clone()), end },
        };
        let target = if self.reverse { &rest.end } else { &rest.start };
        if self.leapt_to.as_ref().is_some_and(|last| if self.reverse { target >= last } else { target <= last }) {
            return Ok(());
        }
        self.leapt_to = Some(target.clone());
        Ok(self.scan.seek(&rest)?)
    }

    #[inline]
    fn is_at_match(&mut self, load: bool) -> Result<bool> {
        let is_new = self.met.as_mut().map_or(Some(true), |met| met.insert(self.scan.primary_key()));
        let read_key = |covering: &Covering| load && covering.cover.read(self.scan.key(), &mut self.document);
        self.is_covered = is_new == Some(true) && self.cover.as_ref().is_some_and(read_key);
        match is_new {
            Some(false) => return Ok(false),
            Some(true) if self.is_covered || !load && self.residual.is_empty() => {
                return Ok(self.scan.is_live(&mut self.document)?);
            }
            _ => {}
        }
        if !self.scan.load_only(self.tested.as_ref(), &mut self.document)? {
            return Ok(false);
        }
        self.work.documents += 1;
        if is_new.is_none() && self.first_key(&self.document)?.as_deref() != Some(self.scan.key()) {
            return Ok(false);
        }
        Ok(self.accepts(&self.document)? && (!load || self.tested.is_none() || self.scan.load(&mut self.document)?))
    }

    #[inline]
    fn accepts(&self, document: &[u8]) -> Result<bool> {
        for condition in &self.residual {
            if !condition.matches(Value::new(Kind::Document, document))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Where it meets `document` first, if at all. This tells a repeat with no memory of what was met.
    #[cold]
    fn first_key(&self, document: &[u8]) -> Result<Option<Vec<u8>>> {
        let (mut keys, mut first) = (Keys::default(), None);
        self.index.as_ref().expect("only walks of indexes repeat").keys(as_document(document), &mut keys)?;
        for key in keys.iter() {
            if (self.reverse || first.is_none()) && self.keys.contains(key)? {
                first = Some(key);
            }
        }
        Ok(first.map(Vec::from))
    }

    /// Whether `document` is among its matches.
    pub fn gives(&self, document: &RawDocument) -> Result<bool> {
        Ok(self.first_key(document.as_bytes())?.is_some() && self.accepts(document.as_bytes())?)
    }

    /// Makes [`document`](Self::document) current, after an advance that did not load it.
    pub fn load(&mut self) -> Result<()> {
        Ok(self.scan.load(&mut self.document).map(drop)?)
    }

    pub fn complete(&mut self) -> Result<()> {
        if self.is_covered && self.cover.as_ref().is_some_and(|covering| covering.is_for_sort_only) {
            self.work.documents += 1;
            self.load()?;
        }
        Ok(())
    }

    #[inline]
    pub fn document(&self) -> &RawDocument {
        as_document(&self.document)
    }

    #[inline]
    pub fn primary_key(&self) -> &[u8] {
        self.scouts.as_ref().and_then(|scouts| scouts.primary_key()).unwrap_or_else(|| self.scan.primary_key())
    }
}
