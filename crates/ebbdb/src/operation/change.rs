//! Writes that find their documents by a query: updates, upserts and deletes.

use bson::{Bson, RawDocument};
use ebbdb_query::{FieldSet, Filter, Projection, Scope, TimeLimit, Update, fail, key};

use super::change_many::Unfinished;
use super::storable::storable;
use super::write::{Batch, Buffers, WriteOptions, id_of};
use super::{Query, ReturnDocument, as_document};
use crate::encoding::Encoded;
use crate::plan;
use crate::{ErrorKind, Result};

/// An update or a delete.
#[derive(Clone, Debug)]
pub(crate) struct Modification<'a> {
    pub query: Query<'a>,
    pub change: Change<'a>,
    pub array_filters: Option<Encoded<'a>>,
    pub upsert: bool,
    /// Whether it is for all matches, or only the first.
    pub multi: bool,
    pub returning: Option<ReturnDocument>,
}

#[derive(Clone, Debug)]
pub(crate) enum Change<'a> {
    /// Operators, a replacement or a pipeline.
    Update(Encoded<'a>),
    Delete,
}

impl<'a> Modification<'a> {
    /// Changes the first match, and does nothing more.
    #[inline]
    pub fn new(query: Query<'a>, change: Change<'a>) -> Self {
        Self { query, change, array_filters: None, upsert: false, multi: false, returning: None }
    }

    /// `None` is a delete.
    fn parse_update(&self, scope: &Scope) -> Result<Option<Update<'_>>> {
        let Change::Update(spec) = &self.change else { return Ok(None) };
        let update = Update::parse(spec.value(), self.array_filters.as_ref().map(Encoded::value), scope)?;
        if self.multi && self.query.sort.is_some() {
            fail!(FailedToParse, "a sort chooses one document, so an update of many can't have one");
        }
        if self.multi && update.is_replacement() {
            fail!(FailedToParse, "a replacement is for one document; to change many, use operators such as $set");
        }
        Ok(Some(update))
    }
}

impl<'a> AsMut<Query<'a>> for Modification<'a> {
    fn as_mut(&mut self) -> &mut Query<'a> {
        &mut self.query
    }
}

/// What one write did.
#[derive(Default)]
pub(super) struct Outcome {
    pub matched: u64,
    pub modified: u64,
    pub deleted: u64,
    pub upserted_id: Option<Bson>,
    pub returned: Option<Vec<u8>>,
}

impl Outcome {
    fn count(&mut self, step: Step) {
        self.matched += u64::from(matches!(step, Step::Keep | Step::Replace(_)));
        self.modified += u64::from(matches!(step, Step::Replace(_)));
        self.deleted += u64::from(matches!(step, Step::Delete));
    }
}

/// What is to be done about one document.
#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Keep,
    Replace(&'a RawDocument),
    Delete,
    Insert(&'a RawDocument),
}

/// Room for an updated document, and for its storable form.
type Scratch<'b> = (&'b mut Vec<u8>, &'b mut Vec<u8>);

/// A parsed modification, without its query.
pub(super) struct Edit<'w> {
    update: Option<Update<'w>>,
    /// Those with which documents are read, if not all. Each write must be told them.
    pub fields: Option<FieldSet>,
    now: i64,
    options: WriteOptions,
}

impl Edit<'_> {
    pub fn on_match<'b>(
        &self,
        found: &RawDocument,
        filter: &Filter,
        (updated, stored): Scratch<'b>,
    ) -> Result<Step<'b>> {
        let Some(update) = &self.update else { return Ok(Step::Delete) };
        if !update.apply(found, filter, updated)? {
            return Ok(Step::Keep);
        }
        Ok(Step::Replace(match as_document(updated) {
            replacement if update.is_replacement() => storable(replacement, self.now, self.options.timestamps, stored)?,
            updated => updated,
        }))
    }

    /// A delete or a replacement needs nothing from the old document, so it is the way to be rid of a damaged one.
    fn on_damage<'b>(&self, filter: &Filter, scratch: Scratch<'b>) -> Result<Option<Step<'b>>> {
        Ok(match &self.update {
            None => Some(Step::Delete),
            Some(update) if update.is_replacement() => Some(Step::Replace(self.new_document(filter, scratch)?)),
            Some(_) => None,
        })
    }

    /// What the update makes of the filter alone.
    fn new_document<'b>(&self, filter: &Filter, (updated, stored): Scratch<'b>) -> Result<&'b RawDocument> {
        self.update.as_ref().expect("a delete makes no document").upsert(filter, updated)?;
        storable(as_document(updated), self.now, self.options.timestamps, stored)
    }
}

