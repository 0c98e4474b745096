//! Which plan the planner picks, how little work it does, and what `explain` says.

use std::time::Duration;

use bson::{Bson, Document, bson, doc};
use ebbdb::{Database, OpenOptions};

use super::plans::values_in_plan;

fn database(indexes: Bson, documents: impl IntoIterator<Item = Document>) -> Database {
    let database = OpenOptions::new().open_in_memory().unwrap().database("test");
    database.run_command(doc! { "createIndexes": "c", "indexes": indexes }).unwrap();
    database.collection::<Document>("c").insert_many(documents).run().unwrap();
    database
}

fn explain(database: &Database, options: Document) -> Document {
    let mut find = doc! { "find": "c" };
    find.extend(options);
    database.run_command(doc! { "explain": find, "verbosity": "executionStats" }).unwrap()
}

#[test]
fn partial_and_sparse_indexes_serve_what_implies_their_filters() {
    let partial = |filter| doc! { "key": { "k": 1 }, "name": "i", "partialFilterExpression": filter };
    let sparse = |key| doc! { "key": key, "name": "i", "sparse": true };
    let rows = [
        (
            partial(doc! { "a": { "$type": "number" } }),
            bson!([{ "a": 5 }, { "a": { "$gt": 5 } }, { "a": { "$mod": [2, 0] } }, { "a": { "$type": "int" } }]),
        ),
        (partial(doc! { "a": { "$type": "string" } }), bson!([{ "a": "x" }])),
        (
            partial(doc! { "a": { "$type": "array" } }),
            bson!([{ "a": { "$size": 2 } }, { "a": { "$elemMatch": { "$gt": 1 } } }]),
        ),
        (partial(doc! { "a": { "$exists": true } }), bson!([{ "a.x": 1 }, { "a": { "$not": { "$in": [null, 1] } } }])),
        (partial(doc! { "a": null }), bson!([{ "a": { "$exists": false } }, { "a": { "$type": "null" } }])),
        (partial(doc! { "d": true }), bson!([{ "d": { "$gt": false } }, { "d": true }])),
        (sparse(doc! { "a": 1 }), bson!([{ "a": { "$size": 0 } }])),
        (sparse(doc! { "a": 1, "b": 1 }), bson!([{ "a": null, "b": 1 }])),
        (doc! { "key": { "l.y": 1 }, "name": "i" }, bson!([{ "l": { "$elemMatch": { "y": 2 } } }])),
    ];
    let values = bson!([5, 6, "x", [1, 2], [], { "x": 1 }, null]);
    let mut documents: Vec<_> = values.as_array().unwrap().iter().map(|a| doc! { "k": 1, "a": a, "b": 1 }).collect();
    documents.push(doc! { "k": 1, "d": true, "l": [{ "y": 2 }] });
    for (index, queries) in rows {
        let database = database(bson!([&index]), documents.clone());
        for query in queries.as_array().unwrap() {
            for filter in [query.clone(), bson!({ "$and": [query, { "k": 1 }] })] {
                let explanation = explain(&database, doc! { "filter": &filter });
                assert_eq!(values_in_plan(&explanation, "indexName"), ["i"], "{filter} with {index}");
                let scan = explain(&database, doc! { "filter": &filter, "hint": { "$natural": 1 } });
                assert!(work(&scan)[0] > 0 && work(&scan)[0] == work(&explanation)[0], "{filter} with {index}");
            }
        }
    }
}

/// Documents returned, keys examined and documents examined.
fn work(explanation: &Document) -> [i32; 3] {
    let statistics = explanation.get_document("executionStats").unwrap();
    ["nReturned", "totalKeysExamined", "totalDocsExamined"].map(|name| statistics.get_i32(name).unwrap())
}

fn orders(count: i32) -> Database {
    let indexes = bson!([
        { "key": { "shop": 1, "total": -1 }, "name": "by_shop" },
        { "key": { "customer": 1 }, "name": "by_customer" },
        { "key": { "due": 1 }, "name": "open", "partialFilterExpression": { "state": "open", "total": { "$gte": 0 } } },
        { "key": { "lines.sku": 1, "lines.count": 1 }, "name": "by_line" },
    ]);
    let order = |n: i32| {
        let state = if n % 10 == 0 { "open" } else { "done" };
        let lines = bson!([{ "sku": n % 2, "count": n % 100 }, { "sku": 2, "count": 0 }]);
        doc! { "_id": n, "shop": n % 4, "customer": n % 100, "total": n, "due": -n, "state": state, "lines": lines }
    };
    database(indexes, (0..count).map(order))
}

