//! Slicing and sorting the elements of one array, as updates, projections and expressions all do.

use std::cmp::Ordering;

use crate::{Path, Result, Value, compare, fail};

/// With a `count`, that many elements from position `first`, which counts from the end if negative.
/// Without one, the first `first` elements, or the last if negative.
pub(crate) fn window<T>(
    elements: impl Iterator<Item = T> + Clone,
    first: i64,
    count: Option<i64>,
) -> impl Iterator<Item = T> {
    let distance = first.unsigned_abs() as usize;
    let (skip, take) = match count {
        _ if first < 0 => (elements.clone().count().saturating_sub(distance), count.map_or(distance, |n| n as usize)),
        Some(count) => (distance, count as usize),
        None => (0, distance),
    };
    elements.skip(skip).take(take)
}

/// An order of elements: by their whole values, or by fields of theirs. Unlike in a query's sort, an array in such a
/// field is compared whole.
#[derive(Debug)]
pub(crate) struct ElementOrder(Vec<(Option<Path>, bool)>);

impl ElementOrder {
    pub fn parse(spec: Value) -> Result<Self> {
        let descending = |direction: Value| match direction.to_exact_i64() {
            Some(direction @ (1 | -1)) => Result::Ok(direction < 0),
            _ => fail!(BadValue, "an array is sorted by 1, -1 or a document of those, not by {spec}"),
        };
        if !spec.is_document() || spec.fields().next().is_none() {
            return Ok(Self(vec![(None, descending(spec)?)]));
        }
        let by_field = |(path, direction): (&str, Value)| {
            if path.split('.').any(str::is_empty) {
                fail!(BadValue, "the sort field {path:?} has an empty part");
            }
            Ok((Some(Path::new(path)?), descending(direction)?))
        };
        spec.fields().named().map(by_field).collect::<Result<_>>().map(Self)
    }

    pub fn sort(&self, elements: &mut [Value]) {
        elements.sort_by(|&a, &b| {
            let mut orders = self.0.iter().map(|(path, descending)| {
                let [a, b] = [a, b].map(|element| match path {
                    Some(path) => path.get(element).filter(|_| element.is_document()).unwrap_or(Value::NULL),
                    None => element,
                });
                if *descending { compare(b, a) } else { compare(a, b) }
            });
            orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        });
    }
}
