//! The `ebbdb` binary, run as its users run it.

#![allow(clippy::unwrap_used, reason = "the helpers of tests are tests too")]

mod amp;
mod docs;
mod dump;
mod import;
mod limits;
mod manners;
mod shell;
mod upkeep;

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

/// A working folder, in which `db` is the database.
struct Sandbox(tempfile::TempDir);

/// What a command did.
struct Run {
    status: i32,
    out: String,
    err: String,
}

impl Sandbox {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn spawn(&self, arguments: &[&str]) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ebbdb"));
        command.args(arguments).current_dir(self.0.path()).env("NO_COLOR", "1");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn run_with(&self, arguments: &[&str], input: &[u8]) -> Run {
        let mut child = self.spawn(arguments);
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }

    /// Runs a command line whose arguments hold no spaces.
    fn run(&self, line: &str) -> Run {
        self.run_with(&line.split(' ').collect::<Vec<_>>(), b"")
    }

    /// The value of the last statement, as JSON.
    fn eval(&self, code: &str) -> String {
        self.run_with(&["shell", "db", "--json", "--eval", code], b"").ok().lines().last().unwrap_or("").to_owned()
    }
}

impl Run {
    /// The output of a command that must have succeeded.
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.status, 0, "{}", self.err);
        self.out
    }

    /// The output of a command that must have failed and named `cause`.
    #[track_caller]
    fn fails_with(self, cause: &str) -> String {
        assert!(self.status == 1 && self.err.contains(cause), "status {}, not {cause:?}: {}", self.status, self.err);
        self.out
    }
}
