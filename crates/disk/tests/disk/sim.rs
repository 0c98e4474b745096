//! The simulated disk must be as harsh as it says, and no harsher.

use std::assert_matches;
use std::collections::BTreeSet;
use std::sync::Arc;

use ebbdb_disk::{Access, Disk, Error, Fault, File, Result, SimDisk, Survival};
use parking_lot::Mutex;

use crate::{bytes_of, read};

/// A disk with the durable file "a".
fn disk_with(seed: u64, bytes: &[u8]) -> (SimDisk, Box<dyn File>) {
    let disk = SimDisk::new(seed);
    let file = disk.create("a").unwrap();
    file.write_at(0, bytes).unwrap();
    file.sync().unwrap();
    disk.sync().unwrap();
    (disk, file)
}

fn outcomes<T: Ord>(disk: &SimDisk, look: impl Fn(&SimDisk) -> T) -> BTreeSet<T> {
    (0..2000).map(|_| look(&disk.crash_image(Survival::Random))).collect()
}

#[test]
fn a_cut_keeps_any_subset_of_sectors_and_tears_them_but_spares_their_neighbours() {
    let (disk, file) = disk_with(1, &[1; 2048]);
    file.write_at(500, &[2; 1000]).unwrap();
    let seen = outcomes(&disk, |after| {
        let bytes = read(after, "a");
        assert!(bytes.len() == 2048 && bytes[..500].iter().chain(&bytes[1500..]).all(|&byte| byte == 1));
        [500..512, 512..1024, 1024..1500].map(|sector| (bytes[sector.start], bytes[sector.end - 1]))
    });
    assert_eq!(seen.iter().filter(|sectors| sectors.iter().all(|(first, last)| first == last)).count(), 8);
    assert_eq!(BTreeSet::from_iter(seen.iter().map(|sectors| sectors[1])), [(1, 1), (1, 2), (2, 1), (2, 2)].into());
}

#[test]
fn size_and_contents_are_lost_separately() {
    let (disk, file) = disk_with(1, &[1]);
    file.write_at(1, &[2]).unwrap();
    assert_eq!(outcomes(&disk, |after| read(after, "a")), [vec![1], vec![1, 0], vec![1, 2]].into());
    assert_eq!(read(&disk.crash_image(Survival::Nothing), "a"), [1]);
    assert_eq!(read(&disk.crash_image(Survival::Everything), "a"), [1, 2]);
    file.sync().unwrap();
    file.allocate(3).unwrap();
    assert_eq!(outcomes(&disk, |after| read(after, "a")), [vec![1, 2], vec![1, 2, 0]].into());
}

#[test]
fn creations_renames_and_removals_are_lost_independently() {
    let (disk, _) = disk_with(1, b"");
    disk.create("gone").unwrap();
    disk.sync().unwrap();
    disk.create("new").unwrap().sync().unwrap();
    disk.rename("a", "b").unwrap();
    disk.remove("gone").unwrap();
    let seen = outcomes(&disk, |after| after.list().unwrap());
    assert_eq!(seen.len(), 8);
    assert!(seen.iter().all(|names| names.iter().filter(|name| name.len() == 1).count() == 1));
    disk.sync().unwrap();
    assert_eq!(outcomes(&disk, |after| after.list().unwrap().join(" ")), ["b new".to_owned()].into());
}

#[test]
fn a_kill_keeps_the_cache_and_the_risk() {
    let (disk, file) = disk_with(1, b"old");
    let _lock = disk.lock(Access::Write).unwrap();
    file.write_at(0, b"new").unwrap();
    let after = disk.kill();
    assert!(disk.is_halted() && file.write_at(0, b"bad").is_err() && file.sync().is_err() && disk.list().is_err());
    drop(after.lock(Access::Write).unwrap());
    assert_eq!(read(&after, "a"), b"new");
    assert_eq!(read(&after.crash_image(Survival::Nothing), "a"), b"old");
    after.open("a", Access::Write).unwrap().sync().unwrap();
    assert_eq!(read(&after.power_cut_keeping(Survival::Nothing), "a"), b"new");
}

#[test]
fn after_a_failed_sync_only_writing_again_helps() {
    let (disk, file) = disk_with(1, b"old");
    disk.inject(Fault::FailedSync, 0);
    file.write_at(0, b"new").unwrap();
    assert_matches!(file.sync(), Err(Error::Io { action: "sync", .. }));
    file.sync().unwrap();
    let disk = disk.kill();
    assert_eq!(read(&disk, "a"), b"new");
    assert_eq!(read(&disk.crash_image(Survival::Everything), "a"), b"old");
    let file = disk.open("a", Access::Write).unwrap();
    file.write_at(0, b"new").unwrap();
    file.sync().unwrap();
    assert_eq!(read(&disk.power_cut(), "a"), b"new");
}

#[test]
fn faults_strike_once_or_for_good() {
    for (fault, expected) in [
        (Fault::Fail, [true, false, true, true, true]),
        (Fault::FailedRead, [true, true, false, true, true]),
        (Fault::FailForGood, [true, false, false, false, true]),
        (Fault::Halt, [true, false, false, false, false]),
    ] {
        let (disk, file) = disk_with(1, b"x");
        disk.inject(fault, disk.counters().operations + 1);
        let read = || file.read_at(0, &mut [0]).is_ok();
        let [a, b, c, d] = [read(), disk.list().is_ok(), read(), read()];
        disk.heal();
        assert_eq!([a, b, c, d, read()], expected, "{fault:?}");
    }
}