impl Batch<'_, '_> {
    /// Applies a modification. If the batch is full before the end, `unfinished` takes the place of the outcome.
    pub(super) fn modify<'w>(
        &mut self,
        modification: &'w Modification<'w>,
        buffers: &mut Buffers,
        unfinished: &mut Option<Box<Unfinished<'w>>>,
    ) -> Result<Outcome> {
        let (query, now) = (&modification.query, self.writer.now());
        let _limit = TimeLimit::until(query.deadline);
        let scope = query.scope(now)?;
        let mut parsed = query.parse(&scope, self.store)?;
        let update = modification.parse_update(&scope)?;
        let projection = query.parse_projection(&parsed.filter, &scope)?;
        let fields = plan::fields_read(self.writer.collection(self.namespace.as_str()), &parsed, || {
            let changed = update.as_ref().map(Update::fields).unwrap_or_default();
            let returned = projection.as_ref().map_or(FieldSet::ALL, Projection::fields);
            if modification.returning.is_some() { returned.union(changed) } else { changed }
        });
        let edit = Edit { update, fields, now, options: self.options };
        let Buffers { key, found, updated, stored } = buffers;
        let scratch = (&mut *updated, &mut *stored);
        let decide = |found: Option<&RawDocument>, filter: &Filter| -> Result<_> {
            let step = match found {
                Some(found) => edit.on_match(found, filter, scratch)?,
                None if modification.upsert => Step::Insert(edit.new_document(filter, scratch)?),
                None => return Ok(None),
            };
            Ok(Some((step, returned(modification.returning, projection.as_ref(), found, step)?)))
        };

        key.clear();
        let decision = if let Some(id) = query.only_id() {
            key::push(key, id);
            let is_found =
                self.collection().map_or(Ok(false), |id| self.writer.find_by_id(id, key, edit.fields.as_ref(), found));
            match is_found.map_err(crate::Error::from) {
                Ok(is_found) => decide(is_found.then(|| as_document(found)), &parsed.filter)?,
                Err(error) if error.kind() == ErrorKind::Corrupt && modification.returning.is_none() => {
                    Some((edit.on_damage(&parsed.filter, (updated, stored))?.ok_or(error)?, None))
                }
                Err(error) => return Err(error),
            }
        } else {
            parsed.limit = (!modification.multi).then_some(1);
            let (mut snapshot, namespace) = (self.writer.snapshot()?, self.namespace.as_str());
            snapshot.narrow_to(edit.fields.as_ref());
            // An upsert must know that nothing matches at the moment when it inserts.
            let is_long =
                modification.multi && !modification.upsert && plan::searches_long(&snapshot, namespace, &parsed)?;
            let mut rows = plan::find(&snapshot, namespace, parsed)?;
            drop(snapshot);
            if !is_long && !rows.advance()? {
                decide(None, rows.filter())?
            } else if modification.multi {
                let collection = self.collection().expect("it holds a match");
                let all = Unfinished::new(rows, edit, collection);
                if is_long {
                    *unfinished = Some(Box::new(all));
                    return Ok(Outcome::default());
                }
                return all.start(self, buffers, unfinished);
            } else {
                key.extend_from_slice(rows.primary_key());
                decide(Some(rows.document()), rows.filter())?
            }
        };
        let Some((step, returned)) = decision else { return Ok(Outcome::default()) };
        let mut outcome = Outcome { returned, ..Outcome::default() };
        self.take(step, key, &edit, &mut outcome)?;
        Ok(outcome)
    }

    pub(super) fn take(&mut self, step: Step, primary_key: &[u8], edit: &Edit, outcome: &mut Outcome) -> Result<()> {
        let collection = self.collection();
        let collection = || collection.expect("it holds a match");
        match step {
            Step::Keep => {}
            Step::Replace(document) => self.writer.update(collection(), primary_key, edit.fields.as_ref(), document)?,
            Step::Delete => self.writer.delete(collection(), primary_key)?,
            Step::Insert(document) => {
                self.insert(document)?;
                outcome.upserted_id = Some(id_of(document)?);
            }
        }
        outcome.count(step);
        Ok(())
    }
}

/// The document to return. It is made before the write, so that a projection which fails changes nothing.
fn returned(
    which: Option<ReturnDocument>,
    projection: Option<&Projection>,
    found: Option<&RawDocument>,
    step: Step,
) -> Result<Option<Vec<u8>>> {
    let document = match (which, step) {
        (None, _) => None,
        (Some(ReturnDocument::After), Step::Replace(document) | Step::Insert(document)) => Some(document),
        (Some(_), _) => found,
    };
    let Some(document) = document else { return Ok(None) };
    let mut bytes = Vec::with_capacity(document.as_bytes().len());
    match projection {
        Some(projection) => projection.apply(document, &mut bytes)?,
        None => bytes.extend_from_slice(document.as_bytes()),
    }
    Ok(Some(bytes))
}
