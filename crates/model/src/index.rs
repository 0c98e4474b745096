//! The indexes that workloads create, and the keys that each should hold.

use bson::{cstr, rawdoc};
use ebbdb_query::IndexSpec;
use ebbdb_ttl::Millis;

use crate::Fields;

/// Stands for an index key, and sorts as it is stored: by the first field ascending, whatever its direction.
pub(crate) type Key = [i64; 2];

const NULL: i64 = i64::MIN;
const STRING: i64 = NULL + 1;

/// An index on [`Fields`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IndexKind {
    /// Unique and sparse.
    Code,
    /// Unique, partial and descending.
    OpenCode,
    /// Unique, with a key that changes at each write.
    Marker,
    /// Compound, in both directions, and multikey.
    Tags,
    /// Unique, sparse and multikey.
    UniqueTags,
    /// Multikey, and can have a lifetime.
    At,
    /// Partial and descending, and can have a lifetime.
    Until,
}

impl IndexKind {
    /// Every kind.
    pub const ALL: [Self; 7] =
        [Self::Code, Self::OpenCode, Self::Marker, Self::Tags, Self::UniqueTags, Self::At, Self::Until];

    pub(crate) fn name(self) -> &'static str {
        ["code", "open_code", "marker", "tags", "unique_tags", "at", "until"][self as usize]
    }

    pub(crate) fn is_unique(self) -> bool {
        matches!(self, Self::Code | Self::OpenCode | Self::Marker | Self::UniqueTags)
    }

    pub(crate) fn can_expire(self) -> bool {
        matches!(self, Self::At | Self::Until)
    }

    /// Its definition, with a lifetime in seconds.
    pub fn spec(self, lifetime: Option<i32>) -> IndexSpec {
        let mut spec = match self {
            Self::Code => rawdoc! { "key": { "code": 1 }, "sparse": true },
            Self::OpenCode => rawdoc! { "key": { "code": -1 }, "partialFilterExpression": { "open": true } },
            Self::Marker => rawdoc! { "key": { "marker": 1 } },
            Self::Tags => rawdoc! { "key": { "open": 1, "tags": -1 } },
            Self::UniqueTags => rawdoc! { "key": { "tags": 1 }, "sparse": true },
            Self::At => rawdoc! { "key": { "at": 1 } },
            Self::Until => rawdoc! { "key": { "until": -1 }, "partialFilterExpression": { "open": true } },
        };
        spec.append(cstr!("name"), self.name());
        if self.is_unique() {
            spec.append(cstr!("unique"), true);
        }
        lifetime.inspect(|&seconds| spec.append(cstr!("expireAfterSeconds"), seconds));
        IndexSpec::parse(&spec).expect("only indexes on dates are given a lifetime")
    }

    /// The distinct keys of a document.
    pub(crate) fn keys(self, fields: &Fields) -> Vec<Key> {
        let (code, tags) = (fields.code.map(i64::from), fields.tags.iter().map(|&tag| i64::from(tag)));
        let mut keys = match self {
            Self::OpenCode | Self::Until if !fields.open => Vec::new(),
            Self::Code => Vec::from_iter(code.map(|code| [code, 0])),
            Self::OpenCode => vec![[code.unwrap_or(NULL), 0]],
            Self::Marker => vec![[fields.marker.into(), 0]],
            Self::Tags if fields.tags.is_empty() => vec![[fields.open.into(), !NULL]],
            Self::Tags => tags.map(|tag| [fields.open.into(), !tag]).collect(),
            Self::UniqueTags => tags.map(|tag| [tag, 0]).collect(),
            Self::At if fields.at.is_empty() => vec![[STRING, 0]],
            Self::At => fields.at.iter().map(|&date| [date, 0]).collect(),
            Self::Until => vec![[fields.until.unwrap_or(NULL), 0]],
        };
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// The date from which its lifetime counts for a document.
    pub(crate) fn date(self, fields: &Fields) -> Option<Millis> {
        match self {
            Self::At => fields.at.iter().copied().min(),
            Self::Until => fields.until.filter(|_| fields.open),
            _ => None,
        }
    }
}
