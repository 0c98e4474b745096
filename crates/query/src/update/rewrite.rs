//! Copies a document while applying edits to it.
//!
//! Each edit descends with the copy, one part of its path at a time. Positional parts are resolved on the way, so
//! edits that looked separate may turn out to meet in one element.

use core::fmt::NumBuffer;

use smallvec::SmallVec;

use super::check_stored_size;
use super::edits::{Edit, compare_names, identifier};
use crate::{Builder, Code, ElementFilter, Error, Kind, Result, Value, fail};

/// The most nulls with which an update may pad an array.
const MAX_PADDING: usize = 1_500_000;

/// An edit on its way down.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    edit: &'a Edit<'a>,
    /// The part of the path that names a field at this level, and the parts below it.
    name: &'a str,
    below: Option<&'a str>,
}

pub(super) type Steps<'a> = SmallVec<Step<'a>, 4>;

impl<'a> Step<'a> {
    #[inline]
    pub fn first(edit: &'a Edit<'a>) -> Self {
        Self::at(edit, edit.path)
    }

    #[inline]
    fn at(edit: &'a Edit<'a>, path: &'a str) -> Self {
        match path.bytes().position(|byte| byte == b'.') {
            Some(dot) => Self { edit, name: &path[..dot], below: Some(&path[dot + 1..]) },
            None => Self { edit, name: path, below: None },
        }
    }

    fn goes_through_arrays(&self) -> bool {
        [self.name].into_iter().chain(self.below.unwrap_or_default().split('.')).any(|part| identifier(part).is_some())
    }

    /// Whether an absent field on its path is made or is an error, and is not simply left alone.
    fn acts_if_absent(&self) -> bool {
        self.edit.operator.creates() || self.goes_through_arrays()
    }

    fn position(&self) -> Option<usize> {
        self.name.parse().ok().filter(|_| !self.name.starts_with('+'))
    }

    fn no_array(&self) -> Error {
        Error::new(Code::BadValue, format!("the path {:?} needs an array that the document lacks", self.edit.path))
    }

    /// Refuses the edit if it needs a field of `value`, which can't have one of this name.
    fn check_dead_end(&self, value: Value) -> Result<()> {
        if self.goes_through_arrays() {
            return Err(self.no_array());
        }
        if self.edit.operator.needs_path() {
            let (name, path, kind) = (self.name, self.edit.path, value.kind());
            fail!(PathNotViable, "the path {path:?} needs a field {name:?} inside a value of type {kind}");
        }
        Ok(())
    }
}

pub(super) struct Rewrite<'a> {
    pub root: Value<'a>,
    /// What `$` stands for.
    pub position: &'a str,
    pub array_filters: &'a [(String, ElementFilter)],
    pub out: Builder,
    pub met_nan: bool,
}

