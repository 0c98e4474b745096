//! What only a real folder has: permissions, other processes and large offsets.

use std::io::{BufRead, BufReader, ErrorKind};
use std::process::{Command, Stdio};
use std::{assert_matches, env, fs, io};

use ebbdb_disk::{Access, Disk, Error, RealDisk, create_private_file, replace_private_file};

#[test]
fn looking_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    assert_matches!(RealDisk::open(folder.path().join("absent")), Err(Error::Missing { .. }));
    let _lock = RealDisk::open(folder.path()).unwrap().lock(Access::Read).unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_file_is_not_a_folder() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_matches!(RealDisk::open(file.path()), Err(Error::Io { .. }));
    assert_matches!(RealDisk::create(file.path()), Err(Error::Io { .. }));
}

#[test]
fn a_private_file_is_replaced_only_on_request() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("secret");
    create_private_file(&path, b"one").unwrap();
    let refusal = create_private_file(&path, b"two");
    assert_matches!(refusal, Err(Error::Io { source, .. }) if source.kind() == ErrorKind::AlreadyExists);
    assert_eq!(fs::read(&path).unwrap(), b"one");
    replace_private_file(&path, b"three").unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"three");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
#[cfg(unix)]
fn only_the_owner_has_access() {
    use std::os::unix::fs::PermissionsExt;
    let root = tempfile::tempdir().unwrap();
    let disk = RealDisk::create(root.path().join("a/b")).unwrap();
    disk.create("file").unwrap();
    drop(disk.lock(Access::Write).unwrap());
    create_private_file(disk.path().join("secret"), b"").unwrap();
    for (name, mode) in [("a", 0o700), ("a/b", 0o700), ("a/b/file", 0o600), ("a/b/lock", 0o600), ("a/b/secret", 0o600)]
    {
        assert_eq!(fs::metadata(root.path().join(name)).unwrap().permissions().mode() & 0o777, mode, "{name}");
    }
}

#[test]
#[cfg(unix)]
fn deleting_the_lock_file_does_not_break_the_lock() {
    let folder = tempfile::tempdir().unwrap();
    let disk = RealDisk::open(folder.path()).unwrap();
    let _lock = disk.lock(Access::Write).unwrap();
    fs::remove_file(folder.path().join("lock")).unwrap();
    assert_matches!(disk.lock(Access::Write), Err(Error::Locked { .. }));
}

#[test]
#[cfg(target_os = "linux")] // Elsewhere the file may not be sparse.
fn offsets_reach_past_4_gib() {
    let folder = tempfile::tempdir().unwrap();
    let file = RealDisk::open(folder.path()).unwrap().create("large").unwrap();
    file.write_at(5 << 30, b"far").unwrap();
    assert_eq!(file.map().unwrap().get(5 << 30, 3), Some(&b"far"[..]));
    assert_eq!(file.map().unwrap().get(1 << 30, 3), Some(&[0; 3][..]));
}

/// Runs itself again as the holder, which keeps the lock until it is killed.
#[test]
fn the_lock_names_its_holder_and_dies_with_it() {
    if let Some(folder) = env::var_os("EBBDB_TEST_LOCK") {
        let _lock = RealDisk::open(folder).unwrap().lock(Access::Write).unwrap();
        println!("locked");
        io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut holder = Command::new(env::current_exe().unwrap())
        .args(["the_lock_names_its_holder", "--nocapture"])
        .env("EBBDB_TEST_LOCK", folder.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    assert!(BufReader::new(holder.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap().ends_with("locked")));

    let disk = RealDisk::open(folder.path()).unwrap();
    let name = format!("process {} (disk-", holder.id());
    for access in [Access::Read, Access::Write] {
        let message = disk.lock(access).unwrap_err().to_string();
        assert!(message.contains(&name) && message.contains("server's command"), "{message}");
    }
    assert!(fs::read_to_string(folder.path().join("lock")).unwrap().starts_with(&name));
    holder.kill().unwrap();
    holder.wait().unwrap();
    drop(disk.lock(Access::Write).unwrap());
}
