//! Operators on numbers, and the sums and differences of dates.

use dec::Rounding;

use super::call::{ANY, Call, Function, ONE, Outcome, Shape, TWO, function};
use crate::number::{Decimal, Number, Pair};
use crate::{Code, Kind, Value, ValueBuf, compare, fail};

pub(super) const FUNCTIONS: &[Function] = &[
    function("$add", ANY, add),
    function("$subtract", TWO, subtract),
    function("$multiply", ANY, multiply),
    function("$divide", TWO, |call| divide(call, Code::BadValue, Number::divide)),
    function("$mod", TWO, |call| divide(call, Code::Location(16610), Number::remainder)),
    function("$abs", ONE, absolute),
    function("$ceil", ONE, |call| whole(call, f64::ceil, Rounding::Ceiling)),
    function("$floor", ONE, |call| whole(call, f64::floor, Rounding::Floor)),
    function("$round", Shape::Listed(1, 2), |call| round(call, Rounding::HalfEven)),
    function("$trunc", Shape::Listed(1, 2), |call| round(call, Rounding::Down)),
    function("$pow", TWO, power),
    function("$sqrt", ONE, square_root),
    function("$exp", ONE, |call| Ok(real(call.number(0)?, f64::exp, |x| x.map(|context, x| context.exp(x))).into())),
    function("$ln", ONE, |call| Ok(natural_logarithm(positive(call, 0)?).into())),
    function("$log10", ONE, |call| {
        Ok(real(positive(call, 0)?, f64::log10, |x| x.map(|context, x| context.log10(x))).into())
    }),
    function("$log", TWO, logarithm),
    function("$sin", ONE, |call| circular(call, f64::MAX, f64::sin)),
    function("$cos", ONE, |call| circular(call, f64::MAX, f64::cos)),
    function("$tan", ONE, |call| circular(call, f64::MAX, f64::tan)),
    function("$asin", ONE, |call| circular(call, 1.0, f64::asin)),
    function("$acos", ONE, |call| circular(call, 1.0, f64::acos)),
    function("$atan", ONE, |call| circular(call, f64::INFINITY, f64::atan)),
    function("$atan2", TWO, |call| Ok(binary_float(call, 0)?.atan2(binary_float(call, 1)?).into())),
    function("$degreesToRadians", ONE, |call| circular(call, f64::INFINITY, f64::to_radians)),
    function("$radiansToDegrees", ONE, |call| circular(call, f64::INFINITY, f64::to_degrees)),
    function("$bitAnd", ANY, |call| bitwise(call, -1, |a, b| a & b)),
    function("$bitOr", ANY, |call| bitwise(call, 0, |a, b| a | b)),
    function("$bitXor", ANY, |call| bitwise(call, 0, |a, b| a ^ b)),
    function("$bitNot", ONE, |call| bitwise(call, -1, |a, b| a ^ b)),
    function("$rand", Shape::Named(&[], 0), |_| Ok(fastrand::f64().into())),
];

fn add(call: &Call) -> Outcome {
    let (mut total, mut date) = (Number::Int(0), None);
    for position in call.positions() {
        match (call.value(position)?.as_date(), date) {
            (Some(_), Some(_)) => fail!(Location(16612), "$add takes at most one date"),
            (Some(millis), None) => date = Some(shift(millis, total, 1)?),
            (None, Some(millis)) => date = Some(shift(millis, call.number(position)?, 1)?),
            (None, None) => total = total.add(call.number(position)?),
        }
    }
    Ok(date.map_or_else(|| narrowed(call, total).into(), |millis| ValueBuf::date(millis).into()))
}

fn subtract(call: &Call) -> Outcome {
    call.pass_nulls()?;
    Ok(match (call.value(0)?.as_date(), call.value(1)?.as_date()) {
        (Some(later), Some(earlier)) => later.wrapping_sub(earlier).into(),
        (Some(date), None) => ValueBuf::date(shift(date, call.number(1)?, -1)?).into(),
        _ => call.number(0)?.subtract(call.number(1)?).into(),
    })
}

/// Moves a date by the nearest whole number of milliseconds.
fn shift(date: i64, millis: Number, sign: i64) -> Outcome<i64> {
    let whole = match millis {
        Number::Double(double) => Some(Number::Double(double.round())),
        _ => millis.round(0, Rounding::HalfEven),
    };
    let whole = whole.and_then(|whole| ValueBuf::from(whole).as_value().to_exact_i64());
    let Some(date) = whole.and_then(|whole| date.checked_add(whole.checked_mul(sign)?)) else {
        fail!(Overflow, "moving a date by {} milliseconds overflows", ValueBuf::from(millis).as_value());
    };
    Ok(date)
}

fn multiply(call: &Call) -> Outcome {
    let product = call.positions().try_fold(Number::Int(1), |product, at| call.number(at).map(|n| product.multiply(n)));
    Ok(narrowed(call, product?).into())
}

/// A result of ints is an int if it fits, even if a step on the way did not.
fn narrowed(call: &Call, result: Number) -> Number {
    match result {
        Number::Long(long) => {
            Number::integer(long.into(), call.values.iter().any(|n| n.or_null().kind() == Kind::Int64))
        }
        _ => result,
    }
}

fn divide(call: &Call, by_zero: Code, operation: fn(Number, Number) -> Number) -> Outcome {
    call.pass_nulls()?;
    let (dividend, divisor) = (call.number(0)?, call.number(1)?);
    if !call.value(1)?.is_truthy() {
        return Err(call.wrong_as(by_zero, 1, "a divisor other than zero"));
    }
    Ok(operation(dividend, divisor).into())
}

