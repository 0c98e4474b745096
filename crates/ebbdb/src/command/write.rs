//! The commands that write documents.

use std::borrow::Cow;

use bson::RawDocument;
use ebbdb_query::{Builder, Kind, MAX_WRITES, Value, ValueBuf, fail, validate_to_depth};

use super::arguments::Arguments;
use super::{Command, describe, number};
use crate::encoding::{Encoded, MAX_REQUEST_DEPTH};
use crate::operation::{Change, EmptyTimestamps, Modification, Query, Report, Write, WriteOptions, as_document};
use crate::{Error, Result, ReturnDocument};

/// Past this size of a reply, errors go without their text, so that it stays within 16 MiB.
const MAX_ERROR_BYTES: usize = 1 << 20;

pub(super) fn insert(mut command: Command, reply: &mut Builder) -> Result<()> {
    let documents = statements(&mut command.arguments, "documents")?;
    let report = run(command, documents.iter().map(|document| Write::Insert(document.as_bytes())))?;
    append_errors(reply.put("n", number(report.counts.inserted_count)), &report.errors);
    Ok(())
}

pub(super) fn update(mut command: Command, reply: &mut Builder) -> Result<()> {
    let updates = parse_list(&mut command)?;
    let Report { counts, errors, .. } = run(command, updates.iter().map(Write::Modify))?;
    reply.put("n", number(counts.matched_count + counts.upserted_ids.len() as u64));
    if !counts.upserted_ids.is_empty() {
        reply.open("upserted", Kind::Array);
        for (index, id) in &counts.upserted_ids {
            reply.open_element(Kind::Document).put("index", number(*index)).put("_id", ValueBuf::try_from(id)?).close();
        }
        reply.close();
    }
    append_errors(reply.put("nModified", number(counts.modified_count)), &errors);
    Ok(())
}

pub(super) fn delete(mut command: Command, reply: &mut Builder) -> Result<()> {
    let deletes = parse_list(&mut command)?;
    let report = run(command, deletes.iter().map(Write::Modify))?;
    append_errors(reply.put("n", number(report.counts.deleted_count)), &report.errors);
    Ok(())
}

pub(super) fn find_and_modify(mut command: Command, reply: &mut Builder) -> Result<()> {
    let (namespace, modification) = (command.namespace()?, parse_find_and_modify(&mut command.arguments)?);
    let options = parse_options(&mut command.arguments)?;
    let Report { counts, returned, .. } =
        command.target(&namespace)?.write_one(Write::Modify(&modification), options)?;
    let written = counts.matched_count + counts.deleted_count + counts.upserted_ids.len() as u64;
    reply.open("lastErrorObject", Kind::Document).put("n", number(written));
    if matches!(modification.change, Change::Update(_)) {
        reply.put("updatedExisting", counts.matched_count > 0);
    }
    if let Some((_, id)) = counts.upserted_ids.first() {
        reply.put("upserted", ValueBuf::try_from(id)?);
    }
    reply.close().append("value", returned.as_deref().map_or(Value::NULL, |bytes| as_document(bytes).into()));
    Ok(())
}

fn run<'a>(mut command: Command, writes: impl Iterator<Item = Write<'a>>) -> Result<Report> {
    let (namespace, options) = (command.namespace()?, parse_options(&mut command.arguments)?);
    let mut report = Report::default();
    command.target(&namespace)?.write(&Vec::from_iter(writes), options, &mut report)?;
    Ok(report)
}

fn parse_options(arguments: &mut Arguments) -> Result<WriteOptions> {
    let ordered = arguments.boolean("ordered")?.unwrap_or(true);
    let bypass = arguments.flag("bypassEmptyTsReplacement")?;
    let timestamps = if bypass { EmptyTimestamps::Stay } else { EmptyTimestamps::BecomeNow };
    Ok(WriteOptions { ordered, timestamps, ..WriteOptions::DEFAULT })
}

fn statements<'a>(arguments: &mut Arguments<'a>, name: &str) -> Result<Cow<'a, [&'a RawDocument]>> {
    let statements = arguments.require(name, Arguments::documents)?;
    if !(1..=MAX_WRITES).contains(&statements.len()) {
        fail!(InvalidLength, "the command has {} writes, but must have from 1 to {MAX_WRITES}", statements.len());
    }
    Ok(statements)
}

