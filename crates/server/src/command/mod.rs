//! Which commands there are, who may run each, and who answers it.

mod access;
mod cursors;
mod handshake;
mod login;
mod reports;
mod users;

use std::sync::Arc;

use access::Need;
use bson::{Document, RawDocument, RawDocumentBuf, rawdoc};
use ebbdb::{Error, Result};
use ebbdb_query::{Value, fail, field, fields, validate_to_depth};

use crate::server::Shared;
use crate::users::Account;
use crate::wire::Request;

/// How deep the commands that are answered here may nest.
const MAX_DEPTH: usize = 32;

enum Handler {
    /// The library answers.
    Library,
    /// The library answers, but the command or the reply is changed on the way.
    Around(fn(&Caller, &Request) -> Result<RawDocumentBuf>),
    /// The server answers, with these fields and `ok: 1`.
    Own(fn(&mut Caller, Command) -> Result<Document>),
}

/// The table of commands. One that is not here does not exist, even if the library has it.
fn look_up(name: &str) -> Option<(Need, Handler)> {
    use Handler::{Around, Library, Own};
    use Need::{Explained, Login, Nothing, Read, Renaming, Root, Write};
    Some(match name {
        "find" | "getMore" | "count" | "distinct" | "aggregate" => (Read, Library),
        "listIndexes" | "collStats" | "collstats" | "dbStats" | "dbstats" => (Read, Library),
        "killCursors" => (Read, Around(cursors::kill)),
        "listCollections" => (Read, Around(reports::list_collections)),
        "insert" | "update" | "delete" | "findAndModify" | "findandmodify" => (Write, Library),
        "create" | "drop" | "createIndexes" | "dropIndexes" | "deleteIndexes" => (Write, Library),
        "explain" => (Explained, Library),
        "renameCollection" => (Renaming, Library),

        "hello" | "isMaster" | "ismaster" => (Nothing, Own(handshake::hello)),
        "ping" | "buildInfo" | "buildinfo" | "endSessions" => (Nothing, Library),
        "saslStart" => (Nothing, Own(login::start)),
        "saslContinue" => (Nothing, Own(login::proceed)),
        "logout" => (Nothing, Own(login::logout)),
        "connectionStatus" => (Nothing, Own(login::status)),

        "listDatabases" => (Login, Around(reports::list_databases)),
        "usersInfo" => (Login, Own(users::describe)),
        "startSession" => (Login, Own(handshake::start_session)),
        "refreshSessions" => (Login, Own(|_, _| Ok(Document::new()))),
        "commitTransaction" | "abortTransaction" => (Login, Library),

        "dropDatabase" | "collMod" | "validate" | "compact" | "fsync" => (Root, Library),
        "getParameter" | "setParameter" | "backup" | "retainChanges" => (Root, Library),
        "serverStatus" => (Root, Around(reports::server_status)),
        "killAllSessions" => (Root, Own(cursors::kill_all)),
        "getLog" => (Root, Own(reports::log)),
        "createUser" => (Root, Own(users::create)),
        "updateUser" => (Root, Own(users::update)),
        "grantRolesToUser" | "revokeRolesFromUser" => (Root, Own(users::change_roles)),
        "dropUser" => (Root, Own(users::remove)),
        _ => return None,
    })
}

/// The client at the other end of a connection.
pub(crate) struct Caller<'a> {
    pub server: &'a Shared,
    connection: u64,
    account: Option<Arc<Account>>,
    conversation: Option<login::Conversation>,
}

impl<'a> Caller<'a> {
    pub fn new(server: &'a Shared, connection: u64) -> Self {
        Self { server, connection, account: None, conversation: None }
    }

    /// Answers a request. A failure is a reply too.
    pub fn run(&mut self, request: &Request) -> RawDocumentBuf {
        self.dispatch(request).unwrap_or_else(|error| failure(&error))
    }

    fn dispatch(&mut self, request: &Request) -> Result<RawDocumentBuf> {
        let command = Command::new(request.database, request.command);
        let name = command.name;
        if request.is_legacy && !matches!(name, "hello" | "isMaster" | "ismaster") {
            fail!(UnsupportedOpQueryCommand, "{name} must be sent as OP_MSG; the driver needs an upgrade");
        }
        let Some((need, handler)) = look_up(name) else { fail!(CommandNotFound, "no such command: '{name}'") };
        self.authorize(need, command)?;
        match handler {
            Handler::Library => Ok(self.forward(request, request.command)),
            Handler::Around(handler) => handler(self, request),
            Handler::Own(handler) => {
                validate_to_depth(request.command.as_bytes(), MAX_DEPTH)?;
                if let Some((sequence, _)) = request.sequences.first() {
                    fail!(IDLUnknownField, "{name} takes no sequence, such as '{sequence}'");
                }
                let mut reply = handler(self, command)?;
                reply.insert("ok", 1.0);
                Ok(RawDocumentBuf::try_from(&reply)?)
            }
        }
    }

    /// Has the library run `command` in place of the request's own.
    fn forward(&self, request: &Request, command: &RawDocument) -> RawDocumentBuf {
        let session = self.account.as_ref().map_or(&self.server.anonymous, |account| &account.session);
        session.run_command(request.database, command, &request.sequences)
    }
}

/// A view of a command. Where a field is repeated it gives the first, as the library does.
#[derive(Clone, Copy)]
struct Command<'a> {
    database: &'a str,
    name: &'a str,
    /// The value of the first field, which is usually a collection's name.
    subject: Value<'a>,
    document: &'a RawDocument,
}

impl<'a> Command<'a> {
    fn new(database: &'a str, document: &'a RawDocument) -> Self {
        let (name, subject) = fields(document).named().next().unwrap_or(("", Value::NULL));
        Self { database, name, subject, document }
    }

    fn get(self, name: &str) -> Option<Value<'a>> {
        field(self.document, name)
    }

    /// An optional field that `read` accepts. The error leaves the value out, since it may be a password.
    fn typed<R>(self, name: &str, expected: &str, read: fn(Value<'a>) -> Option<R>) -> Result<Option<R>> {
        match self.get(name).filter(|value| !value.is_nullish()).map(read) {
            Some(None) => fail!(TypeMismatch, "the field '{}.{name}' must be {expected}", self.name),
            value => Ok(value.flatten()),
        }
    }
}

/// The reply that reports `error`.
pub(crate) fn failure(error: &Error) -> RawDocumentBuf {
    rawdoc! { "ok": 0.0, "errmsg": error.to_string(), "code": error.code(), "codeName": &*error.code_name() }
}
