//! BSON to JavaScript values.

use base64::prelude::{BASE64_STANDARD, Engine};
use bson::{RawArray, RawBsonRef as Ref, RawDocument};
use rquickjs::function::IntoArgs;
use rquickjs::object::Property;
use rquickjs::{Array, Atom, Function, IntoJs, Object, Result, Value};

use super::types::Types;
use crate::ejson;

/// The most milliseconds from 1970 that a JavaScript date can be.
const MAX_DATE: u64 = 8_640_000_000_000_000;

impl<'js> Types<'js> {
    /// Converts a value of bounded depth.
    pub fn decode(&self, value: Ref) -> Result<Value<'js>> {
        let ctx = &self.ctx;
        match value {
            Ref::Null => Ok(Value::new_null(ctx.clone())),
            Ref::Boolean(truth) => truth.into_js(ctx),
            Ref::Int32(number) => number.into_js(ctx),
            Ref::Double(number) => Ok(Value::new_number(ctx.clone(), number)),
            Ref::String(text) => text.into_js(ctx),
            Ref::Document(document) => self.decode_document(document),
            Ref::Array(array) => self.decode_array(array),
            Ref::ObjectId(id) => self.instance(&self.object_id, id.to_hex()),
            Ref::Int64(number) => self.instance(&self.long, Value::new_big_int(ctx.clone(), number)?),
            Ref::DateTime(date) => match date.timestamp_millis() {
                millis if millis.unsigned_abs() <= MAX_DATE => self.new_date.construct((millis as f64,)),
                millis => self.make("farDate", (millis.to_string(),)),
            },
            Ref::Decimal128(number) => self.make("decimal", (number.to_string(),)),
            Ref::Binary(binary) => {
                self.make("binary", (BASE64_STANDARD.encode(binary.bytes), u8::from(binary.subtype)))
            }
            // rquickjs would make a large u32 negative.
            Ref::Timestamp(stamp) => self.make("timestamp", (f64::from(stamp.time), f64::from(stamp.increment))),
            Ref::RegularExpression(regex) => self.make("regex", (regex.pattern.as_str(), regex.options.as_str())),
            Ref::JavaScriptCode(code) => self.make("code", (code,)),
            Ref::JavaScriptCodeWithScope(code) => self.make("code", (code.code, self.decode_document(code.scope)?)),
            Ref::Symbol(text) => self.make("symbol", (text,)),
            Ref::DbPointer(_) => {
                let (namespace, id) = ejson::db_pointer(value).map_err(|error| self.throw(error))?;
                self.make("pointer", (namespace, id.to_hex()))
            }
            Ref::Undefined => self.make("undefined", ()),
            Ref::MinKey => self.make("minKey", ()),
            Ref::MaxKey => self.make("maxKey", ()),
        }
    }

    fn decode_document(&self, document: &RawDocument) -> Result<Value<'js>> {
        let object = Object::new(self.ctx.clone())?;
        let mut doubles = None;
        let mut has_numeric_name = false;
        for field in document {
            let (name, value) = field.map_err(|error| self.throw(error))?;
            has_numeric_name |= name.as_str().as_bytes().first().is_some_and(u8::is_ascii_digit);
            let name = Atom::from_str(self.ctx.clone(), name.as_str())?;
            if is_whole_double(value) {
                self.note(&mut doubles)?.set(name.clone(), true)?;
            }
            // Defined and not assigned, so that a field named `__proto__` is a field.
            object.prop(name, Property::from(self.decode(value)?).writable().enumerable().configurable())?;
        }
        // The notes are enumerable, so that `{ ...document }` carries them along.
        if let Some(doubles) = doubles {
            object.set(self.doubles.clone(), doubles)?;
        }
        if has_numeric_name {
            let names: Vec<&str> = document.iter().flatten().map(|(name, _)| name.as_str()).collect();
            object.set(self.order.clone(), self.make("order", (names,))?)?;
        }
        Ok(object.into_value())
    }

    fn decode_array(&self, items: &RawArray) -> Result<Value<'js>> {
        let array = Array::new(self.ctx.clone())?;
        let mut doubles = None;
        for (index, item) in items.into_iter().enumerate() {
            let item = item.map_err(|error| self.throw(error))?;
            if is_whole_double(item) {
                self.note(&mut doubles)?.set(index as u32, true)?;
            }
            array.set(index, self.decode(item)?)?;
        }
        if let Some(doubles) = doubles {
            array.as_object().set(self.doubles.clone(), doubles)?;
        }
        Ok(array.into_value())
    }

    fn note<'a>(&self, note: &'a mut Option<Object<'js>>) -> Result<&'a Object<'js>> {
        match note {
            Some(note) => Ok(note),
            None => Ok(note.insert(Object::new_proto(self.ctx.clone(), None)?)),
        }
    }

    /// Skips the constructor, whose checks a stored value has no need of.
    fn instance(&self, prototype: &Object<'js>, value: impl IntoJs<'js>) -> Result<Value<'js>> {
        let object = Object::new_proto(self.ctx.clone(), Some(prototype))?;
        object.set(self.value.clone(), value)?;
        Ok(object.into_value())
    }

    fn make(&self, maker: &str, arguments: impl IntoArgs<'js>) -> Result<Value<'js>> {
        self.makers.get::<_, Function>(maker)?.call(arguments)
    }
}

fn is_whole_double(value: Ref) -> bool {
    matches!(value, Ref::Double(number) if f64::from(number as i32) == number)
}
