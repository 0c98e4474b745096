//! Closing cursors, which `root` may do to anyone's.

use bson::{Document, RawDocumentBuf};
use ebbdb::Result;
use ebbdb_query::{Value, fail};

use super::{Caller, Command};
use crate::roles::Power;
use crate::users::ADMIN;
use crate::wire::Request;

/// `killCursors`.
pub(super) fn kill(caller: &Caller, request: &Request) -> Result<RawDocumentBuf> {
    Ok(if caller.may(Power::Root, ADMIN) {
        caller.server.overseer.run_command(request.database, request.command, &request.sequences)
    } else {
        caller.forward(request, request.command)
    })
}

/// `killAllSessions` closes the cursors of the users that it lists, or all if it lists none.
pub(super) fn kill_all(caller: &mut Caller, command: Command) -> Result<Document> {
    let name_of =
        |user: Value<'_>| Some((user.get("db")?.as_str()?.to_owned(), user.get("user")?.as_str()?.to_owned()));
    let names: Option<Vec<_>> = command.subject.elements().map(name_of).collect();
    let Some(names) = names.filter(|_| command.subject.is_array()) else {
        fail!(TypeMismatch, "killAllSessions takes an array of {{user, db}}, or an empty one for all users")
    };
    if names.is_empty() {
        caller.server.overseer.close_cursors();
    }
    for account in names.iter().filter_map(|(db, name)| caller.server.users.account(db, name)) {
        account.session.close_cursors();
    }
    Ok(Document::new())
}
