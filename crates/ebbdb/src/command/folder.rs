//! The commands about the folder as a whole that MongoDB lacks.

use std::path::Path;
use std::time::Duration;

use ebbdb_query::{Builder, fail};

use super::{Command, number};
use crate::{Result, Retention};

/// `{ backup: "/absolute/path" }`
pub(super) fn backup(command: Command, _: &mut Builder) -> Result<()> {
    command.require_admin()?;
    command.accept()?;
    // A client can't know the server's working folder.
    match command.subject.as_str().map(Path::new).filter(|path| path.is_absolute()) {
        Some(path) => command.session.client.backup(path),
        None => fail!(BadValue, "backup takes the absolute path of a new folder, not {}", command.subject),
    }
}

/// `{ retainChanges: 1 }` reports the retention. With `seconds` or `bytes` it first sets it, and 0 turns it off.
pub(super) fn retain_changes(mut command: Command, reply: &mut Builder) -> Result<()> {
    command.require_admin()?;
    if command.subject.to_exact_i64() != Some(1) {
        fail!(InvalidOptions, "write {{retainChanges: 1, seconds: N}} or {{retainChanges: 1, bytes: N}}");
    }
    let wanted = (command.arguments.unsigned("seconds")?, command.arguments.unsigned("bytes")?);
    command.accept()?;
    let client = &command.session.client;
    match wanted {
        (Some(_), Some(_)) => fail!(InvalidOptions, "retainChanges takes seconds or bytes, not both"),
        (Some(0), _) | (_, Some(0)) => client.set_retention(None)?,
        (Some(seconds), _) => client.set_retention(Some(Retention::Time(Duration::from_secs(seconds))))?,
        (_, Some(bytes)) => client.set_retention(Some(Retention::Size(bytes)))?,
        (None, None) => {}
    }
    match client.retention() {
        Some(Retention::Time(time)) => reply.put("seconds", number(time.as_secs())),
        Some(Retention::Size(bytes)) => reply.put("bytes", number(bytes)),
        None => reply,
    };
    Ok(())
}
