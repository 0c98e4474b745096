//! Help-desk tickets. Unlike the orders that the engine was tuned on, they have random keys, arrays, prose and a
//! field that may be missing. Each is a pure function of its number.

use std::collections::BTreeMap;

use bson::{Bson, DateTime, Document, RawBsonRef, RawDocument};
use serde::{Deserialize, Serialize};

use crate::data::{START_MILLIS, Stream, rng};

pub const STATES: [&str; 4] = ["open", "waiting", "solved", "closed"];
pub const TAGS: i32 = 200;
pub const TICKETS_PER_OWNER: i32 = 10;
const WORDS: &str = "printer login refund invoice broken missing slow cannot please urgent screen password order \
    account again after update error blank export report twice wrong address card declined café email never arrives";

/// The type through which the typed library reads every result and writes every document.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ticket {
    #[serde(rename = "_id", skip_serializing_if = "Option::is_none")]
    pub id: Option<Bson>,
    pub n: i32,
    pub email: String,
    pub owner: i32,
    pub state: String,
    pub opened: Option<DateTime>,
    pub score: f64,
    pub title: String,
    pub tags: Vec<String>,
    pub comments: Vec<Comment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub escalated: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<DateTime>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub traits: BTreeMap<String, i32>,
}

#[derive(Serialize, Deserialize)]
pub struct Comment {
    by: i32,
    likes: i32,
    text: String,
}

impl Ticket {
    pub fn new(n: i32, scale: i32) -> Self {
        let rng = &mut rng(Stream::Workload, n as usize);
        let owners = scale / TICKETS_PER_OWNER;
        let comment = |_| Comment { by: rng.i32(0..owners), likes: rng.i32(0..100), text: prose(rng.i32(0..), 5) };
        let comments = Vec::from_fn(n as usize % 3, comment);
        Self {
            id: Some(id(n).into()),
            n,
            email: email(n),
            owner: rng.i32(0..owners),
            state: STATES[rng.usize(..8).min(3)].into(),
            opened: Some(opened(scatter(n, scale))),
            score: rng.f64(),
            title: prose(n, 6),
            tags: Vec::from_fn(rng.usize(1..=3), |_| tag(rng.i32(0..TAGS))),
            comments,
            escalated: (n % 50 == 0).then_some(n),
            ..Self::default()
        }
    }

    pub fn document(&self) -> Document {
        bson::serialize_to_document(self).expect("every field has a BSON type")
    }
}

/// A permutation of the numbers below `scale`, whose factors are small.
pub fn scatter(n: i32, scale: i32) -> i32 {
    (i64::from(n) * 982_451_653 % i64::from(scale)) as i32
}

pub fn id(n: i32) -> String {
    format!("{:024x}", rng(Stream::Order, n as usize).u128(..) >> 32)
}

pub fn email(n: i32) -> String {
    let rng = &mut rng(Stream::Home, n as usize);
    format!("{}.{n}@example.org", String::from_iter((0..6).map(|_| rng.lowercase())))
}

pub fn tag(number: i32) -> String {
    format!("tag-{:03}", number % TAGS)
}

/// A ticket is opened each second.
pub fn opened(rank: i32) -> DateTime {
    DateTime::from_millis(START_MILLIS + i64::from(rank) * 1000)
}

pub fn prose(seed: i32, words: usize) -> String {
    static VOCABULARY: std::sync::LazyLock<Vec<&str>> = std::sync::LazyLock::new(|| WORDS.split(' ').collect());
    let rng = &mut rng(Stream::Word, seed as usize);
    Vec::from_fn(words, |_| VOCABULARY[rng.usize(..VOCABULARY.len())]).join(" ")
}

/// The field by which answers are compared, or 0.
pub fn n_of(document: &RawDocument) -> i64 {
    match document.get("n") {
        Ok(Some(RawBsonRef::Int32(n))) => n.into(),
        Ok(Some(RawBsonRef::Int64(n))) => n,
        _ => 0,
    }
}
