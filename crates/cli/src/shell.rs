//! `ebbdb shell`: JavaScript with mongosh's `db`, collections and cursors.
//!
//! Input is cut into statements ([`split`]), so that each one's value can be shown and `use` or `show` can stand
//! between them. QuickJS runs them ([`engine`]). The API is written in JavaScript (`shell/js`), as commands for the
//! library's `run_command`; what touches every document is in Rust: [`to_bson`], [`from_bson`] and [`inspect`].

mod engine;
mod from_bson;
mod host;
mod inspect;
mod lex;
mod native;
mod split;
mod stream;
mod terminal;
mod to_bson;
mod types;

use std::io::{self, IsTerminal};
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::rc::Rc;
use std::thread;

use anyhow::Result;
use ebbdb::Client;
use rquickjs::{Context, Runtime};

use self::engine::{Engine, Origin};
use self::host::Host;
use crate::report::Exit;
use crate::{folder, output};

/// JavaScript's share of the stack. Past it, a script gets a `RangeError`.
const SCRIPT_STACK_BYTES: usize = 8 << 20;
/// The rest is for the Rust code that the deepest script calls.
const THREAD_STACK_BYTES: usize = 4 * SCRIPT_STACK_BYTES;

/// Run JavaScript against a database, with mongosh's methods
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ebbdb shell data
  ebbdb shell data setup.js
  ebbdb shell data --read-only --json --eval 'use shop; db.orders.find({status: \"pending\"})'
  echo 'show dbs' | ebbdb shell data")]
pub struct Args {
    /// The database folder; created if it does not exist
    dir: PathBuf,
    /// A script to run. Without one, or with `-`, statements come from standard input
    file: Option<PathBuf>,
    /// Run this first, and read no standard input; may be repeated
    #[arg(long, value_name = "JS", allow_hyphen_values = true)]
    eval: Vec<String>,
    /// Print each value as one line of relaxed Extended JSON, and a cursor as one array
    #[arg(long)]
    json: bool,
    /// Refuse writes, and change nothing in the folder
    #[arg(long)]
    read_only: bool,
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    let script = output::named_file(&args.file).map(engine::read_script).transpose()?;
    let client = if args.read_only { folder::read(&args.dir)? } else { folder::create(&args.dir)? };
    let result = thread::scope(|scope| {
        let shell = thread::Builder::new().stack_size(THREAD_STACK_BYTES);
        let shell = shell.spawn_scoped(scope, || run_on(&client, &args, script.as_deref()))?;
        shell.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    client.close()?;
    result
}

fn run_on(client: &Client, args: &Args, script: Option<&str>) -> Result<()> {
    let host = Rc::new(Host::new(client.session(), args.json));
    // Never freed: the native functions hold values that the collector can't see, and the process is about to end.
    let runtime = ManuallyDrop::new(Runtime::new()?);
    let context = ManuallyDrop::new(Context::full(&runtime)?);
    runtime.set_max_stack_size(SCRIPT_STACK_BYTES);
    runtime.set_host_promise_rejection_tracker(Some(Box::new(engine::track_rejection)));
    let polled = host.clone();
    runtime.set_interrupt_handler(Some(Box::new(move || polled.poll())));

    let succeeded = context.with(|ctx| -> Result<bool> {
        let engine = Engine::new(ctx, host.clone())?;
        if !args.eval.iter().all(|code| engine.run_all(code, Origin::Script("--eval"))) {
            return Ok(false);
        }
        match script.zip(args.file.as_ref()) {
            Some((script, path)) => Ok(engine.run_all(script, Origin::Script(&path.to_string_lossy()))),
            None if args.file.is_none() && !args.eval.is_empty() => Ok(true),
            None if io::stdin().is_terminal() => terminal::run(&engine, &args.dir).map(|()| true),
            None => stream::run(&engine),
        }
    })?;
    match host.finish()?.unwrap_or(u8::from(!succeeded)) {
        0 => Ok(()),
        status => Err(Exit(status).into()),
    }
}
