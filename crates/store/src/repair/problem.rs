//! What was found to be wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use serde::Serialize;

use crate::Error;

/// One lost file can hold a million documents, and naming each would help nobody.
const MAX_PER_FILE: usize = 100;

/// Damage to a file, or a contradiction between parts of a database.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// The name of the damaged file, within the database's folder.
    pub file: Option<String>,
    /// Where in the file the damaged part starts.
    pub offset: Option<u64>,
    /// What is wrong.
    pub what: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match (&self.file, self.offset) {
            (Some(file), Some(offset)) => write!(formatter, "{file} is damaged at offset {offset}: {}", self.what),
            (Some(file), None) => write!(formatter, "{file}: {}", self.what),
            (None, _) => formatter.write_str(&self.what),
        }
    }
}

/// Problems without repeats, by file and offset.
#[derive(Debug, Default)]
pub(crate) struct Problems(BTreeMap<Option<String>, BTreeSet<Problem>>);

impl Problems {
    pub fn add(&mut self, error: impl Into<Error>) {
        use ebbdb_disk::Error::{Corrupt, Io, Missing};
        let error = error.into();
        let (path, offset, what): (Option<&Path>, _, _) = match error.disk() {
            Some(Corrupt { path, offset, what }) => (Some(path), Some(*offset), what.clone()),
            Some(Missing { path }) => (Some(path), None, "the file is missing".into()),
            Some(Io { action, path, source }) => (Some(path), None, format!("cannot {action} the file: {source}")),
            _ => (None, None, error.to_string()),
        };
        let file = path.and_then(Path::file_name).map(|name| name.to_string_lossy().into_owned());
        self.insert(Problem { file, offset, what });
    }

    /// Adds a problem that lies in no one place.
    pub fn say(&mut self, what: String) {
        self.insert(Problem { file: None, offset: None, what });
    }

    /// The value of `outcome`, or `None` with its error added.
    pub fn note<T>(&mut self, outcome: Result<T, impl Into<Error>>) -> Option<T> {
        outcome.map_err(|error| self.add(error)).ok()
    }

    fn insert(&mut self, problem: Problem) {
        let listed = self.0.entry(problem.file.clone()).or_default();
        if listed.len() < MAX_PER_FILE || listed.contains(&problem) {
            listed.insert(problem);
        } else {
            listed.insert(Problem {
                offset: None,
                what: format!("only {MAX_PER_FILE} problems are listed"),
                ..problem
            });
        }
    }

    pub fn into_vec(self) -> Vec<Problem> {
        self.0.into_values().flatten().collect()
    }
}
