//! What each update operator makes of one value.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::atomic::{self, AtomicU64};

use bson::Timestamp;
use smallvec::SmallVec;

use crate::elements::{ElementOrder, window};
use crate::number::Number;
use crate::{Builder, Code, Datum, ElementFilter, Kind, Result, Value, ValueBuf, compare, equal, fail, key};

#[derive(Debug)]
pub(super) enum Operator<'a> {
    Set(Value<'a>),
    SetOnInsert(Value<'a>),
    Unset,
    Increment(Number),
    Multiply(Number),
    /// Sets the value if it compares in this way with the old one.
    SetIf(Ordering, Value<'a>),
    CurrentDate(i64),
    CurrentTimestamp(i64),
    Bit(Value<'a>),
    /// The two ends of a `$rename`.
    MoveTo(&'a str),
    MoveFrom(&'a str),
    Push(Box<Push<'a>>),
    AddToSet(Vec<Value<'a>>),
    Pop {
        first: bool,
    },
    Pull(Box<ElementFilter>),
    PullAll(HashSet<Vec<u8>>),
}

#[derive(Debug, Default)]
pub(super) struct Push<'a> {
    values: Vec<Value<'a>>,
    position: Option<i64>,
    order: Option<ElementOrder>,
    slice: Option<i64>,
}

impl<'a> Operator<'a> {
    /// What parses the argument of the operator `name` for one field, given the time.
    pub fn parser(name: &str) -> Result<fn(Value<'a>, i64) -> Result<Self>> {
        Ok(match name {
            "$set" => |value, _| Ok(Self::Set(value)),
            "$setOnInsert" => |value, _| Ok(Self::SetOnInsert(value)),
            "$unset" => |_, _| Ok(Self::Unset),
            "$inc" => |value, _| number("$inc", value).map(Self::Increment),
            "$mul" => |value, _| number("$mul", value).map(Self::Multiply),
            "$min" => |value, _| Ok(Self::SetIf(Ordering::Less, value)),
            "$max" => |value, _| Ok(Self::SetIf(Ordering::Greater, value)),
            "$currentDate" => |value, now| Self::current_date(value, now),
            "$bit" => |value, _| bit(ValueBuf::from(0).as_value(), value).map(|_| Self::Bit(value)),
            "$rename" => |value, _| match value.as_str() {
                Some(target) if !target.contains('\0') => Ok(Self::MoveTo(target)),
                _ => fail!(BadValue, "$rename takes the new path as a string, not {value}"),
            },
            "$push" => |value, _| Ok(Self::Push(Box::new(Push::parse(value)?))),
            "$addToSet" => |value, _| Self::add_to_set(value),
            "$pop" => |value, _| match value.to_exact_i64() {
                Some(end @ (1 | -1)) => Ok(Self::Pop { first: end < 0 }),
                _ => fail!(FailedToParse, "$pop takes 1 or -1, not {value}"),
            },
            "$pull" => |value, _| Ok(Self::Pull(Box::new(ElementFilter::for_pull(value)?))),
            "$pullAll" => {
                |value, _| Ok(Self::PullAll(elements(Code::BadValue, "$pullAll", value)?.map(key::of).collect()))
            }
            _ => fail!(FailedToParse, "{name:?} is not an update operator"),
        })
    }

    fn current_date(spec: Value, now: i64) -> Result<Self> {
        match spec.get("$type").filter(|_| spec.fields().count() == 1).and_then(Value::as_str) {
            Some("timestamp") => Ok(Self::CurrentTimestamp(now)),
            kind if kind == Some("date") || spec.kind() == Kind::Bool => Ok(Self::CurrentDate(now)),
            _ => {
                fail!(BadValue, "$currentDate takes true, {{$type: \"date\"}} or {{$type: \"timestamp\"}}, not {spec}")
            }
        }
    }

    fn add_to_set(spec: Value<'a>) -> Result<Self> {
        let Some((b"$each", each)) = spec.fields().next() else { return Ok(Self::AddToSet(vec![spec])) };
        let values = elements(Code::TypeMismatch, "$each", each)?.collect();
        if spec.fields().count() > 1 {
            fail!(BadValue, "$addToSet takes nothing beside $each: {spec}");
        }
        Ok(Self::AddToSet(values))
    }

    pub fn is_arithmetic(&self) -> bool {
        matches!(self, Self::Increment(_) | Self::Multiply(_))
    }

    /// Whether it makes its field if that is absent.
    pub fn creates(&self) -> bool {
        !matches!(self, Self::Unset | Self::MoveTo(_) | Self::Pop { .. } | Self::Pull(_) | Self::PullAll(_))
    }

    /// Whether a path through a value that has no fields is an error, and not just an absent field.
    pub fn needs_path(&self) -> bool {
        !matches!(self, Self::Unset)
    }

    /// Whether the operator at `path` has a part in updating `root`.
    #[inline]
    pub fn takes_effect(&self, path: &str, root: Value, inserting: bool) -> Result<bool> {
        match *self {
            Self::SetOnInsert(_) => Ok(inserting),
            Self::MoveFrom(source) => can_move(source, path, root),
            _ => Ok(true),
        }
    }

    /// The new value of the field at `path`.
    pub fn apply<'v>(&'v self, path: &str, old: Option<Value<'v>>, root: Value<'v>) -> Result<Datum<'v>> {
        Ok(match *self {
            Self::Set(value) | Self::SetOnInsert(value) => Datum::Borrowed(value),
            Self::Unset | Self::MoveTo(_) => Datum::Missing,
            Self::MoveFrom(source) => Datum::of(source.split('.').try_fold(root, Value::get)),
            Self::Increment(term) if old.is_none() => term.into(),
            Self::Increment(term) => calculate("$inc", path, old, |old| old.add(term))?,
            Self::Multiply(factor) => calculate("$mul", path, old, |old| old.multiply(factor))?,
            Self::SetIf(order, value) => {
                Datum::Borrowed(old.filter(|&old| compare(value, old) != order).unwrap_or(value))
            }
            Self::CurrentDate(now) => ValueBuf::date(now).into(),
            Self::CurrentTimestamp(now) => next_timestamp(now).into(),
            Self::Bit(operations) => bit(old.unwrap_or(ValueBuf::from(0).as_value()), operations)?.into(),
            _ if old.is_none() && !self.creates() => Datum::Missing,
            _ => self.apply_to_array(path, old.unwrap_or(Value::EMPTY_ARRAY))?.into(),
        })
    }

    fn apply_to_array(&self, path: &str, old: Value) -> Result<ValueBuf> {
        match self {
            _ if old.is_array() => {}
            Self::Pop { .. } => fail!(TypeMismatch, "$pop needs an array at {path:?}, not {}", old.kind()),
            _ => fail!(BadValue, "an array operator needs an array at {path:?}, not {}", old.kind()),
        }
        let mut new = Builder::reusing(Vec::with_capacity(old.bytes().len() + 64));
        let mut keep = |value| _ = new.push(value);
        match self {
            Self::Push(push) => push.apply(old, keep),
            Self::AddToSet(values) if let [value] = values[..] => {
                old.elements().chain((!old.elements().any(|old| equal(old, value))).then_some(value)).for_each(keep);
            }
            Self::AddToSet(values) => {
                let mut present: HashSet<_> = old.elements().map(key::of).collect();
                old.elements()
                    .chain(values.iter().copied().filter(|&value| present.insert(key::of(value))))
                    .for_each(keep);
            }
            Self::Pop { first: true } => old.elements().skip(1).for_each(keep),
            Self::Pop { first: false } => old.elements().take(old.elements().count().saturating_sub(1)).for_each(keep),
            Self::Pull(filter) => {
                for element in old.elements() {
                    if !filter.matches(element)? {
                        keep(element);
                    }
                }
            }
            Self::PullAll(keys) => old.elements().filter(|&element| !keys.contains(&key::of(element))).for_each(keep),
            _ => unreachable!("the others are not array operators"),
        }
        Ok(new.finish_as(Kind::Array))
    }
}

impl<'a> Push<'a> {
    fn parse(spec: Value<'a>) -> Result<Self> {
        if spec.get("$each").is_none() {
            return Ok(Self { values: vec![spec], ..Self::default() });
        }
        let mut push = Self::default();
        for (name, value) in spec.fields().named() {
            match (name, value.to_exact_i64()) {
                ("$each", _) => push.values = elements(Code::BadValue, name, value)?.collect(),
                ("$sort", _) => push.order = Some(ElementOrder::parse(value)?),
                ("$position" | "$slice", None) => fail!(BadValue, "{name} takes a whole number, not {value}"),
                ("$position", position) => push.position = position,
                ("$slice", slice) => push.slice = slice,
                _ => fail!(BadValue, "$push takes $each, $position, $sort and $slice, not {name:?}"),
            }
        }
        Ok(push)
    }

    fn apply<'v>(&'v self, old: Value<'v>, keep: impl FnMut(Value<'v>)) {
        let mut all: SmallVec<Value, 16> = old.elements().collect();
        let before = self.position.map_or(all.len(), |position| match position.unsigned_abs() as usize {
            distance if position < 0 => all.len().saturating_sub(distance),
            distance => distance.min(all.len()),
        });
        all.insert_from_slice_copy(before, &self.values);
        if let Some(order) = &self.order {
            order.sort(&mut all);
        }
        window(all.iter().copied(), self.slice.unwrap_or(i64::MAX), None).for_each(keep);
    }
}

fn number(operator: &str, value: Value) -> Result<Number> {
    let Some(number) = Number::of(value) else {
        fail!(TypeMismatch, "{operator} takes a number, not {}", value.kind())
    };
    Ok(number)
}

fn elements<'a>(code: Code, operator: &str, value: Value<'a>) -> Result<impl Iterator<Item = Value<'a>> + use<'a>> {
    value
        .is_array()
        .ok_or_else(|| crate::Error::new(code, format!("{operator} takes an array, not {}", value.kind())))?;
    Ok(value.elements())
}

/// Unlike in an expression, a long that overflows is an error. An equal result of the same kind changes nothing.
#[inline]
fn calculate<'v>(
    operator: &str,
    path: &str,
    old: Option<Value<'v>>,
    operation: impl Fn(Number) -> Number,
) -> Result<Datum<'v>> {
    let Some(old) = old else { return Ok(operation(Number::Int(0)).into()) };
    let Some(number) = Number::of(old) else {
        fail!(TypeMismatch, "{operator} needs a number at {path:?}, not {}", old.kind());
    };
    let new = ValueBuf::from(operation(number));
    match new.as_value().kind() {
        Kind::Double if number.as_integer().is_some() && operation(Number::Int(0)).as_integer().is_some() => {
            fail!(BadValue, "{operator} overflows the long {old} at {path:?}")
        }
        kind if kind == old.kind() && equal(old, new.as_value()) => Ok(Datum::Borrowed(old)),
        _ => Ok(new.into()),
    }
}

