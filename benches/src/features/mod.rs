//! Every feature through every interface, beside MongoDB.
//!
//! A [`Scenario`] is written once, as MongoDB's commands, and each interface turns those into its own calls. MongoDB
//! goes first, and repeats the scenario until its time is up. Each of ebbdb's interfaces then makes exactly the same
//! calls on a fresh copy of the data, and must give the same answers.

mod commands;
mod library;
mod measure;
mod scenarios;
mod servers;
mod shell;
mod table;
mod tickets;
mod tools;

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use bson::{Document, RawDocumentBuf, doc};
use clap::{Args, ValueEnum};
use tempfile::TempDir;

use library::Library;
use measure::{Interface, Limit, Timing, measure};
use scenarios::{Dataset, Scenario};
use servers::Server;
use table::Row;
use tickets::Ticket;

const DATABASE: &str = "bench";

#[derive(Args)]
pub struct Features {
    /// MongoDB's server, with its database tools beside it
    #[arg(long, value_name = "PATH")]
    mongod: PathBuf,
    /// MongoDB's shell, the peer of ebbdb's where many documents become JavaScript [default: the bare wire client]
    #[arg(long, value_name = "PATH")]
    mongosh: Option<PathBuf>,
    /// The ebbdb binary [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    ebbdb: Option<PathBuf>,
    /// The scales, with commas between
    #[arg(long, value_delimiter = ',', default_value = "1000,1000000")]
    #[arg(value_parser = clap::value_parser!(i32).range(1000..=20_000_000))]
    docs: Vec<i32>,
    /// Only the scenarios whose names contain one of these, with commas between
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Only these interfaces, with commas between
    #[arg(long, value_delimiter = ',', default_value = "typed,raw,shell,server,cli")]
    interfaces: Vec<Through>,
    /// How long MongoDB repeats each scenario
    #[arg(long, default_value_t = 200)]
    millis: u64,
    /// Keeps MongoDB's timings and ebbdb's loaded data in this folder, and reuses those that are there
    #[arg(long, value_name = "DIR")]
    reuse: Option<PathBuf>,
    /// A folder on the disk to test. The databases go in temporary folders inside it
    #[arg(long, default_value_os_t = env::temp_dir())]
    dir: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Through {
    /// The library, with `doc!` and a serde type
    Typed,
    /// The library, with raw BSON
    Raw,
    Shell,
    Server,
    /// The tools
    Cli,
}

/// MongoDB's timings of one data set at one scale, by client and by scenario.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Peer {
    wire: BTreeMap<String, Timing>,
    mongosh: BTreeMap<String, Timing>,
    tools: BTreeMap<String, Duration>,
}

impl Features {
    pub fn run(&self) -> Result<()> {
        let mut rows = Vec::new();
        for &docs in &self.docs {
            for mut dataset in scenarios::all(docs) {
                let is_wanted = |name: &str| self.only.is_empty() || self.only.iter().any(|part| name.contains(part));
                dataset.scenarios.retain(|scenario| is_wanted(scenario.name));
                dataset.tools.retain(|tool| is_wanted(tool.name) && self.interfaces.contains(&Through::Cli));
                if !dataset.scenarios.is_empty() || !dataset.tools.is_empty() {
                    rows.extend(self.compare(&dataset, docs).with_context(|| format!("{docs} {}", dataset.name))?);
                }
            }
        }
        ensure!(!rows.is_empty(), "no scenario has such a name and such an interface");
        print!("{}", table::markdown(&mut rows));
        ensure!(rows.iter().all(|row| row.agrees), "some answers differ from MongoDB's");
        Ok(())
    }

    fn scratch(&self) -> Result<TempDir> {
        Ok(TempDir::with_prefix_in("ebbdb-bench-", &self.dir)?)
    }

    fn binary(&self) -> Result<PathBuf> {
        let path = self.ebbdb.clone().unwrap_or(env::current_exe()?.with_file_name("ebbdb"));
        let path = path.with_extension(env::consts::EXE_EXTENSION);
        ensure!(path.exists(), "there is no {}: build it, or give --ebbdb", path.display());
        Ok(path)
    }

