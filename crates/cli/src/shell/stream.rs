//! Statements from a pipe or a redirected file.
//!
//! A statement that looks whole may yet be continued by the next line, so it waits for that line. It waits only
//! briefly, because a program that drives the shell sends nothing more until it has the answer.

use std::io::{self, Read};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use crossbeam::channel::{self, Receiver, RecvTimeoutError};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::engine::{Engine, Origin};
use super::split::{End, Statements};

const CHUNK_BYTES: usize = 256 << 10;
const PATIENCE: Duration = Duration::from_millis(100);

/// Runs all of standard input, and tells whether every statement succeeded.
pub fn run(engine: &Engine) -> Result<bool> {
    let chunks = read_in_background();
    let (mut pending, mut line, mut succeeded) = (Vec::new(), 1, true);
    let mut is_idle = true;
    loop {
        // Doubling what is pending before each look keeps the search for the end of a long statement linear.
        let enough = 2 * pending.len();
        let pause = loop {
            match if is_idle { chunks.recv().map_err(Into::into) } else { chunks.recv_timeout(PATIENCE) } {
                Ok(chunk) => pending.extend(chunk?),
                Err(pause) => break Some(pause),
            }
            is_idle = false;
            if pending.len() > enough || pending.len() < CHUNK_BYTES {
                break None;
            }
        };
        let is_last = pause == Some(RecvTimeoutError::Disconnected);
        is_idle = pause.is_some();
        let whole_lines = if is_last { pending.len() } else { memchr::memrchr(b'\n', &pending).map_or(0, |at| at + 1) };
        let text = str::from_utf8(&pending[..whole_lines]).context("standard input is not UTF-8")?;
        let mut statements = Statements::new(text, line);
        let mut done = 0;
        while let Some(statement) = statements.next() {
            if !(is_last || statement.end == End::Closed || (statement.end == End::Open && is_idle)) {
                break;
            }
            succeeded &= engine.run(&statement, Origin::Stream);
            if engine.host.has_ended() {
                return Ok(succeeded);
            }
            (done, line) = (text.len() - statements.rest.len(), statements.line);
        }
        if is_last {
            return Ok(succeeded);
        }
        pending.drain(..done);
    }
}

fn read_in_background() -> Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = channel::bounded(16);
    thread::spawn(move || {
        let mut input = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(io::stdin());
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let chunk = input.read(&mut buffer).map(|length| buffer[..length].to_vec());
            if chunk.as_ref().is_ok_and(Vec::is_empty) || sender.send(chunk).is_err() {
                break;
            }
        }
    });
    receiver
}
