//! The three roles. Each allows no more than MongoDB's role of the same name.

use ebbdb::Result;
use ebbdb_query::{Value, fail};
use serde::{Deserialize, Serialize};

/// What may be done in a database. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Power {
    Read,
    ReadWrite,
    /// Everything, in every database.
    Root,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Role {
    #[serde(rename = "role")]
    pub power: Power,
    pub db: String,
}

impl Role {
    pub fn root() -> Self {
        Self { power: Power::Root, db: "admin".into() }
    }

    /// Reads `{role, db}`, or a name, which then applies to `database`.
    pub fn parse(role: Value, database: &str) -> Result<Self> {
        let named = role.get("role").and_then(Value::as_str).zip(role.get("db").and_then(Value::as_str));
        let Some((name, db)) = named.or(role.as_str().map(|name| (name, database))) else {
            fail!(BadValue, "a role must be a name or {{role, db}}, not {role}")
        };
        let power = match (name, db) {
            ("read", _) => Power::Read,
            ("readWrite", _) => Power::ReadWrite,
            ("root", "admin") => Power::Root,
            _ => fail!(RoleNotFound, "there is no role {name}@{db}; there are read, readWrite and root@admin"),
        };
        Ok(Self { power, db: db.into() })
    }

    pub fn allows(&self, power: Power, database: &str) -> bool {
        self.power == Power::Root || (self.power >= power && self.db == database)
    }
}
