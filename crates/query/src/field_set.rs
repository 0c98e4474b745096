//! Which top-level fields a query reads, so that the store can leave out long ones that it does not.

use crate::Condition;
use crate::path::split_first;

/// A set of top-level field names. The default is empty.
#[derive(Clone, Debug, Default)]
pub struct FieldSet {
    names: Vec<Box<[u8]>>,
    /// Whether `names` are the ones that it lacks.
    is_inverted: bool,
}

impl FieldSet {
    /// Every name.
    pub const ALL: Self = Self { names: Vec::new(), is_inverted: true };

    pub(crate) fn new(names: impl Iterator<Item = Box<[u8]>>, is_inverted: bool) -> Self {
        Self { names: names.collect(), is_inverted }
    }

    /// The fields at which `paths` start.
    pub fn of_paths<'a>(paths: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new(paths.into_iter().map(|path| split_first(path.as_bytes()).0.into()), false)
    }

    /// Whether it has `name`.
    pub fn contains(&self, name: &[u8]) -> bool {
        self.names.iter().any(|other| **other == *name) != self.is_inverted
    }

    /// Its names, unless it has all but some.
    pub fn names(&self) -> Option<impl Iterator<Item = &[u8]>> {
        (!self.is_inverted).then(|| self.names.iter().map(|name| &**name))
    }

    /// Whether it has every name.
    pub fn is_all(&self) -> bool {
        self.is_inverted && self.names.is_empty()
    }

    /// The names that either set has, or more.
    pub fn union(mut self, other: Self) -> Self {
        if other.is_inverted {
            return Self::ALL;
        }
        other.names.iter().for_each(|name| self.add_path(name));
        self
    }

    /// Adds the field at which `path` starts.
    pub fn add_path(&mut self, path: &[u8]) {
        let name = split_first(path).0;
        if self.is_inverted {
            self.names.retain(|other| **other != *name);
        } else if !self.contains(name) {
            self.names.push(name.into());
        }
    }

    /// Adds the fields that `condition` may read.
    pub fn add_condition(&mut self, condition: &Condition) {
        match condition {
            Condition::And(children) | Condition::Or(children) => children.iter().for_each(|it| self.add_condition(it)),
            Condition::Not(inner) => self.add_condition(inner),
            // Past this many names, the search among them would cost more than it saves.
            Condition::Field(path, _) if self.names.len() < 256 => self.add_path(path.as_bytes()),
            Condition::Field(..) | Condition::Expression(_) => *self = Self::ALL,
        }
    }
}
