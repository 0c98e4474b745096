//! The functions that the shell's JavaScript calls in Rust.

use std::rc::Rc;
use std::time::{Duration, Instant};

use bson::oid::ObjectId;
use bson::{RawBsonRef, RawDocument};
use rquickjs::convert::List;
use rquickjs::{Array, Ctx, Exception, Function, Object, Result, Value};

use super::host::Host;
use super::inspect;
use super::to_bson::Encoder;
use super::types::Types;
use crate::ejson::{self, Mode};
use crate::load::{self, Batch};
use crate::{dates, encode};

/// How long `sleep` can overlook Ctrl-C.
const NAP: Duration = Duration::from_millis(20);

/// Adds the functions that need no [`Types`], and from which the scripts make them.
pub fn add_basics<'js>(native: &Object<'js>) -> Result<()> {
    let ctx = native.ctx();
    let decimal = |ctx: Ctx<'js>, text: String| match ejson::parse_decimal(&text) {
        Some(number) => Ok(number.to_string()),
        None => Err(Exception::throw_type(&ctx, &format!("{text:?} is not a decimal number of at most 34 digits"))),
    };
    let date = |ctx: Ctx<'js>, text: String| {
        dates::parse(&text).map(|millis| millis as f64).map_err(|error| Exception::throw_type(&ctx, &error.to_string()))
    };
    native.set("version", env!("CARGO_PKG_VERSION"))?;
    native.set("newObjectId", Function::new(ctx.clone(), || ObjectId::new().to_hex()))?;
    native.set("newUuid", Function::new(ctx.clone(), || bson::Uuid::new().to_string()))?;
    native.set("quote", Function::new(ctx.clone(), |text: String| inspect::quote(&text)))?;
    native.set("parseDecimal", Function::new(ctx.clone(), decimal))?;
    native.set("parseDate", Function::new(ctx.clone(), date))
}

/// What the other functions share.
pub struct Native<'js> {
    /// The shell's side of the process.
    pub host: Rc<Host>,
    /// The BSON types.
    pub types: Types<'js>,
}

impl<'js> Native<'js> {
    /// Adds the functions that convert values, run commands and print.
    pub fn add_to(self: &Rc<Self>, native: &Object<'js>) -> Result<()> {
        macro_rules! add {
            ($name:literal, $method:ident($($argument:ident),*)) => {
                let this = self.clone();
                let function = move |$($argument),*| this.$method($($argument),*);
                native.set($name, Function::new(native.ctx().clone(), function))?;
            };
        }
        add!("command", command(db, command));
        add!("write", write(db, command, field, items));
        add!("print", print(text));
        add!("inspect", inspect(value, coloured));
        add!("toJson", to_json(value, relaxed));
        add!("fromJson", parse_json(text));
        add!("size", size(value));
        add!("sleep", sleep(millis));
        add!("exit", exit(status));
        native.set("json", self.host.json)
    }

    /// Throws once the statement must stop, so that a script which catches errors can do nothing more.
    fn proceed(&self) -> Result<()> {
        if self.host.must_stop() { Err(self.types.throw("interrupted")) } else { Ok(()) }
    }

