//! Turns a filter document into a tree, refusing what MongoDB refuses.

use std::sync::Arc;

use super::{Comparison, Condition, ElementFilter, Subject, Test, operand};
use crate::{Expression, Kind, MAX_DEPTH, Path, Result, Scope, Value, fail};

/// Where in a filter the parser is.
#[derive(Clone, Copy)]
pub(crate) struct Parser<'a> {
    /// `None` where `$expr` is not allowed.
    scope: Option<&'a Scope>,
    in_elem_match: bool,
    depth: usize,
}

/// Whether `value` is a document of operators, and not one to compare with, such as a DBRef.
#[inline]
pub(crate) fn is_operators(value: Value) -> bool {
    value.is_document()
        && match value.fields().next() {
            Some((b"$ref" | b"$id" | b"$db", _)) => value.get("$ref").is_none() || value.get("$id").is_none(),
            Some((name, _)) => name.starts_with(b"$"),
            None => false,
        }
}

/// Whether `value` begins with a `$` name that stands in a filter without a path.
pub(super) fn starts_with_logic(value: Value) -> bool {
    matches!(
        value.fields().named().next().map_or("", |(name, _)| name),
        "$and" | "$or" | "$nor" | "$expr" | "$comment" | "$alwaysTrue" | "$alwaysFalse" | "$ref" | "$id" | "$db"
    )
}

impl<'a> Parser<'a> {
    #[inline]
    pub fn new(scope: Option<&'a Scope>) -> Self {
        Self { scope, in_elem_match: false, depth: 0 }
    }

