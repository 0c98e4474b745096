//! Aggregation expressions, such as `{$multiply: ["$price", "$qty"]}`.
//!
//! An expression is parsed into a tree once, with `$$NOW` and outside variables already replaced by their values and
//! constant parts already computed. Most operators are plain functions of their evaluated arguments, listed in one
//! table for each family; those that bind variables or skip arguments are nodes of their own.

mod arithmetic;
mod arrays;
mod calendar;
mod call;
mod convert;
mod date_text;
mod dates;
mod datum;
mod evaluate;
mod logic;
mod objects;
mod parse;
mod patterns;
mod strings;
mod time_limit;

use bson::RawDocument;

pub(crate) use self::datum::finish;
pub use self::datum::{Datum, check_size, finish_bytes};
use self::evaluate::{Bindings, Node, Variable};
pub use self::parse::field_path;
use self::parse::{Parser, check_variable_name};
pub use self::time_limit::TimeLimit;
use crate::{Path, Result, Value, ValueBuf, fields};

/// What an operation knows before it reads a document: the time, and the variables of its `let`.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    now: i64,
    /// Later ones hide earlier ones.
    variables: Vec<(String, Datum<'static>)>,
}

impl Scope {
    /// A scope in which `$$NOW` is this many milliseconds after 1970.
    pub fn new(now: i64) -> Self {
        Self { now, variables: Vec::new() }
    }

    /// The value of `$$NOW`.
    pub fn now(&self) -> i64 {
        self.now
    }

    /// Adds the variables of a command's `let`, whose values are expressions that read no document.
    pub fn with_let(&self, variables: &RawDocument) -> Result<Self> {
        let mut scope = self.clone();
        for (name, value) in fields(variables).named() {
            let value = Expression::parse(value, &scope)?.evaluate(Value::EMPTY_DOCUMENT)?.into_owned();
            scope.bind(name, value)?;
        }
        Ok(scope)
    }

    /// Adds one variable.
    pub fn bind(&mut self, name: &str, value: Datum<'static>) -> Result<()> {
        check_variable_name(name)?;
        self.variables.push((name.to_owned(), value));
        Ok(())
    }

    fn variable(&self, name: &str) -> Option<Datum<'static>> {
        match name {
            "NOW" => Some(ValueBuf::date(self.now).into()),
            "REMOVE" => Some(Datum::Missing),
            _ => self.variables.iter().rfind(|(bound, _)| bound == name).map(|(_, value)| value.clone()),
        }
    }
}

/// A parsed expression.
#[derive(Clone, Debug)]
pub struct Expression(Node);

impl Expression {
    /// Parses `spec`. An operator that ebbdb lacks is refused by name.
    pub fn parse(spec: Value, scope: &Scope) -> Result<Self> {
        Parser::new(scope).parse(spec).map(Self)
    }

    /// Its value when `$$ROOT` is `root`.
    #[inline]
    pub fn evaluate<'a>(&'a self, root: impl Into<Value<'a>>) -> Result<Datum<'a>> {
        self.0.evaluate(Bindings::new(root.into()))
    }

    /// Whether its value is anything but missing, `null`, `false` or zero.
    pub fn is_true(&self, document: &RawDocument) -> Result<bool> {
        Ok(self.evaluate(document)?.is_truthy())
    }

    /// Its value, if that is the same for every document.
    pub fn constant(&self) -> Option<&Datum<'static>> {
        self.0.constant()
    }

    /// The path, if it is only that of a field of the document.
    pub(crate) fn path(&self) -> Option<&Path> {
        if let Node::Variable(Variable::Root, path) = &self.0 { path.as_ref() } else { None }
    }

    /// Conditions `{path: {$eq: value}}` that every document matches for which this is true. They let it use indexes.
    pub(crate) fn equalities(&self) -> Vec<(&Path, Value<'_>)> {
        let mut found = Vec::new();
        self.0.collect_equalities(&mut found);
        found
    }
}
