//! Opening: find the last checkpoint, replay the log after it, and make safe all that was found.

use std::sync::Arc;

use ebbdb_disk::{Access, Disk};
use ebbdb_pager::{META_FILE, MetaFile, PAGE_FILES};
use ebbdb_query::{FieldSet, Kind};
use ebbdb_ttl::{Horizon, Millis};
use ebbdb_wal::{Frame, Log, NEW_SEGMENT_FILE, Replay, SEGMENT_FILES, Segment, Segments};
use parking_lot::Mutex;

use crate::document::{Packed, as_document, id_of};
use crate::manifest::Manifest;
use crate::record::{COMMIT_HEADER_BYTES, Purpose, Record, Records, Subject};
use crate::shared::{Core, Files, Front, Shared, Writable};
use crate::upkeep::{Checkpointer, RESERVE_FILES, Reserve};
use crate::usage::Usage;
use crate::version::Version;
use crate::write::{Draft, KeyChanges, New, Old};
use crate::{Cause, Collection, Error, Options, Result, Written};

/// Replay seals its draft this often, so that its runs are as a commit would have left them.
const SEAL_ENTRIES: u64 = 1 << 16;

/// The database as it is being rebuilt from a checkpoint and the log.
struct Recovered<'a> {
    files: &'a Files,
    draft: Draft,
    usage: Usage,
    horizon: Millis,
    overhead: Written,
    sealed_at_entries: u64,
    changes: KeyChanges,
    primary_key: Vec<u8>,
    old: Vec<u8>,
    new: Vec<u8>,
}

impl<'a> Recovered<'a> {
    fn new(files: &'a Files, version: Version, usage: Usage, horizon: Millis, overhead: Written) -> Self {
        let (changes, primary_key, old, new) = Default::default();
        let draft = Draft::for_replay(version.into());
        Self { files, draft, usage, horizon, overhead, sealed_at_entries: 0, changes, primary_key, old, new }
    }

    fn enter_segment(&mut self, segment: &Arc<Segment>) {
        self.usage.enter_segment(segment);
        self.draft.version_mut().enter_segment(segment);
    }

    /// Applies a commit. It never reads the clock: what expired was deleted by records.
    fn replay(&mut self, segment: &Segment, frame: Frame) -> Result<()> {
        let malformed = |position| segment.corrupt(position, "a record is malformed, or contradicts those before it");
        let mut records = Records::new(frame).ok_or_else(|| malformed(frame.position))?;
        while !records.is_done() {
            let start = records.position();
            let record = records.take().ok_or_else(|| malformed(start))?;
            match self.apply(record, start, records.position() - start) {
                Ok(true) => {}
                Ok(false) | Err(Error::Query(_)) => return Err(malformed(start).into()),
                Err(error) => return Err(error),
            }
        }
        self.horizon = records.horizon;
        self.overhead[Cause::Log] += COMMIT_HEADER_BYTES as u64;
        self.usage.commit(frame.end(), records.time, self.draft.effects.drain(..));
        if self.draft.backlog.entries - self.sealed_at_entries >= SEAL_ENTRIES {
            self.draft.seal();
            self.sealed_at_entries = self.draft.backlog.entries;
        }
        Ok(())
    }

    /// Applies a record, and says whether it fitted the database.
    fn apply(&mut self, record: Record, position: u64, record_bytes: u64) -> Result<bool> {
        match record {
            Record::Put { subject, purpose, address, stored } => {
                let dictionary = Packed::decode(stored, address.position).map_or(0, |packed| packed.dictionary());
                if dictionary != 0 && !self.draft.version.dictionaries.contains_key(&dictionary) {
                    let opened = self.files.dictionaries.open(dictionary)?;
                    Arc::make_mut(&mut self.draft.version_mut().dictionaries).insert(dictionary, opened);
                }
                let (version, collection) = (&self.draft.version, self.draft.collection(subject.collection)?);
                let is_indexed = &|name: &[u8]| collection.is_indexed(name);
                let len = version.unpack(Some(stored), address.position, is_indexed, &mut self.new)?;
                Collection::primary_key(id_of(as_document(&self.new)), subject.sequence, &mut self.primary_key);
                self.change(subject, Some(New { purpose, address, dictionary, len }), record_bytes)
            }
            Record::Delete { subject, id, .. } => {
                match id.kind() {
                    Kind::Undefined if !id.bytes().is_empty() => id.bytes().clone_into(&mut self.primary_key),
                    _ => Collection::primary_key(id, subject.sequence, &mut self.primary_key),
                }
                self.change(subject, None, record_bytes)
            }
            Record::Define(definition) => {
                self.overhead[Cause::Log] += record_bytes;
                let applied = self.draft.define(&definition, position, &self.files.pager).transpose()?;
                Ok(applied.is_some())
            }
        }
    }

