//! `$group` within a memory budget.
//!
//! Groups gather in a hash table. When that is full, their unfinished states move to a sorter and the table starts
//! again. Sorting by `_id` then brings the states of each group together, oldest first, to be merged.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ebbdb_query::{Grouping, Groups};

use super::stages::{deferred, drain, listed};
use super::{Context, Source};
use crate::Result;
use crate::held::Held;
use crate::plan::{self, Need, Query, Timer};
use crate::spill::Sorter;

/// Groups the matches of `query`, with the planner's count if that is enough, and otherwise on several threads.
pub(super) fn of_query(grouping: Arc<Grouping>, query: Query, context: Context) -> Source {
    deferred(move |timer| {
        let Context { snapshot, namespace, memory_budget, .. } = &context;
        let query = Query { deadline: timer.deadline(), ..query };
        if grouping.only_counts() {
            let count = plan::count(snapshot, namespace, query)?;
            return Ok(listed(Vec::from_iter((count > 0).then(|| grouping.counted(count)))));
        }
        let need = match (grouping.takes_first_by(), grouping.reads_only()) {
            _ if query.skip > 0 || query.limit.is_some() => Need::All,
            (Some(path), _) => Need::FirstOfEach(path.clone()),
            (_, path) => path.cloned().map_or(Need::All, Need::Only),
        };
        let query = Query { need, ..query };
        let parts = AtomicUsize::new(0);
        let start = || {
            parts.fetch_add(1, Ordering::Relaxed);
            Grouper::new(grouping.clone())
        };
        let share = || memory_budget / parts.load(Ordering::Relaxed);
        let groupers = plan::fold(snapshot, namespace, query, start, |grouper, document| {
            grouper.groups.add(document)?;
            grouper.stay_within(share())
        })?;
        let mut groupers = groupers.into_iter();
        let mut all = groupers.next().unwrap_or_else(start);
        groupers.try_for_each(|later| all.absorb(later, share(), timer))?;
        all.finish(share())
    })
}

pub(super) fn of_source(grouping: Arc<Grouping>, source: Source, memory_budget: usize) -> Source {
    deferred(move |timer| {
        let mut grouper = Grouper::new(grouping);
        drain(source, timer, |document| {
            grouper.groups.add(document)?;
            grouper.stay_within(memory_budget)
        })?;
        grouper.finish(memory_budget)
    })
}

/// The table and the sorter get half of the budget each.
struct Grouper {
    groups: Groups,
    spilled: Option<Sorter>,
}

impl Grouper {
    fn new(grouping: Arc<Grouping>) -> Self {
        Self { groups: Groups::new(grouping), spilled: None }
    }

    #[inline]
    fn stay_within(&mut self, budget: usize) -> Result<()> {
        if self.groups.bytes() > budget / 2 { self.spill(budget) } else { Ok(()) }
    }

    fn spill(&mut self, budget: usize) -> Result<()> {
        let (sorter, mut saved) = (self.spilled.get_or_insert_with(|| Sorter::new(budget / 2, None)), Vec::new());
        for group in 0..self.groups.count() {
            sorter.push(self.groups.save(group, &mut saved)?, &saved)?;
        }
        self.groups.clear();
        Ok(())
    }

    /// Takes over the groups of documents that came after this one's.
    fn absorb(&mut self, later: Self, budget: usize, timer: &mut Timer) -> Result<()> {
        let mut merge = |saved: &[u8]| {
            timer.step()?;
            self.groups.merge(saved)?;
            self.stay_within(budget)
        };
        if let Some(mut sorted) = later.spilled.map(Sorter::finish).transpose()? {
            while sorted.advance()? {
                merge(sorted.value())?;
            }
        }
        let mut saved = Vec::new();
        (0..later.groups.count()).try_for_each(|group| {
            later.groups.save(group, &mut saved)?;
            merge(&saved)
        })
    }

    fn finish(mut self, budget: usize) -> Result<Source> {
        if self.spilled.is_some() {
            self.spill(budget)?;
        }
        let Self { mut groups, spilled } = self;
        let held = Held::new(groups.bytes());
        let Some(mut sorted) = spilled.map(Sorter::finish).transpose()? else {
            let mut remaining = 0..groups.count();
            return Ok(Box::new(move |into, timer| {
                let _captured = &held;
                timer.step()?;
                Ok(remaining.next().map(|group| groups.finish(group, into)).transpose()?.is_some())
            }));
        };
        let (mut more, mut key) = (sorted.advance()?, Vec::new());
        Ok(Box::new(move |into, timer| {
            let _captured = &held;
            if !more {
                return Ok(false);
            }
            groups.clear();
            sorted.key().clone_into(&mut key);
            while more && sorted.key() == key {
                timer.step()?;
                groups.merge(sorted.value())?;
                more = sorted.advance()?;
            }
            groups.finish(0, into)?;
            Ok(true)
        }))
    }
}
