//! The commands that read documents, and `explain`.

use bson::{Document, RawDocumentBuf, doc};
use ebbdb_query::{Builder, Kind, MAX_DOCUMENT_BYTES, Value, fail, fields};

use super::arguments::Arguments;
use super::cursors::FirstBatch;
use super::{Command, handler, number, write};
use crate::Result;
use crate::operation::{Change, Query};
use crate::plan::Verbosity;

pub(super) fn find(mut command: Command, reply: &mut Builder) -> Result<()> {
    let (namespace, (query, first)) = (command.namespace()?, parse_find(&mut command.arguments)?);
    let stream = command.target(&namespace)?.find(&query)?;
    command.open_cursor(namespace.as_str(), stream, first, reply)
}

fn parse_find<'a>(arguments: &mut Arguments<'a>) -> Result<(Query<'a>, FirstBatch)> {
    let query = Query {
        filter: arguments.part("filter")?,
        sort: arguments.part("sort")?,
        projection: arguments.part("projection")?,
        variables: arguments.part("let")?,
        hint: arguments.hint(),
        skip: arguments.unsigned("skip")?.unwrap_or(0),
        limit: arguments.unsigned("limit")?.filter(|&limit| limit > 0),
        deadline: arguments.deadline()?,
    };
    let first = FirstBatch {
        size: arguments.unsigned("batchSize")?,
        is_only: arguments.flag("singleBatch")?,
        is_lasting: arguments.flag("noCursorTimeout")?,
        deadline: query.deadline,
    };
    Ok((query, first))
}

pub(super) fn count(mut command: Command, reply: &mut Builder) -> Result<()> {
    let (namespace, query) = (command.namespace()?, parse_count(&mut command.arguments)?);
    reply.put("n", number(command.target(&namespace)?.count(&query)?));
    Ok(())
}

fn parse_count<'a>(arguments: &mut Arguments<'a>) -> Result<Query<'a>> {
    arguments.ignore(&["fields"]);
    Ok(Query {
        filter: arguments.part("query")?,
        hint: arguments.hint(),
        skip: arguments.unsigned("skip")?.unwrap_or(0),
        limit: arguments.integer("limit")?.map(i64::unsigned_abs).filter(|&limit| limit > 0),
        deadline: arguments.deadline()?,
        ..Query::default()
    })
}

pub(super) fn distinct(mut command: Command, reply: &mut Builder) -> Result<()> {
    let (namespace, (path, query)) = (command.namespace()?, parse_distinct(&mut command.arguments)?);
    let values = command.target(&namespace)?.distinct(path, &query, MAX_DOCUMENT_BYTES)?;
    reply.open("values", Kind::Array);
    values.iter().for_each(|value| _ = reply.push(value.as_value()));
    reply.close();
    Ok(())
}

fn parse_distinct<'a>(arguments: &mut Arguments<'a>) -> Result<(&'a str, Query<'a>)> {
    let path = arguments.require("key", Arguments::string)?;
    let (filter, hint, deadline) = (arguments.part("query")?, arguments.hint(), arguments.deadline()?);
    Ok((path, Query { filter, hint, deadline, ..Query::default() }))
}

pub(super) fn aggregate(mut command: Command, reply: &mut Builder) -> Result<()> {
    if command.arguments.flag("explain")? {
        return append_all(reply, &explanation(command, Verbosity::QueryPlanner)?);
    }
    let (stages, query) = parse_aggregate(&mut command)?;
    let Some(size) = command.arguments.cursor()? else {
        fail!(FailedToParse, "aggregate needs the option 'cursor', which may be {{}}");
    };
    let namespace = command.namespace()?;
    let stream = command.target(&namespace)?.aggregate(stages, &query)?;
    let first = FirstBatch { size, deadline: query.deadline, ..FirstBatch::default() };
    command.open_cursor(namespace.as_str(), stream, first, reply)
}

fn parse_aggregate<'a>(command: &mut Command<'a>) -> Result<(Value<'a>, Query<'a>)> {
    let arguments = &mut command.arguments;
    let stages = arguments.require("pipeline", Arguments::array)?;
    if command.subject.is_number()
        && let Some((stage, _)) = stages.elements().flat_map(|stage| stage.fields().named()).next()
    {
        fail!(NotImplemented, "a pipeline on a whole database, which begins with {stage}, is not implemented");
    }
    let (variables, hint, deadline) = (arguments.part("let")?, arguments.hint(), arguments.deadline()?);
    Ok((stages, Query { variables, hint, deadline, ..Query::default() }))
}

pub(super) fn explain(mut command: Command, reply: &mut Builder) -> Result<()> {
    let Some(explained) = command.subject.as_document() else {
        fail!(TypeMismatch, "explain takes a command, not {}", command.subject.kind());
    };
    let verbosity = command.arguments.string("verbosity")?.map(Verbosity::parse).transpose()?;
    command.accept()?;
    let inner = Command::new(command.session, command.database, explained, &[])?;
    append_all(reply, &explanation(inner, verbosity.unwrap_or(Verbosity::AllPlansExecution))?)?;
    reply.append("command", command.subject);
    Ok(())
}

/// Explains how a command finds its documents. It writes nothing.
fn explanation(mut command: Command, verbosity: Verbosity) -> Result<Document> {
    let (stage, query) = match command.name {
        "find" => (None, parse_find(&mut command.arguments)?.0),
        "distinct" => (None, parse_distinct(&mut command.arguments)?.1),
        "count" => (Some("COUNT"), parse_count(&mut command.arguments)?),
        "update" | "delete" | "findAndModify" | "findandmodify" => {
            let write = write::parse_single(&mut command)?;
            let stage = if matches!(write.change, Change::Delete) { "DELETE" } else { "UPDATE" };
            (Some(stage), Query { limit: (!write.multi).then_some(1), ..write.query })
        }
        "aggregate" => {
            let (stages, query) = parse_aggregate(&mut command)?;
            command.arguments.cursor()?;
            return command.target(&command.namespace()?)?.explain_aggregate(stages, &query, verbosity);
        }
        name => {
            handler(name)?;
            fail!(IllegalOperation, "{name} can't be explained");
        }
    };
    let mut explanation = command.target(&command.namespace()?)?.explain(&query, verbosity)?;
    if let Some(stage) = stage
        && let Ok(plan) = explanation.get_document_mut("queryPlanner")?.get_document_mut("winningPlan")
    {
        *plan = doc! { "stage": stage, "inputStage": std::mem::take(plan) };
    }
    Ok(explanation)
}

pub(super) fn append_all(reply: &mut Builder, document: &Document) -> Result<()> {
    fields(&RawDocumentBuf::try_from(document)?).for_each(|(name, value)| _ = reply.append(name, value));
    Ok(())
}
