//! Dotted paths, such as `items.0.sku`.

use std::fmt;

use smallvec::SmallVec;

use crate::{MAX_DEPTH, Result, Value, fail};

/// A dotted path of at most [`MAX_DEPTH`] parts. A part may be empty: each user has its own rule for that.
/// A short path needs no allocation.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Path {
    text: SmallVec<u8, 24>,
    dotted: bool,
}

impl Path {
    /// Checks the number of parts.
    #[inline]
    pub fn new(text: impl AsRef<[u8]>) -> Result<Self> {
        let text = text.as_ref();
        let dots = text.iter().filter(|&&byte| byte == b'.').count();
        if dots >= MAX_DEPTH {
            fail!(Overflow, "a path has {} parts, and the limit is {MAX_DEPTH}", dots + 1);
        }
        Ok(Self { text: SmallVec::from(text), dotted: dots > 0 })
    }

    /// The whole path.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.text).unwrap_or_default()
    }

    /// The whole path, as field names are given.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.text
    }

    /// Whether it has more than one part.
    #[inline]
    pub fn is_dotted(&self) -> bool {
        self.dotted
    }

    /// Its parts.
    pub fn parts(&self) -> std::str::Split<'_, char> {
        self.as_str().split('.')
    }

    /// Whether `other` is this path or lies below it.
    pub fn contains(&self, other: &Path) -> bool {
        matches!(other.text.strip_prefix(self.as_bytes()), Some([] | [b'.', ..]))
    }

    /// What follows this path and a dot in `longer`.
    pub(crate) fn strip_from<'a>(&self, longer: &'a [u8]) -> Option<&'a [u8]> {
        longer.strip_prefix(self.as_bytes())?.strip_prefix(b".")
    }

    /// Whether a part after the first could be a position in an array.
    pub(crate) fn has_position(&self) -> bool {
        self.dotted && self.parts().skip(1).any(|part| array_index(part).is_some())
    }

    /// The one value at this path, where a part that meets an array must be a position in it.
    pub fn get<'a>(&self, root: Value<'a>) -> Option<Value<'a>> {
        self.text.split(|&byte| byte == b'.').try_fold(root, |value, part| value.fields().get(part))
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// The array position that a part of a path names: digits alone, with no leading zero.
#[inline]
pub fn array_index(part: impl AsRef<[u8]>) -> Option<usize> {
    match part.as_ref() {
        [b'0'] => Some(0),
        digits @ [b'1'..=b'9', ..] => str::from_utf8(digits).ok()?.parse().ok(),
        _ => None,
    }
}

/// The first part of a path, and what follows its dot.
#[inline]
pub(crate) fn split_first(path: &[u8]) -> (&[u8], Option<&[u8]>) {
    match path.iter().position(|&byte| byte == b'.') {
        Some(dot) => (&path[..dot], Some(&path[dot + 1..])),
        None => (path, None),
    }
}
