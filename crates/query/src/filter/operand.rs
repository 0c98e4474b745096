//! Checks the arguments of filter operators.

use std::sync::Arc;

use super::parse::is_operators;
use super::test::{Bits, Kinds, Members};
use super::{Comparison, Test};
use crate::{Kind, Pattern, Result, Value, compare, equal, fail};

#[inline]
pub(super) fn comparison(comparison: Comparison, operand: Value) -> Result<Test> {
    match operand.kind() {
        Kind::Undefined => fail!(BadValue, "cannot compare to undefined"),
        Kind::Regex if comparison != Comparison::Eq => fail!(BadValue, "a regex can't be the end of a range"),
        _ => Ok(Test::Compare(comparison, operand.to_buf())),
    }
}

pub(super) fn members(name: &str, list: Value) -> Result<Test> {
    if !list.is_array() {
        fail!(BadValue, "{name} needs an array");
    }
    let (mut values, mut patterns) = (Vec::new(), Vec::new());
    for member in list.elements() {
        match member.kind() {
            Kind::Regex => patterns.push(pattern(member, None)?),
            Kind::Undefined => fail!(BadValue, "{name} cannot compare to undefined"),
            _ if is_operators(member) => fail!(BadValue, "cannot nest $ under {name}"),
            _ => values.push(member.to_buf()),
        }
    }
    values.sort_by(|a, b| compare(a.as_value(), b.as_value()));
    values.dedup_by(|a, b| equal(a.as_value(), b.as_value()));
    Ok(match (values.len(), patterns.len()) {
        (1, 0) => Test::Compare(Comparison::Eq, values.remove(0)),
        _ => Test::In(Arc::new(Members { values, patterns })),
    })
}

pub(super) fn pattern(regex: Value, options: Option<Value>) -> Result<Arc<Pattern>> {
    let Some((source, own_options)) = regex.as_regex().or_else(|| Some((regex.as_str()?, ""))) else {
        fail!(BadValue, "$regex has to be a string");
    };
    let Some(options) = options.map_or(Some(""), Value::as_str) else { fail!(BadValue, "$options has to be a string") };
    if !options.is_empty() && !own_options.is_empty() {
        fail!(Location(51075), "options set in both $regex and $options");
    }
    Pattern::new(source, if options.is_empty() { own_options } else { options }).map(Arc::new)
}

pub(super) fn kinds(argument: Value) -> Result<Test> {
    let mut kinds = Kinds::default();
    if argument.is_array() {
        argument.elements().try_for_each(|name| add_kind(&mut kinds, name))?;
    } else {
        add_kind(&mut kinds, argument)?;
    }
    if kinds == Kinds::default() {
        fail!(FailedToParse, "$type must match at least one type");
    }
    // A symbol equals the string of the same text, so an equality on a string can then imply its type.
    if kinds.has(Kind::String) {
        kinds.insert(Kind::Symbol);
    }
    Ok(Test::Type(kinds))
}

fn add_kind(kinds: &mut Kinds, name: Value) -> Result<()> {
    let kind = match (name.as_str(), name.to_exact_i64()) {
        (Some("number"), _) => {
            Kind::ALL.iter().filter(|kind| kind.is_number()).for_each(|&kind| kinds.insert(kind));
            return Ok(());
        }
        (Some(name), _) => Kind::from_name(name),
        (_, Some(-1)) => Some(Kind::MinKey),
        (_, Some(tag @ 1..=127)) => Kind::from_tag(tag as u8),
        _ if name.is_number() => None,
        _ => fail!(TypeMismatch, "type must be represented as a number or a string"),
    };
    let Some(kind) = kind else { fail!(BadValue, "$type doesn't know the type {name}") };
    kinds.insert(kind);
    Ok(())
}

pub(super) fn modulo(argument: Value) -> Result<Test> {
    let numbers: Vec<_> = argument.elements().map(Value::to_truncated_i64).take(3).collect();
    match numbers[..] {
        [Some(0), Some(_)] if argument.is_array() => fail!(BadValue, "divisor cannot be 0"),
        [Some(divisor), Some(remainder)] if argument.is_array() => Ok(Test::Modulo { divisor, remainder }),
        _ => fail!(BadValue, "$mod needs [divisor, remainder], two numbers that fit in 64 bits, not {argument}"),
    }
}

/// A whole number from 0 to the greatest `i32`.
fn small_count(number: Value) -> Option<u32> {
    u32::try_from(i32::try_from(number.to_exact_i64()?).ok()?).ok()
}

pub(super) fn size(argument: Value) -> Result<Test> {
    let Some(size) = small_count(argument) else {
        fail!(BadValue, "$size needs a non-negative 32-bit integer, not {argument}");
    };
    Ok(Test::Size(size as usize))
}

pub(super) fn bits(all: bool, set: bool, mask: Value) -> Result<Test> {
    let ones =
        |bytes: &[u8]| (0..bytes.len() as u32 * 8).filter(|at| bytes[*at as usize / 8] >> (at % 8) & 1 == 1).collect();
    let positions = match (mask.as_binary(), mask.to_exact_i64()) {
        (Some((_, bytes)), _) => ones(bytes),
        (_, Some(number @ 0..)) => ones(&number.to_le_bytes()),
        _ if mask.is_number() => fail!(FailedToParse, "a bit mask must be a non-negative integer, not {mask}"),
        _ if mask.is_array()
            && let Some(positions) = mask.elements().map(small_count).collect() =>
        {
            positions
        }
        _ => fail!(BadValue, "a bit test takes a number, a BinData or an array of bit positions, not {mask}"),
    };
    Ok(Test::Bits(Arc::new(Bits { all, set, positions })))
}
