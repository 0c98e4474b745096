//! What a database holds, as plain lists. An expired document is simply not there.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use ebbdb_store::{Capped, ChangeKind, Reason, Retention};
use ebbdb_ttl::Millis;

use crate::action::Answer;
use crate::document::Document;
use crate::{Change, Fields, IndexKind, Name};

#[derive(Debug, Clone, Default)]
pub(crate) struct Collection {
    pub capped: Option<Capped>,
    pub indexes: Vec<(IndexKind, Option<i32>)>,
    /// In natural order.
    pub documents: Vec<Arc<Document>>,
}

impl Collection {
    pub fn is_gone(&self, document: &Document, horizon: Millis) -> bool {
        let deadline = |&(kind, lifetime): &(IndexKind, Option<i32>)| {
            Some(kind.date(&document.fields)? + 1000 * Millis::from(lifetime?))
        };
        self.indexes.iter().filter_map(deadline).any(|deadline| deadline <= horizon)
    }

    fn position(&self, id: i32) -> Option<usize> {
        self.documents.iter().position(|document| document.fields.id == id)
    }

    /// Whether another document has one of the unique keys of `fields`.
    fn collides(&self, fields: &Fields) -> bool {
        self.indexes.iter().filter(|(kind, _)| kind.is_unique()).any(|(kind, _)| {
            let (keys, others) = (kind.keys(fields), self.documents.iter().filter(|it| it.fields.id != fields.id));
            !keys.is_empty() && others.flat_map(|other| kind.keys(&other.fields)).any(|key| keys.contains(&key))
        })
    }

    fn has_duplicates(&self, kind: IndexKind) -> bool {
        let mut seen = BTreeSet::new();
        kind.is_unique() && self.documents.iter().flat_map(|it| kind.keys(&it.fields)).any(|key| !seen.insert(key))
    }

    fn must_evict_for(&self, document: &Document) -> bool {
        self.capped.is_some_and(|Capped { max_bytes, max_documents }| {
            let bytes = self.documents.iter().map(Arc::as_ref).chain([document]).map(|it| it.bytes.as_bytes().len());
            let count = self.documents.len() as u64;
            count > 0 && (max_documents.is_some_and(|max| count >= max) || bytes.sum::<usize>() as u64 > max_bytes)
        })
    }
}

/// What the change feed should show. Deletes by expiry are left out, since the engine chooses their moment.
#[derive(Debug, Clone)]
pub(crate) struct Event {
    pub name: Name,
    pub kind: ChangeKind,
    pub document: Option<Arc<Document>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct State {
    pub collections: BTreeMap<Name, Arc<Collection>>,
    pub retention: Option<Retention>,
    pub unread: VecDeque<Event>,
    /// Grows with each commit. States that differ only by expiry share a number.
    pub commits: u64,
}

impl State {
    pub fn documents(&self) -> impl Iterator<Item = &Document> {
        self.collections.values().flat_map(|collection| &collection.documents).map(Arc::as_ref)
    }

    /// Removes the documents that are due at `horizon`, and says whether there were any.
    pub fn expire(&mut self, horizon: Millis) -> bool {
        let mut any = false;
        for collection in self.collections.values_mut() {
            if collection.documents.iter().any(|document| collection.is_gone(document, horizon)) {
                let live = collection.documents.iter().filter(|it| !collection.is_gone(it, horizon)).cloned().collect();
                Arc::make_mut(collection).documents = live;
                any = true;
            }
        }
        any
    }

    fn collection_mut(&mut self, name: Name) -> Option<&mut Collection> {
        self.collections.get_mut(&name).map(Arc::make_mut)
    }

    pub fn change(&mut self, change: &Change, now: Millis) -> Answer {
        let (name, kind, document) = match *change {
            Change::Insert(name, ref fields) => return self.put(name, Document::new(fields, now), false),
            Change::Put(name, ref fields) => return self.put(name, Document::new(fields, now), true),
            Change::Delete(name, id)
                if let Some(collection) = self.collection_mut(name)
                    && let Some(position) = collection.position(id) =>
            {
                (name, ChangeKind::Delete(Reason::User), Some(collection.documents.remove(position)))
            }
            Change::Drop(name) if self.collections.remove(&name).is_some() => (name, ChangeKind::Drop, None),
            Change::Rename(from, to)
                if !self.collections.contains_key(&to)
                    && let Some(collection) = self.collections.remove(&from) =>
            {
                self.collections.insert(to, collection);
                (from, ChangeKind::Rename(to.namespace().into()), None)
            }
            Change::Retain(retention) => {
                self.retention = retention;
                return Answer::Done;
            }
            Change::Delete(..) | Change::Drop(_) | Change::Rename(..) => return Answer::Refused,
        };
        self.unread.push_back(Event { name, kind, document });
        Answer::Done
    }

    fn put(&mut self, name: Name, document: Document, may_replace: bool) -> Answer {
        let new = || Collection { capped: name.capped(), ..Collection::default() }.into();
        let (collection, document) =
            (Arc::make_mut(self.collections.entry(name).or_insert_with(new)), Arc::new(document));
        let position = collection.position(document.fields.id);
        if position.is_some() && !may_replace || collection.collides(&document.fields) {
            return Answer::Duplicate;
        }
        let mut record = |kind, document| self.unread.push_back(Event { name, kind, document: Some(document) });
        if let Some(position) = position {
            collection.documents[position] = document.clone();
            record(ChangeKind::Update, document);
            return Answer::Done;
        }
        while collection.must_evict_for(&document) {
            record(ChangeKind::Delete(Reason::Evicted), collection.documents.remove(0));
        }
        let is_earlier = |other: &Arc<Document>| collection.capped.is_some() || other.fields.id < document.fields.id;
        collection.documents.insert(collection.documents.partition_point(is_earlier), document.clone());
        record(ChangeKind::Insert, document);
        Answer::Done
    }

    /// Also says whether any of the indexes is new.
    pub fn create_indexes(&mut self, name: Name, wanted: &[(IndexKind, Option<i32>)]) -> (Answer, bool) {
        let mut collection = self.collections.get(&name).map(|it| Collection::clone(it)).unwrap_or_default();
        let missing: Vec<_> = wanted.iter().filter(|index| !collection.indexes.contains(index)).copied().collect();
        if missing.iter().any(|(kind, _)| collection.indexes.iter().any(|(other, _)| other == kind)) {
            return (Answer::Refused, false);
        }
        if missing.iter().any(|&(kind, _)| collection.has_duplicates(kind)) {
            return (Answer::Duplicate, false);
        }
        collection.indexes.extend(&missing);
        self.collections.insert(name, collection.into());
        (Answer::Done, !missing.is_empty())
    }

    /// Gives an index a lifetime or, with none, drops it.
    pub fn change_index(&mut self, name: Name, kind: IndexKind, lifetime: Option<i32>) -> Answer {
        let Some(Collection { indexes, .. }) = self.collection_mut(name) else { return Answer::Refused };
        match (indexes.iter().position(|&(other, _)| other == kind), lifetime) {
            (None, _) => return Answer::Refused,
            (Some(position), None) => _ = indexes.remove(position),
            (Some(position), Some(_)) => indexes[position].1 = lifetime,
        }
        Answer::Done
    }
}
