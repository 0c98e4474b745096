//! Comparisons, tests of type, and operators that sum up their arguments.

use std::cmp::Ordering;

use super::call::{ANY, Call, Function, ONE, Outcome, TWO, function};
use crate::accumulator::Reducer;
use crate::{Value, compare};

pub(super) const FUNCTIONS: &[Function] = &[
    function("$eq", TWO, |call| Ok(order(call).is_eq().into())),
    function("$ne", TWO, |call| Ok(order(call).is_ne().into())),
    function("$gt", TWO, |call| Ok(order(call).is_gt().into())),
    function("$gte", TWO, |call| Ok(order(call).is_ge().into())),
    function("$lt", TWO, |call| Ok(order(call).is_lt().into())),
    function("$lte", TWO, |call| Ok(order(call).is_le().into())),
    function("$cmp", TWO, |call| Ok((order(call) as i32).into())),
    function("$not", ONE, |call| Ok((!call.values[0].is_truthy()).into())),
    function("$type", ONE, |call| Ok(call.get(0).map_or("missing", |value| value.kind().name()).into())),
    function("$isNumber", ONE, |call| Ok(call.get(0).is_some_and(Value::is_number).into())),
    function("$isArray", ONE, |call| Ok(call.get(0).is_some_and(Value::is_array).into())),
    function("$sum", ANY, |call| reduce(call, Reducer::Sum)),
    function("$avg", ANY, |call| reduce(call, Reducer::Mean)),
    function("$min", ANY, |call| reduce(call, Reducer::Extreme(Ordering::Less))),
    function("$max", ANY, |call| reduce(call, Reducer::Extreme(Ordering::Greater))),
    function("$stdDevPop", ANY, |call| reduce(call, Reducer::Deviation { sample: false })),
    function("$stdDevSamp", ANY, |call| reduce(call, Reducer::Deviation { sample: true })),
    function("$mergeObjects", ANY, |call| reduce(call, Reducer::MergeObjects)),
];

/// Unlike a filter, this compares across types, and a missing field is less than `null`.
#[inline]
fn order(call: &Call) -> Ordering {
    compare(call.get(0).unwrap_or(Value::UNDEFINED), call.get(1).unwrap_or(Value::UNDEFINED))
}

/// Accumulates the arguments, or the elements of a lone array.
fn reduce(call: &Call, reducer: Reducer) -> Outcome {
    let mut state = reducer.start();
    match call.get(0) {
        Some(array) if array.is_array() && call.values.len() == 1 => {
            array.elements().try_for_each(|element| reducer.add(&mut state, Some(element)))?;
        }
        _ => call.values.iter().try_for_each(|value| reducer.add(&mut state, value.get()))?,
    }
    Ok(reducer.finish(&state)?.into())
}
