//! Framing, and what a misbehaving client can and can't do to the others.

use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bson::{Document, doc};
use ebbdb::{Clock, OpenOptions};
use ebbdb_server::ServeOptions;

use crate::support::*;

const PROTOCOL_ERROR: i32 = 17;

fn sequence(name: &str, documents: &[Document]) -> Vec<u8> {
    let documents = documents.iter().flat_map(|document| document.to_vec().unwrap());
    let body: Vec<_> = name.bytes().chain([0]).chain(documents).collect();
    [&[1], &(body.len() as u32 + 4).to_le_bytes()[..], &body].concat()
}

fn legacy(namespace: &str, command: Document) -> Vec<u8> {
    frame(2004, &[&[0; 4], namespace.as_bytes(), &[0; 9], &command.to_vec().unwrap()].concat())
}

#[test]
fn op_query_serves_the_handshake_only() {
    let (_client, server) = start();
    let mut root = Connection::root(&server);
    for hello in [doc! { "isMaster": 1 }, doc! { "$query": { "ismaster": 1 }, "$readPreference": {} }] {
        root.send(&legacy("admin.$cmd", hello));
        assert!(root.receive().unwrap().get_bool("ismaster").unwrap());
    }
    for request in [legacy("shop.$cmd", doc! { "find": "orders" }), legacy("shop.orders", doc! {})] {
        root.send(&request);
        assert_eq!(code(&root.receive().unwrap()), 352);
    }
}

#[test]
fn messages_may_be_unanswered_joined_split_and_large() {
    let (_client, server) = start();
    let mut root = Connection::root(&server);
    root.0.set_nodelay(true).unwrap();
    let large = vec![doc! { "text": "x".repeat(9 << 20) }; 2];
    let insert = |documents| message(2, "shop", doc! { "insert": "orders" }, &sequence("documents", documents));
    let small = [doc! { "_id": 1 }];
    root.send(&[insert(&small), insert(&large), message(2, "shop", doc! { "nonesuch": 1 }, &[])].concat());
    message(0, "shop", doc! { "count": "orders" }, &[]).chunks(3).for_each(|part| root.send(part));
    assert_eq!(root.receive().unwrap(), doc! { "n": 5, "ok": 1.0 });
    assert_eq!(batch(&root.ok("shop", doc! { "find": "orders" })).len(), 4);
}

#[test]
fn a_checksum_is_checked() {
    let (_client, server) = start();
    let mut ping = message(1, "admin", doc! { "ping": 1 }, &[0; 4]);
    let (covered, checksum) = ping.split_last_chunk_mut().unwrap();
    *checksum = crc32c::crc32c(covered).to_le_bytes();
    let mut connection = Connection::to(&server);
    connection.send(&ping);
    assert_eq!(code(&connection.receive().unwrap()), 0);
    ping[4] ^= 1;
    connection.send(&ping);
    assert_eq!(code(&connection.receive().unwrap()), PROTOCOL_ERROR);
    assert_eq!(connection.receive(), None);
}

#[test]
fn an_oversize_message_is_refused_before_it_arrives() {
    let (_client, server) = start();
    let cases =
        [(Connection::to(&server), 20_000, UNAUTHORIZED), (Connection::root(&server), 48_000_001, PROTOCOL_ERROR)];
    for (mut connection, length, expected) in cases {
        connection.send([length, 1, 0, 2013].map(u32::to_le_bytes).as_flattened());
        assert_eq!(code(&connection.receive().unwrap()), expected);
        assert_eq!(connection.receive(), None);
    }
}