fn absolute(call: &Call) -> Outcome {
    Ok(match call.number(0)? {
        Number::Int(int) => Number::integer(i128::from(int).abs(), false).into(),
        Number::Long(long) => long.checked_abs().ok_or_else(|| call.wrong(0, "a long above the least"))?.into(),
        number => real(number, f64::abs, |x| x.map(|context, x| context.abs(x))).into(),
    })
}

fn whole(call: &Call, binary: fn(f64) -> f64, rounding: Rounding) -> Outcome {
    Ok(match call.number(0)? {
        Number::Double(double) => binary(double).into(),
        number => number.round(0, rounding).unwrap_or(number).into(),
    })
}

fn round(call: &Call, rounding: Rounding) -> Outcome {
    let (number, places) = (call.number(0)?, call.or(1, 0, Call::int)?);
    if !(-20..=100).contains(&places) {
        return Err(call.wrong(1, "from -20 to 100 places"));
    }
    Ok(number
        .round(places as i32, rounding)
        .ok_or_else(|| call.wrong(0, "a long that still fits when rounded"))?
        .into())
}

/// A function whose result is a decimal for a decimal, and otherwise a double.
fn real(number: Number, binary: fn(f64) -> f64, decimal: fn(Decimal) -> Decimal) -> Number {
    match number {
        Number::Decimal(number) => Number::Decimal(decimal(number)),
        _ => Number::Double(binary(number.to_f64())),
    }
}

fn sign(value: Value) -> Option<std::cmp::Ordering> {
    (!value.is_nan()).then(|| compare(value, ValueBuf::from(0).as_value()))
}

fn square_root(call: &Call) -> Outcome {
    let number = call.number(0)?;
    if sign(call.value(0)?).is_some_and(|sign| sign.is_lt()) {
        return Err(call.wrong(0, "a number that is not negative"));
    }
    Ok(real(number, f64::sqrt, |x| x.map(|context, x| context.sqrt(x))).into())
}

fn positive(call: &Call, position: usize) -> Outcome<Number> {
    let number = call.number(position)?;
    match sign(call.value(position)?) {
        Some(sign) if sign.is_le() => Err(call.wrong(position, "a positive number")),
        Some(_) => Ok(number),
        None => Ok(Number::Double(f64::NAN)),
    }
}

fn natural_logarithm(number: Number) -> Number {
    real(number, f64::ln, |x| x.map(|context, x| context.ln(x)))
}

fn logarithm(call: &Call) -> Outcome {
    call.pass_nulls()?;
    if call.value(1)?.to_exact_i64() == Some(1) {
        return Err(call.wrong(1, "a base other than 1"));
    }
    let (number, base) = (positive(call, 0)?, positive(call, 1)?);
    let (number, base) = match number.pair(base) {
        Pair::Decimals(number, base) if !call.value(0)?.is_nan() && !call.value(1)?.is_nan() => {
            (Number::Decimal(number), Number::Decimal(base))
        }
        _ => (Number::Double(number.to_f64()), Number::Double(base.to_f64())),
    };
    Ok(natural_logarithm(number).divide(natural_logarithm(base)).into())
}

fn power(call: &Call) -> Outcome {
    call.pass_nulls()?;
    let (base, exponent) = (call.number(0)?, call.number(1)?);
    if !call.value(0)?.is_truthy() && exponent.to_f64() < 0.0 {
        fail!(Location(28764), "$pow can't raise zero to a negative power");
    }
    Ok(match base.pair(exponent) {
        // 0, 1 and -1 stay whole under any exponent, and only its parity matters.
        Pair::Integers { a: a @ -1..=1, b, long } => {
            Number::integer(a.pow(if b == 0 { 0 } else { 2 - (b & 1) as u32 }), long)
        }
        Pair::Integers { a, b, long }
            if let Some(power) = u32::try_from(b).ok().and_then(|b| (a as i64).checked_pow(b)) =>
        {
            Number::integer(power.into(), long)
        }
        Pair::Decimals(..) if !call.value(1)?.is_truthy() => Number::Decimal(Decimal::from_integer(1).padded()),
        Pair::Decimals(a, b) => Number::Decimal(a.combine(b, |context, a, b| context.pow(a, b)).padded()),
        _ => Number::Double(base.to_f64().powf(exponent.to_f64())),
    }
    .into())
}

fn binary_float(call: &Call, position: usize) -> Outcome<f64> {
    call.pass_nulls()?;
    if call.value(position)?.kind() == Kind::Decimal {
        fail!(NotImplemented, "{} of a decimal is not supported; convert it with $toDouble", call.name());
    }
    Ok(call.number(position)?.to_f64())
}

fn circular(call: &Call, bound: f64, function: fn(f64) -> f64) -> Outcome {
    match binary_float(call, 0)? {
        number if number.abs() > bound => Err(call.wrong(0, "a number within its domain")),
        number => Ok(function(number).into()),
    }
}

fn bitwise(call: &Call, identity: i64, operation: fn(i64, i64) -> i64) -> Outcome {
    let (mut bits, mut long) = (identity, false);
    for position in call.positions() {
        bits = operation(bits, call.read(position, "an int or a long", Value::as_integer)?);
        long |= call.value(position)?.kind() == Kind::Int64;
    }
    Ok(Number::integer(bits.into(), long).into())
}
