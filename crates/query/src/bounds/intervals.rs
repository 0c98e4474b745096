//! Sets of values, as stretches of the one line on which all values lie.

use std::cmp::Ordering;
use std::fmt;

use crate::key::{self, KeyRange};
use crate::{Kind, Value, ValueBuf, compare, equal};

/// A place on the line, just before or just after a value.
#[derive(Clone, Debug)]
pub(crate) struct Cut {
    value: ValueBuf,
    after: bool,
}

impl Cut {
    #[inline]
    pub fn before(value: impl Into<ValueBuf>) -> Self {
        Self { value: value.into(), after: false }
    }

    #[inline]
    pub fn after(value: impl Into<ValueBuf>) -> Self {
        Self { value: value.into(), after: true }
    }

    /// Before every value of the rank of `kind`.
    pub fn start_of(kind: Kind) -> Self {
        const EMPTY_TEXT: &[u8] = &[1, 0, 0, 0, 0];
        Self::before(match kind {
            Kind::Int32 | Kind::Int64 | Kind::Double | Kind::Decimal => f64::NAN.into(),
            Kind::Date => ValueBuf::date(i64::MIN),
            Kind::MinKey | Kind::Undefined | Kind::Null | Kind::MaxKey => ValueBuf::new(kind, &[]),
            Kind::String | Kind::Symbol => ValueBuf::new(Kind::String, EMPTY_TEXT),
            Kind::JavaScript => ValueBuf::new(kind, EMPTY_TEXT),
            Kind::Document | Kind::Array => ValueBuf::new(kind, Value::EMPTY_ARRAY.bytes()),
            Kind::Binary => ValueBuf::new(kind, &[0; 5]),
            Kind::ObjectId => ValueBuf::new(kind, &[0; 12]),
            Kind::Bool => false.into(),
            Kind::Timestamp => ValueBuf::new(kind, &[0; 8]),
            Kind::Regex => ValueBuf::new(kind, &[0; 2]),
            Kind::DbPointer => ValueBuf::new(kind, &[EMPTY_TEXT, &[0; 12]].concat()),
            Kind::JavaScriptWithScope => {
                ValueBuf::new(kind, &[&[14, 0, 0, 0], EMPTY_TEXT, Value::EMPTY_DOCUMENT.bytes()].concat())
            }
        })
    }

    /// After every value of the rank of `kind`.
    pub fn end_of(kind: Kind) -> Self {
        match kind {
            Kind::MinKey | Kind::Undefined | Kind::Null | Kind::MaxKey => Self::after(Value::new(kind, &[])),
            Kind::Int32 | Kind::Int64 | Kind::Double | Kind::Decimal => Self::after(f64::INFINITY),
            Kind::ObjectId => Self::after(Value::new(kind, &[0xFF; 12])),
            Kind::Bool => Self::after(true),
            Kind::Date => Self::after(ValueBuf::date(i64::MAX)),
            Kind::Timestamp => Self::after(Value::new(kind, &[0xFF; 8])),
            // These have no greatest value.
            _ => Self::start_of(*Kind::ALL.iter().find(|next| next.rank() > kind.rank()).unwrap_or(&Kind::MaxKey)),
        }
    }

    fn order(&self, other: &Self) -> Ordering {
        compare(self.value.as_value(), other.value.as_value()).then(self.after.cmp(&other.after))
    }

    /// Bytes that divide the keys which begin with `prefix` as this divides the values.
    fn to_key(&self, prefix: &[u8], descending: bool) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(prefix.len() + self.value.as_value().bytes().len() + 8);
        bytes.extend_from_slice(prefix);
        key::push(&mut bytes, self.value.as_value());
        if descending {
            key::invert(&mut bytes[prefix.len()..]);
        }
        if self.after != descending {
            bytes.push(0xFF);
        }
        bytes
    }
}

/// The values between two cuts.
#[derive(Clone, Debug)]
pub(crate) struct Interval {
    start: Cut,
    end: Cut,
}

impl Interval {
    #[inline]
    pub fn new(start: Cut, end: Cut) -> Self {
        Self { start, end }
    }

    #[inline]
    pub fn point(value: Value) -> Self {
        Self::new(Cut::before(value), Cut::after(value))
    }

    pub fn rank_of(kind: Kind) -> Self {
        Self::new(Cut::start_of(kind), Cut::end_of(kind))
    }

    fn is_point(&self) -> bool {
        equal(self.start.value.as_value(), self.end.value.as_value())
    }

