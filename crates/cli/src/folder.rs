//! The three ways in which a command opens a database folder.

use std::path::Path;

use anyhow::Result;
use ebbdb::{Client, OpenOptions};

/// Opens an existing database without changing a byte of it.
pub fn read(dir: &Path) -> Result<Client> {
    Ok(OpenOptions::new().create(false).read_only(true).open(dir)?)
}

/// Opens an existing database for writing.
pub fn write(dir: &Path) -> Result<Client> {
    Ok(OpenOptions::new().create(false).open(dir)?)
}

/// Opens a database for writing, creating it if need be.
pub fn create(dir: &Path) -> Result<Client> {
    Ok(ebbdb::open(dir)?)
}

/// The bytes in the folder's files.
pub fn size(dir: &Path) -> Result<u64> {
    std::fs::read_dir(dir)?.map(|entry| Ok(entry?.metadata()?.len())).sum()
}
