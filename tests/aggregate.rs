//! What recorded cases are too small to reach: spilling, threads, join tables and limits.

use bson::{Bson, Document, doc};
use ebbdb::{Collection, OpenOptions};

use crate::support::{empty, handles};

/// Enough for a scan to use threads.
const DOCUMENTS: i32 = 21_000;

fn run(collection: &Collection<Document>, pipeline: Vec<Document>) -> ebbdb::Result<Vec<Document>> {
    collection.aggregate(pipeline).run()?.collect()
}

fn loaded(memory_budget: usize) -> Collection<Document> {
    let (_, collection) = handles(&OpenOptions::new().memory_budget(memory_budget).open_in_memory().unwrap());
    let document = |id: i32| doc! { "_id": id, "key": id * 7919 % 3000, "half": f64::from(id % 11) / 2.0 };
    collection.insert_many((0..DOCUMENTS).map(document)).run().unwrap();
    collection
}

#[test]
fn groups_are_the_same_on_threads_and_on_disk() {
    let group = doc! { "$group": {
        "_id": "$key",
        "sum": { "$sum": "$_id" },
        "mean": { "$avg": "$half" },
        "first": { "$first": "$_id" },
        "last": { "$last": "$_id" },
        "max": { "$max": "$half" },
        "all": { "$push": "$_id" },
        "set": { "$addToSet": { "$mod": ["$_id", 9000] } },
        "merged": { "$mergeObjects": { "at": "$_id" } },
        "lastTwo": { "$lastN": { "input": "$_id", "n": 2 } },
        "top": { "$top": { "output": "$_id", "sortBy": { "_id": -1 } } },
        "spread": { "$stdDevPop": "$_id" },
    } };
    let mut members = vec![Vec::new(); 3000];
    (0..DOCUMENTS).for_each(|id| members[(id * 7919 % 3000) as usize].push(id));
    let expect = |(key, ids): (i32, Vec<i32>)| {
        let halves = ids.iter().map(|id| f64::from(id % 11) / 2.0);
        doc! {
            "_id": key, "sum": ids.iter().sum::<i32>(), "mean": halves.clone().sum::<f64>() / 7.0,
            "first": ids[0], "last": ids[6], "max": halves.fold(0.0, f64::max), "all": &ids[..], "set": &ids[..3],
            "merged": { "at": ids[6] }, "lastTwo": &ids[5..], "top": ids[6], "spread": 6000.0,
        }
    };
    let expected: Vec<_> = (0..).zip(members).map(expect).collect();
    let rest = [group, doc! { "$set": { "spread": { "$round": ["$spread", 6] } } }, doc! { "$sort": { "_id": 1 } }];
    // A stage before the group keeps it on one thread.
    for (memory_budget, before) in [(1 << 28, None), (1 << 20, None), (1 << 20, Some(doc! { "$unset": "none" }))] {
        let groups = run(&loaded(memory_budget), before.into_iter().chain(rest.clone()).collect()).unwrap();
        assert_eq!(groups.len(), expected.len());
        groups.iter().zip(&expected).for_each(|(group, expected)| assert_eq!(group, expected));
    }
}

#[test]
fn a_join_reads_the_other_collection_once_or_names_the_index_that_it_needs() {
    let by_field = doc! { "from": "c", "localField": "_id", "foreignField": "key", "as": "found" };
    let equal = doc! { "$match": { "$expr": { "$eq": ["$key", "$$id"] } } };
    let by_variable = doc! { "from": "c", "let": { "id": "$_id" }, "pipeline": [equal], "as": "found" };
    let join = |lookup: &Document| {
        vec![doc! { "$limit": 3000 }, doc! { "$lookup": lookup }, doc! { "$unwind": "$found" }, doc! { "$count": "n" }]
    };
    // With a scan for each document, these would take minutes.
    let roomy = loaded(1 << 28);
    for lookup in [&by_field, &by_variable] {
        assert_eq!(run(&roomy, join(lookup)).unwrap(), [doc! { "n": DOCUMENTS }]);
    }
    let tight = loaded(1 << 18);
    assert!(run(&tight, join(&by_field)).unwrap_err().to_string().contains("create an index on key"));
    tight.create_index(ebbdb::IndexModel::builder().keys(doc! { "key": 1 }).build()).run().unwrap();
    assert_eq!(run(&tight, join(&by_field)).unwrap(), [doc! { "n": DOCUMENTS }]);
}

#[test]
fn runaway_values_are_refused() {
    let (_, collection) = empty();
    collection.insert_one(doc! { "_id": 1 }).run().unwrap();
    let repeat = |start: Bson, step: Bson| {
        let value = doc! { "$reduce": { "input": { "$range": [0, 1000] }, "initialValue": start, "in": step } };
        run(&collection, vec![doc! { "$set": { "value": value } }]).unwrap_err().code_name().into_owned()
    };
    assert_eq!(repeat(1.into(), bson::bson!(["$$value"])), "Overflow");
    assert_eq!(repeat("x".into(), bson::bson!({ "$concat": ["$$value", "$$value"] })), "ExceededMemoryLimit");
    let wrap = doc! { "$replaceWith": { "inner": "$$ROOT" } };
    assert_eq!(run(&collection, vec![wrap; 180]).unwrap_err().code_name(), "Overflow");
}

#[test]
fn the_longest_pipeline_and_the_deepest_expression_fit_on_the_stack() {
    let (_, collection) = empty();
    collection.insert_one(doc! { "_id": 1 }).run().unwrap();
    let deep = (0..170).fold(Bson::from("$_id"), |inner, _| doc! { "$abs": inner }.into());
    for (stage, most) in [(doc! { "$group": { "_id": "$_id" } }, 99), (doc! { "$project": { "_id": 1 } }, 999)] {
        let pipeline = |count| [vec![doc! { "$set": { "_id": &deep } }], vec![stage.clone(); count]].concat();
        assert_eq!(run(&collection, pipeline(most)).unwrap(), [doc! { "_id": 1 }]);
        assert!(run(&collection, pipeline(most + 1)).unwrap_err().to_string().contains("1000 stages"));
    }
}

#[test]
fn text_with_no_digits_is_no_decimal() {
    let (_, collection) = empty();
    collection.insert_many(["", ".", "E1", "-", "1."].map(|text| doc! { "text": text })).run().unwrap();
    let convert = doc! { "$convert": { "input": "$text", "to": "decimal", "onError": null } };
    let stages = vec![doc! { "$match": { "$expr": { "$ne": [convert, null] } } }, doc! { "$unset": "_id" }];
    assert_eq!(run(&collection, stages).unwrap(), [doc! { "text": "1." }]);
}

#[test]
fn storage_size_counts_documents_as_compressed() {
    let (database, collection) = empty();
    collection.insert_one(doc! { "text": "ebb ".repeat(25_000) }).run().unwrap();
    let by_stage = run(&collection, vec![doc! { "$collStats": { "storageStats": {} } }]).unwrap();
    let by_command = database.run_command(doc! { "collStats": "c" }).unwrap();
    for statistics in [by_stage[0].get_document("storageStats").unwrap(), &by_command] {
        assert!(statistics.get_i32("size").unwrap() > 100_000);
        assert!((100..10_000).contains(&statistics.get_i32("storageSize").unwrap()));
    }
}
