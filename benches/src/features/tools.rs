//! The command-line tools for upkeep, each beside what does its job in MongoDB.
//!
//! ebbdb's time includes starting a process and opening the folder. MongoDB's server is already running, and warm.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bson::{Document, doc};
use tempfile::TempDir;

use super::commands::aggregate;
use super::measure::{Answer, Interface};
use super::servers::Server;
use super::{copy_files, shell};

pub struct Tool {
    /// The subcommand follows `ebbdb `.
    pub name: &'static str,
    pub peer_name: &'static str,
    peer: fn(&Site) -> Result<()>,
}

/// A running MongoDB.
pub struct Site<'a> {
    pub server: &'a Server,
    pub dir: &'a Path,
    pub scratch: &'a TempDir,
    pub mongosh: Option<&'a Path>,
    pub mongoexport: &'a Path,
}

impl Site<'_> {
    fn send(&self, command: Document) -> Result<()> {
        self.server.call(&[self.server.prepare(command)?], &mut Answer::default())
    }

    /// As `ebbdb stats` is a whole process, so is its peer, if there is one to run.
    fn statistics(&self) -> Result<()> {
        let Some(program) = self.mongosh else { return self.send(doc! { "collStats": "sessions" }) };
        let mut mongosh = shell::mongosh(program, self.server.address, self.scratch)?;
        output_of(mongosh.args(["--eval", "db.sessions.stats()"])).map(drop)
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
pub fn upkeep() -> Vec<Tool> {
    let check = |site: &Site| site.send(doc! { "validate": "sessions", "full": true });
    // MongoDB's own `compact` moves only the blocks at the end of a file. This rewrites documents and indexes.
    let rewrite = |site: &Site| site.send(aggregate("sessions", [doc! { "$out": "sessions" }]));
    vec![
        Tool { name: "ebbdb stats", peer_name: "`stats()`", peer: |site| site.statistics() },
        Tool { name: "ebbdb ttl", peer_name: "`$group` by day", peer: |site| site.forecast() },
        Tool { name: "ebbdb backup", peer_name: "`fsyncLock`, copy", peer: |site| site.copy() },
        Tool { name: "ebbdb check", peer_name: "`validate`", peer: check },
        Tool { name: "ebbdb compact", peer_name: "`$out` to itself", peer: rewrite },
    ]
}

/// For a replica set with a collection called `accounts`.
pub fn changes() -> Tool {
    let peer = |site: &Site| {
        let mut export = Command::new(site.mongoexport);
        export.arg(format!("--host={}", site.server.address)).args(["--db=local", "--collection=oplog.rs", "--quiet"]);
        output_of(export.stdout(Stdio::null())).map(drop)
    };
    Tool { name: "ebbdb changes", peer_name: "`mongoexport` of the oplog", peer }
}

impl Tool {
    pub fn time(&self, binary: &Path, dir: &Path, scratch: &TempDir) -> Result<Duration> {
        let (mut command, subcommand) = (Command::new(binary), self.name.trim_prefix("ebbdb "));
        command.arg(subcommand).arg(dir).args((subcommand == "backup").then(|| scratch.path().join("copy")));
        let started = Instant::now();
        output_of(command.stdout(Stdio::null())).map(|_| started.elapsed())
    }

    pub fn time_peer(&self, site: &Site) -> Result<Duration> {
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
