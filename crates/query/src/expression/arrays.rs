//! Operators on arrays, and on arrays taken as sets.

use super::Datum;
use super::call::{ANY, Call, Function, ONE, Outcome, Shape, Stop, TWO, function};
use super::datum::{array_of, check_size, finish};
use crate::elements::{ElementOrder, window};
use crate::{Builder, Kind, Value, compare, equal, fail};

const INPUT_AND_N: Shape = Shape::Named(&["input", "n"], 2);

pub(super) const FUNCTIONS: &[Function] = &[
    function("$size", ONE, |call| Ok((call.strict(0, Call::array)?.elements().count() as i32).into())),
    function("$arrayElemAt", TWO, element_at),
    function("$first", ONE, |call| Ok(Datum::of(call.array(0)?.elements().next()).into_owned())),
    function("$last", ONE, |call| Ok(Datum::of(call.array(0)?.elements().last()).into_owned())),
    function("$in", TWO, contains),
    function("$indexOfArray", Shape::Listed(2, 4), index_of),
    function("$slice", Shape::Listed(2, 3), slice),
    function("$concatArrays", ANY, |call| {
        Ok(array_of(arrays(call, Call::array)?.into_iter().flat_map(Value::elements))?)
    }),
    function("$reverseArray", ONE, |call| {
        Ok(array_of(call.array(0)?.elements().collect::<Vec<_>>().into_iter().rev())?)
    }),
    function("$range", Shape::Listed(2, 3), range),
    function("$zip", Shape::Named(&["inputs", "useLongestLength", "defaults"], 1), zip),
    function("$sortArray", Shape::Named(&["input", "sortBy"], 2), sort),
    function("$firstN", INPUT_AND_N, |call| take(call, |_, _| {})),
    function("$lastN", INPUT_AND_N, |call| take(call, |all, n| drop(all.drain(..all.len().saturating_sub(n))))),
    function("$minN", INPUT_AND_N, |call| take(call, |all, _| rank(all, compare))),
    function("$maxN", INPUT_AND_N, |call| take(call, |all, _| rank(all, |a, b| compare(b, a)))),
    function("$allElementsTrue", ONE, |call| Ok(call.strict(0, Call::array)?.elements().all(Value::is_truthy).into())),
    function("$anyElementTrue", ONE, |call| Ok(call.strict(0, Call::array)?.elements().any(Value::is_truthy).into())),
    function("$setUnion", ANY, |call| Ok(array_of(Set::of(arrays(call, Call::array)?).0)?)),
    function("$setIntersection", ANY, intersection),
    function("$setDifference", TWO, difference),
    function("$setEquals", Shape::Listed(2, usize::MAX), same_sets),
    function("$setIsSubset", TWO, subset),
];

fn arrays<'a>(call: &Call<'a>, read: impl Fn(&Call<'a>, usize) -> Outcome<Value<'a>>) -> Outcome<Vec<Value<'a>>> {
    call.positions().map(|position| read(call, position)).collect()
}

fn element_at(call: &Call) -> Outcome {
    call.pass_nulls()?;
    let (mut elements, index) = (call.array(0)?.elements(), call.int(1)?);
    let index = if index < 0 { index + elements.clone().count() as i64 } else { index };
    Ok(Datum::of(usize::try_from(index).ok().and_then(|index| elements.nth(index))).into_owned())
}

fn contains(call: &Call) -> Outcome {
    let sought = call.get(0).unwrap_or(Value::UNDEFINED);
    Ok(call.strict(1, Call::array)?.elements().any(|element| equal(element, sought)).into())
}

/// The optional third and fourth arguments of the `$indexOf` operators.
pub(super) fn search_bounds(call: &Call) -> Outcome<(usize, usize)> {
    let bound = |position, default| call.or(position, default, |call, at| call.strict(at, Call::count));
    Ok((bound(2, 0)?, bound(3, usize::MAX)?))
}

fn index_of(call: &Call) -> Outcome {
    let (array, sought) = (call.array(0)?, call.get(1).unwrap_or(Value::UNDEFINED));
    let (start, end) = search_bounds(call)?;
    let found = array.elements().zip(0..).take(end).skip(start).find(|(element, _)| equal(*element, sought));
    Ok(found.map_or(-1, |(_, index)| index).into())
}

fn slice(call: &Call) -> Outcome {
    call.value(1)?;
    let (array, first) = (call.array(0)?, call.int(1)?);
    let count = call.or(2, None, |call, at| call.int(at).map(Some))?;
    if count.is_some_and(|count| count <= 0) {
        return Err(call.wrong(2, "a positive count"));
    }
    Ok(array_of(window(array.elements(), first, count))?)
}

