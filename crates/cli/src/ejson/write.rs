//! The JSON writer. It recurses, so its input must be of bounded depth, as all that the library returns is.

use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use bson::oid::ObjectId;
use bson::{RawBsonRef as Ref, RawDocument};
use core::fmt::NumBuffer;

use crate::{dates, encode};

/// The two forms of Extended JSON.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Keeps every type.
    Canonical,
    /// Plain numbers and readable dates. A small 64-bit integer comes back as a 32-bit one.
    Relaxed,
}

/// Appends a document, on one line.
pub fn write_document(out: &mut Vec<u8>, document: &RawDocument, mode: Mode) -> Result<()> {
    out.push(b'{');
    for (index, field) in document.iter().enumerate() {
        let (name, value) = field?;
        if index > 0 {
            out.push(b',');
        }
        string(out, name.as_str())?;
        out.push(b':');
        write_value(out, value, mode)?;
    }
    out.push(b'}');
    Ok(())
}

/// Appends a value, on one line.
pub fn write_value(out: &mut Vec<u8>, value: Ref, mode: Mode) -> Result<()> {
    let relaxed = mode == Mode::Relaxed;
    match value {
        Ref::String(text) => string(out, text)?,
        Ref::Document(document) => write_document(out, document, mode)?,
        Ref::Array(array) => {
            out.push(b'[');
            for (index, item) in array.into_iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                write_value(out, item?, mode)?;
            }
            out.push(b']');
        }
        Ref::Int32(number) => wrapped(out, "$numberInt", number.format_into(&mut NumBuffer::new()), relaxed),
        Ref::Int64(number) => wrapped(out, "$numberLong", number.format_into(&mut NumBuffer::new()), relaxed),
        Ref::Double(number) if number.is_finite() => {
            wrapped(out, "$numberDouble", zmij::Buffer::new().format_finite(number), relaxed);
        }
        Ref::Double(f64::INFINITY) => wrapped(out, "$numberDouble", "Infinity", false),
        Ref::Double(f64::NEG_INFINITY) => wrapped(out, "$numberDouble", "-Infinity", false),
        Ref::Double(_) => wrapped(out, "$numberDouble", "NaN", false),
        Ref::Decimal128(number) => wrapped(out, "$numberDecimal", &number.to_string(), false),
        Ref::ObjectId(id) => wrapped(out, "$oid", &id.to_hex(), false),
        Ref::DateTime(date) => match date.timestamp_millis() {
            millis @ 0.. if relaxed && let Some(text) = dates::iso(millis) => wrapped(out, "$date", &text, false),
            millis => {
                out.extend_from_slice(br#"{"$date":"#);
                write_value(out, Ref::Int64(millis), Mode::Canonical)?;
                out.push(b'}');
            }
        },
        Ref::Boolean(truth) => out.extend_from_slice(if truth { b"true" } else { b"false" }),
        Ref::Null => out.extend_from_slice(b"null"),
        Ref::Binary(binary) => {
            let (data, subtype) = (BASE64_STANDARD.encode(binary.bytes), u8::from(binary.subtype));
            write!(out, r#"{{"$binary":{{"base64":"{data}","subType":"{subtype:02x}"}}}}"#)?;
        }
        Ref::Timestamp(stamp) => write!(out, r#"{{"$timestamp":{{"t":{},"i":{}}}}}"#, stamp.time, stamp.increment)?,
        Ref::RegularExpression(regex) => {
            let (pattern, options) = (quoted(regex.pattern.as_str()), quoted(regex.options.as_str()));
            write!(out, r#"{{"$regularExpression":{{"pattern":{pattern},"options":{options}}}}}"#)?;
        }
        Ref::JavaScriptCode(code) => write!(out, r#"{{"$code":{}}}"#, quoted(code))?,
        Ref::JavaScriptCodeWithScope(code) => {
            write!(out, r#"{{"$code":{},"$scope":"#, quoted(code.code))?;
            write_document(out, code.scope, mode)?;
            out.push(b'}');
        }
        Ref::Symbol(text) => write!(out, r#"{{"$symbol":{}}}"#, quoted(text))?,
        Ref::DbPointer(_) => {
            let (namespace, id) = db_pointer(value)?;
            write!(out, r#"{{"$dbPointer":{{"$ref":{},"$id":{{"$oid":"{id}"}}}}}}"#, quoted(&namespace))?;
        }
        Ref::Undefined => out.extend_from_slice(br#"{"$undefined":true}"#),
        Ref::MinKey => out.extend_from_slice(br#"{"$minKey":1}"#),
        Ref::MaxKey => out.extend_from_slice(br#"{"$maxKey":1}"#),
    }
    Ok(())
}

/// The two parts of a DBPointer, which the `bson` crate keeps private.
pub fn db_pointer(pointer: Ref) -> Result<(String, ObjectId)> {
    let mut bytes = Vec::new();
    encode::value(&mut bytes, pointer);
    let id: [u8; 12] = bytes.split_off(bytes.len() - 12)[..].try_into()?;
    Ok((str::from_utf8(&bytes[4..bytes.len() - 1])?.to_owned(), id.into()))
}

/// Appends text that needs no escapes, as `{"name":"text"}` or else bare.
#[inline]
fn wrapped(out: &mut Vec<u8>, name: &str, text: &str, bare: bool) {
    if bare {
        return out.extend_from_slice(text.as_bytes());
    }
    for part in ["{\"", name, "\":\"", text, "\"}"] {
        out.extend_from_slice(part.as_bytes());
    }
}

fn string(out: &mut Vec<u8>, text: &str) -> Result<()> {
    Ok(serde_json::to_writer(out, text)?)
}

fn quoted(text: &str) -> serde_json::Value {
    text.into()
}
