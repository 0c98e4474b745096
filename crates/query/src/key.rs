//! Encodes values as bytes that sort as the values do.
//!
//! ```text
//! key       = rank:u8 body                       the rank of the kind, from 1 to 17
//! number    = floor:u64 0                        a double, in bits that sort
//!           | floor:u64 1 whole:u16 0            an integer that no double equals
//!           | floor:u64 1 whole:u16 1 digits:u128    any other decimal
//! string    = text 0                             with 0 written as 1 1, and 1 as 1 2
//! document  = (rank:u8 name 0 body)* 0
//! array     = key* 0
//! binary    = size:u32 subtype:u8 bytes          a DBPointer likewise
//! date      = millis:i64                         with the sign bit flipped
//! timestamp = seconds:u32 counter:u32
//! code with scope = string document
//! ```
//!
//! Integers are big-endian. The body of any other kind is its BSON. Equal values, such as `1` and `1.0`, have equal
//! keys, so a key alone does not tell its value. No key is a prefix of another, so keys can be joined, and [`invert`]ing one
//! reverses its order. Either way its first byte is neither 0 nor 255.

use std::borrow::Cow;

use crate::exact::Place;
use crate::{Kind, Value};

const SIGN: u64 = 1 << 63;

/// Appends the key of `value`.
#[inline]
pub fn push(out: &mut Vec<u8>, value: Value) {
    out.push(value.kind().rank());
    push_body(out, value);
}

/// The key of `value`.
pub fn of(value: Value) -> Vec<u8> {
    let mut key = Vec::with_capacity(value.bytes().len() + 8);
    push(&mut key, value);
    key
}

/// Turns an ascending key into a descending one, or back.
#[inline]
pub fn invert(key: &mut [u8]) {
    key.iter_mut().for_each(|byte| *byte = !*byte);
}

/// The key of a date.
#[inline]
pub fn date(millis: i64) -> [u8; 9] {
    let mut key = [Kind::Date.rank(); 9];
    key[1..].copy_from_slice(&(millis.cast_unsigned() ^ SIGN).to_be_bytes());
    key
}

/// The date with whose key `key` begins, if it does.
#[inline]
pub fn as_date(key: &[u8]) -> Option<i64> {
    let body = key.strip_prefix(&[Kind::Date.rank()])?.first_chunk()?;
    Some((u64::from_be_bytes(*body) ^ SIGN).cast_signed())
}

/// The string or symbol whose whole key this is, if it is one's.
#[inline]
pub(crate) fn as_text(key: &[u8], descending: bool) -> Option<Cow<'_, str>> {
    let mask = if descending { 0xFF } else { 0 };
    let [rank, body @ .., _] = key else { return None };
    if rank ^ mask != Kind::String.rank() {
        return None;
    }
    if !descending && !body.contains(&1) {
        return str::from_utf8(body).ok().map(Cow::Borrowed);
    }
    let mut bytes = body.iter().map(|byte| byte ^ mask);
    let unescape = || bytes.next().and_then(|byte| if byte == 1 { bytes.next()?.checked_sub(1) } else { Some(byte) });
    String::from_utf8(std::iter::from_fn(unescape).collect()).ok().map(Cow::Owned)
}

/// Divides joined keys after the first, which is inverted if `descending`.
pub(crate) fn split_first(keys: &[u8], descending: bool) -> Option<(&[u8], &[u8])> {
    let mut reader = Reader { rest: keys, mask: if descending { 0xFF } else { 0 } };
    let rank = reader.byte()?;
    reader.skip_body(rank)?;
    keys.split_at_checked(keys.len() - reader.rest.len())
}

/// Finds where keys end.
struct Reader<'a> {
    rest: &'a [u8],
    mask: u8,
}

