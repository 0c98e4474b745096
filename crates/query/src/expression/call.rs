//! Operators that are functions of their evaluated arguments, and the reading of those arguments.

use super::Datum;
use super::evaluate::Node;

use crate::number::Number;
use crate::{Code, Error, Pattern, Result, Value};

/// Why a function ended early. Most give `null` as soon as an argument is `null` or missing, and `?` does that too.
pub(super) enum Stop {
    Null,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) type Outcome<T = Datum<'static>> = Result<T, Stop>;

#[derive(Debug)]
pub(super) struct Function {
    pub name: &'static str,
    pub shape: Shape,
    body: fn(&Call) -> Outcome,
}

/// How the arguments are written.
#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    /// In an array, with the least and the greatest count.
    Listed(usize, usize),
    /// In a document, where this many of the first names are required.
    Named(&'static [&'static str], usize),
    /// In a document, or the first alone.
    FirstOrNamed(&'static [&'static str]),
}

pub(super) const ONE: Shape = Shape::Listed(1, 1);
pub(super) const TWO: Shape = Shape::Listed(2, 2);
pub(super) const ANY: Shape = Shape::Listed(0, usize::MAX);

pub(super) const fn function(name: &'static str, shape: Shape, body: fn(&Call) -> Outcome) -> Function {
    Function { name, shape, body }
}

/// One evaluation of a function. Arguments are known by position, also when they are written with names.
pub(super) struct Call<'a> {
    pub function: &'a Function,
    pub nodes: &'a [Option<Node>],
    pub values: &'a [Datum<'a>],
    pub pattern: Option<&'a Pattern>,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn run(&self) -> Result<Datum<'static>> {
        match (self.function.body)(self) {
            Ok(value) => Ok(value),
            Err(Stop::Null) => Ok(Datum::NULL),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    pub fn name(&self) -> &'static str {
        self.function.name
    }

    pub fn positions(&self) -> std::ops::Range<usize> {
        0..self.values.len()
    }

    /// Whether the argument was written, whatever its value.
    pub fn has(&self, position: usize) -> bool {
        self.nodes.get(position).is_some_and(Option::is_some)
    }

    /// The argument, unless it is missing.
    #[inline]
    pub fn get(&self, position: usize) -> Option<Value<'a>> {
        self.values.get(position)?.get()
    }

    #[inline]
    pub fn value(&self, position: usize) -> Outcome<Value<'a>> {
        self.get(position).filter(|value| !value.is_nullish()).ok_or(Stop::Null)
    }

    /// Gives `null` if any written argument is, before the types of the others are checked.
    pub fn pass_nulls(&self) -> Outcome<()> {
        self.positions().filter(|&position| self.has(position)).try_for_each(|position| self.value(position).map(drop))
    }

    /// An argument that `read` accepts, and that the error otherwise describes as `wanted`.
    #[inline]
    pub fn read<T>(&self, position: usize, wanted: &str, read: impl FnOnce(Value<'a>) -> Option<T>) -> Outcome<T> {
        read(self.value(position)?).ok_or_else(|| self.wrong(position, wanted))
    }

    #[inline]
    pub fn number(&self, position: usize) -> Outcome<Number> {
        self.read(position, "a number", Number::of)
    }

    pub fn long(&self, position: usize) -> Outcome<i64> {
        self.read(position, "a whole number", Value::to_exact_i64)
    }

    /// A whole number within 32 bits, widened so that sums of a few can't overflow.
    pub fn int(&self, position: usize) -> Outcome<i64> {
        self.read(position, "a 32-bit whole number", |value| value.to_exact_i64().filter(|&n| i32::try_from(n).is_ok()))
    }

    pub fn count(&self, position: usize) -> Outcome<usize> {
        usize::try_from(self.int(position)?).map_err(|_| self.wrong(position, "at least 0"))
    }

    pub fn string(&self, position: usize) -> Outcome<&'a str> {
        self.read(position, "a string", Value::as_str)
    }

    pub fn array(&self, position: usize) -> Outcome<Value<'a>> {
        self.read(position, "an array", |value| value.is_array().then_some(value))
    }

    pub fn document(&self, position: usize) -> Outcome<Value<'a>> {
        self.read(position, "a document", |value| value.is_document().then_some(value))
    }

    /// Reads an argument for which `null` is an error.
    pub fn strict<T>(&self, position: usize, read: impl FnOnce(&Self, usize) -> Outcome<T>) -> Outcome<T> {
        self.value(position).map_err(|_| self.wrong(position, "a value"))?;
        read(self, position)
    }

    /// Reads an argument that may be left out.
    pub fn or<T>(&self, position: usize, default: T, read: impl FnOnce(&Self, usize) -> Outcome<T>) -> Outcome<T> {
        if self.has(position) { read(self, position) } else { Ok(default) }
    }

    /// A copy of the argument if it was written, as for `onNull`; otherwise `stop`.
    pub fn fallback(&self, position: usize, stop: Stop) -> Outcome {
        if self.has(position) { Ok(self.values[position].clone().into_owned()) } else { Err(stop) }
    }

    #[cold]
    pub fn wrong(&self, position: usize, wanted: &str) -> Stop {
        self.wrong_as(Code::TypeMismatch, position, wanted)
    }

    #[cold]
    pub fn wrong_as(&self, code: Code, position: usize, wanted: &str) -> Stop {
        let argument = match self.function.shape {
            Shape::Named(names, _) | Shape::FirstOrNamed(names) => names[position].to_owned(),
            Shape::Listed(..) => format!("argument {}", position + 1),
        };
        let found = match self.get(position) {
            Some(value) if value.bytes().len() <= 40 => format!("{value} ({})", value.kind()),
            Some(value) => format!("a long {}", value.kind()),
            None => "a missing field".to_owned(),
        };
        Error::new(code, format!("{} needs {wanted} as its {argument}, and got {found}", self.name())).into()
    }
}
