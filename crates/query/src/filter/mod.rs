//! Filters: which documents a query wants.
//!
//! A filter is a tree of [`Condition`]s whose leaves apply a [`Test`] at a path. A path leads to any number of
//! values, since it fans out at arrays, and a leaf holds if *some* value passes. Negation is always outside the leaf:
//! `{a: {$ne: 1}}` says that no value at `a` is 1. So `{a: {$gt: 1, $lt: 3}}` is two leaves, and matches `[0, 5]`.

mod describe;
mod matching;
mod operand;
mod parse;
mod test;

use std::sync::Arc;

use bson::RawDocument;

pub use test::{Comparison, Test};

use crate::{Expression, Path, Result, Scope, Value, ValueBuf, fail};
pub(crate) use parse::{Parser, is_operators};

/// A parsed filter. The default matches every document.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    root: Condition,
}

/// A node of a filter. An `And` or `Or` has no child of its own kind, and never exactly one child.
#[derive(Clone, Debug)]
pub enum Condition {
    /// All hold. With no children, it is true.
    And(Vec<Condition>),
    /// One holds. With no children, it is false.
    Or(Vec<Condition>),
    /// It does not hold.
    Not(Box<Condition>),
    /// Some value at the path passes the test.
    Field(Path, Test),
    /// `$expr`, and its source.
    Expression(Arc<(Expression, ValueBuf)>),
}

impl Filter {
    /// Parses a filter. `scope` gives the variables of any `$expr`.
    #[inline]
    pub fn parse(filter: &RawDocument, scope: &Scope) -> Result<Self> {
        Parser::new(Some(scope)).document(filter.into()).map(Self::from)
    }

    /// Whether `document` matches. Only `$expr` and a runaway regular expression can fail.
    #[inline]
    pub fn matches(&self, document: &RawDocument) -> Result<bool> {
        self.root.matches(document.into())
    }

    /// The position that `$` stands for: of the element through which `document` matches, in the first array on that
    /// condition's path. If several conditions go through arrays, the last by operator and then by path counts.
    pub fn position(&self, document: &RawDocument) -> Result<Option<usize>> {
        let mut positions = Vec::new();
        for condition in self.conjuncts() {
            positions.extend(condition.position(document.into())?);
        }
        Ok(positions.into_iter().max_by_key(|(precedence, _)| *precedence).map(|(_, position)| position))
    }

    /// The values that the filter fixes, which an upsert copies. A path may repeat.
    pub fn equalities(&self) -> Vec<(&Path, Value<'_>)> {
        self.conjuncts().iter().filter_map(Condition::as_equality).collect()
    }

    /// The conditions that must all hold.
    #[inline]
    pub fn conjuncts(&self) -> &[Condition] {
        self.root.conjuncts()
    }

    /// The whole tree.
    #[inline]
    pub fn condition(&self) -> &Condition {
        &self.root
    }
}

impl From<Condition> for Filter {
    #[inline]
    fn from(root: Condition) -> Self {
        Self { root }
    }
}

impl Default for Condition {
    fn default() -> Self {
        Self::TRUE
    }
}

impl Condition {
    /// Holds for every document.
    pub const TRUE: Self = Self::And(Vec::new());
    /// Holds for none.
    pub const FALSE: Self = Self::Or(Vec::new());

    /// Requires `other` as well.
    #[inline]
    pub fn require(&mut self, other: Self) {
        match (&mut *self, other) {
            (Self::And(all), other) if all.is_empty() => *self = other,
            (Self::And(all), Self::And(more)) => all.extend(more),
            (Self::And(all), other) => all.push(other),
            (_, Self::And(more)) => more.into_iter().for_each(|other| self.require(other)),
            (_, other) => *self = Self::And(vec![std::mem::take(self), other]),
        }
    }

    /// Holds if all of `conditions` do.
    pub fn all(conditions: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::TRUE;
        conditions.into_iter().for_each(|condition| all.require(condition));
        all
    }

    /// Holds if one of `conditions` does.
    pub fn any(conditions: impl IntoIterator<Item = Self>) -> Self {
        let mut branches = Vec::new();
        for condition in conditions {
            match condition {
                Self::Or(more) => branches.extend(more),
                other => branches.push(other),
            }
        }
        if branches.len() == 1 { branches.remove(0) } else { Self::Or(branches) }
    }

