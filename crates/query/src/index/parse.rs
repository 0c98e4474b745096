//! Checks an index's definition as MongoDB does.

use std::sync::Arc;

use bson::{RawDocument, RawDocumentBuf, rawdoc};

use super::{Definition, ID_INDEX_NAME, IndexSpec, MAX_KEY_FIELDS, Options};
use crate::filter::Parser;
use crate::filter::is_operators;
use crate::{Builder, Condition, Filter, KeyField, Kind, Path, Result, Test, Value, equal, fail, field, fields};

/// Levels of `$and`, `$or` and conditions in a partial filter.
const MAX_FILTER_DEPTH: usize = 4;

const MEANINGFUL_OPTIONS: [&str; 10] = [
    "v",
    "key",
    "name",
    "background",
    "unique",
    "hidden",
    "partialFilterExpression",
    "sparse",
    "expireAfterSeconds",
    "collation",
];

/// Obsolete, or for other kinds of index, where MongoDB drops them too.
const IGNORED_OPTIONS: [&str; 12] = [
    "ns",
    "dropDups",
    "min",
    "max",
    "bits",
    "bucketSize",
    "2dsphereIndexVersion",
    "textIndexVersion",
    "default_language",
    "language_override",
    "coarsestIndexedLevel",
    "finestIndexedLevel",
];

const REFUSED_OPTIONS: [&str; 5] = ["weights", "wildcardProjection", "storageEngine", "clustered", "prepareUnique"];

pub(super) fn is_known_option(name: &str) -> bool {
    MEANINGFUL_OPTIONS.iter().chain(&IGNORED_OPTIONS).chain(&REFUSED_OPTIONS).any(|known| *known == name)
}

impl Options {
    pub(super) fn parse(spec: &RawDocument) -> Result<Self> {
        let mut options = Self::default();
        for (name, value) in fields(spec).named() {
            options.set(name, value)?;
        }
        if let Some(missing) = ["key", "name"].into_iter().find(|name| field(spec, name).is_none()) {
            fail!(FailedToParse, "The '{missing}' field is a required property of an index specification");
        }
        if equal(Value::document(&options.key), Value::document(&rawdoc! { "_id": -1 })) {
            fail!(BadValue, "The field 'key' for an _id index must be {{_id: 1}}");
        }
        let id_key = rawdoc! { "_id": 1 };
        if equal(Value::document(&options.key), Value::document(&id_key)) {
            let allowed = |name: &str| matches!(name, "v" | "key" | "name" | "ns" | "collation");
            if let Some((name, _)) = fields(spec).named().find(|(name, _)| !allowed(name)) {
                fail!(
                    InvalidIndexSpecificationOption,
                    "The field '{name}' is not valid for an _id index specification"
                );
            }
            return Ok(Self { name: ID_INDEX_NAME.into(), key: id_key, unique: true, ..options });
        }
        match options.name.as_str() {
            ID_INDEX_NAME => fail!(BadValue, "The index name '_id_' is reserved for the _id index"),
            "*" => fail!(BadValue, "The index name '*' is not valid"),
            name if name.is_empty() || name.contains('\0') => fail!(CannotCreateIndex, "{name:?} is no index name"),
            _ => Ok(options),
        }
    }

    fn set(&mut self, name: &str, value: Value) -> Result<()> {
        let expect = |fits: bool, wanted: &str| -> Result<()> {
            if !fits {
                fail!(TypeMismatch, "The field '{name}' must be {wanted}, but got {value}");
            }
            Ok(())
        };
        let flag = || expect(value.kind() == Kind::Bool || value.is_number(), "a boolean").map(|()| value.is_truthy());
        let document = || expect(value.is_document(), "an object").map(|()| value.as_document().map(ToOwned::to_owned));
        match name {
            "key" => self.key = document()?.unwrap_or_default(),
            "partialFilterExpression" => self.filter = document()?,
            "name" => {
                expect(value.kind() == Kind::String, "a string")?;
                self.name = value.as_str().unwrap_or_default().into();
            }
            "v" => {
                expect(value.is_number(), "a number")?;
                if !matches!(value.to_exact_i64(), Some(1 | 2)) {
                    fail!(CannotCreateIndex, "an index's version must be 1 or 2, not {value}");
                }
            }
            "background" => self.background = Some(flag()?),
            "unique" => self.unique = flag()?,
            "sparse" => self.sparse = Some(flag()?),
            "hidden" => self.hidden = expect(value.kind() == Kind::Bool, "a boolean").map(|()| value.is_truthy())?,
            "expireAfterSeconds" => match value.to_truncated_i64().map(i32::try_from) {
                Some(Ok(seconds @ 0..)) => self.lifetime_seconds = Some(seconds),
                _ => {
                    fail!(CannotCreateIndex, "expireAfterSeconds must be a number from 0 to {}, not {value}", i32::MAX)
                }
            },
            "collation" if value.get("locale").and_then(Value::as_str) == Some("simple") => {}
            "collation" => fail!(NotImplemented, "collations are not supported"),
            "prepareUnique" | "clustered" if !value.is_truthy() => {}
            _ if IGNORED_OPTIONS.contains(&name) => {}
            _ if REFUSED_OPTIONS.contains(&name) => {
                fail!(CannotCreateIndex, "the index option '{name}' is not supported")
            }
            _ => fail!(InvalidIndexSpecificationOption, "The field '{name}' is not valid for an index specification"),
        }
        Ok(())
    }