/// The statements of an `update` or a `delete`.
fn parse_list<'a>(command: &mut Command<'a>) -> Result<Vec<Modification<'a>>> {
    let (is_update, arguments) = (command.name == "update", &mut command.arguments);
    let name = if is_update { "updates" } else { "deletes" };
    let shared = Query { variables: arguments.part("let")?, deadline: arguments.deadline()?, ..Query::default() };
    let parse = |statement: &&'a RawDocument| {
        let mut arguments = Arguments::of(name, validate_to_depth(statement.as_bytes(), MAX_REQUEST_DEPTH)?);
        let filter = Some(arguments.require("q", Arguments::part)?);
        let query = Query { filter, hint: arguments.hint(), ..shared.clone() };
        let modification =
            if is_update { parse_update(query, &mut arguments) } else { parse_delete(query, &mut arguments) }?;
        arguments.finish().map(|()| modification)
    };
    statements(arguments, name)?.iter().map(parse).collect()
}

fn parse_update<'a>(query: Query<'a>, arguments: &mut Arguments<'a>) -> Result<Modification<'a>> {
    Ok(Modification {
        query: Query { sort: arguments.part("sort")?, ..query },
        change: arguments.require("u", parse_change)?,
        array_filters: parse_array_filters(arguments)?,
        upsert: arguments.flag("upsert")?,
        multi: arguments.flag("multi")?,
        returning: None,
    })
}

fn parse_change<'a>(arguments: &mut Arguments<'a>, name: &str) -> Result<Option<Change<'a>>> {
    match arguments.take(name) {
        Some(update) if !update.is_document() && !update.is_array() => {
            fail!(FailedToParse, "an update must be an object or a pipeline, not {}", update.kind())
        }
        update => Ok(update.map(|update| Change::Update(update.into()))),
    }
}

fn parse_delete<'a>(query: Query<'a>, arguments: &mut Arguments<'a>) -> Result<Modification<'a>> {
    let limit = arguments.require("limit", |arguments, name| Ok(arguments.take(name)))?;
    match limit.to_exact_i64() {
        Some(limit @ (0 | 1)) => Ok(Modification { multi: limit == 0, ..Modification::new(query, Change::Delete) }),
        _ => fail!(FailedToParse, "the limit of a delete must be 0 for all or 1 for one, not {limit}"),
    }
}

fn parse_find_and_modify<'a>(arguments: &mut Arguments<'a>) -> Result<Modification<'a>> {
    let query = Query {
        filter: arguments.part("query")?,
        sort: arguments.part("sort")?,
        projection: arguments.part("fields")?,
        variables: arguments.part("let")?,
        hint: arguments.hint(),
        deadline: arguments.deadline()?,
        ..Query::default()
    };
    let (new, upsert) = (arguments.flag("new")?, arguments.flag("upsert")?);
    let array_filters = parse_array_filters(arguments)?;
    let change = match (parse_change(arguments, "update")?, arguments.flag("remove")?) {
        (Some(update), false) => update,
        (None, true) if !new && !upsert && array_filters.is_none() => Change::Delete,
        (None, false) => fail!(FailedToParse, "findAndModify needs either an update or remove: true"),
        (_, true) => fail!(FailedToParse, "remove: true can't go with update, new, upsert or arrayFilters"),
    };
    let returning = Some(if new { ReturnDocument::After } else { ReturnDocument::Before });
    Ok(Modification { query, change, array_filters, upsert, multi: false, returning })
}

/// The one write of a command that is to be explained.
pub(super) fn parse_single<'a>(command: &mut Command<'a>) -> Result<Modification<'a>> {
    parse_options(&mut command.arguments)?;
    if !matches!(command.name, "update" | "delete") {
        return parse_find_and_modify(&mut command.arguments);
    }
    match <[_; 1]>::try_from(parse_list(command)?) {
        Ok([only]) => Ok(only),
        Err(writes) => fail!(InvalidLength, "explain takes one write, not {}", writes.len()),
    }
}

fn append_errors(reply: &mut Builder, errors: &[(usize, Error)]) {
    if errors.is_empty() {
        return;
    }
    let start = reply.size();
    reply.open("writeErrors", Kind::Array);
    for (index, error) in errors {
        reply.open_element(Kind::Document).put("index", number(*index));
        if reply.size() - start < MAX_ERROR_BYTES {
            describe(reply, error);
        } else {
            reply.put("errmsg", "").put("code", error.code());
        }
        reply.close();
    }
    reply.close();
}

/// An element that is not a document fails the whole command, not just its own write.
fn parse_array_filters<'a>(arguments: &mut Arguments<'a>) -> Result<Option<Encoded<'a>>> {
    let filters = arguments.array("arrayFilters")?;
    if let Some(other) = filters.and_then(|filters| filters.elements().find(|filter| !filter.is_document())) {
        fail!(TypeMismatch, "an array filter must be a document, not {}", other.kind());
    }
    Ok(filters.map(Into::into))
}
