//! One file of the log.
//!
//! ```text
//! preamble | database id | number | first position | file size | checksum (u32) | frames | zeros
//! ```
//!
//! The four middle fields are `u64`. The whole file is allocated when it is made, so an append never needs space.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ebbdb_disk::{Access, Disk, Error, File, Map, Result};
use ebbdb_pager::format::{PREAMBLE_BYTES, corrupt, preamble, seal, unseal};
use ebbdb_pager::{FileKind, Registry};

use crate::frame::{Header, body_checksum};
use crate::{FRAME_HEADER_BYTES, Frame, Position};

/// Segments are named `NUMBER.log`. Each one's successor has the next number.
pub const SEGMENT_FILES: FileKind = FileKind("log");

/// The name of a segment until its header is synced.
pub const NEW_SEGMENT_FILE: &str = "log.new";

/// The bytes of a segment that commits cannot use: its header, and room for its seal.
pub const SEGMENT_OVERHEAD_BYTES: u64 = HEADER_BYTES + FRAME_HEADER_BYTES as u64;

pub(crate) const HEADER_BYTES: u64 = PREAMBLE_BYTES as u64 + 4 * 8 + 4;
const MAGIC: &[u8; 8] = b"ebbdbLOG";

/// A mapped file of the log.
#[derive(Debug)]
pub struct Segment {
    database_id: u64,
    number: u64,
    start: Position,
    path: PathBuf,
    map: Map,
}

impl Segment {
    /// The number in the file's name.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The position of the first frame.
    #[inline]
    pub fn start(&self) -> Position {
        self.start
    }

    /// The file's length.
    pub fn size(&self) -> u64 {
        self.map.size()
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The position of the file's end.
    pub fn end(&self) -> Position {
        self.start + self.size().saturating_sub(HEADER_BYTES)
    }

    /// The last position at which a commit may end.
    pub(crate) fn limit(&self) -> Position {
        self.start + self.size() - SEGMENT_OVERHEAD_BYTES
    }

    /// Where `position` lies in the file.
    #[inline]
    pub fn offset(&self, position: Position) -> u64 {
        position.wrapping_sub(self.start).wrapping_add(HEADER_BYTES)
    }

    pub(crate) fn place(&self, position: Position) -> u64 {
        position ^ self.database_id
    }

    /// Bytes of the log, unchecked: what they hold must have a checksum of its own.
    #[inline]
    pub fn bytes(&self, position: Position, len: usize) -> Option<&[u8]> {
        self.map.get(self.offset(position), len)
    }

    /// Hints that these bytes are about to be read.
    #[inline]
    pub fn prefetch(&self, position: Position, len: usize) {
        self.map.prefetch(self.offset(position), len);
    }

    pub(crate) fn header_at(&self, position: Position) -> Option<(Header, u32)> {
        Header::decode(self.bytes(position, FRAME_HEADER_BYTES)?, self.place(position))
    }

    pub(crate) fn frame_after(&self, header: &Header, position: Position) -> Option<Frame<'_>> {
        let body = self.bytes(position + FRAME_HEADER_BYTES as u64, header.body_len as usize)?;
        (body_checksum(body) == header.body_checksum).then_some(Frame { position, body })
    }

    /// The frame that is known to start at `position`. A seal has an empty body.
    pub fn frame(&self, position: Position) -> Result<Frame<'_>> {
        let frame = self.header_at(position).and_then(|(header, _)| self.frame_after(&header, position));
        frame.ok_or_else(|| self.corrupt(position, "a frame fails its checksum"))
    }

    /// The positions from `from` on at which a whole frame header lies, whatever lies between them.
    pub fn find_frames(&self, from: Position) -> impl Iterator<Item = Position> {
        let rest = self.bytes(from, self.size().saturating_sub(self.offset(from)) as usize).unwrap_or_default();
        memchr::memmem::find_iter(rest, &crate::frame::MAGIC)
            .map(move |found| from + found as u64)
            .filter(|&position| self.header_at(position).is_some())
    }

    /// Whether a later frame says that the one at `position` had been synced.
    pub(crate) fn shows_synced(&self, position: Position) -> bool {
        self.find_frames(position.saturating_add(1)).any(|later| {
            self.header_at(later).is_some_and(|(header, _)| later.saturating_sub(header.unsynced.into()) > position)
        })
    }

    /// The error for damage at `position`.
    pub fn corrupt(&self, position: Position, what: impl Into<String>) -> Error {
        corrupt(&self.path, self.offset(position), what)
    }
}

