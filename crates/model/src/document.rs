//! The one shape of document that workloads write.

use std::fmt;

use bson::spec::BinarySubtype;
use bson::{Binary, DateTime, RawArrayBuf, RawDocumentBuf, cstr, rawdoc};
use ebbdb_ttl::Millis;

/// What a document holds. Its dates count from the clock's time when it is written.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Fields {
    /// Its `_id`.
    pub id: i32,
    /// Tells this write from all others. It is stored as eight hexadecimal digits, which can be found in a file.
    pub marker: u32,
    /// A number that may be missing.
    pub code: Option<i32>,
    /// An array, which is left out if it is empty.
    pub tags: Vec<i32>,
    /// What the partial indexes filter on.
    pub open: bool,
    /// One date, an array of them or, for none, a string.
    pub at: Vec<Millis>,
    /// A date that may be missing.
    pub until: Option<Millis>,
    /// Bytes that do not compress.
    pub noise: usize,
}

/// A document as it was written.
pub(crate) struct Document {
    /// With absolute dates.
    pub fields: Fields,
    pub bytes: RawDocumentBuf,
}

impl Document {
    pub fn new(fields: &Fields, now: Millis) -> Self {
        let at = fields.at.iter().map(|offset| now + offset).collect();
        let fields = Fields { at, until: fields.until.map(|offset| now + offset), ..fields.clone() };
        let mut bytes = rawdoc! { "_id": fields.id, "marker": format!("{:08x}", fields.marker), "open": fields.open };
        fields.code.inspect(|&code| bytes.append(cstr!("code"), code));
        if !fields.tags.is_empty() {
            bytes.append(cstr!("tags"), RawArrayBuf::from_iter(fields.tags.iter().copied()));
        }
        let dates = fields.at.iter().copied().map(DateTime::from_millis);
        match *fields.at {
            [] => bytes.append(cstr!("at"), "tomorrow"),
            [date] => bytes.append(cstr!("at"), DateTime::from_millis(date)),
            _ => bytes.append(cstr!("at"), RawArrayBuf::from_iter(dates)),
        }
        fields.until.inspect(|&date| bytes.append(cstr!("until"), DateTime::from_millis(date)));
        if fields.noise > 0 {
            let mut noise = vec![0; fields.noise];
            fastrand::Rng::with_seed(fields.marker.into()).fill(&mut noise);
            bytes.append(cstr!("noise"), Binary { subtype: BinarySubtype::Generic, bytes: noise });
        }
        // A long field that stays the same, so that updates become patches.
        if fields.id % 4 == 3 {
            let mut rng = fastrand::Rng::with_seed(fields.id as u64);
            bytes.append(cstr!("body"), String::from_iter((0..400).map(|_| rng.alphanumeric())));
        }
        Self { fields, bytes }
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&label(self.bytes.as_bytes()))
    }
}

/// A short name for a document in a message: its `_id` and its marker.
pub(crate) fn label(bytes: &[u8]) -> String {
    let fields = || {
        let document = bson::RawDocument::from_bytes(bytes).ok()?;
        let marker = u32::from_str_radix(document.get_str("marker").ok()?, 16).ok()?;
        Some(format!("{}#{marker}", document.get_i32("_id").ok()?))
    };
    fields().unwrap_or_else(|| format!("{bytes:02x?}"))
}
