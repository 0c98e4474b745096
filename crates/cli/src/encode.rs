//! Appends BSON to a byte buffer, for converters that learn a value's type only after its name.

use anyhow::{Result, ensure};
use bson::spec::ElementType;
use bson::{RawBsonRef, RawDocumentBuf, cstr};
use ebbdb_query::MAX_DEPTH;

/// Where the converters stop recursing. It leaves room for a command or a type wrapper around the deepest document.
pub const MAX_RECURSION: usize = MAX_DEPTH + 20;

/// Starts a document or an array, and returns what [`close`] needs.
pub fn open(out: &mut Vec<u8>) -> usize {
    out.extend([0; 4]);
    out.len() - 4
}

/// Ends the document or array that began at `start`.
pub fn close(out: &mut Vec<u8>, start: usize) {
    out.push(0);
    let length = out.len() - start;
    set_length(out, start, length);
}

/// Fills in the four bytes at `at`.
pub fn set_length(out: &mut [u8], at: usize, length: usize) {
    out[at..at + 4].copy_from_slice(&(length as u32).to_le_bytes());
}

/// Starts an element, and returns the place of its type for [`set_type`].
pub fn name(out: &mut Vec<u8>, name: &[u8]) -> usize {
    let at = out.len();
    out.push(0);
    out.extend_from_slice(name);
    out.push(0);
    at
}

/// Starts an element of an array.
pub fn index(out: &mut Vec<u8>, index: usize) -> usize {
    name(out, index.format_into(&mut core::fmt::NumBuffer::new()).as_bytes())
}

/// Gives the element that began at `at` its type.
pub fn set_type(out: &mut [u8], at: usize, kind: ElementType) {
    out[at] = kind as u8;
}

/// Refuses a field name that BSON can't hold.
pub fn check_name(name: &[u8]) -> Result<()> {
    ensure!(!name.contains(&0), "a field name can't hold a null character");
    Ok(())
}

/// Appends the bytes of a string value.
pub fn string(out: &mut Vec<u8>, text: &[u8]) -> ElementType {
    out.extend((text.len() as u32 + 1).to_le_bytes());
    out.extend_from_slice(text);
    out.push(0);
    ElementType::String
}

/// Appends the bytes of a whole number, in the narrower type that holds it.
pub fn integer(out: &mut Vec<u8>, number: i64) -> ElementType {
    value(out, i32::try_from(number).map_or(RawBsonRef::Int64(number), RawBsonRef::Int32))
}

/// Appends the bytes of any value.
#[inline]
pub fn value(out: &mut Vec<u8>, value: RawBsonRef) -> ElementType {
    match value {
        RawBsonRef::Null => {}
        RawBsonRef::Boolean(truth) => out.push(truth.into()),
        RawBsonRef::Int32(number) => out.extend(number.to_le_bytes()),
        RawBsonRef::Int64(number) => out.extend(number.to_le_bytes()),
        RawBsonRef::Double(number) => out.extend(number.to_le_bytes()),
        RawBsonRef::DateTime(date) => out.extend(date.timestamp_millis().to_le_bytes()),
        RawBsonRef::ObjectId(id) => out.extend(id.bytes()),
        RawBsonRef::String(text) => _ = string(out, text.as_bytes()),
        RawBsonRef::Document(document) => out.extend_from_slice(document.as_bytes()),
        RawBsonRef::Array(array) => out.extend_from_slice(array.as_bytes()),
        _ => rare_value(out, value),
    }
    value.element_type()
}

/// The `bson` crate encodes a value only inside a document, so this cuts it out of one.
fn rare_value(out: &mut Vec<u8>, value: RawBsonRef) {
    let mut holder = RawDocumentBuf::new();
    holder.append(cstr!(""), value);
    let bytes = holder.as_bytes();
    out.extend_from_slice(&bytes[6..bytes.len() - 1]);
}

/// Appends a whole element.
pub fn element(out: &mut Vec<u8>, key: &str, content: RawBsonRef) {
    let at = name(out, key.as_bytes());
    let kind = value(out, content);
    set_type(out, at, kind);
}
