//! The text formats of `import` and `export`.

use std::path::Path;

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
    /// The format that a file's extension names, before any `.gz`. JSON if it names none.
    pub fn of(path: Option<&Path>) -> Self {
        let name =
            path.and_then(|path| if output::is_gzipped(path) { path.file_stem().map(Path::new) } else { Some(path) });
        match name.and_then(Path::extension).map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "csv" => Self::Csv,
            Some(extension) if extension == "tsv" || extension == "tab" => Self::Tsv,
            _ => Self::Json,
        }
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