    /// Holds if this does not.
    fn negated(self) -> Self {
        match self {
            Self::Not(inner) => *inner,
            Self::And(all) if all.is_empty() => Self::FALSE,
            Self::Or(branches) => Self::all(branches.into_iter().map(Self::negated)),
            other => Self::Not(Box::new(other)),
        }
    }

    /// The conditions that must all hold.
    #[inline]
    pub fn conjuncts(&self) -> &[Self] {
        match self {
            Self::And(all) => all,
            one => std::slice::from_ref(one),
        }
    }

    /// The path and the value, if this is an equality.
    #[inline]
    pub fn as_equality(&self) -> Option<(&Path, Value<'_>)> {
        match self {
            Self::Field(path, Test::Compare(Comparison::Eq, value)) => Some((path, value.as_value())),
            _ => None,
        }
    }

    /// How many leaves it has, where each member of an `$in` counts as one.
    pub fn size(&self) -> usize {
        match self {
            Self::And(children) | Self::Or(children) => children.iter().map(Self::size).sum(),
            Self::Not(inner) => inner.size(),
            Self::Field(_, Test::In(members)) => members.values.len() + members.patterns.len(),
            Self::Field(..) | Self::Expression(_) => 1,
        }
    }

    /// Whether `wanted` holds for the path of some leaf.
    pub fn mentions(&self, wanted: &impl Fn(&Path) -> bool) -> bool {
        match self {
            Self::And(children) | Self::Or(children) => children.iter().any(|child| child.mentions(wanted)),
            Self::Not(inner) => inner.mentions(wanted),
            Self::Field(path, _) => wanted(path),
            Self::Expression(_) => false,
        }
    }
}

/// A filter on one element of an array.
#[derive(Clone, Debug)]
pub struct ElementFilter {
    condition: Condition,
    subject: Subject,
}

/// What an [`ElementFilter`]'s condition is applied to.
#[derive(Clone, Debug)]
enum Subject {
    /// The element as it is, even if it is an array. Paths are ignored.
    Value,
    /// The element, which must be a document.
    Document,
    /// The fields of the element, which must be a document or an array.
    Fields,
    /// A document whose one field is the element. The first part of each path names that field.
    Wrapped,
}

impl ElementFilter {
    /// The argument of `$pull`: a value to equal, a regular expression, operators, or a filter on documents.
    pub fn for_pull(argument: Value) -> Result<Self> {
        let (parser, path) = (Parser::new(None), Path::new("")?);
        Ok(if parse::is_operators(argument) && !parse::starts_with_logic(argument) || argument.as_regex().is_some() {
            Self { condition: parser.field(path, argument)?, subject: Subject::Wrapped }
        } else if argument.is_document() {
            Self { condition: parser.document(argument)?, subject: Subject::Document }
        } else {
            let test = Test::Compare(Comparison::Eq, argument.to_buf());
            Self { condition: Condition::Field(path, test), subject: Subject::Value }
        })
    }

    /// The argument of `$elemMatch`.
    pub fn for_elem_match(argument: Value) -> Result<Self> {
        Parser::new(None).elem_match(argument)
    }

    /// One entry of `arrayFilters`, and the identifier that it defines.
    pub fn for_array_filter(filter: &RawDocument) -> Result<(String, Self)> {
        let condition = Parser::new(None).document(filter.into())?;
        let first = std::cell::OnceCell::new();
        let identifier_of = |path: &Path| path.parts().next().unwrap_or_default().to_owned();
        if condition.mentions(&|path| *first.get_or_init(|| identifier_of(path)) != identifier_of(path)) {
            fail!(FailedToParse, "an array filter must use one top-level field name: {}", Value::document(filter));
        }
        let Some(identifier) = first.into_inner() else {
            fail!(FailedToParse, "an array filter needs a top-level field name: {}", Value::document(filter));
        };
        if !identifier.starts_with(|c: char| c.is_ascii_lowercase())
            || !identifier.chars().all(|c| c.is_ascii_alphanumeric())
        {
            fail!(BadValue, "an array filter's name must be alphanumeric and begin in lower case: {identifier:?}");
        }
        Ok((identifier, Self { condition, subject: Subject::Wrapped }))
    }

    /// The condition on the element itself, if this is an `$elemMatch` of operators.
    pub(crate) fn on_value(&self) -> Option<&Condition> {
        matches!(self.subject, Subject::Value).then_some(&self.condition)
    }

    /// The condition on the element's fields, if this is an `$elemMatch` of fields.
    pub(crate) fn on_fields(&self) -> Option<&Condition> {
        matches!(self.subject, Subject::Fields).then_some(&self.condition)
    }
}
