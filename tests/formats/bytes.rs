//! Reads and changes the files by DESIGN.md alone, with none of ebbdb's code.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// What the log holds after the last checkpoint.
#[derive(Default)]
pub struct Tail {
    /// The first byte of each record.
    pub kinds: BTreeSet<u8>,
    /// The variant of each definition.
    pub definitions: BTreeSet<u8>,
    /// The form of each document: 0 is plain, 1 is in parts, 2 is compressed alone, 3 with a dictionary, and 4 is a patch.
    pub forms: BTreeSet<u64>,
    pub seals: usize,
}

fn take<'a>(bytes: &mut &'a [u8], length: u64) -> &'a [u8] {
    bytes.split_off(..length as usize).unwrap()
}

fn varint(bytes: &mut &[u8]) -> u64 {
    let length = bytes.iter().position(|byte| *byte < 0x80).unwrap() + 1;
    take(bytes, length as u64).iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f))
}

fn counted<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let length = varint(bytes);
    take(bytes, length)
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte))
}

pub fn is_closed(folder: &Path) -> bool {
    fs::read(folder.join("meta")).unwrap()[28] == 1
}

pub fn tail(folder: &Path) -> Tail {
    let read = |number: u64, kind: &str| fs::read(folder.join(format!("{number:08}.{kind}"))).unwrap();
    let meta = fs::read(folder.join("meta")).unwrap();
    let manifest = read(little_endian(&meta[29..37]), "pages");
    let mut manifest = &manifest[u64::from_be_bytes(meta[45..53].try_into().unwrap()) as usize..];
    let (mut number, mut position) = (varint(&mut manifest), varint(&mut manifest));
    let mut tail = Tail::default();
    loop {
        let segment = read(number, "log");
        let mut frames = &segment[(48 + position - little_endian(&segment[28..36])) as usize..];
        loop {
            if !frames.starts_with(&[0xeb, 0xbd, 0xb0, 0xf7]) {
                return tail;
            }
            let length = little_endian(&take(&mut frames, 28)[8..12]);
            if length == 0 {
                break;
            }
            tail.add_records(&take(&mut frames, length)[16..]);
            position += 28 + length;
        }
        (number, tail.seals) = (number + 1, tail.seals + 1);
    }
}

impl Tail {
    fn add_records(&mut self, mut records: &[u8]) {
        while let Some(&kind) = records.split_off_first() {
            self.kinds.insert(kind);
            if kind == 7 {
                self.definitions.insert(counted(&mut records)[0]);
                continue;
            }
            (0..=kind >> 7).for_each(|_| _ = varint(&mut records));
            if kind & 0x7f <= 3 {
                let stored = &mut &counted(&mut records)[4..];
                let form = varint(stored).min(3);
                self.forms.insert(if form == 1 && varint(stored) > 0 { 4 } else { form });
            } else {
                let (_position, _length, _type) = (varint(&mut records), varint(&mut records), take(&mut records, 1));
                counted(&mut records);
            }
        }
    }
}

/// Makes the file say that it has format version 2, with the checksums that go with that.
pub fn raise_version(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let number = path.file_stem().unwrap().to_str().unwrap().parse().unwrap_or(0);
    let second = (bytes.len() / 2).next_multiple_of(4096);
    let (blocks, place) = match &bytes[..8] {
        b"ebbdbMET" => (vec![(0, 81), (4096, 81)], 0),
        b"ebbdbLOG" => (vec![(0, 48)], 0),
        b"ebbdbPAG" => (vec![(0, 16)], number),
        b"ebbdbDIC" => (vec![(0, bytes.len() - second), (second, bytes.len() - second)], number),
        _ => panic!("{} has no preamble", path.display()),
    };
    for (start, length) in blocks {
        let (content, checksum) = bytes[start..start + length].split_at_mut(length - 4);
        assert_eq!(content[8..12], [1, 0, 0, 0]);
        content[8] = 2;
        let mut hasher = crc32fast::Hasher::new_with_initial(place);
        hasher.update(content);
        checksum.copy_from_slice(&hasher.finalize().to_le_bytes());
    }
    fs::write(path, bytes).unwrap();
}
