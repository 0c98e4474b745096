//! `$unwind`.

use ebbdb_query::{Fields, Kind, Path, Value, ValueBuf, fail, field_path, set_path};

use super::Source;
use super::parse::Options;
use crate::Result;

#[derive(Clone, Debug)]
pub(super) struct Unwind {
    path: Path,
    index_path: Option<Path>,
    keeps_empty: bool,
}

impl Unwind {
    pub fn parse(spec: Value) -> Result<Self> {
        let (path, index_path, keeps_empty) = match spec.as_str() {
            Some(path) => (path, None, None),
            None => {
                let options =
                    Options::new("$unwind", spec, &["path", "includeArrayIndex", "preserveNullAndEmptyArrays"])?;
                let keeps_empty = options.get("preserveNullAndEmptyArrays", "a boolean", Value::as_bool)?;
                (options.need("path", "a string", Value::as_str)?, options.path("includeArrayIndex")?, keeps_empty)
            }
        };
        let Some(path) = path.strip_prefix('$') else {
            fail!(Location(28818), "the path of $unwind must start with $, as in \"${path}\"");
        };
        Ok(Self { path: field_path(path)?, index_path, keeps_empty: keeps_empty.unwrap_or(false) })
    }

    pub fn over(self, mut source: Source) -> Source {
        let (mut input, mut scratch) = (Vec::new(), Vec::new());
        // The bytes of the array in `input` that are still to come, and the index of the first element among them.
        let (mut pending, mut index) = (0..0, 0i64);
        Box::new(move |into, timer| {
            timer.step()?;
            loop {
                let document = Value::new(Kind::Document, &input);
                let mut elements = Fields::resume(&input[pending.clone()]);
                if let Some((_, element)) = elements.next() {
                    pending.start = pending.end - elements.rest().len();
                    set_path(document, self.path.as_str(), Some(element), into)?;
                    index += 1;
                    return self.number(into, ValueBuf::from(index - 1).as_value(), &mut scratch);
                }
                (pending, index) = (0..0, 0);
                if !source(&mut input, timer)? {
                    return Ok(false);
                }
                let document = Value::new(Kind::Document, &input);
                match self.path.parts().try_fold(document, Value::get) {
                    Some(array) if array.is_array() && array != Value::EMPTY_ARRAY => {
                        pending = input.subslice_range(array.fields().rest()).expect("it is part of the input").into();
                        continue;
                    }
                    Some(empty) if empty.is_array() && self.keeps_empty => {
                        set_path(document, self.path.as_str(), None, into)?
                    }
                    Some(value) if !value.is_array() && !value.is_nullish() => input.clone_into(into),
                    _ if self.keeps_empty => input.clone_into(into),
                    _ => continue,
                }
                return self.number(into, Value::NULL, &mut scratch);
            }
        })
    }

    fn number(&self, document: &mut Vec<u8>, index: Value, scratch: &mut Vec<u8>) -> Result<bool> {
        if let Some(path) = &self.index_path {
            set_path(Value::new(Kind::Document, document), path.as_str(), Some(index), scratch)?;
            std::mem::swap(document, scratch);
        }
        Ok(true)
    }
}
