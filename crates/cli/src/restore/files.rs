//! Reads the two files of a dumped collection.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_query::{Builder, MAX_DOCUMENT_BYTES};

use crate::load::{Fault, Source};
use crate::{commands, ejson, input};

/// Options that tuned one of MongoDB's storage engines, and change no answer.
const STORAGE_OPTIONS: [&str; 7] = [
    "create",
    "flags",
    "autoIndexId",
    "usePowerOf2Sizes",
    "storageEngine",
    "indexOptionDefaults",
    "recordIdsReplicated",
];
/// An index's format version and old namespace belong to where it was, and not to what it is.
const LOCAL_INDEX_OPTIONS: [&str; 4] = ["v", "ns", "storageEngine", "dropDups"];

/// A collection's options and indexes.
#[derive(Default)]
pub struct Metadata {
    /// Its whole name, which old dumps lack.
    pub name: Option<String>,
    /// Whether it is a view or a time series, whose documents are not its own.
    pub is_derived: bool,
    /// The options for `create`.
    pub options: RawDocumentBuf,
    /// Its indexes but that on `_id`.
    pub indexes: Vec<RawDocumentBuf>,
}

impl Metadata {
    /// Leaves out what belonged to the place that the collection came from.
    pub fn new(options: &RawDocument, indexes: &[RawDocumentBuf]) -> Self {
        let options = keeping(options, |name| !STORAGE_OPTIONS.contains(&name));
        let indexes = indexes.iter().filter(|index| index_name(index) != "_id_");
        let indexes = indexes.map(|index| keeping(index, |name| !LOCAL_INDEX_OPTIONS.contains(&name))).collect();
        let is_derived = ["viewOn", "timeseries"].iter().any(|name| ebbdb_query::field(&options, name).is_some());
        Self { name: None, is_derived, options, indexes }
    }

    /// Reads a `.metadata.json` file. None if it says nothing.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let read = || {
            let mut text = String::new();
            input::open(Some(path), "")?.0.take(MAX_DOCUMENT_BYTES as u64).read_to_string(&mut text)?;
            let metadata = ejson::parse_document(if text.trim().is_empty() { "{}" } else { &text })?;
            let options = metadata.get_document("options").map(RawDocument::to_owned).unwrap_or_default();
            let indexes = metadata.get_array("indexes").into_iter().flat_map(commands::documents);
            let indexes = indexes.map(|index| Ok(index?.to_owned())).collect::<Result<Vec<_>>>()?;
            let name = metadata.get_str("collectionName").ok().map(str::to_owned);
            anyhow::Ok((!metadata.is_empty()).then(|| Self { name, ..Self::new(&options, &indexes) }))
        };
        read().with_context(|| format!("can't read {}", path.display()))
    }
}

/// The name in an index's definition.
pub fn index_name(index: &RawDocument) -> &str {
    index.get_str("name").unwrap_or("?")
}

/// A copy of the document with only the fields that are wanted.
pub fn keeping(document: &RawDocument, is_wanted: impl Fn(&str) -> bool) -> RawDocumentBuf {
    let mut kept = Builder::new();
    for (name, value) in ebbdb_query::fields(document).named().filter(|(name, _)| is_wanted(name)) {
        kept.append(name, value);
    }
    kept.finish()
}

/// The documents of a `.bson` file. Their places are offsets.
pub struct Documents {
    input: BufReader<Box<dyn Read + Send>>,
    offset: u64,
}

impl Documents {
    /// Starts at the first.
    pub fn new(input: Box<dyn Read + Send>) -> Self {
        Self { input: BufReader::with_capacity(256 << 10, input), offset: 0 }
    }

    fn read(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(false);
        }
        let mut fill = |bytes: &mut [u8]| match self.input.read_exact(bytes) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => anyhow::bail!("the file is cut short"),
            other => anyhow::Ok(other?),
        };
        let mut prefix = [0; 4];
        fill(&mut prefix)?;
        let length = u32::from_le_bytes(prefix) as usize;
        ensure!((5..=MAX_DOCUMENT_BYTES).contains(&length), "the file is damaged: no document has {length} bytes");
        out.extend(prefix);
        out.resize(length, 0);
        fill(&mut out[4..]).map(|()| true)
    }
}

impl Source for Documents {
    fn next(&mut self, out: &mut Vec<u8>) -> Result<Option<u64>, Fault> {
        let offset = self.offset;
        let found = self.read(out).map_err(|error| Fault::fatal(offset, error))?;
        self.offset += out.len() as u64;
        Ok(found.then_some(offset))
    }
}
