//! Queries that are answered from keys alone must give the very bytes that the documents would.

use bson::oid::ObjectId;
use bson::spec::BinarySubtype;
use bson::{Binary, Bson, DateTime, Document, RawDocumentBuf, doc, rawdoc};
use ebbdb::{Collection, Hint, IndexModel, OpenOptions, TestClock};

use super::generator::decimal;
use crate::support::{assert_valid, handles, index, lifetime};

/// Values that may share a field. Some pairs have the same key.
fn families() -> Vec<Vec<Bson>> {
    let other = Binary { subtype: BinarySubtype::Generic, bytes: vec![1] };
    vec![
        [i32::MIN, -1, 0, 1, i32::MAX].map(Bson::from).into(),
        [i64::MIN, -1, 0, 1 << 53, (1 << 53) + 1, i64::MAX].map(Bson::from).into(),
        [f64::NEG_INFINITY, -1.5, 0.0, 1.0, 5e-324].map(Bson::from).into(),
        ["", "a", "a\0b", "\u{1}", "é, and longer than thirteen bytes"].map(Bson::from).into(),
        vec![true.into(), false.into(), DateTime::from_millis(-5).into(), ObjectId::from_bytes([7; 12]).into()],
        vec![Bson::Null, doc! { "x": 1 }.into(), other.into(), Bson::MaxKey, Bson::JavaScriptCode("a".into())],
        vec![(-0.0).into()],
        vec![f64::NAN.into()],
        vec![decimal("1.0")],
        vec![Bson::Symbol("a".into())],
        vec![vec![1, 2].into(), Bson::Array(Vec::new())],
    ]
}

#[test]
fn keys_give_what_documents_hold() {
    let (families, mut covered) = (families(), 0);
    for seed in 0..150 {
        let (mut rng, clock) = (fastrand::Rng::with_seed(seed), TestClock::new(0));
        let (database, c) = handles(&OpenOptions::new().clock(clock.clone()).sweeper(false).open_in_memory().unwrap());
        let keys = Document::from_iter(["a", "b", "c"].map(|name| (name.into(), [1, -1][rng.usize(..2)].into())));
        // Only the first field may hold arrays.
        let pools = [0, 1, 1].map(|fewer| {
            [6, families.len() - fewer].map(|end| families[rng.usize(..end)].clone())[..rng.usize(1..=2)].concat()
        });
        let is_unruly = rng.usize(..4) == 0;
        let mut document = |id: i32| {
            let mut fields = Vec::from_iter(
                ["c", "a", "b"]
                    .into_iter()
                    .zip([2, 0, 1])
                    .map(|(name, pool)| (name.into(), rng.choice(&pools[pool]).unwrap().clone())),
            );
            fields.rotate_left(usize::from(is_unruly && id % 9 == 0));
            fields.truncate(if id % 7 == 0 { 2 } else { 3 });
            fields.extend([("_id".into(), id.into()), ("at".into(), DateTime::from_millis(i64::from(id) + 1).into())]);
            Document::from_iter(fields)
        };
        c.insert_many((0..15).map(&mut document)).run().unwrap();
        c.create_indexes([IndexModel::new(keys.clone()), index(doc! { "at": 1 }, lifetime(0))]).run().unwrap();
        c.insert_many((15..30).map(&mut document)).run().unwrap();
        c.replace_one(doc! { "_id": 20 }, document(20)).run().unwrap();
        clock.set(seed as i64 % 3);

        let c: Collection<RawDocumentBuf> = database.collection("c");
        for (projection, sort) in [
            (doc! { "_id": 0, "a": 1, "b": 1, "c": 1 }, doc! {}),
            (doc! { "_id": 0, "b": 1, "c.x": 1 }, doc! {}),
            (doc! { "_id": 0, "c": 1 }, doc! { "b": -1 }),
        ] {
            let find = || c.find(doc! {}).hint(Hint::Keys(keys.clone())).sort(&sort);
            let found = |projection: &Document| {
                Vec::from_iter(find().projection(projection).run().unwrap().map(Result::unwrap))
            };
            // No document has this field, and no key tells that.
            let mut uncovered = projection.clone();
            uncovered.insert("absent", 1);
            assert_eq!(found(&projection), found(&uncovered), "seed {seed}: {projection}");
            let explained = find().projection(&projection).explain().unwrap();
            covered +=
                i32::from(explained.get_document("executionStats").unwrap().get_i32("totalDocsExamined").unwrap() < 10);
        }
        assert_valid(&database);
    }
    assert!(covered > 30, "{covered}");
}

#[test]
fn a_sort_by_a_key_reads_few_of_the_documents_that_it_discards() {
    let (_, c) = crate::support::empty();
    let document = |id: i32| doc! { "_id": id, "shop": id % 500, "total": id * 7919 % 5003, "note": "kept" };
    c.create_index(IndexModel::new(doc! { "shop": 1, "total": 1 })).run().unwrap();
    c.insert_many((0..5003).map(document)).run().unwrap();
    let find = || c.find(doc! { "shop": { "$gte": 0 } }).sort(doc! { "total": 1 }).limit(2);
    let first = [0, 1].map(|total| document((0..5003).find(|id| id * 7919 % 5003 == total).unwrap()));
    assert_eq!(Vec::from_iter(find().run().unwrap().map(Result::unwrap)), first);
    let explained = find().explain().unwrap();
    assert!(explained.get_document("executionStats").unwrap().get_i32("totalDocsExamined").unwrap() < 600);
}

#[test]
fn a_repeated_name_gives_its_first_value_with_or_without_an_index() {
    let c: Collection<RawDocumentBuf> = crate::support::empty().0.collection("c");
    c.create_index(IndexModel::new(doc! { "a": 1 })).run().unwrap();
    c.insert_one(rawdoc! { "a": 1, "a": 2 }).run().unwrap();
    for keys in [doc! { "a": 1 }, doc! { "$natural": 1 }] {
        let found = c.find_one(doc! {}).hint(Hint::Keys(keys)).projection(doc! { "_id": 0, "a": 1 }).run();
        assert_eq!(found.unwrap(), Some(rawdoc! { "a": 1 }));
    }
}
