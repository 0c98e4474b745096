//! Runs scenarios in ebbdb's shell or in mongosh, as one script that times itself.

use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, iter};

use anyhow::{Result, ensure};
use bson::Bson;
use serde_json::json;
use tempfile::{NamedTempFile, TempDir};

use super::measure::Timing;
use super::scenarios::Scenario;
use super::tools::output_of;

/// A shell that takes a script's path as its next argument.
pub fn ebbdb(program: &Path, dir: &Path) -> Command {
    let mut command = Command::new(program);
    command.arg("shell").arg(dir);
    command
}

/// Likewise. With the settings that it gets in `home`, mongosh talks to nothing but the server.
pub fn mongosh(program: &Path, server: SocketAddr, home: &TempDir) -> Result<Command> {
    let offline =
        json!({ "enableTelemetry": false, "telemetryEndpoint": "", "updateURL": "", "snippetIndexSourceURLs": "" });
    let settings = home.path().join(".mongodb/mongosh");
    fs::create_dir_all(&settings)?;
    fs::write(settings.join("config"), offline.to_string())?;
    let mut command = Command::new(program);
    command.env("HOME", home.path()).arg("--quiet").arg(format!("mongodb://{server}/bench"));
    Ok(command)
}

pub fn time(mut shell: Command, warm_up: &Scenario, runs: &[(&Scenario, i32)]) -> Result<Vec<Timing>> {
    let mut script = NamedTempFile::with_suffix(".js")?;
    script.write_all(include_bytes!("shell.js"))?;
    for (scenario, repeats) in iter::once((warm_up, 1)).chain(runs.iter().copied()) {
        let commands = |repeat| Bson::from((scenario.commands)(repeat)).into_relaxed_extjson().to_string();
        let repeats = json!(Vec::from_iter((0..repeats).map(commands))).to_string();
        writeln!(script, "measure({}, {repeats});", scenario.is_ordered)?;
    }
    let output = output_of(shell.arg(script.path()))?;
    let results =
        Vec::from_iter(output.lines().filter_map(|line| serde_json::from_str::<(f64, i64)>(line).ok()).skip(1));
    ensure!(results.len() == runs.len(), "the shell printed {output}");
    let timing = |(&(_, repeats), (millis, digest)): (&(_, i32), (f64, i64))| Timing {
        repeats,
        time: Duration::from_secs_f64(millis / 1000.0),
        decoding: Duration::ZERO,
        digest,
    };
    Ok(runs.iter().zip(results).map(timing).collect())
}