    #[inline]
    fn deeper(self) -> Result<Self> {
        if self.depth == MAX_DEPTH {
            fail!(BadValue, "the filter is nested more than {MAX_DEPTH} levels deep");
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }

    pub fn document(self, filter: Value) -> Result<Condition> {
        let parser = self.deeper()?;
        let mut all = Condition::TRUE;
        for (name, value) in filter.fields() {
            all.require(match name {
                [b'$', ..] if !matches!(name, b"$ref" | b"$id" | b"$db") => parser.logic(name, value)?,
                _ => parser.field(Path::new(name)?, value)?,
            });
        }
        Ok(all)
    }

    fn logic(self, name: &[u8], value: Value) -> Result<Condition> {
        let name = String::from_utf8_lossy(name);
        Ok(match &*name {
            "$and" => Condition::all(self.list(&name, value)?),
            "$or" => Condition::any(self.list(&name, value)?),
            "$nor" => Condition::any(self.list(&name, value)?).negated(),
            "$comment" => Condition::TRUE,
            "$alwaysTrue" | "$alwaysFalse" if value.to_exact_i64() != Some(1) => {
                fail!(FailedToParse, "{name} must be an integer value of 1")
            }
            "$alwaysTrue" => Condition::TRUE,
            "$alwaysFalse" => Condition::FALSE,
            "$expr" if self.in_elem_match => fail!(BadValue, "$expr can only be applied to the top-level document"),
            "$expr" => match self.scope {
                Some(scope) => {
                    let expression = Expression::parse(value, scope)?;
                    // These add no meaning, but an index can serve them.
                    let equal = |(path, value): (&Path, Value)| {
                        Condition::Field(path.clone(), Test::Compare(Comparison::Eq, value.to_buf()))
                    };
                    let mut all = Condition::all(expression.equalities().into_iter().map(equal));
                    all.require(Condition::Expression(Arc::new((expression, value.to_buf()))));
                    all
                }
                None => fail!(QueryFeatureNotAllowed, "$expr is not allowed in this context"),
            },
            "$where" | "$text" | "$jsonSchema" | "$sampleRate" => fail!(NotImplemented, "{name} is not supported"),
            "$not" => fail!(BadValue, "unknown top level operator: $not. To negate a whole filter, use $nor"),
            _ => fail!(BadValue, "unknown top level operator: {name}"),
        })
    }

    fn list(self, name: &str, list: Value) -> Result<Vec<Condition>> {
        if !list.is_array() || list.elements().next().is_none() {
            fail!(BadValue, "{name} argument must be a non-empty array");
        }
        if !list.elements().all(Value::is_document) {
            fail!(BadValue, "{name} argument's entries must be objects");
        }
        list.elements().map(|filter| self.document(filter)).collect()
    }

    #[inline]
    pub fn field(self, path: Path, value: Value) -> Result<Condition> {
        if is_operators(value) { self.operators(&path, value) } else { Ok(Condition::Field(path, literal(value)?)) }
    }

    fn operators(self, path: &Path, operators: Value) -> Result<Condition> {
        let mut all = Condition::TRUE;
        for (name, argument) in operators.fields() {
            all.require(self.operator(path, name, argument, operators)?);
        }
        Ok(all)
    }

    fn operator(self, path: &Path, name: &[u8], argument: Value, siblings: Value) -> Result<Condition> {
        let leaf = |test| Condition::Field(path.clone(), test);
        Ok(match name {
            b"$eq" => leaf(operand::comparison(Comparison::Eq, argument)?),
            b"$lt" => leaf(operand::comparison(Comparison::Lt, argument)?),
            b"$lte" => leaf(operand::comparison(Comparison::Lte, argument)?),
            b"$gt" => leaf(operand::comparison(Comparison::Gt, argument)?),
            b"$gte" => leaf(operand::comparison(Comparison::Gte, argument)?),
            b"$ne" if argument.kind() == Kind::Regex => fail!(BadValue, "$ne can't take a regex: use $not"),
            b"$ne" => leaf(operand::comparison(Comparison::Eq, argument)?).negated(),
            b"$in" => leaf(operand::members("$in", argument)?),
            b"$nin" => leaf(operand::members("$nin", argument)?).negated(),
            b"$exists" if argument.is_truthy() => leaf(Test::Exists),
            b"$exists" => leaf(Test::Exists).negated(),
            b"$type" => leaf(operand::kinds(argument)?),
            b"$mod" => leaf(operand::modulo(argument)?),
            b"$size" => leaf(operand::size(argument)?),
            b"$regex" => leaf(Test::Regex(operand::pattern(argument, siblings.get("$options"))?)),
            b"$options" if siblings.get("$regex").is_some() => Condition::TRUE,
            b"$options" => fail!(BadValue, "$options needs a $regex"),
            b"$bitsAllSet" => leaf(operand::bits(true, true, argument)?),
            b"$bitsAllClear" => leaf(operand::bits(true, false, argument)?),
            b"$bitsAnySet" => leaf(operand::bits(false, true, argument)?),
            b"$bitsAnyClear" => leaf(operand::bits(false, false, argument)?),
            b"$elemMatch" => leaf(Test::SomeElement(Box::new(self.elem_match(argument)?))),
            b"$all" => self.all(path, argument)?,
            b"$not" if argument.kind() == Kind::Regex => leaf(literal(argument)?).negated(),
            b"$not" if argument.is_document() && argument != Value::EMPTY_DOCUMENT => {
                self.deeper()?.operators(path, argument)?.negated()
            }
            b"$not" => fail!(BadValue, "$not argument must be a regex or a non-empty object"),
            b"$near" | b"$nearSphere" | b"$geoNear" | b"$geoWithin" | b"$within" | b"$geoIntersects" => {
                fail!(NotImplemented, "the geospatial operator {} is not supported", String::from_utf8_lossy(name))
            }
            _ => fail!(BadValue, "unknown operator: {}", String::from_utf8_lossy(name)),
        })
    }

    pub fn elem_match(self, argument: Value) -> Result<ElementFilter> {
        if !argument.is_document() {
            fail!(BadValue, "$elemMatch needs an Object");
        }
        let parser = Self { in_elem_match: true, ..self };
        Ok(if is_operators(argument) && !starts_with_logic(argument) {
            ElementFilter { condition: parser.deeper()?.operators(&Path::new("")?, argument)?, subject: Subject::Value }
        } else {
            ElementFilter { condition: parser.document(argument)?, subject: Subject::Fields }
        })
    }

    fn all(self, path: &Path, list: Value) -> Result<Condition> {
        if !list.is_array() {
            fail!(BadValue, "$all needs an array");
        }
        let elem_match = |item: Value| item.is_document() && matches!(item.fields().next(), Some((b"$elemMatch", _)));
        let Some(of_elem_matches) = list.elements().next().map(elem_match) else { return Ok(Condition::FALSE) };
        let mut all = Condition::TRUE;
        for item in list.elements() {
            let test = match item.get("$elemMatch") {
                Some(argument) if of_elem_matches => Test::SomeElement(Box::new(self.elem_match(argument)?)),
                _ if of_elem_matches => fail!(BadValue, "$all/$elemMatch has to be consistent"),
                _ if is_operators(item) => fail!(BadValue, "no $ expressions in $all"),
                _ => literal(item)?,
            };
            all.require(Condition::Field(path.clone(), test));
        }
        Ok(all)
    }
}

/// The test for a value that stands without an operator.
#[inline]
fn literal(value: Value) -> Result<Test> {
    match value.kind() {
        Kind::Regex => Ok(Test::Regex(operand::pattern(value, None)?)),
        _ => operand::comparison(Comparison::Eq, value),
    }
}
