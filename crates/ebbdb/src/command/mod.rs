//! MongoDB's commands. Each takes its arguments apart, calls an operation and words the reply.

mod arguments;
mod catalog;
mod cursors;
mod folder;
mod read;
mod server;
mod statistics;
mod write;

use std::sync::atomic::{AtomicU64, Ordering};

use arguments::Arguments;
use bson::{RawDocument, RawDocumentBuf};
pub(crate) use cursors::Cursors;
use ebbdb_query::{Builder, MAX_MESSAGE_BYTES, Value, ValueBuf, fail, fields, validate_to_depth};
use ebbdb_store::Store;

use crate::encoding::MAX_REQUEST_DEPTH;
use crate::namespace::{self, Namespace};
use crate::operation::Target;
use crate::{Client, Error, Result};
pub(crate) use statistics::describe_collection;

/// Lists of documents that travel beside a command, each in place of the array field with its name.
type Sequences<'a> = &'a [(&'a str, Vec<&'a RawDocument>)];

/// Runs commands in their wire format, for a server or a shell. Others want
/// [`Database::run_command`](crate::Database::run_command).
///
/// It owns the cursors that its commands open. No other session can use them, and they are closed when it is
/// dropped, or after ten idle minutes. A client keeps at most 10,000, which may hold four times its memory budget or
/// 256 MiB. Past that, the session that has the most loses an idle one.
///
/// ```
/// # ebbdb::example!(client, orders);
/// use ebbdb::bson::rawdoc;
/// let (session, document) = (client.session(), rawdoc! { "_id": 4 });
/// let reply = session.run_command("shop", &rawdoc! { "insert": "orders" }, &[("documents", vec![&document])]);
/// assert_eq!(reply, rawdoc! { "n": 1, "ok": 1.0 });
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[derive(Debug)]
pub struct Session {
    client: Client,
    id: u64,
    oversees: bool,
}

impl Session {
    pub(crate) fn new(client: Client) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { client, id: NEXT_ID.fetch_add(1, Ordering::Relaxed), oversees: false }
    }

    /// Lets it close the cursors of every session, as a server's administrator may. It still can't read them.
    #[must_use]
    pub fn overseeing(mut self) -> Self {
        self.oversees = true;
        self
    }

    /// Closes its cursors, or all of them if it is [`overseeing`](Self::overseeing).
    pub fn close_cursors(&self) {
        self.client.0.cursors.close_all((!self.oversees).then_some(self.id));
    }

    /// Runs `command` on a database. Each of `sequences` stands for the array field of that name, as in `OP_MSG`.
    /// All bytes are validated, and a failure is a reply with `ok: 0`.
    pub fn run_command(
        &self,
        database: &str,
        command: &RawDocument,
        sequences: &[(&str, Vec<&RawDocument>)],
    ) -> RawDocumentBuf {
        let validated = validate_to_depth(command.as_bytes(), MAX_REQUEST_DEPTH).map_err(Error::from);
        validated.and_then(|command| self.execute(database, command, sequences)).unwrap_or_else(|error| {
            let mut reply = Builder::new();
            describe(reply.put("ok", 0.0), &error);
            reply.put("codeName", &*error.code_name());
            reply.finish()
        })
    }

    /// `command` is valid BSON; `sequences` may not be.
    pub(crate) fn execute(
        &self,
        database: &str,
        command: &RawDocument,
        sequences: Sequences,
    ) -> Result<RawDocumentBuf> {
        namespace::check_database(database)?;
        let command = Command::new(self, database, command, sequences)?;
        let mut reply = Builder::reusing(Vec::with_capacity(512));
        handler(command.name)?(command, &mut reply)?;
        reply.put("ok", 1.0);
        Ok(reply.finish())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.client.0.cursors.close_all(Some(self.id));
    }
}

