//! Updates: by operators, by replacement or by a pipeline.
//!
//! An update never changes bytes in place. It writes a new document in one pass over the old, so a failure leaves
//! nothing half done, and "modified" simply means that the bytes differ. As in MongoDB, arithmetic on NaN counts too.

mod edits;
mod operator;
mod rewrite;

use bson::RawDocument;

use self::edits::Edits;
use crate::{Builder, Condition, FieldSet, Filter, Kind, MAX_DOCUMENT_BYTES, Projection, Result, Scope, Value};
use crate::{equal, fail, field};

/// A parsed update, which borrows its specification.
#[derive(Debug)]
pub struct Update<'a>(Form<'a>);

#[derive(Debug)]
enum Form<'a> {
    Operators(Edits<'a>),
    Replacement(Value<'a>),
    Pipeline(Vec<Projection>),
}

impl<'a> Update<'a> {
    /// Parses a document of operators, a replacement, or an array of stages.
    pub fn parse(spec: Value<'a>, array_filters: Option<Value>, scope: &Scope) -> Result<Self> {
        let array_filters = array_filters.map(Value::fields).unwrap_or_default();
        let is_operator = |name: &[u8]| name.starts_with(b"$") && !matches!(name, b"$ref" | b"$id" | b"$db");
        Ok(Self(match spec.kind() {
            Kind::Document if spec.fields().next().is_some_and(|(name, _)| is_operator(name)) => {
                Form::Operators(Edits::parse(spec, array_filters, scope.now())?)
            }
            Kind::Document
                if let Some((name, _)) = spec.fields().named().find(|(name, _)| is_operator(name.as_bytes())) =>
            {
                fail!(
                    DollarPrefixedFieldName,
                    "a replacement can't have the field {name:?}; use $replaceWith in a pipeline"
                )
            }
            Kind::Document => Form::Replacement(spec),
            Kind::Array if array_filters.count() > 0 => fail!(FailedToParse, "a pipeline update takes no arrayFilters"),
            Kind::Array => {
                Form::Pipeline(spec.elements().map(|stage| parse_stage(stage, scope)).collect::<Result<_>>()?)
            }
            kind => fail!(FailedToParse, "an update must be a document or an array, not {kind}"),
        }))
    }

    /// Whether it replaces whole documents.
    pub fn is_replacement(&self) -> bool {
        matches!(self.0, Form::Replacement(_))
    }

    /// The fields that it may read or change. It passes the others on as they are.
    pub fn fields(&self) -> FieldSet {
        if let Form::Operators(edits) = &self.0 { edits.fields() } else { FieldSet::ALL }
    }

    /// Writes the updated document over `out`, and tells whether it differs. `filter` is what matched it, for `$`.
    pub fn apply(&self, document: &RawDocument, filter: &Filter, out: &mut Vec<u8>) -> Result<bool> {
        let met_nan = self.rewrite(document, Some(filter), out)?;
        Ok(met_nan || out != document.as_bytes())
    }

    /// Writes over `out` the document that an upsert inserts when `filter` matches none. It may lack an `_id`.
    pub fn upsert(&self, filter: &Filter, out: &mut Vec<u8>) -> Result<()> {
        if filter.conjuncts().iter().any(has_expression) {
            fail!(QueryFeatureNotAllowed, "$expr is not allowed in the filter of an upsert");
        }
        let mut equalities = filter.equalities();
        if self.is_replacement() {
            equalities.retain(|(path, _)| path.parts().next() == Some("_id"));
            if let Some((path, _)) = equalities.iter().find(|(path, _)| path.is_dotted()) {
                fail!(NotExactValueField, "an upsert that replaces needs the whole _id in its filter, not {path}");
            }
        }
        let mut seed = Vec::new();
        Edits::seeding(&equalities)?.apply(Value::EMPTY_DOCUMENT, None, true, &mut seed)?;
        self.rewrite(sealed(&seed), None, out).map(drop)
    }

    /// There is no `filter` if the document is being inserted. Says whether it did arithmetic on NaN.
    fn rewrite(&self, document: &RawDocument, filter: Option<&Filter>, out: &mut Vec<u8>) -> Result<bool> {
        let mut met_nan = false;
        match &self.0 {
            Form::Operators(edits) => {
                let position = filter.filter(|_| edits.is_positional()).map(|filter| filter.position(document));
                met_nan = edits.apply(document.into(), position.transpose()?.flatten(), filter.is_none(), out)?;
                if edits.touches_id() && field(document, "_id").is_some_and(|id| field(sealed(out), "_id") != Some(id))
                {
                    fail!(ImmutableField, "the update would change the immutable field _id");
                }
            }
            Form::Replacement(replacement) => replace(document, *replacement, out)?,
            Form::Pipeline(stages) => {
                let mut result = document.as_bytes().to_vec();
                for stage in stages {
                    stage.apply(sealed(&result), out)?;
                    std::mem::swap(&mut result, out);
                }
                replace(document, Value::new(Kind::Document, &result), out)?;
            }
        }
        check_stored_size(out.len()).map(|()| met_nan)
    }
}

fn sealed(bytes: &[u8]) -> &RawDocument {
    RawDocument::from_bytes(bytes).expect("a builder wrote it")
}

#[inline]
fn check_stored_size(bytes: usize) -> Result<()> {
    if bytes > MAX_DOCUMENT_BYTES {
        fail!(BSONObjectTooLarge, "the updated document would be larger than the limit of {MAX_DOCUMENT_BYTES} bytes");
    }
    Ok(())
}

fn has_expression(condition: &Condition) -> bool {
    match condition {
        Condition::And(children) | Condition::Or(children) => children.iter().any(has_expression),
        Condition::Not(inner) => has_expression(inner),
        Condition::Field(..) => false,
        Condition::Expression(_) => true,
    }
}

/// The name and the argument of a stage of a pipeline.
pub fn split_stage(stage: Value<'_>) -> Result<(&str, Value<'_>)> {
    let mut fields = stage.fields().named();
    match (fields.next(), fields.next()) {
        _ if !stage.is_document() => {
            fail!(TypeMismatch, "each stage of a pipeline must be a document, not {}", stage.kind())
        }
        (Some(stage), None) => Ok(stage),
        _ => fail!(Location(40323), "each stage of a pipeline must have exactly one field"),
    }
}

fn parse_stage(stage: Value, scope: &Scope) -> Result<Projection> {
    let (name, spec) = split_stage(stage)?;
    let Some(stage) = Projection::parse_stage(name, spec, scope)? else {
        fail!(InvalidOptions, "an update can't have the stage {name}, only $set, $unset, $project and $replaceWith");
    };
    Ok(stage)
}

/// Writes `replacement` with the `_id` first, which it takes from `document` if it has none.
fn replace(document: &RawDocument, replacement: Value, out: &mut Vec<u8>) -> Result<()> {
    let (old, new) = (field(document, "_id"), replacement.get("_id"));
    if let Some(array) = new.filter(|id| id.is_array()) {
        fail!(InvalidIdField, "an _id can't be an array: {array}");
    }
    if let Some((old, new)) = old.zip(new).filter(|&(old, new)| !equal(old, new)) {
        fail!(ImmutableField, "the update would change the immutable field _id from {old} to {new}");
    }
    let mut result = Builder::reusing(std::mem::take(out));
    let id = new.or(old).map(|id| (b"_id".as_slice(), id));
    for (name, value) in id.into_iter().chain(replacement.fields().filter(|(name, _)| name != b"_id")) {
        result.append(name, value);
    }
    *out = crate::expression::finish_bytes(result)?;
    Ok(())
}
