//! The reports that depend on who asks, or on the server.

use bson::{Document, RawArrayBuf, RawDocumentBuf, doc, rawdoc};
use ebbdb::Result;
use ebbdb_query::{Builder, Kind, Value, fail, field, fields};

use super::{Caller, Command};
use crate::roles::Power;
use crate::users::{ADMIN, USERS};
use crate::wire::Request;

/// Leaves out the credentials, so that a dump of everything passes them by.
pub(super) fn list_collections(caller: &Caller, request: &Request) -> Result<RawDocumentBuf> {
    Ok(match request.database {
        ADMIN => list_where(caller, request, rawdoc! { "name": { "$ne": USERS } }),
        _ => caller.forward(request, request.command),
    })
}

/// Lists those that the caller may read.
pub(super) fn list_databases(caller: &Caller, request: &Request) -> Result<RawDocumentBuf> {
    if caller.may(Power::Root, ADMIN) {
        return Ok(caller.forward(request, request.command));
    }
    let roles = caller.account.as_ref().and_then(|account| account.user()).map_or_default(|user| user.roles);
    let names: RawArrayBuf = roles.iter().map(|role| role.db.as_str()).collect();
    Ok(list_where(caller, request, rawdoc! { "name": { "$in": names } }))
}

/// Runs a listing with `condition` added to its filter.
fn list_where(caller: &Caller, request: &Request, condition: RawDocumentBuf) -> RawDocumentBuf {
    let mut command = Builder::new();
    for (name, value) in fields(request.command).filter(|(name, _)| *name != b"filter") {
        command.append(name, value);
    }
    command.open("filter", Kind::Document).open("$and", Kind::Array).push(Value::document(&condition));
    if let Some(filter) = field(request.command, "filter").filter(|filter| !filter.is_nullish()) {
        command.push(filter);
    }
    caller.forward(request, &command.finish())
}

pub(super) fn server_status(caller: &Caller, request: &Request) -> Result<RawDocumentBuf> {
    let counts = caller.server.connections.counts();
    let connections = rawdoc! {
        "current": counts.current as i32,
        "available": counts.available as i32,
        "totalCreated": counts.created as i64,
    };
    let mut reply = caller.forward(request, request.command);
    reply.append(bson::raw::cstr!("connections"), connections);
    Ok(reply)
}

/// mongosh shows the startup warnings when it connects. The rest of the log is not kept.
pub(super) fn log(caller: &mut Caller, command: Command) -> Result<Document> {
    const NO_AUTHENTICATION: &str = "Authentication is off: every program on this machine can read and change the data";
    match command.subject.as_str() {
        Some("*") => Ok(doc! { "names": ["startupWarnings"] }),
        Some("startupWarnings") => {
            let started = caller.server.started.try_to_rfc3339_string()?;
            let line = format!(r#"{{"t":{{"$date":"{started}"}},"s":"W","msg":"{NO_AUTHENTICATION}"}}"#);
            let lines = Vec::from_iter((!caller.server.authentication).then_some(line));
            Ok(doc! { "totalLinesWritten": lines.len() as i32, "log": lines })
        }
        _ => fail!(NotImplemented, "getLog has only \"startupWarnings\"; the log goes to standard error"),
    }
}
