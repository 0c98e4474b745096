//! The result of an expression, and the limits on building one.

use crate::{Builder, Kind, MAX_DEPTH, MAX_DOCUMENT_BYTES, Result, Value, ValueBuf, fail};

/// A value on its way through a pipeline may be larger than a stored document.
const MAX_VALUE_BYTES: usize = 4 * MAX_DOCUMENT_BYTES;

/// A value that was found, one that was computed, or none.
#[derive(Clone, Debug, Default)]
pub enum Datum<'a> {
    /// What an absent field gives. It differs from `null`: a document leaves it out.
    #[default]
    Missing,
    /// Part of the document or of the expression.
    Borrowed(Value<'a>),
    /// A computed value.
    Owned(ValueBuf),
}

impl Datum<'_> {
    /// `null`.
    pub const NULL: Self = Self::Borrowed(Value::NULL);

    /// The value, unless it is missing.
    #[inline]
    pub fn get(&self) -> Option<Value<'_>> {
        match self {
            Self::Missing => None,
            Self::Borrowed(value) => Some(*value),
            Self::Owned(value) => Some(value.as_value()),
        }
    }

    /// The value, or `null` if it is missing.
    #[inline]
    pub fn or_null(&self) -> Value<'_> {
        self.get().unwrap_or(Value::NULL)
    }

    /// Copies it, if it is borrowed.
    #[inline]
    pub fn into_owned(self) -> Datum<'static> {
        match self {
            Self::Missing => Datum::Missing,
            Self::Borrowed(value) => Datum::Owned(value.to_buf()),
            Self::Owned(value) => Datum::Owned(value),
        }
    }

    #[inline]
    pub(crate) fn is_truthy(&self) -> bool {
        self.or_null().is_truthy()
    }

    /// A borrowed value, or a missing one.
    #[inline]
    pub(crate) fn of(value: Option<Value<'_>>) -> Datum<'_> {
        value.map_or(Datum::Missing, Datum::Borrowed)
    }
}

impl<T: Into<ValueBuf>> From<T> for Datum<'_> {
    #[inline]
    fn from(value: T) -> Self {
        Self::Owned(value.into())
    }
}

/// Refuses to go on with a value of this many bytes. Loops that can multiply their input call it as they go.
#[inline]
pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_VALUE_BYTES {
        fail!(ExceededMemoryLimit, "a computed value is larger than the limit of {MAX_VALUE_BYTES} bytes");
    }
    Ok(())
}

/// Ends a computed document or array. Checking its depth here is what lets other code recurse.
pub fn finish_bytes(builder: Builder) -> Result<Vec<u8>> {
    check_size(builder.size())?;
    let bytes = builder.into_bytes();
    if nests_deeper_than(Value::new(Kind::Document, &bytes), MAX_DEPTH) {
        fail!(Overflow, "the result would be nested deeper than the limit of {MAX_DEPTH} levels");
    }
    Ok(bytes)
}

pub(crate) fn finish(builder: Builder, kind: Kind) -> Result<ValueBuf> {
    Ok(ValueBuf::from_vec(kind, finish_bytes(builder)?))
}

/// An array of `elements`.
pub(super) fn array_of<'a>(elements: impl IntoIterator<Item = Value<'a>>) -> Result<Datum<'static>> {
    let mut array = Builder::new();
    for element in elements {
        check_size(array.push(element).size())?;
    }
    Ok(finish(array, Kind::Array)?.into())
}

/// Whether `value` has more than `levels` levels of documents and arrays, itself included.
#[inline]
fn nests_deeper_than(value: Value, levels: usize) -> bool {
    // A level takes a tag, a name's zero, a length and a final zero, so small values need no walk.
    const LEVEL_BYTES: usize = 7;
    (value.is_document() || value.is_array())
        && value.bytes().len() > levels * LEVEL_BYTES
        && (levels == 0 || value.elements().any(|element| nests_deeper_than(element, levels - 1)))
}
