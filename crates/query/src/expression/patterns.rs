//! Operators that match regular expressions.

use std::sync::Arc;

use super::call::{Call, Function, Outcome, Shape, function};
use super::evaluate::Node;
use super::{Datum, check_size, finish};
use crate::{Builder, Code, Error, Kind, Pattern, Result, Value, fail};

const SHAPE: Shape = Shape::Named(&["input", "regex", "options"], 2);

pub(super) const FUNCTIONS: &[Function] = &[
    function("$regexMatch", SHAPE, |call| Ok(search(call, Pattern::is_match)?.unwrap_or(false).into())),
    function("$regexFind", SHAPE, |call| Ok(find(call, 1)?.or_null().elements().next().unwrap_or(Value::NULL).into())),
    function("$regexFindAll", SHAPE, |call| find(call, usize::MAX)),
];

/// Compiles the pattern of a call, if it is one of these operators and the pattern is constant.
pub(super) fn precompile(name: &str, arguments: &[Option<Node>]) -> Result<Option<Arc<Pattern>>> {
    if !FUNCTIONS.iter().any(|function| function.name == name) {
        return Ok(None);
    }
    match [1, 2].map(|at| arguments[at].as_ref().map_or(Some(&Datum::Missing), Node::constant)) {
        [Some(regex), Some(options)] => Ok(compile(regex.or_null(), options.or_null())?.map(Arc::new)),
        _ => Ok(None),
    }
}

fn compile(regex: Value, options: Value) -> Result<Option<Pattern>> {
    let Some(options) = options.as_str().or(options.is_nullish().then_some("")) else {
        fail!(TypeMismatch, "the options of a regular expression must be a string, not {}", options.kind());
    };
    match regex.as_regex().or(regex.as_str().map(|pattern| (pattern, ""))) {
        Some((pattern, "")) => Pattern::new(pattern, options).map(Some),
        Some((pattern, own)) if options.is_empty() => Pattern::new(pattern, own).map(Some),
        Some(_) => fail!(BadValue, "options are given both in the regular expression and beside it"),
        None if regex.is_nullish() => Ok(None),
        None => fail!(TypeMismatch, "regex must be a string or a regular expression, not {}", regex.kind()),
    }
}

/// Runs `search` on the pattern and the input, unless one of them is `null`.
fn search<T>(call: &Call, search: impl FnOnce(&Pattern, &str) -> Result<T>) -> Outcome<Option<T>> {
    let compiled =
        if call.pattern.is_none() { compile(call.values[1].or_null(), call.values[2].or_null())? } else { None };
    let text = if call.value(0).is_ok() { Some(call.string(0)?) } else { None };
    Ok(call.pattern.or(compiled.as_ref()).zip(text).map(|(pattern, text)| search(pattern, text)).transpose()?)
}

/// An array of the first matches, each as `{match, idx, captures}`.
fn find(call: &Call, most: usize) -> Outcome {
    let mut found = Builder::new();
    search(call, |pattern, text| {
        let gave_up = |error| Error::new(Code::Location(51156), format!("the regular expression gave up: {error}"));
        let (mut from, mut counted_to, mut characters) = (0, 0, 0);
        while found.count() < most
            && let Some(captures) = pattern.regex().captures_from_pos(text, from).map_err(gave_up)?
            && let Some(whole) = captures.get(0)
        {
            characters += text.get(counted_to..whole.start()).map_or(0, |passed| passed.chars().count() as i32);
            counted_to = whole.start();
            found.open_element(Kind::Document).put("match", whole.as_str()).put("idx", characters);
            found.open("captures", Kind::Array);
            for capture in captures.iter().skip(1) {
                check_size(
                    found.push(capture.map_or(Datum::NULL, |capture| capture.as_str().into()).or_null()).size(),
                )?;
            }
            check_size(found.close().close().size())?;
            from = text.ceil_char_boundary(whole.end().max(whole.start() + 1));
            if from == text.len() {
                break;
            }
        }
        Ok(())
    })?;
    Ok(finish(found, Kind::Array)?.into())
}
