//! The present state, and all those that a crash may leave.

use ebbdb_store::{Durability, Retention};
use ebbdb_ttl::Millis;

use crate::action::Answer;
use crate::compare::Contents;
use crate::state::State;
use crate::{Action, Result, Violation};

/// Any time will do.
pub(crate) const START: Millis = 1_800_000_000_000;

/// The clock, as expiry sees it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Time {
    pub now: Millis,
    pub paused: bool,
}

impl Time {
    pub fn horizon(self) -> Millis {
        if self.paused { Millis::MIN } else { self.now }
    }
}

/// What an action should do.
#[derive(Debug)]
pub(crate) struct Prediction {
    pub answers: Vec<Answer>,
    pub state: State,
    time: Time,
    /// The log is synced when it returns, whatever the durability.
    pub syncs: bool,
}

#[derive(Debug)]
pub(crate) struct Model {
    pub time: Time,
    pub state: State,
    /// What a recovery may find, oldest first. A document that has expired since the last commit is in the older
    /// ones: it returns if the database is opened with an earlier clock.
    pub possible: Vec<State>,
    durability: Durability,
}

impl Model {
    pub fn new(durability: Durability) -> Self {
        let time = Time { now: START, paused: false };
        Self { time, state: State::default(), possible: vec![State::default()], durability }
    }

    pub fn predict(&self, action: &Action) -> Prediction {
        let (mut state, mut time) = (self.state.clone(), self.time);
        let mut answers = Vec::new();
        for change in action.changes() {
            answers.push(state.change(change, time.now));
            state.expire(time.horizon());
        }
        let done_if_it_commits = |answer| (answer, answer == Answer::Done);
        let (answer, commits) = match *action {
            Action::Commit(_) => (Answer::Done, answers.contains(&Answer::Done)),
            Action::RollBack(_) => {
                state = self.state.clone();
                (Answer::Done, false)
            }
            Action::CreateIndexes(name, ref indexes) => state.create_indexes(name, indexes),
            Action::DropIndex(name, kind) => done_if_it_commits(state.change_index(name, kind, None)),
            Action::SetLifetime(name, kind, seconds) => {
                done_if_it_commits(state.change_index(name, kind, Some(seconds)))
            }
            Action::Clock(step) => {
                time.now += step;
                (Answer::Done, false)
            }
            Action::Pause(paused) => {
                time.paused = paused;
                (Answer::Done, paused)
            }
            // These log the horizon, unless nothing is gone.
            Action::Sweep(_) | Action::Finish | Action::Compact => (Answer::Done, true),
            Action::Upkeep | Action::Checkpoint => (Answer::Done, false),
        };
        answers.push(answer);
        state.commits += u64::from(commits);
        state.expire(time.horizon());
        let syncs = matches!(action, Action::Checkpoint | Action::Finish | Action::Compact);
        Prediction { answers, state, time, syncs }
    }

    /// Takes an action that has returned.
    pub fn accept(&mut self, prediction: Prediction) {
        let outline = |state: &State| (state.commits, state.documents().count());
        if outline(&prediction.state) != outline(&self.state) {
            self.possible.push(prediction.state.clone());
        }
        (self.state, self.time) = (prediction.state, prediction.time);
        if prediction.syncs || self.durability == Durability::Synced {
            self.sync();
        }
    }

    /// Every commit so far is durable.
    pub fn sync(&mut self) {
        self.possible.retain(|state| state.commits >= self.state.commits);
    }

    /// A clean close stores the horizon too.
    pub fn close(&mut self) {
        self.possible = vec![self.state.clone()];
    }

    /// Keeps the states that an open could have shown as `contents`. It fails if there are none.
    pub fn narrow(&mut self, contents: &Contents) -> Result<()> {
        contents.expect(self.possible.iter(), self.time.horizon())?;
        self.possible.retain(|state| contents.shows(state, self.time.horizon()));
        Ok(())
    }

    /// Goes on after an open, from the newest state that is still possible.
    pub fn resume(&mut self, retention: Option<Retention>) -> Result<()> {
        self.possible.retain(|state| state.retention == retention);
        self.state = self.possible.last().ok_or_else(|| Violation(format!("the retention is {retention:?}")))?.clone();
        self.possible.iter_mut().for_each(|state| state.commits = self.state.commits);
        if self.state.expire(self.time.horizon()) {
            self.possible.push(self.state.clone());
        }
        Ok(())
    }

    pub fn forget_events(&mut self) {
        self.possible.iter_mut().chain([&mut self.state]).for_each(|state| state.unread.clear());
    }
}
