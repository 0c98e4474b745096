//! What the planner is asked for.

use std::time::Instant;

use bson::RawDocumentBuf;
use ebbdb_query::{FieldSet, Filter, Path, SortSpec, Value, fail, field, fields};
use ebbdb_store::{Collection, Index};

use crate::Result;

/// Which documents, in which order.
#[derive(Clone, Debug)]
pub(crate) struct Query {
    pub filter: Filter,
    pub sort: SortSpec,
    pub hint: Option<Hint>,
    pub skip: u64,
    pub limit: Option<u64>,
    /// When to give up with `MaxTimeMSExpired`.
    pub deadline: Option<Instant>,
    /// The bytes past which a sort spills to disk.
    pub memory_budget: usize,
    pub need: Need,
}

/// What the caller reads of the matches. If it is less than all, an index may spare most of their documents. A query
/// that needs a path has no skip and no limit.
#[derive(Clone, Debug)]
pub(crate) enum Need {
    All,
    /// Each document, but only these top-level fields.
    Fields(FieldSet),
    /// Each value at the path, from any document and any number of times.
    Values(Path),
    /// The first document for each value at the path. It may come again.
    FirstOfEach(Path),
    /// Each document, but only its value at the path.
    Only(Path),
}

/// The index that the caller insists on.
#[derive(Clone, Debug)]
pub(crate) enum Hint {
    Name(String),
    /// A key pattern, or `{$natural: 1}` or `{$natural: -1}` for no index.
    Keys(RawDocumentBuf),
}

/// What a query leaves the planner no choice about.
pub(super) enum Forced<'a> {
    Natural { reverse: bool },
    Index(&'a Index),
}

impl Hint {
    /// An empty document is no hint.
    pub fn parse(hint: Value) -> Result<Option<Self>> {
        Ok(match (hint.as_str(), hint.as_document()) {
            (Some(name), _) => Some(Self::Name(name.into())),
            (_, Some(keys)) => (!keys.is_empty()).then(|| Self::Keys(keys.to_owned())),
            _ => fail!(FailedToParse, "a hint must be an index's name or key pattern, not {hint}"),
        })
    }

    fn resolve<'a>(&self, collection: &'a Collection) -> Result<Forced<'a>> {
        if let Self::Keys(keys) = self
            && let Some(direction) = field(keys, "$natural")
        {
            return match (direction.to_truncated_i64(), fields(keys).count()) {
                (Some(direction @ (1 | -1)), 1) => Ok(Forced::Natural { reverse: direction < 0 }),
                _ => fail!(BadValue, "a $natural hint must stand alone, and be 1 or -1"),
            };
        }
        let is_named = |index: &&Index| match self {
            Self::Name(name) => index.spec().name() == name,
            Self::Keys(keys) => index.spec().has_key_pattern(keys),
        };
        let mut named = collection.indexes().filter(|index| !index.spec().hidden()).filter(is_named);
        match (named.next(), named.next()) {
            (Some(index), None) => Ok(Forced::Index(index)),
            (Some(first), Some(second)) => {
                let (first, second) = (first.spec().name(), second.spec().name());
                fail!(IndexNotFound, "the hint matches several indexes, {first} and {second}: hint one by its name")
            }
            (None, _) => fail!(BadValue, "hint provided does not correspond to an existing index that is not hidden"),
        }
    }
}

impl Query {
    /// Every document that matches, in any order.
    pub fn new(filter: Filter) -> Self {
        let sort = SortSpec::default();
        Self {
            filter,
            sort,
            hint: None,
            skip: 0,
            limit: None,
            deadline: None,
            memory_budget: usize::MAX,
            need: Need::All,
        }
    }

    /// How many matches it takes to answer, if not all.
    pub(super) fn wanted(&self) -> Option<u64> {
        self.limit.map(|limit| limit.saturating_add(self.skip))
    }

    pub(super) fn forced<'a>(&self, collection: &'a Collection) -> Result<Option<Forced<'a>>> {
        let hinted = self.hint.as_ref().map(|hint| hint.resolve(collection)).transpose()?;
        match (self.sort.natural(), hinted) {
            (None, hinted) => Ok(hinted),
            (Some(_), Some(Forced::Index(_))) => fail!(BadValue, "index hint not allowed with $natural sort order"),
            (Some(sorted), Some(Forced::Natural { reverse })) if sorted != reverse => {
                fail!(BadValue, "$natural hint must be in the same direction as $natural sort order")
            }
            (Some(reverse), _) => Ok(Some(Forced::Natural { reverse })),
        }
    }
}
