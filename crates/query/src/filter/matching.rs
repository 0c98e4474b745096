//! Follows paths through documents and arrays, and applies the tests.

use super::test::any;
use super::{Comparison, Condition, ElementFilter, Subject, Test};
use crate::path::split_first;
use crate::{Path, Result, Value, array_index};

impl Condition {
    /// Whether it holds for the fields of `document`.
    #[inline]
    pub fn matches(&self, document: Value) -> Result<bool> {
        match self {
            Self::Field(path, test) => Walk::new(test).start(document, path),
            _ => self.evaluate(document, &|path, test| Walk::new(test).start(document, path)),
        }
    }

    fn evaluate(&self, document: Value, leaf: &impl Fn(&Path, &Test) -> Result<bool>) -> Result<bool> {
        match self {
            Self::And(all) => Ok(!any(all, |child| Ok(!child.evaluate(document, leaf)?))?),
            Self::Or(branches) => any(branches, |child| child.evaluate(document, leaf)),
            Self::Not(inner) => Ok(!inner.evaluate(document, leaf)?),
            Self::Field(path, test) => leaf(path, test),
            Self::Expression(expression) => {
                document.as_document().map_or(Ok(false), |document| expression.0.is_true(document))
            }
        }
    }

    /// The position, in the first array on its path, of the first element through which this holds, and its
    /// precedence over the positions of other conditions. As in MongoDB, an `$or` has one only if it is really an `$in`.
    pub(super) fn position(&self, document: Value) -> Result<Option<((u8, &Path), usize)>> {
        let (leaves, path, precedence) = match self {
            Self::Field(path, test) => (std::slice::from_ref(self), path, precedence(test)),
            Self::Or(branches)
                if let Some((path, _)) = branches.first().and_then(Self::as_equality)
                    && branches.iter().all(|branch| branch.as_equality().is_some_and(|(other, _)| other == path)) =>
            {
                (&branches[..], path, IN_PRECEDENCE)
            }
            _ => return Ok(None),
        };
        let mut first = None;
        for leaf in leaves {
            if let Self::Field(_, test) = leaf {
                let mut walk = Walk::new(test);
                walk.start(document, path)?;
                first = walk.position.into_iter().chain(first).min();
            }
        }
        Ok(first.map(|position| ((precedence, path), position)))
    }
}

const IN_PRECEDENCE: u8 = 7;

fn precedence(test: &Test) -> u8 {
    match test {
        Test::SomeElement(_) | Test::Size(_) => 0,
        Test::Compare(Comparison::Lte, _) => 1,
        Test::Compare(Comparison::Lt, _) => 2,
        Test::Compare(Comparison::Eq, _) => 3,
        Test::Compare(Comparison::Gt, _) => 4,
        Test::Compare(Comparison::Gte, _) => 5,
        Test::Regex(_) | Test::Modulo { .. } | Test::Exists => 6,
        Test::In(_) => IN_PRECEDENCE,
        Test::Bits(_) | Test::Type(_) => 8,
    }
}

impl ElementFilter {
    /// Whether `element` matches.
    pub fn matches(&self, element: Value) -> Result<bool> {
        match self.subject {
            Subject::Value => self.condition.evaluate(element, &|_, test| test.accepts(element)),
            Subject::Document => Ok(element.is_document() && self.condition.matches(element)?),
            Subject::Fields => Ok((element.is_document() || element.is_array()) && self.condition.matches(element)?),
            Subject::Wrapped => self
                .condition
                .evaluate(element, &|path, test| Walk::new(test).at(Some(element), split_first(path.as_bytes()).1)),
        }
    }
}

/// A search for a value that passes one test.
struct Walk<'a> {
    test: &'a Test,
    /// Set as a success unwinds, so the outermost array has the last word.
    position: Option<usize>,
}

impl<'a> Walk<'a> {
    #[inline]
    fn new(test: &'a Test) -> Self {
        Self { test, position: None }
    }

    #[inline]
    fn start(&mut self, document: Value, path: &Path) -> Result<bool> {
        if path.is_dotted() {
            return self.below(document, path.as_bytes());
        }
        match document.fields().get(path.as_bytes()) {
            Some(value) if !value.is_array() => self.test.accepts(value),
            other => self.at(other, None),
        }
    }

    fn below(&mut self, document: Value, path: &[u8]) -> Result<bool> {
        let (name, rest) = split_first(path);
        self.at(document.fields().get(name), rest)
    }

    /// Goes on from what a field name led to.
    fn at(&mut self, value: Option<Value>, rest: Option<&[u8]>) -> Result<bool> {
        match (value, rest) {
            (Some(value), None) if value.is_array() => self.at_final_array(value),
            (Some(value), None) => self.test.accepts(value),
            (Some(value), Some(rest)) if value.is_document() => self.below(value, rest),
            (Some(value), Some(rest)) if value.is_array() => self.through_array(value, rest),
            _ => Ok(self.test.accepts_missing()),
        }
    }

    fn at_final_array(&mut self, array: Value) -> Result<bool> {
        let test = self.test;
        match test {
            Test::SomeElement(filter) => self.find(array, |_, element| filter.matches(element)),
            _ if test.opens_arrays() && self.find(array, |_, element| test.accepts(element))? => Ok(true),
            _ => test.accepts(array),
        }
    }

    /// The next part names a field of each document in the array, and also a position. Other elements lead to
    /// nothing, not even to a missing field.
    fn through_array(&mut self, array: Value, path: &[u8]) -> Result<bool> {
        let (part, rest) = split_first(path);
        if self.find(array, |walk, element| Ok(element.is_document() && walk.below(element, path)?))? {
            return Ok(true);
        }
        match (array_index(part).and_then(|_| array.fields().get(part)), rest) {
            (Some(element), None) => self.test.accepts(element),
            (Some(element), _) if element.is_document() || element.is_array() => self.at(Some(element), rest),
            _ => Ok(false),
        }
    }

    fn find(&mut self, array: Value, mut passes: impl FnMut(&mut Self, Value) -> Result<bool>) -> Result<bool> {
        for (position, element) in array.elements().enumerate() {
            if passes(self, element)? {
                self.position = Some(position);
                return Ok(true);
            }
        }
        Ok(false)
    }
}
