//! The commands that manage users.

use bson::{Document, doc, serialize_to_bson};
use ebbdb::Result;
use ebbdb_query::{Value, fail, fields};

use super::{Caller, Command};
use crate::roles::{Power, Role};
use crate::scram::{self, Credential, MECHANISM};
use crate::users::User;

/// A login must fit in the small messages of the handshake.
const MAX_NAME_BYTES: usize = 1024;

pub(super) fn create(caller: &mut Caller, command: Command) -> Result<Document> {
    let Settings { credential, roles, custom_data } = Settings::parse(command)?;
    let (Some(credential), Some(roles)) = (credential, roles) else {
        fail!(BadValue, "createUser needs 'pwd' and 'roles'")
    };
    let (db, name) = (command.database, user_name(command)?);
    caller.server.users.change(db, name, |existing| match existing {
        Some(_) => fail!(Location(51003), "User \"{name}@{db}\" already exists"),
        None => Ok(Some(User { custom_data, ..User::new(db, name, credential, roles) })),
    })?;
    tracing::info!("createUser {name:?} in {db:?}");
    Ok(Document::new())
}

pub(super) fn update(caller: &mut Caller, command: Command) -> Result<Document> {
    let Settings { credential, roles, custom_data } = Settings::parse(command)?;
    if credential.is_none() && roles.is_none() && custom_data.is_none() {
        fail!(BadValue, "updateUser needs 'pwd', 'roles' or 'customData'");
    }
    change(caller, command, |old| {
        let (credential, roles) = (credential.unwrap_or(old.credentials.scram), roles.unwrap_or(old.roles));
        Some(User { custom_data: custom_data.or(old.custom_data), ..User::new(&old.db, &old.name, credential, roles) })
    })
}

pub(super) fn change_roles(caller: &mut Caller, command: Command) -> Result<Document> {
    refuse_others(command, &["roles"])?;
    let Some(roles) = parse_roles(command)? else { fail!(BadValue, "{} needs 'roles'", command.name) };
    change(caller, command, |mut user| {
        user.roles.retain(|role| !roles.contains(role));
        if command.name == "grantRolesToUser" {
            user.roles.extend(roles);
        }
        Some(user)
    })
}

pub(super) fn remove(caller: &mut Caller, command: Command) -> Result<Document> {
    refuse_others(command, &[])?;
    change(caller, command, |_| None)
}

/// Changes or drops the existing user that the command names.
fn change(caller: &Caller, command: Command, change: impl FnOnce(User) -> Option<User>) -> Result<Document> {
    let (db, name) = (command.database, user_name(command)?);
    caller.server.users.change(db, name, |existing| match existing {
        Some(user) => Ok(change(user)),
        None => fail!(UserNotFound, "User \"{name}@{db}\" not found"),
    })?;
    tracing::info!("{} {name:?} in {db:?}", command.name);
    Ok(Document::new())
}

/// `usersInfo`. Anyone may ask about themselves, and `root` about all.
pub(super) fn describe(caller: &mut Caller, command: Command) -> Result<Document> {
    refuse_others(command, &["showCustomData"])?;
    let (subject, users) = (command.subject, &caller.server.users);
    let for_all_databases = subject.get("forAllDBs").is_some_and(Value::is_truthy);
    let found = if for_all_databases || subject.is_number() || subject.as_bool().is_some() {
        caller.require(Power::Root, command.database, command.name)?;
        users.all().into_iter().filter(|user| for_all_databases || user.db == command.database).collect()
    } else {
        let own = caller.account.as_ref().and_then(|account| account.user());
        let mut found = Vec::new();
        for asked in if subject.is_array() { subject.elements().collect() } else { vec![subject] } {
            let qualified = asked.get("db").and_then(Value::as_str).zip(asked.get("user").and_then(Value::as_str));
            let Some((db, name)) = qualified.or(asked.as_str().map(|name| (command.database, name))) else {
                fail!(BadValue, "usersInfo takes 1, a name, {{user, db}}, a list of those, or {{forAllDBs: true}}")
            };
            if own.as_ref().is_none_or(|own| own.db != db || own.name != name) {
                caller.require(Power::Root, db, command.name)?;
            }
            found.extend(users.get(db, name));
        }
        found
    };
    let shows_custom_data = command.get("showCustomData").is_none_or(Value::is_truthy);
    let describe = |user: User| {
        let mut entry = doc! { "_id": user.id(), "user": user.name, "db": user.db };
        if let Some(custom_data) = user.custom_data.filter(|_| shows_custom_data) {
            entry.insert("customData", custom_data);
        }
        entry.extend(doc! { "roles": serialize_to_bson(&user.roles)?, "mechanisms": [MECHANISM] });
        Ok(entry)
    };
    Ok(doc! { "users": found.into_iter().map(describe).collect::<Result<Vec<_>>>()? })
}

/// What `createUser` and `updateUser` can set.
struct Settings {
    credential: Option<Credential>,
    roles: Option<Vec<Role>>,
    custom_data: Option<Document>,
}

impl Settings {
    fn parse(command: Command) -> Result<Self> {
        refuse_others(command, &["pwd", "roles", "customData", "mechanisms", "digestPassword"])?;
        if command.get("digestPassword").is_some_and(|digest| !digest.is_truthy()) {
            fail!(BadValue, "{MECHANISM} needs the password itself, so digestPassword can't be false");
        }
        if command.get("mechanisms").is_some_and(|list| !list.elements().any(|name| name.as_str() == Some(MECHANISM))) {
            fail!(BadValue, "mechanisms must include {MECHANISM}, which is the only one");
        }
        let password = command.typed("pwd", "a string", Value::as_str)?;
        Ok(Self {
            credential: password.map(|password| Credential::new(password, scram::ITERATIONS)).transpose()?,
            roles: parse_roles(command)?,
            custom_data: command
                .typed("customData", "an object", Value::as_document)?
                .map(Document::try_from)
                .transpose()?,
        })
    }
}

fn parse_roles(command: Command) -> Result<Option<Vec<Role>>> {
    let Some(list) = command.typed("roles", "an array", |list| list.is_array().then_some(list))? else {
        return Ok(None);
    };
    let mut roles = list.elements().map(|role| Role::parse(role, command.database)).collect::<Result<Vec<_>>>()?;
    roles.iter().try_for_each(|role| ebbdb::check_database(&role.db))?;
    roles.sort();
    roles.dedup();
    Ok(Some(roles))
}

fn user_name(command: Command<'_>) -> Result<&str> {
    ebbdb::check_database(command.database)?;
    match command.subject.as_str() {
        Some(name) if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains('\0') => Ok(name),
        _ => fail!(BadValue, "{} takes a user's name, of 1 to {MAX_NAME_BYTES} bytes and without NUL", command.name),
    }
}

/// Refuses a field that is not `known`, unless it asks for nothing, or any command may carry it.
fn refuse_others(command: Command, known: &[&str]) -> Result<()> {
    for (name, value) in fields(command.document).named().skip(1) {
        let is_empty = !value.is_truthy() || value == Value::EMPTY_ARRAY || value == Value::EMPTY_DOCUMENT;
        let is_generic = name.starts_with('$')
            || name.starts_with("api")
            || matches!(name, "lsid" | "comment" | "maxTimeMS" | "readConcern" | "writeConcern");
        if !(known.contains(&name) || is_empty || is_generic) {
            fail!(NotImplemented, "the option '{}.{name}' is not implemented", command.name);
        }
    }
    Ok(())
}
