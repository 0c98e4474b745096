//! Reads fields back from an index's keys, which spares a query their documents.
//!
//! A key does not say whether its number was `1` or `1.0`, nor in which order its document has the fields. So an index
//! notes the [`Forms`] that it has ever met. Where those leave one choice, a key gives exactly what the document holds.

use super::IndexSpec;
use crate::key_pattern::Reached;
use crate::{Builder, KeyField, Kind, Value, ValueBuf, exact, key};

/// Only so many of an index's first fields are noted.
const FIELDS: usize = 8;

const INT32: u8 = 1;
const INT64: u8 = 2;
const DOUBLE: u8 = 4;
/// A decimal, a symbol, a negative zero or a NaN, whose key another value may have too.
const AMBIGUOUS: u8 = 8;

/// What some documents had in the fields of an index, and their keys do not tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Forms {
    /// Byte `i` has a bit for each kind of number that field `i` has held.
    pub numbers: u64,
    /// Bit `8 * i + j` says that field `i` has come before field `j`.
    pub orders: u64,
}

impl Forms {
    #[inline]
    pub(super) fn note(&mut self, fields: &[KeyField], row: &[Reached]) {
        let top_level =
            fields.iter().zip(row).take(FIELDS).enumerate().filter(|(_, (field, _))| !field.path.is_dotted());
        // What stands for an empty array does not lie in the document.
        let values = top_level.filter_map(|(field, (_, reached))| {
            Some((field, reached.value.filter(|it| it.kind() != Kind::Undefined)?))
        });
        for (field, value) in values.clone() {
            let bit = match value.kind() {
                Kind::Int32 => INT32,
                Kind::Int64 => INT64,
                Kind::Double if value.to_f64().is_some_and(|it| !it.is_nan() && it.to_bits() != 1 << 63) => DOUBLE,
                Kind::Double | Kind::Decimal | Kind::Symbol => AMBIGUOUS,
                _ => 0,
            };
            self.numbers |= u64::from(bit) << (8 * field);
            for (later, _) in values.clone().filter(|(_, other)| value.bytes().as_ptr() < other.bytes().as_ptr()) {
                self.orders |= 1 << (8 * field + later);
            }
        }
    }

    fn precedes(self, field: usize, other: usize) -> bool {
        self.orders >> (8 * field + other) & 1 == 1
    }
}

/// Makes, from a key, a document of some of the index's fields.
#[derive(Clone, Debug)]
pub struct Cover {
    spec: IndexSpec,
    forms: Forms,
    /// In the order in which documents have them.
    fields: Vec<usize>,
}

impl Cover {
    /// `None` unless each of `names` is a top-level field of the index that has held no array, and all documents have
    /// them in one order.
    pub fn new<'a>(
        spec: &IndexSpec,
        array_fields: u32,
        forms: Forms,
        names: impl Iterator<Item = &'a [u8]>,
    ) -> Option<Self> {
        let place = |name: &[u8]| {
            let field =
                spec.fields().iter().take(FIELDS).position(|it| it.path.as_bytes() == name && !it.path.is_dotted());
            field.filter(|field| array_fields >> field & 1 == 0)
        };
        let mut wanted = names.map(place).collect::<Option<Vec<_>>>()?;
        wanted.sort_unstable();
        wanted.dedup();
        let mut fields = wanted.clone();
        fields.sort_by_key(|&field| wanted.iter().filter(|&&other| forms.precedes(other, field)).count());
        let is_in_one_order =
            fields.iter().all(|&a| fields.iter().all(|&b| !(forms.precedes(a, b) && forms.precedes(b, a))));
        is_in_one_order.then(|| Self { spec: spec.clone(), forms, fields })
    }

    /// Replaces `into` with the document, unless a value can't be told from its key. Says whether it did.
    #[inline]
    pub fn read(&self, key: &[u8], into: &mut Vec<u8>) -> bool {
        let (mut parts, mut rest) = ([&[][..]; FIELDS], key);
        for (part, field) in parts.iter_mut().zip(self.spec.fields()) {
            let Some(split) = key::split_first(rest, field.descending) else { return false };
            (*part, rest) = split;
        }
        let mut document = Builder::reusing(std::mem::take(into));
        let is_whole = self.fields.iter().all(|&field| self.append(field, parts[field], &mut document).is_some());
        *into = document.into_bytes();
        is_whole
    }

    fn append(&self, field: usize, key: &[u8], document: &mut Builder) -> Option<()> {
        let (name, descending) = (self.spec.fields()[field].path.as_bytes(), self.spec.fields()[field].descending);
        let numbers = (self.forms.numbers >> (8 * field)) as u8;
        // The longest body of a fixed size is an ObjectId's.
        let mut upright = [0; 13];
        upright.iter_mut().zip(key).for_each(|(to, &from)| *to = if descending { !from } else { from });
        let [rank, body @ ..] = &upright;
        let value: ValueBuf = match Kind::from_rank(*rank)? {
            _ if numbers & AMBIGUOUS != 0 => return None,
            kind @ (Kind::ObjectId | Kind::Bool) => Value::new(kind, body.get(..key.len() - 1)?).to_buf(),
            Kind::Date => Value::new(Kind::Date, &key::as_date(&upright)?.to_le_bytes()).to_buf(),
            Kind::String | Kind::Symbol => (&*key::as_text(key, descending)?).into(),
            kind if kind.is_number() && body[8] == 0 => {
                let number = exact::from_ordered_bits(u64::from_be_bytes(*body.first_chunk()?));
                match numbers {
                    INT32 => (number as i32).into(),
                    INT64 => (number as i64).into(),
                    DOUBLE => number.into(),
                    _ => return None,
                }
            }
            _ => return None,
        };
        document.append(name, value.as_value());
        Some(())
    }
}
