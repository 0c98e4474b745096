//! JavaScript values to BSON.

use bson::oid::ObjectId;
use bson::spec::ElementType;
use bson::{DateTime, RawBsonRef};
use ebbdb_query::MAX_DEPTH;
use rquickjs::function::This;
use rquickjs::{Array, Atom, BigInt, Object, Result, Type, Value};

use super::types::Types;
use crate::ejson;
use crate::encode::{self, MAX_RECURSION};

/// Stops a value that repeats its parts from filling the memory. The library has the exact limits.
const MAX_VALUE_BYTES: usize = 512 << 20;

/// Appends values to a buffer.
pub struct Encoder<'a, 'js> {
    types: &'a Types<'js>,
    /// What has been encoded.
    pub out: Vec<u8>,
    /// Where the outermost value began.
    start: usize,
    ancestors: Vec<Object<'js>>,
}

impl<'a, 'js> Encoder<'a, 'js> {
    /// Starts with an empty buffer.
    pub fn new(types: &'a Types<'js>) -> Self {
        Self { types, out: Vec::with_capacity(256), start: 0, ancestors: Vec::new() }
    }

    /// Appends a value that must be a document.
    pub fn document(&mut self, value: Value<'js>) -> Result<()> {
        self.start = self.out.len();
        match self.value(value)? {
            ElementType::EmbeddedDocument => Ok(()),
            kind => Err(self.types.throw(format_args!("expected a document, but got a value of type {kind:?}"))),
        }
    }

    /// Appends a value's bytes, and gives its type.
    pub fn value(&mut self, value: Value<'js>) -> Result<ElementType> {
        let scalar = match value.type_of() {
            Type::Int | Type::Float => {
                let number = value.as_number().unwrap_or(f64::NAN);
                let is_int32 = f64::from(number as i32).to_bits() == number.to_bits();
                if is_int32 { RawBsonRef::Int32(number as i32) } else { RawBsonRef::Double(number) }
            }
            Type::String => {
                let text = self.text(rquickjs::String::from_value(value)?)?;
                return Ok(encode::string(&mut self.out, text.as_bytes()));
            }
            Type::Bool => RawBsonRef::Boolean(value.as_bool() == Some(true)),
            // Leaving the field out would turn the filter `{ a: undefined }` into one that matches everything.
            Type::Null | Type::Undefined => RawBsonRef::Null,
            Type::Array => return self.array(Array::from_value(value)?),
            Type::Object => return self.object(Object::from_value(value)?),
            _ => return self.lowered(value),
        };
        Ok(encode::value(&mut self.out, scalar))
    }

    fn object(&mut self, object: Object<'js>) -> Result<ElementType> {
        let types = self.types;
        let scalar = match object.get_prototype() {
            None => return self.fields(object),
            Some(prototype) if prototype == types.plain => return self.fields(object),
            Some(prototype) if prototype == types.object_id => {
                let hex = self.text(object.get(types.value.clone())?)?;
                RawBsonRef::ObjectId(ObjectId::parse_str(hex).map_err(|error| types.throw(error))?)
            }
            Some(prototype) if prototype == types.long => {
                RawBsonRef::Int64(object.get::<_, BigInt>(types.value.clone())?.to_i64()?)
            }
            Some(prototype) if prototype == types.date => match types.get_time.call::<_, f64>((This(object),))? {
                millis if millis.is_nan() => return Err(types.throw("an Invalid Date can't be stored or compared")),
                millis => RawBsonRef::DateTime(DateTime::from_millis(millis as i64)),
            },
            Some(_) => return self.lowered(object.into_value()),
        };
        Ok(encode::value(&mut self.out, scalar))
    }

    fn lowered(&mut self, value: Value<'js>) -> Result<ElementType> {
        let lowered: Array = self.types.lower.call((value,))?;
        let (form, content): (String, Value) = (lowered.get(0)?, lowered.get(1)?);
        if form == "value" {
            self.enter(lowered.as_object())?;
            return self.value(content).inspect(|_| drop(self.ancestors.pop()));
        }
        let start = self.out.len();
        let kind = self.fields(Object::from_value(content)?)?;
        match form.as_str() {
            "wrapper" => ejson::unwrap(&mut self.out, start).map_err(|error| self.types.throw(error)),
            _ => Ok(kind),
        }
    }

    fn fields(&mut self, object: Object<'js>) -> Result<ElementType> {
        let (start, doubles) = self.open(&object)?;
        self.types.each_field(&object, |name, value| {
            let text = self.text(name.to_js_string()?)?;
            encode::check_name(text.as_bytes()).map_err(|error| self.types.throw(error))?;
            let at = encode::name(&mut self.out, text.as_bytes());
            self.member(at, value, doubles.as_ref().map(|doubles| (doubles, name)))
        })?;
        self.close(start);
        Ok(ElementType::EmbeddedDocument)
    }

    fn array(&mut self, array: Array<'js>) -> Result<ElementType> {
        let (start, doubles) = self.open(array.as_object())?;
        for index in 0..array.as_object().get::<_, u32>(self.types.length.clone())? {
            let at = encode::index(&mut self.out, index as usize);
            let name = doubles.as_ref().map(|_| Atom::from_u32(self.types.ctx.clone(), index)).transpose()?;
            self.member(at, array.get(index as usize)?, doubles.as_ref().zip(name))?;
        }
        self.close(start);
        Ok(ElementType::Array)
    }

    /// Finishes the element that began at `at`. `noted` is where to look whether it was read as a double.
    fn member(&mut self, at: usize, value: Value<'js>, noted: Option<(&Object<'js>, Atom<'js>)>) -> Result<()> {
        let kind = match (value.as_number(), noted) {
            (Some(number), Some((doubles, name))) if doubles.contains_key(name.clone())? => {
                encode::value(&mut self.out, RawBsonRef::Double(number))
            }
            _ => self.value(value)?,
        };
        encode::set_type(&mut self.out, at, kind);
        if self.out.len() - self.start > MAX_VALUE_BYTES {
            return Err(self.types.throw("the value is too large: a document holds at most 16 MiB"));
        }
        Ok(())
    }

    fn open(&mut self, container: &Object<'js>) -> Result<(usize, Option<Object<'js>>)> {
        self.enter(container)?;
        Ok((encode::open(&mut self.out), container.get(self.types.doubles.clone())?))
    }

    fn close(&mut self, start: usize) {
        self.ancestors.pop();
        encode::close(&mut self.out, start);
    }

    fn enter(&mut self, container: &Object<'js>) -> Result<()> {
        if self.ancestors.contains(container) {
            return Err(self.types.throw("the value is cyclic: it contains itself"));
        }
        if self.ancestors.len() >= MAX_RECURSION {
            return Err(self
                .types
                .throw(format_args!("the value is cyclic or nested more than {MAX_DEPTH} levels deep")));
        }
        self.ancestors.push(container.clone());
        Ok(())
    }

    fn text(&self, string: rquickjs::String<'js>) -> Result<rquickjs::CString<'js, rquickjs::Utf8>> {
        let text = string.to_cstring()?.validate();
        text.map_err(|_| self.types.throw("a string holds half of a surrogate pair, which UTF-8 can't store"))
    }
}
