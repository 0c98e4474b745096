//! Refuses `$expr`, which needs the expression language.

use bson::RawDocument;

use crate::{Result, Value, fail};

/// The variables of an expression.
#[derive(Clone, Debug)]
pub struct Scope;

impl Scope {
    /// A scope at this time.
    pub fn new(_now_millis: i64) -> Self {
        Self
    }
}

/// An expression. None can be made.
#[derive(Clone, Debug)]
pub enum Expression {}

impl Expression {
    /// Refuses.
    pub fn parse(_: Value, _: &Scope) -> Result<Self> {
        fail!(NotImplemented, "$expr is not supported")
    }

    /// Whether it is true of a document.
    pub fn is_true(&self, _: &RawDocument) -> Result<bool> {
        match *self {}
    }
}
