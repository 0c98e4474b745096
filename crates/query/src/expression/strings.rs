//! Operators on strings. As in MongoDB, only ASCII letters change case.

use std::borrow::Cow;

use super::arrays::search_bounds;
use super::call::{ANY, Call, Function, ONE, Outcome, Shape, TWO, function};
use super::{Datum, check_size, convert, finish};
use crate::{Builder, Kind, fail};

const TRIM: Shape = Shape::Named(&["input", "chars"], 1);
const REPLACE: Shape = Shape::Named(&["input", "find", "replacement"], 3);
const SUBSTRING: Shape = Shape::Listed(3, 3);

pub(super) const FUNCTIONS: &[Function] = &[
    function("$concat", ANY, concatenate),
    function("$toLower", ONE, |call| Ok(coerced(call, 0)?.to_ascii_lowercase().as_str().into())),
    function("$toUpper", ONE, |call| Ok(coerced(call, 0)?.to_ascii_uppercase().as_str().into())),
    function("$strcasecmp", TWO, compare_ignoring_case),
    function("$strLenBytes", ONE, |call| Ok((call.strict(0, Call::string)?.len() as i32).into())),
    function("$strLenCP", ONE, |call| Ok((call.strict(0, Call::string)?.chars().count() as i32).into())),
    function("$substr", SUBSTRING, substring_of_bytes),
    function("$substrBytes", SUBSTRING, substring_of_bytes),
    function("$substrCP", SUBSTRING, substring_of_characters),
    function("$indexOfBytes", Shape::Listed(2, 4), index_of_bytes),
    function("$indexOfCP", Shape::Listed(2, 4), index_of_characters),
    function("$split", TWO, split),
    function("$trim", TRIM, |call| trim(call, |text, blank| text.trim_matches(blank))),
    function("$ltrim", TRIM, |call| trim(call, |text, blank| text.trim_start_matches(blank))),
    function("$rtrim", TRIM, |call| trim(call, |text, blank| text.trim_end_matches(blank))),
    function("$replaceOne", REPLACE, |call| replace(call, 1)),
    function("$replaceAll", REPLACE, |call| replace(call, usize::MAX)),
];

/// The older operators take a number or a date for its text, and `null` for the empty string.
fn coerced<'a>(call: &Call<'a>, position: usize) -> Outcome<Cow<'a, str>> {
    match call.values[position].or_null() {
        value if value.is_nullish() => Ok("".into()),
        value if value.is_number() || matches!(value.kind(), Kind::Date | Kind::Timestamp) => {
            Ok(convert::text(value)?.into())
        }
        _ => call.string(position).map(Cow::from),
    }
}

fn concatenate(call: &Call) -> Outcome {
    let mut text = String::new();
    for position in call.positions() {
        text += call.string(position)?;
        check_size(text.len())?;
    }
    Ok(text.as_str().into())
}

fn compare_ignoring_case(call: &Call) -> Outcome {
    Ok((coerced(call, 0)?.to_ascii_uppercase().cmp(&coerced(call, 1)?.to_ascii_uppercase()) as i32).into())
}

fn substring_of_bytes(call: &Call) -> Outcome {
    let text = coerced(call, 0)?;
    let whole = |position| call.strict(position, |call, at| call.read(at, "a number", |n| n.to_truncated_i64()));
    let start = usize::try_from(whole(1)?).map_err(|_| call.wrong(1, "at least 0"))?.min(text.len());
    let end = usize::try_from(whole(2)?).map_or(text.len(), |length| (start + length).min(text.len()));
    let Some(part) = text.get(start..end) else {
        fail!(BadValue, "{} would split a character; $substrCP counts characters, not bytes", call.name());
    };
    Ok(part.into())
}

/// Where the character at `index` starts; the end of the text counts as one.
fn offset_of(text: &str, index: usize) -> Option<usize> {
    text.char_indices().map(|(offset, _)| offset).chain([text.len()]).nth(index)
}

fn substring_of_characters(call: &Call) -> Outcome {
    let text = coerced(call, 0)?;
    let rest = &text[offset_of(&text, call.strict(1, Call::count)?).unwrap_or(text.len())..];
    Ok(rest[..offset_of(rest, call.strict(2, Call::count)?).unwrap_or(rest.len())].into())
}

/// The offset of the first `sought` that lies wholly within the bytes `start..end`.
fn find_between(text: &str, sought: &str, start: usize, end: usize) -> Option<usize> {
    if sought.is_empty() {
        return (start <= end.min(text.len())).then_some(start);
    }
    let start = text.ceil_char_boundary(start);
    Some(start + text.get(start..text.floor_char_boundary(end))?.find(sought)?)
}

fn index_of_bytes(call: &Call) -> Outcome {
    let (text, sought, (start, end)) = (call.string(0)?, call.strict(1, Call::string)?, search_bounds(call)?);
    Ok(find_between(text, sought, start, end).map_or(-1, |offset| offset as i32).into())
}

fn index_of_characters(call: &Call) -> Outcome {
    let (text, sought, (start, end)) = (call.string(0)?, call.strict(1, Call::string)?, search_bounds(call)?);
    let end = offset_of(text, end).unwrap_or(text.len());
    let found = offset_of(text, start).and_then(|start| find_between(text, sought, start, end));
    Ok(found.map_or(-1, |offset| text[..offset].chars().count() as i32).into())
}

fn split(call: &Call) -> Outcome {
    call.pass_nulls()?;
    let (text, separator) = (call.string(0)?, call.string(1)?);
    if separator.is_empty() {
        return Err(call.wrong(1, "a separator that is not empty"));
    }
    let mut parts = Builder::new();
    for part in text.split(separator) {
        check_size(parts.push(Datum::from(part).or_null()).size())?;
    }
    Ok(finish(parts, Kind::Array)?.into())
}

fn trim(call: &Call, strip: for<'t> fn(&'t str, &dyn Fn(char) -> bool) -> &'t str) -> Outcome {
    let text = call.string(0)?;
    let chosen = call.or(1, None, |call, at| call.string(at).map(Some))?;
    let blank = |c| matches!(c, '\0' | '\t'..='\r' | ' ' | '\u{a0}' | '\u{1680}' | '\u{2000}'..='\u{200a}');
    Ok(strip(text, &|c| chosen.map_or_else(|| blank(c), |chosen| chosen.contains(c))).into())
}

fn replace(call: &Call, most: usize) -> Outcome {
    // Here a wrong type is an error even beside a null.
    let [text, sought, replacement] = match [0, 1, 2].map(|position| call.string(position)) {
        [Ok(text), Ok(sought), Ok(replacement)] => [text, sought, replacement],
        parts => {
            let stops = parts.into_iter().filter_map(Result::err);
            return Err(stops.min_by_key(|stop| matches!(stop, super::call::Stop::Null)).expect("one is not a string"));
        }
    };
    check_size(text.matches(sought).take(most).count() * replacement.len())?;
    Ok(text.replacen(sought, replacement, most).as_str().into())
}
