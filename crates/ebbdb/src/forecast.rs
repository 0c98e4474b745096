//! What TTL indexes are going to delete, and what they never will.

use std::collections::BTreeMap;
use std::time::Duration;

use bson::{Bson, DateTime, Document, RawDocument};
use ebbdb_query::key::KeyRange;
use ebbdb_query::{Filter, IndexSpec, Keys, Scope, Value, fail, field, fields};
use ebbdb_store::{Direction, Snapshot};

use crate::{Client, Collection, IndexModel, Result};

/// The upper ends of the histogram's bars, in minutes.
const BARS: [u64; 6] = [1, 60, 24 * 60, 7 * 24 * 60, 30 * 24 * 60, 365 * 24 * 60];

/// What one TTL index will do to the documents that a collection has now.
///
/// Each document is counted once: in `at_once`, `histogram`, `never`, `by_other_indexes` or `outside_filter`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ExpiryForecast {
    /// The collection, as `database.collection`.
    pub namespace: String,
    /// The index's name.
    pub index: String,
    /// The field that it reads.
    pub field: String,
    /// How long after the date in that field a document expires.
    pub lifetime: Duration,
    /// The filter of a partial index.
    pub filter: Option<Document>,
    /// How many documents the collection has.
    pub documents: u64,
    /// How many are past their deadline. Only a proposed index, or paused expiry, leaves any.
    pub at_once: u64,
    /// The earliest deadline that is still to come.
    pub next_deadline: Option<DateTime>,
    /// How many expire within a minute, an hour, a day, a week, 30 days, 365 days, and later.
    pub histogram: Vec<Expiring>,
    /// Those that the index is meant for and that will never expire, by what the field holds. The most come first.
    pub never: Vec<NeverExpiring>,
    /// How many this index gives no deadline, but another does.
    pub by_other_indexes: u64,
    /// How many have no deadline, and don't match the filter.
    pub outside_filter: u64,
}

/// One bar of a forecast's histogram.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Expiring {
    /// The bar has the deadlines after those of the bar before, and at most this far away. The last has no end.
    pub within: Option<Duration>,
    /// How many documents.
    pub documents: u64,
}

/// Documents that will never expire, all for the same reason.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NeverExpiring {
    /// What the field holds instead of a date: `missing`, `number`, or a name that `$type` takes, such as `string`.
    pub holds: &'static str,
    /// How many documents.
    pub documents: u64,
    /// The `_id` of one of them.
    pub sample_id: Bson,
}

impl Client {
    /// A forecast for each TTL index, by collection. It reads all their documents.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// # use ebbdb::IndexModel;
    /// let a_day = std::time::Duration::from_hours(24);
    /// orders.create_index(IndexModel::new(doc! { "placed": 1 }).expire_after(a_day)).run()?;
    /// orders.update_many(doc! {}, doc! { "$set": { "placed": "2027-01-05" } }).run()?;
    ///
    /// let never = &client.forecast_expiry()?[0].never[0];
    /// assert_eq!((never.holds, never.documents), ("string", 3));
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn forecast_expiry(&self) -> Result<Vec<ExpiryForecast>> {
        let (snapshot, mut forecasts) = (self.store().snapshot()?, Vec::new());
        for collection in snapshot.collections() {
            for spec in ttl_specs(collection) {
                forecasts.push(forecast(&snapshot, collection.namespace(), spec)?);
            }
        }
        Ok(forecasts)
    }
}

impl<T> Collection<T> {
    /// Forecasts what a TTL index would do, and changes nothing. `index` is a new one, or an existing one with another
    /// lifetime.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// # use ebbdb::{IndexModel, bson::DateTime};
    /// orders.update_one(doc! {}, doc! { "$set": { "placed": DateTime::from_millis(0) } }).run()?;
    /// let proposed = IndexModel::new(doc! { "placed": 1 }).expire_after(std::time::Duration::from_hours(24));
    /// assert_eq!(orders.preview_expiry(&proposed)?.at_once, 1);
    /// assert_eq!(orders.count_documents(doc! {}).run()?, 3);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn preview_expiry(&self, index: &IndexModel) -> Result<ExpiryForecast> {
        forecast(&self.client().store().snapshot()?, self.namespace()?.as_str(), &index.to_spec()?)
    }
}

