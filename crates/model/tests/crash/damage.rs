//! A disk that lies: flipped bits, lost and misplaced writes, and stale bytes. None may give a wrong answer.

use std::sync::Arc;

use ebbdb_disk::{Access, Action as Io, Disk, Error as DiskError, Fault, Operation, RealDisk, SimDisk, Survival};
use ebbdb_model::IndexKind::Code;
use ebbdb_pager::format::checksum;
use ebbdb_pager::{FileRef, META_FILE, MetaFile, PAGE_FILES, PagePointer, Pager};
use ebbdb_store::{Durability, Error, Options, Result, Store};
use ebbdb_ttl::TestClock;

use crate::support::*;

const CARTS_WRITTEN: i32 = 16;

/// Leaves trees, a dictionary and a log to replay. The last commit stores nothing that is read.
fn fill(disk: &SimDisk) -> Store {
    let store = open(disk).unwrap();
    store.create_indexes(CARTS, &[Code.spec(None)]).unwrap();
    for id in 0..CARTS_WRITTEN {
        let mut cart = cart(id, 0);
        cart.append(bson::cstr!("note"), "some words that every cart has, and that compress well");
        insert(&store, &cart).unwrap();
        if id == 11 {
            store.checkpoint().unwrap();
        }
    }
    write(&store, |writer, _| writer.set_retention(None)).unwrap();
    store
}

fn is_damage(error: &Error) -> bool {
    matches!(error.disk(), Some(DiskError::Corrupt { .. }))
}

/// Reads everything, before and after copying it all, and says whether it met damage.
fn is_noticed(disk: &SimDisk, expected: &[bson::RawDocumentBuf], what: &str) -> bool {
    let read =
        |store: &Store| (0..2).try_for_each(|index| read_by(store, index).map(|it| assert!(it == expected, "{what}")));
    let outcomes: Vec<Result<()>> = match open(disk) {
        Ok(store) => vec![read(&store), store.compact(), read(&store)],
        Err(error) => vec![Err(error)],
    };
    let errors: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    assert!(errors.iter().all(is_damage), "{what}: {errors:?}");
    !errors.is_empty()
}

fn writes(trace: Vec<Operation>) -> impl Iterator<Item = (Operation, u64, usize)> {
    trace
        .into_iter()
        .filter_map(|it| if let Io::Write { offset, len } = it.action { Some((it, offset, len)) } else { None })
}

#[test]
fn a_flipped_bit_is_an_error_or_harmless_and_is_never_copied() {
    let disk = SimDisk::new(0);
    let store = fill(&disk);
    let (expected, mut noticed) = (read_by(&store, 0).unwrap(), 0);
    for name in disk.list().unwrap().into_iter().filter(|name| !name.starts_with("reserve")) {
        let map = disk.open(&name, Access::Read).unwrap().map().unwrap();
        let bytes = map.get(0, map.size() as usize).unwrap();
        for offset in (0..bytes.len()).filter(|&offset| bytes[offset] != 0).step_by(13) {
            let image = disk.crash_image(Survival::Nothing);
            image.flip_bit(&name, offset as u64, offset as u8 % 8).unwrap();
            noticed += u32::from(is_noticed(&image, &expected, &format!("{name} at {offset}")));
        }
    }
    assert!(noticed > 50, "{noticed}");
}

#[test]
fn a_page_is_checked_again_after_a_minute_even_with_no_background_thread() {
    let (disk, clock) = (SimDisk::new(0), TestClock::new(0));
    fill(&disk).close().unwrap();
    let store = open_with(&disk, Options { read_only: true, ..options(&clock) }).unwrap();
    read_by(&store, 0).unwrap();
    for name in disk.list().unwrap().into_iter().filter(|name| name.ends_with(".pages")) {
        let size = disk.open(&name, Access::Read).unwrap().size().unwrap();
        (0..size).for_each(|offset| disk.flip_bit(&name, offset, 0).unwrap());
    }
    clock.set(60_000);
    assert!(read_by(&store, 0).unwrap_err().to_string().contains("checksum"));
}

#[test]
fn what_is_stored_twice_survives_the_loss_of_any_block() {
    let disk = SimDisk::new(0);
    let store = fill(&disk);
    let expected = read_by(&store, 0).unwrap();
    let manifest = MetaFile::open(&disk, Access::Read).unwrap().meta().manifest.unwrap().file;
    let dictionary = disk.list().unwrap().into_iter().find(|name| name.ends_with(".dict")).unwrap();
    for name in [META_FILE.into(), PAGE_FILES.name(manifest.number), dictionary] {
        let size = disk.open(&name, Access::Read).unwrap().size().unwrap();
        for offset in (0..size).step_by(4096) {
            let (image, zeros) = (disk.crash_image(Survival::Nothing), vec![0; (size - offset).min(4096) as usize]);
            image.open(&name, Access::Write).unwrap().write_at(offset, &zeros).unwrap();
            assert!(!is_noticed(&image, &expected, &name), "{name} at {offset}");
        }
    }
}

