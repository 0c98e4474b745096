//! The sum of many numbers, without the error that adding them one by one would gather.

use super::{ALL_DIGITS, Decimal, Number};
use crate::{Builder, Value};

/// Integers, doubles and decimals are summed apart, and meet only in the total.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sum {
    integers: i128,
    doubles: Compensated,
    decimals: Option<Decimal>,
    count: i64,
    has_long: bool,
    has_double: bool,
}

/// A sum of doubles, and what rounding has lost from it.
#[derive(Clone, Copy, Debug, Default)]
struct Compensated {
    rounded: f64,
    lost: f64,
}

impl Compensated {
    #[inline]
    fn add(&mut self, term: f64) {
        let rounded = self.rounded + term;
        if rounded.is_finite() {
            let taken = rounded - self.rounded;
            self.lost += (self.rounded - (rounded - taken)) + (term - taken);
        }
        self.rounded = rounded;
    }
}

impl Sum {
    #[inline]
    pub fn add(&mut self, number: Number) {
        self.count += 1;
        match number {
            Number::Int(int) => self.integers += i128::from(int),
            Number::Long(long) => {
                self.integers += i128::from(long);
                self.has_long = true;
            }
            Number::Double(double) => {
                self.doubles.add(double);
                self.has_double = true;
            }
            Number::Decimal(_) => {
                self.decimals = Some(self.decimals.map_or(Number::Int(0), Number::Decimal).add(number).to_decimal());
            }
        }
    }

    pub fn total(&self) -> Number {
        let mut binary = self.doubles;
        let high = self.integers as f64;
        binary.add(high);
        binary.add((self.integers - high as i128) as f64);
        match self.decimals {
            Some(decimals) => [self.doubles.rounded, self.doubles.lost]
                .into_iter()
                .map(|part| Decimal::from_double(part, ALL_DIGITS).map(|context, part| context.reduce(part)))
                .chain([Decimal::from_integer(self.integers)])
                .fold(Number::Decimal(decimals), |total, part| total.add(Number::Decimal(part))),
            None if self.has_double => Number::Double(binary.rounded + binary.lost),
            None => Number::integer(self.integers, self.has_long),
        }
    }

    pub fn mean(&self) -> Option<Number> {
        (self.count > 0).then(|| self.total().divide(Number::Long(self.count)))
    }

    /// Writes the whole state, for [`merge`](Self::merge).
    pub fn save(&self, out: &mut Builder) {
        out.put("", self.count).put("", (self.integers >> 64) as i64).put("", self.integers as i64);
        if self.has_long {
            out.put("", 0i64);
        }
        if self.has_double {
            out.put("", self.doubles.rounded).put("", self.doubles.lost);
        }
        if let Some(decimals) = self.decimals {
            out.put("", Number::Decimal(decimals));
        }
    }

    pub fn merge(&mut self, saved: Value) {
        let mut parts = saved.elements();
        let [count, high, low] = [(); 3].map(|()| parts.next().and_then(Value::as_i64).unwrap_or_default());
        let count = self.count + count;
        self.integers += i128::from(high) << 64 | i128::from(low.cast_unsigned());
        parts.filter_map(Number::of).for_each(|part| self.add(part));
        self.count = count;
    }
}
