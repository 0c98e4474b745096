//! Who closes cursors, and how many stay open.

use bson::{Document, Uuid, doc};
use ebbdb::OpenOptions;
use ebbdb_server::Server;

use crate::support::*;

const MIB: usize = 1 << 20;

fn reader(server: &Server, name: &str) -> Connection {
    Connection::of_new_user(server, name, &[("read", "shop")])
}

fn open(connection: &mut Connection, command: Document) -> i64 {
    connection.ok("shop", command).get_document("cursor").unwrap().get_i64("id").unwrap()
}

fn open_plain(connection: &mut Connection) -> i64 {
    open(connection, doc! { "find": "orders", "batchSize": 0 })
}

fn is_open(connection: &mut Connection, id: i64) -> bool {
    connection.code("shop", doc! { "getMore": id, "collection": "orders", "batchSize": 1 }) != CURSOR_NOT_FOUND
}

fn count(root: &mut Connection) -> i64 {
    let status = root.ok("admin", doc! { "serverStatus": 1 });
    let open = ["metrics", "cursor", "open"].iter().fold(&status, |outer, name| outer.get_document(name).unwrap());
    open.get_i64("total").unwrap()
}

#[test]
fn ending_a_session_closes_its_cursors_and_no_others() {
    let (_client, server) = start();
    let (mut ines, mut omar) = (reader(&server, "ines"), reader(&server, "omar"));
    let sessions = [(); 2].map(|()| doc! { "id": Uuid::new() });
    let ids = sessions.each_ref().map(|it| open(&mut ines, doc! { "find": "orders", "batchSize": 0, "lsid": it }));
    ines.ok("admin", doc! { "endSessions": [&sessions[0]] });
    for other in [&mut omar, &mut Connection::to(&server)] {
        other.ok("admin", doc! { "endSessions": [&sessions[1]] });
    }
    assert_eq!(ids.map(|id| is_open(&mut ines, id)), [false, true]);
}

#[test]
fn root_closes_one_cursor_those_of_a_user_or_all() {
    let (_client, server) = start();
    let (mut ines, mut omar, mut root) = (reader(&server, "ines"), reader(&server, "omar"), Connection::root(&server));
    let [first, ..] = [(); 3].map(|()| open_plain(&mut ines));
    open_plain(&mut omar);
    let steps = [
        ("shop", doc! { "killCursors": "orders", "cursors": [first] }, 4),
        ("admin", doc! { "killAllSessions": [{ "user": "omar", "db": "admin" }] }, 3),
        ("admin", doc! { "dropUser": "ines" }, 1),
    ];
    open_plain(&mut root);
    for (database, command, left) in steps {
        root.ok(database, command);
        assert_eq!(count(&mut root), left);
    }
    open_plain(&mut omar);
    assert_ne!(root.code("admin", doc! { "killAllSessions": ["omar"] }), 0);
    root.ok("admin", doc! { "killAllSessions": [] });
    assert_eq!(count(&mut root), 0);
}

#[test]
fn past_10_000_cursors_the_user_with_the_most_loses_its_oldest() {
    let (_client, server) = start();
    let (mut ines, mut omar) = (reader(&server, "ines"), reader(&server, "omar"));
    let own = open_plain(&mut ines);
    let leaked = Vec::from_fn(10_001, |_| open_plain(&mut omar));
    assert_eq!(count(&mut Connection::root(&server)), 10_000);
    assert_eq!([0, 1, 2, 10_000].map(|place| is_open(&mut omar, leaked[place])), [false, false, true, true]);
    assert!(is_open(&mut ines, own));
}

#[test]
fn parked_sorts_groups_and_documents_share_a_limit() {
    let aggregate =
        |stages: &[Document]| doc! { "aggregate": "orders", "pipeline": stages, "cursor": { "batchSize": 0 } };
    let (sort, slim) = (doc! { "$sort": { "from": -1 } }, doc! { "$project": { "_id": 0, "n": "$_id.n" } });
    let group = doc! { "$group": { "_id": { "n": "$_id", "s": "$s" } } };
    // With a budget of 64 MiB they hold 16 MiB in memory; with a smaller one, a file.
    let cases = [
        (64 * MIB, doc! { "find": "orders", "sort": { "from": -1 }, "projection": { "n": "$_id" }, "batchSize": 0 }),
        (64 * MIB, aggregate(&[group, slim.clone()])),
        (64 * MIB, aggregate(&[doc! { "$set": { "a": 1 } }, sort.clone(), slim.clone()])),
        (4 * MIB, aggregate(&[sort, slim])),
        (4 * MIB, doc! { "find": "orders", "batchSize": 0, "filter": { "s": { "$ne": "y".repeat(2 * MIB) } } }),
    ];
    for (memory_budget, command) in cases {
        let (client, server) = start_with(OpenOptions::new().memory_budget(memory_budget));
        let large = (4..20).map(|id| doc! { "_id": id, "s": "x".repeat(MIB) });
        client.database("shop").collection::<Document>("orders").insert_many(large).run().unwrap();
        let (mut ines, mut root) = (reader(&server, "ines"), Connection::root(&server));
        let own = open_plain(&mut ines);
        for _ in 0..20 {
            // The work is done by the first `getMore`.
            let id = open(&mut root, command.clone());
            assert!(is_open(&mut root, id));
        }
        let left = count(&mut root);
        assert!((4..=18).contains(&left) && is_open(&mut ines, own), "{left} at {memory_budget}");
    }
}