    fn change(&mut self, subject: Subject, new: Option<New>, record_bytes: u64) -> Result<bool> {
        let (id, purpose, draft) = (subject.collection, new.map(|new| new.purpose), &mut self.draft);
        let document = new.map(|_| as_document(&self.new));
        let mut old = None;
        if purpose != Some(Purpose::Insert) {
            let Some(address) = draft.address(id, &self.primary_key, &mut self.old)? else { return Ok(false) };
            old = Some(match new {
                Some(New { purpose: Purpose::Move, len, .. }) => Old { address, document, len },
                _ => draft.old(id, None, address, Some(&FieldSet::default()), &mut self.old)?,
            });
        }
        draft.prepare(id, &self.primary_key, old, document, &mut self.changes)?;
        draft.apply(subject, &self.primary_key, (old, new), &self.changes, record_bytes);
        Ok(true)
    }
}

/// Opens the meta slots, or creates them in a folder that holds no database.
fn open_meta(disk: &dyn Disk, listing: &[String], access: Access) -> Result<(MetaFile, Written)> {
    let mut written = Written::default();
    if listing.iter().any(|name| name == META_FILE) {
        return Ok((MetaFile::open(disk, access)?, written));
    }
    written[Cause::Checkpoint] = MetaFile::CREATE_BYTES;
    Ok((MetaFile::create(disk)?, written))
}

/// The folder's names, less those of other programs' logs, which dates can make look like segments.
fn list(disk: &dyn Disk) -> Result<Vec<String>> {
    let mut listing = Vec::new();
    for name in disk.list()? {
        if SEGMENT_FILES.number(&name).map_or(Ok(true), |number| Segments::starts_like_one(disk, number))? {
            listing.push(name);
        }
    }
    Ok(listing)
}

/// Refuses a folder in which a database can be neither opened nor created, before anything is put in it.
fn check_folder(disk: &dyn Disk, options: &Options) -> Result<()> {
    let listing = disk.list()?;
    let is_data = |name: &String| SEGMENT_FILES.number(name).or(PAGE_FILES.number(name)).is_some();
    if listing.iter().any(|name| name == META_FILE) {
        Ok(())
    } else if list(disk)?.iter().any(is_data) {
        Err(Error::corrupt(disk.path().join(META_FILE), 0, "the file is missing, though the folder holds data"))
    } else if options.create && !options.read_only {
        match listing.iter().find(|name| *name == NEW_SEGMENT_FILE || RESERVE_FILES.contains(&name.as_str())) {
            Some(name) => {
                let path = disk.path().join(name);
                Err(Error::Format(format!("a new database would overwrite {}; choose an empty folder", path.display())))
            }
            None => Ok(()),
        }
    } else {
        Err(Error::Format(format!("{} holds no ebbdb database", disk.path().display())))
    }
}

