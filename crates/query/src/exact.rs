//! Places numbers of all four kinds on one line, exactly.
//!
//! A number is the greatest double that does not exceed it, and what is left over. Most numbers are doubles, and have
//! nothing left. A large integer has a small whole remainder. Only a decimal needs its own digits.

use std::cmp::Ordering;

use bson::Decimal128;

use crate::{Kind, Value};

const DIGITS: u32 = 34;
pub(crate) const EXPONENT_BIAS: i32 = 6176;
const TWO_TO_53: u64 = 1 << 53;
const TWO_TO_63: f64 = (1u64 << 63) as f64;

/// A number's place. The derived order is the order of the numbers, with NaN first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    /// The double at or below the number, in [`ordered_bits`].
    pub floor: u64,
    /// The whole part of the distance from that double, within the range of an `i64`; zero outside it.
    pub whole: u16,
    /// If the number lies further still: its exponent and digits, as bits that sort.
    pub digits: Option<u128>,
}

impl Place {
    #[inline]
    pub fn of(number: Value) -> Self {
        match number.kind() {
            Kind::Decimal if let Some(decimal) = number.as_decimal() => Self::of_decimal(decimal),
            Kind::Int64 if let Some(integer) = number.as_i64() => Self::of_integer(integer),
            _ => Self::of_double(number.to_f64().unwrap_or(f64::NAN)),
        }
    }

    #[inline]
    fn of_double(double: f64) -> Self {
        Self { floor: ordered_bits(double), whole: 0, digits: None }
    }

    #[inline]
    fn of_integer(integer: i64) -> Self {
        let nearest = integer as f64;
        if integer.unsigned_abs() <= TWO_TO_53 {
            return Self::of_double(nearest);
        }
        let floor = if nearest as i128 > integer.into() { nearest.next_down() } else { nearest };
        Self { whole: (integer - floor as i64) as u16, ..Self::of_double(floor) }
    }

    #[inline(never)]
    fn of_decimal(decimal: Decimal128) -> Self {
        let finite = match Finite::decode(decimal) {
            Ok(finite) => finite,
            Err(special) => return Self::of_double(special),
        };
        let truncated = finite.truncate();
        if let Some((whole, true)) = truncated {
            return Self::of_integer(whole);
        }
        let magnitude = finite.nearest_magnitude();
        let (nearest, side) = match finite.compare_magnitude(magnitude) {
            side if finite.negative => (-magnitude, side.reverse()),
            side => (magnitude, side),
        };
        let floor = match side {
            Ordering::Equal => return Self::of_double(nearest),
            Ordering::Less => nearest.next_down(),
            Ordering::Greater => nearest,
        };
        let whole = match truncated {
            Some((whole, _)) if floor >= -TWO_TO_63 => (whole - i64::from(finite.negative) - floor as i64) as u16,
            _ => 0,
        };
        // A coefficient takes 113 bits, and an exponent 14.
        let (exponent, coefficient) = finite.normalised();
        let digits = ((exponent + EXPONENT_BIAS) as u128) << 113 | coefficient;
        Self { floor: ordered_bits(floor), whole, digits: Some(if finite.negative { !digits } else { digits }) }
    }
}

/// Bits that sort as the doubles do, with NaN first and both zeros alike.
#[inline]
fn ordered_bits(double: f64) -> u64 {
    let bits = (double + 0.0).to_bits();
    match double {
        _ if double.is_nan() => 0,
        _ if double < 0.0 => !bits,
        _ => bits | 1 << 63,
    }
}

/// Undoes [`ordered_bits`], for any double but a NaN.
pub(crate) fn from_ordered_bits(bits: u64) -> f64 {
    f64::from_bits(if bits >> 63 == 1 { bits ^ 1 << 63 } else { !bits })
}

/// The double that is nearest to `decimal`.
pub(crate) fn nearest_double(decimal: Decimal128) -> f64 {
    match Finite::decode(decimal) {
        Ok(finite) if finite.negative => -finite.nearest_magnitude(),
        Ok(finite) => finite.nearest_magnitude(),
        Err(special) => special,
    }
}

