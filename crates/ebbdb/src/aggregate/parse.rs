//! From the BSON of a pipeline to its stages.

use std::sync::Arc;

use bson::{RawDocument, rawdoc};
use ebbdb_query::{Builder, Expression, Filter, Grouping, Kind, Path, Projection, Scope, SortSpec, Value};
use ebbdb_query::{compare, fail, field_path, split_stage};

use super::{Lookup, Pipeline, Report, Stage, Unwind};
use crate::Result;

/// Pulling a document takes a call for each stage, so these limits bound the stack.
const MAX_STAGES: usize = 1000;
const MAX_NESTING: usize = 20;
const HEAVY_STAGE: usize = 10;

/// What encloses a pipeline.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Nesting {
    pipelines: usize,
    stages: usize,
}

/// The names of the other collections that a pipeline reads, at any depth, all in its own database.
///
/// A server checks permissions with it. It looks only at the form of the stages, and doesn't check them.
#[doc(hidden)]
pub fn collections_read_by(pipeline: Value) -> Vec<String> {
    let mut names = Vec::new();
    for (stage, spec) in pipeline.elements().flat_map(Value::fields) {
        let (name, inner) = match stage {
            b"$lookup" => (spec.get("from"), Vec::from_iter(spec.get("pipeline"))),
            b"$unionWith" => (spec.get("coll").or(Some(spec)), Vec::from_iter(spec.get("pipeline"))),
            b"$facet" => (None, spec.elements().collect()),
            _ => continue,
        };
        names.extend(name.and_then(Value::as_str).map(str::to_owned));
        names.extend(inner.into_iter().flat_map(collections_read_by));
    }
    names
}

impl Pipeline {
    pub fn parse(stages: Value, scope: &Scope) -> Result<Self> {
        Self::parse_nested(stages, scope, Nesting::default(), false)
    }

    /// `is_piped` tells that its input will be other than a whole collection.
    pub(super) fn parse_nested(stages: Value, scope: &Scope, outer: Nesting, is_piped: bool) -> Result<Self> {
        if !stages.is_array() {
            fail!(TypeMismatch, "a pipeline must be an array of stages, not {}", stages.kind());
        }
        let nesting = Nesting {
            pipelines: outer.pipelines + 1,
            stages: outer.stages + stages.elements().map(weight).sum::<usize>(),
        };
        if nesting.stages > MAX_STAGES || outer.pipelines > MAX_NESTING {
            fail!(
                FailedToParse,
                "a pipeline may be nested {MAX_NESTING} deep and have {MAX_STAGES} stages, \
                 where each that sorts, groups or combines counts as {HEAVY_STAGE}"
            );
        }
        let mut pipeline = Self::default();
        for (position, stage) in stages.elements().enumerate() {
            match split_stage(stage)? {
                (name @ ("$collStats" | "$indexStats"), _) if position > 0 || is_piped => {
                    fail!(Location(40602), "{name} can only be the first stage of a pipeline over a collection")
                }
                (name, spec) => pipeline.parse_stage(name, spec, scope, nesting)?,
            }
        }
        Ok(pipeline)
    }

    fn parse_stage(&mut self, name: &str, spec: Value, scope: &Scope, nesting: Nesting) -> Result<()> {
        let stage = match name {
            "$match" => Stage::Match(Filter::parse(document(name, spec)?, scope)?),
            "$sort" => sort(document(name, spec)?)?,
            "$skip" => Stage::Skip(whole_number(name, spec, 0)?),
            "$limit" => Stage::Limit(whole_number(name, spec, 1)?),
            "$sample" => {
                Stage::Sample(Options::new(name, spec, &["size"])?.need("size", "a positive number", positive)?)
            }
            "$unwind" => Stage::Unwind(Unwind::parse(spec)?),
            "$group" => group(document(name, spec)?, scope)?,
            "$lookup" => Stage::Lookup(Arc::new(Lookup::parse(spec, scope, nesting)?)),
            "$unionWith" => union(spec, scope, nesting)?,
            "$facet" => facet(spec, scope, nesting)?,
            "$collStats" | "$indexStats" => Stage::Report(Report::parse(name, spec)?),
            "$count" => {
                self.push(count(spec, scope)?);
                return self.parse_stage("$project", Value::document(&rawdoc! { "_id": 0 }), scope, nesting);
            }
            "$sortByCount" => {
                self.push(count_by(spec, scope)?);
                sort(&rawdoc! { "count": -1 })?
            }
            "$bucket" => {
                self.push(bucket(spec, scope)?);
                sort(&rawdoc! { "_id": 1 })?
            }
            _ => match Projection::parse_stage(name, spec, scope)? {
                Some(projection) => Stage::Reshape(Arc::new(projection)),
                None => fail!(Location(40324), "the pipeline stage {name} is unknown or not supported"),
            },
        };
        self.push(stage);
        Ok(())
    }
}

