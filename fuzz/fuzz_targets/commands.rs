//! Commands, end to end in BSON, run on an empty database.

#![no_main]

use bson::RawDocument;
use ebbdb::TestClock;
use ebbdb_fuzz::commands::{
    assert_is_reply, assert_is_sound, encode, hand_back, may_write_files, mutate, parse, pieces,
};
use fastrand::Rng;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if may_write_files(input) {
        return;
    }
    let client = ebbdb_fuzz::options(&TestClock::new(1_800_000_000_000)).open_in_memory().unwrap();
    let session = client.session();
    for command in pieces(input).filter_map(|bytes| RawDocument::from_bytes(bytes).ok()) {
        assert_is_reply(&session.run_command("admin", command, &[]));
    }
    assert_is_sound(&client);
});

libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut rng = Rng::with_seed(seed.into());
    if rng.u8(..4) == 0 {
        return libfuzzer_sys::fuzzer_mutate(buffer, size, max_size);
    }
    let mut commands = pieces(&buffer[..size]).filter_map(parse).collect();
    mutate(&mut commands, &mut rng);
    hand_back(&commands.iter().flat_map(encode).collect::<Vec<_>>(), buffer, max_size)
});
