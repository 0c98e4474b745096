//! Checks bytes from outside, without recursion.

use bson::RawDocument;
use smallvec::SmallVec;

use crate::fields::length_prefix;
use crate::{Fields, Kind, Result, Value, fail};

/// How deep a stored document may nest, counting itself.
pub const MAX_DEPTH: usize = 180;

/// The size of the largest stored document.
pub const MAX_DOCUMENT_BYTES: usize = 16 * 1024 * 1024;

/// The size of the largest command, with the documents that travel beside it.
pub const MAX_MESSAGE_BYTES: usize = 48_000_000;

/// How many inserts, updates or deletes one command may hold.
pub const MAX_WRITES: usize = 100_000;

/// Checks that `bytes` are one well-formed document, at most [`MAX_DEPTH`] deep, whose text is all UTF-8.
/// Its size is not checked.
#[inline]
pub fn validate(bytes: &[u8]) -> Result<&RawDocument> {
    validate_to_depth(bytes, MAX_DEPTH)
}

/// Like [`validate`], for commands, which wrap documents in a few more levels.
pub fn validate_to_depth(bytes: &[u8], max_depth: usize) -> Result<&RawDocument> {
    let Ok(document) = RawDocument::from_bytes(bytes) else {
        fail!(InvalidBSON, "invalid BSON: {} bytes don't agree with the document's length and ending", bytes.len());
    };
    let mut outer = SmallVec::<Fields, 8>::new();
    let mut fields = Fields::new(bytes);
    loop {
        let offset = fields.rest().as_ptr().addr() - bytes.as_ptr().addr();
        let Some((name, value)) = fields.next() else {
            if !matches!(fields.rest(), [0]) {
                fail!(InvalidBSON, "invalid BSON: the field at byte {offset} has an unknown type or a wrong length");
            }
            match outer.pop() {
                Some(parent) => fields = parent,
                None => return Ok(document),
            }
            continue;
        };
        if !is_utf8(name) {
            fail!(InvalidBSON, "invalid BSON: the name of the field at byte {offset} is not UTF-8");
        }
        if !is_well_formed(value) {
            let name = String::from_utf8_lossy(name);
            fail!(InvalidBSON, "invalid BSON: the field {name:?} at byte {offset} is not a valid {}", value.kind());
        }
        let nested = match value.kind() {
            Kind::Document | Kind::Array => value,
            Kind::JavaScriptWithScope if let Some((_, scope)) = value.code_and_scope() => scope,
            _ => continue,
        };
        if outer.len() + 2 > max_depth {
            fail!(Overflow, "the document is nested more than {max_depth} levels deep");
        }
        outer.push(std::mem::replace(&mut fields, Fields::new(nested.bytes())));
    }
}

/// Checks all of a value but the fields inside it.
#[inline(always)]
fn is_well_formed(value: Value) -> bool {
    let bytes = value.bytes();
    match value.kind() {
        Kind::String | Kind::Symbol | Kind::JavaScript => is_string(bytes),
        Kind::Document | Kind::Array => bytes.len() >= 5,
        Kind::Bool => matches!(bytes, [0 | 1]),
        Kind::Regex => is_utf8(bytes),
        // The old binary subtype repeats its length.
        Kind::Binary if let Some((2, inner)) = value.as_binary() => {
            length_prefix(inner).is_some_and(|length| length + 4 == inner.len())
        }
        Kind::DbPointer => bytes.split_last_chunk::<12>().is_some_and(|(namespace, _)| is_string(namespace)),
        Kind::JavaScriptWithScope => {
            value.code_and_scope().is_some_and(|(code, scope)| is_string(code.bytes()) && scope.as_document().is_some())
        }
        _ => true,
    }
}

#[inline(always)]
fn is_string(bytes: &[u8]) -> bool {
    matches!(bytes, [_, _, _, _, text @ .., 0] if is_utf8(text))
}

#[inline(always)]
fn is_utf8(bytes: &[u8]) -> bool {
    bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok()
}