/// How much a stage counts toward [`MAX_STAGES`].
fn weight(stage: Value) -> usize {
    let light =
        ["$match", "$skip", "$limit", "$project", "$set", "$addFields", "$unset", "$replaceRoot", "$replaceWith"];
    if light.iter().any(|name| stage.get(name).is_some()) { 1 } else { HEAVY_STAGE }
}

fn document<'a>(stage: &str, spec: Value<'a>) -> Result<&'a RawDocument> {
    let Some(document) = spec.as_document() else {
        fail!(FailedToParse, "{stage} takes a document, not {}", spec.kind())
    };
    Ok(document)
}

fn whole_number(stage: &str, spec: Value, least: i64) -> Result<u64> {
    match spec.to_exact_i64() {
        Some(number) if number >= least => Ok(number.cast_unsigned()),
        _ => fail!(BadValue, "{stage} takes a whole number of at least {least}, not {spec}"),
    }
}

fn positive(number: Value) -> Option<u64> {
    number.to_truncated_i64().filter(|&number| number > 0).map(i64::cast_unsigned)
}

fn sort(spec: &RawDocument) -> Result<Stage> {
    let sort = SortSpec::parse(spec)?;
    if sort.fields().is_empty() {
        fail!(Location(15976), "$sort needs at least one field");
    }
    Ok(Stage::Sort(sort))
}

fn group(spec: &RawDocument, scope: &Scope) -> Result<Stage> {
    Ok(Stage::Group(Arc::new(Grouping::parse(spec, scope)?)))
}

/// A `$group` that counts each value of `id` in the field `name`.
fn counting(id: Value, name: &str, scope: &Scope) -> Result<Stage> {
    let mut spec = Builder::new();
    spec.append("_id", id).open(name, Kind::Document).put("$sum", 1);
    group(&spec.finish(), scope)
}

fn count(spec: Value, scope: &Scope) -> Result<Stage> {
    match spec.as_str() {
        Some(name) if name != "_id" && !name.contains('\0') && field_path(name).is_ok_and(|path| !path.is_dotted()) => {
            counting(Value::NULL, name, scope)
        }
        _ => fail!(Location(40156), "$count takes a plain field name other than _id, not {spec}"),
    }
}

/// Whether `spec` is a field path or an operator, and so is not a constant by mistake.
fn is_computed(spec: Value) -> bool {
    spec.text().or(spec.fields().next().map(|(name, _)| name)).is_some_and(|text| text.starts_with(b"$"))
}

fn count_by(spec: Value, scope: &Scope) -> Result<Stage> {
    if !is_computed(spec) {
        fail!(Location(40147), "$sortByCount takes a \"$path\" or an operator, not {spec}");
    }
    counting(spec, "count", scope)
}

