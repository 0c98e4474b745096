//! Walks the fields of a raw document.
//!
//! ```text
//! document = length:i32  (tag:u8  name  0  value)*  0
//! ```

use bson::RawDocument;

use crate::{Kind, Value};

/// The fields of a document, in order. Names are bytes, since checking them again as UTF-8 would double the cost of
/// a scan. At malformed bytes it ends.
#[derive(Clone, Debug, Default)]
pub struct Fields<'a> {
    /// From the next tag to the document's final zero, inclusive.
    rest: &'a [u8],
}

/// The fields of `document`.
#[inline]
pub fn fields(document: &RawDocument) -> Fields<'_> {
    Fields::new(document.as_bytes())
}

/// The first field of `document` that is called `name`. A dot is an ordinary character here.
#[inline]
pub fn field<'a>(document: &'a RawDocument, name: &str) -> Option<Value<'a>> {
    fields(document).get(name.as_bytes())
}

impl<'a> Fields<'a> {
    /// The fields of the document or array that is encoded in `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes.get(4..).unwrap_or_default() }
    }

    /// Goes on from what [`rest`](Self::rest) gave.
    #[inline]
    pub fn resume(rest: &'a [u8]) -> Self {
        Self { rest }
    }

    /// The value of the first remaining field that is called `name`.
    #[inline]
    pub fn get(mut self, name: &[u8]) -> Option<Value<'a>> {
        // Most names differ in length or in their first byte, which saves the call to `memcmp`.
        self.find(|(other, _)| other.len() == name.len() && other.first() == name.first() && *other == name)
            .map(|(_, value)| value)
    }

    /// The same fields with their names as text, for code that is not hot.
    pub fn named(self) -> impl Iterator<Item = (&'a str, Value<'a>)> + Clone {
        self.map_while(|(name, value)| Some((str::from_utf8(name).ok()?, value)))
    }

    /// The values alone.
    #[inline]
    pub fn values(self) -> impl Iterator<Item = Value<'a>> + Clone {
        self.map(|(_, value)| value)
    }

    /// The bytes not yet walked: whole fields, then the document's final zero.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a [u8], Value<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (&tag, rest) = self.rest.split_first()?;
        let kind = Kind::from_tag(tag)?;
        let (name, rest) = split_cstring(rest)?;
        let (bytes, rest) = rest.split_at_checked(value_size(kind, rest)?)?;
        self.rest = rest;
        Some((name, Value::new(kind, bytes)))
    }
}

/// Splits at the first zero byte, which neither half keeps.
#[inline(always)]
pub(crate) fn split_cstring(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let mut length = 0;
    // Names are short: a word at a time beats both a byte loop and a call to `memchr`.
    while let Some(word) = bytes.get(length..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*word);
        let zeros = word.wrapping_sub(ONES) & !word & (ONES << 7);
        if zeros != 0 {
            length += zeros.trailing_zeros() as usize / 8;
            return Some((bytes.get(..length)?, bytes.get(length + 1..)?));
        }
        length += 8;
    }
    length += bytes.get(length..)?.iter().position(|&byte| byte == 0)?;
    Some((bytes.get(..length)?, bytes.get(length + 1..)?))
}

/// The length with which strings, documents and binaries begin.
#[inline(always)]
pub(crate) fn length_prefix(bytes: &[u8]) -> Option<usize> {
    usize::try_from(i32::from_le_bytes(*bytes.first_chunk()?)).ok()
}

#[inline(always)]
fn value_size(kind: Kind, bytes: &[u8]) -> Option<usize> {
    Some(match kind {
        Kind::Null | Kind::Undefined | Kind::MinKey | Kind::MaxKey => 0,
        Kind::Bool => 1,
        Kind::Int32 => 4,
        Kind::Double | Kind::Int64 | Kind::Date | Kind::Timestamp => 8,
        Kind::ObjectId => 12,
        Kind::Decimal => 16,
        Kind::Document | Kind::Array | Kind::JavaScriptWithScope => length_prefix(bytes)?,
        Kind::String | Kind::Symbol | Kind::JavaScript => length_prefix(bytes)? + 4,
        Kind::Binary => length_prefix(bytes)? + 5,
        Kind::DbPointer => length_prefix(bytes)? + 16,
        Kind::Regex => regex_size(bytes)?,
    })
}

#[cold]
fn regex_size(bytes: &[u8]) -> Option<usize> {
    let (_, options) = split_cstring(bytes)?;
    Some(bytes.len() - split_cstring(options)?.1.len())
}
