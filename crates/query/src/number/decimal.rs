//! Decimal128 arithmetic, by IBM's decNumber library.
//!
//! BSON stores the coefficient as a binary integer and decNumber as groups of three digits, so this file converts.

use bson::Decimal128;
use dec::{Context, Rounding};

use crate::exact::EXPONENT_BIAS;

const PRECISION: usize = 34;
const COEFFICIENT_BITS: u32 = 113;
/// The five bits after the sign that mark the special values in BSON.
const INFINITY_BITS: u128 = 0b11110;
const NAN_BITS: u128 = 0b11111;
/// decNumber's flags.
const NEGATIVE: u8 = 0x80;
const INFINITE: u8 = 0x40;
const NAN: u8 = 0x20;

/// Groups of three digits in a number, and in one that can hold any whole quotient of two.
const UNITS: usize = 12;
const QUOTIENT_UNITS: usize = 4120;

type Digits = dec::Decimal<UNITS>;

/// A decimal float of 34 digits. Its operations round half to even, as IEEE 754 does.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Decimal(Decimal128);

fn context() -> Context<Digits> {
    let mut context = Context::<Digits>::default();
    context.set_precision(PRECISION).expect("the units hold 36 digits");
    context.set_max_exponent(6144).and(context.set_min_exponent(-6143)).expect("decNumber allows wider exponents");
    context.set_clamp(true);
    context.set_rounding(Rounding::HalfEven);
    context
}

impl Decimal {
    fn digits<const N: usize>(self) -> dec::Decimal<N> {
        let bits = u128::from_le_bytes(self.0.bytes());
        let sign = if bits >> 127 == 1 { NEGATIVE } else { 0 };
        let (flags, biased, coefficient) = match bits >> 122 & 0b11111 {
            NAN_BITS => (NAN, EXPONENT_BIAS as u128, 0),
            INFINITY_BITS => (sign | INFINITE, EXPONENT_BIAS as u128, 0),
            0b11000.. => (sign, bits >> (COEFFICIENT_BITS - 2), 0),
            _ => (sign, bits >> COEFFICIENT_BITS, bits & ((1 << COEFFICIENT_BITS) - 1)),
        };
        // The standard reads an overlong coefficient as zero.
        let mut coefficient = if coefficient < 10u128.pow(PRECISION as u32) { coefficient } else { 0 };
        let count = coefficient.checked_ilog10().unwrap_or(0) + 1;
        let mut units = [0; N];
        for unit in &mut units[..count.div_ceil(3) as usize] {
            (*unit, coefficient) = ((coefficient % 1000) as u16, coefficient / 1000);
        }
        dec::Decimal::from_raw_parts(count, (biased & 0x3FFF) as i32 - EXPONENT_BIAS, flags, units)
    }

    /// `digits` must already be within the precision and the range.
    fn from_digits<const N: usize>(digits: &dec::Decimal<N>) -> Self {
        let sign = u128::from(digits.is_negative()) << 127;
        let bits = if digits.is_nan() {
            NAN_BITS << 122
        } else if digits.is_infinite() {
            sign | INFINITY_BITS << 122
        } else {
            let coefficient = digits.coefficient_units().iter().rfold(0, |high, &unit| high * 1000 + u128::from(unit));
            sign | ((digits.exponent() + EXPONENT_BIAS) as u128) << COEFFICIENT_BITS | coefficient
        };
        Self(Decimal128::from_bytes(bits.to_le_bytes()))
    }

    /// Rounds the number that `text` spells. There is none if it is too large, or too small to tell from zero.
    pub fn parse(text: &str) -> Option<Self> {
        let mut context = context();
        let digits = context.parse(text).ok()?;
        let lost = context.status().overflow() || context.status().underflow();
        (!lost).then(|| Self::from_digits(&digits))
    }

    pub fn from_integer(integer: i128) -> Self {
        Self::from_digits(&context().from_i128(integer))
    }

    /// `double` rounded to `count` digits, all of which are kept.
    pub fn from_double(double: f64, count: usize) -> Self {
        let text = if double == 0.0 { double.to_string() } else { format!("{double:.*e}", count - 1) };
        Self::parse(&text).expect("every double is in range")
    }

    /// Applies one of decNumber's operations.
    pub fn map(self, operation: fn(&mut Context<Digits>, &mut Digits)) -> Self {
        let mut digits = self.digits();
        operation(&mut context(), &mut digits);
        Self::from_digits(&digits)
    }

    /// Applies one of decNumber's operations on two numbers.
    pub fn combine(self, other: Self, operation: fn(&mut Context<Digits>, &mut Digits, &Digits)) -> Self {
        let mut digits = self.digits();
        operation(&mut context(), &mut digits, &other.digits());
        Self::from_digits(&digits)
    }

    /// The exact remainder, which decNumber finds only if it has room for the whole quotient.
    pub fn remainder(self, divisor: Self) -> Self {
        let mut digits = self.digits::<QUOTIENT_UNITS>();
        Context::<dec::Decimal<QUOTIENT_UNITS>>::default().rem(&mut digits, &divisor.digits::<UNITS>());
        Self::from_digits(&digits)
    }

    /// The same number with all 34 digits, as MongoDB gives a power.
    pub fn padded(self) -> Self {
        self.with_places(EXPONENT_BIAS, Rounding::HalfEven)
    }

    /// Rounds or pads to this many places after the point, or to as many as fit.
    pub fn with_places(self, places: i32, rounding: Rounding) -> Self {
        let mut digits = self.digits::<UNITS>();
        if !digits.is_finite() {
            return self;
        }
        let mut unit = Digits::from(1);
        let finest = digits.exponent() + digits.digits() as i32 - PRECISION as i32;
        unit.set_exponent(if digits.is_zero() { -places } else { finest.max(-places) });
        let mut context = context();
        context.set_rounding(rounding);
        context.quantize(&mut digits, &unit);
        Self::from_digits(&digits)
    }
}

impl From<Decimal128> for Decimal {
    fn from(bits: Decimal128) -> Self {
        Self(bits)
    }
}

impl From<Decimal> for Decimal128 {
    fn from(decimal: Decimal) -> Self {
        decimal.0
    }
}