/// A `$group` by a `$switch` over the boundaries.
fn bucket(spec: Value, scope: &Scope) -> Result<Stage> {
    let options = Options::new("$bucket", spec, &["groupBy", "boundaries", "default", "output"])?;
    let by = options.need("groupBy", "a \"$path\" or an operator", |by| is_computed(by).then_some(by))?;
    let constant = |value| Some(Expression::parse(value, scope).ok()?.constant()?.get()?.to_buf());
    let boundaries = options.need("boundaries", "two or more ascending constants of one type", |list| {
        let all: Vec<_> = list.elements().map(constant).collect::<Option<_>>()?;
        let ascends = |[a, b]: [Value; 2]| a.kind().rank() == b.kind().rank() && compare(a, b).is_lt();
        let ascending = all.array_windows().all(|[a, b]| ascends([a.as_value(), b.as_value()]));
        (list.is_array() && all.len() > 1 && ascending).then_some(all)
    })?;
    let default = options.get("default", "a constant outside the boundaries", |default| {
        let (default, low, high) = (constant(default)?, boundaries.first()?.as_value(), boundaries.last()?.as_value());
        (compare(default.as_value(), low).is_lt() || compare(default.as_value(), high).is_ge()).then_some(default)
    })?;
    let mut id = Builder::new();
    id.open("$switch", Kind::Document).open("branches", Kind::Array);
    for [low, high] in boundaries.array_windows() {
        id.open_element(Kind::Document).open("case", Kind::Document).open("$and", Kind::Array);
        for (operator, bound) in [("$gte", low), ("$lt", high)] {
            id.open_element(Kind::Document).open(operator, Kind::Array).push(by);
            id.open_element(Kind::Document).append("$literal", bound.as_value()).close().close().close();
        }
        id.close().close().open("then", Kind::Document).append("$literal", low.as_value()).close().close();
    }
    id.close();
    if let Some(default) = default {
        id.open("default", Kind::Document).put("$literal", default);
    }
    let id = id.finish_as(Kind::Document);
    let Some(output) = options.get("output", "a document", Value::as_document)? else {
        return counting(id.as_value(), "count", scope);
    };
    let mut spec = Builder::new();
    Value::document(output).fields().for_each(|(name, accumulator)| _ = spec.append(name, accumulator));
    spec.put("_id", id);
    group(&spec.finish(), scope)
}

fn union(spec: Value, scope: &Scope, nesting: Nesting) -> Result<Stage> {
    let collection = match spec.as_str() {
        Some(collection) => collection,
        None => Options::new("$unionWith", spec, &["coll", "pipeline"])?.need("coll", "a string", Value::as_str)?,
    };
    let stages = spec.get("pipeline").unwrap_or(Value::EMPTY_ARRAY);
    Ok(Stage::Union(collection.to_owned(), Pipeline::parse_nested(stages, scope, nesting, false)?))
}

fn facet(spec: Value, scope: &Scope, nesting: Nesting) -> Result<Stage> {
    if document("$facet", spec)?.is_empty() {
        fail!(Location(40169), "$facet needs at least one pipeline");
    }
    let parse = |(name, stages): (&str, Value)| {
        if field_path(name)?.is_dotted() {
            fail!(Location(16412), "the name {name:?} in $facet can't hold a dot");
        }
        Ok((name.to_owned(), Pipeline::parse_nested(stages, scope, nesting, true)?))
    };
    spec.fields().named().map(parse).collect::<Result<_>>().map(Stage::Facet)
}

/// The named options of a stage.
pub(super) struct Options<'a> {
    stage: &'a str,
    spec: Value<'a>,
}

impl<'a> Options<'a> {
    /// Refuses any option that is not `known`.
    pub fn new(stage: &'a str, spec: Value<'a>, known: &[&str]) -> Result<Self> {
        document(stage, spec)?;
        if let Some((name, _)) = spec.fields().named().find(|(name, _)| !known.contains(name)) {
            fail!(IDLUnknownField, "{stage} does not support the option {name:?}");
        }
        Ok(Self { stage, spec })
    }

    /// An option that `read` accepts, and that the error otherwise describes as `wanted`.
    pub fn get<T>(&self, name: &str, wanted: &str, read: impl FnOnce(Value<'a>) -> Option<T>) -> Result<Option<T>> {
        match self.spec.get(name).map(|value| (read(value), value)) {
            Some((None, value)) => fail!(TypeMismatch, "the {name} of {} must be {wanted}, not {value}", self.stage),
            read => Ok(read.and_then(|(option, _)| option)),
        }
    }

    pub fn need<T>(&self, name: &str, wanted: &str, read: impl FnOnce(Value<'a>) -> Option<T>) -> Result<T> {
        let Some(option) = self.get(name, wanted, read)? else { fail!(FailedToParse, "{} needs {name:?}", self.stage) };
        Ok(option)
    }

    pub fn path(&self, name: &str) -> Result<Option<Path>> {
        Ok(self.get(name, "a string", Value::as_str)?.map(field_path).transpose()?)
    }

    pub fn positive(&self, name: &str) -> Result<Option<u64>> {
        self.get(name, "a positive number", positive)
    }
}
