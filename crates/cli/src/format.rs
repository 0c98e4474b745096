//! The text formats of `import` and `export`.

use std::path::Path;

use anyhow::{Result, bail};

use crate::output;

/// How documents are laid out in a file.
#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
pub enum Format {
    /// Extended JSON, one document to a line
    #[value(alias = "jsonl", alias = "ndjson")]
    Json,
    /// Extended JSON, as one array
    Array,
    /// Comma-separated values under a header
    Csv,
    /// Tab-separated values under a header
    Tsv,
}

impl Format {
    /// The format that a file's extension names, before any `.gz`. JSON if it has none.
    pub fn of(path: Option<&Path>) -> Result<Self> {
        let name =
            path.and_then(|path| if output::is_gzipped(path) { path.file_stem().map(Path::new) } else { Some(path) });
        let extension = name.and_then(Path::extension).unwrap_or_default().to_string_lossy().to_lowercase();
        let advice = match &*extension {
            "" | "json" | "jsonl" | "ndjson" | "ejson" => return Ok(Self::Json),
            "csv" => return Ok(Self::Csv),
            "tsv" | "tab" => return Ok(Self::Tsv),
            "bson" => "`ebbdb dump` writes BSON",
            _ => "use .json, .csv or .tsv, with or without .gz, or pass --format",
        };
        bail!("the extension .{extension} names no format that ebbdb exports; {advice}")
    }

    /// What parts the cells, if this is a table.
    pub fn separator(self) -> Option<u8> {
        match self {
            Self::Csv => Some(b','),
            Self::Tsv => Some(b'\t'),
            Self::Json | Self::Array => None,
        }
    }
}

/// Whether a spreadsheet would run this text, or would once `import` had taken a leading apostrophe off it.
/// Export puts an apostrophe before such text, and import takes one away.
pub fn is_formula(text: &str) -> bool {
    text.trim_start_matches('\'').trim_start_matches([' ', '\n']).starts_with(['=', '+', '-', '@', '\t', '\r'])
}
