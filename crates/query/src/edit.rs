//! Copies a document with one field changed.

use crate::expression::finish_bytes;
use crate::{Builder, Kind, Result, Value};

/// Copies the fields of `document`, but lets `write` supply the one called `name`, in its place or else at the end.
pub(crate) fn replace_field<'a>(
    out: &mut Builder,
    document: Value<'a>,
    name: &str,
    write: impl FnOnce(&mut Builder, Option<Value<'a>>),
) {
    let mut write = Some(write);
    for (other, value) in document.fields() {
        match write.take_if(|_| other == name.as_bytes()) {
            Some(write) => write(out, Some(value)),
            None => _ = out.append(other, value),
        }
    }
    if let Some(write) = write {
        write(out, None);
    }
}

/// Writes over `out` a copy of `document` with `value` at `path`, or with nothing there. Whatever lies on the way and
/// is not a document is replaced by one.
pub fn set_path(document: Value, path: &str, value: Option<Value>, out: &mut Vec<u8>) -> Result<()> {
    let mut copy = Builder::reusing(std::mem::take(out));
    write_path(&mut copy, document, path, value);
    *out = finish_bytes(copy)?;
    Ok(())
}

fn write_path(out: &mut Builder, document: Value, path: &str, value: Option<Value>) {
    match path.split_once('.') {
        Some((first, rest)) => replace_field(out, document, first, |out, inner| {
            let inner = inner.filter(|inner| inner.is_document()).unwrap_or(Value::EMPTY_DOCUMENT);
            write_path(out.open(first, Kind::Document), inner, rest, value);
            out.close();
        }),
        None => replace_field(out, document, path, |out, _| _ = value.map(|value| out.append(path, value))),
    }
}
