//! One BSON value, borrowed or owned, kept in its encoded form.

use bson::oid::ObjectId;
use bson::{Bson, DateTime, Decimal128, RawDocument, RawDocumentBuf, Timestamp};
use smallvec::SmallVec;

use crate::fields::{length_prefix, split_cstring};
use crate::{Builder, Code, Error, Fields, Kind, Result, exact};

/// A value inside a document: its kind, and its bytes as BSON encodes them.
///
/// `==` means the same kind and the same bytes. For MongoDB's equality, under which `1` is `1.0`, see
/// [`equal`](crate::equal). It displays as the shell prints it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value<'a> {
    kind: Kind,
    bytes: &'a [u8],
}

impl Value<'static> {
    /// `null`.
    pub const NULL: Self = Self::new(Kind::Null, &[]);
    /// `undefined`.
    pub const UNDEFINED: Self = Self::new(Kind::Undefined, &[]);
    /// The least value.
    pub const MIN_KEY: Self = Self::new(Kind::MinKey, &[]);
    /// The greatest value.
    pub const MAX_KEY: Self = Self::new(Kind::MaxKey, &[]);
    /// `[]`.
    pub const EMPTY_ARRAY: Self = Self::new(Kind::Array, &[5, 0, 0, 0, 0]);
    /// `{}`.
    pub const EMPTY_DOCUMENT: Self = Self::new(Kind::Document, &[5, 0, 0, 0, 0]);

    /// `true` or `false`.
    pub const fn bool(value: bool) -> Self {
        Self::new(Kind::Bool, if value { &[1] } else { &[0] })
    }
}

impl<'a> Value<'a> {
    /// The value that `bytes` encode, with any length prefix and final zero.
    #[inline]
    pub const fn new(kind: Kind, bytes: &'a [u8]) -> Self {
        Self { kind, bytes }
    }

    /// A whole document as a value.
    #[inline]
    pub fn document(document: &'a RawDocument) -> Self {
        Self::new(Kind::Document, document.as_bytes())
    }

    /// Its type.
    #[inline]
    pub const fn kind(self) -> Kind {
        self.kind
    }

    /// Its encoding.
    #[inline]
    pub const fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// Whether it is a number of any kind.
    #[inline]
    pub fn is_number(self) -> bool {
        self.kind.is_number()
    }

    /// Whether it is an array.
    #[inline]
    pub fn is_array(self) -> bool {
        self.kind == Kind::Array
    }

    /// Whether it is a document.
    #[inline]
    pub fn is_document(self) -> bool {
        self.kind == Kind::Document
    }

    /// Whether it is `null` or `undefined`.
    #[inline]
    pub fn is_nullish(self) -> bool {
        matches!(self.kind, Kind::Null | Kind::Undefined)
    }

    /// Whether it is a NaN, binary or decimal.
    #[inline]
    pub fn is_nan(self) -> bool {
        matches!(self.kind, Kind::Double | Kind::Decimal) && self.to_f64().is_some_and(f64::is_nan)
    }

    /// MongoDB's truth: all but `false`, zero, `null` and `undefined`.
    pub fn is_truthy(self) -> bool {
        match self.kind {
            Kind::Bool => self.as_bool() == Some(true),
            Kind::Null | Kind::Undefined => false,
            _ => self.to_exact_i64() != Some(0),
        }
    }

    #[inline]
    fn fixed<const N: usize>(self, kind: Kind) -> Option<[u8; N]> {
        if self.kind == kind { self.bytes.first_chunk().copied() } else { None }
    }

    /// The value of a `Bool`.
    #[inline]
    pub fn as_bool(self) -> Option<bool> {
        self.fixed(Kind::Bool).map(|[byte]| byte != 0)
    }

    /// The value of an `Int32`.
    #[inline]
    pub fn as_i32(self) -> Option<i32> {
        self.fixed(Kind::Int32).map(i32::from_le_bytes)
    }

    /// The value of an `Int64`.
    #[inline]
    pub fn as_i64(self) -> Option<i64> {
        self.fixed(Kind::Int64).map(i64::from_le_bytes)
    }

    /// The value of an `Int32` or an `Int64`.
    #[inline]
    pub fn as_integer(self) -> Option<i64> {
        self.as_i32().map(i64::from).or_else(|| self.as_i64())
    }

