//! The meta slots: the root from which everything else is found.
//!
//! ```text
//! the file:  slot | zeros up to 4096 | slot | zeros up to 8192
//! a slot:    preamble | database id (u64) | generation (u64) | closed (u8) |
//!            manifest's file number (u64, 0 for none) | its size (u64) | two page pointers | checksum (u32)
//! ```
//!
//! Both slots get the same bytes, one after the other, each with a sync of its own. A crash can tear only the one
//! being written, and damage to either leaves the other, which names files that still exist.

use std::path::PathBuf;

use ebbdb_disk::{Access, Disk, Error, File, Result};

use crate::format::{PREAMBLE_BYTES, Reader, corrupt, preamble, seal, unseal};
use crate::{FileRef, PagePointer};

/// The name of the file that holds the slots. A folder that has one is a database.
pub const META_FILE: &str = "meta";

const NEW_META_FILE: &str = "meta.new";
const MAGIC: &[u8; 8] = b"ebbdbMET";
const SLOT_OFFSETS: [u64; 2] = [0, 4096];
const FILE_BYTES: usize = 8192;
const SLOT_BYTES: usize = PREAMBLE_BYTES + 8 + 8 + 1 + 16 + 2 * 16 + 4;

/// Where a checkpoint's manifest is. It is stored twice, since nothing can be found without it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ManifestPointer {
    /// The file that holds both copies.
    pub file: FileRef,
    /// The copies.
    pub copies: [PagePointer; 2],
}

/// What a meta slot says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Meta {
    /// Chosen at random at creation, so that another database's log never passes for this one's.
    pub database_id: u64,
    /// Grows with each write of the slots.
    pub generation: u64,
    /// The database was closed cleanly: the log holds nothing after the checkpoint.
    pub closed: bool,
    /// The last checkpoint, or `None` while the database is being created.
    pub manifest: Option<ManifestPointer>,
}

impl Meta {
    fn encode(&self) -> Vec<u8> {
        let manifest = self.manifest.unwrap_or_default();
        let mut slot = preamble(MAGIC);
        slot.extend(self.database_id.to_le_bytes());
        slot.extend(self.generation.to_le_bytes());
        slot.push(self.closed.into());
        slot.extend(manifest.file.number.to_le_bytes());
        slot.extend(manifest.file.size.to_le_bytes());
        manifest.copies.iter().for_each(|copy| copy.encode(&mut slot));
        seal(0, &mut slot);
        debug_assert_eq!(slot.len(), SLOT_BYTES);
        slot
    }

    fn decode(mut reader: Reader) -> Option<Self> {
        let (database_id, generation, closed) = (reader.u64()?, reader.u64()?, reader.u8()? != 0);
        let file = FileRef { number: reader.u64()?, size: reader.u64()? };
        let copies = [PagePointer::decode(&mut reader)?, PagePointer::decode(&mut reader)?];
        let manifest = (file.number != 0).then_some(ManifestPointer { file, copies });
        (generation < 1 << 62).then_some(Self { database_id, generation, closed, manifest })
    }
}

/// The file of the two slots.
#[derive(Debug)]
pub struct MetaFile {
    file: Box<dyn File>,
    meta: Meta,
    /// The slot to write first: never the only good copy of `meta`.
    first_slot: usize,
    damage: Option<Error>,
}

impl MetaFile {
    /// The bytes that [`create`](Self::create) writes.
    pub const CREATE_BYTES: u64 = FILE_BYTES as u64;

    /// The bytes that [`write`](Self::write) writes.
    pub const WRITE_BYTES: u64 = 2 * SLOT_BYTES as u64;

    /// Creates the file, with no manifest. It gets its name only once it is whole, and the caller syncs the folder.
    pub fn create(disk: &dyn Disk) -> Result<Self> {
        let meta = Meta { database_id: disk.random(), generation: 0, closed: false, manifest: None };
        let mut content = vec![0; FILE_BYTES];
        for offset in SLOT_OFFSETS {
            content[offset as usize..][..SLOT_BYTES].copy_from_slice(&meta.encode());
        }
        let file = disk.create(NEW_META_FILE)?;
        file.write_at(0, &content)?;
        file.sync()?;
        disk.rename(NEW_META_FILE, META_FILE)?;
        Ok(Self { file, meta, first_slot: 0, damage: None })
    }

    /// Reads both slots, and takes the newest that is whole.
    pub fn open(disk: &dyn Disk, access: Access) -> Result<Self> {
        let file = disk.open(META_FILE, access)?;
        let path: PathBuf = disk.path().join(META_FILE);
        let slots = SLOT_OFFSETS.map(|offset| {
            let mut slot = [0; SLOT_BYTES];
            file.read_at(offset, &mut slot)?;
            Meta::decode(unseal(MAGIC, 0, &slot, &path, offset)?)
                .ok_or_else(|| corrupt(&path, offset, "a slot is malformed"))
        });
        let (meta, first_slot, damage) = match slots {
            [Ok(first), Ok(second)] if first.generation > second.generation => (first, 1, None),
            [Ok(_), Ok(second)] => (second, 0, None),
            [Ok(first), Err(damage @ Error::Corrupt { .. })] => (first, 1, Some(damage)),
            [Err(damage @ Error::Corrupt { .. }), Ok(second)] => (second, 0, Some(damage)),
            [Err(Error::Corrupt { .. }) | Ok(_), Err(error)] | [Err(error), _] => return Err(error),
        };
        if access == Access::Write {
            // A killed writer may have left one slot unsynced, and a power cut would then tear both at once.
            file.sync()?;
        }
        Ok(Self { file, meta, first_slot, damage })
    }

    /// What the slots say.
    pub fn meta(&self) -> Meta {
        self.meta
    }

    /// What was wrong with the slot that was passed over, if one was. A crash can leave one so.
    pub fn damage(&self) -> Option<&Error> {
        self.damage.as_ref()
    }

    /// Makes `manifest` the last checkpoint. After an error, either the old or the new one may be.
    pub fn write(&mut self, manifest: Option<ManifestPointer>, closed: bool) -> Result<()> {
        self.meta = Meta { generation: self.meta.generation + 1, closed, manifest, ..self.meta };
        for slot in [self.first_slot, 1 - self.first_slot] {
            // Should this fail, the slot is the suspect one.
            self.first_slot = slot;
            self.file.write_at(SLOT_OFFSETS[slot], &self.meta.encode())?;
            self.file.sync()?;
        }
        self.damage = None;
        Ok(())
    }
}
