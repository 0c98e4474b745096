//! The commands about users.

use bson::doc;

use crate::support::*;

#[test]
fn users_and_their_changes_outlast_the_server() {
    let (client, server) = start();
    let mut root = Connection::root(&server);
    root.ok("shop", doc! { "createUser": "a,b=c.d", "pwd": "old", "roles": ["read"], "customData": { "desk": 4 } });
    root.ok("shop", doc! { "updateUser": "a,b=c.d", "pwd": "new" });
    root.ok("shop", doc! { "grantRolesToUser": "a,b=c.d", "roles": ["readWrite", { "role": "read", "db": "bank" }] });
    root.ok("shop", doc! { "revokeRolesFromUser": "a,b=c.d", "roles": ["read"] });
    root.ok("shop", doc! { "createUser": "gone", "pwd": "gone", "roles": [] });
    root.ok("shop", doc! { "dropUser": "gone" });
    drop(server);

    let server = ebbdb_server::serve(&client, 0).unwrap();
    let mut connection = Connection::to(&server);
    for (database, user, password) in [("shop", "gone", "gone"), ("shop", "a,b=c.d", "old"), ("shop.a,b=c", "d", "new")]
    {
        assert_eq!(connection.log_in(database, user, password), AUTHENTICATION_FAILED);
    }
    assert_eq!(connection.log_in("shop", "a,b=c.d", "new"), 0);
    let expected = doc! {
        "_id": "shop.a,b=c.d", "user": "a,b=c.d", "db": "shop", "customData": { "desk": 4 },
        "roles": [{ "role": "read", "db": "bank" }, { "role": "readWrite", "db": "shop" }],
        "mechanisms": ["SCRAM-SHA-256"],
    };
    assert_eq!(connection.ok("shop", doc! { "usersInfo": "a,b=c.d" }), doc! { "users": [&expected], "ok": 1.0 });
    assert_eq!(Connection::root(&server).ok("shop", doc! { "usersInfo": 1 }), doc! { "users": [expected], "ok": 1.0 });
}

#[test]
fn mistakes_are_refused_without_repeating_the_password() {
    let (_client, server) = start();
    let mut root = Connection::root(&server);
    let cases = [
        (51003, doc! { "createUser": "ebbdb" }),
        (2, doc! { "createUser": "" }),
        (2, doc! { "pwd": "" }),
        (2, doc! { "pwd": "secret\u{7}" }),
        (14, doc! { "pwd": ["secret"] }),
        (14, doc! { "roles": "read" }),
        (31, doc! { "roles": ["dbOwner"] }),
        (31, doc! { "roles": [{ "role": "root", "db": "shop" }] }),
        (73, doc! { "roles": [{ "role": "read", "db": "" }] }),
        (2, doc! { "mechanisms": ["SCRAM-SHA-1"] }),
        (2, doc! { "digestPassword": false }),
        (238, doc! { "authenticationRestrictions": [{ "clientSource": ["127.0.0.2"] }] }),
    ];
    for (expected, change) in cases {
        let mut command = doc! { "createUser": "ines", "pwd": "secret", "roles": [] };
        command.extend(change);
        let reply = root.run("admin", command.clone());
        assert!(code(&reply) == expected && !reply.to_string().contains("secret"), "{command} {reply}");
    }
    assert_eq!(root.code("admin", doc! { "dropUser": "ines" }), 11);
}

#[test]
fn a_login_under_way_fails_if_the_password_changes() {
    let (_client, server) = start();
    Connection::of_new_user(&server, "ines", &[]);
    let mut connection = Connection::to(&server);
    let (opening, challenge) = connection.begin_login("admin", "ines");
    Connection::root(&server).ok("admin", doc! { "updateUser": "ines", "pwd": "another" });
    assert_eq!(code(&connection.prove("admin", &opening, &challenge, "ines")), AUTHENTICATION_FAILED);
}
