//! The three disks, through their public interface.

#![expect(clippy::unwrap_used, reason = "the helpers of tests may fail by panicking too")]

mod contract;
mod real;
mod sim;

use ebbdb_disk::{Access, Disk, File};

fn bytes_of(file: &dyn File) -> Vec<u8> {
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(0, &mut bytes).unwrap();
    bytes
}

fn read(disk: &dyn Disk, name: &str) -> Vec<u8> {
    bytes_of(&*disk.open(name, Access::Read).unwrap())
}