impl Reader<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().map(|byte| byte ^ self.mask)
    }

    fn skip(&mut self, count: usize) -> Option<()> {
        self.rest.split_off(..count).map(drop)
    }

    fn skip_text(&mut self) -> Option<()> {
        self.skip(self.rest.iter().position(|&byte| byte == self.mask)? + 1)
    }

    fn skip_body(&mut self, rank: u8) -> Option<()> {
        match Kind::from_rank(rank)? {
            Kind::MinKey | Kind::Undefined | Kind::Null | Kind::MaxKey => Some(()),
            Kind::Int32 | Kind::Int64 | Kind::Double | Kind::Decimal => {
                self.skip(8)?;
                if self.byte()? == 0 {
                    return Some(());
                }
                self.skip(2)?;
                let has_digits = self.byte()? != 0;
                self.skip(if has_digits { 16 } else { 0 })
            }
            Kind::String | Kind::Symbol | Kind::JavaScript => self.skip_text(),
            kind @ (Kind::Document | Kind::Array) => {
                while let rank @ 1.. = self.byte()? {
                    if kind == Kind::Document {
                        self.skip_text()?;
                    }
                    self.skip_body(rank)?;
                }
                Some(())
            }
            // The size counts its own four bytes.
            Kind::Binary | Kind::DbPointer => {
                self.skip(u32::from_be_bytes(self.rest.first_chunk::<4>()?.map(|byte| byte ^ self.mask)) as usize)
            }
            Kind::ObjectId => self.skip(12),
            Kind::Bool => self.skip(1),
            Kind::Date | Kind::Timestamp => self.skip(8),
            Kind::Regex => self.skip_text().and_then(|()| self.skip_text()),
            Kind::JavaScriptWithScope => self.skip_text().and_then(|()| self.skip_body(Kind::Document.rank())),
        }
    }
}

fn push_body(out: &mut Vec<u8>, value: Value) {
    let bytes = value.bytes();
    match value.kind() {
        Kind::MinKey | Kind::Undefined | Kind::Null | Kind::MaxKey => {}
        Kind::Int32 | Kind::Int64 | Kind::Double | Kind::Decimal => push_number(out, Place::of(value)),
        Kind::String | Kind::Symbol | Kind::JavaScript => push_text(out, value.text().unwrap_or_default()),
        Kind::Document => {
            for (name, field) in value.fields() {
                out.push(field.kind().rank());
                out.extend_from_slice(name);
                out.push(0);
                push_body(out, field);
            }
            out.push(0);
        }
        Kind::Array => {
            value.elements().for_each(|element| push(out, element));
            out.push(0);
        }
        Kind::Binary | Kind::DbPointer => {
            out.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
            out.extend_from_slice(bytes.get(4..).unwrap_or_default());
        }
        Kind::ObjectId | Kind::Bool | Kind::Regex => out.extend_from_slice(bytes),
        Kind::Date => out.extend_from_slice(&date(value.as_date().unwrap_or_default())[1..]),
        Kind::Timestamp => out.extend(bytes.iter().rev()),
        Kind::JavaScriptWithScope => {
            if let Some((code, scope)) = value.code_and_scope() {
                push_body(out, code);
                push_body(out, scope);
            }
        }
    }
}

#[inline]
fn push_number(out: &mut Vec<u8>, place: Place) {
    let has_remainder = place.whole != 0 || place.digits.is_some();
    out.extend_from_slice(&place.floor.to_be_bytes());
    out.push(has_remainder.into());
    if has_remainder {
        out.extend_from_slice(&place.whole.to_be_bytes());
        out.push(place.digits.is_some().into());
        out.extend(place.digits.into_iter().flat_map(u128::to_be_bytes));
    }
}

#[inline]
fn push_text(out: &mut Vec<u8>, text: &[u8]) {
    // Unlike `all`, a fold has no early exit, so it is vectorised.
    if text.iter().fold(true, |plain, &byte| plain & (byte > 1)) {
        out.extend_from_slice(text);
    } else {
        for &byte in text {
            if byte > 1 { out.push(byte) } else { out.extend_from_slice(&[1, byte + 1]) }
        }
    }
    out.push(0);
}

/// The keys from `start` up to, but without, `end`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyRange {
    /// No key in the range is less.
    pub start: Vec<u8>,
    /// Every key in the range is less.
    pub end: Vec<u8>,
}

impl KeyRange {
    /// Every key.
    pub fn all() -> Self {
        Self::prefix(&[])
    }

    /// The keys whose first fields are the whole keys in `prefix`.
    pub fn prefix(prefix: &[u8]) -> Self {
        Self { start: prefix.to_vec(), end: [prefix, &[0xFF]].concat() }
    }

    /// Whether `key` is in the range.
    #[inline]
    pub fn contains(&self, key: &[u8]) -> bool {
        *self.start <= *key && *key < *self.end
    }

    /// Whether no key can be in the range.
    pub fn is_empty(&self) -> bool {
        self.start >= self.end
    }
}
