//! Large documents, many indexes and many collections.

use std::iter;

use bson::doc;

use super::{Dataset, one, several};
use crate::data::{Stream, rng};
use crate::features::commands::{count, create_indexes, delete, find, find_one, insert, inserts, update_one};
use crate::features::tickets::{Ticket, id, prose, scatter};

/// Documents of 1 MB: one for each 5,000 of the scale, and at least ten.
pub fn large(docs: i32) -> Dataset {
    let stored = (docs / 5000).max(10);
    let large = move |n| Ticket { title: prose(n, 145_000), ..Ticket::new(n, docs) };
    let by_id = move |i| doc! { "_id": id(scatter(i, stored)) };
    let scenarios = vec![
        one("1 MB: find by _id", move |i| find_one("large", by_id(i))).bulky(),
        one("1 MB: find one field", move |i| find("large", by_id(i), doc! { "projection": { "n": 1 }, "limit": 1 })),
        one("1 MB: scan", |_| count("large", doc! { "score": { "$lt": 0.5 } })),
        one("1 MB: update one field", move |i| update_one("large", by_id(i), doc! { "$inc": { "owner": 1 } }))
            .at_most(100),
        one("1 MB: insertOne", move |i| insert("large", [Ticket { id: None, ..large(stored + i) }.document()]))
            .bulky()
            .at_most(20),
    ];
    Dataset::new("large", move || inserts("large", stored, 10, move |n| large(n).document()), scenarios)
}

/// A collection with 64 indexes, and a hundredth of the scale or 1,000 documents.
pub fn indexed(docs: i32) -> Dataset {
    let stored = (docs / 100).max(1000);
    let traits = |n: i32| {
        let mut rng = rng(Stream::City, n as usize);
        (1..64).map(move |k| (format!("t{k}"), rng.i32(0..10 * k)))
    };
    let ticket = move |n| Ticket { traits: traits(n).collect(), ..Ticket::new(n, docs) }.document();
    let paths = move |n| traits(n).map(|(name, value)| (format!("traits.{name}"), bson::Bson::from(value)));
    let load = move || {
        let indexes = paths(0).map(|(path, _)| doc! { "key": { path: 1 } });
        inserts("indexed", stored, 1000, ticket).chain(iter::once(create_indexes("indexed", indexes)))
    };
    let by_id = move |i| doc! { "_id": id(scatter(i, stored)) };
    let scenarios = vec![
        one("64 indexes: find by eight", move |i| find_one("indexed", paths(scatter(i, stored)).step_by(8).collect())),
        one("64 indexes: update one key", move |i| {
            update_one("indexed", by_id(i), doc! { "$inc": { "traits.t7": 1 } })
        }),
        one("64 indexes: deleteOne", move |i| delete("indexed", by_id(i), 1)).at_most(500),
        one("64 indexes: insertOne", move |i| insert("indexed", [ticket(stored + i)])),
        one("64 indexes: insertMany of 100", move |i| {
            insert("indexed", (0..100).map(|k| ticket(stored + 1000 + i * 100 + k)))
        }),
    ];
    Dataset::new("indexed", load, scenarios)
}

/// One collection for each 200 of the scale.
pub fn collections(docs: i32) -> Dataset {
    let collections = docs / 200;
    let name = move |i| format!("tenant{}", scatter(i, collections));
    let load = move || (0..collections).map(move |i| insert(&name(i), (0..10).map(|n| doc! { "_id": n, "n": i })));
    let scenarios = vec![
        one("many collections: find by _id", move |i| find_one(&name(i), doc! { "_id": i % 10 })),
        one("many collections: list them", |_| doc! { "listCollections": 1, "nameOnly": true, "cursor": {} }).bulky(),
        one("many collections: dbStats", |_| doc! { "dbStats": 1 }),
        one("many collections: updateOne", move |i| {
            update_one(&name(i), doc! { "_id": 3 }, doc! { "$inc": { "n": 1 } })
        }),
        several("many collections: create and drop one", |_| {
            vec![doc! { "create": "passing" }, doc! { "drop": "passing" }]
        }),
    ];
    Dataset::new("collections", load, scenarios)
}
