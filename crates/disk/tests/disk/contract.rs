//! What every disk does alike.

use std::assert_matches;
use std::collections::BTreeMap;

use ebbdb_disk::{Access, Disk, Error, MemoryDisk, RealDisk, SimDisk};

use crate::{bytes_of, read};

fn on_each_disk(test: impl Fn(&dyn Disk)) {
    let folder = tempfile::tempdir().unwrap();
    test(&RealDisk::open(folder.path()).unwrap());
    test(&MemoryDisk::new());
    test(&SimDisk::new(1));
}

#[test]
fn random_operations_agree_with_a_model() {
    on_each_disk(|disk| {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut model = BTreeMap::<&str, Vec<u8>>::new();
        for _ in 0..1500 {
            let [name, other] = [(); 2].map(|()| ["a", "b", "c"][rng.usize(..3)]);
            // Some files outgrow the heap and move to mapped memory.
            let reach = if rng.u8(..20) == 0 { 700_000 } else { 3000 };
            let offset = rng.usize(..reach);
            match (rng.u8(..12), model.get_mut(name)) {
                (0, _) => {
                    disk.create(name).unwrap();
                    model.insert(name, Vec::new());
                }
                (_, None) => {
                    assert_matches!(disk.open(name, Access::Write), Err(Error::Missing { .. }));
                    assert_matches!(disk.remove(name), Err(Error::Missing { .. }));
                    assert_matches!(disk.rename(name, other), Err(Error::Missing { .. }));
                }
                (1, _) => {
                    disk.remove(name).unwrap();
                    model.remove(name);
                }
                (2, _) => {
                    disk.rename(name, other).unwrap();
                    let bytes = model.remove(name).unwrap();
                    model.insert(other, bytes);
                }
                (3, Some(bytes)) => {
                    disk.open(name, Access::Write).unwrap().allocate(offset as u64).unwrap();
                    bytes.resize(bytes.len().max(offset), 0);
                }
                (_, Some(bytes)) => {
                    let new = vec![rng.u8(1..); rng.usize(1..2000)];
                    let file = disk.open(name, Access::Write).unwrap();
                    file.write_at(offset as u64, &new).unwrap();
                    bytes.resize(bytes.len().max(offset + new.len()), 0);
                    bytes[offset..][..new.len()].copy_from_slice(&new);
                    assert!(file.map().unwrap().get(0, bytes.len()) == Some(bytes));
                }
            }
            assert_eq!(disk.list().unwrap(), Vec::from_iter(model.keys().copied()));
            assert!(model.get(name).is_none_or(|bytes| read(disk, name) == *bytes));
        }
    });
}

#[test]
fn a_map_sees_later_writes_and_outlives_its_file() {
    on_each_disk(|disk| {
        for size in [4096, 4 << 20] {
            let file = disk.create("a").unwrap();
            file.allocate(size).unwrap();
            let map = file.map().unwrap();
            file.write_at(size - 3, b"end").unwrap();
            drop(file);
            disk.create("a").unwrap().write_at(size - 3, b"new").unwrap();
            disk.remove("a").unwrap();
            disk.sync().unwrap();
            assert_eq!(map.size(), size);
            assert_eq!(map.get(size - 4, 4), Some(&b"\0end"[..]));
        }
    });
}

#[test]
fn reading_out_of_bounds_is_refused() {
    on_each_disk(|disk| {
        let file = disk.create("a").unwrap();
        assert_eq!(file.map().unwrap().get(0, 0), Some(&[][..]));
        assert_eq!(file.map().unwrap().get(0, 1), None);
        file.write_at(0, b"four").unwrap();
        let map = file.map().unwrap();
        for offset in [3, 4, 5, 1 << 40, u64::MAX - 1, u64::MAX] {
            assert_eq!(map.get(offset, 2), None);
            map.prefetch(offset, usize::MAX);
            assert_matches!(file.read_at(offset, &mut [0; 2]), Err(Error::Corrupt { offset: at, .. }) if at == offset);
        }
    });
}

#[test]
fn a_file_opened_for_reading_cannot_be_changed() {
    on_each_disk(|disk| {
        disk.create("a").unwrap().write_at(0, b"old").unwrap();
        let file = disk.open("a", Access::Read).unwrap();
        assert_matches!(file.write_at(0, b"new"), Err(Error::Io { .. }));
        assert_matches!(file.allocate(1 << 20), Err(Error::Io { .. }));
        assert_eq!(bytes_of(&*file), b"old");
    });
}

#[test]
fn only_readers_share_the_lock() {
    on_each_disk(|disk| {
        for first in [Access::Read, Access::Write] {
            for second in [Access::Read, Access::Write] {
                let _held = disk.lock(first).unwrap();
                match (first, second) {
                    (Access::Read, Access::Read) => drop(disk.lock(second).unwrap()),
                    _ => assert_matches!(disk.lock(second), Err(Error::Locked { .. })),
                }
                assert_matches!(disk.lock(Access::Write), Err(Error::Locked { .. }));
            }
        }
        assert_eq!(disk.list().unwrap(), [""; 0]);
    });
}

#[test]
fn a_mapped_file_in_memory_refuses_to_grow() {
    for disk in [&MemoryDisk::new() as &dyn Disk, &SimDisk::new(1)] {
        let file = disk.create("a").unwrap();
        let map = file.map().unwrap();
        assert_matches!(file.write_at(0, b"x"), Err(Error::Io { .. }));
        drop(map);
        file.write_at(0, b"x").unwrap();
    }
}

#[test]
fn random_numbers_differ() {
    on_each_disk(|disk| assert_ne!(disk.random(), disk.random()));
}
