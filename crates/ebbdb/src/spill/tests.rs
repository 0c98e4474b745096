use proptest::{collection::vec, option, prelude::*};

use super::Sorter;

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    /// Small budgets force runs and several passes; small limits force pruning.
    #[test]
    fn sorts_as_a_stable_sort_in_memory_does(
        keys in vec((prop_oneof![Just(0usize), Just(16)], vec(0u8..3, 0..4)), 0..1500),
        budget in prop_oneof![Just(0usize), Just(20_000), Just(1 << 20)],
        limit in option::of(prop_oneof![0usize..20, 0usize..2000]),
    ) {
        let record = |(arrival, (padding, key)): (usize, &(usize, Vec<u8>))| {
            ([&vec![0; *padding], &key[..]].concat(), arrival.to_string().into_bytes())
        };
        let mut expected: Vec<_> = keys.iter().enumerate().map(record).collect();
        let mut sorter = Sorter::new(budget, limit);
        for (key, value) in &expected {
            sorter.push(key, value).unwrap();
        }
        let mut sorted = sorter.finish().unwrap();
        let mut actual = Vec::new();
        while sorted.advance().unwrap() {
            actual.push((sorted.key().to_vec(), sorted.value().to_vec()));
        }
        expected.sort_by(|a, b| a.0.cmp(&b.0));
        expected.truncate(limit.unwrap_or(usize::MAX));
        prop_assert_eq!(actual, expected);
    }
}
