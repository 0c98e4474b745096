//! Operators on documents, and on the parts and sizes of other values.

use super::call::{Call, Function, ONE, Outcome, Shape, Stop, function};
use super::{Datum, finish};
use crate::accumulator::FieldMap;
use crate::edit::replace_field;
use crate::{Builder, Kind, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    function("$getField", Shape::FirstOrNamed(&["field", "input"]), get_field),
    function("$setField", Shape::Named(&["field", "input", "value"], 3), set_field),
    function("$unsetField", Shape::Named(&["field", "input"], 2), set_field),
    function("$objectToArray", ONE, object_to_array),
    function("$arrayToObject", ONE, array_to_object),
    function("$bsonSize", ONE, |call| Ok((call.document(0)?.bytes().len() as i32).into())),
    function("$binarySize", ONE, binary_size),
    function("$tsSecond", ONE, |call| Ok(i64::from(call.read(0, "a timestamp", Value::as_timestamp)?.time).into())),
    function("$tsIncrement", ONE, |call| {
        Ok(i64::from(call.read(0, "a timestamp", Value::as_timestamp)?.increment).into())
    }),
];

fn field_name(value: Value<'_>) -> Option<&str> {
    value.as_str().filter(|name| !name.contains('\0'))
}

fn get_field(call: &Call) -> Outcome {
    let name = call.strict(0, Call::string)?;
    match call.get(1) {
        _ if !call.has(1) => Err(call.wrong(1, "a document")),
        Some(input) if input.is_nullish() => Err(Stop::Null),
        input => Ok(Datum::of(input.and_then(|input| input.get(name))).into_owned()),
    }
}

fn set_field(call: &Call) -> Outcome {
    let name = call.strict(0, |call, at| call.read(at, "a field name", field_name))?;
    let mut document = Builder::new();
    replace_field(&mut document, call.document(1)?, name, |document, _| {
        call.get(2).map(|value| document.append(name, value));
    });
    Ok(finish(document, Kind::Document)?.into())
}

fn object_to_array(call: &Call) -> Outcome {
    let mut pairs = Builder::new();
    for (name, value) in call.document(0)?.fields().named() {
        pairs.open_element(Kind::Document).put("k", name).append("v", value).close();
    }
    Ok(finish(pairs, Kind::Array)?.into())
}

fn array_to_object(call: &Call) -> Outcome {
    let pairs = call.array(0)?;
    let form = pairs.elements().next().map(Value::kind);
    let mut fields = FieldMap::default();
    for pair in pairs.elements() {
        let [name, value] =
            if pair.is_array() { ["0", "1"] } else { ["k", "v"] }.map(|part| pair.fields().get(part.as_bytes()));
        match (name.and_then(field_name), value) {
            (Some(name), Some(value)) if Some(pair.kind()) == form && pair.fields().count() == 2 => {
                fields.insert(name.as_bytes(), value);
            }
            _ => return Err(call.wrong(0, "pairs that are all [name, value] or all {k: name, v: value}")),
        }
    }
    Ok(fields.to_document()?.into())
}

fn binary_size(call: &Call) -> Outcome {
    let bytes =
        call.read(0, "a string or binary data", |value| value.text().or(value.as_binary().map(|(_, bytes)| bytes)))?;
    Ok((bytes.len() as i32).into())
}
