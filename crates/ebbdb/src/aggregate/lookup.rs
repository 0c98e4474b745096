//! `$lookup`: for each document, a pipeline over another collection.
//!
//! The `let` variables are constants in that pipeline, so it is parsed anew for each document. If it joins on a field,
//! by `foreignField` or by a leading `$expr` that equates a field with a variable, it reads only the documents with
//! the wanted values: through an index if there is one, and otherwise through a [`JoinTable`].

use std::sync::Arc;

use ebbdb_query::{
    Builder, Datum, Expression, Filter, Kind, Path, Scope, Value, ValueBuf, fail, field_path, fields, set_path,
};

use super::join_table::{JoinTable, reach};
use super::parse::{Nesting, Options};
use super::stages::gather;
use super::{Context, Pipeline, Source, Stage};
use crate::Result;
use crate::plan::Timer;

#[derive(Debug)]
pub(super) struct Lookup {
    from: String,
    output: Path,
    join: Option<Join>,
    variables: Vec<(String, Expression)>,
    scope: Scope,
    stages: ValueBuf,
    nesting: Nesting,
    /// The stages with every variable missing. If there are no variables, they serve for every document.
    pipeline: Pipeline,
}

#[derive(Debug)]
struct Join {
    local: Local,
    foreign: Path,
}

#[derive(Debug)]
enum Local {
    Field(Path),
    /// `"$$variable"`, or a path below one.
    Variable(ValueBuf),
}

impl Lookup {
    pub fn parse(spec: Value, scope: &Scope, nesting: Nesting) -> Result<Self> {
        let options = Options::new("$lookup", spec, &["from", "as", "localField", "foreignField", "let", "pipeline"])?;
        let Some(from) = spec.get("from").and_then(Value::as_str) else {
            fail!(FailedToParse, "$lookup needs the name of a collection of this database as its from");
        };
        let stages = options.get("pipeline", "an array", |stages| stages.is_array().then_some(stages))?;
        let definitions = options.get("let", "a document", Value::as_document)?;
        let join = match (options.path("localField")?, options.path("foreignField")?, stages) {
            (_, _, None) if definitions.is_some() => fail!(FailedToParse, "a $lookup with let needs a pipeline"),
            (Some(local), Some(foreign), _) => Some(Join { local: Local::Field(local), foreign }),
            (None, None, Some(stages)) => {
                stages.elements().map_while(|stage| stage.get("$match")).find_map(join_in_filter)
            }
            _ => fail!(FailedToParse, "$lookup needs both localField and foreignField, or neither and a pipeline"),
        };
        let (mut variables, mut inner) = (Vec::new(), scope.clone());
        for (name, value) in definitions.into_iter().flat_map(|definitions| fields(definitions).named()) {
            variables.push((name.to_owned(), Expression::parse(value, scope)?));
            inner.bind(name, Datum::Missing)?;
        }
        let stages = stages.unwrap_or(Value::EMPTY_ARRAY);
        Ok(Self {
            from: from.to_owned(),
            output: field_path(options.need("as", "a string", Value::as_str)?)?,
            pipeline: Pipeline::parse_nested(stages, &inner, nesting, join.is_some())?,
            join,
            variables,
            scope: scope.clone(),
            stages: stages.into(),
            nesting,
        })
    }

    pub fn over(self: Arc<Self>, mut source: Source, context: &Context) -> Result<Source> {
        let context = context.on(&self.from)?;
        let (mut input, mut table, mut shared) = (Vec::new(), None, None);
        let is_shared = self.join.is_none() && self.variables.is_empty() && !is_random(self.stages.as_value());
        Ok(Box::new(move |into, timer| {
            if !source(&mut input, timer)? {
                return Ok(false);
            }
            let document = Value::new(Kind::Document, &input);
            let results = match shared.take() {
                Some(results) => results,
                None => {
                    let mut results = Builder::new();
                    gather(self.start(document, &context, &mut table, timer)?, timer, &mut results)?;
                    results.finish_as(Kind::Array)
                }
            };
            set_path(document, self.output.as_str(), Some(results.as_value()), into)?;
            shared = is_shared.then_some(results);
            Ok(true)
        }))
    }

