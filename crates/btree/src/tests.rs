//! A stack against a `BTreeSet`, and a column against a sorted list.

use std::collections::BTreeSet;
use std::sync::Arc;

use ebbdb_disk::MemoryDisk;
use ebbdb_pager::Pager;
use ebbdb_pager::format::Reader;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::column::{self, Column, OVERREAD_BYTES};
use crate::{Batch, Direction, Entry, Layer, Probe, Stack, Tree, write_tree};

type Model = BTreeSet<(Vec<u8>, Vec<u8>)>;

#[derive(Debug, Clone)]
enum Step {
    /// Adds, or removes, every `stride`th entry of a stretch.
    Change {
        from: u32,
        count: u32,
        stride: usize,
        remove: bool,
    },
    Claim(usize, usize),
    Replace,
}

fn step() -> impl Strategy<Value = Step> {
    let from = prop_oneof![Just(0), 0..3000u32];
    let change = (from, prop_oneof![1..20u32, 1..3000u32], prop_oneof![Just(1), 1..5usize], any::<bool>());
    prop_oneof![
        5 => change.prop_map(|(from, count, stride, remove)| Step::Change { from, count, stride, remove }),
        1 => (0..4usize, 1..6usize).prop_map(|(from, count)| Step::Claim(from, count)),
        1 => Just(Step::Replace),
    ]
}

/// Entry `n`, where `sharing` entries have each key, and keys are padded with up to `padding` bytes.
fn entry(n: u32, sharing: u32, padding: u32) -> (Vec<u8>, Vec<u8>) {
    let mut key = (n / sharing).to_be_bytes().to_vec();
    key.resize(4 + (n / sharing * 7919 % (padding + 1)) as usize, b'x');
    (key, n.to_be_bytes().to_vec())
}

fn scan(stack: &Stack, start: &[u8], end: &[u8], direction: Direction) -> Vec<(Vec<u8>, Vec<u8>)> {
    let (mut merge, mut found) = (stack.scan(start, end, direction).unwrap(), Vec::new());
    while merge.advance().unwrap() {
        assert!(!merge.entry().tombstone);
        found.push((merge.entry().key.to_vec(), merge.entry().value.to_vec()));
    }
    found
}

fn assert_agrees(stack: &Stack, model: &Model, start: &[u8], end: &[u8]) {
    let mut expected: Vec<_> = model.iter().filter(|(key, _)| start <= &key[..] && &key[..] < end).cloned().collect();
    assert_eq!(stack.entries(), model.len() as u64);
    assert_eq!(stack.count(start, end).unwrap(), expected.len() as u64);
    assert_eq!(scan(stack, start, end, Direction::Forward), expected);
    expected.reverse();
    assert_eq!(scan(stack, start, end, Direction::Backward), expected);
    for expect in [false, true] {
        let mut value = Vec::new();
        let found = stack.find(&Probe::new(start), expect, &mut value).unwrap();
        assert_eq!(found, model.iter().any(|(key, _)| key == start));
        assert!(!found || model.contains(&(start.to_vec(), value)));
    }
}