#[test]
fn a_dictionary_that_rots_while_in_use_gives_no_wrong_answer() {
    let disk = SimDisk::new(0);
    let store = fill(&disk);
    let expected = read_by(&store, 0).unwrap();
    for name in disk.list().unwrap().into_iter().filter(|name| name.ends_with(".dict")) {
        (12..200).for_each(|offset| disk.flip_bit(&name, offset, 0).unwrap());
    }
    assert!(read_by(&store, 0).unwrap() == expected);
}

#[test]
fn a_lost_or_misplaced_write_is_an_error_or_harmless() {
    let disk = SimDisk::new(0);
    disk.start_trace();
    let store = fill(&disk);
    let (expected, mut noticed) = (read_by(&store, 0).unwrap(), 0);
    for (write, ..) in writes(disk.trace()) {
        for fault in [Fault::LostWrite, Fault::MisplacedWrite] {
            let disk = SimDisk::new(0);
            disk.inject(fault, write.number);
            let _store = fill(&disk);
            noticed += u32::from(is_noticed(&disk.power_cut(), &expected, &format!("{fault:?} {write}")));
        }
    }
    assert!(noticed > 30, "{noticed}");
}

/// Commits three carts, and damages the frame of one.
fn with_damaged_commit(durability: Durability, damaged: usize) -> SimDisk {
    let disk = SimDisk::new(0);
    let store = open_with(&disk, Options { durability, ..options(&TestClock::new(0)) }).unwrap();
    disk.start_trace();
    (0..3).for_each(|id| insert(&store, &cart(id, 0)).unwrap());
    let (_, offset, len) = writes(disk.trace()).nth(damaged).unwrap();
    let after = disk.power_cut_keeping(Survival::Everything);
    after.flip_bit("00000001.log", offset + len as u64 / 2, 0).unwrap();
    after
}

#[test]
fn damage_before_a_later_synced_commit_is_not_taken_for_the_end_of_the_log() {
    assert!(open(&with_damaged_commit(Durability::Synced, 1)).is_err_and(|error| is_damage(&error)));
    assert_eq!(ids(&open(&with_damaged_commit(Durability::Synced, 2)).unwrap()), [0, 1]);
}

#[test]
fn a_frame_from_an_earlier_life_never_joins_on() {
    let disk = with_damaged_commit(Durability::Deferred, 1);
    let store = open(&disk).unwrap();
    assert_eq!(ids(&store), [0]);
    // The very same commit again, so the whole frame of cart 2 lies just behind it.
    insert(&store, &cart(1, 0)).unwrap();
    assert_eq!(ids(&open(&disk.power_cut()).unwrap()), [0, 1]);
}

#[test]
fn a_torn_frame_is_not_made_whole_by_the_start_of_the_next() {
    let disk = SimDisk::new(0);
    let store = open(&disk).unwrap();
    insert(&store, &cart(0, 0)).unwrap();
    disk.start_trace();
    insert(&store, &cart(1, 0)).unwrap();
    let (_, offset, _) = writes(disk.trace()).last().unwrap();
    let name = disk.list().unwrap().into_iter().filter(|name| name.ends_with(".log")).max().unwrap();
    let disk = disk.power_cut();
    // Every frame starts with the same byte. This one has lost it, and the next leaves no more than it.
    let file = disk.open(&name, Access::Write).unwrap();
    file.write_at(offset, &[0]).and_then(|()| file.sync()).unwrap();
    let recovered = open(&disk).unwrap();
    assert_eq!(ids(&recovered), [0]);
    let disk = disk.power_cut_keeping(Survival::Nothing);
    disk.open(&name, Access::Write).unwrap().write_at(offset, &[0xeb]).unwrap();
    assert_eq!(ids(&open(&disk).unwrap()), [0]);
}

#[test]
#[cfg(unix)]
fn a_page_may_lie_past_4_gib() {
    let folder = tempfile::tempdir().unwrap();
    let (disk, offset, page) = (RealDisk::open(&folder).unwrap(), 5 << 30, b"far out");
    let file = disk.create(&PAGE_FILES.name(1)).unwrap();
    file.write_at(offset, page).unwrap();
    let mut stored = Vec::new();
    PagePointer { offset, len: page.len() as u32, checksum: checksum(offset, page) }.encode(&mut stored);
    let pointer = PagePointer::decode(&mut ebbdb_pager::format::Reader::new(&stored)).unwrap();
    let pages = Pager::new(Arc::new(disk), &[]).open(FileRef { number: 1, size: file.size().unwrap() }).unwrap();
    assert_eq!(pages.page(pointer).unwrap(), page);
}