    /// The value of a `Double`.
    #[inline]
    pub fn as_f64(self) -> Option<f64> {
        self.fixed(Kind::Double).map(f64::from_le_bytes)
    }

    /// The value of a `Decimal`.
    #[inline]
    pub fn as_decimal(self) -> Option<Decimal128> {
        self.fixed(Kind::Decimal).map(Decimal128::from_bytes)
    }

    /// The double that is nearest to a number of any kind.
    #[inline]
    pub fn to_f64(self) -> Option<f64> {
        match self.kind {
            Kind::Double => self.as_f64(),
            Kind::Decimal => self.as_decimal().map(exact::nearest_double),
            _ => self.as_integer().map(|integer| integer as f64),
        }
    }

    /// A number of any kind rounded toward zero, if that fits.
    pub fn to_truncated_i64(self) -> Option<i64> {
        exact::truncate(self).map(|(whole, _)| whole)
    }

    /// A number of any kind that is whole and fits.
    #[inline]
    pub fn to_exact_i64(self) -> Option<i64> {
        self.as_integer().or_else(|| exact::truncate(self).and_then(|(whole, exact)| exact.then_some(whole)))
    }

    /// The milliseconds of a `Date`.
    #[inline]
    pub fn as_date(self) -> Option<i64> {
        self.fixed(Kind::Date).map(i64::from_le_bytes)
    }

    /// The value of a `Timestamp`.
    pub fn as_timestamp(self) -> Option<Timestamp> {
        let bits = u64::from_le_bytes(self.fixed(Kind::Timestamp)?);
        Some(Timestamp { time: (bits >> 32) as u32, increment: bits as u32 })
    }

    /// The value of an `ObjectId`.
    pub fn as_object_id(self) -> Option<ObjectId> {
        self.fixed(Kind::ObjectId).map(ObjectId::from_bytes)
    }

    /// The text of a `String`.
    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        if self.kind == Kind::String { str::from_utf8(self.text()?).ok() } else { None }
    }

    /// The bytes of the text of a `String`, `Symbol` or `JavaScript`.
    #[inline]
    pub fn text(self) -> Option<&'a [u8]> {
        match (self.kind, self.bytes) {
            (Kind::String | Kind::Symbol | Kind::JavaScript, [_, _, _, _, text @ .., _]) => Some(text),
            _ => None,
        }
    }

    /// The subtype and the bytes of a `Binary`.
    pub fn as_binary(self) -> Option<(u8, &'a [u8])> {
        match (self.kind, self.bytes) {
            (Kind::Binary, [_, _, _, _, subtype, bytes @ ..]) => Some((*subtype, bytes)),
            _ => None,
        }
    }

    /// The pattern and the options of a `Regex`.
    pub fn as_regex(self) -> Option<(&'a str, &'a str)> {
        if self.kind != Kind::Regex {
            return None;
        }
        let (pattern, rest) = split_cstring(self.bytes)?;
        Some((str::from_utf8(pattern).ok()?, str::from_utf8(split_cstring(rest)?.0).ok()?))
    }

    /// The source, as a string, and the scope of a `JavaScriptWithScope`.
    pub(crate) fn code_and_scope(self) -> Option<(Self, Self)> {
        let rest = self.bytes.get(4..)?;
        let (code, scope) = rest.split_at_checked(length_prefix(rest)? + 4)?;
        Some((Self::new(Kind::String, code), Self::new(Kind::Document, scope)))
    }

    /// The value of a `Document`.
    #[inline]
    pub fn as_document(self) -> Option<&'a RawDocument> {
        if self.is_document() { RawDocument::from_bytes(self.bytes).ok() } else { None }
    }

    /// The fields of a document or an array; none for other kinds.
    #[inline]
    pub fn fields(self) -> Fields<'a> {
        if self.is_document() || self.is_array() { Fields::new(self.bytes) } else { Fields::default() }
    }

    /// The elements of an array, or the values of a document; none for other kinds.
    #[inline]
    pub fn elements(self) -> impl Iterator<Item = Value<'a>> + Clone {
        self.fields().values()
    }

    /// The field called `name`, if this is a document that has one.
    #[inline]
    pub fn get(self, name: impl AsRef<[u8]>) -> Option<Value<'a>> {
        if self.is_document() { Fields::new(self.bytes).get(name.as_ref()) } else { None }
    }

    /// An owned copy.
    #[inline]
    pub fn to_buf(self) -> ValueBuf {
        ValueBuf::new(self.kind, self.bytes)
    }

    /// The value, parsed.
    pub fn to_bson(self) -> Result<Bson> {
        // Every insert reports its `_id`, so the usual kinds go without a document around them.
        let simple = self.as_object_id().map(Bson::from).or_else(|| match self.kind() {
            Kind::Int32 => self.as_i32().map(Bson::from),
            Kind::Int64 => self.as_i64().map(Bson::from),
            Kind::String => self.as_str().map(Bson::from),
            _ => None,
        });
        if let Some(simple) = simple {
            return Ok(simple);
        }
        let mut holder = Builder::new();
        holder.append("", self);
        let parsed = holder.finish().get("").and_then(|raw| raw.map(Bson::try_from).transpose());
        parsed.map(Option::unwrap_or_default).map_err(invalid)
    }
}