pub(crate) fn open(disk: Arc<dyn Disk>, options: Options) -> Result<Shared> {
    check_folder(&*disk, &options)?;
    let access = if options.read_only { Access::Read } else { Access::Write };
    let folder_lock = disk.lock(access)?;
    let listing = list(&*disk)?;
    let (mut meta_file, mut overhead) = open_meta(&*disk, &listing, access)?;
    let meta = meta_file.meta();
    let files = Files::new(&disk, meta.database_id, &listing);
    let salt = (meta.generation + 1) as u32;

    let (mut state, mut page_files, mut log);
    if let Some(pointer) = meta.manifest {
        let (manifest, version) = Manifest::read(pointer, &files)?;
        page_files = version.page_files();
        page_files.insert(pointer.file.number, files.pager.open(pointer.file)?);
        overhead = manifest.overhead;
        overhead[Cause::Checkpoint] += pointer.file.size + MetaFile::WRITE_BYTES;
        let mut replay = Replay::new(&files.segments, version.end)?;
        state = Recovered::new(&files, version, manifest.usage, manifest.horizon, overhead);
        if !meta.closed {
            replay.run(&listing, &mut state, Recovered::enter_segment, Recovered::replay)?;
        }
        state.draft.seal();
        state.draft.version_mut().end = replay.end();
        log = None;
        if !options.read_only {
            // This marks the database as open, gives this open its own salt, and repairs a torn or unsynced slot.
            meta_file.write(meta.manifest, false)?;
            state.overhead[Cause::Checkpoint] += MetaFile::WRITE_BYTES;
            log = Some(replay.into_log(salt)?);
        }
    } else {
        // Creation has not finished, so nothing was ever committed.
        state = Recovered::new(&files, Version::empty(), Usage::default(), Millis::MIN, overhead);
        (page_files, log) = Default::default();
        if !options.read_only {
            // Data without the meta file is damage, so its name comes first, also if a killed process made it.
            disk.sync()?;
            let new = log.insert(Log::create(&files.segments, options.tuning.min_segment_bytes, salt)?);
            state.enter_segment(new.segment());
            state.draft.version_mut().end = new.end();
        }
    }

    let Recovered { draft, usage, horizon, overhead, .. } = state;
    // Replay may have opened the files of new indexes, and another replay would need them again.
    let logged_files = files.pager.files().all();
    let writable = log.map(|log: Log| -> Result<Writable> {
        listing.iter().filter(|name| files.is_stray(name)).try_for_each(|name| match disk.remove(name) {
            Err(ebbdb_disk::Error::Missing { .. }) => Ok(()),
            outcome => outcome,
        })?;
        let (head, backlog, reserve) =
            (draft.version.clone(), draft.backlog, Reserve::open(&*disk, meta.manifest.map_or(0, |it| it.file.size))?);
        let (packers, pace, stored_since_sweep) = Default::default();
        // Replay leaves the merging of its runs to upkeep, so that an open is quick.
        let has_runs_to_merge = backlog.entries > 0;
        let core = Core {
            head,
            log,
            packers,
            buffers: None,
            backlog,
            pace,
            has_runs_to_merge,
            stored_since_sweep,
            reserve,
            logged_files,
        };
        Ok(Writable {
            building: Mutex::default(),
            merging: Mutex::default(),
            checkpointer: Checkpointer::new(meta_file, page_files).into(),
            group: core.log.group().clone(),
            core: core.into(),
            waiting: 0.into(),
            core_owner: Mutex::default(),
            alarms: Default::default(),
        })
    });
    let front = Front {
        version: draft.version.clone(),
        horizon: Horizon::new(horizon, options.expiry_paused),
        unreported: None,
        checked_since: options.clock.now(),
    };
    let shared = Shared {
        writable: writable.transpose()?,
        disk,
        options,
        database_id: meta.database_id,
        files,
        folder_lock: Some(folder_lock).into(),
        usage: usage.into(),
        holds: Default::default(),
        front: front.into(),
        published: Default::default(),
        overhead: overhead.into(),
        failure: Default::default(),
        closed: false.into(),
        user_writes: 0.into(),
        commits: 0.into(),
        expired_documents: 0.into(),
        sweeps: 0.into(),
    };
    if let Some(writable) = &shared.writable {
        shared.book_log(&mut writable.lock_even_if_stopped().log);
        if meta.manifest.is_none() {
            shared.checkpoint()?;
        }
    }
    Ok(shared)
}
