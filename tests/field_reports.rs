//! Faults that users of such indexes have met in other engines. The right values were observed on MongoDB 8.3.7.

use bson::{Bson, DateTime, Document, doc};
use ebbdb::{Collection, IndexOptions};

use crate::support::{all, empty, handles, ids, index, lifetime, unique};

/// Inserts each document, and gives the key of each refusal.
fn refusals<const N: usize>(collection: &Collection<Document>, documents: [Document; N]) -> [Option<Document>; N] {
    documents
        .map(|document| Some(collection.insert_one(document).run().err()?.duplicate_key().unwrap().key_value.clone()))
}

#[test]
fn a_document_does_not_collide_with_its_own_unique_key() {
    let (_, cars) = empty();
    cars.create_index(index(doc! { "plate": 1 }, unique())).run().unwrap();
    let drive = |km| cars.update_one(doc! { "plate": "P1" }, doc! { "$set": { "km": km } }).upsert(true).run().unwrap();
    let (first, second) = (drive(10), drive(20));
    assert_eq!((second.matched_count, second.modified_count, second.upserted_id), (1, 1, None));
    assert_eq!(all(&cars), [doc! { "_id": first.upserted_id.unwrap(), "plate": "P1", "km": 20 }]);
    assert_eq!(cars.delete_one(doc! { "plate": "P1" }).run().unwrap().deleted_count, 1);
}

#[test]
fn null_is_not_missing_in_a_sparse_index() {
    let (_, cards) = empty();
    cards.create_index(index(doc! { "pin": 1 }, unique().sparse(true))).run().unwrap();
    let null = || doc! { "pin": null };
    assert_eq!(refusals(&cards, [doc! {}, doc! {}, null(), null()]), [None, None, None, Some(null())]);
}

#[test]
fn a_unique_path_through_an_empty_array() {
    let no_rooms = || doc! { "rooms": [] };
    let (_, plain) = empty();
    plain.create_index(index(doc! { "rooms.no": 1 }, unique())).run().unwrap();
    assert_eq!(refusals(&plain, [no_rooms(), no_rooms()]), [None, Some(doc! { "rooms.no": null })]);

    let (_, sparse) = empty();
    sparse.create_index(index(doc! { "rooms.no": 1 }, unique().sparse(true))).run().unwrap();
    let rooms = |number| doc! { "rooms": [{ "no": number }, {}] };
    assert_eq!(refusals(&sparse, [no_rooms(), no_rooms(), rooms(1), rooms(2)]), [None, None, None, None]);
}

#[test]
fn a_soft_delete_filter_is_written_with_null() {
    let (_, pages) = empty();
    let create =
        |filter| pages.create_index(index(doc! { "slug": 1 }, unique().partial_filter_expression(filter))).run();
    assert_eq!(create(doc! { "gone": { "$exists": false } }).unwrap_err().code(), 67);
    create(doc! { "gone": null }).unwrap();
    let page = |gone: Bson| doc! { "slug": "s", "gone": gone };
    let refused = refusals(&pages, [doc! { "slug": "s" }, page(Bson::Null), page(DateTime::now().into())]);
    assert_eq!(refused, [None, Some(doc! { "slug": "s" }), None]);
}

#[test]
fn the_unique_check_heeds_the_partial_filter() {
    let (_, titles) = empty();
    for field in ["isbn", "issn"] {
        let when_present = unique().partial_filter_expression(doc! { field: { "$exists": true } });
        titles.create_index(index(doc! { field: 1 }, when_present)).run().unwrap();
    }
    titles.insert_many([doc! { "isbn": "x" }, doc! { "issn": 5 }, doc! { "isbn": "y" }]).run().unwrap();
    let error = titles.insert_one(doc! { "issn": 5.0 }).run().unwrap_err();
    assert_eq!((error.code(), error.duplicate_key().unwrap().index.as_str()), (11000, "issn_1"));
}

#[test]
fn a_lifetime_can_be_added_to_an_existing_index() {
    let (database, events) = empty();
    let create = |options| events.create_index(index(doc! { "at": 1 }, options)).run();
    create(IndexOptions::builder()).unwrap();
    assert_eq!(create(lifetime(60)).unwrap_err().code(), 85);
    let reply = database.run_command(doc! { "collMod": "c", "index": { "name": "at_1", "expireAfterSeconds": 60 } });
    assert_eq!(reply.unwrap(), doc! { "expireAfterSeconds_new": 60, "ok": 1.0 });
    create(lifetime(60)).unwrap();
}

#[test]
fn a_lifetime_survives_compaction_and_reopening() {
    let folder = tempfile::tempdir().unwrap();
    let dated = |id, year| doc! { "_id": id, "at": DateTime::builder().year(year).month(1).day(1).build().unwrap() };
    let client = ebbdb::open(&folder).unwrap();
    let (database, events) = handles(&client);
    events.create_index(index(doc! { "at": 1 }, lifetime(3600))).run().unwrap();
    events.insert_one(dated(1, 2999)).run().unwrap();
    database.run_command(doc! { "compact": "c" }).unwrap();
    client.close().unwrap();

    let (_, events) = handles(&ebbdb::open(&folder).unwrap());
    events.insert_one(dated(2, 2001)).run().unwrap();
    assert_eq!(ids(&events), [1]);
    assert_eq!(events.list_indexes().run().unwrap()[1], index(doc! { "at": 1 }, lifetime(3600).name("at_1")));
}