    fn is_empty(&self) -> bool {
        let is = |cut: &Cut, value: bool, after: bool| cut.value.as_value() == Value::bool(value) && cut.after == after;
        self.start.order(&self.end).is_ge() || is(&self.start, false, true) && is(&self.end, true, false)
    }

    /// The keys that go on from `prefix` with a value in here.
    pub fn to_range(&self, prefix: &[u8], descending: bool) -> KeyRange {
        let (start, end) = if descending { (&self.end, &self.start) } else { (&self.start, &self.end) };
        KeyRange { start: start.to_key(prefix, descending), end: end.to_key(prefix, descending) }
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |cut: &Cut| match cut.value.as_value().kind() {
            Kind::MinKey => "MinKey".to_owned(),
            Kind::MaxKey => "MaxKey".to_owned(),
            _ => cut.value.to_string(),
        };
        let (open, close) = (if self.start.after { '(' } else { '[' }, if self.end.after { ']' } else { ')' });
        write!(f, "{open}{}, {}{close}", name(&self.start), name(&self.end))
    }
}

/// A set of values: intervals that are sorted, disjoint and not empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Intervals(Vec<Interval>);

impl FromIterator<Interval> for Intervals {
    /// Their union.
    fn from_iter<I: IntoIterator<Item = Interval>>(intervals: I) -> Self {
        let mut intervals: Vec<_> = intervals.into_iter().filter(|interval| !interval.is_empty()).collect();
        intervals.sort_by(|a, b| a.start.order(&b.start));
        intervals.dedup_by(|next, kept| {
            let touches = next.start.order(&kept.end).is_le();
            if touches && next.end.order(&kept.end).is_gt() {
                std::mem::swap(&mut kept.end, &mut next.end);
            }
            touches
        });
        Self(intervals)
    }
}

impl From<Interval> for Intervals {
    #[inline]
    fn from(interval: Interval) -> Self {
        Self(if interval.is_empty() { Vec::new() } else { vec![interval] })
    }
}

impl IntoIterator for Intervals {
    type Item = Interval;
    type IntoIter = std::vec::IntoIter<Interval>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl Intervals {
    pub fn all() -> Self {
        Interval::new(Cut::before(Value::MIN_KEY), Cut::after(Value::MAX_KEY)).into()
    }

    pub fn as_slice(&self) -> &[Interval] {
        &self.0
    }

    /// How many values there are, if each interval is a single one.
    pub fn points(&self) -> Option<usize> {
        self.0.iter().all(Interval::is_point).then_some(self.0.len())
    }

    pub fn is_all(&self) -> bool {
        matches!(&self.0[..], [only] if only.start.order(&Cut::before(Value::MIN_KEY)).is_eq()
            && only.end.order(&Cut::after(Value::MAX_KEY)).is_eq())
    }

    pub fn contains(&self, value: Value) -> bool {
        self.overlaps(&Interval::point(value))
    }

    pub fn overlaps(&self, other: &Interval) -> bool {
        let first = self.0.partition_point(|interval| interval.end.order(&other.start).is_le());
        self.0.get(first).is_some_and(|interval| interval.start.order(&other.end).is_lt())
    }

    pub fn with_points<'a>(self, values: impl IntoIterator<Item = Value<'a>>) -> Self {
        self.into_iter().chain(values.into_iter().map(Interval::point)).collect()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let (mut left, mut right, mut common) = (&self.0[..], &other.0[..], Vec::new());
        while let ([a, ..], [b, ..]) = (left, right) {
            let a_ends_first = a.end.order(&b.end).is_le();
            let start = if a.start.order(&b.start).is_ge() { &a.start } else { &b.start };
            let both = Interval::new(start.clone(), if a_ends_first { a.end.clone() } else { b.end.clone() });
            common.extend((!both.is_empty()).then_some(both));
            if a_ends_first { left = &left[1..] } else { right = &right[1..] }
        }
        Self(common)
    }

    pub fn complement(self) -> Self {
        let mut start = Cut::before(Value::MIN_KEY);
        let mut gaps = Vec::with_capacity(self.0.len() + 1);
        for interval in self {
            gaps.push(Interval::new(std::mem::replace(&mut start, interval.end), interval.start));
        }
        gaps.push(Interval::new(start, Cut::after(Value::MAX_KEY)));
        gaps.retain(|gap| !gap.is_empty());
        Self(gaps)
    }

    pub fn is_within(&self, other: Self) -> bool {
        self.intersection(&other.complement()).0.is_empty()
    }
}
