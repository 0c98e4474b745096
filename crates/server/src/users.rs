//! The users: stored in `admin.system.users` in MongoDB's form, and kept in memory while the server runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use bson::{Document, doc};
use ebbdb::{Client, Collection, Result, Session};
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use crate::roles::{Power, Role};
use crate::scram::Credential;

pub(crate) const ADMIN: &str = "admin";
/// The collection in [`ADMIN`] that holds the credentials.
pub(crate) const USERS: &str = "system.users";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct User {
    #[serde(rename = "user")]
    pub name: String,
    /// The database that it was created in, which clients give as `authSource`.
    pub db: String,
    pub credentials: Credentials,
    pub roles: Vec<Role>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom_data: Option<Document>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Credentials {
    #[serde(rename = "SCRAM-SHA-256")]
    pub scram: Credential,
}

impl User {
    pub fn new(db: &str, name: &str, scram: Credential, roles: Vec<Role>) -> Self {
        Self { name: name.into(), db: db.into(), credentials: Credentials { scram }, roles, custom_data: None }
    }

    pub fn id(&self) -> String {
        id(&self.db, &self.name)
    }
}

fn id(db: &str, name: &str) -> String {
    format!("{db}.{name}")
}

/// What the connections of one user share. A change to the user reaches them all at once.
pub(crate) struct Account {
    /// Owns the user's cursors, since a driver may continue one on another connection.
    pub session: Session,
    /// Empty once the user is dropped. A new user of the same name has a new account.
    user: RwLock<Option<User>>,
}

impl Account {
    pub fn user(&self) -> Option<User> {
        self.user.read().clone()
    }

    pub fn exists(&self) -> bool {
        self.user.read().is_some()
    }

    pub fn may(&self, power: Power, database: &str) -> bool {
        self.user.read().iter().flat_map(|user| &user.roles).any(|role| role.allows(power, database))
    }
}

pub(crate) struct Users {
    client: Client,
    accounts: RwLock<BTreeMap<String, Arc<Account>>>,
    /// Held through a change, which waits for the disk. Logins don't need it.
    changing: Mutex<()>,
}

impl Users {
    pub fn load(client: &Client) -> Result<Self> {
        let users = Self { client: client.clone(), accounts: RwLock::default(), changing: Mutex::default() };
        for user in users.stored().find(doc! {}).run()? {
            users.remember(user?);
        }
        Ok(users)
    }

    fn stored(&self) -> Collection<User> {
        self.client.database(ADMIN).collection(USERS)
    }

    pub fn account(&self, db: &str, name: &str) -> Option<Arc<Account>> {
        // A user's name may hold a dot and a database's may not, so with this an id names one user.
        self.accounts.read().get(&id(db, name)).filter(|_| !db.contains('.')).cloned()
    }

    pub fn get(&self, db: &str, name: &str) -> Option<User> {
        self.account(db, name)?.user()
    }

    pub fn all(&self) -> Vec<User> {
        self.accounts.read().values().filter_map(|account| account.user()).collect()
    }

    /// Creates, changes or drops a user, durably. `change` is given what there is, and returns what there is to be.
    pub fn change(
        &self,
        db: &str,
        name: &str,
        change: impl FnOnce(Option<User>) -> Result<Option<User>>,
    ) -> Result<()> {
        let _changing = self.changing.lock();
        let (id, stored) = (id(db, name), self.stored());
        if let Some(user) = change(self.get(db, name))? {
            stored.replace_one(doc! { "_id": id }, &user).upsert(true).run()?;
            self.remember(user);
        } else {
            stored.delete_one(doc! { "_id": &id }).run()?;
            if let Some(account) = self.accounts.write().remove(&id) {
                *account.user.write() = None;
                account.session.close_cursors();
            }
        }
        Ok(())
    }

    /// Adds or replaces a user in memory only.
    pub fn remember(&self, user: User) {
        let new_account = || Arc::new(Account { session: self.client.session(), user: RwLock::default() });
        let account = self.accounts.write().entry(user.id()).or_insert_with(new_account).clone();
        *account.user.write() = Some(user);
    }
}