    fn compare(&self, dataset: &Dataset, docs: i32) -> Result<Vec<Row>> {
        let scratch = self.scratch()?;
        let loaded = self.reuse.as_deref().unwrap_or(scratch.path()).join(format!("{}-{docs}", dataset.name));
        let started = Instant::now();
        let note = |step: &str| eprintln!("{docs} {}: {step} done at {:.1?}", dataset.name, started.elapsed());
        if !loaded.exists() {
            let library = Library::<RawDocumentBuf, RawDocumentBuf>::open(&scratch.path().join("new"))?;
            load(&library, dataset)?;
            library.close()?;
            copy_files(&scratch.path().join("new"), &loaded)?;
            note("loading");
        }
        let peer = self.peer(dataset, &loaded.with_extension("json"))?;
        note("MongoDB");
        let mut rows = Vec::new();
        for &through in &self.interfaces {
            let scenarios = dataset.scenarios.iter().filter(|scenario| scenario.runs_through(through));
            let runs = Vec::from_iter(scenarios.map(|scenario| (scenario, peer.wire[scenario.name].repeats)));
            if runs.is_empty() && (through != Through::Cli || dataset.tools.is_empty()) {
                continue;
            }
            let copy = self.scratch()?;
            copy_files(&loaded, copy.path())?;
            let timings = self.time(through, copy.path(), dataset, &runs).with_context(|| format!("{through:?}"))?;
            for ((scenario, _), ours) in runs.iter().zip(timings) {
                let wire = &peer.wire[scenario.name];
                let (client, theirs) = match through {
                    Through::Shell if let Some(timing) = peer.mongosh.get(scenario.name) => ("mongosh", timing.time),
                    Through::Typed => ("decoding", wire.time + wire.decoding),
                    _ => ("bare", wire.time),
                };
                let [ebbdb, mongodb] = [ours.time, theirs].map(|time| time / wire.repeats as u32);
                let agrees = ours.digest == wire.digest;
                rows.push(Row { name: scenario.name, docs, through, ebbdb, mongodb, client, agrees });
            }
            for tool in dataset.tools.iter().filter(|_| through == Through::Cli) {
                let (ebbdb, mongodb) =
                    (tool.time(&self.binary()?, copy.path(), &self.scratch()?)?, peer.tools[tool.name]);
                rows.push(Row { name: tool.name, docs, through, ebbdb, mongodb, client: tool.peer_name, agrees: true });
            }
            note(&format!("{through:?}"));
        }
        Ok(rows)
    }

    fn time(&self, through: Through, dir: &Path, dataset: &Dataset, runs: &[(&Scenario, i32)]) -> Result<Vec<Timing>> {
        fn each(interface: &impl Interface, dataset: &Dataset, runs: &[(&Scenario, i32)]) -> Result<Vec<Timing>> {
            measure(interface, &dataset.warm_up, Limit::Repeats(1))?;
            runs.iter().map(|&(scenario, repeats)| measure(interface, scenario, Limit::Repeats(repeats))).collect()
        }
        match through {
            Through::Typed => each(&Library::<Document, Ticket>::open(dir)?, dataset, runs),
            Through::Raw => each(&Library::<RawDocumentBuf, RawDocumentBuf>::open(dir)?, dataset, runs),
            Through::Server => each(&Server::ebbdb(&self.binary()?, dir)?, dataset, runs),
            Through::Shell => shell::time(shell::ebbdb(&self.binary()?, dir), &dataset.warm_up, runs),
            Through::Cli => Ok(Vec::new()),
        }
    }

    /// Takes MongoDB's timings from `file`, and measures those that it lacks.
    fn peer(&self, dataset: &Dataset, file: &Path) -> Result<Peer> {
        let mut peer: Peer = if file.exists() { serde_json::from_slice(&fs::read(file)?)? } else { Peer::default() };
        let scenarios = Vec::from_iter(dataset.scenarios.iter().filter(|one| !peer.wire.contains_key(one.name)));
        let tools = Vec::from_iter(dataset.tools.iter().filter(|tool| !peer.tools.contains_key(tool.name)));
        if scenarios.is_empty() && tools.is_empty() {
            return Ok(peer);
        }
        let (dir, scratch) = (self.scratch()?, self.scratch()?);
        let server = Server::mongod(&self.mongod, dir.path(), dataset.needs_replica_set)?;
        load(&server, dataset)?;
        let settle = || {
            server.admin(doc! { "fsync": 1 })?;
            measure(&server, &dataset.warm_up, Limit::Repeats(1))
        };
        settle()?;
        let site =
            tools::Site { server: &server, dir: dir.path(), scratch: &scratch, mongod: &path::absolute(&self.mongod)? };
        for tool in tools {
            peer.tools.insert(tool.name.into(), tool.time_peer(&site)?);
            settle()?;
        }
        // mongosh repeats the reads before any later write can change their answers.
        for stretch in scenarios.chunk_by(|one, next| one.writes() == next.writes()) {
            for scenario in stretch {
                let timing = measure(&server, scenario, Limit::Time(Duration::from_millis(self.millis)))?;
                peer.wire.insert(scenario.name.into(), timing);
            }
            let bulky = stretch.iter().filter(|scenario| scenario.is_bulky);
            let runs = Vec::from_iter(bulky.map(|&scenario| (scenario, peer.wire[scenario.name].repeats)));
            let Some(program) = self.mongosh.as_ref().filter(|_| !runs.is_empty()) else { continue };
            let mongosh = shell::mongosh(program, server.address, &scratch)?;
            for ((scenario, _), timing) in runs.iter().zip(shell::time(mongosh, &dataset.warm_up, &runs)?) {
                ensure!(timing.digest == peer.wire[scenario.name].digest, "mongosh disagrees on {}", scenario.name);
                peer.mongosh.insert(scenario.name.into(), timing);
            }
        }
        fs::write(file, serde_json::to_vec(&peer)?)?;
        Ok(peer)
    }
}

fn load(interface: &impl Interface, dataset: &Dataset) -> Result<()> {
    (dataset.load)().try_for_each(|command| interface.call(&[interface.prepare(command)?], &mut Default::default()))
}

/// Copies the files of a folder, but not the folders in it, and syncs them.
fn copy_files(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in from.read_dir()? {
        let (from, to) = entry.map(|entry| (entry.path(), to.join(entry.file_name())))?;
        if from.is_file() {
            fs::copy(from, &to)?;
            fs::File::options().write(true).open(to)?.sync_all()?;
        }
    }
    Ok(())
}
