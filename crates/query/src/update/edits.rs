//! A document of update operators, as a sorted list of paths and what happens at each.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::operator::Operator;
use super::rewrite::{Rewrite, Step, Steps};
use crate::expression::finish_bytes;
use crate::{Builder, ElementFilter, FieldSet, Fields, MAX_DEPTH, Path, Result, Value, array_index, fail};

#[derive(Debug)]
pub(super) struct Edit<'a> {
    pub path: &'a str,
    pub operator: Operator<'a>,
}

/// In the order of [`compare_paths`]. No path lies below another.
#[derive(Debug, Default)]
pub(super) struct Edits<'a> {
    edits: SmallVec<Edit<'a>, 2>,
    array_filters: Vec<(String, ElementFilter)>,
    positional: bool,
}

/// The order in which new fields are added: by bytes, except that array positions go by value.
pub(super) fn compare_names(a: &[u8], b: &[u8]) -> Ordering {
    let place = |name: &[u8]| match name.first() {
        None | Some(..=b'0') => 0,
        _ => array_index(name).unwrap_or(usize::MAX),
    };
    (place(a), a).cmp(&(place(b), b))
}

fn compare_paths(a: &str, b: &str) -> Ordering {
    let mut orders = a.split('.').zip(b.split('.')).map(|(a, b)| compare_names(a.as_bytes(), b.as_bytes()));
    orders.find(|order| order.is_ne()).unwrap_or(a.len().cmp(&b.len()))
}

/// The identifier of `$[identifier]`, which is empty for `$[]`.
#[inline]
pub(super) fn identifier(part: &str) -> Option<&str> {
    part.strip_prefix("$[")?.strip_suffix(']')
}

/// Whether one path lies within the other, or they part where only one treats the parent as an array to go through.
fn conflict(a: &str, b: &str) -> bool {
    let parting = a.split('.').zip(b.split('.')).find(|(a, b)| a != b);
    parting.is_none_or(|(a, b)| identifier(a).is_some() != identifier(b).is_some())
}

impl<'a> Edits<'a> {
    pub fn parse(spec: Value<'a>, array_filters: Fields, now: i64) -> Result<Self> {
        let mut edits = Self::default();
        array_filters.values().try_for_each(|filter| edits.define(filter))?;
        for (name, arguments) in spec.fields().named() {
            let parse = Operator::parser(name)?;
            if !arguments.is_document() {
                fail!(FailedToParse, "{name} takes a document of fields, not {}", arguments.kind());
            }
            for (path, argument) in arguments.fields().named() {
                match parse(argument, now)? {
                    Operator::MoveTo(target) => edits.push_move(path, target)?,
                    operator => edits.push(path, operator)?,
                }
            }
        }
        for (name, _) in &edits.array_filters {
            if !edits.edits.iter().any(|edit| edit.path.split('.').any(|part| identifier(part) == Some(name))) {
                fail!(FailedToParse, "the array filter {name:?} is not used in the update");
            }
        }
        if let Some((a, b)) = edits.sort() {
            fail!(ConflictingUpdateOperators, "updating the path {b:?} conflicts with updating {a:?}");
        }
        Ok(edits)
    }

    /// The edits that give a document the values which a filter fixes.
    pub fn seeding(equalities: &[(&'a Path, Value<'a>)]) -> Result<Self> {
        let mut edits = Self::default();
        for &(path, value) in equalities {
            edits.push(path.as_str(), Operator::Set(value))?;
        }
        if let Some((a, b)) = edits.sort() {
            fail!(NotSingleValueField, "an upsert can't take its fields from a filter that fixes both {a:?} and {b:?}");
        }
        Ok(edits)
    }

    /// Sorts the edits, and gives two paths that conflict. If any do, two neighbours do.
    fn sort(&mut self) -> Option<(&'a str, &'a str)> {
        self.edits.sort_unstable_by(|a, b| compare_paths(a.path, b.path));
        self.edits.array_windows().map(|[a, b]| (a.path, b.path)).find(|(a, b)| conflict(a, b))
    }

