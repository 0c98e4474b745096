//! Sort orders, and the bytes that put documents in them.

use bson::RawDocument;

use crate::key_pattern::for_each_key;
use crate::{Code, Error, KeyField, MAX_KEY_FIELDS, Path, Result, Value, fail, fields};

/// A parsed sort, such as `{due: 1, total: -1}`. The default asks for no order.
#[derive(Clone, Debug, Default)]
pub struct SortSpec {
    fields: Vec<KeyField>,
    natural: Option<bool>,
}

impl SortSpec {
    /// Parses a sort. `{$natural: 1}` and `{$natural: -1}` ask for the collection's own order.
    pub fn parse(spec: &RawDocument) -> Result<Self> {
        let mut sort = Self::default();
        for (name, direction) in fields(spec).named() {
            let descending = Self::direction(direction);
            if name == "$natural" {
                if descending.is_none() || fields(spec).count() > 1 {
                    fail!(BadValue, "$natural must stand alone, and be 1 or -1");
                }
                sort.natural = descending;
                continue;
            }
            let Some(descending) = descending else {
                match direction {
                    _ if direction.get("$meta").is_some() => fail!(NotImplemented, "$meta is not supported"),
                    _ if direction.is_number() => fail!(Location(15975), "the sort on {name:?} must be 1 or -1"),
                    _ => fail!(Location(15974), "the sort on {name:?} must be 1 or -1, not {direction}"),
                }
            };
            let path = Path::new(name)?;
            if path.parts().any(str::is_empty) {
                fail!(Location(15998), "the sort path {name:?} has an empty part");
            }
            if path.parts().any(|part| part.starts_with('$') && !matches!(part, "$id" | "$ref" | "$db")) {
                fail!(Location(16410), "a part of the sort path {name:?} starts with '$'");
            }
            if sort.fields.len() == MAX_KEY_FIELDS {
                fail!(Location(13103), "a sort may have at most {MAX_KEY_FIELDS} fields");
            }
            sort.fields.push(KeyField { path, descending });
        }
        Ok(sort)
    }

    /// Whether `number` is -1, if it is 1 or -1.
    fn direction(number: Value) -> Option<bool> {
        number.to_truncated_i64().filter(|whole| matches!(whole, 1 | -1)).map(i64::is_negative)
    }

    /// Whether no order is asked for.
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.natural.is_none()
    }

    /// The fields, most significant first. A natural sort has none.
    pub fn fields(&self) -> &[KeyField] {
        &self.fields
    }

    /// For a natural sort, whether it is reversed.
    pub fn natural(&self) -> Option<bool> {
        self.natural
    }

    /// Appends the bytes by which `document` sorts. Of an array's elements, the one that sorts first counts.
    pub fn push_key(&self, document: &RawDocument, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        let found = for_each_key(&self.fields, document.into(), |row| {
            let best_end = out.len();
            self.fields.iter().zip(row).for_each(|(field, reached)| field.push(out, reached.value));
            if best_end > start {
                if out[best_end..] < out[start..best_end] {
                    _ = out.drain(start..best_end)
                } else {
                    out.truncate(best_end)
                }
            }
            Ok(())
        });
        found.map(drop).map_err(|error| match error.code {
            Code::CannotIndexParallelArrays => {
                Error::new(Code::BadValue, "cannot sort with keys that are parallel arrays")
            }
            _ => error,
        })
    }
}
