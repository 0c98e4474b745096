//! Whether a caller may run a command.
//!
//! A role is for a whole database, and only `renameCollection` can name a collection outside its own: the library
//! refuses a `$lookup` or a `$unionWith` that tries to. So collections matter in one case, that of the credentials.

use ebbdb::{Result, collections_read_by};
use ebbdb_query::{MAX_DEPTH, Value, fail, validate_to_depth};

use super::{Caller, Command, look_up};
use crate::roles::Power;
use crate::users::{ADMIN, USERS};

/// What a command asks of its caller.
#[derive(Clone, Copy)]
pub(super) enum Need {
    /// It is part of the handshake.
    Nothing,
    /// Any user. The handler shows each what is theirs.
    Login,
    /// `read` on the command's database.
    Read,
    /// `readWrite` on the command's database.
    Write,
    /// What the command inside it needs.
    Explained,
    /// `readWrite` on the databases of the old name and the new.
    Renaming,
    Root,
}

impl Caller<'_> {
    /// Whether it is past the handshake.
    pub fn is_admitted(&self) -> bool {
        !self.server.authentication || self.account.as_ref().is_some_and(|account| account.exists())
    }

    pub(super) fn may(&self, power: Power, database: &str) -> bool {
        !self.server.authentication || self.account.as_ref().is_some_and(|account| account.may(power, database))
    }

    pub(super) fn authorize(&self, need: Need, command: Command) -> Result<()> {
        let power = match need {
            Need::Nothing => return Ok(()),
            _ if !self.is_admitted() => fail!(Unauthorized, "Command {} requires authentication", command.name),
            Need::Login => return Ok(()),
            Need::Explained => return self.authorize_explain(command),
            Need::Renaming => return self.authorize_rename(command),
            Need::Read => Power::Read,
            Need::Write => Power::ReadWrite,
            Need::Root => Power::Root,
        };
        self.require(power, command.database, command.name)?;
        if command.database == ADMIN { spare_credentials(command) } else { Ok(()) }
    }

    pub(super) fn require(&self, power: Power, database: &str, command: &str) -> Result<()> {
        if self.may(power, database) {
            return Ok(());
        }
        let role = match power {
            Power::Read => "read",
            Power::ReadWrite => "readWrite",
            Power::Root => "root",
        };
        fail!(Unauthorized, "not authorized on {database} to execute command {command}: it needs the role {role}")
    }

    fn authorize_explain(&self, command: Command) -> Result<()> {
        let inner = command.subject.as_document().map(|inner| Command::new(command.database, inner));
        match inner.map(|inner| (inner, look_up(inner.name))) {
            Some((inner, Some((need @ (Need::Read | Need::Write), _)))) => self.authorize(need, inner),
            // The library has the words for why it can't be explained.
            Some((inner, _)) => self.authorize(Need::Root, inner),
            None => self.authorize(Need::Root, command),
        }
    }

    fn authorize_rename(&self, command: Command) -> Result<()> {
        for namespace in [Some(command.subject), command.get("to")] {
            let namespace = namespace.and_then(Value::as_str).unwrap_or_default();
            let (database, collection) = namespace.split_once('.').unwrap_or((namespace, ""));
            self.require(Power::ReadWrite, database, command.name)?;
            if (database, collection) == (ADMIN, USERS) {
                return refuse_credentials();
            }
        }
        Ok(())
    }
}

/// Refuses a command on `admin` that would touch the stored users.
fn spare_credentials(command: Command) -> Result<()> {
    let is_touched = match command.name {
        "dropDatabase" => true,
        // Without a collection's name, it is about all of them.
        "aggregate" if command.subject.as_str().is_none_or(|collection| collection == USERS) => true,
        "aggregate" => {
            validate_to_depth(command.document.as_bytes(), MAX_DEPTH)?;
            command.get("pipeline").into_iter().flat_map(collections_read_by).any(|collection| collection == USERS)
        }
        _ => command.subject.as_str() == Some(USERS),
    };
    if is_touched { refuse_credentials() } else { Ok(()) }
}

fn refuse_credentials() -> Result<()> {
    fail!(Unauthorized, "not authorized: this would reach {ADMIN}.{USERS}, which only the commands about users may")
}