fn invalid(error: bson::error::Error) -> Error {
    Error::new(Code::InvalidBSON, error.to_string())
}

/// An owned [`Value`]. Numbers, dates, ids and short strings need no allocation.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ValueBuf {
    kind: Kind,
    bytes: SmallVec<u8, 24>,
}

impl ValueBuf {
    /// A copy of the value that `bytes` encode.
    #[inline]
    pub fn new(kind: Kind, bytes: &[u8]) -> Self {
        Self { kind, bytes: SmallVec::from(bytes) }
    }

    /// The value that `bytes` encode.
    #[inline]
    pub fn from_vec(kind: Kind, bytes: Vec<u8>) -> Self {
        Self { kind, bytes: SmallVec::from(bytes) }
    }

    /// A date, in milliseconds since 1970.
    #[inline]
    pub fn date(millis: i64) -> Self {
        Self::new(Kind::Date, &millis.to_le_bytes())
    }

    /// Borrows it.
    #[inline]
    pub fn as_value(&self) -> Value<'_> {
        Value::new(self.kind, &self.bytes)
    }
}

macro_rules! conversions {
    ($($source:ty => |$value:ident| $body:expr;)*) => {$(
        impl From<$source> for ValueBuf {
            #[inline]
            fn from($value: $source) -> Self {
                $body
            }
        }
    )*};
}

conversions! {
    Value<'_> => |value| value.to_buf();
    bool => |value| Value::bool(value).to_buf();
    i32 => |value| Self::new(Kind::Int32, &value.to_le_bytes());
    i64 => |value| Self::new(Kind::Int64, &value.to_le_bytes());
    f64 => |value| Self::new(Kind::Double, &value.to_le_bytes());
    Decimal128 => |value| Self::new(Kind::Decimal, &value.bytes());
    ObjectId => |value| Self::new(Kind::ObjectId, &value.bytes());
    DateTime => |value| Self::date(value.timestamp_millis());
    Timestamp => |value| {
        Self::new(Kind::Timestamp, &(u64::from(value.time) << 32 | u64::from(value.increment)).to_le_bytes())
    };
    RawDocumentBuf => |value| Self::from_vec(Kind::Document, value.into_bytes());
    &str => |text| {
        let mut bytes = SmallVec::with_capacity(text.len() + 5);
        bytes.extend_from_slice_copy(&(text.len() as u32 + 1).to_le_bytes());
        bytes.extend_from_slice_copy(text.as_bytes());
        bytes.push(0);
        Self { kind: Kind::String, bytes }
    };
}

impl TryFrom<&Bson> for ValueBuf {
    type Error = Error;

    fn try_from(value: &Bson) -> Result<Self> {
        let holder = RawDocumentBuf::try_from(&bson::doc! { "": value }).map_err(invalid)?;
        Ok(crate::field(&holder, "").unwrap_or(Value::NULL).to_buf())
    }
}

impl<'a> From<&'a RawDocument> for Value<'a> {
    #[inline]
    fn from(document: &'a RawDocument) -> Self {
        Self::document(document)
    }
}
