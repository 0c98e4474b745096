//! Extended JSON, converted straight to and from raw BSON with no tree in between.
//!
//! Reading takes the canonical, relaxed and older forms, and what shells print (`ObjectId("…")`, bare names).
//! An object is first encoded as written; if it turns out to be a type wrapper, its bytes are then replaced.

mod parse;
mod wrapper;
mod write;

pub use parse::{Parser, SyntaxError, parse_document, parse_value};
pub use wrapper::{parse_decimal, unwrap};
pub use write::{Mode, db_pointer, write_document, write_value};

#[cfg(test)]
mod tests;