fn range(call: &Call) -> Outcome {
    let (start, end) = (call.strict(0, Call::int)?, call.strict(1, Call::int)?);
    let step = call.or(2, 1, |call, at| call.strict(at, Call::int))?;
    if step == 0 {
        return Err(call.wrong(2, "a step other than zero"));
    }
    let count = ((end - start) * step.signum()).max(0).cast_unsigned().div_ceil(step.unsigned_abs());
    check_size(count as usize * size_of::<i32>())?;
    let mut array = Builder::new();
    for index in 0..count.cast_signed() {
        check_size(array.push(Datum::from((start + index * step) as i32).or_null()).size())?;
    }
    Ok(finish(array, Kind::Array)?.into())
}

fn zip(call: &Call) -> Outcome {
    let longest =
        call.or(1, false, |call, at| call.strict(at, |call, at| call.read(at, "a boolean", Value::as_bool)))?;
    let inputs: Vec<_> = call.strict(0, Call::array)?.elements().collect();
    let defaults: Vec<_> =
        call.or(2, Value::EMPTY_ARRAY, |call, at| call.strict(at, Call::array))?.elements().collect();
    if inputs.is_empty() || !(defaults.is_empty() || longest && defaults.len() == inputs.len()) {
        fail!(BadValue, "$zip needs at least one input; defaults need useLongestLength, and one value for each input");
    }
    match inputs.iter().find(|input| !input.is_array()) {
        Some(input) if input.is_nullish() => return Err(Stop::Null),
        Some(_) => return Err(call.wrong(0, "an array of arrays")),
        None => {}
    }
    let lengths = inputs.iter().map(|input| input.elements().count());
    let mut columns: Vec<_> = inputs.iter().map(|input| input.elements()).collect();
    let mut rows = Builder::new();
    for _ in 0..if longest { lengths.max() } else { lengths.min() }.unwrap_or(0) {
        rows.open_element(Kind::Array);
        for (index, column) in columns.iter_mut().enumerate() {
            rows.push(column.next().or(defaults.get(index).copied()).unwrap_or(Value::NULL));
        }
        check_size(rows.close().size())?;
    }
    Ok(finish(rows, Kind::Array)?.into())
}

fn sort(call: &Call) -> Outcome {
    let order = ElementOrder::parse(call.values[1].or_null())?;
    let mut elements: Vec<_> = call.array(0)?.elements().collect();
    order.sort(&mut elements);
    Ok(array_of(elements)?)
}

/// The first `n` elements, after `arrange` has put the wanted ones first.
fn take(call: &Call, arrange: fn(&mut Vec<Value>, usize)) -> Outcome {
    let n =
        call.strict(1, |call, at| call.read(at, "a positive whole number", |n| n.to_exact_i64().filter(|&n| n > 0)))?;
    let mut elements = call.strict(0, Call::array)?.elements().collect();
    arrange(&mut elements, n as usize);
    Ok(array_of(elements.into_iter().take(n as usize))?)
}

fn rank(elements: &mut Vec<Value>, order: fn(Value, Value) -> std::cmp::Ordering) {
    elements.retain(|element| !element.is_nullish());
    elements.sort_by(|a, b| order(*a, *b));
}

/// Distinct values, in order. Of equal ones, the first is kept.
struct Set<'a>(Vec<Value<'a>>);

impl<'a> Set<'a> {
    fn of(arrays: impl IntoIterator<Item = Value<'a>>) -> Self {
        let mut values: Vec<_> = arrays.into_iter().flat_map(Value::elements).collect();
        values.sort_by(|a, b| compare(*a, *b));
        values.dedup_by(|a, b| equal(*a, *b));
        Self(values)
    }

    fn position(&self, value: Value) -> Option<usize> {
        self.0.binary_search_by(|member| compare(*member, value)).ok()
    }

    fn holds_all(&self, array: Value) -> bool {
        array.elements().all(|element| self.position(element).is_some())
    }
}

fn intersection(call: &Call) -> Outcome {
    let mut sets = arrays(call, Call::array)?.into_iter().map(|array| Set::of([array]));
    let mut common = sets.next().map_or(Vec::new(), |first| first.0);
    sets.for_each(|set| common.retain(|value| set.position(*value).is_some()));
    Ok(array_of(common)?)
}

fn difference(call: &Call) -> Outcome {
    call.pass_nulls()?;
    let (kept, removed) = (call.array(0)?, Set::of([call.array(1)?]));
    let distinct = Set::of([kept]);
    let mut seen = vec![false; distinct.0.len()];
    let mut is_first = |value| distinct.position(value).is_some_and(|index| !std::mem::replace(&mut seen[index], true));
    Ok(array_of(kept.elements().filter(|value| removed.position(*value).is_none() && is_first(*value)))?)
}

fn same_sets(call: &Call) -> Outcome {
    let arrays = arrays(call, |call, at| call.strict(at, Call::array))?;
    Ok(arrays.array_windows().all(|&[a, b]| Set::of([a]).holds_all(b) && Set::of([b]).holds_all(a)).into())
}

fn subset(call: &Call) -> Outcome {
    Ok(Set::of([call.strict(1, Call::array)?]).holds_all(call.strict(0, Call::array)?).into())
}
