//! Each stated limit, at its value and one past it, in a process whose memory is capped.

use bson::{Bson, Document, doc};
use ebbdb::{Collection, IndexModel, OpenOptions, Result};

use crate::support::{assert_valid, handles};

const MIB: usize = 1 << 20;

/// Runs the calling test again in a process with this much heap and stack. Returns true in that process.
fn is_capped(mebibytes: usize) -> bool {
    const MARK: &str = "EBBDB_TEST_IS_CAPPED";
    if !cfg!(target_os = "linux") || std::env::var_os(MARK).is_some() {
        return true;
    }
    let script = format!("ulimit -d {} && exec \"$0\" --exact \"$1\"", mebibytes << 10);
    let (program, test) = (std::env::current_exe().unwrap(), std::thread::current().name().unwrap().to_owned());
    let mut shell = std::process::Command::new("sh");
    let output = shell.arg("-c").arg(script).arg(program).arg(test).env(MARK, "").output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    false
}

fn nested(depth: usize) -> Document {
    (1..depth).fold(doc! {}, |inner, _| doc! { "a": inner })
}

fn index_of(fields: impl Iterator<Item = usize>) -> IndexModel {
    IndexModel::builder().keys(fields.map(|field| (format!("f{field}"), Bson::Int32(1))).collect()).build()
}

type Attempt = fn(&Collection<Document>, usize) -> Result<()>;

/// The largest size that is accepted, words that the refusal of the next must hold, and how to try a size.
const LIMITS: [(usize, &str, Attempt); 11] = [
    (16 * MIB, "16777216", |c, bytes| c.insert_one(doc! { "_id": 1, "s": "x".repeat(bytes - 22) }).run().map(drop)),
    (180, "180", |c, depth| c.insert_one(nested(depth)).run().map(drop)),
    (180, "180", |c, depth| {
        let negations = (1..depth).fold(doc! { "$eq": 1 }, |inner, _| doc! { "$not": inner });
        c.find_one(doc! { "a": negations }).run().map(drop)
    }),
    (180, "180", |c, parts| c.find_one(doc! { vec!["a"; parts].join("."): 1 }).run().map(drop)),
    (1_500_000, "1500000", |c, nulls| {
        c.update_one(doc! {}, doc! { "$set": { format!("list.{nulls}"): 1 } }).run().map(drop)
    }),
    (48_000_000, "48000000", |c, bytes| {
        let padded = |padding| doc! { "insert": "c", "documents": [{ "_id": 1 }], "comment": "x".repeat(padding) };
        c.client().database("db").run_command(padded(bytes - padded(0).to_vec()?.len())).map(drop)
    }),
    (100_000, "100000", |c, writes| {
        c.client().database("db").run_command(doc! { "insert": "c", "documents": vec![doc! {}; writes] }).map(drop)
    }),
    (64, "64", |c, indexes| c.create_indexes((1..indexes).map(|field| index_of(field..=field))).run().map(drop)),
    (32, "32", |c, fields| c.create_index(index_of(0..fields)).run().map(drop)),
    // Each element makes an entry of just over a mebibyte.
    (63, "64 MiB", |c, elements| {
        c.create_index(index_of(0..2)).run()?;
        c.insert_one(doc! { "f0": "x".repeat(MIB), "f1": Vec::from_iter(0..elements as i32) }).run().map(drop)
    }),
    (255, "256 MiB", |c, mebibytes| {
        let document = doc! { "s": "x".repeat(MIB) };
        c.client().transaction(|tx| (0..mebibytes).try_for_each(|_| c.insert_one(&document).run_in(tx).map(drop)))
    }),
];

#[test]
fn each_limit_is_reached_and_not_passed() {
    if !is_capped(512) {
        return;
    }
    for (limit, words, attempt) in LIMITS {
        let folder = tempfile::tempdir().unwrap();
        let (database, c) = handles(&ebbdb::open(&folder).unwrap());
        c.insert_one(doc! { "_id": 0, "list": [] }).run().unwrap();
        let refusal = attempt(&c, limit + 1).unwrap_err().to_string();
        assert!(refusal.replace(',', "").contains(words), "{limit}: {refusal}");
        assert_eq!(database.client().stats().unwrap().collections[0].data_bytes, 25, "{limit}");
        assert!(limit == 63 || c.list_index_names().run().unwrap().len() == 1, "{limit}");
        attempt(&c, limit).unwrap();
        assert_valid(&database);
    }
}

#[test]
fn neither_updates_nor_a_build_get_past_the_limit_on_entries() {
    if !is_capped(512) {
        return;
    }
    let (database, c) = crate::support::empty();
    // Each entry repeats the mebibyte of the _id.
    let list = |elements: i32| Vec::from_iter(0..elements);
    c.insert_one(doc! { "_id": "x".repeat(MIB), "f0": list(40), "f1": [0], "f2": list(1000) }).run().unwrap();
    c.create_indexes([index_of(0..1), index_of(1..2)]).run().unwrap();
    let grow =
        |field: &str, elements| c.update_one(doc! {}, doc! { "$set": { field: list(elements) } }).run().map(drop);
    for refused in [grow("f0", 63), grow("f1", 24), c.create_index(index_of(2..3)).run().map(drop)] {
        assert!(refused.unwrap_err().to_string().contains("64 MiB"));
    }
    grow("f1", 23).unwrap();
    assert_valid(&database);
}

#[test]
fn keys_sorts_groups_and_index_builds_have_no_limit() {
    if !is_capped(160) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let (database, c) = handles(&OpenOptions::new().memory_budget(32 * MIB).open(&folder).unwrap());
    // More than a transaction may hold, and more than the memory.
    let key = |number: usize| format!("{:04}{}", number * 7 % 2200, "k".repeat(MIB / 8));
    c.insert_many((0..2200).map(|number| doc! { "f0": key(number) })).run().unwrap();
    let last = c.find_one(doc! {}).sort(doc! { "f0": 1 }).skip(2199).run().unwrap().unwrap();
    assert!(last.get_str("f0").unwrap().starts_with("2199"));
    assert_eq!(c.aggregate([doc! { "$group": { "_id": "$f0" } }]).run().unwrap().map(Result::unwrap).count(), 2200);
    c.create_index(index_of(0..1)).run().unwrap();

    let longest = "k".repeat(MIB);
    c.insert_one(doc! { "_id": &longest, "f0": &longest }).run().unwrap();
    database.client().finish_deferred_work().unwrap();
    assert_eq!(c.count_documents(doc! { "f0": &longest }).run().unwrap(), 1);
    assert_valid(&database);
}

#[test]
fn a_regular_expression_is_bounded_in_size_and_in_backtracking() {
    if !is_capped(512) {
        return;
    }
    let (_, c) = crate::support::empty();
    c.insert_many([doc! { "_id": 5, "s": "a".repeat(5) }, doc! { "_id": 60, "s": "a".repeat(60) }]).run().unwrap();
    let count = |id: i32, pattern: &str| c.count_documents(doc! { "_id": id, "s": { "$regex": pattern } }).run();
    assert_eq!((count(60, "^(a{6}){10}$").unwrap(), count(5, r"^(a|a)*(?=b)\1").unwrap()), (1, 0));
    assert!(count(60, "((a{1000}){1000}){1000}").is_err());
    assert!(count(60, r"^(a|a)*(?=b)\1").unwrap_err().to_string().contains("backtrack"));
}