    fn define(&mut self, filter: Value) -> Result<()> {
        let Some(filter) = filter.as_document() else {
            fail!(TypeMismatch, "an array filter must be a document, not {}", filter.kind());
        };
        let (name, filter) = ElementFilter::for_array_filter(filter)?;
        if self.array_filters.iter().any(|(other, _)| *other == name) {
            fail!(FailedToParse, "two array filters are called {name:?}");
        }
        self.array_filters.push((name, filter));
        Ok(())
    }

    fn push(&mut self, path: &'a str, operator: Operator<'a>) -> Result<()> {
        if path.is_empty() || path.bytes().any(|byte| byte == b'.' || byte == b'$') {
            self.check_parts(path)?;
        }
        self.edits.push(Edit { path, operator });
        Ok(())
    }

    fn check_parts(&mut self, path: &str) -> Result<()> {
        let mut positional = false;
        for (depth, part) in path.split('.').enumerate() {
            match identifier(part) {
                _ if part.is_empty() => fail!(EmptyFieldName, "the update path {path:?} has an empty part"),
                _ if depth == MAX_DEPTH => {
                    fail!(Overflow, "an update path has more parts than the limit of {MAX_DEPTH}")
                }
                each if depth == 0 && (each.is_some() || part == "$") => {
                    fail!(BadValue, "the update path {path:?} can't begin with a positional operator")
                }
                Some(name) if !name.is_empty() && !self.array_filters.iter().any(|(defined, _)| defined == name) => {
                    fail!(BadValue, "no array filter is called {name:?}, as the path {path:?} needs")
                }
                _ if part == "$" && positional => fail!(BadValue, "the update path {path:?} has more than one $"),
                _ => positional |= part == "$",
            }
        }
        self.positional |= positional;
        Ok(())
    }

    fn push_move(&mut self, source: &'a str, target: &'a str) -> Result<()> {
        self.push(source, Operator::MoveTo(target))?;
        self.push(target, Operator::MoveFrom(source))?;
        if source.split('.').chain(target.split('.')).any(|part| part == "$" || identifier(part).is_some()) {
            fail!(BadValue, "$rename can't use positional operators: {source:?} to {target:?}");
        }
        if conflict(source, target) {
            fail!(BadValue, "$rename needs two separate paths, not {source:?} and {target:?}");
        }
        Ok(())
    }

    pub fn fields(&self) -> FieldSet {
        FieldSet::of_paths(self.edits.iter().map(|edit| edit.path))
    }

    /// Whether a path has `$`.
    pub fn is_positional(&self) -> bool {
        self.positional
    }

    pub fn touches_id(&self) -> bool {
        self.edits.iter().any(|edit| matches!(edit.path.as_bytes().strip_prefix(b"_id"), Some([] | [b'.', ..])))
    }

    /// Says whether it did arithmetic on NaN.
    pub fn apply(&self, root: Value, position: Option<usize>, inserting: bool, out: &mut Vec<u8>) -> Result<bool> {
        let mut steps = Steps::new();
        for edit in &self.edits {
            if edit.operator.takes_effect(edit.path, root, inserting)? {
                steps.push(Step::first(edit));
            }
        }
        if self.positional && position.is_none() {
            fail!(BadValue, "the positional operator $ needs a condition on an array in the filter");
        }
        out.clear();
        out.reserve(root.bytes().len() + 64);
        let position = position.map(|position| position.to_string()).unwrap_or_default();
        let builder = Builder::reusing(std::mem::take(out));
        let mut rewrite =
            Rewrite { root, position: &position, array_filters: &self.array_filters, out: builder, met_nan: false };
        rewrite.document(root, &steps)?;
        *out = finish_bytes(rewrite.out)?;
        Ok(rewrite.met_nan)
    }
}
