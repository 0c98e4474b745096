//! Prints values as mongosh does, in a form that can be pasted back.

use std::fmt::Write;

use console::Color;
use rquickjs::convert::Coerced;
use rquickjs::function::This;
use rquickjs::{Array, Function, Object, Result, Type, Value};

use super::types::Types;
use crate::encode::MAX_RECURSION;

const LINE_WIDTH: usize = 80;
const MAX_TEXT_BYTES: usize = 512 << 20;

/// The text of a value. Each part stays on one line if it fits there.
pub fn inspect<'js>(types: &Types<'js>, value: Value<'js>, coloured: bool) -> Result<String> {
    let mut printer = Printer { types, coloured, out: String::new(), ancestors: Vec::new(), breaks: Vec::new() };
    printer.value(value, 0)?;
    Ok(printer.out)
}

struct Printer<'a, 'js> {
    types: &'a Types<'js>,
    coloured: bool,
    out: String,
    ancestors: Vec<Object<'js>>,
    /// The offset of each member of the containers that are open.
    breaks: Vec<usize>,
}

impl<'js> Printer<'_, 'js> {
    /// `label` is the width of the field name that stands before the value.
    fn value(&mut self, value: Value<'js>, label: usize) -> Result<()> {
        let text = |value: &Value<'js>| value.get::<Coerced<rquickjs::String>>()?.0.to_string_lossy();
        match value.type_of() {
            Type::String => self.paint(Color::Green, &quote(&text(&value)?)),
            Type::Float if value.as_float().is_some_and(|zero| zero == 0.0 && zero.is_sign_negative()) => {
                self.paint(Color::Yellow, "-0");
            }
            Type::Int | Type::Float | Type::Bool | Type::Null | Type::Undefined => {
                self.paint(Color::Yellow, &text(&value)?)
            }
            Type::BigInt => self.paint(Color::Yellow, &(text(&value)? + "n")),
            Type::Symbol => self.paint(Color::Green, "Symbol()"),
            _ => self.object(Object::from_value(value)?, label)?,
        }
        if self.out.len() > MAX_TEXT_BYTES {
            return Err(self.types.throw("the value is too large to print"));
        }
        Ok(())
    }

    fn object(&mut self, object: Object<'js>, label: usize) -> Result<()> {
        if self.ancestors.contains(&object) {
            self.paint(Color::Cyan, "[Circular]");
        } else if self.ancestors.len() > MAX_RECURSION {
            self.paint(Color::Cyan, "[…]");
        } else if let Some(method) = object.get::<_, Option<Function>>(self.types.inspect.clone())? {
            // The method gives the text, or else the value to show in this one's place.
            let shown: Value = method.call((This(object.clone()),))?;
            self.ancestors.push(object);
            match shown.as_string() {
                Some(text) => self.paint(Color::Cyan, &escape(&text.to_string_lossy()?, None)),
                None => self.value(shown, label)?,
            }
            self.ancestors.pop();
        } else {
            self.container(object, label)?;
        }
        Ok(())
    }

    fn container(&mut self, object: Object<'js>, label: usize) -> Result<()> {
        let (start, first) = (self.out.len(), self.breaks.len());
        let array: Option<Array> = object.clone().into_array();
        let mut are_scalars = array.is_some();
        self.out.push(if array.is_some() { '[' } else { '{' });
        self.ancestors.push(object.clone());
        if let Some(array) = &array {
            for index in 0..object.get::<_, u32>(self.types.length.clone())? {
                self.begin_member(first);
                let item: Value = array.get(index as usize)?;
                are_scalars &= item.is_number();
                self.value(item, 0)?;
            }
        } else {
            self.types.each_field(&object, |name, value| {
                self.begin_member(first);
                let name = name.to_string_lossy()?;
                let name = if is_identifier(&name) { name } else { quote(&name) };
                self.out.extend([&name, ": "]);
                self.value(value, name.len() + 2)
            })?;
        }
        self.ancestors.pop();
        let indent = 2 * self.ancestors.len();
        if !self.fits(&self.out[start..], indent + label + 3) {
            self.break_lines(first, indent, are_scalars);
        } else if self.breaks.len() > first {
            self.out.push(' ');
        }
        self.breaks.truncate(first);
        self.out.push(if array.is_some() { ']' } else { '}' });
        Ok(())
    }

    fn begin_member(&mut self, first: usize) {
        self.out.push_str(if self.breaks.len() > first { ", " } else { " " });
        self.breaks.push(self.out.len());
    }

    fn fits(&self, text: &str, used: usize) -> bool {
        let width = || if self.coloured { console::measure_text_width(text) } else { text.chars().count() };
        text.len() < 16 * LINE_WIDTH && !text.contains('\n') && used + width() <= LINE_WIDTH
    }

    /// Gives each member of the innermost container a line; or, with `fill`, as many to a line as fit.
    fn break_lines(&mut self, first: usize, indent: usize, fill: bool) {
        let Some(&base) = self.breaks.get(first) else { return };
        let members = self.out.split_off(base);
        self.out.pop();
        let ends = self.breaks[first + 1..].iter().map(|next| next - 1 - base).chain([members.len()]);
        let mut line = 0;
        for (index, (start, end)) in self.breaks[first..].iter().map(|start| start - base).zip(ends).enumerate() {
            if fill && index > 0 && self.fits(&members[line..end], indent + 2) {
                self.out.push(' ');
            } else {
                line = start;
                new_line(&mut self.out, indent + 2);
            }
            self.out.push_str(&members[start..end]);
        }
        new_line(&mut self.out, indent);
    }

    fn paint(&mut self, colour: Color, text: &str) {
        if self.coloured {
            let _ = write!(self.out, "{}", console::style(text).fg(colour));
        } else {
            self.out.push_str(text);
        }
    }
}

fn new_line(out: &mut String, indent: usize) {
    out.push('\n');
    out.extend(std::iter::repeat_n(' ', indent));
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_$".contains(&b))
}

/// A string as JavaScript source.
pub fn quote(text: &str) -> String {
    escape(text, Some(if text.contains('\'') && !text.contains('"') { '"' } else { '\'' }))
}

/// Escapes control characters, so that stored text can't command the terminal.
fn escape(text: &str, quote: Option<char>) -> String {
    let mut out = String::with_capacity(text.len() + 2);
    out.extend(quote);
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' => out.extend(character.escape_default()),
            _ if character.is_control() => _ = write!(out, "\\x{:02X}", u32::from(character)),
            _ if quote.is_some_and(|quote| character == quote || character == '\\') => out.extend(['\\', character]),
            _ => out.push(character),
        }
    }
    out.extend(quote);
    out
}
