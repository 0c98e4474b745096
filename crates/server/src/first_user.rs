//! The user that the server makes for itself, so that it is locked from its first start and still easy to use.
//!
//! Its password is in a private file in the database's folder: whoever can read that could read the data anyway.
//! Without the file, or without any user, a new password is made. The user is stored before the file is written, so a
//! crash between the two only makes that happen again.

use std::path::Path;
use std::{fs, io};

use ebbdb::{Client, ErrorKind, Result};

use crate::roles::Role;
use crate::scram::{self, Credential};
use crate::users::{ADMIN, User, Users};

pub(crate) const NAME: &str = "ebbdb";
const FILE_NAME: &str = "ebbdb.password";

/// The first user's password, made if need be. There is none if that user was dropped or given another.
pub(crate) fn password(client: &Client, users: &Users) -> Result<Option<String>> {
    let file = client.folder().map(|folder| folder.join(FILE_NAME));
    if let Some(file) = &file
        && !users.all().is_empty()
        && let Some(password) = read(file)?
    {
        let is_current = users.get(ADMIN, NAME).is_some_and(|user| user.credentials.scram.is_of(&password));
        if !is_current {
            tracing::info!("{} no longer lets anyone in; remove it to get a new password", file.display());
        }
        return Ok(is_current.then_some(password));
    }

    let password = scram::random_text()?;
    let user = User::new(ADMIN, NAME, Credential::new(&password, scram::FEWEST_ITERATIONS)?, vec![Role::root()]);
    users.remember(user.clone());
    let Some(file) = file.filter(|_| !client.store().options().read_only) else {
        tracing::info!("the password is for this run only");
        return Ok(Some(password));
    };
    let keep = || {
        // A file from before all users were dropped must not outlive a crash, to be taken for the new user's.
        let _ = fs::remove_file(&file);
        users.change(ADMIN, NAME, |_| Ok(Some(user)))?;
        Result::<()>::Ok(ebbdb_disk::replace_private_file(&file, format!("{password}\n").as_bytes())?)
    };
    match keep() {
        Ok(()) => tracing::info!("made the user {NAME}, whose password is in {}", file.display()),
        Err(error) if error.kind() == ErrorKind::DiskFull => {
            tracing::warn!("the password is for this run only: {error}")
        }
        Err(error) => return Err(error),
    }
    Ok(Some(password))
}

fn read(file: &Path) -> Result<Option<String>> {
    match fs::read(file) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).trim().to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(ebbdb_disk::Error::io("read", file, error).into()),
    }
}
