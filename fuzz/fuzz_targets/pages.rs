//! Meta slots, manifests and trees that are malformed.

#![no_main]

use std::sync::LazyLock;

use ebbdb_fuzz::stored::{Case, Image};

/// Enough documents that the trees have inner nodes.
static CLOSED: LazyLock<Image> = LazyLock::new(|| Image::new(132, true));

libfuzzer_sys::fuzz_target!(|case: Case| CLOSED.run(&case, &[".pages", "meta"]));