fn write(pager: &Pager, layers: &[Layer]) -> Option<Layer> {
    let mut pages = pager.create().unwrap();
    let root = write_tree(layers, true, &mut pages).unwrap()?;
    let layer = Layer::from(Tree::new(pages.finish().unwrap(), root));
    layer.verify().unwrap();
    Some(Layer::decode(&layer.encode(), pager).unwrap().unwrap())
}

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn a_stack_is_the_sum_of_its_changes(
        steps in vec((step(), 0..3000u32, 0..3000u32), 1..25),
        sharing in prop_oneof![Just(1u32), Just(3), Just(700)],
        padding in prop_oneof![Just(0u32), Just(20), Just(600)],
    ) {
        let pager = Pager::new(Arc::new(MemoryDisk::new()), &[]);
        let (mut stack, mut model, mut job) = (Stack::new(Vec::new(), true), Model::new(), None);
        for (step, a, b) in steps {
            match step {
                Step::Change { from, count, stride, remove } => {
                    let mut batch = Batch::default();
                    for pair in (from..from + count).step_by(stride).map(|n| entry(n, sharing, padding)) {
                        if if remove { model.remove(&pair) } else { model.insert(pair.clone()) } {
                            let change = Entry { key: &pair.0, value: &pair.1, tombstone: remove };
                            batch.push(change);
                            assert_eq!(batch.latest(&Probe::new(&pair.0)), Some(change));
                        }
                    }
                    stack.push(&mut batch, count as usize * 200);
                }
                Step::Claim(from, count) if job.is_none() && from < stack.layers().len() => {
                    job = Some(stack.claim(from..stack.layers().len().min(from + count)));
                }
                Step::Replace if let Some(claimed) = job.take() => stack.replace(&claimed, write(&pager, &claimed)).unwrap(),
                _ => {}
            }
            assert_agrees(&stack, &model, &[], &[0xff]);
            assert_agrees(&stack, &model, &entry(a.min(b), sharing, padding).0, &entry(a.max(b) + sharing, sharing, 0).0);
        }
    }
}

proptest! {
    #![proptest_config(config(2000))]

    #[test]
    fn a_column_gives_back_and_finds_its_strings(
        template in vec(0..3u8, 0..50),
        edits in vec((vec((0..50usize, prop_oneof![0..3u8, Just(255)]), 0..3), prop_oneof![9 => Just(50), 1 => 0..50usize]), 2..20),
        probes in 1..4usize,
    ) {
        let variant = |(changes, len): &(Vec<(usize, u8)>, usize)| {
            let mut string = template.clone();
            changes.iter().for_each(|&(at, byte)| _ = string.get_mut(at).map(|old| *old = byte));
            string.truncate(*len);
            string
        };
        let all: Vec<_> = edits.iter().map(variant).collect();
        let mut stored = all[probes.min(all.len() - 1)..].to_vec();
        stored.sort();
        let mut page = Vec::new();
        column::encode(stored.iter().map(Vec::as_slice), &mut page);
        page.extend([0xaa; OVERREAD_BYTES]);
        let column = Column::parse(&page, &mut Reader::new(&page), stored.len()).unwrap();
        for (index, string) in stored.iter().enumerate() {
            let mut decoded = Vec::new();
            column.push_string(&page, index, &mut decoded).unwrap();
            assert_eq!(&decoded, string);
        }
        for probe in &all {
            assert_eq!(column.count_below(&page, stored.len(), probe), Some(stored.partition_point(|s| s < probe)));
        }
    }
}

#[test]
fn a_queue_that_is_drained_in_order_leaves_no_layers() {
    let pager = Pager::new(Arc::new(MemoryDisk::new()), &[]);
    let mut stack = Stack::new(Vec::new(), false);
    let change = |stack: &mut Stack, numbers: std::ops::Range<u32>, tombstone| {
        let mut batch = Batch::default();
        numbers.for_each(|n| batch.push(Entry { key: &n.to_be_bytes(), value: b"v", tombstone }));
        stack.push(&mut batch, 1 << 20);
    };
    change(&mut stack, 0..40_000, false);
    let claimed = stack.claim(0..1);
    stack.replace(&claimed, write(&pager, &claimed)).unwrap();
    for from in (0..40_000).step_by(1000) {
        assert_eq!(stack.layers().len(), 1);
        change(&mut stack, from..from + 1000, true);
    }
    assert!(stack.layers().is_empty());
}

#[test]
fn a_lone_tree_of_stray_tombstones_is_not_merged_for_ever() {
    let pager = Pager::new(Arc::new(MemoryDisk::new()), &[]);
    let (mut stack, mut batch) = (Stack::without_foundation(false), Batch::default());
    (0..9u8).for_each(|n| batch.push(Entry { key: &[n], value: b"v", tombstone: true }));
    stack.push(&mut batch, 0);
    assert_eq!(Stack::new(Vec::from_iter(write(&pager, stack.layers())), false).trees_to_merge(2), None);
}
