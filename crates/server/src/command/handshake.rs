//! What a driver asks before anything else.

use bson::{DateTime, Document, Uuid, doc};
use ebbdb::Result;
use ebbdb_query::{MAX_DOCUMENT_BYTES, MAX_MESSAGE_BYTES, MAX_WRITES, Value};

use super::{Caller, Command};
use crate::scram::MECHANISM;

/// That of MongoDB 7.0, the version that `buildInfo` reports.
const MAX_WIRE_VERSION: i32 = 21;
const SESSION_TIMEOUT_MINUTES: i32 = 30;

/// Describes a standalone server. With no `topologyVersion`, drivers poll it; with no `compression`, they use none.
pub(super) fn hello(caller: &mut Caller, command: Command) -> Result<Document> {
    let options = caller.server.client.store().options();
    let mut reply = doc! {
        (if command.name == "hello" { "isWritablePrimary" } else { "ismaster" }): true,
        "maxBsonObjectSize": MAX_DOCUMENT_BYTES as i32,
        "maxMessageSizeBytes": MAX_MESSAGE_BYTES as i32,
        "maxWriteBatchSize": MAX_WRITES as i32,
        "localTime": DateTime::from_millis(options.clock.now()),
        "logicalSessionTimeoutMinutes": SESSION_TIMEOUT_MINUTES,
        "connectionId": caller.connection as i32,
        "minWireVersion": 0,
        "maxWireVersion": MAX_WIRE_VERSION,
        "readOnly": options.read_only,
    };
    if command.get("helloOk").is_some_and(Value::is_truthy) {
        reply.insert("helloOk", true);
    }
    if command.get("saslSupportedMechs").is_some() {
        reply.insert("saslSupportedMechs", vec![MECHANISM]);
    }
    Ok(reply)
}

/// Without transactions and retryable writes a session has no state, so any id will do.
pub(super) fn start_session(_: &mut Caller, _: Command) -> Result<Document> {
    Ok(doc! { "id": { "id": Uuid::new() }, "timeoutMinutes": SESSION_TIMEOUT_MINUTES })
}
