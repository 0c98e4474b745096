use bson::{Bson, bson};
use ebbdb_query::{ValueBuf, compare, equal, key};

use super::generator::{Generator, decimal};

fn encoded(value: &Bson) -> ValueBuf {
    value.try_into().unwrap()
}

#[test]
fn keys_sort_as_values_do() {
    let mut generator = Generator::new(0);
    let values = Vec::from_fn(500, |_| encoded(&generator.value()));
    let keys: Vec<_> = values.iter().map(|value| key::of(value.as_value())).collect();
    for (a, a_key) in values.iter().zip(&keys) {
        for (b, b_key) in values.iter().zip(&keys) {
            let order = compare(a.as_value(), b.as_value());
            assert_eq!(a_key.cmp(b_key), order, "{a} against {b}");
            assert_eq!(equal(a.as_value(), b.as_value()), order.is_eq(), "{a} against {b}");
            assert!(order.is_eq() || !a_key.starts_with(b_key), "the key of {b} begins that of {a}");
        }
    }
}

#[test]
fn numbers_of_all_kinds_compare_exactly() {
    const TWO_53: i64 = 1 << 53;
    let d = decimal;
    // Ascending; the numbers in a row are equal.
    let ladder = bson!([
        [f64::NAN, -f64::NAN, d("NaN")],
        [f64::NEG_INFINITY, d("-Infinity")],
        [d("-1E+6000")],
        [d("-1E+309")],
        [f64::MIN],
        [d("-9223372036854775809")],
        [d("-9223372036854775808.5")],
        [i64::MIN, i64::MIN as f64, d("-9223372036854775808")],
        [d("-9223372036854775807.5")],
        [i64::MIN + 1],
        [d("-9007199254740993.5")],
        [-TWO_53 - 1, d("-9007199254740993")],
        [d("-9007199254740992.5")],
        [-TWO_53, -TWO_53 as f64],
        [-1, -1.0, d("-1.000")],
        [-0.1],
        [d("-0.1000000000000000000000000000000001")],
        [d("-0.1"), d("-0.10000000000000000000000000")],
        [-5e-324],
        [d("-1E-6000")],
        [0, -0.0, d("-0"), d("0E+6000")],
        [d("1E-6176")],
        [d("4.9E-324")],
        [5e-324],
        [d("0.1")],
        [d("0.1000000000000000055511151231257827")],
        [0.1],
        [d("0.1000000000000000055511151231257828")],
        [0.3],
        [d("0.3")],
        [2.5, d("2.50"), d("2.500000000000000000000000000000000")],
        [TWO_53, TWO_53 as f64],
        [d("9007199254740992.5")],
        [TWO_53 + 1, d("9007199254740993.0")],
        [d("9007199254740993.5")],
        [TWO_53 + 2, (TWO_53 + 2) as f64],
        [i64::MAX, d("9223372036854775807")],
        [d("9223372036854775807.5")],
        [i64::MAX as f64, d("9223372036854775808")],
        [d("9223372036854775809")],
        [1e22, d("1E+22")],
        [1e23],
        [d("1E+23")],
        [f64::MAX],
        [d("1E+309")],
        [d("9.999999999999999999999999999999999E+6144")],
        [f64::INFINITY, d("Infinity")],
    ]);
    let rows = ladder.as_array().unwrap().iter().enumerate();
    let numbers: Vec<_> =
        rows.flat_map(|(rung, row)| row.as_array().unwrap().iter().map(move |n| (rung, encoded(n)))).collect();
    for (a_rung, a) in &numbers {
        for (b_rung, b) in &numbers {
            assert_eq!(compare(a.as_value(), b.as_value()), a_rung.cmp(b_rung), "{a} against {b}");
            assert_eq!(key::of(a.as_value()).cmp(&key::of(b.as_value())), a_rung.cmp(b_rung), "{a} against {b}");
        }
    }
}

/// The `bson` crate is the judge of what is well formed.
#[test]
fn validation_accepts_only_what_parses() {
    let (mut generator, mut accepted) = (Generator::new(0), 0);
    for _ in 0..20_000 {
        let mut bytes = super::generator::raw(&generator.document()).into_bytes();
        assert!(ebbdb_query::validate(&bytes).is_ok());
        let at = generator.random.usize(..bytes.len());
        bytes[at] = if generator.chance(0.5) { generator.random.u8(..) } else { generator.random.u8(..20) };
        if let Ok(document) = ebbdb_query::validate(&bytes) {
            assert!(bson::Document::try_from(document).is_ok(), "{bytes:?}");
            accepted += 1;
        }
    }
    assert!((2_000..18_000).contains(&accepted), "{accepted}");
}
