//! The query language of ebbdb: what documents mean, apart from where they are stored.
//!
//! Everything here works on raw BSON. A [`Value`] is a type and a slice of the document that holds it, so reading a
//! field copies nothing, and a [`Builder`] writes new documents by copying such slices.
//!
//! # Invariants
//!
//! - The crate is pure: it does no I/O, and reads the clock only to keep a [`TimeLimit`].
//! - Bytes from outside pass [`validate`] once. Other code gives unspecified answers on malformed bytes, but never
//!   panics or loops. It may recurse, since validation bounds the depth.
//! - [`compare`] is a total order, and the bytes of [`key::push`] sort in exactly that order.
//! - An index never changes an answer: [`all_imply`] finds no false proof, and every document that matches a filter
//!   has a key within its [`Bounds`].

mod accumulator;
mod bounds;
mod builder;
mod display;
mod edit;
mod elements;
mod error;
mod exact;
mod expression;
mod field_set;
mod fields;
mod filter;
mod implication;
mod index;
pub mod key;
mod key_pattern;
mod kind;
mod number;
mod order;
mod path;
mod pattern;
mod projection;
mod sort;
mod update;
mod validate;
mod value;

pub use accumulator::{Grouping, Groups};
pub use bounds::{Bounds, IndexOrder, KeySet, Sieve};
pub use builder::Builder;
pub use edit::set_path;
pub use error::{Code, Error, Result};
pub use expression::{Datum, Expression, Scope, TimeLimit, check_size, field_path, finish_bytes};
pub use field_set::FieldSet;
pub use fields::{Fields, field, fields};
pub use filter::{Comparison, Condition, ElementFilter, Filter, Test};
pub use implication::all_imply;
pub use index::{ChangedFields, Cover, Forms, IndexSpec, Keys, MAX_KEY_FIELDS};
pub use key_pattern::KeyField;
pub use kind::Kind;
pub use order::{compare, equal};
pub use path::{Path, array_index};
pub use pattern::Pattern;
pub use projection::Projection;
pub use sort::SortSpec;
pub use update::{Update, split_stage};
pub use validate::{MAX_DEPTH, MAX_DOCUMENT_BYTES, MAX_MESSAGE_BYTES, MAX_WRITES, validate, validate_to_depth};
pub use value::{Value, ValueBuf};
