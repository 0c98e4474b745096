//! The user that the server makes, and the file with its password.

use std::fs;
use std::path::Path;

use bson::doc;
use ebbdb::OpenOptions;
use ebbdb_server::{ServeOptions, Server};

use crate::support::*;

/// Serves the folder for the length of `visit`, and returns the password in its URI, having seen that it works.
fn serve(folder: &Path, read_only: bool, visit: impl FnOnce(&Server)) -> Option<String> {
    let client = OpenOptions::new().read_only(read_only).open(folder).unwrap();
    let server = ebbdb_server::serve(&client, 0).unwrap();
    let password = password(&server).map(str::to_owned);
    if let Some(password) = &password {
        Connection::root(&server).ok("admin", doc! { "serverStatus": 1 });
        assert!(!format!("{server:?}").contains(password));
    }
    visit(&server);
    drop(server);
    client.close().unwrap();
    password
}

fn refuses(password: &str) -> impl FnOnce(&Server) {
    move |server| assert_eq!(Connection::to(server).log_in("admin", "ebbdb", password), AUTHENTICATION_FAILED)
}

#[test]
fn the_password_stays_until_its_file_is_removed() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, file) = (folder.path(), folder.path().join("ebbdb.password"));
    let first = serve(folder, false, |_| {}).unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap().trim(), first);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::PermissionsExt::mode(&file.metadata().unwrap().permissions()) & 0o777, 0o600);
    for read_only in [false, true] {
        assert_eq!(serve(folder, read_only, |_| {}).as_ref(), Some(&first));
    }
    fs::remove_file(&file).unwrap();
    let second = serve(folder, false, refuses(&first));
    assert_eq!(serve(folder, false, refuses(&first)), second);
}

#[test]
fn a_restart_brings_back_no_password_that_was_changed_or_dropped() {
    for command in [doc! { "updateUser": "ebbdb", "pwd": "chosen" }, doc! { "dropUser": "ebbdb" }] {
        let folder = tempfile::tempdir().unwrap();
        let first = serve(folder.path(), false, |server| {
            Connection::of_new_user(server, "ines", &[("root", "admin")]).ok("admin", command);
        });
        assert_eq!(serve(folder.path(), false, refuses(&first.unwrap())), None);
    }
}

#[test]
fn with_no_user_left_there_is_a_new_password() {
    let folder = tempfile::tempdir().unwrap();
    let first =
        serve(folder.path(), false, |server| _ = Connection::root(server).ok("admin", doc! { "dropUser": "ebbdb" }));
    assert!(serve(folder.path(), false, refuses(&first.unwrap())).is_some());
}

#[test]
fn without_authentication_or_without_writing_no_user_is_stored() {
    let folder = tempfile::tempdir().unwrap();
    let client = ebbdb::open(&folder).unwrap();
    let server = ServeOptions::new().port(0).authentication(false).serve(&client).unwrap();
    Connection::to(&server).ok("shop", doc! { "insert": "orders", "documents": [{}] });
    assert_eq!(client.list_database_names().run().unwrap(), ["shop"]);
    drop(server);
    client.close().unwrap();

    let first = serve(folder.path(), true, |server| {
        assert_eq!(Connection::to(server).code("shop", doc! { "find": "orders" }), UNAUTHORIZED);
        let mut root = Connection::root(server);
        assert_eq!(batch(&root.ok("shop", doc! { "find": "orders" })).len(), 1);
        assert_ne!(root.code("shop", doc! { "drop": "orders" }), 0);
        assert_ne!(root.code("shop", doc! { "createUser": "ines", "pwd": "ines", "roles": [] }), 0);
        assert_eq!(Connection::to(server).log_in("shop", "ines", "ines"), AUTHENTICATION_FAILED);
    });
    assert!(serve(folder.path(), true, refuses(&first.unwrap())).is_some());
    assert!(!folder.path().join("ebbdb.password").exists());
}