impl<'a> Rewrite<'a> {
    /// `steps` are in the order of [`compare_names`].
    pub fn document(&mut self, document: Value, steps: &[Step<'a>]) -> Result<()> {
        let mut groups: SmallVec<(&[Step], bool), 4> =
            steps.chunk_by(|a, b| a.name == b.name).map(|steps| (steps, false)).collect();
        for (name, value) in document.fields() {
            let found = match groups.len() {
                ..=16 => groups.iter().position(|(steps, _)| steps[0].name.as_bytes() == name),
                _ => groups.binary_search_by(|(steps, _)| compare_names(steps[0].name.as_bytes(), name)).ok(),
            };
            match found.filter(|&index| !std::mem::replace(&mut groups[index].1, true)) {
                Some(index) => {
                    let written = self.value(name, Some(value), groups[index].0);
                    written.map_err(|error| self.first_error(document, &groups[..index]).unwrap_or(error))?;
                }
                _ => _ = self.out.append(name, value),
            }
        }
        let mut absent = groups.iter().filter(|(_, done)| !done);
        absent.try_for_each(|(steps, _)| self.value(steps[0].name.as_bytes(), None, steps))
    }

    /// Of several edits that fail, the one to report is the first by name, not the first in the document.
    #[cold]
    fn first_error(&self, document: Value, groups: &[(&[Step<'a>], bool)]) -> Option<Error> {
        let name = |steps: &[Step<'a>]| steps[0].name.as_bytes();
        let mut scratch = Self { out: Builder::new(), ..*self };
        let mut untried = groups.iter().filter(|(_, done)| !done);
        untried.find_map(|(steps, _)| scratch.value(name(steps), document.get(name(steps)), steps).err())
    }

    /// Writes what `steps`, which all lead to the field `name`, make of its value. That may be nothing.
    fn value(&mut self, name: &[u8], old: Option<Value>, steps: &[Step<'a>]) -> Result<()> {
        match *steps {
            [Step { edit, below: None, .. }] => {
                self.met_nan |= edit.operator.is_arithmetic() && old.is_some_and(Value::is_nan);
                if let Some(new) = edit.operator.apply(edit.path, old, self.root)?.get() {
                    if matches!(edit.path.as_bytes(), [b'$', ..]) && edit.path.as_bytes() == name {
                        fail!(
                            DollarPrefixedFieldName,
                            "an operator can't set the field {:?}; use $setField",
                            edit.path
                        );
                    }
                    self.out.append(name, new);
                }
            }
            _ => self.descend(name, old, steps)?,
        }
        check_stored_size(self.out.size())
    }

    fn descend(&mut self, name: &[u8], old: Option<Value>, steps: &[Step<'a>]) -> Result<()> {
        let mut inner = Steps::new();
        for step in steps {
            let next = step.below.map(|below| Step::at(step.edit, below));
            let same_sort = |next: &Step| {
                inner.last().is_none_or(|last| identifier(last.name).is_some() == identifier(next.name).is_some())
            };
            let Some(next) = next.filter(same_sort) else {
                fail!(
                    ConflictingUpdateOperators,
                    "updating the path {:?} conflicts with another update",
                    step.edit.path
                );
            };
            inner.push(if next.name == "$" { Step { name: self.position, ..next } } else { next });
        }
        inner.sort_by(|a, b| compare_names(a.name.as_bytes(), b.name.as_bytes()));
        let each = identifier(inner[0].name).is_some();
        match old {
            Some(array) if array.is_array() => {
                self.out.open(name, Kind::Array);
                if each { self.each_element(array, &inner) } else { self.some_elements(array, &inner) }?;
            }
            Some(document) if document.is_document() && !each => {
                self.out.open(name, Kind::Document);
                self.document(document, &inner)?;
            }
            _ if each => return Err(inner[0].no_array()),
            Some(scalar) => {
                self.out.append(name, scalar);
                return inner.iter().try_for_each(|step| step.check_dead_end(scalar));
            }
            None if inner.iter().any(Step::acts_if_absent) => {
                self.out.open(name, Kind::Document);
                self.document(Value::EMPTY_DOCUMENT, &inner)?;
            }
            None => return Ok(()),
        }
        self.out.close();
        Ok(())
    }

    /// Writes the next element. One that is unset becomes `null`, so that the others keep their positions.
    fn element(&mut self, old: Option<Value>, steps: &[Step<'a>]) -> Result<()> {
        let position = self.out.count();
        if !steps.is_empty() {
            self.value(position.format_into(&mut NumBuffer::new()).as_bytes(), old, steps)?;
        }
        if self.out.count() == position {
            self.out.push(old.filter(|_| steps.is_empty()).unwrap_or(Value::NULL));
        }
        Ok(())
    }

    /// `$[]` and `$[identifier]`.
    fn each_element(&mut self, array: Value, steps: &[Step<'a>]) -> Result<()> {
        for element in array.elements() {
            let mut chosen = Steps::new();
            for step in steps {
                let filter = self.array_filters.iter().find(|(name, _)| Some(name.as_str()) == identifier(step.name));
                if filter.map_or(Ok(true), |(_, filter)| filter.matches(element))? {
                    chosen.push(*step);
                }
            }
            self.element(Some(element), &chosen)?;
        }
        Ok(())
    }

    /// Elements by position. Creating one past the end pads the array with nulls.
    fn some_elements(&mut self, array: Value, steps: &[Step<'a>]) -> Result<()> {
        steps.iter().filter(|step| step.position().is_none()).try_for_each(|step| step.check_dead_end(array))?;
        let mut steps: Steps = steps.iter().copied().filter(|step| step.position().is_some()).collect();
        steps.sort_by_key(Step::position);
        let mut groups = steps.chunk_by(|a, b| a.position() == b.position()).peekable();
        for (position, element) in array.elements().enumerate() {
            self.element(
                Some(element),
                groups.next_if(|steps| steps[0].position() == Some(position)).unwrap_or_default(),
            )?;
        }
        for steps in groups.filter(|steps| steps.iter().any(Step::acts_if_absent)) {
            let padding = steps[0].position().unwrap_or_default() - self.out.count();
            if padding > MAX_PADDING {
                fail!(
                    CannotBackfillArray,
                    "an update may pad an array with at most {MAX_PADDING} nulls, not {padding}"
                );
            }
            (0..padding).for_each(|_| _ = self.out.push(Value::NULL));
            self.element(None, steps)?;
        }
        Ok(())
    }
}
