//! The messages of one connection. Whether it must authenticate depends on the first message's id.

#![no_main]

use bson::{Bson, Document, RawDocument};
use ebbdb::TestClock;
use ebbdb_fuzz::commands::{
    assert_is_reply, assert_is_sound, encode, hand_back, may_write_files, mutate, parse, pieces,
};
use fastrand::Rng;

const OP_QUERY: u32 = 2004;
const OP_MSG: u32 = 2013;
/// The header, the flags and the first section's kind.
const MESSAGE_PREFIX_BYTES: usize = 21;
const REPLY_PREFIX_BYTES: usize = 36;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if may_write_files(input) {
        return;
    }
    let client = ebbdb_fuzz::options(&TestClock::new(1_800_000_000_000)).open_in_memory().unwrap();
    for reply in ebbdb_server::converse(&client, input.get(4).is_some_and(|id| id % 4 == 0), pieces(input)) {
        assert_eq!(reply[..4], (reply.len() as u32).to_le_bytes());
        let prefix = if reply[12..16] == OP_MSG.to_le_bytes() { MESSAGE_PREFIX_BYTES } else { REPLY_PREFIX_BYTES };
        assert_is_reply(RawDocument::from_bytes(&reply[prefix..]).unwrap());
    }
    assert_is_sound(&client);
});

/// Puts the length, which counts itself, before `parts`.
fn sized(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(body.len() as u32 + 4).to_le_bytes()[..], &body].concat()
}

/// Frames a command in one of the ways that clients do.
fn frame(mut command: Document, rng: &mut Rng) -> Vec<u8> {
    let header = |opcode: u32, id: u32| [id, 0, opcode, 0].map(u32::to_le_bytes).concat();
    if rng.u8(..32) == 0 {
        return sized(&[&header(OP_QUERY, rng.u32(..4)), b"admin.$cmd\0", &[0; 8], &encode(&command)]);
    }
    command.entry("$db").or_insert("admin".into());
    let mut sequences = Vec::new();
    for name in ["documents", "updates", "deletes"].into_iter().filter(|_| rng.u8(..4) == 0) {
        if let Some(Bson::Array(items)) = command.remove(name) {
            let documents: Vec<_> = items.iter().filter_map(Bson::as_document).flat_map(encode).collect();
            sequences.extend([&[1][..], &sized(&[name.as_bytes(), &[0], &documents])].concat());
        }
    }
    sized(&[&header(OP_MSG, rng.u32(..4)), &[0], &encode(&command), &sequences])
}

libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut rng = Rng::with_seed(seed.into());
    if rng.bool() {
        return libfuzzer_sys::fuzzer_mutate(buffer, size, max_size);
    }
    let command_in = |message: &[u8]| parse(pieces(message.get(MESSAGE_PREFIX_BYTES..)?).next()?);
    let mut commands = pieces(&buffer[..size]).filter_map(command_in).collect();
    mutate(&mut commands, &mut rng);
    hand_back(&commands.into_iter().flat_map(|it| frame(it, &mut rng)).collect::<Vec<_>>(), buffer, max_size)
});
