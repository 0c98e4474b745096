//! Conversions between types.

use bson::oid::ObjectId;
use jiff::tz::TimeZone;

use super::calendar::{in_zone, millis_of};
use super::call::{Call, Function, ONE, Outcome, Shape, Stop, function};
use super::date_text;
use crate::number::{Decimal, Number};
use crate::{Code, Kind, Result, Value, ValueBuf, fail};

pub(super) const FUNCTIONS: &[Function] = &[
    function("$convert", Shape::Named(&["input", "to", "onNull", "onError"], 2), convert_with_fallbacks),
    function("$toBool", ONE, |call| to(call, Kind::Bool)),
    function("$toInt", ONE, |call| to(call, Kind::Int32)),
    function("$toLong", ONE, |call| to(call, Kind::Int64)),
    function("$toDouble", ONE, |call| to(call, Kind::Double)),
    function("$toDecimal", ONE, |call| to(call, Kind::Decimal)),
    function("$toString", ONE, |call| to(call, Kind::String)),
    function("$toDate", ONE, |call| to(call, Kind::Date)),
    function("$toObjectId", ONE, |call| to(call, Kind::ObjectId)),
];

fn to(call: &Call, kind: Kind) -> Outcome {
    Ok(convert(call.value(0)?, kind)?.into())
}

fn convert_with_fallbacks(call: &Call) -> Outcome {
    let kind = match call.value(1).map(|target| target.get("type").unwrap_or(target)) {
        Ok(target) if let Some(name) = target.as_str() => {
            Ok(Kind::from_name(name).ok_or_else(|| call.wrong_as(Code::BadValue, 1, "the name of a type"))?)
        }
        Ok(target) => {
            let kind = target.to_exact_i64().and_then(|tag| Kind::from_tag(i8::try_from(tag).ok()?.cast_unsigned()));
            Ok(kind.ok_or_else(|| call.wrong_as(Code::FailedToParse, 1, "the name or number of a type"))?)
        }
        Err(null) => Err(null),
    };
    let Ok(value) = call.value(0) else { return call.fallback(2, Stop::Null) };
    match convert(value, kind?) {
        Err(error) if error.code == Code::ConversionFailure => call.fallback(3, error.into()),
        converted => Ok(converted?.into()),
    }
}

fn convert(value: Value, kind: Kind) -> Result<ValueBuf> {
    let converted = match (value.as_str(), kind) {
        _ if value.kind() == kind => Some(value.to_buf()),
        (_, Kind::Bool) => Some(value.is_truthy().into()),
        (_, Kind::String) => Some(text(value)?.as_str().into()),
        (Some(text), Kind::Date) => Some(ValueBuf::date(date_text::parse(text, None, None)?)),
        (Some(text), Kind::ObjectId) => ObjectId::parse_str(text).ok().map(ValueBuf::from),
        (Some(text), _) => parse_number(text, kind),
        (_, Kind::Date) if value.kind() == Kind::Int32 => None,
        (_, Kind::Date) => millis_of(value).or(value.to_truncated_i64()).map(ValueBuf::date),
        _ if let Some(flag) = value.as_bool() => cast(ValueBuf::from(i32::from(flag)).as_value(), kind),
        _ if let Some(millis) = value.as_date() => {
            cast(ValueBuf::from(millis).as_value(), kind).filter(|_| kind != Kind::Int32)
        }
        _ => cast(value, kind),
    };
    match converted {
        Some(converted) => Ok(converted),
        None if value.bytes().len() <= 64 => {
            fail!(ConversionFailure, "can't convert the {} {value} to {kind}", value.kind())
        }
        None => fail!(ConversionFailure, "can't convert this {} to {kind}", value.kind()),
    }
}

fn cast(value: Value, kind: Kind) -> Option<ValueBuf> {
    let number = Number::of(value)?;
    Some(match kind {
        Kind::Int32 => i32::try_from(value.to_truncated_i64()?).ok()?.into(),
        Kind::Int64 => value.to_truncated_i64()?.into(),
        Kind::Double if let Some(decimal) = value.as_decimal() => return parse_number(&decimal.to_string(), kind),
        Kind::Double => number.to_f64().into(),
        Kind::Decimal => Number::Decimal(number.to_decimal()).into(),
        _ => return None,
    })
}

fn parse_number(text: &str, kind: Kind) -> Option<ValueBuf> {
    Some(match kind {
        Kind::Int32 => text.parse::<i32>().ok()?.into(),
        Kind::Int64 => text.parse::<i64>().ok()?.into(),
        // Digits that come out as infinity have overflowed.
        Kind::Double => text.parse::<f64>().ok().filter(|n| n.is_finite() || !text.contains(char::is_numeric))?.into(),
        Kind::Decimal => Number::Decimal(Decimal::parse(text)?).into(),
        _ => return None,
    })
}

/// What `$toString` gives.
pub(super) fn text(value: Value) -> Result<String> {
    Ok(match value.kind() {
        _ if let Some(text) = value.text() => String::from_utf8_lossy(text).into_owned(),
        _ if let Some(flag) = value.as_bool() => flag.to_string(),
        _ if let Some(integer) = value.as_integer() => integer.to_string(),
        _ if let Some(double) = value.as_f64() => double_text(double),
        _ if let Some(decimal) = value.as_decimal() => decimal.to_string(),
        _ if let Some(id) = value.as_object_id() => id.to_hex(),
        _ if let Some(millis) = value.as_date() => {
            date_text::format(date_text::ISO_FORMAT, &in_zone(millis, TimeZone::UTC)?)?
        }
        _ if let Some((4, bytes)) = value.as_binary()
            && let Ok(bytes) = bytes.try_into() =>
        {
            bson::Uuid::from_bytes(bytes).to_string()
        }
        kind => fail!(NotImplemented, "converting a value of type {kind} to a string is not supported"),
    })
}

/// The shortest digits that read back the same, with an exponent as C's `%g` writes it.
fn double_text(double: f64) -> String {
    if double.is_infinite() {
        return if double < 0.0 { "-Infinity" } else { "Infinity" }.to_owned();
    }
    let scientific = format!("{double:e}");
    match scientific.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) if !(-4..16).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => double.to_string(),
    }
}
