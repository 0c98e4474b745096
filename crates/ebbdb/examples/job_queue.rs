//! A job queue for many workers. Its index holds only the open jobs, so it stays small however many are done.
//!
//! Taking a job puts off its due time. If the worker dies, the job comes due again and another takes it.
//!
//! Run it with `cargo run -p ebbdb --example job_queue`.

use std::thread;
use std::time::Duration;

use ebbdb::bson::{DateTime, doc};
use ebbdb::{Client, Collection, IndexModel, OpenOptions, Result, ReturnDocument, TestClock};
use serde::{Deserialize, Serialize};

/// How long a worker has for a job.
const LEASE: Duration = Duration::from_secs(30);
/// How long a finished job is remembered.
const HISTORY: Duration = Duration::from_hours(7 * 24);

#[derive(Serialize, Deserialize)]
struct Job {
    #[serde(rename = "_id")]
    name: String,
    open: bool,
    due: DateTime,
    attempts: i32,
}

struct Queue(Collection<Job>);

impl Queue {
    fn open(client: &Client) -> Result<Self> {
        let jobs = client.database("app").collection("jobs");
        let open = IndexModel::new(doc! { "due": 1 }).partial_filter_expression(doc! { "open": true });
        let finished = IndexModel::new(doc! { "finished": 1 }).sparse(true).expire_after(HISTORY);
        jobs.create_indexes([open, finished]).run()?;
        Ok(Self(jobs))
    }

    fn add(&self, names: impl IntoIterator<Item = String>) -> Result<()> {
        let due = self.0.client().now();
        self.0.insert_many(names.into_iter().map(|name| Job { name, open: true, due, attempts: 0 })).run().map(drop)
    }

    /// The job that has been due for longest. The filter repeats the index's, which is what lets it use that index.
    fn take(&self) -> Result<Option<Job>> {
        let now = self.0.client().now();
        let lease = doc! { "$set": { "due": now.saturating_add_duration(LEASE) }, "$inc": { "attempts": 1 } };
        let take = self.0.find_one_and_update(doc! { "open": true, "due": { "$lte": now } }, lease);
        take.sort(doc! { "due": 1 }).return_document(ReturnDocument::After).run()
    }

    /// False if the lease ran out and another worker has taken the job since.
    fn finish(&self, job: &Job) -> Result<bool> {
        let mine = doc! { "_id": &job.name, "open": true, "attempts": job.attempts };
        let done = doc! { "$set": { "open": false }, "$currentDate": { "finished": true } };
        Ok(self.0.update_one(mine, done).run()?.matched_count == 1)
    }

    /// Works until no job is due, and counts the jobs done.
    fn work(&self) -> Result<u64> {
        let mut done = 0;
        while let Some(job) = self.take()? {
            done += u64::from(self.finish(&job)?);
        }
        Ok(done)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A real program calls `ebbdb::open`. This clock spares us the waiting.
    let (folder, clock) = (tempfile::tempdir()?, TestClock::new(0));
    let client = OpenOptions::new().clock(clock.clone()).open(&folder)?;
    let queue = Queue::open(&client)?;
    queue.add((1..=100).map(|number| format!("invoice {number}")))?;

    let stalled = queue.take()?.expect("a job is due");
    let done = thread::scope(|scope| {
        let workers = Vec::from_fn(4, |_| scope.spawn(|| queue.work()));
        workers.into_iter().map(|worker| worker.join().expect("a worker does not panic")).sum::<Result<u64>>()
    })?;
    assert_eq!(done, 99);
    println!("Four workers did {done} jobs, while a fifth stalled on {}.", stalled.name);

    let stats = client.stats()?;
    let index = stats.collections[0].indexes.iter().find(|index| index.name == "due_1").expect("it was created");
    assert!(index.entries == 1 && index.uses >= 100);
    println!("The index served {} queries, and now holds {} entry.", index.uses, index.entries);

    clock.advance(LEASE);
    let again = queue.take()?.expect("the lease has run out");
    assert!(again.name == stalled.name && !queue.finish(&stalled)? && queue.finish(&again)?);
    println!("After {LEASE:?}, another worker did {}.", again.name);

    assert_eq!(queue.0.count_documents(doc! {}).run()?, 100);
    clock.advance(HISTORY);
    assert_eq!(queue.0.count_documents(doc! {}).run()?, 0);
    println!("A week later, the finished jobs were gone.");
    Ok(())
}
