//! Finding and counting tickets.

use bson::{Document, doc};

use super::{Scenario, one};
use crate::features::commands::{self, array, find_one};
use crate::features::tickets::{TICKETS_PER_OWNER, email, id, opened, scatter, tag};

fn find(filter: Document, options: Document) -> Document {
    commands::find("tickets", filter, options)
}

/// Finds every match, and returns little of each.
fn numbers(filter: Document) -> Document {
    find(filter, doc! { "projection": { "n": 1 } })
}

fn count(filter: Document) -> Document {
    commands::count("tickets", filter)
}

fn distinct(key: &str, filter: Document) -> Document {
    commands::distinct("tickets", key, filter)
}

pub fn by_key(docs: i32) -> Vec<Scenario> {
    let some = move |repeat: i32, count: i32| (0..count).map(move |i| scatter(repeat * count + i, docs));
    let owner = move |n: i32| scatter(n, docs / TICKETS_PER_OWNER);
    let pairs = move |i| array(some(i, 500).map(|n| doc! { "owner": owner(n), "n": { "$gte": n / 2 } }));
    let prefix = |i, letters| format!("^{}", &email(i)[..letters]);
    vec![
        one("find by _id", move |i| find_one("tickets", doc! { "_id": id(scatter(i, docs)) })),
        one("find by a unique key", move |i| find_one("tickets", doc! { "email": email(scatter(i, docs)) })),
        one("find by a sparse key", move |i| numbers(doc! { "escalated": scatter(i, docs / 50) * 50 })),
        one("find an owner's ten", move |i| numbers(doc! { "owner": owner(i) })),
        one("$in of 1,000 _ids", move |i| find(doc! { "_id": { "$in": array(some(i, 1000).map(id)) } }, doc! {}))
            .bulky(),
        one("$in of 10,000 unique keys, counted", move |i| {
            count(doc! { "email": { "$in": array(some(i, 10_000).map(email)) } })
        })
        .bulky(),
        one("$in of 1,000 owners, first 20 sorted", move |i| {
            find(
                doc! { "owner": { "$in": array(some(i, 1000).map(owner)) } },
                doc! { "sort": { "n": -1 }, "limit": 20 },
            )
        })
        .ordered(),
        one("$nin of 100 owners, counted", move |i| {
            count(doc! { "owner": { "$nin": array(some(i, 100).map(owner)) } })
        }),
        one("$or of two indexes", move |i| numbers(doc! { "$or": [{ "owner": owner(i) }, { "email": email(i) }] })),
        one("$or of two wide ranges, counted", move |i| {
            count(doc! { "$or": [{ "owner": { "$lt": docs / 100 } }, { "tags": { "$in": [tag(i), tag(i + 1)] } }] })
        }),
        one("$or of 500 branches, counted", move |i| count(doc! { "$or": pairs(i) })),
        one("$or of 500 branches, twice", move |i| {
            count(doc! { "$and": [{ "$or": pairs(i) }, { "$or": pairs(i + 1) }] })
        }),
        one("regex prefix, first 10", move |i| {
            find(doc! { "email": { "$regex": prefix(i, 2) } }, doc! { "sort": { "email": 1 }, "limit": 10 })
        })
        .ordered(),
        one("regex prefix, counted", move |i| count(doc! { "email": { "$regex": prefix(i, 1) } })),
        one("regex on a key, ignoring case", move |i| {
            numbers(doc! { "email": { "$regex": prefix(i, 4), "$options": "i" } })
        }),
        one("multikey equality, counted", move |i| count(doc! { "tags": tag(i) })),
        one("multikey $all, counted", move |i| count(doc! { "tags": { "$all": [tag(i), tag(i + 1)] } })),
        one("multikey range, counted", move |_| count(doc! { "tags": { "$gte": tag(100) } })),
    ]
}

