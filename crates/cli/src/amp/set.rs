//! The sets of indexes to compare.

use anyhow::{Context, Result, ensure};
use ebbdb_query::{Builder, IndexSpec, Value};

/// Options that would pass for fields, if they were put in a key pattern by mistake.
const OPTIONS: [&str; 4] = ["unique", "sparse", "partialFilterExpression", "expireAfterSeconds"];

/// Indexes that a collection would have together, besides the one on `_id`.
#[derive(Clone)]
pub struct Set {
    /// What the report calls it.
    pub name: String,
    /// Its indexes.
    pub indexes: Vec<IndexSpec>,
}

impl Set {
    /// What the others are compared with.
    pub fn none() -> Self {
        Self { name: "no index".into(), indexes: Vec::new() }
    }

    /// Parses `[NAME=]JSON`.
    pub fn parse(text: &str) -> Result<Self> {
        let named = text.split_once('=').filter(|_| !text.trim_start().starts_with(['{', '[']));
        let (name, json) = named.unwrap_or(("", text));
        let json = super::json_value(json)?;
        let json = json.as_value();
        let definitions = if json.is_array() { json.elements().collect() } else { vec![json] };
        let mut indexes: Vec<_> = definitions.into_iter().map(index).collect::<Result<_>>()?;
        indexes.retain(|index| !index.is_id());
        ensure!(!indexes.is_empty(), "a set needs an index besides the one on _id, which is always measured");
        for (position, index) in indexes.iter().enumerate() {
            ensure!(!index.is_among(indexes[..position].iter())?, "{} is in the set twice", index.name());
        }
        let name = match name.trim() {
            "" => Vec::from_iter(indexes.iter().map(label)).join(" + "),
            name => name.into(),
        };
        Ok(Self { name, indexes })
    }

    /// The set with all but one of its indexes.
    pub fn without(&self, position: usize) -> Self {
        let mut indexes = self.indexes.clone();
        Self { name: format!("{} without {}", self.name, indexes.remove(position).name()), indexes }
    }
}

fn index(definition: Value) -> Result<IndexSpec> {
    definition.as_document().with_context(|| format!("{definition} is no index definition"))?;
    let mut spec = Builder::new();
    let key = definition.get("key").filter(|key| key.is_document());
    if key.is_some() {
        definition.fields().for_each(|(name, value)| _ = spec.append(name, value));
    } else {
        for option in OPTIONS {
            ensure!(definition.get(option).is_none(), "an option goes beside the key: {{key: {{…}}, {option}: …}}");
        }
        spec.append("key", definition);
    }
    if key.and(definition.get("name")).is_none() {
        let parts = key.unwrap_or(definition).fields().named().map(|(path, way)| format!("{path}_{way}"));
        spec.put("name", &*Vec::from_iter(parts).join("_"));
    }
    Ok(IndexSpec::parse(&spec.finish())?)
}

/// The name, and the options that tell it from another index on the same fields.
fn label(index: &IndexSpec) -> String {
    let is_ttl = index.lifetime_millis().is_some();
    let kinds =
        [(index.unique(), "unique "), (index.sparse(), "sparse "), (index.partial(), "partial "), (is_ttl, "TTL ")];
    kinds.into_iter().filter(|(applies, _)| *applies).map(|(_, kind)| kind).chain([index.name()]).collect()
}
