//! The objects and constructor calls that stand for BSON's own types.
//!
//! Both are read from their encoded form, in which inner wrappers are already values:
//! `{"$date": {"$numberLong": "1"}}` arrives as `{"$date": 1}`, which is also its older spelling.

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use bson::oid::ObjectId;
use bson::spec::ElementType;
use bson::{Binary, DateTime, RawBson, RawBsonRef as Ref, RawDocument, RawJavaScriptCodeWithScope, Regex, Timestamp};

use crate::{dates, encode};

/// Names that only a wrapper may use, each with the form that it takes.
const FORMS: [(&str, &str); 16] = [
    ("$oid", "a string of 24 hexadecimal digits"),
    ("$date", "an ISO 8601 string, or milliseconds"),
    ("$numberInt", "a string that holds a 32-bit integer"),
    ("$numberLong", "a string that holds a 64-bit integer"),
    ("$numberDouble", "a string that holds a number"),
    ("$numberDecimal", "a string that holds a number of at most 34 digits"),
    ("$binary", "{base64, subType}"),
    ("$uuid", "a string of 32 hexadecimal digits and 4 hyphens"),
    ("$regularExpression", "{pattern, options}, without null characters"),
    ("$timestamp", "{t, i}"),
    ("$code", "a string, and perhaps a $scope"),
    ("$symbol", "a string"),
    ("$dbPointer", "{$ref, $id}"),
    ("$minKey", "1"),
    ("$maxKey", "1"),
    ("$undefined", "true"),
];

/// If the document that fills `out` from `start` is a type wrapper, replaces it by the value that it stands for.
pub fn unwrap(out: &mut Vec<u8>, start: usize) -> Result<ElementType> {
    let document = RawDocument::from_bytes(&out[start..])?;
    let value = match first_fields(document) {
        [Some(("$dbPointer", Ref::Document(parts))), None, None]
            if let Some((Ref::String(namespace), Ref::ObjectId(id))) = pair(parts, "$ref", "$id") =>
        {
            let namespace = namespace.to_owned();
            out.truncate(start);
            encode::string(out, namespace.as_bytes());
            out.extend(id.bytes());
            return Ok(ElementType::DbPointer);
        }
        [Some((name, content)), None, None] => single(name, content),
        _ => double(document),
    };
    if let Some(value) = value {
        return Ok(replace(out, start, &value));
    }
    for (name, _) in document.iter().flatten() {
        if let Some((name, form)) = FORMS.iter().find(|(reserved, _)| *reserved == name.as_str()) {
            let mut text = Vec::new();
            super::write_document(&mut text, document, super::Mode::Relaxed)?;
            let text = String::from_utf8_lossy(&text[..text.len().min(100)]);
            bail!("{text} is not valid Extended JSON: {name} stands alone and takes {form}");
        }
    }
    Ok(ElementType::EmbeddedDocument)
}

/// Replaces the array of arguments that fills `out` from `start` by the value that the constructor gives.
pub fn construct(name: &str, out: &mut Vec<u8>, start: usize) -> Result<ElementType> {
    let arguments = first_fields(RawDocument::from_bytes(&out[start..])?).map(|field| field.map(|(_, value)| value));
    let number = |wrapper, argument| match argument {
        Ref::Double(number) => single(wrapper, Ref::String(&number.to_string())),
        _ if let Some(number) = integer(argument) => single(wrapper, Ref::String(&number.to_string())),
        _ => single(wrapper, argument),
    };
    let value = match (name, arguments) {
        ("ObjectId", [Some(id), None, _]) => single("$oid", id),
        ("ISODate" | "Date", [Some(date), None, _]) => single("$date", date),
        ("UUID", [Some(id), None, _]) => single("$uuid", id),
        ("NumberInt" | "Int32", [Some(argument), None, _]) => number("$numberInt", argument),
        ("NumberLong" | "Long", [Some(argument), None, _]) => number("$numberLong", argument),
        ("NumberDecimal" | "Decimal128", [Some(argument), None, _]) => number("$numberDecimal", argument),
        ("Double", [Some(argument), None, _]) => number("$numberDouble", argument),
        ("Timestamp", [Some(parts), None, _]) => single("$timestamp", parts),
        ("Timestamp", [Some(time), Some(increment), None]) => timestamp((time, increment)),
        ("BinData", [Some(subtype), Some(data), None])
        | ("Binary.createFromBase64", [Some(data), Some(subtype), None]) => {
            integer(subtype).and_then(|subtype| binary((data, Ref::String(&format!("{subtype:x}")))))
        }
        ("MinKey", [None, ..]) => Some(RawBson::MinKey),
        ("MaxKey", [None, ..]) => Some(RawBson::MaxKey),
        _ => None,
    };
    let value = value.with_context(|| format!("{name}(…) is not a BSON constructor with valid arguments"))?;
    Ok(replace(out, start, &value))
}

