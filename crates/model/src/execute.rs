//! Does an action to the real store. It never looks at the model.

use ebbdb_query::{ValueBuf, key};
use ebbdb_store::{CollectionId, Error, Result, Store, Writer};
use ebbdb_ttl::{Clock, TestClock};

use crate::action::Answer;
use crate::document::Document;
use crate::{Action, Change, Name};

/// Returns the answer to each change, and then to the action itself.
pub(crate) fn execute(store: &Store, clock: &TestClock, action: &Action) -> Result<Vec<Answer>> {
    let mut answers = Vec::new();
    let outcome = match *action {
        Action::Commit(ref changes) | Action::RollBack(ref changes) => store.begin().and_then(|mut writer| {
            for change in changes {
                answers.push(apply(&mut writer, change).or_else(refusal)?);
            }
            if matches!(action, Action::Commit(_)) { writer.commit() } else { Ok(()) }
        }),
        Action::CreateIndexes(name, ref indexes) => {
            let specs: Vec<_> = indexes.iter().map(|&(kind, lifetime)| kind.spec(lifetime)).collect();
            store.create_indexes(name.namespace(), &specs).map(drop)
        }
        Action::DropIndex(name, kind) => store.drop_indexes(name.namespace(), &[kind.name()]),
        Action::SetLifetime(name, kind, seconds) => store.snapshot().and_then(|snapshot| {
            let mut indexes = snapshot.collection(name.namespace()).into_iter().flat_map(|it| it.indexes());
            let (old, new) = (indexes.find(|index| index.spec().name() == kind.name()), kind.spec(Some(seconds)));
            store.modify_index(name.namespace(), old.map_or(&new, |old| old.spec()), &new)
        }),
        Action::Clock(step) => {
            clock.set(clock.now() + step);
            Ok(())
        }
        Action::Pause(paused) => store.set_expiry_paused(paused).map(drop),
        Action::Sweep(limit) => store.sweep(limit).map(drop),
        Action::Upkeep => store.step().map(drop),
        Action::Checkpoint => store.checkpoint(),
        Action::Finish => store.finish_deferred_work(),
        Action::Compact => store.compact(),
    };
    answers.push(outcome.map(|()| Answer::Done).or_else(refusal)?);
    // The model expires documents at once, and the store when someone looks.
    store.snapshot().map(|_| answers)
}

fn refusal(error: Error) -> Result<Answer> {
    match error {
        Error::DuplicateKey(_) => Ok(Answer::Duplicate),
        Error::Query(_) => Ok(Answer::Refused),
        Error::Busy(_) => Ok(Answer::Busy),
        error => Err(error),
    }
}

fn apply(writer: &mut Writer, change: &Change) -> Result<Answer> {
    let id_of = |writer: &Writer, name: Name| writer.collection(name.namespace()).map(|collection| collection.id());
    match *change {
        Change::Insert(name, ref fields) | Change::Put(name, ref fields) => {
            let create = |writer: &mut Writer| writer.create_collection(name.namespace(), name.capped());
            let collection = id_of(writer, name).map_or_else(|| create(writer), Ok)?;
            let document = Document::new(fields, writer.now()).bytes;
            match matches!(change, Change::Put(..)).then(|| find(writer, name, fields.id)).transpose()?.flatten() {
                Some((_, primary_key)) => writer.replace(collection, &primary_key, &document)?,
                None => writer.insert(collection, &document)?,
            }
        }
        Change::Delete(name, id) if let Some((collection, primary_key)) = find(writer, name, id)? => {
            writer.delete(collection, &primary_key)?;
        }
        Change::Drop(name) if let Some(collection) = id_of(writer, name) => writer.drop_collection(collection)?,
        Change::Rename(from, to) if let Some(collection) = id_of(writer, from) => {
            writer.rename_collection(collection, to.namespace())?;
        }
        Change::Retain(retention) => writer.set_retention(retention)?,
        Change::Delete(..) | Change::Drop(_) | Change::Rename(..) => return Ok(Answer::Refused),
    }
    Ok(Answer::Done)
}

/// The primary key of the live document that has this `_id`.
fn find(writer: &mut Writer, name: Name, id: i32) -> Result<Option<(CollectionId, Vec<u8>)>> {
    let (snapshot, key, mut found) = (writer.snapshot()?, key::of(ValueBuf::from(id).as_value()), Vec::new());
    let Some(collection) = snapshot.collection(name.namespace()) else { return Ok(None) };
    let index = collection.indexes().next().expect("every collection has an index on _id");
    let exists = snapshot.get(collection, index, &key, &mut found)?
        && snapshot.primary_key_of(collection, index, &key, &mut found)?;
    Ok(exists.then(|| (collection.id(), found)))
}
