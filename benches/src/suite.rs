//! Runs each workload on each engine, in a process of its own.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, iter};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

use crate::data;
use crate::meter::{self, Row};
use crate::workloads::{MOST_ROUNDS, Workload};
use crate::{Settings, document_count, engines, report};

#[derive(Args)]
pub struct Suite {
    /// How many documents
    #[arg(long, default_value = "1000000", value_parser = document_count)]
    docs: usize,
    /// How often to run `reads` and `writes`. The median counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..=MOST_ROUNDS))]
    rounds: u64,
    /// The engines, with commas between [default: all in this build, and mongod-2g if --mongod is given]
    #[arg(long, value_delimiter = ',')]
    engines: Vec<String>,
    /// The workloads, with commas between. Those that they follow run too [default: all]
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// A folder on the disk to test. The databases go in a temporary folder inside it
    #[arg(long, default_value_os_t = env::temp_dir())]
    dir: PathBuf,
    /// Adds each result to this file of JSON lines, and reports on all that it holds
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
    #[command(flatten)]
    output: report::Output,
    #[command(flatten)]
    settings: Settings,
}

impl Suite {
    pub fn run(&self) -> Result<()> {
        let engines = self.engines()?;
        data::shape(&self.settings.shape)?;
        let mut rows = match &self.results {
            Some(path) if path.exists() => report::read_rows(path)?,
            _ => Vec::new(),
        };
        let append = |path: &PathBuf| {
            File::options().create(true).append(true).open(path).with_context(|| format!("cannot add to {path:?}"))
        };
        let mut results = self.results.as_ref().map(append).transpose()?;
        fs::create_dir_all(&self.dir)?;
        if meter::device_statistics(&self.dir).is_none() {
            eprintln!("{} is not on a block device with counters, so bytes written are left out", self.dir.display());
        }

        let mut failures = Vec::new();
        for series in self.workloads().chunk_by(|_, next| next.follows().is_some()) {
            let scratch = |&engine| Ok((engine, tempfile::TempDir::with_prefix_in("ebbdb-bench-", &self.dir)?));
            let mut running = engines.iter().map(scratch).collect::<Result<Vec<_>>>()?;
            let rounds = |&workload: &Workload| {
                (0..if workload.is_repeated() { self.rounds } else { 1 }).map(move |round| (workload, round))
            };
            // The engines take turns at each step, so that figures which are compared are close in time.
            for (workload, round) in series.iter().flat_map(rounds) {
                for (engine, dir) in std::mem::take(&mut running) {
                    let Some(lines) = self.run_one(workload, round, engine, dir.path())? else {
                        failures.push(format!("{workload} on {engine}"));
                        continue;
                    };
                    rows.extend(report::parse_rows(&lines)?);
                    results.iter_mut().try_for_each(|file| file.write_all(lines.as_bytes()))?;
                    running.push((engine, dir));
                }
            }
        }
        self.output.write(&rows)?;
        ensure!(failures.is_empty(), "these failed: {}", failures.join(", "));
        Ok(())
    }

    fn engines(&self) -> Result<Vec<&str>> {
        if self.engines.is_empty() {
            let is_default = |&name: &&str| match name {
                "mongod" => false,
                "mongod-2g" => self.settings.mongod.is_some(),
                _ => true,
            };
            return Ok(engines::ENGINES.iter().map(|&(name, _)| name).filter(is_default).collect());
        }
        self.engines.iter().map(|name| engines::find(name).map(|_| name.as_str())).collect()
    }

    /// Those that were asked for and those that they follow, in order.
    fn workloads(&self) -> Vec<Workload> {
        let needs = |&asked: &Workload| iter::successors(Some(asked), |workload| workload.follows());
        let is_needed = |workload: &Workload| {
            self.workloads.is_empty() && *workload != Workload::Scale
                || self.workloads.iter().flat_map(needs).any(|needed| needed == *workload)
        };
        Workload::value_variants().iter().copied().filter(is_needed).collect()
    }

    /// Returns the JSON lines, or nothing if the workload failed, so that no unchecked figure is kept.
    fn run_one(&self, workload: Workload, round: u64, engine: &str, dir: &Path) -> Result<Option<String>> {
        eprint!("{engine}: {workload} ... ");
        let started = Instant::now();
        let mut command = Command::new(env::current_exe()?);
        command.arg(workload.to_string()).arg(engine).arg(dir).arg(self.docs.to_string());
        command.args([format!("--shape={}", self.settings.shape), format!("--millis={}", self.settings.millis)]);
        command.arg(format!("--round={round}"));
        if let Some(mongod) = &self.settings.mongod {
            command.arg("--mongod").arg(mongod);
        }
        let output = command.stderr(Stdio::inherit()).output()?;
        let lines = String::from_utf8(output.stdout)?;
        let succeeded = match workload {
            Workload::Crash => report::parse_rows(&lines)?.iter().any(|row: &Row| row.phase == "crash"),
            _ => output.status.success(),
        };
        eprintln!("{} in {:.1?}", if succeeded { "done" } else { "FAILED" }, started.elapsed());
        Ok(succeeded.then_some(lines))
    }
}
