//! MongoDB's total order over values.

use std::cmp::Ordering;

use crate::exact::Place;
use crate::{Kind, Value};

/// Compares by the rank of the kind, then by value. Numbers compare exactly across kinds, with NaN first and equal to
/// itself. Strings compare by bytes; documents and arrays field by field.
#[inline]
pub fn compare(a: Value, b: Value) -> Ordering {
    a.kind().rank().cmp(&b.kind().rank()).then_with(|| compare_within_rank(a, b))
}

/// Whether [`compare`] finds the two equal.
#[inline]
pub fn equal(a: Value, b: Value) -> bool {
    match a.kind() {
        Kind::Double | Kind::Decimal | Kind::Document | Kind::Array | Kind::JavaScriptWithScope => {
            compare(a, b).is_eq()
        }
        // The other kinds have one encoding for each value.
        kind if kind == b.kind() => a.bytes() == b.bytes(),
        _ => compare(a, b).is_eq(),
    }
}

pub(crate) fn compare_within_rank(a: Value, b: Value) -> Ordering {
    match a.kind() {
        Kind::MinKey | Kind::Undefined | Kind::Null | Kind::MaxKey => Ordering::Equal,
        Kind::Int32 | Kind::Int64 | Kind::Double | Kind::Decimal => match (a.as_integer(), b.as_integer()) {
            (Some(a), Some(b)) => a.cmp(&b),
            _ => Place::of(a).cmp(&Place::of(b)),
        },
        Kind::String | Kind::Symbol | Kind::JavaScript => a.text().cmp(&b.text()),
        Kind::Document | Kind::Array => compare_fields(a, b),
        Kind::Binary | Kind::DbPointer => (a.bytes().len(), a.bytes()).cmp(&(b.bytes().len(), b.bytes())),
        Kind::ObjectId | Kind::Bool | Kind::Regex => a.bytes().cmp(b.bytes()),
        Kind::Date => a.as_date().cmp(&b.as_date()),
        Kind::Timestamp => a.as_timestamp().cmp(&b.as_timestamp()),
        Kind::JavaScriptWithScope => match (a.code_and_scope(), b.code_and_scope()) {
            (Some(a), Some(b)) => compare(a.0, b.0).then_with(|| compare(a.1, b.1)),
            _ => Ordering::Equal,
        },
    }
}

fn compare_fields(a: Value, b: Value) -> Ordering {
    let named = a.is_document();
    let mut others = b.fields();
    for (name, value) in a.fields() {
        let Some((other_name, other)) = others.next() else { return Ordering::Greater };
        let order = (value.kind().rank().cmp(&other.kind().rank()))
            .then_with(|| if named { name.cmp(other_name) } else { Ordering::Equal })
            .then_with(|| compare_within_rank(value, other));
        if order.is_ne() {
            return order;
        }
    }
    if others.next().is_some() { Ordering::Less } else { Ordering::Equal }
}
