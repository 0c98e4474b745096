//! The values that a test accepts, as intervals. Most tests have an exact answer; the rest lie between two.

use super::intervals::{Cut, Interval, Intervals};
use crate::{Comparison, Kind, Pattern, Test, Value};

impl Test {
    /// A set that holds every value that passes.
    pub(crate) fn possible(&self) -> Intervals {
        match self {
            Self::Compare(comparison, operand) => range(*comparison, operand.as_value()).into(),
            Self::In(members) => {
                let points = members.values.iter().map(|value| Interval::point(value.as_value()));
                points.chain(members.patterns.iter().flat_map(|pattern| texts(pattern))).collect()
            }
            Self::Exists => Intervals::all(),
            Self::Type(kinds) => kinds.iter().map(Interval::rank_of).collect(),
            Self::Modulo { .. } => Interval::rank_of(Kind::Int32).into(),
            Self::Regex(pattern) => texts(pattern).into_iter().collect(),
            Self::Bits(_) => [Kind::Int32, Kind::Binary].into_iter().map(Interval::rank_of).collect(),
            Self::Size(_) | Self::SomeElement(_) => Interval::rank_of(Kind::Array).into(),
        }
    }

    /// A set in which every value passes.
    pub(crate) fn certain(&self) -> Intervals {
        match self {
            _ if self.is_exact() => self.possible(),
            Self::In(members) => members.values.iter().map(|value| Interval::point(value.as_value())).collect(),
            Self::Type(kinds) => kinds.iter().filter(|&kind| kinds.has_rank_of(kind)).map(Interval::rank_of).collect(),
            _ => Intervals::default(),
        }
    }

    /// Whether all that is possible is certain.
    pub(crate) fn is_exact(&self) -> bool {
        match self {
            Self::Compare(..) | Self::Exists => true,
            Self::In(members) => members.patterns.is_empty(),
            Self::Type(kinds) => kinds.iter().all(|kind| kinds.has_rank_of(kind)),
            _ => false,
        }
    }
}

fn range(comparison: Comparison, operand: Value) -> Interval {
    let (before, after) = (Cut::before(operand), Cut::after(operand));
    let (start, end) = match operand.kind() {
        _ if comparison == Comparison::Eq || operand.is_nan() => (before.clone(), after.clone()),
        Kind::MinKey | Kind::MaxKey => (Cut::before(Value::MIN_KEY), Cut::after(Value::MAX_KEY)),
        kind if kind.is_number() => (Cut::before(f64::NEG_INFINITY), Cut::end_of(kind)),
        kind => (Cut::start_of(kind), Cut::end_of(kind)),
    };
    match comparison {
        Comparison::Eq => Interval::new(start, end),
        Comparison::Lt => Interval::new(start, before),
        Comparison::Lte => Interval::new(start, after),
        Comparison::Gt => Interval::new(after, end),
        Comparison::Gte => Interval::new(before, end),
    }
}

/// The strings that `pattern` might match, and the stored expression that equals it.
fn texts(pattern: &Pattern) -> [Interval; 2] {
    let prefix = pattern.literal_prefix();
    let mut beyond = prefix.clone();
    let strings = match beyond.pop().and_then(|last| (last..=char::MAX).nth(1)) {
        Some(next) => {
            beyond.push(next);
            Interval::new(Cut::before(prefix.as_str()), Cut::before(beyond.as_str()))
        }
        None => Interval::rank_of(Kind::String),
    };
    [strings, Interval::point(pattern.as_value())]
}
