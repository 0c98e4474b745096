//! Groups in a hash table.

use std::sync::Arc;

use bson::RawDocument;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use smallvec::SmallVec;

use super::{Grouping, State};
use crate::expression::finish_bytes;
use crate::{Builder, Fields, Kind, Result, Value, ValueBuf, key};

type Key = SmallVec<u8, 16>;

/// The groups of some documents, numbered in their order of appearance.
#[derive(Debug)]
pub struct Groups {
    grouping: Arc<Grouping>,
    /// From the key of each `_id`, under which 1 and 1.0 are one group, to the `_id` as first seen.
    ids: IndexMap<Key, ValueBuf, RandomState>,
    /// One state for each accumulator, group after group.
    states: Vec<State>,
    heap_bytes: usize,
    key: Vec<u8>,
}

impl Groups {
    /// No groups.
    pub fn new(grouping: Arc<Grouping>) -> Self {
        Self { grouping, ids: IndexMap::default(), states: Vec::new(), heap_bytes: 0, key: Vec::new() }
    }

    /// The number of groups.
    pub fn count(&self) -> usize {
        self.ids.len()
    }

    /// About the memory that it holds, or will while its vectors next double.
    #[inline]
    pub fn bytes(&self) -> usize {
        let group_bytes = size_of::<(usize, Key, ValueBuf, usize)>() + self.width() * size_of::<State>();
        self.heap_bytes + 3 * self.ids.len() * group_bytes
    }

    /// Forgets every group.
    pub fn clear(&mut self) {
        self.ids.clear();
        self.states.clear();
        self.heap_bytes = 0;
    }

    #[inline]
    fn width(&self) -> usize {
        self.grouping.accumulators.len()
    }

    /// Adds a document to its group.
    #[inline]
    pub fn add(&mut self, document: &RawDocument) -> Result<()> {
        let id = self.grouping.id.evaluate(document)?.into_owned();
        self.update(id.or_null(), |accumulator, state| accumulator.add(state, document))
    }

    /// Adds a group that was [saved](Self::save) from later documents than any here.
    pub fn merge(&mut self, saved: &[u8]) -> Result<()> {
        let mut parts = Fields::new(saved).values();
        let mut next = || parts.next().unwrap_or(Value::NULL);
        self.update(next(), |accumulator, state| accumulator.reducer.merge(state, next()))
    }

    #[inline]
    fn update(
        &mut self,
        id: Value,
        mut change: impl FnMut(&super::Accumulator, &mut State) -> Result<()>,
    ) -> Result<()> {
        self.key.clear();
        key::push(&mut self.key, id);
        let start = self.ids.get_index_of(&self.key[..]).unwrap_or_else(|| self.start_group(id)) * self.width();
        for (accumulator, state) in self.grouping.accumulators.iter().zip(&mut self.states[start..]) {
            self.heap_bytes -= state.heap_bytes();
            let changed = change(accumulator, state);
            self.heap_bytes += state.heap_bytes();
            changed?;
        }
        Ok(())
    }

    fn start_group(&mut self, id: Value) -> usize {
        self.heap_bytes += self.key.len() + id.bytes().len();
        for accumulator in &self.grouping.accumulators {
            self.heap_bytes += self.states.push_mut(accumulator.reducer.start()).heap_bytes();
        }
        self.ids.insert_full(Key::from(&self.key[..]), id.into()).0
    }

    /// Writes the unfinished state of a group over `out`, and gives bytes that are equal for equal `_id`s.
    pub fn save(&self, group: usize, out: &mut Vec<u8>) -> Result<&[u8]> {
        let mut saved = Builder::reusing(std::mem::take(out));
        saved.append("", self.ids[group].as_value());
        for (accumulator, state) in self.grouping.accumulators.iter().zip(&self.states[group * self.width()..]) {
            accumulator.reducer.save(state, saved.open("", Kind::Document))?;
            saved.close();
        }
        *out = saved.into_bytes();
        Ok(self.ids.get_index(group).map_or(&[], |(key, _)| key))
    }

    /// Writes the result of a group over `out`.
    pub fn finish(&self, group: usize, out: &mut Vec<u8>) -> Result<()> {
        let mut result = Builder::reusing(std::mem::take(out));
        result.append("_id", self.ids[group].as_value());
        for (accumulator, state) in self.grouping.accumulators.iter().zip(&self.states[group * self.width()..]) {
            result.put(&accumulator.name, accumulator.reducer.finish(state)?);
        }
        *out = finish_bytes(result)?;
        Ok(())
    }
}
