//! Changes to the catalog: applying them to a draft, and the calls that make them.

use std::sync::Arc;

use ebbdb_pager::Pager;
use ebbdb_query::{Code, IndexSpec};
use ebbdb_ttl::Millis;
use ebbdb_wal::Position;

use super::{Draft, Writer};
use crate::catalog::IndexId;
use crate::manifest::parse_spec;
use crate::record::Definition;
use crate::shared::Shared;
use crate::usage::Effect;
use crate::version::{FormerName, Version};
use crate::{Capped, Cause, Collection, CollectionId, Error, Result, Retention};

/// What a definition costs to replay, in index entries.
const DEFINITION_COST: u64 = 32;

impl Draft {
    /// Applies the definition whose record is at `position`. Returns `None` if it does not fit the catalog.
    pub fn define(&mut self, definition: &Definition, position: Position, pager: &Pager) -> Option<Result<()>> {
        self.seal();
        self.batches.clear();
        self.backlog.entries += DEFINITION_COST;
        let version = Arc::make_mut(&mut self.version);
        match *definition {
            Definition::CreateCollection { collection, ref namespace, capped } => {
                (!version.names.contains_key(namespace.as_str()) && collection.0 >= version.next_id).then_some(())?;
                version.next_id = collection.0.checked_add(1).filter(|&next| next < 1 << 62)?;
                version.add_collection(Collection::new(collection, namespace, capped));
            }
            Definition::DropCollection { collection } => {
                let dropped = remove_collection(version, collection, position)?;
                version.dropped += dropped.facts.written;
                dropped.indexes.iter().for_each(|index| version.dropped += index.facts.written);
                self.effects.push(Effect::Dropped(collection));
            }
            Definition::RenameCollection { collection, ref namespace } => {
                (!version.names.contains_key(namespace.as_str())).then_some(())?;
                let renamed = remove_collection(version, collection, position)?;
                version.add_collection(Collection { namespace: namespace.as_str().into(), ..renamed });
            }
            Definition::CreateIndex { collection, ref index } => {
                let index = match index.open(pager).filter(|_| index.id != IndexId::PRIMARY)? {
                    Ok(index) => index,
                    Err(error) => return Some(Err(error)),
                };
                version.next_id = version.next_id.max(index.id.0.checked_add(1)?);
                change_indexes(version, collection, |collection| {
                    match collection.index_mut(index.id) {
                        Some(building) => *building = index,
                        None => collection.indexes.push(index),
                    }
                    Some(())
                })?;
            }
            Definition::DropIndex { collection, index } => {
                let dropped = change_indexes(version, collection, |collection| {
                    let built_in = 1 + usize::from(collection.capped.is_some());
                    collection.indexes.extract_if(built_in.., |other| other.id == index).next()
                })?;
                version.dropped += dropped.facts.written;
            }
            Definition::ModifyIndex { collection, index, ref spec } => {
                change_indexes(version, collection, |collection| {
                    let index = collection.index_mut(index)?;
                    if index.spec.lifetime_millis().is_none() {
                        // Its dates were not tracked. The sweeper finds the first.
                        index.facts.first_date = Millis::MIN;
                    }
                    index.spec = parse_spec(spec)?.into();
                    Some(())
                })?
            }
            Definition::SetRetention(retention) => version.retention = retention,
        }
        Some(Ok(()))
    }
}

fn remove_collection(version: &mut Version, id: CollectionId, position: Position) -> Option<Collection> {
    let collection = version.collection(id)?.clone();
    version.collections.remove_mut(&id);
    version.names.remove_mut(&collection.namespace);
    let former = FormerName { collection: id, namespace: collection.namespace.to_string(), until: position };
    Arc::make_mut(&mut version.former_names).push(former);
    Some(collection)
}

fn change_indexes<T>(
    version: &mut Version,
    id: CollectionId,
    change: impl FnOnce(&mut Collection) -> Option<T>,
) -> Option<T> {
    let collection = version.collection_mut(id)?;
    let outcome = change(collection)?;
    collection.refresh_first_deadline();
    let first_deadline = collection.first_deadline;
    version.first_deadline = version.first_deadline.min(first_deadline);
    Some(outcome)
}

impl Writer<'_> {
    pub(crate) fn define(&mut self, definition: &Definition) -> Result<()> {
        let mut frame = self.frame.write();
        let position = frame.end();
        let applied = self.draft.define(definition, position, &self.shared.files.pager);
        applied.ok_or_else(super::draft::no_such_collection)??;
        frame.define(definition);
        self.overhead[Cause::Log] += frame.end() - position;
        self.is_cleaning = false;
        self.grows |= matches!(definition, Definition::CreateCollection { .. } | Definition::CreateIndex { .. });
        self.drops |= matches!(definition, Definition::DropCollection { .. } | Definition::DropIndex { .. });
        Ok(())
    }

    fn check_unused(&self, namespace: &str) -> Result<()> {
        match self.collection(namespace) {
            Some(_) => Err(Error::query(Code::NamespaceExists, format!("collection {namespace} already exists"))),
            None => Ok(()),
        }
    }

    pub(crate) fn existing(&self, namespace: &str) -> Result<&Collection> {
        self.collection(namespace).ok_or_else(|| Error::no_collection(namespace))
    }

    /// Creates an empty collection.
    pub fn create_collection(&mut self, namespace: &str, capped: Option<Capped>) -> Result<CollectionId> {
        self.check_unused(namespace)?;
        let collection = CollectionId(self.draft.version.next_id);
        self.define(&Definition::CreateCollection { collection, namespace: namespace.into(), capped })?;
        Ok(collection)
    }

    /// Drops a collection, with its documents and indexes.
    pub fn drop_collection(&mut self, collection: CollectionId) -> Result<()> {
        self.define(&Definition::DropCollection { collection })
    }

    /// Gives a collection another name, which must be unused.
    pub fn rename_collection(&mut self, collection: CollectionId, to: &str) -> Result<()> {
        self.check_unused(to)?;
        self.define(&Definition::RenameCollection { collection, namespace: to.into() })
    }

    /// Says how much history the log keeps for the change feed.
    pub fn set_retention(&mut self, retention: Option<Retention>) -> Result<()> {
        self.define(&Definition::SetRetention(retention))
    }
}

impl Shared {
    pub fn drop_indexes(&self, namespace: &str, names: &[&str]) -> Result<()> {
        let mut writer = self.begin()?;
        // Settling takes space, so it is spared unless a document could come back.
        if writer.existing(namespace)?.indexes().any(|it| it.lifetime().is_some() && names.contains(&it.spec.name())) {
            drop(writer);
            writer = self.begin_settled()?;
        }
        let collection = writer.existing(namespace)?.id;
        for &name in names {
            if name == IndexSpec::id().name() {
                return Err(Error::query(Code::InvalidOptions, "cannot drop _id index"));
            }
            let index = writer.existing(namespace)?.index_named(name)?.id;
            writer.define(&Definition::DropIndex { collection, index })?;
        }
        writer.commit()
    }

    pub fn modify_index(&self, namespace: &str, old: &IndexSpec, spec: &IndexSpec) -> Result<()> {
        let mut writer = self.begin_settled()?;
        let collection = writer.existing(namespace)?;
        let index = collection.index_named(spec.name())?;
        if index.spec.document() != old.document() {
            return Err(Error::Retry);
        }
        assert!(old.has_entries_of(spec), "only the lifetime and the visibility can change");
        let (collection, index, spec) = (collection.id, index.id, spec.document().as_bytes().into());
        writer.define(&Definition::ModifyIndex { collection, index, spec })?;
        writer.commit()
    }
}