/// The decimal that the text spells exactly.
pub fn parse_decimal(text: &str) -> Option<bson::Decimal128> {
    // The `bson` crate reads "", "." and "E1" as zero. A double has the same syntax, and is strict about it.
    text.parse::<f64>().ok().and(text.parse().ok())
}

fn replace(out: &mut Vec<u8>, start: usize, value: &RawBson) -> ElementType {
    out.truncate(start);
    encode::value(out, value.as_raw_bson_ref())
}

/// A wrapper of one field.
fn single(name: &str, content: Ref) -> Option<RawBson> {
    Some(match (name, content) {
        ("$oid", Ref::String(hex)) => RawBson::ObjectId(ObjectId::parse_str(hex).ok()?),
        ("$date", Ref::String(text)) => RawBson::DateTime(DateTime::from_millis(dates::parse(text).ok()?)),
        ("$date", millis) => RawBson::DateTime(DateTime::from_millis(integer(millis)?)),
        ("$numberInt", Ref::String(text)) => RawBson::Int32(text.parse().ok()?),
        ("$numberLong", Ref::String(text)) => RawBson::Int64(text.parse().ok()?),
        ("$numberDouble", Ref::String(text)) => RawBson::Double(text.parse().ok()?),
        ("$numberDecimal", Ref::String(text)) => RawBson::Decimal128(parse_decimal(text)?),
        ("$binary", Ref::Document(parts)) => binary(pair(parts, "base64", "subType")?)?,
        ("$uuid", Ref::String(text)) => RawBson::Binary(bson::Uuid::parse_str(text).ok()?.into()),
        ("$regularExpression", Ref::Document(parts)) => regex(pair(parts, "pattern", "options")?)?,
        ("$timestamp", Ref::Document(parts)) => timestamp(pair(parts, "t", "i")?)?,
        ("$code", Ref::String(code)) => RawBson::JavaScriptCode(code.into()),
        ("$symbol", Ref::String(text)) => RawBson::Symbol(text.into()),
        ("$minKey", Ref::Int32(1)) => RawBson::MinKey,
        ("$maxKey", Ref::Int32(1)) => RawBson::MaxKey,
        ("$undefined", Ref::Boolean(true)) => RawBson::Undefined,
        _ => return None,
    })
}

/// A wrapper of two fields.
fn double(document: &RawDocument) -> Option<RawBson> {
    if let Some((Ref::String(code), Ref::Document(scope))) = pair(document, "$code", "$scope") {
        let code = RawJavaScriptCodeWithScope { code: code.into(), scope: scope.to_owned() };
        return Some(RawBson::JavaScriptCodeWithScope(code));
    }
    pair(document, "$binary", "$type").and_then(binary).or_else(|| regex(pair(document, "$regex", "$options")?))
}

fn binary((data, subtype): (Ref, Ref)) -> Option<RawBson> {
    let subtype = u8::from_str_radix(subtype.as_str()?, 16).ok()?.into();
    Some(RawBson::Binary(Binary { subtype, bytes: BASE64_STANDARD.decode(data.as_str()?).ok()? }))
}

fn regex((pattern, options): (Ref, Ref)) -> Option<RawBson> {
    let mut options: Vec<char> = options.as_str()?.chars().collect();
    options.sort_unstable();
    let options = String::from_iter(options).try_into().ok()?;
    Some(RawBson::RegularExpression(Regex { pattern: pattern.as_str()?.try_into().ok()?, options }))
}

fn timestamp((time, increment): (Ref, Ref)) -> Option<RawBson> {
    let [time, increment] = [time, increment].map(|part| u32::try_from(integer(part)?).ok());
    Some(RawBson::Timestamp(Timestamp { time: time?, increment: increment? }))
}

fn integer(value: Ref) -> Option<i64> {
    match value {
        Ref::Int32(number) => Some(number.into()),
        Ref::Int64(number) => Some(number),
        Ref::Double(number) if number.fract() == 0.0 && number.abs() < i64::MAX as f64 => Some(number as i64),
        _ => None,
    }
}

/// The values of a document that has exactly these two fields, in either order.
fn pair<'a>(document: &'a RawDocument, first: &str, second: &str) -> Option<(Ref<'a>, Ref<'a>)> {
    match first_fields(document) {
        [Some(a), Some(b), None] | [Some(b), Some(a), None] if (a.0, b.0) == (first, second) => Some((a.1, b.1)),
        _ => None,
    }
}

fn first_fields(document: &RawDocument) -> [Option<(&str, Ref<'_>)>; 3] {
    let mut fields = document.iter().map_while(Result::ok);
    std::array::from_fn(|_| fields.next().map(|(name, value)| (name.as_str(), value)))
}
