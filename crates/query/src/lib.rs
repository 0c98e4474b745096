//! The query language of ebbdb: what documents mean, apart from where they are stored.
//!
//! Everything here works on raw BSON. A [`Value`] is a type and a slice of the document that holds it, so reading a
//! field copies nothing, and a [`Builder`] writes new documents by copying such slices.
//!
//! # Invariants
//!
//! - The crate is pure: it does no I/O and reads no clock.
//! - Bytes from outside pass [`validate`] once. Other code gives unspecified answers on malformed bytes, but never
//!   panics or loops. It may recurse, since validation bounds the depth.
//! - [`compare`] is a total order, and the bytes of [`key::push`] sort in exactly that order.

mod builder;
mod display;
mod error;
mod exact;
mod fields;
pub mod key;
mod kind;
mod order;
mod path;
mod validate;
mod value;

pub use builder::Builder;
pub use error::{Code, Error, Result};
pub use fields::{Fields, field, fields};
pub use kind::Kind;
pub use order::{compare, equal};
pub use path::{Path, array_index};
pub use validate::{MAX_DEPTH, MAX_DOCUMENT_BYTES, validate, validate_to_depth};
pub use value::{Value, ValueBuf};
