//! The documents of a run: seeded ones, which may be filled out from a file.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bson::{Document, RawDocumentBuf};
pub use ebbdb_samples::{
    ORDERS_PER_CUSTOMER, REFERENCE_BYTES, START_MILLIS, SWEEP_MILLIS, Shape, Stream, rng, session,
};

/// The shape that the command line names.
pub fn shape(name: &str) -> Result<Shape> {
    Ok(match name {
        "orders" => Shape::Orders,
        "wide" => Shape::wide(),
        path => from_file(path).with_context(|| format!("cannot use the JSON Lines file {path}"))?,
    })
}

/// The shape's name in results, which leaves out a file's folder.
pub fn shape_label(name: &str) -> String {
    Path::new(name).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn from_file(path: &str) -> Result<Shape> {
    let parse = |line: &str| -> Result<RawDocumentBuf> {
        let mut sample = Document::try_from(serde_json::from_str::<serde_json::Map<_, _>>(line)?)?;
        for ours in ["_id", "customerId", "orderRef", "status", "createdAt", "total"] {
            sample.remove(ours);
        }
        Ok(sample.try_into()?)
    };
    let text = fs::read_to_string(path)?;
    let lines = text.trim_prefix('\u{feff}').lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let samples = lines.map(|(line, number)| parse(line).with_context(|| format!("line {number} is no document")));
    let samples: Vec<_> = samples.collect::<Result<_>>()?;
    ensure!(!samples.is_empty(), "it holds no documents");
    Ok(Shape::Samples(samples))
}
