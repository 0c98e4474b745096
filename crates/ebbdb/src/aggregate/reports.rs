//! `$collStats` and `$indexStats`: first stages that describe a collection, and don't read it.

use bson::RawDocumentBuf;
use ebbdb_query::{Builder, Kind, Value, ValueBuf, fail};

use super::Context;
use super::parse::Options;
use crate::Result;
use crate::command::{describe_collection, number};

#[derive(Clone, Debug)]
pub(super) enum Report {
    /// `scale` is there if `storageStats` was asked for.
    Collection {
        count: bool,
        scale: Option<u64>,
    },
    Indexes,
}

impl Report {
    pub fn parse(name: &str, spec: Value) -> Result<Self> {
        if name == "$indexStats" {
            return Options::new(name, spec, &[]).map(|_| Self::Indexes);
        }
        let options = Options::new(name, spec, &["count", "storageStats"])?;
        let count = options.get("count", "{}", |count| (count == Value::EMPTY_DOCUMENT).then_some(()))?.is_some();
        let scale = spec.get("storageStats").map(|storage| {
            let scale = Options::new("storageStats", storage, &["scale", "verbose"])?.positive("scale")?;
            Result::<_>::Ok(scale.unwrap_or(1))
        });
        Ok(Self::Collection { count, scale: scale.transpose()? })
    }

    pub fn documents(&self, Context { store, snapshot, namespace, .. }: &Context) -> Result<Vec<RawDocumentBuf>> {
        let collection = snapshot.collection(namespace);
        let Self::Collection { count, scale } = *self else {
            let describe = |index: &ebbdb_store::Index| {
                let (spec, mut report) = (index.spec(), Builder::new());
                report.put("name", spec.name()).append("key", spec.key_pattern().into());
                report.open("accesses", Kind::Document).put("ops", index.uses().cast_signed()).close();
                report.append("spec", spec.document().into());
                describe_writes(index, report.open("writes", Kind::Document));
                report.close();
                report.finish()
            };
            return Ok(collection.into_iter().flat_map(|collection| collection.indexes()).map(describe).collect());
        };
        let Some(collection) = collection else {
            fail!(NamespaceNotFound, "the collection {namespace} does not exist")
        };
        let mut report = Builder::new();
        report.put("ns", &**namespace).put("localTime", ValueBuf::date(snapshot.now()));
        if let Some(scale) = scale {
            describe_collection(
                snapshot,
                &store.space(),
                Some(collection),
                scale,
                report.open("storageStats", Kind::Document),
            )?;
            report.close();
        }
        if count {
            report.put("count", number(snapshot.count(collection)?));
        }
        Ok(vec![report.finish()])
    }
}

/// The index's part of the ledger, which MongoDB does not have.
fn describe_writes(index: &ebbdb_store::Index, report: &mut Builder) {
    report.put("entriesAdded", number(index.entries_added())).put("entriesRemoved", number(index.entries_removed()));
    report.open("bytes", Kind::Document);
    for cause in ebbdb_store::Cause::ALL {
        report.put(cause.name(), number(index.written()[cause]));
    }
    report.put("total", number(index.written().total())).close();
}