/// A number rounded toward zero, if that fits, and whether nothing was lost.
pub(crate) fn truncate(number: Value) -> Option<(i64, bool)> {
    if let Some(decimal) = number.as_decimal() {
        Finite::decode(decimal).ok()?.truncate()
    } else if let Some(double) = number.as_f64() {
        (-TWO_TO_63..TWO_TO_63).contains(&double).then(|| (double as i64, double.fract() == 0.0))
    } else {
        Some((number.as_integer()?, true))
    }
}

/// `±coefficient × 10^exponent`.
#[derive(Clone, Copy)]
struct Finite {
    negative: bool,
    coefficient: u128,
    exponent: i32,
}

impl Finite {
    /// Fails with the double for a NaN or an infinity.
    fn decode(decimal: Decimal128) -> Result<Self, f64> {
        let bits = u128::from_le_bytes(decimal.bytes());
        let negative = bits >> 127 == 1;
        let coefficient = bits & ((1 << 113) - 1);
        match (bits >> 122) & 0b11111 {
            0b11111 => Err(f64::NAN),
            0b11110 => Err(if negative { f64::NEG_INFINITY } else { f64::INFINITY }),
            // IEEE 754 reads a coefficient of more than 34 digits as zero.
            top if top >= 0b11000 || coefficient == 0 || coefficient >= 10u128.pow(DIGITS) => {
                Ok(Self { negative, coefficient: 0, exponent: 0 })
            }
            _ => Ok(Self { negative, coefficient, exponent: ((bits >> 113) & 0x3FFF) as i32 - EXPONENT_BIAS }),
        }
    }

    fn truncate(self) -> Option<(i64, bool)> {
        let (magnitude, exact) = match 10u128.checked_pow(self.exponent.unsigned_abs()) {
            scale if self.exponent >= 0 => (self.coefficient.checked_mul(scale?)?, true),
            Some(scale) => (self.coefficient / scale, self.coefficient.is_multiple_of(scale)),
            None => (0, false),
        };
        let magnitude = i128::try_from(magnitude).ok()?;
        Some((i64::try_from(if self.negative { -magnitude } else { magnitude }).ok()?, exact))
    }

    /// The exponent of the first digit, and the coefficient padded to 34 digits. Not for zero.
    fn normalised(self) -> (i32, u128) {
        let after_first = self.coefficient.ilog10();
        (self.exponent + after_first as i32, self.coefficient * 10u128.pow(DIGITS - 1 - after_first))
    }

    /// The magnitude as a quotient of two exact doubles, as any price is.
    fn as_quotient(self) -> Option<(f64, f64)> {
        (self.coefficient <= TWO_TO_53.into() && (-19..=0).contains(&self.exponent))
            .then(|| (self.coefficient as u64 as f64, 10u64.pow(self.exponent.unsigned_abs()) as f64))
    }

    fn nearest_magnitude(self) -> f64 {
        match self.as_quotient() {
            Some((dividend, divisor)) => dividend / divisor,
            None => format!("{}e{}", self.coefficient, self.exponent).parse().unwrap_or(f64::NAN),
        }
    }

    /// Compares the magnitude, which is not zero, with the double that is nearest to it.
    fn compare_magnitude(self, nearest: f64) -> Ordering {
        if let Some((dividend, divisor)) = self.as_quotient() {
            // A fused multiply-add rounds once, so the sign of the residue is exact.
            return 0.0.partial_cmp(&nearest.mul_add(divisor, -dividend)).unwrap_or(Ordering::Equal);
        }
        if nearest == 0.0 {
            return Ordering::Greater;
        }
        // No double has more than 767 significant digits.
        let printed = format!("{nearest:.766e}").replace('.', "");
        let Some((digits, exponent)) = printed.split_once('e') else { return Ordering::Less };
        let (head, tail) = digits.split_at(DIGITS as usize);
        let rest = if tail.bytes().all(|digit| digit == b'0') { Ordering::Equal } else { Ordering::Less };
        self.normalised().cmp(&(exponent.parse().unwrap_or(0), head.parse().unwrap_or(0))).then(rest)
    }
}
