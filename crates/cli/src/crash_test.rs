//! `ebbdb crash-test`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{env, io};

use anyhow::{Context, Result, anyhow, bail};
use bson::DateTime;
use ebbdb_model::{Kills, Tally, Workload, work_until_killed};
use indicatif::HumanCount;
use serde_json::json;

use crate::report::{Report, count};
use crate::{interrupt, progress};

const STEPS_PER_WORKLOAD: usize = 300;
const KILLS_PER_DATABASE: u64 = 50;

/// Crash the engine over and over, and compare each recovery with a model
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ebbdb crash-test                     Power cuts, kills, I/O errors and a full disk, all simulated
  ebbdb crash-test --states 1000000    A long run
  ebbdb crash-test --seed 42           Repeat a run
  ebbdb crash-test /mnt/disk           Kill real processes that write in a temporary folder there")]
pub struct Args {
    /// Use real kills in this folder. What it holds is left alone
    dir: Option<PathBuf>,
    /// Stop after this many crash states [default: 20000, or 100 with real kills]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    states: Option<u64>,
    /// The seed of the first workload; each further one takes the next [default: from the time]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Be the process that is killed, with a clock that starts at this time
    #[arg(long, hide = true, requires_all = ["dir", "seed"])]
    worker_at: Option<i64>,
    #[command(flatten)]
    report: Report,
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    let first_seed = args.seed.unwrap_or_else(|| DateTime::now().timestamp_millis().unsigned_abs());
    if let (Some(dir), Some(now)) = (&args.dir, args.worker_at) {
        return work_until_killed(dir, first_seed, now, io::stdout()).map_err(|violation| anyhow!(violation.0));
    }
    interrupt::catch()?;
    let wanted = args.states.unwrap_or(if args.dir.is_some() { 100 } else { 20_000 });
    let (bar, started) = (progress::documents("Crash states", Some(wanted)), Instant::now());
    let (mut tally, mut workloads) = (Tally::default(), 0);
    while tally.crash_states < wanted {
        interrupt::check()?;
        let seed = first_seed.wrapping_add(workloads);
        tally += match &args.dir {
            Some(dir) => kill(dir, seed, KILLS_PER_DATABASE.min(wanted - tally.crash_states), || bar.inc(1))?,
            None => simulate(seed)?,
        };
        workloads += 1;
        bar.set_position(tally.crash_states);
    }
    drop(bar);
    let (Tally { steps, crash_states, faults, .. }, seconds) = (tally, started.elapsed().as_secs_f64());
    let result = json!({
        "seed": first_seed, "workloads": workloads, "steps": steps, "crashStates": crash_states, "faults": faults,
        "seconds": seconds,
    });
    args.report.print(&result, || {
        let survived = match args.dir {
            Some(_) => count(crash_states, "kill"),
            None => format!("{} and {}", count(crash_states, "crash state"), count(faults, "I/O fault")),
        };
        let (workloads, steps) = (count(workloads, "workload"), HumanCount(steps));
        format!("Survived {survived} in {workloads} ({steps} steps, from seed {first_seed}) in {seconds:.1} s.")
    })
}

fn simulate(seed: u64) -> Result<Tally> {
    let mut workload = Workload::random(seed, STEPS_PER_WORKLOAD);
    (workload.settings.crash_share, workload.settings.recovery_crash_share) = (1.0, 0.1);
    workload.run().or_else(|violation| {
        let _spinner = progress::spinner(format_args!("Seed {seed} fails; shortening its run"));
        let (shortest, violation) = workload.shrink(violation);
        bail!(
            "seed {seed} fails. The shortest run that was found to fail:\n{shortest}\n{violation:?}\n\
             To see it again: ebbdb crash-test --seed {seed} --states 1"
        )
    })
}

fn kill(dir: &Path, seed: u64, kills: u64, on_kill: impl Fn()) -> Result<Tally> {
    let folder =
        std::fs::create_dir_all(dir).and_then(|()| tempfile::TempDir::with_prefix_in("ebbdb-crash-test-", dir));
    let folder = folder.with_context(|| format!("cannot make a folder in {}", dir.display()))?;
    let (program, mut database, mut tally) = (env::current_exe()?, Kills::new(folder.path(), seed), Tally::default());
    for _ in 0..kills {
        let outcome = database.round(|seed, now| {
            let mut worker = Command::new(&program);
            worker.args(["crash-test", &format!("--seed={seed}"), &format!("--worker-at={now}")]).arg(folder.path());
            worker
        });
        // Ctrl-C ends the worker too, which is no failure.
        interrupt::check()?;
        match outcome {
            Ok(round) => tally += round,
            Err(violation) => bail!("seed {seed} fails {violation:?}\nThe database is in {}", folder.keep().display()),
        }
        on_kill();
    }
    Ok(tally)
}
