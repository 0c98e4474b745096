//! Tests on a single value.

use std::cmp::Ordering;
use std::sync::Arc;

use super::ElementFilter;
use crate::order::compare_within_rank;
use crate::{Kind, Pattern, Result, Value, ValueBuf, compare, equal};

/// What a leaf of a filter asks of one value.
#[derive(Clone, Debug)]
pub enum Test {
    /// `$eq`, `$lt`, `$lte`, `$gt` or `$gte`.
    Compare(Comparison, ValueBuf),
    /// `$in`.
    In(Arc<Members>),
    /// `$exists: true`.
    Exists,
    /// `$type`.
    Type(Kinds),
    /// `$mod`.
    Modulo {
        /// Never zero.
        divisor: i64,
        /// What must be left, with the sign of the value.
        remainder: i64,
    },
    /// `$regex`.
    Regex(Arc<Pattern>),
    /// One of the `$bits` operators.
    Bits(Arc<Bits>),
    /// `$size`.
    Size(usize),
    /// `$elemMatch`.
    SomeElement(Box<ElementFilter>),
}

/// How a value must stand to an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// Equal.
    Eq,
    /// Less.
    Lt,
    /// Less or equal.
    Lte,
    /// Greater.
    Gt,
    /// Greater or equal.
    Gte,
}

impl Comparison {
    #[inline]
    pub(crate) fn allows(self, order: Ordering) -> bool {
        match self {
            Self::Eq => order.is_eq(),
            Self::Lt => order.is_lt(),
            Self::Lte => order.is_le(),
            Self::Gt => order.is_gt(),
            Self::Gte => order.is_ge(),
        }
    }

    /// A range stays within the rank of its operand, unless that is MinKey or MaxKey. NaN is in no range but its own.
    #[inline]
    fn holds(self, value: Value, operand: Value) -> bool {
        if value.kind().rank() != operand.kind().rank() {
            matches!(operand.kind(), Kind::MinKey | Kind::MaxKey) && self.allows(compare(value, operand))
        } else if self == Self::Eq {
            equal(value, operand)
        } else {
            value.is_nan() == operand.is_nan() && self.allows(compare_within_rank(value, operand))
        }
    }
}

/// The operand of `$in`.
#[derive(Debug)]
pub struct Members {
    /// Sorted and distinct.
    pub(crate) values: Vec<ValueBuf>,
    pub(crate) patterns: Vec<Arc<Pattern>>,
}

impl Members {
    pub(crate) fn has_pattern(&self, pattern: &Pattern) -> bool {
        self.patterns.iter().any(|member| member.as_value() == pattern.as_value())
    }

    fn has(&self, value: Value) -> bool {
        self.values.binary_search_by(|member| compare(member.as_value(), value)).is_ok()
    }
}

/// A set of kinds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kinds(u32);

impl Kinds {
    #[inline]
    fn bit(kind: Kind) -> u32 {
        match kind {
            Kind::MinKey => 1,
            _ => 1 << (kind as u8).min(31),
        }
    }

    pub(crate) fn insert(&mut self, kind: Kind) {
        self.0 |= Self::bit(kind);
    }

    #[inline]
    pub(crate) fn has(self, kind: Kind) -> bool {
        self.0 & Self::bit(kind) != 0
    }

    /// Whether it has every kind whose values can equal one of `kind`.
    pub(crate) fn has_rank_of(self, kind: Kind) -> bool {
        Kind::ALL.iter().all(|&other| other.rank() != kind.rank() || self.has(other))
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Kind> {
        Kind::ALL.iter().copied().filter(move |&kind| self.has(kind))
    }
}

/// `$bitsAllSet`, `$bitsAllClear`, `$bitsAnySet` or `$bitsAnyClear`.
#[derive(Debug)]
pub struct Bits {
    pub(crate) all: bool,
    pub(crate) set: bool,
    pub(crate) positions: Vec<u32>,
}

impl Bits {
    fn accepts(&self, value: Value) -> bool {
        let check = |bit: &dyn Fn(usize) -> bool| {
            let mut agreements = self.positions.iter().map(|&position| bit(position as usize) == self.set);
            if self.all { agreements.all(|agrees| agrees) } else { agreements.any(|agrees| agrees) }
        };
        match value.as_binary() {
            Some((_, bytes)) => check(&|at| bytes.get(at / 8).is_some_and(|byte| byte >> (at % 8) & 1 == 1)),
            // The sign extends without end.
            None => value.to_exact_i64().is_some_and(|number| check(&|at| number >> at.min(63) & 1 == 1)),
        }
    }
}

impl Test {
    /// Whether `value` itself passes. An array is not opened, except by `$size` and `$elemMatch`.
    #[inline]
    pub(crate) fn accepts(&self, value: Value) -> Result<bool> {
        match self {
            Self::Compare(comparison, operand) => Ok(comparison.holds(value, operand.as_value())),
            _ => self.accepts_otherwise(value),
        }
    }

    fn accepts_otherwise(&self, value: Value) -> Result<bool> {
        Ok(match self {
            Self::Compare(comparison, operand) => comparison.holds(value, operand.as_value()),
            Self::In(members) => members.has(value) || any(&members.patterns, |pattern| pattern.accepts(value))?,
            Self::Exists => true,
            Self::Type(kinds) => kinds.has(value.kind()),
            Self::Modulo { divisor, remainder } => {
                value.to_truncated_i64().is_some_and(|number| number.wrapping_rem(*divisor) == *remainder)
            }
            Self::Regex(pattern) => pattern.accepts(value)?,
            Self::Bits(bits) => bits.accepts(value),
            Self::Size(size) => value.is_array() && value.elements().count() == *size,
            Self::SomeElement(filter) => value.is_array() && any(value.elements(), |element| filter.matches(element))?,
        })
    }

    /// Whether it passes where the path leads nowhere. Comparisons take that for null.
    #[inline]
    pub(crate) fn accepts_missing(&self) -> bool {
        match self {
            Self::Compare(comparison, operand) => comparison.holds(Value::NULL, operand.as_value()),
            Self::In(members) => members.has(Value::NULL),
            _ => false,
        }
    }

    /// Whether it is tried on each element of an array at the end of the path, as well as on the array.
    #[inline]
    pub(crate) fn opens_arrays(&self) -> bool {
        !matches!(self, Self::Size(_) | Self::SomeElement(_))
    }
}

/// [`Iterator::any`] for a test that can fail.
#[inline]
pub(super) fn any<T>(items: impl IntoIterator<Item = T>, mut test: impl FnMut(T) -> Result<bool>) -> Result<bool> {
    for item in items {
        if test(item)? {
            return Ok(true);
        }
    }
    Ok(false)
}
