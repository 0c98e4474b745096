//! Files to read, with their progress shown.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use indicatif::ProgressBar;

use crate::{output, progress};

/// Opens `path`, through gzip if its name says so, or else standard input. Reading moves the bar.
pub fn open(path: Option<&Path>, label: impl ToString) -> Result<(Box<dyn Read + Send>, ProgressBar)> {
    let Some(path) = path else {
        let bar = progress::bytes(label, None);
        return Ok((Box::new(bar.wrap_read(io::stdin())), bar));
    };
    let file = File::open(path).with_context(|| format!("can't read {}", path.display()))?;
    let metadata = file.metadata()?;
    ensure!(!metadata.is_dir(), "{} is a folder; `ebbdb restore` reads the folder of a dump", path.display());
    let bar = progress::bytes(label, metadata.is_file().then_some(metadata.len()));
    let file = bar.wrap_read(file);
    Ok((if output::is_gzipped(path) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) }, bar))
}
