//! Who may do what.

use bson::{Document, doc, rawdoc};
use ebbdb::Client;

use crate::support::*;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    None,
    Read,
    Write,
    Root,
}

/// Every command that can name `collection`, with the database to send it to and the least role that may.
/// In this order, all succeed.
fn commands_on<'a>(database: &'a str, collection: &str) -> Vec<(Level, &'a str, Document)> {
    let c = collection;
    let aggregate = |stage: Document| doc! { "aggregate": "other", "pipeline": [stage], "cursor": {} };
    let lookup = doc! { "$lookup": { "from": c, "pipeline": [], "as": "found" } };
    let reads = [
        doc! { "find": c },
        doc! { "count": c },
        doc! { "distinct": c, "key": "_id" },
        doc! { "aggregate": c, "pipeline": [], "cursor": {} },
        aggregate(lookup.clone()),
        aggregate(doc! { "$lookup": { "from": c, "localField": "a", "foreignField": "b", "as": "found" } }),
        aggregate(doc! { "$lookup": { "from": "other", "pipeline": [lookup.clone()], "as": "found" } }),
        aggregate(doc! { "$unionWith": c }),
        aggregate(doc! { "$unionWith": { "coll": "other", "pipeline": [{ "$unionWith": { "coll": c } }] } }),
        aggregate(doc! { "$facet": { "a": [], "b": [lookup] } }),
    ];
    let writes = [
        doc! { "update": c, "updates": [{ "q": {}, "u": { "$set": { "a": 1 } } }] },
        doc! { "findAndModify": c, "update": { "$set": { "b": 1 } } },
        doc! { "findandmodify": c, "remove": true },
        doc! { "delete": c, "deletes": [{ "q": {}, "limit": 1 }] },
    ];
    let mut all = Vec::new();
    for (level, commands) in [(Level::Read, &reads[..]), (Level::Write, &writes)] {
        for command in commands {
            all.extend([(level, database, doc! { "explain": command }), (level, database, command.clone())]);
        }
    }
    let (name, other) = (format!("{database}.{c}"), format!("{database}.renamed"));
    all.extend([
        (Level::Read, database, doc! { "listIndexes": c }),
        (Level::Read, database, doc! { "collStats": c }),
        (Level::Read, database, doc! { "killCursors": c, "cursors": [1_i64] }),
        (Level::Root, database, doc! { "collMod": c }),
        (Level::Root, database, doc! { "validate": c }),
        (Level::Root, database, doc! { "compact": c }),
        (Level::Write, database, doc! { "insert": c, "documents": [{}] }),
        (Level::Write, database, doc! { "createIndexes": c, "indexes": [{ "key": { "a": 1 }, "name": "a" }] }),
        (Level::Write, database, doc! { "dropIndexes": c, "index": "a" }),
        (Level::Write, database, doc! { "deleteIndexes": c, "index": "*" }),
        (Level::Write, "admin", doc! { "renameCollection": &name, "to": &other }),
        (Level::Write, "admin", doc! { "renameCollection": other, "to": name, "dropTarget": true }),
        (Level::Write, database, doc! { "drop": c }),
        (Level::Write, database, doc! { "create": c }),
        (Level::Root, database, doc! { "dropDatabase": 1 }),
    ]);
    all
}

fn all_commands() -> Vec<(Level, &'static str, Document)> {
    let of_root = [
        doc! { "serverStatus": 1 },
        doc! { "fsync": 1 },
        doc! { "killAllSessions": [] },
        doc! { "getLog": "startupWarnings" },
        doc! { "getParameter": "*" },
        doc! { "setParameter": 1, "ttlMonitorEnabled": false },
        doc! { "createUser": "new", "pwd": "x", "roles": ["root"] },
        doc! { "updateUser": "new", "pwd": "y" },
        doc! { "revokeRolesFromUser": "new", "roles": ["root"] },
        doc! { "grantRolesToUser": "new", "roles": ["root"] },
        doc! { "usersInfo": 1 },
        doc! { "usersInfo": "new" },
        doc! { "usersInfo": { "forAllDBs": true } },
        doc! { "dropUser": "new" },
    ];
    let mut all = Vec::from(of_root.map(|command| (Level::Root, "admin", command)));
    all.extend([doc! { "listCollections": 1 }, doc! { "dbStats": 1 }].map(|command| (Level::Read, "shop", command)));
    all.extend(commands_on("shop", "orders"));
    all
}

