//! What one condition says about one field of an index's keys.
//!
//! Keys and tests don't see quite the same values. A test sees an array as well as its elements, and the keys only the
//! elements. The keys have `undefined` for an empty array, and `null` both for a missing field and for an array
//! element that a dotted path can't enter.

use super::intervals::{Interval, Intervals};
use crate::{Comparison, Condition, Kind, Path, Test, Value};

/// One field of one index.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub path: &'a Path,
    /// Whether the path has ever met an array, so that a document can have several values.
    pub multikey: bool,
    pub sparse: bool,
}

/// Values among which every document that satisfies a condition has a key.
pub(super) struct Bound {
    pub values: Intervals,
    /// Whether every document with such a key satisfies it.
    pub exact: bool,
}

impl Bound {
    fn loose(values: Intervals) -> Self {
        Self { values, exact: false }
    }

    /// Less is likely to hold fewer keys.
    pub fn breadth(&self) -> (bool, usize) {
        (self.values.is_all(), self.values.points().unwrap_or(usize::MAX))
    }

    /// The bound for both conditions, where they speak of the same value.
    pub fn and(self, other: Self) -> Self {
        Self { values: self.values.intersection(&other.values), exact: self.exact && other.exact }
    }
}

impl Field<'_> {
    pub fn bound(self, condition: &Condition) -> Option<Bound> {
        self.bound_at(condition, self.path.as_bytes())
    }

    /// `path` is what remains of the field's path, inside the `$elemMatch`es around `condition`.
    fn bound_at(self, condition: &Condition, path: &[u8]) -> Option<Bound> {
        let bound = match condition {
            Condition::Field(at, test) if at.as_bytes() == path => self.leaf(test)?,
            Condition::Field(at, Test::SomeElement(filter)) if !self.path.has_position() => {
                Bound::loose(self.bound_at(filter.on_fields()?, at.strip_from(path)?)?.values)
            }
            Condition::And(all) => {
                let bounds: Vec<_> = all.iter().filter_map(|child| self.bound_at(child, path)).collect();
                let complete = bounds.len() == all.len() && !self.multikey;
                let bound = match self.multikey {
                    true => bounds.into_iter().min_by_key(Bound::breadth)?,
                    false => bounds.into_iter().reduce(Bound::and)?,
                };
                Bound { exact: bound.exact && complete, ..bound }
            }
            Condition::Or(branches) if !branches.is_empty() => {
                let bounds: Vec<_> =
                    branches.iter().map(|branch| self.bound_at(branch, path)).collect::<Option<_>>()?;
                let exact = bounds.iter().all(|bound| bound.exact);
                Bound { values: bounds.into_iter().flat_map(|bound| bound.values).collect(), exact }
            }
            Condition::Not(inner) => self.negation(inner, path)?,
            _ => return None,
        };
        // An element that lacks the field gets no key in a sparse index, nor where the path names a position.
        let drops_missing = self.multikey && (self.sparse && self.path.is_dotted() || self.path.has_position());
        if drops_missing && bound.values.contains(Value::NULL) {
            Some(Bound::loose(Intervals::all()))
        } else {
            Some(bound)
        }
    }

    fn leaf(self, test: &Test) -> Option<Bound> {
        if let Test::SomeElement(filter) = test
            && let Some(condition) = filter.on_value()
            && !self.path.has_position()
        {
            return Some(Bound::loose(element_values(condition)));
        }
        let values = test.possible();
        let has_null = values.contains(Value::NULL);
        if !self.multikey {
            return Some(Bound { values, exact: test.is_exact() && has_null == test.accepts_missing() });
        }
        if !values.overlaps(&Interval::rank_of(Kind::Array)) {
            let exact = test.is_exact() && !has_null && !values.contains(Value::UNDEFINED);
            return Some(Bound { values, exact });
        }
        // A whole array is found by its first element.
        let operands = match test {
            Test::Compare(Comparison::Eq, operand) => std::slice::from_ref(operand),
            Test::In(members) => &members.values,
            Test::Size(_) | Test::SomeElement(_) => return None,
            _ => return Some(Bound::loose(Intervals::all())),
        };
        let arrays = operands.iter().map(|operand| operand.as_value()).filter(|operand| operand.is_array());
        Some(Bound::loose(values.with_points(arrays.map(|array| array.elements().next().unwrap_or(Value::UNDEFINED)))))
    }

    /// If `inner` fails, then no key is one that would have made it hold.
    fn negation(self, inner: &Condition, path: &[u8]) -> Option<Bound> {
        let mut excluded = Intervals::all();
        for leaf in inner.conjuncts() {
            match leaf {
                Condition::Field(at, Test::Exists) if at.as_bytes() == path && inner.conjuncts().len() == 1 => {
                    return Some(Bound::loose(Interval::point(Value::NULL).into()));
                }
                Condition::Field(at, test) if at.as_bytes() == path => {
                    let bound = Field { multikey: false, ..self }.leaf(test).filter(|bound| bound.exact)?;
                    excluded = excluded.intersection(&bound.values);
                }
                _ => return None,
            }
        }
        if !self.multikey {
            return Some(Bound { values: excluded.complement(), exact: true });
        }
        let stand_ins = [Value::UNDEFINED].into_iter().chain(self.path.is_dotted().then_some(Value::NULL));
        Some(Bound::loose(excluded.complement().with_points(stand_ins)))
    }
}

/// A set that holds every element which satisfies the operators of an `$elemMatch`.
fn element_values(condition: &Condition) -> Intervals {
    match condition {
        Condition::Field(_, test) => test.possible(),
        Condition::Not(inner) if let Condition::Field(_, test) = &**inner => test.certain().complement(),
        Condition::And(all) => {
            all.iter().fold(Intervals::all(), |values, next| values.intersection(&element_values(next)))
        }
        _ => Intervals::all(),
    }
}
