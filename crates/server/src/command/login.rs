//! The commands that authenticate a connection.

use std::sync::Arc;

use bson::spec::BinarySubtype;
use bson::{Binary, Document, doc, serialize_to_bson};
use ebbdb::{Error, Result};
use ebbdb_query::{Code, Value, fail};

use super::{Caller, Command};
use crate::scram::{self, Challenge, MECHANISM, Opening};
use crate::users::Account;

/// A login under way. Any mistake ends it.
pub(super) struct Conversation {
    account: Arc<Account>,
    challenge: Challenge,
    /// Unless it asks not to, a client sends one more, empty message after its proof.
    skips_empty_exchange: bool,
    is_proved: bool,
}

pub(super) fn start(caller: &mut Caller, command: Command) -> Result<Document> {
    caller.conversation = None;
    if command.get("mechanism").and_then(Value::as_str) != Some(MECHANISM) {
        fail!(MechanismUnavailable, "the only authentication mechanism is {MECHANISM}");
    }
    let opening = payload(command).and_then(Opening::parse).ok_or_else(|| refuse("the first message is malformed"))?;
    let account = caller.server.users.account(command.database, &opening.user);
    let Some((user, account)) = account.and_then(|account| Some((account.user()?, account))) else {
        // The name is not logged: a mistyped URI puts a password in its place.
        return Err(refuse(&format!("there is no such user in the database {:?}", command.database)));
    };
    let (message, challenge) = opening.challenge(user.credentials.scram, &scram::random_text()?);
    let skips_empty_exchange =
        command.get("options").and_then(|options| options.get("skipEmptyExchange")).is_some_and(Value::is_truthy);
    caller.conversation = Some(Conversation { account, challenge, skips_empty_exchange, is_proved: false });
    Ok(reply(message, false))
}

pub(super) fn proceed(caller: &mut Caller, command: Command) -> Result<Document> {
    let Some(conversation) = caller.conversation.take() else { fail!(ProtocolError, "saslStart must come first") };
    let Conversation { account, challenge, .. } = &conversation;
    let user = account.user().filter(|user| user.credentials.scram == challenge.credential);
    let user = user.ok_or_else(|| refuse("the user was dropped or changed meanwhile"))?;
    let mut message = String::new();
    if !conversation.is_proved {
        let signature = payload(command).and_then(|proof| challenge.verify(proof));
        message = signature.ok_or_else(|| refuse(&format!("wrong password for {:?}", user.id())))?;
        if !conversation.skips_empty_exchange {
            caller.conversation = Some(Conversation { is_proved: true, ..conversation });
            return Ok(reply(message, false));
        }
    }
    caller.account = Some(conversation.account);
    caller.server.connections.admit(caller.connection);
    Ok(reply(message, true))
}

pub(super) fn logout(caller: &mut Caller, _: Command) -> Result<Document> {
    caller.account = None;
    Ok(Document::new())
}

pub(super) fn status(caller: &mut Caller, _: Command) -> Result<Document> {
    let user = caller.account.as_ref().and_then(|account| account.user());
    let names: Vec<_> = user.iter().map(|user| doc! { "user": &user.name, "db": &user.db }).collect();
    let roles = serialize_to_bson(&user.map_or_default(|user| user.roles))?;
    Ok(doc! { "authInfo": { "authenticatedUsers": names, "authenticatedUserRoles": roles } })
}

fn payload(command: Command<'_>) -> Option<&str> {
    str::from_utf8(command.get("payload")?.as_binary()?.1).ok()
}

fn reply(message: String, done: bool) -> Document {
    let payload = Binary { subtype: BinarySubtype::Generic, bytes: message.into_bytes() };
    doc! { "conversationId": 1, "done": done, "payload": payload }
}

/// The log gets the reason, and the client doesn't.
fn refuse(reason: &str) -> Error {
    tracing::warn!("authentication failed: {reason}");
    ebbdb_query::Error::new(Code::AuthenticationFailed, "Authentication failed.").into()
}
