//! Changing tickets.

use bson::doc;

use super::{Scenario, one, several};
use crate::features::commands::{find_one, insert, update_many, update_one, updates};
use crate::features::tickets::{TICKETS_PER_OWNER, Ticket, email, id, scatter, tag};

pub fn all(docs: i32) -> Vec<Scenario> {
    let by_id = move |i| doc! { "_id": id(scatter(i, docs)) };
    let touch = || doc! { "$inc": { "touched": 1 } };
    let hot = move |key: &str| doc! { "findAndModify": "counters", "query": { "_id": key }, "update": { "$inc": { "n": 1 } } };
    let anonymous = move |n| Ticket { id: None, ..Ticket::new(n, docs) }.document();
    let hundred = move |i: i32| (0..100).map(move |k| i * 100 + k);
    let rare = move |_| update_many("tickets", doc! { "score": { "$lt": 10.0 / f64::from(docs) } }, touch());
    vec![
        several("createIndex, then drop it", |_| {
            let index = doc! { "name": "passing", "key": { "score": 1, "title": 1 } };
            vec![doc! { "createIndexes": "tickets", "indexes": [index] }, doc! { "dropIndexes": "tickets", "index": "passing" }]
        }),
        one("updateOne by _id", move |i| update_one("tickets", by_id(i), touch())),
        one("updateOne of a multikey index", move |i| update_one("tickets", by_id(i), doc! { "$push": { "tags": "new" } })),
        one("bulkWrite of 100 updates", move |i| updates("tickets", hundred(i).map(|n| doc! { "q": by_id(n), "u": touch() }))).bulky(),
        one("updateMany of ten", move |i| update_many("tickets", doc! { "owner": scatter(i, docs / TICKETS_PER_OWNER) }, touch())),
        one("updateMany of 1%", move |i| update_many("tickets", doc! { "tags": tag(i) }, touch())),
        one("updateMany of 5%, by a scan", move |_| update_many("tickets", doc! { "score": { "$gt": 0.95 } }, touch())),
        one("updateMany of a few, by a scan", rare),
        one("findAndModify on a hot key", move |_| hot("one")),
        Scenario { threads: 8, ..one("findAndModify on a hot key, 8 threads", move |_| hot("eight")) },
        one("reads during writes", move |i| find_one("tickets", by_id(i)))
            .during(move |i| updates("tickets", hundred(i).map(|n| doc! { "q": by_id(n), "u": touch() }))),
        one("writes during a scanning updateMany", move |i| update_one("tickets", by_id(i), touch())).at_most(100).during(rare),
        one("findAndModify from a queue", |_| {
            doc! { "findAndModify": "tickets", "query": { "state": "open" }, "sort": { "opened": 1 }, "update": { "$set": { "state": "taken" } } }
        })
        .at_most(docs / 10),
        one("upsert by a unique key", move |i| {
            let filter = doc! { "email": email(if i % 2 == 0 { scatter(i, docs) } else { docs + i }) };
            updates("tickets", [doc! { "q": filter, "u": touch(), "upsert": true }])
        }),
        one("insertOne", move |i| insert("tickets", [Ticket::new(docs + 1000 + i, docs).document()])),
        one("insertMany of 1,000", move |i| insert("fresh", (0..1000).map(|k| anonymous(i * 1000 + k)))).bulky(),
    ]
}