#[test]
fn a_failed_write_leaves_a_prefix() {
    for (fault, lengths) in [(Fault::FailedWrite, 0..4), (Fault::ShortWrite, 0..3), (Fault::Halt, 0..1)] {
        let seen = BTreeSet::from_iter((0..100).map(|seed| {
            let (disk, file) = disk_with(seed, b"");
            disk.inject(fault, 0);
            let error = file.write_at(0, b"abc").unwrap_err();
            assert_eq!(matches!(error, Error::Full { .. }), fault == Fault::ShortWrite);
            read(&disk.kill(), "a")
        }));
        assert_eq!(seen, lengths.map(|len| b"abc"[..len].to_vec()).collect());
    }
}

#[test]
fn silent_faults_show_once_the_cache_is_gone() {
    let ones = |bytes: &[u8]| bytes.iter().map(|byte| byte.count_ones()).sum::<u32>();
    for seed in 0..20 {
        for (fault, here, elsewhere) in
            [(Fault::LostWrite, 0, 0), (Fault::MisplacedWrite, 0, 32), (Fault::GarbledWrite, 31, 0)]
        {
            let (disk, file) = disk_with(seed, &[0; 2048]);
            disk.inject(fault, 0);
            file.write_at(0, &[0xff; 4]).unwrap();
            file.sync().unwrap();
            assert_eq!(bytes_of(&*file)[..4], [0xff; 4]);
            let bytes = read(&disk.power_cut(), "a");
            assert_eq!((ones(&bytes[..4]), ones(&bytes[4..])), (here, elsewhere), "{fault:?}");
        }
    }
}

#[test]
fn a_flipped_bit_shows_at_once_and_stays() {
    let (disk, file) = disk_with(1, &[0, 0]);
    file.write_at(1, &[1]).unwrap();
    disk.flip_bit("a", 0, 7).unwrap();
    disk.flip_bit("a", 1, 1).unwrap();
    assert!(disk.flip_bit("a", 2, 0).is_err());
    assert_eq!(bytes_of(&*file), [128, 3]);
    assert_eq!(read(&disk.power_cut_keeping(Survival::Everything), "a"), [128, 3]);
}

#[test]
fn a_full_disk_takes_overwrites_and_resumes_when_space_is_freed() {
    let (disk, file) = disk_with(1, b"12345");
    disk.set_capacity(Some(8));
    let other = disk.create("b").unwrap();
    assert_matches!(other.write_at(0, b"abcde"), Err(Error::Full { .. }));
    assert_eq!(bytes_of(&*other), b"abc");
    assert_matches!(other.allocate(4), Err(Error::Full { .. }));
    assert_matches!(disk.create("c"), Err(Error::Full { .. }));
    assert_matches!(disk.crash_image(Survival::Everything).create("c"), Err(Error::Full { .. }));
    file.write_at(0, b"54321").unwrap();

    let map = file.map().unwrap();
    drop(file);
    disk.remove("a").unwrap();
    assert_eq!(disk.used_bytes(), 8);
    drop(map);
    other.allocate(8).unwrap();
    assert_eq!(disk.counters().bytes_written, 13);
}

fn replace_atomically(disk: &dyn Disk) -> Result<()> {
    let file = disk.create("a.new")?;
    file.write_at(0, b"new")?;
    file.sync()?;
    disk.rename("a.new", "a")?;
    disk.sync()
}

/// Whether "a" is whole after a cut at every operation, and new once the replacement has returned.
fn replacement_survives(disk: &SimDisk) -> bool {
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let recorder = seen.clone();
    disk.observe(move |disk, _| recorder.lock().extend(outcomes(disk, |after| read(after, "a"))));
    replace_atomically(disk).unwrap();
    let during = seen.lock().clone();
    during == [b"old".to_vec(), b"new".to_vec()].into()
        && outcomes(disk, |after| read(after, "a")) == [b"new".to_vec()].into()
}

#[test]
fn each_sync_of_an_atomic_replacement_is_needed() {
    let (disk, _) = disk_with(1, b"old");
    let setup = disk.sync_sites();
    assert!(replacement_survives(&disk));
    let sites = Vec::from_iter(disk.sync_sites().into_iter().filter(|site| !setup.contains(site)));
    assert_eq!(Vec::from_iter(sites.iter().map(|site| site.file())), [file!(); 2]);
    for site in sites {
        let (disk, _) = disk_with(1, b"old");
        disk.skip_syncs_from(site);
        assert!(!replacement_survives(&disk.power_cut()), "{site}");
    }
}

#[test]
fn a_seed_reproduces_a_run() {
    let run = |seed, images| {
        let (disk, file) = disk_with(seed, b"");
        for _ in 0..images {
            disk.crash_image(Survival::Random);
        }
        let random = disk.random();
        file.write_at(0, &[1; 5000]).unwrap();
        (random, outcomes(&disk, |after| (after.random(), read(after, "a"))))
    };
    assert!(run(1, 0) == run(1, 0) && run(1, 0) != run(2, 0));
    assert_eq!(run(1, 0).0, run(1, 3).0);
}

#[test]
fn the_trace_lists_operations() {
    let disk = SimDisk::new(1);
    disk.start_trace();
    replace_atomically(&disk).unwrap();
    let lines = Vec::from_iter(disk.trace().iter().map(ToString::to_string));
    assert_eq!(
        Vec::from_iter(lines.iter().filter_map(|line| line.split(", from ").next())),
        [
            "#0 create a.new",
            "#1 write a.new, 3 bytes at 0",
            "#2 sync a.new",
            "#3 rename a.new to a",
            "#4 sync the folder"
        ]
    );
    let counters = disk.counters();
    assert_eq!((counters.operations, counters.writes, counters.syncs, counters.faults), (5, 1, 2, 0));
}
