//! Queries, through indexes and without.

use std::collections::BTreeMap;
use std::hint::black_box;

use anyhow::{Result, ensure};
use bson::{RawDocument, RawDocumentBuf};

use super::{CHECK_STRIDE, LOAD_BATCH, Run, check_stored, collect, find_by_id};
use crate::data::{self, ORDERS_PER_CUSTOMER, REFERENCE_BYTES, Stream};
use crate::engines::{Engine, PAGE, Schema};
use crate::fields::{self, Id, PENDING};

/// Orders that wait in the queue at any time.
const QUEUE_DEPTH: usize = 10_000;

/// Whether `found` is the first page of `matches` in the order of `key`. Engines may break ties differently.
fn is_first_page<'a, K: Ord>(
    found: &[RawDocumentBuf],
    matches: impl Iterator<Item = &'a RawDocumentBuf>,
    key: impl Fn(&RawDocument) -> K,
) -> bool {
    let mut left = Vec::from_iter(matches);
    left.sort_by_cached_key(|order| key(order));
    let keys_agree = found.iter().map(|order| key(order)).eq(left.iter().take(PAGE).map(|order| key(order)));
    keys_agree && found.iter().all(|order| left.iter().position(|&it| it == order).map(|at| left.remove(at)).is_some())
}

pub(super) fn check_oldest_pending(engine: &dyn Engine, orders: &[RawDocumentBuf]) -> Result<()> {
    let found = collect(|visit| engine.oldest_pending(visit))?;
    let pending = orders.iter().filter(|order| fields::is_pending(order));
    ensure!(is_first_page(&found, pending, fields::created_at), "the oldest pending orders are wrong");
    Ok(())
}

pub(super) fn check_indexes(engine: &dyn Engine, orders: &[RawDocumentBuf]) -> Result<()> {
    check_oldest_pending(engine, orders)?;

    let found = collect(|visit| engine.by_customer(7, visit))?;
    let matches = orders.iter().filter(|order| (7..57).contains(&fields::customer(order)));
    let key = |order: &RawDocument| (fields::customer(order), fields::created_at(order));
    ensure!(is_first_page(&found, matches, key), "the range by customer is wrong");

    for order in orders.iter().step_by(CHECK_STRIDE) {
        let found = collect(|visit| engine.by_unique(fields::text(order, "orderRef"), visit))?;
        ensure!(found.iter().eq([order]), "a read by unique key is wrong");
    }
    Ok(())
}

impl Run<'_> {
    pub(super) fn reads(&self) -> Result<()> {
        let mut orders = self.orders(0..self.docs);
        let engine = &*(self.open)(Schema::Orders)?;
        // One pass over the documents fills the engine's cache. Round trips to a server are too slow for that.
        if engine.server().is_some() {
            engine.totals_by_customer()?;
        } else {
            orders.iter().step_by(4).try_for_each(|order| check_stored(engine, order))?;
        }
        check_indexes(engine, &orders)?;
        self.check_uniqueness(engine, &orders[0])?;

        data::rng(Stream::Workload, 0).shuffle(&mut orders);
        let ids: Vec<Id> = orders.iter().map(|order| Id::of(order)).collect();
        let references: String = orders.iter().map(|order| fields::text(order, "orderRef")).collect();
        let reference = |count| &references[count % self.docs * REFERENCE_BYTES..][..REFERENCE_BYTES];
        // The last customers are left out, so that every range fills its page.
        let customers = self.docs / ORDERS_PER_CUSTOMER - 30;
        let customer = |count| data::rng(Stream::Workload, count).usize(..customers) as i32;

        self.time_reads(engine, "by_id", |count, visit| engine.by_id(&ids[count % self.docs], visit))?;
        self.time_reads(engine, "by_ref", |count, visit| engine.by_unique(reference(count), visit))?;
        self.time_reads(engine, "pending_100", |_, visit| engine.oldest_pending(visit))?;
        self.time_reads(engine, "range_100", |count, visit| engine.by_customer(customer(count), visit))
    }

    fn check_uniqueness(&self, engine: &dyn Engine, stored: &RawDocument) -> Result<()> {
        let new = self.shape.order(self.docs, self.docs);
        let twin = [fields::with_text(&new, "orderRef", fields::text(stored, "orderRef"))];
        ensure!(engine.insert(&twin).is_err() && find_by_id(engine, &new)?.is_empty(), "a duplicate key was stored");
        Ok(())
    }

    pub(super) fn scans(&self) -> Result<()> {
        let (mut pending, mut expected) = (0, BTreeMap::new());
        for order in (0..self.docs).map(|position| self.shape.order(position, self.docs)) {
            pending += usize::from(fields::is_pending(&order));
            *expected.entry(fields::customer(&order)).or_insert(0.0) += fields::total(&order);
        }
        let engine = &*(self.open)(Schema::Bare)?;
        ensure!(engine.count_pending()? == pending, "the count of pending orders is wrong");
        let mut found = engine.totals_by_customer()?;
        found.sort_by_key(|&(customer, _)| customer);
        // Sums differ in their last bits with the order of addition.
        let agrees =
            |(found, expected): (&(i32, f64), (i32, f64))| found.0 == expected.0 && (found.1 - expected.1).abs() < 1e-6;
        ensure!(found.len() == expected.len() && found.iter().zip(expected).all(agrees), "the totals are wrong");

        self.time_reads(engine, "count_pending", |_, _| black_box(engine.count_pending()).map(drop))?;
        self.time_reads(engine, "group_by_customer", |_, _| black_box(engine.totals_by_customer()).map(drop))
    }

    /// Orders enter the partial index at its end and leave at its start, where a careless engine piles up tombstones.
    pub(super) fn queue(&self) -> Result<()> {
        let pending = |position| fields::with_text(&self.shape.order(position, self.docs), "status", PENDING);
        let orders = Vec::from_fn(QUEUE_DEPTH + self.docs, pending);
        let ids: Vec<Id> = orders[..self.docs].iter().map(|order| Id::of(order)).collect();
        let engine = &*(self.open)(Schema::Orders)?;

        orders[..QUEUE_DEPTH].chunks(LOAD_BATCH).try_for_each(|batch| engine.insert(batch))?;
        check_oldest_pending(engine, &orders[..QUEUE_DEPTH])?;
        self.time_reads(engine, "queue_start", |_, visit| engine.oldest_pending(visit))?;

        let meter = self.meter(engine);
        for (arriving, leaving) in orders[QUEUE_DEPTH..].chunks(LOAD_BATCH).zip(ids.chunks(LOAD_BATCH)) {
            engine.insert(arriving)?;
            engine.set_status(leaving, "shipped")?;
        }
        (self.emit)("queue_pass", meter.totals(self.docs));
        // A queue never rests, so the engine is not asked to settle.
        check_oldest_pending(engine, &orders[self.docs..])?;
        self.time_reads(engine, "queue_end", |_, visit| engine.oldest_pending(visit))
    }
}
