//! What the tests have in common.

use std::time::Duration;

use bson::{Document, doc};
use ebbdb::{Client, Collection, Database, IndexModel, IndexOptions, OpenOptions};

/// An empty database in memory, and its collection `c`.
pub fn empty() -> (Database, Collection<Document>) {
    handles(&OpenOptions::new().open_in_memory().unwrap())
}

/// The database `db`, and its collection `c`.
pub fn handles(client: &Client) -> (Database, Collection<Document>) {
    (client.database("db"), client.database("db").collection("c"))
}

pub fn index(keys: Document, options: ebbdb::IndexOptionsBuilder) -> IndexModel {
    IndexModel::builder().keys(keys).options(options.build()).build()
}

pub fn unique() -> ebbdb::IndexOptionsBuilder {
    IndexOptions::builder().unique(true)
}

pub fn lifetime(seconds: u64) -> ebbdb::IndexOptionsBuilder {
    IndexOptions::builder().expire_after(Duration::from_secs(seconds))
}

/// Every document, in natural order.
pub fn all(collection: &Collection<Document>) -> Vec<Document> {
    collection.find(doc! {}).run().unwrap().map(Result::unwrap).collect()
}

/// The `_id` of every document, in natural order.
pub fn ids(collection: &Collection<Document>) -> Vec<i32> {
    all(collection).iter().map(|document| document.get_i32("_id").unwrap()).collect()
}

/// The documents of a reply's cursor, to its end.
pub fn drain(database: &Database, reply: &Document) -> ebbdb::Result<Vec<Document>> {
    let (mut reply, mut batch, mut documents) = (reply.clone(), "firstBatch", Vec::new());
    loop {
        let cursor = reply.get_document("cursor")?;
        documents.extend(cursor.get_array(batch)?.iter().map(|document| document.as_document().unwrap().clone()));
        let (id, (_, collection)) = (cursor.get_i64("id")?, cursor.get_str("ns")?.split_once('.').unwrap());
        if id == 0 {
            return Ok(documents);
        }
        (reply, batch) = (database.run_command(doc! { "getMore": id, "collection": collection })?, "nextBatch");
    }
}

/// Checks every index of `c` against the documents.
pub fn assert_valid(database: &Database) {
    let reply = database.run_command(doc! { "validate": "c" }).unwrap();
    assert!(reply.get_bool("valid").unwrap(), "{reply}");
}