fn ttl_specs(collection: &ebbdb_store::Collection) -> impl Iterator<Item = &IndexSpec> + Clone {
    collection.indexes().map(|index| index.spec()).filter(|spec| spec.lifetime_millis().is_some())
}

fn forecast(snapshot: &Snapshot, namespace: &str, spec: &IndexSpec) -> Result<ExpiryForecast> {
    let Some(lifetime) = spec.lifetime_millis() else { fail!(InvalidOptions, "{} has no lifetime", spec.name()) };
    // A slip in the name must not read as "nothing would be deleted".
    let Some(collection) = snapshot.collection(namespace) else {
        fail!(NamespaceNotFound, "the collection {namespace} does not exist")
    };
    let filter = field(spec.document(), "partialFilterExpression").and_then(Value::as_document);
    let bars = BARS.map(|minutes| Some(Duration::from_mins(minutes))).into_iter().chain([None]);
    let mut report = ExpiryForecast {
        namespace: namespace.into(),
        index: spec.name().into(),
        field: spec.fields()[0].path.to_string(),
        lifetime: Duration::from_millis(lifetime.unsigned_abs()),
        filter: filter.map(Document::try_from).transpose()?,
        documents: 0,
        at_once: 0,
        next_deadline: None,
        histogram: bars.map(|within| Expiring { within, documents: 0 }).collect(),
        never: Vec::new(),
        by_other_indexes: 0,
        outside_filter: 0,
    };
    let (now, others) = (snapshot.now(), ttl_specs(collection).filter(|other| other.name() != spec.name()));
    let filter = filter.map(|filter| Filter::parse(filter, &Scope::new(now))).transpose()?.unwrap_or_default();
    let (mut never, mut bytes, mut keys) = (BTreeMap::new(), Vec::new(), Keys::default());
    let mut scan = snapshot.scan(collection, None, &KeyRange::all(), Direction::Forward)?;
    while scan.advance()? {
        if !scan.load(&mut bytes)? {
            continue;
        }
        let document = RawDocument::from_bytes(&bytes)?;
        report.documents += 1;
        match spec.deadline(document) {
            Some(deadline) if deadline <= now => report.at_once += 1,
            Some(deadline) => {
                let minutes = deadline.abs_diff(now).div_ceil(60_000);
                report.histogram[BARS.partition_point(|&end| end < minutes)].documents += 1;
                let deadline = DateTime::from_millis(deadline);
                report.next_deadline = Some(report.next_deadline.map_or(deadline, |next| next.min(deadline)));
            }
            None if others.clone().any(|other| other.deadline(document).is_some()) => report.by_other_indexes += 1,
            None if !filter.matches(document)? => report.outside_filter += 1,
            None => {
                let sample = || (0, field(document, "_id").unwrap_or(Value::NULL).to_buf());
                never.entry(what_it_holds(spec, document, &mut keys)?).or_insert_with(sample).0 += 1;
            }
        }
    }
    for (holds, (documents, id)) in never {
        report.never.push(NeverExpiring { holds, documents, sample_id: id.as_value().to_bson()? });
    }
    report.never.sort_by_key(|never| std::cmp::Reverse(never.documents));
    Ok(report)
}

fn what_it_holds(spec: &IndexSpec, document: &RawDocument, keys: &mut Keys) -> Result<&'static str> {
    let name = |value: Value| if value.is_number() { "number" } else { value.kind().name() };
    if let Some(value) = spec.fields()[0].path.get(document.into()) {
        return Ok(name(value));
    }
    // The path is absent, or leads through an array. The index knows how to follow it.
    spec.keys(document, keys)?;
    let reached = keys.iter().last().map(|key| spec.key_value(document, key));
    let value = reached.as_ref().and_then(|reached| fields(reached).next()).map(|(_, value)| value);
    Ok(value.filter(|value| !value.is_nullish()).map_or("missing", name))
}
