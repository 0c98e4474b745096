//! Sessions under a TTL index, and accounts that change in transactions.

use bson::{DateTime, Document, doc};

use super::{Dataset, Scenario, one, several};
use crate::data;
use crate::features::commands::{count, create_indexes, delete, find_one, insert, inserts, update_one};
use crate::features::tickets::{Ticket, email, scatter};
use crate::features::tools;

/// One of the half that has not expired.
fn session(n: i32, docs: i32) -> Document {
    let session = data::session((docs + n) as usize, 2 * docs as usize, false);
    let mut session = Document::try_from(&session).expect("it is valid BSON");
    session.insert("n", n);
    session
}

pub fn sessions(docs: i32) -> Dataset {
    let load = move || {
        let indexes = [
            doc! { "key": { "token": 1 }, "unique": true, "sparse": true },
            doc! { "key": { "userId": 1 } },
            doc! { "key": { "expiresAt": 1 }, "expireAfterSeconds": 0 },
        ];
        inserts("sessions", docs, 10_000, move |n| session(n, docs)).chain([create_indexes("sessions", indexes)])
    };
    let field = move |n, name| session(n, docs).remove(name);
    // Each scenario that changes sessions has a quarter of them to itself.
    let by_token = move |i, quarter| doc! { "token": field(quarter * docs / 4 + scatter(i, docs / 4), "token") };
    let later = |i: i32| DateTime::from_millis(data::START_MILLIS * 4 + i64::from(i));
    let expired = || Ticket { expires_at: Some(DateTime::from_millis(data::START_MILLIS)), ..Ticket::default() };
    let scenarios = vec![
        one("count under a TTL index", |_| count("sessions", doc! {})),
        one("count of a TTL index's range", move |_| {
            count("sessions", doc! { "expiresAt": { "$gt": field(docs / 2, "expiresAt") } })
        }),
        // MongoDB's monitor is off, so it does not even have to delete them.
        several("count of a range while others expire", move |_| {
            vec![
                insert("sessions", [expired().document()]),
                count("sessions", doc! { "userId": { "$gte": docs / 10 } }),
            ]
        }),
        one("sliding expiry", move |i| {
            doc! { "findAndModify": "sessions", "query": by_token(i, 0), "update": { "$set": { "expiresAt": later(i) } } }
        }),
        one("findOneAndDelete", move |i| doc! { "findAndModify": "sessions", "query": by_token(i, 1), "remove": true })
            .at_most(docs / 8),
        one("deleteOne", move |i| delete("sessions", by_token(docs / 8 + i, 1), 1)).at_most(docs / 8),
        one("deleteMany of 1%", move |i| {
            let [from, to] = [i, i + 1].map(|step| field(docs / 2 + step * (docs / 100), "_id"));
            delete("sessions", doc! { "_id": { "$gte": from, "$lt": to } }, 0)
        })
        .at_most(24),
        one("deleteMany of 5%, by a scan", move |i| {
            delete("sessions", doc! { "n": { "$gte": docs / 4 * 3, "$mod": [5, i] } }, 0)
        })
        .at_most(5),
    ];
    Dataset { tools: tools::all(), ..Dataset::new("sessions", load, scenarios) }
}

/// A tenth as many as the scale. Only a replica set has transactions and a log of changes.
pub fn accounts(docs: i32) -> Dataset {
    let accounts = docs / 10;
    let load = move || inserts("accounts", accounts, 10_000, |n| doc! { "_id": n, "n": 1000, "email": email(n) });
    let transfer = several("transaction of a read and three writes", move |i| {
        let [from, to] = [2 * i, 2 * i + 1].map(|i| doc! { "_id": scatter(i, accounts) });
        vec![
            find_one("accounts", from.clone()),
            update_one("accounts", from, doc! { "$inc": { "n": -1 } }),
            update_one("accounts", to, doc! { "$inc": { "n": 1 } }),
            insert("accounts", [Ticket::new(i, docs).document()]),
        ]
    });
    let scenarios = vec![Scenario { is_transaction: true, ..transfer }];
    Dataset { tools: vec![tools::changes()], needs_replica_set: true, ..Dataset::new("accounts", load, scenarios) }
}
