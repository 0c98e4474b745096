//! The folder that `mongodump` writes: `DB/COLLECTION.bson` with the documents end to end, and beside it
//! `DB/COLLECTION.metadata.json` with the options and indexes. Either may have `.gz` added.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::commands::Namespace;

/// How the name of a collection's documents ends.
pub const DOCUMENTS: &str = ".bson";
/// How the name of a collection's metadata ends.
pub const METADATA: &str = ".metadata.json";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// The longest stem that leaves room for `.metadata.json.gz`.
const MAX_STEM: usize = 238;
/// A longer one is cut to this, and filled up with `%24` and something unique. The metadata has the whole name.
const CUT_STEM: usize = 208;

/// The file name for a collection, without its ending. `number` is different for each collection.
pub fn stem(collection: &str, number: usize) -> String {
    let escaped = utf8_percent_encode(collection, ESCAPED).to_string();
    if escaped.len() <= MAX_STEM {
        return escaped;
    }
    let cut = escaped[CUT_STEM - 2..CUT_STEM].find('%').map_or(CUT_STEM, |at| CUT_STEM - 2 + at);
    format!("{:_<CUT_STEM$}%24{number:027}", &escaped[..cut])
}

/// Whether a name that [`find`] gave was cut short.
pub fn is_cut(collection: &str) -> bool {
    collection.rfind('$').is_some_and(|at| collection.len() - at == MAX_STEM - CUT_STEM - 2)
}

/// The files of one collection.
#[derive(Default)]
pub struct Files {
    /// Its documents. A view has none.
    pub documents: Option<PathBuf>,
    /// Its options and indexes.
    pub metadata: Option<PathBuf>,
}

/// The collections in a dump's folder, in the folder of one of its databases, or in one `.bson` file.
pub fn find(input: &Path) -> Result<BTreeMap<Namespace, Files>> {
    let input = input.canonicalize().with_context(|| format!("can't read {}", input.display()))?;
    let mut found = BTreeMap::new();
    if let Some(folder) = input.parent().filter(|_| input.is_file()) {
        let (wanted, _) = collection_of(&input).context(
            "a dump is a folder or a .bson file; for an archive, run mongodump again without --archive, \
             and for JSON or CSV use `ebbdb import`",
        )?;
        add_database(folder, &mut found)?;
        found.retain(|namespace, _| namespace.collection == wanted);
        return Ok(found);
    }
    for path in entries(&input)?.iter().filter(|path| path.is_dir()) {
        add_database(path, &mut found)?;
    }
    if found.is_empty() {
        add_database(&input, &mut found)?;
    }
    ensure!(!found.is_empty(), "{} holds no dumped collection", input.display());
    Ok(found)
}

fn add_database(folder: &Path, found: &mut BTreeMap<Namespace, Files>) -> Result<()> {
    let db = folder.file_name().unwrap_or_default().to_string_lossy();
    for path in entries(folder)? {
        let Some((collection, is_metadata)) = collection_of(&path) else { continue };
        let files = found.entry(Namespace { db: db.to_string(), collection }).or_default();
        let slot = if is_metadata { &mut files.metadata } else { &mut files.documents };
        ensure!(slot.is_none(), "{} is there both plain and gzipped; remove the one that is stale", path.display());
        *slot = Some(path);
    }
    Ok(())
}

/// The collection that a file belongs to, and whether the file is its metadata.
fn collection_of(path: &Path) -> Option<(String, bool)> {
    let name = path.file_name()?.to_str()?;
    let name = name.strip_suffix(".gz").unwrap_or(name);
    // macOS leaves a `._` file beside each one that it copies to a foreign disk.
    let stem = name.strip_suffix(DOCUMENTS).or(name.strip_suffix(METADATA)).filter(|stem| !stem.starts_with("._"))?;
    Some((percent_decode_str(&stem.replace('+', " ")).decode_utf8_lossy().into_owned(), name.ends_with(METADATA)))
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    paths.with_context(|| format!("can't read {}", folder.display()))
}
