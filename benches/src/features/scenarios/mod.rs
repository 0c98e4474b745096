//! What is timed, and on which data.
//!
//! No scenario changes what a later one answers, so any subset can run. Each result has a number in its field `n`,
//! by which the answers are compared.

mod extremes;
mod pipelines;
mod queries;
mod sessions;
mod writes;

use bson::{Document, doc};

use super::Through;
use super::commands::{count, create_indexes, insert, inserts, is_write};
use super::tickets::{TICKETS_PER_OWNER, Ticket, email};
use super::tools::Tool;

/// The commands of one repeat, given its number.
type Commands = Box<dyn Fn(i32) -> Vec<Document> + Sync>;

pub struct Scenario {
    pub name: &'static str,
    pub commands: Commands,
    /// What another thread repeats meanwhile.
    pub background: Option<Commands>,
    pub threads: u32,
    /// The most repeats that the data allows.
    pub most: i32,
    /// Whether the order of the results is part of the answer.
    pub is_ordered: bool,
    /// Whether a shell spends its time on converting documents, so that only another shell is its peer.
    pub is_bulky: bool,
    pub is_transaction: bool,
}

fn one(name: &'static str, command: impl Fn(i32) -> Document + Sync + 'static) -> Scenario {
    several(name, move |repeat| vec![command(repeat)])
}

fn several(name: &'static str, commands: impl Fn(i32) -> Vec<Document> + Sync + 'static) -> Scenario {
    let (commands, most) = (Box::new(commands), 1000);
    Scenario {
        name,
        commands,
        background: None,
        threads: 1,
        most,
        is_ordered: false,
        is_bulky: false,
        is_transaction: false,
    }
}

impl Scenario {
    fn ordered(self) -> Self {
        Self { is_ordered: true, ..self }
    }

    fn bulky(self) -> Self {
        Self { is_bulky: true, ..self }.at_most(100)
    }

    fn at_most(self, most: i32) -> Self {
        Self { most: most.min(self.most), ..self }
    }

    fn during(self, command: impl Fn(i32) -> Document + Sync + 'static) -> Self {
        Self { background: Some(Box::new(move |repeat| vec![command(repeat)])), ..self }
    }

    pub(super) fn writes(&self) -> bool {
        (self.commands)(0).iter().any(is_write)
    }

    pub(super) fn runs_through(&self, interface: Through) -> bool {
        match interface {
            Through::Typed | Through::Raw => true,
            Through::Server => !self.is_transaction,
            Through::Shell => !self.is_transaction && self.threads == 1 && self.background.is_none(),
            Through::Cli => false,
        }
    }
}

pub struct Dataset {
    pub name: &'static str,
    /// The commands that make it.
    pub load: Box<dyn Fn() -> Box<dyn Iterator<Item = Document>>>,
    /// Reads every document of the collection that is named after the data set.
    pub warm_up: Scenario,
    pub scenarios: Vec<Scenario>,
    pub tools: Vec<Tool>,
    pub needs_replica_set: bool,
}

impl Dataset {
    fn new<I: Iterator<Item = Document> + 'static>(
        name: &'static str,
        load: impl Fn() -> I + 'static,
        scenarios: Vec<Scenario>,
    ) -> Self {
        let warm_up = one("the warm-up", move |_| count(name, doc! { "absent": 1 }));
        Self {
            name,
            load: Box::new(move || Box::new(load())),
            warm_up,
            scenarios,
            tools: Vec::new(),
            needs_replica_set: false,
        }
    }
}

pub fn all(docs: i32) -> [Dataset; 6] {
    [
        tickets(docs),
        sessions::sessions(docs),
        sessions::accounts(docs),
        extremes::large(docs),
        extremes::indexed(docs),
        extremes::collections(docs),
    ]
}

fn tickets(docs: i32) -> Dataset {
    let load = move || {
        let indexes = [
            doc! { "key": { "email": 1 }, "unique": true },
            doc! { "key": { "owner": 1, "n": 1 } },
            doc! { "key": { "state": 1, "opened": 1 } },
            doc! { "key": { "tags": 1 } },
            doc! { "key": { "escalated": 1 }, "sparse": true },
        ];
        let owner = |n| doc! { "_id": n, "n": n, "email": email(n) };
        inserts("tickets", docs, 10_000, move |n| Ticket::new(n, docs).document())
            .chain(inserts("owners", docs / TICKETS_PER_OWNER, 10_000, owner))
            .chain([
                create_indexes("tickets", indexes),
                insert("counters", ["one", "eight"].map(|id| doc! { "_id": id, "n": 0 })),
            ])
    };
    let scenarios = [queries::by_key, queries::by_range, queries::by_scan, pipelines::all, writes::all];
    Dataset::new("tickets", load, scenarios.into_iter().flat_map(|group| group(docs)).collect())
}