    /// Starts the pipeline for one document.
    fn start(
        &self,
        document: Value,
        context: &Context,
        table: &mut Option<JoinTable>,
        timer: &Timer,
    ) -> Result<Source> {
        let mut scope = self.scope.clone();
        for (name, value) in &self.variables {
            scope.bind(name, value.evaluate(document)?.into_owned())?;
        }
        let mut pipeline = match self.variables[..] {
            [] => self.pipeline.clone(),
            _ => Pipeline::parse_nested(self.stages.as_value(), &scope, self.nesting, false)?,
        };
        let Some(Join { local, foreign }) = &self.join else { return pipeline.read(context, None) };
        let variable;
        let mut values = Vec::new();
        match local {
            Local::Field(path) => reach(document, path.as_str(), &mut |value| match value {
                Some(array) if array.is_array() => values.extend(array.elements()),
                value => values.extend(value),
            }),
            Local::Variable(name) => {
                variable = Expression::parse(name.as_value(), &scope)?.evaluate(document)?.into_owned();
                // A dotted path can make an array of parts, which no filter on that path would find.
                if variable.or_null().is_array() && foreign.is_dotted() {
                    return pipeline.read(context, None);
                }
                values.push(variable.or_null());
            }
        }
        if values.is_empty() || values.contains(&Value::UNDEFINED) {
            values.retain(|value| *value != Value::UNDEFINED);
            values.push(Value::NULL);
        }
        pipeline.stages.insert(0, Stage::Match(equal_to_any(foreign, &values)?));
        if has_index(context, foreign, values.contains(&Value::NULL)) {
            return pipeline.read(context, None);
        }
        let table = match table {
            Some(table) => table,
            None => table.insert(JoinTable::build(context, foreign, timer)?),
        };
        pipeline.pipe(table.candidates(&values, context), context)
    }
}

/// An `$eq` of a field and a variable that every match of `filter` satisfies.
fn join_in_filter(filter: Value) -> Option<Join> {
    filter.get("$expr").and_then(join_in_expression).or_else(|| filter.get("$and")?.elements().find_map(join_in_filter))
}

fn join_in_expression(expression: Value) -> Option<Join> {
    if let Some(terms) = expression.get("$and") {
        return terms.elements().find_map(join_in_expression);
    }
    let mut sides = expression.get("$eq")?.elements();
    let (left, right) = (sides.next()?, sides.next()?);
    [(left, right), (right, left)].into_iter().find_map(|(field, variable)| {
        // Only the names of the caller's own variables start in lower case.
        variable.as_str()?.strip_prefix("$$").filter(|name| name.starts_with(char::is_lowercase))?;
        let foreign = field_path(field.as_str()?.strip_prefix('$')?).ok()?;
        Some(Join { local: Local::Variable(variable.into()), foreign })
    })
}

fn is_random(spec: Value) -> bool {
    spec.fields().any(|(name, inner)| matches!(name, b"$rand" | b"$sample") || is_random(inner))
}

fn equal_to_any(path: &Path, values: &[Value]) -> Result<Filter> {
    // `$in` would take a regular expression as a pattern, and refuse a document that looks like an operator.
    let is_plain = |value: &Value| !matches!(value.kind(), Kind::Regex | Kind::Document);
    let mut filter = Builder::new();
    if values.len() > 1 && values.iter().all(is_plain) {
        filter.open(path.as_bytes(), Kind::Document).open("$in", Kind::Array);
        values.iter().for_each(|&value| _ = filter.push(value));
    } else {
        filter.open("$or", Kind::Array);
        for &value in values {
            filter
                .open_element(Kind::Document)
                .open(path.as_bytes(), Kind::Document)
                .append("$eq", value)
                .close()
                .close();
        }
    }
    Ok(Filter::parse(&filter.finish(), &Scope::default())?)
}

/// Whether the planner is sure to have an index for an equality on `path`.
fn has_index(context: &Context, path: &Path, wants_null: bool) -> bool {
    let indexes =
        context.snapshot.collection(&context.namespace).into_iter().flat_map(|collection| collection.indexes());
    indexes
        .map(|index| index.spec())
        .any(|spec| spec.fields()[0].path == *path && !(spec.hidden() || spec.partial() || spec.sparse() && wants_null))
}