/// The database id, the number, the first position and the file size.
fn read_header(file: &dyn File, path: &Path) -> Result<[u64; 4]> {
    let mut header = [0; HEADER_BYTES as usize];
    file.read_at(0, &mut header)?;
    let mut reader = unseal(MAGIC, 0, &header, path, 0)?;
    Ok([(); 4].map(|()| reader.u64().unwrap_or(0)))
}

/// Creates and opens the segments of one database.
#[derive(Debug)]
pub struct Segments {
    disk: Arc<dyn Disk>,
    database_id: u64,
    files: Registry<Segment>,
}

impl Segments {
    /// The segments on `disk` of the database that has this id.
    pub fn new(disk: Arc<dyn Disk>, database_id: u64) -> Self {
        Self { disk, database_id, files: Registry::new(SEGMENT_FILES) }
    }

    /// The segments that are mapped.
    pub fn files(&self) -> &Registry<Segment> {
        &self.files
    }

    /// Whether `name` is a segment that is not open, or was left half made.
    pub fn is_stray(&self, name: &str) -> bool {
        name == NEW_SEGMENT_FILE || self.files.is_stray(name)
    }

    /// Maps a segment, or finds it mapped already.
    pub fn open(&self, number: u64) -> Result<Arc<Segment>> {
        match self.files.get(number) {
            Some(open) => Ok(open),
            None => Ok(self.files.add(number, self.read(number)?)),
        }
    }

    pub(crate) fn read(&self, number: u64) -> Result<Segment> {
        let (file, path) = (self.file(number, Access::Read)?, self.path(number));
        let [database_id, own_number, start, size] = read_header(&*file, &path)?;
        if (database_id, own_number) != (self.database_id, number) || start.checked_add(size).is_none() {
            return Err(corrupt(&path, 0, "the segment belongs to another database, or has another number"));
        }
        let actual = file.size()?;
        if actual != size || size < SEGMENT_OVERHEAD_BYTES {
            return Err(corrupt(&path, actual, format!("the file should hold {size} bytes")));
        }
        Ok(Segment { database_id, number, start, path, map: file.map()? })
    }

    /// Maps a segment whose header or length is damaged, taking its frames to begin at `start`. It is only for reading.
    pub fn open_unchecked(&self, number: u64, start: Position) -> Result<Segment> {
        let (map, path) = (self.file(number, Access::Read)?.map()?, self.path(number));
        start.checked_add(map.size()).ok_or_else(|| corrupt(&path, 0, "no segment starts this late"))?;
        Ok(Segment { database_id: self.database_id, number, start, path, map })
    }

    /// The database that a segment says it belongs to, if its header can be read.
    pub fn database_id_in(disk: &dyn Disk, number: u64) -> Option<u64> {
        let file = disk.open(&SEGMENT_FILES.name(number), Access::Read).ok()?;
        read_header(&*file, disk.path()).ok().map(|[database_id, ..]| database_id)
    }

    /// Whether the file that has the name of segment `number` begins as a segment does.
    pub fn starts_like_one(disk: &dyn Disk, number: u64) -> Result<bool> {
        let mut magic = [0; MAGIC.len()];
        match disk.open(&SEGMENT_FILES.name(number), Access::Read)?.read_at(0, &mut magic) {
            Err(Error::Corrupt { .. }) => Ok(false),
            outcome => outcome.map(|()| magic == *MAGIC),
        }
    }

    pub(crate) fn file(&self, number: u64, access: Access) -> Result<Box<dyn File>> {
        self.disk.open(&SEGMENT_FILES.name(number), access)
    }

    fn path(&self, number: u64) -> PathBuf {
        self.disk.path().join(SEGMENT_FILES.name(number))
    }

    /// Makes a segment, whole and durably named, or leaves none that the log leads to.
    pub(crate) fn create(&self, number: u64, start: Position, size: u64) -> Result<(Arc<Segment>, Box<dyn File>)> {
        let mut header = preamble(MAGIC);
        header.extend([self.database_id, number, start, size].map(u64::to_le_bytes).as_flattened());
        seal(0, &mut header);
        let file = self.disk.create(NEW_SEGMENT_FILE)?;
        if let Err(error) = file.allocate(size).and_then(|()| file.write_at(0, &header)) {
            // A failed allocation may keep what it got, which is all the free space.
            let _ = self.disk.remove(NEW_SEGMENT_FILE);
            return Err(error);
        }
        file.sync()?;
        self.disk.rename(NEW_SEGMENT_FILE, &SEGMENT_FILES.name(number))?;
        self.disk.sync()?;
        let segment =
            Segment { database_id: self.database_id, number, start, path: self.path(number), map: file.map()? };
        Ok((self.files.add(number, segment), file))
    }
}
