//! Reshaping a document: the projection of `find`, and the stages `$project`, `$set`, `$unset` and `$replaceRoot`.
//!
//! Dotted paths become a tree of [`Level`]s, which is walked beside the document in one pass. Kept fields stay in the
//! document's order, and new ones follow in the order of the specification.

mod parse;

use bson::RawDocument;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use smallvec::SmallVec;

use crate::elements::window;
use crate::expression::{check_size, finish_bytes};
use crate::{Builder, ElementFilter, Expression, FieldSet, Filter, Kind, Result, Value, fail, set_path};

/// A parsed projection or reshaping stage.
#[derive(Debug)]
pub struct Projection(Shape);

#[derive(Debug)]
enum Shape {
    Fields { mode: Mode, top: Level, positional: Option<Positional> },
    Replace(Expression),
}

/// What happens to the fields that are not named.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Drop,
    Keep,
}

/// The rules for the fields of one document.
#[derive(Debug, Default)]
struct Level {
    rules: IndexMap<Box<[u8]>, Rule, RandomState>,
    /// Whether a rule here or below makes a field, so that the level must exist even if the document lacks it.
    computes: bool,
}

#[derive(Debug)]
enum Rule {
    /// The opposite of what happens to the others.
    Except,
    Compute(Expression),
    Nested(Level),
    Slice {
        first: i64,
        count: Option<i64>,
    },
    FirstMatch(ElementFilter),
}

/// `{"path.$": 1}`
#[derive(Debug)]
struct Positional {
    path: String,
    filter: Filter,
}

impl Projection {
    /// Writes the reshaped document over `out`.
    pub fn apply(&self, document: &RawDocument, out: &mut Vec<u8>) -> Result<()> {
        match &self.0 {
            Shape::Fields { mode, top, positional } => {
                let narrowed = positional.as_ref().map(|positional| positional.narrow(document)).transpose()?;
                let input = Value::new(Kind::Document, narrowed.as_deref().unwrap_or(document.as_bytes()));
                let mut walk = Walk { mode: *mode, root: document, out: Builder::reusing(std::mem::take(out)) };
                walk.document(top, input)?;
                *out = finish_bytes(walk.out)?;
            }
            Shape::Replace(expression) => match expression.evaluate(document)?.get() {
                Some(root) if root.is_document() => root.bytes().clone_into(out),
                other => {
                    let kind = other.map_or("missing", |other| other.kind().name());
                    fail!(Location(40228), "the new root must be a document, but it is {kind}");
                }
            },
        }
        Ok(())
    }

    /// The fields on which its result may depend.
    pub fn fields(&self) -> FieldSet {
        let Shape::Fields { mode, top: Level { rules, computes: false }, positional: None } = &self.0 else {
            return FieldSet::ALL;
        };
        let named = rules.iter().filter(|(_, rule)| *mode == Mode::Drop || matches!(rule, Rule::Except));
        FieldSet::new(named.map(|(name, _)| name.clone()), *mode == Mode::Keep)
    }
}

impl Positional {
    /// The document with the first array on the path cut down to the element that matched.
    fn narrow(&self, document: &RawDocument) -> Result<Vec<u8>> {
        let Some(position) = self.filter.position(document)? else {
            fail!(Location(51246), "the projection {}.$ needs a condition on an array in the filter", self.path);
        };
        let (mut narrowed, mut value, mut end) = (document.as_bytes().to_vec(), Some(Value::document(document)), 0);
        for part in self.path.split('.') {
            (value, end) = (value.and_then(|value| value.get(part)), end + part.len() + 1);
            if let Some(array) = value.filter(|value| value.is_array()) {
                let Some(element) = array.elements().nth(position) else {
                    fail!(Location(51247), "the array at {} is not the one that the filter matched", self.path);
                };
                let mut alone = Builder::new();
                alone.push(element);
                let alone = alone.finish_as(Kind::Array);
                set_path(document.into(), &self.path[..end - 1], Some(alone.as_value()), &mut narrowed)?;
                break;
            }
        }
        Ok(narrowed)
    }
}

struct Walk<'a> {
    mode: Mode,
    root: &'a RawDocument,
    out: Builder,
}

impl Walk<'_> {
    fn document(&mut self, level: &Level, document: Value) -> Result<()> {
        let mut placed: SmallVec<bool, 32> = std::iter::repeat_n(false, level.rules.len()).collect();
        for (name, value) in document.fields() {
            match (level.rules.get_full(name), self.mode) {
                (None, Mode::Keep) => _ = self.out.append(name, value),
                // Of a repeated name only the first is taken, as by a filter and by an index.
                (Some((index, ..)), Mode::Drop) if placed[index] => {}
                (Some((index, _, Rule::Except)), Mode::Drop) => {
                    placed[index] = true;
                    self.out.append(name, value);
                }
                (None | Some((_, _, Rule::Compute(_) | Rule::FirstMatch(_))), Mode::Drop) => {}
                (Some((index, _, rule)), _) => {
                    placed[index] = true;
                    self.field(name, rule, Some(value))?;
                }
            }
        }
        if level.computes {
            for ((name, rule), _) in level.rules.iter().zip(placed).filter(|(_, placed)| !placed) {
                let value = if let Rule::FirstMatch(_) = rule { document.get(name) } else { None };
                self.field(name, rule, value)?;
            }
        }
        Ok(())
    }

    fn field(&mut self, name: &[u8], rule: &Rule, value: Option<Value>) -> Result<()> {
        match (rule, value) {
            (Rule::Compute(expression), _) if let Some(value) = expression.evaluate(self.root)?.get() => {
                check_size(self.out.append(name, value).size())?;
            }
            (Rule::Nested(level), _) => self.nested(Some(name), level, value)?,
            (Rule::Slice { first, count }, Some(array)) if array.is_array() => {
                self.out.open(name, Kind::Array);
                window(array.elements(), *first, *count).for_each(|element| _ = self.out.push(element));
                self.out.close();
            }
            (Rule::Slice { .. }, Some(other)) => _ = self.out.append(name, other),
            (Rule::FirstMatch(filter), Some(array)) if array.is_array() => {
                for element in array.elements() {
                    if filter.matches(element)? {
                        self.out.open(name, Kind::Array).push(element).close();
                        break;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Applies `level` to the field called `name`, or to the next element of an array.
    fn nested(&mut self, name: Option<&[u8]>, level: &Level, value: Option<Value>) -> Result<()> {
        let value = match value {
            Some(value) if value.is_document() || value.is_array() => value,
            _ if level.computes => Value::EMPTY_DOCUMENT,
            Some(value) if self.mode == Mode::Keep => {
                match name {
                    Some(name) => self.out.append(name, value),
                    None => self.out.push(value),
                };
                return Ok(());
            }
            _ => return Ok(()),
        };
        match name {
            Some(name) => self.out.open(name, value.kind()),
            None => self.out.open_element(value.kind()),
        };
        if value.is_array() {
            value.elements().try_for_each(|element| self.nested(None, level, Some(element)))?;
        } else {
            self.document(level, value)?;
        }
        check_size(self.out.close().size())
    }
}