    fn to_document(&self) -> RawDocumentBuf {
        let mut out = Builder::new();
        out.put("v", 2).append("key", Value::document(&self.key)).put("name", self.name.as_str());
        let optional = [
            ("background", self.background.map(Value::bool)),
            ("unique", (self.unique && self.name != ID_INDEX_NAME).then_some(Value::bool(true))),
            ("hidden", self.hidden.then_some(Value::bool(true))),
            ("partialFilterExpression", self.filter.as_deref().map(Value::document)),
            ("sparse", self.sparse.map(Value::bool)),
        ];
        for (name, value) in optional {
            if let Some(value) = value {
                out.append(name, value);
            }
        }
        if let Some(seconds) = self.lifetime_seconds {
            out.put("expireAfterSeconds", seconds);
        }
        out.finish()
    }
}

impl IndexSpec {
    pub(super) fn new(options: Options) -> Result<Self> {
        let fields = key_fields(&options.key)?;
        if options.lifetime_seconds.is_some() && fields.len() > 1 {
            fail!(CannotCreateIndex, "TTL indexes are single-field indexes, compound indexes do not support TTL");
        }
        let filter = options.filter.as_deref().map(partial_filter).transpose()?;
        let membership = match (&filter, options.sparse == Some(true)) {
            (Some(_), true) => {
                fail!(CannotCreateIndex, "cannot mix \"partialFilterExpression\" and \"sparse\" options")
            }
            (Some(filter), false) => filter.condition().clone(),
            (None, true) => {
                Condition::any(fields.iter().map(|field| Condition::Field(field.path.clone(), Test::Exists)))
            }
            (None, false) => Condition::TRUE,
        };
        Ok(Self(Arc::new(Definition { document: options.to_document(), options, fields, filter, membership })))
    }
}

fn key_fields(pattern: &RawDocument) -> Result<Vec<KeyField>> {
    let mut parsed = Vec::<KeyField>::new();
    for (name, direction) in fields(pattern).named() {
        if let Some(kind @ ("text" | "hashed" | "2d" | "2dsphere" | "geoHaystack")) = direction.as_str() {
            fail!(CannotCreateIndex, "{kind} indexes are not supported");
        }
        if name.ends_with("$**") {
            fail!(CannotCreateIndex, "wildcard indexes are not supported");
        }
        let Some(number) = direction.to_f64().filter(|number| number.abs() > 0.0) else {
            fail!(
                CannotCreateIndex,
                "the direction of {name:?} in an index must be a number other than 0, not {direction}"
            );
        };
        let path = Path::new(name)?;
        let reserved = |part: &str| part.starts_with('$') && !matches!(part, "$id" | "$ref" | "$db");
        if name.starts_with('$') || path.parts().any(|part| part.is_empty() || reserved(part)) {
            fail!(CannotCreateIndex, "the index path {name:?} has a part that is empty or starts with '$'");
        }
        if parsed.len() == MAX_KEY_FIELDS {
            fail!(Location(13103), "an index may have at most {MAX_KEY_FIELDS} fields");
        }
        parsed.push(KeyField { path, descending: number < 0.0 });
    }
    let Some(flip) = parsed.first().map(|first| first.descending) else {
        fail!(CannotCreateIndex, "Index keys cannot be empty");
    };
    parsed.iter_mut().for_each(|field| field.descending ^= flip);
    Ok(parsed)
}

fn partial_filter(filter: &RawDocument) -> Result<Filter> {
    let condition = Parser::new(None).document(filter.into())?;
    if partial_depth(filter.into())? > MAX_FILTER_DEPTH {
        fail!(CannotCreateIndex, "a partialFilterExpression may be at most {MAX_FILTER_DEPTH} levels deep");
    }
    Ok(condition.into())
}

/// Refuses what a partial filter may not hold, and counts its levels as written. Several conditions side by side count
/// as an `$and`.
fn partial_depth(filter: Value) -> Result<usize> {
    let refuse = |name: &str, what: Value| -> Result<usize> {
        let hint = if name == "$exists" { ". To index documents that lack a field, compare it with null" } else { "" };
        fail!(CannotCreateIndex, "Expression not supported in partial index: {name}: {what}{hint}")
    };
    let mut depths = Vec::new();
    for (name, value) in filter.fields().named() {
        match name {
            "$comment" => {}
            "$and" | "$or" => {
                let deepest =
                    value.elements().try_fold(0, |most, child| partial_depth(child).map(|depth| depth.max(most)));
                depths.push(1 + deepest?);
            }
            _ if name.starts_with('$') || value.kind() == Kind::Regex => return refuse(name, value),
            _ if !is_operators(value) => depths.push(1),
            _ => {
                let plain = |item: Value| item.kind() != Kind::Regex && !is_operators(item);
                for (operator, argument) in value.fields().named() {
                    depths.push(match operator {
                        "$eq" | "$lt" | "$lte" | "$gt" | "$gte" | "$in" | "$type" => 1,
                        "$exists" if argument.is_truthy() => 1,
                        "$all" if argument != Value::EMPTY_ARRAY && argument.elements().all(plain) => 2,
                        _ => return refuse(operator, argument),
                    });
                }
            }
        }
    }
    Ok(depths.iter().max().unwrap_or(&1) + usize::from(depths.len() > 1))
}