#[test]
fn plans_do_no_more_work_than_they_need() {
    let database = orders(1_000);
    let cases = [
        // The narrower index wins, whichever was made first.
        (doc! { "filter": { "shop": 1, "customer": 5 } }, "by_customer", [10, 10, 10]),
        (doc! { "filter": { "shop": 1, "total": { "$lt": 8 }, "customer": 5 } }, "by_shop", [1, 2, 2]),
        // Order, early stop, and a skip that loads nothing.
        (doc! { "filter": { "shop": 1 }, "sort": { "total": 1 }, "skip": 100, "limit": 2 }, "by_shop", [2, 102, 2]),
        (doc! { "filter": { "shop": { "$in": [1, 2] } }, "sort": { "total": -1 }, "limit": 3 }, "by_shop", [3, 4, 4]),
        (doc! { "filter": { "customer": { "$gte": 1 } }, "sort": { "_id": -1 }, "limit": 1 }, "_id_", [1, 1, 1]),
        // A later field is checked on the key, and long stretches that fail are leapt over.
        (doc! { "filter": { "shop": { "$gt": 1 }, "total": 7 } }, "by_shop", [1, 66, 1]),
        (doc! { "filter": { "state": "open", "total": { "$gte": 0 } } }, "open", [100, 100, 100]),
        (doc! { "filter": { "lines": { "$elemMatch": { "sku": 1, "count": 3 } } } }, "by_line", [10, 10, 10]),
        (doc! { "filter": { "$or": [{ "_id": 5 }, { "customer": 5 }] } }, "_id_ by_customer", [10, 11, 11]),
    ];
    for (find, indexes, expected) in cases {
        let explanation = explain(&database, find.clone());
        assert_eq!(
            (values_in_plan(&explanation, "indexName").join(" "), work(&explanation)),
            (indexes.into(), expected),
            "{find}"
        );
    }
}

#[test]
fn explain_names_the_condition_that_a_query_lacks() {
    let database = orders(10);
    let unused =
        |find| explain(&database, find).get_document("queryPlanner").unwrap().get("unusedIndexes").cloned().unwrap();
    let lacking = |condition| bson!([{ "name": "open", "condition": condition }]);
    assert_eq!(unused(doc! { "filter": { "due": 1, "total": 3 } }), lacking(doc! { "state": "open" }));
    assert_eq!(unused(doc! { "sort": { "due": -1 } }), lacking(doc! { "state": "open", "total": { "$gte": 0 } }));
    let branches = doc! { "$or": [{ "customer": 1 }, { "due": 1, "state": "open" }] };
    assert_eq!(unused(doc! { "filter": branches }), lacking(doc! { "total": { "$gte": 0 } }));
    assert_eq!(unused(doc! { "filter": { "due": 1, "total": 3, "state": "open" } }), bson!([]));
    assert_eq!(unused(doc! { "filter": { "customer": 1 } }), bson!([]));
}

#[test]
fn a_scan_on_several_threads_meets_each_document_once_and_keeps_its_deadline() {
    let documents = (0..25_000).map(|n| doc! { "_id": n, "n": n % 5 });
    let collection = database(bson!([{ "key": { "_id": 1 }, "name": "_id_" }]), documents).collection::<Document>("c");
    assert_eq!(collection.count_documents(doc! { "n": { "$ne": 0 } }).run().unwrap(), 20_000);
    let late = collection.count_documents(doc! { "n": 1 }).max_time(Duration::from_nanos(1)).run();
    assert_eq!(late.unwrap_err().code(), 50);
}

#[test]
fn a_small_index_leaves_a_capped_collection_in_order() {
    let database = OpenOptions::new().open_in_memory().unwrap().database("test");
    database.create_collection("c").capped(true).size(4096).run().unwrap();
    let index = doc! { "key": { "n": 1 }, "name": "i", "partialFilterExpression": { "level": "error" } };
    database.run_command(doc! { "createIndexes": "c", "indexes": [index] }).unwrap();
    let log = database.collection::<Document>("c");
    log.insert_many([2, 3, 1].map(|n| doc! { "n": n, "level": "error" })).run().unwrap();
    let found = log.find(doc! { "level": "error" }).run().unwrap();
    assert_eq!(found.map(|entry| entry.unwrap().get_i32("n").unwrap()).collect::<Vec<_>>(), [2, 3, 1]);
}
