//! The commands about the engine as a whole.

use std::sync::atomic::Ordering::Relaxed;

use bson::{Document, doc};
use ebbdb_query::{Builder, MAX_DOCUMENT_BYTES, Value, ValueBuf, fail};

use super::read::append_all;
use super::{Command, number};
use crate::operation::catalog;
use crate::{Client, Result};

/// The version of MongoDB whose commands these are. Clients choose what to send by it.
pub(super) const MONGODB_VERSION: &str = "7.0.0";

pub(super) fn build_info(_: Command, reply: &mut Builder) -> Result<()> {
    let info: Document = doc! {
        "version": MONGODB_VERSION,
        // mongoimport and mongorestore go by this. Below 7.0.13 they don't send `bypassEmptyTsReplacement`, and so
        // an empty timestamp in their input would become the current time.
        "versionArray": [7, 0, 13, 0],
        "ebbdbVersion": env!("CARGO_PKG_VERSION"),
        "modules": [],
        "bits": usize::BITS as i32,
        "debug": cfg!(debug_assertions),
        "maxBsonObjectSize": MAX_DOCUMENT_BYTES as i32,
    };
    append_all(reply, &info)
}

fn parameters(client: &Client) -> [(&'static str, ValueBuf); 4] {
    [
        ("ttlMonitorEnabled", (!client.store().expiry_paused()).into()),
        ("ttlMonitorSleepSecs", client.0.monitor_sleep_seconds.load(Relaxed).into()),
        ("cursorTimeoutMillis", number(client.0.cursors.timeout_millis.load(Relaxed))),
        ("featureCompatibilityVersion", bson::rawdoc! { "version": "7.0" }.into()),
    ]
}

pub(super) fn get_parameter(mut command: Command, reply: &mut Builder) -> Result<()> {
    command.require_admin()?;
    let all =
        command.subject.as_str() == Some("*") || command.subject.get("allParameters").is_some_and(Value::is_truthy);
    for (name, value) in parameters(&command.session.client) {
        if all || command.arguments.take(name).is_some() {
            reply.put(name, value);
        }
    }
    if reply.count() == 0 {
        fail!(InvalidOptions, "no known parameter was asked for; getParameter: \"*\" lists them");
    }
    Ok(())
}

pub(super) fn set_parameter(mut command: Command, reply: &mut Builder) -> Result<()> {
    command.require_admin()?;
    let (shared, arguments) = (&command.session.client.0, &mut command.arguments);
    let enabled = arguments.boolean("ttlMonitorEnabled")?;
    let mut positive = |name| -> Result<_> {
        match arguments.integer(name)? {
            Some(value @ ..=0) => fail!(BadValue, "{name} must be greater than 0, not {value}"),
            value => Ok(value),
        }
    };
    let (sleep, timeout) = (positive("ttlMonitorSleepSecs")?, positive("cursorTimeoutMillis")?);
    if let Err(error) = arguments.finish() {
        fail!(InvalidOptions, "there is no such parameter to set: {error}");
    }
    let was = [
        enabled.map(|enabled| shared.store.set_expiry_paused(!enabled)).transpose()?.map(|paused| (!paused).into()),
        sleep.map(|seconds| shared.monitor_sleep_seconds.swap(seconds.try_into().unwrap_or(i32::MAX), Relaxed).into()),
        timeout.map(|millis| number(shared.cursors.timeout_millis.swap(millis.unsigned_abs(), Relaxed))),
    ];
    match was.into_iter().flatten().next() {
        Some(was) => _ = reply.put("was", was),
        None => fail!(InvalidOptions, "no parameter was given to set"),
    }
    Ok(())
}

pub(super) fn fsync(mut command: Command, reply: &mut Builder) -> Result<()> {
    command.require_admin()?;
    command.arguments.ignore(&["async"]);
    command.accept()?.finish_deferred_work()?;
    reply.put("numFiles", 1);
    Ok(())
}

/// Collections share their files, so this compacts them all.
pub(super) fn compact(mut command: Command, _: &mut Builder) -> Result<()> {
    command.arguments.ignore(&["force", "freeSpaceTargetMB"]);
    let store = command.accept()?;
    catalog::existing(&store.snapshot()?, &command.namespace()?)?;
    Ok(store.compact()?)
}
