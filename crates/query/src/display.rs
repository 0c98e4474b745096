//! Prints values on one line, as the shell does, for messages and plans.

use std::fmt::{self, Debug, Display, Formatter};

use bson::DateTime;

use crate::{Kind, Value, ValueBuf};

impl Display for Value<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.kind() {
            Kind::Document => list(f, *self, "{", "}"),
            Kind::Array => list(f, *self, "[", "]"),
            Kind::Null | Kind::Undefined => f.write_str(self.kind().name()),
            Kind::MinKey => f.write_str("MinKey()"),
            Kind::MaxKey => f.write_str("MaxKey()"),
            _ if let Some(text) = self.as_str() => write!(f, "{text:?}"),
            _ if let Some(integer) = self.as_i32() => write!(f, "{integer}"),
            _ if let Some(integer) = self.as_i64() => write!(f, "Long(\"{integer}\")"),
            _ if let Some(double) = self.as_f64() => match double {
                f64::INFINITY => f.write_str("Infinity"),
                f64::NEG_INFINITY => f.write_str("-Infinity"),
                _ => f.write_str(format!("{double:?}").trim_end_matches(".0")),
            },
            _ if let Some(decimal) = self.as_decimal() => write!(f, "Decimal128(\"{decimal}\")"),
            _ if let Some(millis) = self.as_date() => match DateTime::from_millis(millis).try_to_rfc3339_string() {
                Ok(text) => write!(f, "ISODate({text:?})"),
                Err(_) => write!(f, "new Date({millis})"),
            },
            kind => match self.to_bson() {
                Ok(parsed) => write!(f, "{parsed}"),
                Err(_) => write!(f, "<malformed {kind}>"),
            },
        }
    }
}

fn list(f: &mut Formatter<'_>, value: Value, open: &str, close: &str) -> fmt::Result {
    f.write_str(open)?;
    let mut empty = true;
    for (name, item) in value.fields().named() {
        f.write_str(if empty { " " } else { ", " })?;
        empty = false;
        if value.is_array() {
            write!(f, "{item}")?;
        } else if !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '$') {
            write!(f, "{name}: {item}")?;
        } else {
            write!(f, "{name:?}: {item}")?;
        }
    }
    write!(f, "{}{close}", if empty { "" } else { " " })
}

impl Debug for Value<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl Display for ValueBuf {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(&self.as_value(), f)
    }
}

impl Debug for ValueBuf {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