fn handler(name: &str) -> Result<fn(Command, &mut Builder) -> Result<()>> {
    Ok(match name {
        "find" => read::find,
        "count" => read::count,
        "distinct" => read::distinct,
        "aggregate" => read::aggregate,
        "explain" => read::explain,
        "getMore" => cursors::get_more,
        "killCursors" => cursors::kill_cursors,
        "insert" => write::insert,
        "update" => write::update,
        "delete" => write::delete,
        "findAndModify" | "findandmodify" => write::find_and_modify,
        "create" => catalog::create,
        "drop" => catalog::drop_collection,
        "dropDatabase" => catalog::drop_database,
        "renameCollection" => catalog::rename_collection,
        "listCollections" => catalog::list_collections,
        "listDatabases" => catalog::list_databases,
        "createIndexes" => catalog::create_indexes,
        "listIndexes" => catalog::list_indexes,
        "dropIndexes" | "deleteIndexes" => catalog::drop_indexes,
        "collMod" => catalog::modify_collection,
        "collStats" | "collstats" => statistics::collection,
        "dbStats" | "dbstats" => statistics::database,
        "validate" => statistics::validate,
        "serverStatus" => statistics::server,
        "endSessions" => cursors::end_sessions,
        "ping" => |_, _| Ok(()),
        "buildInfo" | "buildinfo" => server::build_info,
        "getParameter" => server::get_parameter,
        "setParameter" => server::set_parameter,
        "fsync" => server::fsync,
        "backup" => folder::backup,
        "retainChanges" => folder::retain_changes,
        "compact" => server::compact,
        "commitTransaction" | "abortTransaction" => fail!(IllegalOperation, "{NO_TRANSACTIONS}"),
        _ => fail!(CommandNotFound, "no such command: '{name}'"),
    })
}

/// Drivers and libraries recognise a standalone server by these words.
const NO_TRANSACTIONS: &str = "Transaction numbers are only allowed on a replica set member or mongos";

/// A command on its way to its handler.
struct Command<'a> {
    session: &'a Session,
    database: &'a str,
    name: &'a str,
    /// The value of the first field, which is usually a collection's name.
    subject: Value<'a>,
    arguments: Arguments<'a>,
    bytes: usize,
}

impl<'a> Command<'a> {
    fn new(
        session: &'a Session,
        database: &'a str,
        command: &'a RawDocument,
        sequences: Sequences<'a>,
    ) -> Result<Self> {
        let beside = sequences.iter().flat_map(|(_, documents)| documents).copied();
        let bytes = beside.chain([command]).map(|document| document.as_bytes().len()).sum();
        if bytes > MAX_MESSAGE_BYTES {
            fail!(BSONObjectTooLarge, "the command has {bytes} bytes, and the limit is {MAX_MESSAGE_BYTES}");
        }
        let mut fields = fields(command);
        let Some((name, subject)) = fields.next() else { fail!(CommandNotFound, "the command is empty") };
        let name = str::from_utf8(name).unwrap_or_default();
        let arguments = Arguments::of_command(name, fields, sequences)?;
        Ok(Self { session, database, name, subject, arguments, bytes })
    }

    fn store(&self) -> &'a Store {
        self.session.client.store()
    }

    /// The collection that the first field names.
    fn namespace(&self) -> Result<Namespace> {
        match self.subject.as_str() {
            Some(collection) => Namespace::new(self.database, collection),
            None => fail!(InvalidNamespace, "{} takes a collection's name, not {}", self.name, self.subject.kind()),
        }
    }

    /// Refuses the arguments that were not taken, and only then gives the means to act.
    fn target<'t>(&self, namespace: &'t Namespace) -> Result<Target<'t, 'static>>
    where
        'a: 't,
    {
        Ok(Target { store: self.accept()?, namespace, transaction: None })
    }

    /// Like `target`, for a command that is not about documents.
    fn accept(&self) -> Result<&'a Store> {
        self.arguments.finish().map(|()| self.store())
    }

    fn require_admin(&self) -> Result<()> {
        if self.database != "admin" {
            fail!(Unauthorized, "{} may only be run against the admin database", self.name);
        }
        Ok(())
    }
}

/// Adds the fields that a failed command and a failed write have in common.
fn describe(reply: &mut Builder, error: &Error) {
    reply.put("errmsg", &*error.to_string()).put("code", error.code());
    if let Some(key) = error.duplicate_key() {
        for (name, document) in [("keyPattern", &key.key_pattern), ("keyValue", &key.key_value)] {
            reply.put(name, RawDocumentBuf::try_from(document).unwrap_or_default());
        }
    }
}

/// A count or a size, as an int32 where it fits. JavaScript and Python then show a plain number.
pub(crate) fn number(value: impl TryInto<i64>) -> ValueBuf {
    let value = value.try_into().unwrap_or(i64::MAX);
    i32::try_from(value).map_or(value.into(), ValueBuf::from)
}
