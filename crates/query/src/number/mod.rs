//! Arithmetic across the four kinds of number.
//!
//! A result has the wider kind of its operands: int, long, double, decimal. An int that overflows becomes a long.

mod decimal;
mod sum;

use bson::Decimal128;
use dec::Rounding;

pub(crate) use self::decimal::Decimal;
pub(crate) use self::sum::Sum;
use crate::{Kind, Value, ValueBuf};

/// The digits that a double keeps when it meets a decimal, so that 0.1 stays 0.1.
const DOUBLE_DIGITS: usize = 15;
/// The digits that it keeps where its exact value matters.
const ALL_DIGITS: usize = 34;

/// A number, decoded.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Int(i32),
    Long(i64),
    Double(f64),
    Decimal(Decimal),
}

/// Two numbers, brought to one kind.
pub(crate) enum Pair {
    /// Wide enough that no sum or product overflows.
    Integers {
        a: i128,
        b: i128,
        long: bool,
    },
    Doubles(f64, f64),
    Decimals(Decimal, Decimal),
}

impl Number {
    #[inline]
    pub fn of(value: Value) -> Option<Self> {
        match value.kind() {
            Kind::Int32 => value.as_i32().map(Self::Int),
            Kind::Int64 => value.as_i64().map(Self::Long),
            Kind::Double => value.as_f64().map(Self::Double),
            _ => value.as_decimal().map(|bits| Self::Decimal(bits.into())),
        }
    }

    /// The narrowest kind that holds `integer`: at least a long if `long`, and a double if nothing else does.
    #[inline]
    pub fn integer(integer: i128, long: bool) -> Self {
        match (i32::try_from(integer), i64::try_from(integer)) {
            (Ok(int), _) if !long => Self::Int(int),
            (_, Ok(long)) => Self::Long(long),
            _ => Self::Double(integer as f64),
        }
    }

    #[inline]
    pub fn as_integer(self) -> Option<i64> {
        match self {
            Self::Int(int) => Some(int.into()),
            Self::Long(long) => Some(long),
            Self::Double(_) | Self::Decimal(_) => None,
        }
    }

    pub fn to_f64(self) -> f64 {
        ValueBuf::from(self).as_value().to_f64().expect("it is a number")
    }

    pub fn to_decimal(self) -> Decimal {
        match self {
            Self::Int(int) => Decimal::from_integer(int.into()),
            Self::Long(long) => Decimal::from_integer(long.into()),
            Self::Double(double) => Decimal::from_double(double, DOUBLE_DIGITS),
            Self::Decimal(decimal) => decimal,
        }
    }

    #[inline]
    pub fn pair(self, other: Self) -> Pair {
        match (self, other) {
            _ if let (Some(a), Some(b)) = (self.as_integer(), other.as_integer()) => Pair::Integers {
                a: a.into(),
                b: b.into(),
                long: !matches!((self, other), (Self::Int(_), Self::Int(_))),
            },
            (Self::Decimal(_), _) | (_, Self::Decimal(_)) => Pair::Decimals(self.to_decimal(), other.to_decimal()),
            _ => Pair::Doubles(self.to_f64(), other.to_f64()),
        }
    }

    pub fn add(self, other: Self) -> Self {
        match self.pair(other) {
            Pair::Integers { a, b, long } if i64::try_from(a + b).is_ok() => Self::integer(a + b, long),
            Pair::Decimals(a, b) => Self::Decimal(a.combine(b, |context, a, b| context.add(a, b))),
            _ => Self::Double(self.to_f64() + other.to_f64()),
        }
    }

    pub fn subtract(self, other: Self) -> Self {
        match self.pair(other) {
            Pair::Integers { a, b, long } if i64::try_from(a - b).is_ok() => Self::integer(a - b, long),
            Pair::Decimals(a, b) => Self::Decimal(a.combine(b, |context, a, b| context.sub(a, b))),
            _ => Self::Double(self.to_f64() - other.to_f64()),
        }
    }

    pub fn multiply(self, other: Self) -> Self {
        match self.pair(other) {
            Pair::Integers { a, b, long } if i64::try_from(a * b).is_ok() => Self::integer(a * b, long),
            Pair::Decimals(a, b) => Self::Decimal(a.combine(b, |context, a, b| context.mul(a, b))),
            _ => Self::Double(self.to_f64() * other.to_f64()),
        }
    }

    /// A double or a decimal, even of two integers.
    pub fn divide(self, other: Self) -> Self {
        match self.pair(other) {
            Pair::Decimals(a, b) => Self::Decimal(a.combine(b, |context, a, b| context.div(a, b))),
            _ => Self::Double(self.to_f64() / other.to_f64()),
        }
    }

    /// It has the sign of `self`. `divisor` must not be zero.
    pub fn remainder(self, divisor: Self) -> Self {
        match self.pair(divisor) {
            Pair::Integers { a, b, long } => Self::integer(a % b, long),
            Pair::Doubles(a, b) => Self::Double(a % b),
            Pair::Decimals(a, b) => Self::Decimal(a.remainder(b)),
        }
    }

    /// Rounds to `places` after the point, or before it if negative. There is no result if a long overflows.
    pub fn round(self, places: i32, rounding: Rounding) -> Option<Self> {
        let rounded = |decimal: Decimal| Self::Decimal(decimal.with_places(places, rounding));
        Some(match self {
            Self::Decimal(decimal) => rounded(decimal),
            Self::Double(double) => Self::Double(rounded(Decimal::from_double(double, ALL_DIGITS)).to_f64()),
            _ if places >= 0 => self,
            _ => {
                let whole = ValueBuf::from(rounded(self.to_decimal())).as_value().to_exact_i64()?;
                Self::integer(whole.into(), matches!(self, Self::Long(_)))
            }
        })
    }
}

impl From<Number> for ValueBuf {
    #[inline]
    fn from(number: Number) -> Self {
        match number {
            Number::Int(int) => int.into(),
            Number::Long(long) => long.into(),
            Number::Double(double) => double.into(),
            Number::Decimal(decimal) => Decimal128::from(decimal).into(),
        }
    }
}
