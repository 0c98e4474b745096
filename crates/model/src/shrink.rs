//! Runs a workload, and cuts a failing one down to the steps that matter.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{Action, Ending, Result, Simulation, Step, Tally, Violation, Workload};

impl Workload {
    /// Runs it on a simulated disk, and ends with a power cut. A panic counts as a violation.
    pub fn run(&self) -> Result<Tally> {
        let last = Step::Restart { ending: Ending::PowerCut, clock: 0, paused: true, peek: false };
        let run = || {
            let mut simulation = Simulation::new(self.settings);
            simulation.run(self.steps.iter().chain([&last])).map(|()| simulation.tally())
        };
        catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Violation(format!("a panic: {}", text.unwrap_or("with no message"))))
        })
    }

    /// Given how it fails, finds a workload that still does, and from which no step or change can be left out.
    pub fn shrink(mut self, mut violation: Violation) -> (Self, Violation) {
        let mut adopt_if_failing = |best: &mut Self, change: &dyn Fn(&mut Vec<Step>)| {
            let mut shorter = best.clone();
            change(&mut shorter.steps);
            shorter.run().map_err(|found| (*best, violation) = (shorter, found)).is_err()
        };
        let mut stride = self.steps.len().div_ceil(2);
        while stride > 0 {
            let before = self.steps.len();
            for start in (0..before).step_by(stride).rev() {
                adopt_if_failing(&mut self, &|steps| drop(steps.drain(start..steps.len().min(start + stride))));
            }
            if stride > 1 || self.steps.len() == before {
                stride /= 2;
            }
        }
        for at in 0..self.steps.len() {
            let Step::Do(Action::Commit(changes)) = self.steps[at].clone() else { continue };
            for change in (0..changes.len()).rev() {
                adopt_if_failing(&mut self, &|steps| {
                    if let Step::Do(Action::Commit(changes)) = &mut steps[at] {
                        changes.remove(change);
                    }
                });
            }
        }
        (self, violation)
    }
}
