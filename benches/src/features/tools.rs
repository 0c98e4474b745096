//! The command-line tools, each beside what does its job in MongoDB.
//!
//! ebbdb's time includes starting a process and opening the folder. MongoDB's server is already running, and warm.

use std::path::{self, Path};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bson::{Document, doc};
use tempfile::TempDir;

use super::commands::aggregate;
use super::copy_files;
use super::measure::{Answer, Interface};
use super::servers::Server;

type Peer = fn(&Site) -> Result<()>;

#[derive(Clone)]
pub struct Tool {
    /// The subcommand follows `ebbdb `.
    pub name: &'static str,
    /// Those after the database's folder. Paths are in a scratch folder.
    arguments: &'static str,
    /// The tool that makes its input, which is not timed.
    input: Option<Box<Tool>>,
    pub peer_name: &'static str,
    peer: Peer,
}

/// A running MongoDB.
pub struct Site<'a> {
    pub server: &'a Server,
    pub dir: &'a Path,
    pub scratch: &'a TempDir,
    pub mongod: &'a Path,
}

impl Site<'_> {
    fn send(&self, command: Document) -> Result<()> {
        self.server.call(&[self.server.prepare(command)?], &mut Answer::default())
    }

    /// Runs one of MongoDB's tools in the scratch folder.
    fn run(&self, tool: &str, arguments: &str) -> Result<()> {
        let mut command = Command::new(self.mongod.with_file_name(tool));
        command.arg(format!("--host={}", self.server.address)).arg("--quiet").args(arguments.split(' '));
        output_of(command.current_dir(self.scratch).stdout(Stdio::null())).map(drop)
    }

    fn forecast(&self) -> Result<()> {
        let day = doc! { "$dateTrunc": { "date": "$expiresAt", "unit": "day" } };
        self.send(aggregate("sessions", [doc! { "$group": { "_id": { "day": day }, "n": { "$sum": 1 } } }]))
    }

    /// Leaves out the journal's folder, since all that it holds has just been flushed.
    fn copy(&self) -> Result<()> {
        self.server.admin(doc! { "fsync": 1, "lock": true })?;
        copy_files(self.dir, &self.scratch.path().join("copy"))?;
        self.server.admin(doc! { "fsyncUnlock": 1 }).map(drop)
    }
}

/// For a collection called `sessions`.
pub fn all() -> Vec<Tool> {
    let tool = |name, arguments, peer_name, peer| Tool { name, arguments, input: None, peer_name, peer };
    let check: Peer = |site| site.send(doc! { "validate": "sessions", "full": true });
    // MongoDB's own `compact` moves only the blocks at the end of a file. This rewrites documents and indexes.
    let rewrite: Peer = |site| site.send(aggregate("sessions", [doc! { "$out": "sessions" }]));
    let export = tool("ebbdb export", "bench.sessions out.json", "`mongoexport`", |site| {
        site.run("mongoexport", "--db=bench --collection=sessions --out=out.json")
    });
    let import = tool("ebbdb import", "imported.sessions out.json", "`mongoimport`", |site| {
        site.run("mongoimport", "--db=imported --collection=sessions --numInsertionWorkers=2 out.json")
    });
    let dump = tool("ebbdb dump", "out", "`mongodump`", |site| site.run("mongodump", "--db=bench --out=out"));
    let restore = tool("ebbdb restore", "out/bench --db=restored", "`mongorestore`", |site| {
        site.run("mongorestore", "--db=restored --numInsertionWorkersPerCollection=2 out/bench")
    });
    vec![
        tool("ebbdb stats", "", "`collStats`", |site| site.send(doc! { "collStats": "sessions" })),
        tool("ebbdb ttl", "", "`$group` by day", |site| site.forecast()),
        tool("ebbdb backup", "copy", "`fsyncLock`, copy", |site| site.copy()),
        tool("ebbdb check", "", "`validate`", check),
        tool("ebbdb salvage", "copy", "`$out` to itself", rewrite),
        tool("ebbdb compact", "", "`$out` to itself", rewrite),
        export.clone(),
        dump.clone(),
        Tool { input: Some(export.into()), ..import },
        Tool { input: Some(dump.into()), ..restore },
    ]
}

/// For a replica set with a collection called `accounts`.
pub fn changes() -> Tool {
    let peer: Peer = |site| site.run("mongoexport", "--db=local --collection=oplog.rs");
    Tool { name: "ebbdb changes", arguments: "", input: None, peer_name: "`mongoexport` of the oplog", peer }
}

impl Tool {
    pub fn time(&self, binary: &Path, dir: &Path, scratch: &TempDir) -> Result<Duration> {
        self.input.as_ref().map(|input| input.time(binary, dir, scratch)).transpose()?;
        let mut command = Command::new(path::absolute(binary)?);
        command.arg(self.name.trim_prefix("ebbdb ")).arg(path::absolute(dir)?).args(self.arguments.split_whitespace());
        let started = Instant::now();
        output_of(command.current_dir(scratch).stdout(Stdio::null())).map(|_| started.elapsed())
    }

    pub fn time_peer(&self, site: &Site) -> Result<Duration> {
        self.input.as_ref().map(|input| input.time_peer(site)).transpose()?;
        let started = Instant::now();
        (self.peer)(site).map(|()| started.elapsed()).context(self.peer_name)
    }
}

pub fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_owned();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {}", program.display()))?;
    let [printed, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{} failed: {printed}{errors}", program.display());
    Ok(printed.into())
}