fn bit(old: Value, operations: Value) -> Result<Number> {
    let Some(mut bits) = old.as_integer() else { fail!(BadValue, "$bit needs an int or a long, not {}", old.kind()) };
    if !operations.is_document() || operations.fields().next().is_none() {
        fail!(BadValue, "$bit takes a document of and, or or xor, not {operations}");
    }
    for (name, operand) in operations.fields().named() {
        match (name, operand.as_integer()) {
            ("and", Some(operand)) => bits &= operand,
            ("or", Some(operand)) => bits |= operand,
            ("xor", Some(operand)) => bits ^= operand,
            _ => fail!(BadValue, "$bit takes and, or or xor with an int or a long, not {name}: {operand}"),
        }
    }
    Ok(Number::integer(bits.into(), operations.elements().chain([old]).any(|value| value.kind() == Kind::Int64)))
}

/// Whether `root` has a value to move. Neither end of a `$rename` may lie inside an array.
fn can_move(source: &str, target: &str, root: Value) -> Result<bool> {
    let reach = |path: &str| {
        let mut in_array = false;
        let value = path.split('.').try_fold(root, |value, part| {
            in_array |= value.is_array();
            value.fields().get(part.as_bytes())
        });
        (value.is_some(), in_array)
    };
    let (exists, in_array) = reach(source);
    if exists && (in_array || reach(target).1) {
        fail!(BadValue, "$rename can't move {source:?} to {target:?}, since one of them is inside an array");
    }
    Ok(exists)
}

/// A timestamp of the second of `now`, in milliseconds, that this process has not given just before.
fn next_timestamp(now: i64) -> Timestamp {
    static LAST: AtomicU64 = AtomicU64::new(0);
    let second = u64::from(now.div_euclid(1000) as u32);
    let next = |last: u64| if last >> 32 == second { last + 1 } else { second << 32 | 1 };
    let bits = next(LAST.update(atomic::Ordering::Relaxed, atomic::Ordering::Relaxed, next));
    Timestamp { time: (bits >> 32) as u32, increment: bits as u32 }
}
