//! Finds the keys that a document has under a pattern such as `{a: 1, "b.c": -1}`, for indexes and for sorts.
//!
//! A document has one key for each element of an array on a path. Paths that go through the same array take the same
//! element. Two different arrays would multiply, and are refused.

use smallvec::SmallVec;

use crate::path::split_first;
use crate::{Path, Result, Value, fail, key};

/// One field of an index or a sort.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyField {
    /// Where its value is.
    pub path: Path,
    /// Whether its bytes are inverted.
    pub descending: bool,
}

impl KeyField {
    /// Appends this field's part of a key. A missing value counts as null.
    #[inline]
    pub fn push(&self, out: &mut Vec<u8>, value: Option<Value>) {
        let start = out.len();
        key::push(out, value.unwrap_or(Value::NULL));
        if self.descending {
            key::invert(&mut out[start..]);
        }
    }
}

/// How far one path has been followed.
#[derive(Clone, Copy)]
pub(crate) struct Reached<'a> {
    /// `None` if the path leads nowhere.
    pub value: Option<Value<'a>>,
    /// If `value` is an array that has yet to be opened: the rest of the path, which may be nothing.
    beyond_array: Option<Option<&'a [u8]>>,
}

impl<'a> Reached<'a> {
    #[inline]
    fn end(value: Option<Value<'a>>) -> Self {
        Self { value, beyond_array: None }
    }

    /// Follows `rest` through documents, up to its end or the next array.
    #[inline]
    fn follow(mut value: Option<Value<'a>>, mut rest: Option<&'a [u8]>) -> Self {
        loop {
            match (value, rest) {
                (Some(array), _) if array.is_array() => return Self { value, beyond_array: Some(rest) },
                (Some(parent), Some(path)) => {
                    let name;
                    (name, rest) = split_first(path);
                    value = parent.get(name);
                }
                _ => return Self::end(value),
            }
        }
    }
}

/// Calls `visit` with the values of each key, perhaps more than once. Bit `i` of the result says that the path of
/// field `i` met an array.
#[inline]
pub(crate) fn for_each_key<'a>(
    fields: &'a [KeyField],
    document: Value<'a>,
    mut visit: impl FnMut(&[Reached<'a>]) -> Result<()>,
) -> Result<u32> {
    let start = |KeyField { path, .. }: &'a KeyField| match path.is_dotted() {
        true => Reached::follow(Some(document), Some(path.as_bytes())),
        false => Reached::follow(document.fields().get(path.as_bytes()), None),
    };
    let (one, several);
    let reached = if let [field] = fields {
        one = [start(field)];
        &one[..]
    } else {
        several = fields.iter().map(start).collect::<Row>();
        &several[..]
    };
    let arrays = reached.iter().rev().fold(0, |bits, path| bits << 1 | u32::from(path.beyond_array.is_some()));
    if arrays == 0 { visit(reached) } else { open_array(fields, reached, &mut visit) }?;
    Ok(arrays)
}

type Row<'a> = SmallVec<Reached<'a>, 4>;

fn open_array<'a>(
    fields: &[KeyField],
    reached: &[Reached<'a>],
    visit: &mut dyn FnMut(&[Reached<'a>]) -> Result<()>,
) -> Result<()> {
    let mut waiting = reached.iter().enumerate().filter_map(|(i, path)| Some((i, path.value?, path.beyond_array?)));
    let Some((first, array, _)) = waiting.clone().next() else { return visit(reached) };
    if let Some((other, ..)) = waiting.clone().find(|(_, other, _)| !std::ptr::eq(other.bytes(), array.bytes())) {
        fail!(
            CannotIndexParallelArrays,
            "cannot index parallel arrays [{}] [{}]",
            fields[other].path,
            fields[first].path
        );
    }
    let mut row = Row::from(reached);
    let mut per_element = SmallVec::<_, 4>::new();
    waiting.try_for_each(|(i, _, rest)| -> Result<()> {
        match rest.map(|rest| at_position(array, rest)).transpose()?.flatten() {
            Some(positioned) => row[i] = positioned,
            None => per_element.push((i, rest)),
        }
        Ok(())
    })?;
    if per_element.is_empty() {
        return open_array(fields, &row, visit);
    }
    let stand_in = (array == Value::EMPTY_ARRAY).then_some(Value::UNDEFINED);
    for element in array.elements().chain(stand_in) {
        for &(i, rest) in &per_element {
            row[i] = match rest {
                None => Reached::end(Some(element)),
                Some(_) if element.is_document() => Reached::follow(Some(element), rest),
                Some(_) => Reached::end(None),
            };
        }
        open_array(fields, &row, visit)?;
    }
    Ok(())
}

/// Follows `path` if it begins with a position that `array` has. An array at the very end is then not opened.
fn at_position<'a>(array: Value<'a>, path: &'a [u8]) -> Result<Option<Reached<'a>>> {
    let (part, rest) = split_first(path);
    if !part.first().is_some_and(u8::is_ascii_digit) {
        return Ok(None);
    }
    let Some(element) = array.fields().get(part) else { return Ok(None) };
    if array.elements().any(|element| element.get(part).is_some()) {
        let part = String::from_utf8_lossy(part);
        fail!(Location(16746), "ambiguous field name: {part:?} is both a position in an array and a field inside it");
    }
    Ok(Some(match rest {
        None if element == Value::EMPTY_ARRAY => Reached::end(Some(Value::UNDEFINED)),
        None => Reached::end(Some(element)),
        Some(_) => Reached::follow(Some(element), rest),
    }))
}