fn contents(client: &Client, database: &str, collection: &str) -> Vec<Document> {
    let found = client.database(database).collection(collection).find(doc! {}).run().unwrap();
    found.map(Result::unwrap).collect()
}

#[test]
fn each_role_can_run_its_commands_and_no_others() {
    let grants: [(Level, &[_]); _] = [
        (Level::None, &[]),
        (Level::None, &[("readWrite", "bank"), ("readWrite", "admin"), ("readWrite", "Shop"), ("read", "sho")]),
        (Level::Read, &[("read", "shop"), ("readWrite", "bank")]),
        (Level::Write, &[("readWrite", "shop")]),
        (Level::Root, &[("root", "admin")]),
    ];
    for (level, roles) in grants {
        let (client, server) = start();
        let before = contents(&client, "shop", "orders");
        let mut connection = Connection::of_new_user(&server, "ines", roles);
        for (needed, database, command) in all_commands() {
            let reply = connection.run(database, command.clone());
            assert_eq!(code(&reply), if level >= needed { 0 } else { UNAUTHORIZED }, "{roles:?} {command} {reply}");
        }
        assert_eq!(contents(&client, "shop", "orders") == before, level < Level::Write);
        if level < Level::Root {
            for command in [doc! { "backup": "nowhere" }, doc! { "retainChanges": 1 }] {
                assert_eq!(connection.code("admin", command), UNAUTHORIZED);
            }
        }
    }
}

#[test]
fn nothing_but_the_handshake_works_without_a_finished_login() {
    let (client, server) = start();
    let before = contents(&client, "shop", "orders");
    let right = password(&server).unwrap();
    let attempts: [&dyn Fn(&mut Connection); _] = [
        &|_| {},
        &|c| assert_eq!(c.log_in("admin", "ebbdb", "wrong"), AUTHENTICATION_FAILED),
        &|c| assert_eq!(c.log_in("admin", "nobody", right), AUTHENTICATION_FAILED),
        &|c| assert_eq!(c.log_in("shop", "ebbdb", right), AUTHENTICATION_FAILED),
        &|c| assert_eq!(code(&c.begin_login("admin", "ebbdb").1), 0),
        &|c| assert_ne!(c.code("admin", sasl("saslContinue", "")), 0),
        &|c| {
            c.begin_login("admin", "ebbdb");
            assert_eq!(c.code("admin", sasl("saslContinue", "")), AUTHENTICATION_FAILED);
        },
        &|c| {
            let (opening, challenge) = c.begin_login("admin", "ebbdb");
            assert_eq!(code(&c.prove("admin", &opening, &challenge, "wrong")), AUTHENTICATION_FAILED);
            assert_ne!(code(&c.prove("admin", &opening, &challenge, right)), 0, "a challenge allows one guess");
            assert_ne!(c.code("admin", sasl("saslContinue", "")), 0);
        },
        &|c| {
            assert_eq!(c.log_in("admin", "ebbdb", right), 0);
            c.ok("admin", doc! { "logout": 1 });
        },
    ];
    for attempt in attempts {
        let mut connection = Connection::to(&server);
        attempt(&mut connection);
        let others = [doc! { "listDatabases": 1 }, doc! { "getMore": 1_i64, "collection": "orders" }];
        for (_, database, command) in all_commands().into_iter().chain(others.map(|c| (Level::None, "admin", c))) {
            assert_eq!(connection.code(database, command.clone()), UNAUTHORIZED, "{command}");
        }
        connection.send(&message(2, "shop", doc! { "drop": "orders" }, &[]));
        connection.ok("admin", doc! { "hello": 1 });
    }
    assert_eq!(contents(&client, "shop", "orders"), before);
}

#[test]
fn no_role_reaches_the_credentials() {
    let (client, server) = start();
    let mut connections =
        [Connection::of_new_user(&server, "ines", &[("readWrite", "admin")]), Connection::root(&server)];
    let before = contents(&client, "admin", "system.users");
    assert_eq!(before.len(), 1);
    for connection in &mut connections {
        for (_, database, command) in commands_on("admin", "system.users") {
            assert_eq!(connection.code(database, command.clone()), UNAUTHORIZED, "{command}");
        }
        connection.ok("admin", doc! { "insert": "other", "documents": [{}] });
        for filter in [doc! {}, doc! { "$or": [{ "name": "system.users" }, { "name": "other" }] }] {
            let listed = connection.ok("admin", doc! { "listCollections": 1, "nameOnly": true, "filter": filter });
            assert_eq!(batch(&listed), [doc! { "name": "other", "type": "collection" }.into()]);
        }
        assert_ne!(connection.code("admin", doc! { "usersInfo": "ines", "showCredentials": true }), 0);
        assert_ne!(connection.code("admin.system", doc! { "find": "users" }), 0);
    }
    assert_eq!(contents(&client, "admin", "system.users"), before);
}