pub fn by_range(docs: i32) -> Vec<Scenario> {
    let owner = move |i: i32| scatter(i, docs / TICKETS_PER_OWNER);
    let page = |sort: Document, skip: i32, limit: i32| doc! { "sort": sort, "skip": skip, "limit": limit };
    let covered =
        doc! { "sort": { "owner": 1, "n": 1 }, "limit": 1000, "projection": { "_id": 0, "owner": 1, "n": 1 } };
    vec![
        one("range of 100", move |i| {
            find(doc! { "owner": { "$gte": owner(i) } }, page(doc! { "owner": 1, "n": 1 }, 0, 100))
        })
        .ordered()
        .bulky(),
        one("reverse range of 100", move |i| {
            find(
                doc! { "state": "closed", "opened": { "$lt": opened(scatter(i, docs)) } },
                page(doc! { "opened": -1 }, 0, 100),
            )
        })
        .ordered()
        .bulky(),
        one("reverse by _id, 10", move |i| find(doc! { "_id": { "$lt": id(i) } }, page(doc! { "_id": -1 }, 0, 10)))
            .ordered(),
        one("newest 10 of three states", move |_| {
            find(doc! { "state": { "$in": ["open", "waiting", "solved"] } }, page(doc! { "opened": -1 }, 0, 10))
        })
        .ordered(),
        one("covered range of 1,000", move |i| find(doc! { "owner": { "$gte": owner(i) } }, covered.clone()))
            .ordered()
            .bulky(),
        one("deep skip by _id", move |i| find(doc! {}, page(doc! { "_id": 1 }, docs / 2 + i % 100, 10))).ordered(),
        one("deep skip by an index", move |i| {
            find(doc! { "state": "closed" }, page(doc! { "opened": -1 }, docs / 2 + i % 100, 10))
        })
        .ordered(),
        one("range on a key's second field", move |i| {
            let first = scatter(i, docs);
            numbers(
                doc! { "state": { "$ne": "waiting" }, "opened": { "$gte": opened(first), "$lt": opened(first + 10) } },
            )
        }),
        one("wide range with a test, counted", move |_| count(doc! { "state": "closed", "score": { "$lt": 0.5 } })),
        one("count of all", move |_| count(doc! {})),
        one("count of an index's range", move |_| count(doc! { "state": "open" })),
        one("count of a sparse index", move |_| count(doc! { "escalated": { "$exists": true } })),
        one("distinct of 4 indexed values", move |_| distinct("state", doc! {})),
        one("distinct of a range of keys", move |_| distinct("owner", doc! { "owner": { "$lt": docs / 100 } })),
        one("distinct of a multikey index", move |_| distinct("tags", doc! {})),
    ]
}

pub fn by_scan(docs: i32) -> Vec<Scenario> {
    vec![
        one("scan for a few", move |i| numbers(doc! { "score": { "$lt": f64::from(10 + i % 3) / f64::from(docs) } })),
        one("scan for a missing one", move |_| find_one("tickets", doc! { "title": "none" })),
        one("scan returning a tenth", move |_| find(doc! { "score": { "$lt": 0.1 } }, doc! {})).bulky(),
        one("scan with $elemMatch, counted", move |_| {
            count(doc! { "comments": { "$elemMatch": { "likes": { "$gt": 90 }, "by": { "$lt": docs / 20 } } } })
        }),
        one("scan with $expr, counted", move |_| {
            count(doc! { "$expr": { "$gt": [{ "$multiply": ["$owner", 10] }, "$n"] } })
        }),
        one("scan with a regex of words", move |_| {
            count(doc! { "title": { "$regex": r"\b(card|invoice) declined\b" } })
        }),
        one("scan with a regex suffix", move |_| count(doc! { "title": { "$regex": "[lt]e?d$" } })),
        one("sort, top 10", move |_| find(doc! {}, doc! { "sort": { "score": -1 }, "limit": 10 })).ordered(),
        one("sort, deep skip", move |_| find(doc! {}, doc! { "sort": { "score": 1 }, "skip": docs / 10, "limit": 10 }))
            .ordered(),
        one("distinct by a scan", move |_| distinct("comments.likes", doc! {})),
    ]
}
