//! Writes raw documents in one pass, nested ones in place.

use core::fmt::NumBuffer;

use bson::RawDocumentBuf;
use smallvec::SmallVec;

use crate::{Kind, Value, ValueBuf};

/// A document or array under construction. Names must not hold a zero byte.
///
/// ```
/// # use ebbdb_query::{Builder, Kind, Value};
/// let mut builder = Builder::new();
/// builder.put("n", 1).open("tags", Kind::Array).push(Value::NULL).close();
/// assert_eq!(builder.finish(), bson::rawdoc! { "n": 1, "tags": [null] });
/// ```
#[derive(Clone, Debug)]
pub struct Builder {
    bytes: Vec<u8>,
    innermost: Level,
    outer: SmallVec<Level, 4>,
}

/// A document or array that is still open.
#[derive(Clone, Copy, Debug, Default)]
struct Level {
    start: usize,
    count: usize,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// Starts a document or an array.
    #[inline]
    pub fn new() -> Self {
        Self::reusing(Vec::with_capacity(128))
    }

    /// Starts one in the memory of `bytes`, whose contents are dropped.
    #[inline]
    pub fn reusing(mut bytes: Vec<u8>) -> Self {
        bytes.clear();
        bytes.extend_from_slice(&[0; 4]);
        Self { bytes, innermost: Level::default(), outer: SmallVec::new() }
    }

    /// The bytes written so far.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The fields or elements so far in the innermost open document or array.
    #[inline]
    pub fn count(&self) -> usize {
        self.innermost.count
    }

    /// Adds a field.
    #[inline]
    pub fn append(&mut self, name: impl AsRef<[u8]>, value: Value) -> &mut Self {
        let name = name.as_ref();
        debug_assert!(!name.contains(&0), "a field name holds a zero byte");
        self.bytes.reserve(name.len() + value.bytes().len() + 3);
        self.bytes.push(value.kind() as u8);
        self.bytes.extend_from_slice(name);
        self.bytes.push(0);
        self.bytes.extend_from_slice(value.bytes());
        self.innermost.count += 1;
        self
    }

    /// Adds a field from a Rust value.
    #[inline]
    pub fn put(&mut self, name: impl AsRef<[u8]>, value: impl Into<ValueBuf>) -> &mut Self {
        self.append(name, value.into().as_value())
    }

    /// Adds the next element of an array.
    #[inline]
    pub fn push(&mut self, value: Value) -> &mut Self {
        self.append(self.count().format_into(&mut NumBuffer::new()), value)
    }

    /// Adds a field that is a `Document` or an `Array`. What follows goes into it, until [`close`](Self::close).
    #[inline]
    pub fn open(&mut self, name: impl AsRef<[u8]>, kind: Kind) -> &mut Self {
        self.append(name, Value::new(kind, &[0; 4]));
        self.outer.push(self.innermost);
        self.innermost = Level { start: self.bytes.len() - 4, count: 0 };
        self
    }

    /// Like [`open`](Self::open), for the next element of an array.
    #[inline]
    pub fn open_element(&mut self, kind: Kind) -> &mut Self {
        self.open(self.count().format_into(&mut NumBuffer::new()), kind)
    }

    /// Ends what was opened last.
    #[inline]
    pub fn close(&mut self) -> &mut Self {
        self.seal();
        self.innermost = self.outer.pop().expect("every close follows an open");
        self
    }

    #[inline]
    fn seal(&mut self) {
        self.bytes.push(0);
        let sealed = &mut self.bytes[self.innermost.start..];
        let length = sealed.len() as u32;
        sealed[..4].copy_from_slice(&length.to_le_bytes());
    }

    /// Ends everything that is open, and gives the encoding.
    #[inline]
    pub fn into_bytes(mut self) -> Vec<u8> {
        while !self.outer.is_empty() {
            self.close();
        }
        self.seal();
        self.bytes
    }

    /// Ends everything that is open, and gives the document.
    #[inline]
    pub fn finish(self) -> RawDocumentBuf {
        RawDocumentBuf::from_bytes(self.into_bytes()).expect("sealing wrote the length and the final zero")
    }

    /// Ends everything that is open, and gives a `Document` or an `Array`.
    #[inline]
    pub fn finish_as(self, kind: Kind) -> ValueBuf {
        ValueBuf::from_vec(kind, self.into_bytes())
    }
}