#[test]
fn a_command_cannot_leave_its_database() {
    let (client, server) = start();
    let mut ines = Connection::of_new_user(&server, "ines", &[("readWrite", "shop")]);
    let aggregate = |stage| doc! { "aggregate": "orders", "pipeline": [stage], "cursor": {} };
    let commands = [
        aggregate(doc! { "$lookup": { "from": { "db": "bank", "coll": "orders" }, "pipeline": [], "as": "a" } }),
        aggregate(doc! { "$lookup": { "from": "orders", "db": "bank", "pipeline": [], "as": "a" } }),
        aggregate(doc! { "$unionWith": { "db": "bank", "coll": "orders" } }),
        aggregate(doc! { "$out": { "db": "bank", "coll": "orders" } }),
        aggregate(doc! { "$merge": { "into": { "db": "bank", "coll": "orders" } } }),
    ];
    for command in commands {
        assert_ne!(ines.code("shop", command.clone()), 0, "{command}");
    }
    for (from, to) in [("bank.orders", "shop.loot"), ("shop.orders", "bank.loot")] {
        assert_eq!(ines.code("admin", doc! { "renameCollection": from, "to": to }), UNAUTHORIZED);
    }
    let explained = ines.ok("shop", doc! { "explain": { "find": "orders", "$db": "bank" } });
    assert_eq!(explained.get_document("queryPlanner").unwrap().get_str("namespace").unwrap(), "shop.orders");

    let mut repeating = |command: bson::RawDocumentBuf| {
        ines.send(&frame(2013, &[&[0; 5], command.as_bytes()].concat()));
        ines.receive().unwrap()
    };
    let found = repeating(rawdoc! { "find": "orders", "limit": 1, "$db": "shop", "$db": "bank" });
    assert_eq!(batch(&found), [doc! { "_id": 1, "from": "shop" }.into()]);
    assert_ne!(
        code(&repeating(rawdoc! { "renameCollection": "shop.orders", "to": "shop.a", "to": "bank.a", "$db": "admin" })),
        0
    );
    assert_eq!(client.database("bank").list_collection_names().run().unwrap(), ["orders"]);

    let listed = ines.ok("admin", doc! { "listDatabases": 1, "nameOnly": true, "authorizedDatabases": false });
    assert_eq!(listed.get_array("databases").unwrap(), &[doc! { "name": "shop" }.into()]);
}

#[test]
fn a_cursor_is_its_users_on_any_connection_and_nobody_elses() {
    let (_client, server) = start();
    let mut ines = Connection::of_new_user(&server, "ines", &[("read", "shop")]);
    let opened = ines.ok("shop", doc! { "find": "orders", "batchSize": 0 });
    let id = opened.get_document("cursor").unwrap().get_i64("id").unwrap();
    let more = || doc! { "getMore": id, "collection": "orders", "batchSize": 1 };
    let (mut omar, mut root) =
        (Connection::of_new_user(&server, "omar", &[("read", "shop")]), Connection::root(&server));
    assert_eq!([omar.code("shop", more()), root.code("shop", more())], [CURSOR_NOT_FOUND; 2]);
    omar.ok("shop", doc! { "killCursors": "orders", "cursors": [id] });
    assert_eq!(batch(&Connection::of(&server, "ines", "ines").ok("shop", more())).len(), 1);

    root.ok("admin", doc! { "updateUser": "ines", "roles": [{ "role": "read", "db": "bank" }] });
    assert_eq!(ines.code("shop", more()), UNAUTHORIZED);
    assert_eq!(ines.code("bank", more()), UNAUTHORIZED);

    root.ok("admin", doc! { "dropUser": "ines" });
    let mut namesake = Connection::of_new_user(&server, "ines", &[("read", "shop")]);
    assert_eq!(namesake.code("shop", more()), CURSOR_NOT_FOUND);
    assert_eq!(ines.code("shop", doc! { "find": "orders" }), UNAUTHORIZED);
}
