//! Recovery from a log whose segments, frames, records and documents are malformed.

#![no_main]

use std::sync::LazyLock;

use ebbdb_fuzz::stored::{Case, Image};

static CRASHED: LazyLock<Image> = LazyLock::new(|| Image::new(12, false));

libfuzzer_sys::fuzz_target!(|case: Case| CRASHED.run(&case, &[".log", ".dict"]));