#[test]
fn damaged_messages_cause_no_panic_and_hold_nobody_up() {
    let client = OpenOptions::new().open_in_memory().unwrap();
    let server = ServeOptions::new().port(0).authentication(false).serve(&client).unwrap();
    let mut bystander = Connection::to(&server);
    let lookup = doc! { "$lookup": { "from": "b", "pipeline": [], "as": "c" } };
    let samples = [
        legacy("admin.$cmd", doc! { "$query": { "isMaster": 1, "client": { "os": {} } } }),
        message(0, "shop", doc! { "insert": "orders" }, &sequence("documents", &[doc! { "a": [1] }, doc! {}])),
        message(0, "admin", doc! { "explain": { "aggregate": "a", "pipeline": [lookup], "cursor": {} } }, &[]),
        message(0, "admin", doc! { "listCollections": 1, "filter": { "name": "a" } }, &[]),
        message(0, "admin", doc! { "usersInfo": [{ "user": "a", "db": "b" }] }, &[]),
        message(0, "admin", sasl("saslStart", "n,,n=é,r=nonce"), &[]),
    ];
    let mut stalled = Connection::to(&server);
    stalled.send(&samples[1][..30]);
    let mut random = fastrand::Rng::with_seed(1);
    for sample in samples.iter().cycle().take(1500) {
        let mut damaged = sample.clone();
        for _ in 0..random.usize(1..4) {
            damaged[random.usize(..sample.len())] = [0, 1, 3, 255, random.u8(..)][random.usize(..5)];
        }
        let mut connection = Connection::to(&server);
        connection.send(&damaged);
        let _ = connection.0.shutdown(Shutdown::Write);
        while let Some(reply) = connection.receive() {
            assert_ne!(code(&reply), 1, "{damaged:?}");
        }
    }
    bystander.ok("shop", doc! { "validate": "orders" });
}

/// A clock that panics once in a connection's thread, when it is armed.
#[derive(Debug, Clone, Default)]
struct Trap(Arc<AtomicBool>);

impl Clock for Trap {
    fn now(&self) -> i64 {
        let is_serving = std::thread::current().name() == Some("ebbdb-client");
        assert!(!(is_serving && self.0.swap(false, Ordering::Relaxed)), "a planted bug");
        0
    }
}

#[test]
fn a_panic_ends_only_its_connection() {
    let trap = Trap::default();
    let (_client, server) = start_with(OpenOptions::new().clock(trap.clone()));
    let mut bystander = Connection::root(&server);
    let insert = || doc! { "insert": "orders", "documents": [{}] };
    for command in [insert(), doc! { "find": "orders", "filter": { "from": "shop" } }] {
        let mut victim = Connection::root(&server);
        trap.0.store(true, Ordering::Relaxed);
        assert_eq!(victim.code("shop", command), 1);
        assert_eq!(victim.receive(), None);
        bystander.ok("shop", insert());
    }
    assert_eq!(bystander.ok("shop", doc! { "count": "orders" }).get_i32("n").unwrap(), 5);
}

#[test]
fn an_abandoned_cursor_is_closed() {
    let (_client, server) = start();
    let mut root = Connection::root(&server);
    Connection::root(&server).ok("shop", doc! { "find": "orders", "batchSize": 1 });
    let open = |root: &mut Connection| {
        let status = root.ok("admin", doc! { "serverStatus": 1 });
        let open = ["metrics", "cursor", "open"].iter().fold(&status, |part, name| part.get_document(name).unwrap());
        open.get_i64("total").unwrap()
    };
    assert_eq!(open(&mut root), 1);
    root.ok("admin", doc! { "setParameter": 1, "cursorTimeoutMillis": 1 });
    let began = Instant::now();
    while open(&mut root) > 0 {
        assert!(began.elapsed() < Duration::from_secs(30));
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn dropping_the_server_ends_its_connections_and_leaves_the_database_open() {
    let (client, server) = start();
    let (mut idle, mut stalled, address) = (Connection::root(&server), Connection::root(&server), server.address());
    stalled.send(&[100, 0, 0]);
    let error = ebbdb_server::serve(&client, address.port()).unwrap_err();
    assert!(error.to_string().starts_with(&format!("cannot listen on {address}")), "{error}");
    drop(server);
    assert_eq!((idle.receive(), stalled.receive()), (None, None));
    assert_eq!(client.database("shop").collection::<Document>("orders").count_documents(doc! {}).run().unwrap(), 3);
    let _again = ebbdb_server::serve(&client, address.port()).unwrap();
    TcpStream::connect(address).unwrap();
}