    fn run(&self, db: &str, command: &[u8], bulk: &[(&str, Vec<&RawDocument>)]) -> Result<Value<'js>> {
        self.host.flush();
        self.proceed()?;
        let command = RawDocument::from_bytes(command).map_err(|error| self.types.throw(error))?;
        self.types.decode(RawBsonRef::Document(&self.host.session.run_command(db, command, bulk)))
    }

    fn encode(&self, document: Value<'js>) -> Result<Vec<u8>> {
        let mut encoder = Encoder::new(&self.types);
        encoder.document(document)?;
        Ok(encoder.out)
    }

    fn command(&self, db: String, command: Value<'js>) -> Result<Value<'js>> {
        self.run(&db, &self.encode(command)?, &[])
    }

    /// Runs a write command on any number of items, a batch at a time. Gives each batch's offset and reply, and
    /// the `_id` of each document to insert. All are encoded first, so that a bad value stores nothing.
    fn write(&self, db: String, command: Object<'js>, field: String, items: Array<'js>) -> Result<Written<'js>> {
        let ids = Array::new(self.types.ctx.clone())?;
        let mut encoder = Encoder::new(&self.types);
        let mut batches = vec![Batch::default()];
        for index in 0..items.as_object().get::<_, u32>(self.types.length.clone())? as usize {
            self.proceed()?;
            encoder.out.clear();
            encoder.document(items.get(index)?)?;
            if field == "documents" {
                ids.set(index, self.identify(&mut encoder.out)?)?;
            }
            match batches.last_mut() {
                Some(batch) if !batch.is_full() => batch.push(&encoder.out),
                _ => batches.push_mut(Batch::default()).push(&encoder.out),
            }
        }
        let ordered = command.get::<_, Value>("ordered")?.as_bool() != Some(false);
        let command = self.encode(command.into_value())?;
        let (mut replies, mut offset) = (Vec::new(), 0);
        for batch in batches {
            let reply = Object::from_value(self.run(&db, &command, &[(&field, batch.documents().collect())])?)?;
            let must_stop = reply.get::<_, f64>("ok")? == 0.0 || (ordered && reply.contains_key("writeErrors")?);
            replies.push(List((offset, reply)));
            offset += batch.len();
            if must_stop {
                break;
            }
        }
        Ok(List((replies, ids)))
    }

    /// A document's `_id`. It gets one if it has none.
    fn identify(&self, document: &mut Vec<u8>) -> Result<Value<'js>> {
        load::ensure_id(document);
        let id = RawDocument::from_bytes(document).and_then(|document| document.get("_id"));
        self.types.decode(id.map_err(|error| self.types.throw(error))?.unwrap_or(RawBsonRef::Null))
    }

    fn print(&self, text: rquickjs::String<'js>) -> Result<()> {
        self.proceed()?;
        self.host.print(String::from_utf8_lossy(text.to_cstring()?.as_bytes()).as_bytes());
        Ok(())
    }

    fn inspect(&self, value: Value<'js>, coloured: bool) -> Result<String> {
        inspect::inspect(&self.types, value, coloured && console::colors_enabled())
    }

    fn to_json(&self, value: Value<'js>, relaxed: bool) -> Result<String> {
        let mut encoder = Encoder::new(&self.types);
        let holder = hold(&mut encoder.out);
        let kind = encoder.value(value)?;
        let mut text = Vec::new();
        let mode = if relaxed { Mode::Relaxed } else { Mode::Canonical };
        let written = held(&mut encoder.out, holder, kind).and_then(|value| ejson::write_value(&mut text, value, mode));
        written.map_err(|error| self.types.throw(error))?;
        Ok(String::from_utf8(text)?)
    }

    fn parse_json(&self, text: String) -> Result<Value<'js>> {
        let mut out = Vec::new();
        let holder = hold(&mut out);
        let value = ejson::parse_value(&text, &mut out).and_then(|kind| held(&mut out, holder, kind));
        self.types.decode(value.map_err(|error| Exception::throw_syntax(&self.types.ctx, &error.to_string()))?)
    }

    fn size(&self, document: Value<'js>) -> Result<usize> {
        Ok(self.encode(document)?.len())
    }

    fn sleep(&self, millis: f64) -> Result<()> {
        self.host.flush();
        let (start, length) = (Instant::now(), Duration::try_from_secs_f64(millis.max(0.0) / 1000.0));
        while let Some(left) = length.clone().unwrap_or(Duration::MAX).checked_sub(start.elapsed()) {
            self.proceed()?;
            std::thread::sleep(left.min(NAP));
        }
        Ok(())
    }

    fn exit(&self, status: u8) -> Result<()> {
        self.host.exit(status);
        self.proceed()
    }
}

type Written<'js> = List<(Vec<List<(usize, Object<'js>)>>, Array<'js>)>;

/// Starts a document around one value, since only a document can be read back.
fn hold(out: &mut Vec<u8>) -> usize {
    encode::open(out);
    encode::name(out, b"")
}

fn held(out: &mut Vec<u8>, holder: usize, kind: bson::spec::ElementType) -> anyhow::Result<RawBsonRef<'_>> {
    encode::set_type(out, holder, kind);
    encode::close(out, 0);
    Ok(RawDocument::from_bytes(out)?.get("")?.unwrap_or(RawBsonRef::Null))
}
