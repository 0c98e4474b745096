//! Times a scenario through one interface, and sums up its answers.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bson::Document;
use serde::{Deserialize, Serialize};

use super::scenarios::Scenario;

/// A way to carry out MongoDB's commands.
pub trait Interface: Sync {
    /// A command as a caller of this interface would hold it. Making one is not timed.
    type Call;

    fn prepare(&self, command: Document) -> Result<Self::Call>;

    /// Makes the calls, and reads all that they return.
    fn call(&self, calls: &[Self::Call], answer: &mut Answer) -> Result<()>;

    /// The same, in one transaction.
    fn transact(&self, calls: &[Self::Call], answer: &mut Answer) -> Result<()>;
}

/// A hash of the results of one repeat: the field `n` of each document, or the count that a command gives.
/// `shell.js` computes the same.
#[derive(Default)]
pub struct Answer {
    pub is_ordered: bool,
    hash: i64,
    /// The time that a wire client took to decode the results, which is not part of the call's.
    pub decoding: Duration,
}

impl Answer {
    const MODULUS: i64 = i32::MAX as i64;

    pub fn add(&mut self, n: i64) {
        self.hash = (self.hash * if self.is_ordered { 31 } else { 1 } + n + 1) % Self::MODULUS;
    }
}

/// Totals over the repeats of a scenario. With several threads, times are divided by their number.
#[derive(Default, Serialize, Deserialize)]
pub struct Timing {
    pub repeats: i32,
    pub time: Duration,
    pub decoding: Duration,
    /// The sum of the answers' hashes.
    pub digest: i64,
}

#[derive(Clone, Copy)]
pub enum Limit {
    /// At least one repeat, and no more than the scenario allows.
    Time(Duration),
    Repeats(i32),
}

pub fn measure(interface: &impl Interface, scenario: &Scenario, limit: Limit) -> Result<Timing> {
    let run = |commands: Vec<Document>, total: &mut Timing| -> Result<()> {
        let calls = commands.into_iter().map(|command| interface.prepare(command)).collect::<Result<Vec<_>>>()?;
        let mut answer = Answer { is_ordered: scenario.is_ordered, ..Answer::default() };
        let started = Instant::now();
        if scenario.is_transaction {
            interface.transact(&calls, &mut answer)
        } else {
            interface.call(&calls, &mut answer)
        }?;
        total.time += (started.elapsed() - answer.decoding) / scenario.threads;
        total.decoding += answer.decoding / scenario.threads;
        total.digest += answer.hash;
        total.repeats += 1;
        Ok(())
    };
    let (next, is_over, started) = (AtomicI32::new(0), AtomicBool::new(false), Instant::now());
    let take_turn = |repeat: i32| match limit {
        Limit::Time(time) => (repeat == 0 || repeat < scenario.most && started.elapsed() < time).then_some(repeat + 1),
        Limit::Repeats(repeats) => (repeat < repeats).then_some(repeat + 1),
    };
    let work = || -> Result<Timing> {
        let mut total = Timing::default();
        while let Ok(repeat) = next.try_update(Ordering::Relaxed, Ordering::Relaxed, take_turn) {
            run((scenario.commands)(repeat), &mut total)?;
        }
        Ok(total)
    };
    let disturb = |commands: &dyn Fn(i32) -> Vec<Document>| {
        let mut repeats = (0..).take_while(|_| !is_over.load(Ordering::Relaxed));
        repeats.try_for_each(|repeat| run(commands(repeat), &mut Timing::default()))
    };
    let parts = thread::scope(|scope| {
        let background = scenario.background.as_ref().map(|commands| scope.spawn(|| disturb(commands)));
        if background.is_some() {
            thread::sleep(Duration::from_millis(5));
        }
        let workers = Vec::from_fn(scenario.threads as usize, |_| scope.spawn(work));
        let parts = Vec::from_iter(workers.into_iter().map(|worker| worker.join().expect("no worker panics")));
        is_over.store(true, Ordering::Relaxed);
        background.map(|thread| thread.join().expect("no worker panics")).transpose()?;
        parts.into_iter().collect::<Result<Vec<_>>>()
    });
    Ok(parts.context(scenario.name)?.into_iter().fold(Timing::default(), |sum, part| Timing {
        repeats: sum.repeats + part.repeats,
        time: sum.time + part.time,
        decoding: sum.decoding + part.decoding,
        digest: sum.digest + part.digest,
    }))
}
