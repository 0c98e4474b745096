//! Every plan must return what a collection scan returns.

use std::collections::BTreeSet;

use bson::{Bson, DateTime, Document, bson, doc};
use ebbdb::{Client, Collection, Database, Hint, OpenOptions, TestClock};

use super::generator::Generator;

const DOCUMENTS: i32 = 60;

struct Round {
    generator: Generator,
    database: Database,
    collection: Collection<Document>,
    indexes: Vec<Document>,
}

impl Round {
    /// Indexes are made first, so a document that one refuses is simply left out.
    fn new(client: &Client, seed: u64) -> Self {
        let (mut generator, database) = (Generator::new(seed), client.database("test"));
        let mut indexes = Vec::new();
        for number in 0..generator.random.u8(1..4) {
            let mut index =
                doc! { "key": generator.key_pattern(), "name": format!("i{number}"), "unique": generator.chance(0.1) };
            if generator.chance(0.3) {
                index.insert("partialFilterExpression", generator.partial_filter());
            } else if generator.chance(0.4) {
                index.insert("sparse", true);
            }
            if database.run_command(doc! { "createIndexes": "c", "indexes": [&index] }).is_ok() {
                indexes.push(index);
            }
        }
        let ttl = doc! { "key": { "at": 1 }, "name": "ttl", "expireAfterSeconds": 0 };
        database.run_command(doc! { "createIndexes": "c", "indexes": [ttl] }).unwrap();
        let collection = database.collection("c");
        for id in 0..DOCUMENTS {
            let mut document = doc! { "_id": id, "at": DateTime::from_millis(generator.random.i64(1_000..3_000)) };
            document.extend(generator.document());
            if let Err(error) = collection.insert_one(document).run() {
                assert!(matches!(error.code(), 171 | 11000 | 16746), "{error}");
            }
        }
        Self { generator, database, collection, indexes }
    }

    /// A filter and a sort that one of the indexes is likely to suit.
    fn query(&mut self) -> (Document, Document) {
        let generator = &mut self.generator;
        let index = generator.pick(&self.indexes);
        let key = index.get_document("key").unwrap();
        let paths: Vec<_> = key.keys().map(String::as_str).collect();
        let mut conjuncts = vec![generator.filter(&paths, 2)];
        conjuncts.extend(index.get_document("partialFilterExpression").ok().filter(|_| generator.chance(0.6)).cloned());
        if generator.chance(0.3) {
            let values = Vec::from_fn(generator.random.usize(1..4), |_| generator.random.i32(0..4));
            conjuncts = vec![doc! { paths[0]: { "$in": values } }];
        }
        if generator.chance(0.1) {
            conjuncts
                .push(doc! { "_id": { generator.pick(&["$eq", "$lt", "$ne"]): generator.random.i32(0..DOCUMENTS) } });
        }
        let (flip, skipped) = (generator.pick(&[1, -1]), generator.random.usize(..=paths.len()));
        let sort =
            key.iter().skip(skipped).map(|(path, direction)| (path.clone(), bson!(direction.as_i32().unwrap() * flip)));
        (doc! { "$and": conjuncts }, sort.collect())
    }

    fn ids(&self, filter: &Document, sort: &Document, hint: Option<Hint>) -> ebbdb::Result<Vec<i32>> {
        let find = self.collection.find(filter).sort(sort);
        let cursor = if let Some(hint) = hint { find.hint(hint).run() } else { find.run() }?;
        cursor.map(|document| Ok(document?.get_i32("_id").unwrap())).collect()
    }

    fn sort_keys(&self, ids: &[i32], sort: &Document) -> Vec<Vec<u8>> {
        let sort = ebbdb_query::SortSpec::parse(&super::generator::raw(sort)).unwrap();
        let key = |id| {
            let (document, mut key) =
                (self.collection.find_one(doc! { "_id": id }).run().unwrap().unwrap(), Vec::new());
            sort.push_key(&super::generator::raw(&document), &mut key).unwrap();
            key
        };
        ids.iter().map(key).collect()
    }

    /// What reads one document for each key must agree with what reads them all.
    fn check_short_cuts(&mut self, filter: &Document, sort: &Document, context: &str) {
        let index = self.generator.pick(&self.indexes);
        let path = self.generator.pick(&Vec::from_iter(index.get_document("key").unwrap().keys().cloned()));
        let natural = || Hint::Keys(doc! { "$natural": 1 });
        let key = |value: &Bson| ebbdb_query::key::of(ebbdb_query::ValueBuf::try_from(value).unwrap().as_value());
        for filter in [filter, &doc! {}] {
            let distinct = || self.collection.distinct(&path, filter);
            let [planned, scanned] = [distinct(), distinct().hint(natural())].map(|one| one.run().unwrap());
            assert!(planned.iter().map(key).eq(scanned.iter().map(key)), "distinct {path}: {context}");
        }
        let sort = (!sort.is_empty()).then(|| doc! { "$sort": sort });
        for (sort, n) in [(None, doc! { "$sum": 1 }), (sort, doc! { "$first": "$_id" })] {
            // A stage in between keeps the plan, and hides from it what the group needs.
            let [short, long] = [None, Some(doc! { "$unset": "none" })].map(|between| {
                let group = doc! { "$group": { "_id": format!("${path}"), "n": &n } };
                let stages = [Some(doc! { "$match": filter }), sort.clone(), between, Some(group)];
                let groups = self.collection.aggregate(stages.into_iter().flatten()).run().unwrap();
                BTreeSet::from_iter(groups.map(|group| key(&group.unwrap().into())))
            });
            assert_eq!(short, long, "{n} by {path}: {context}");
        }
    }

    /// Gives the stages of the plan that it checked.
    fn check(&mut self) -> BTreeSet<String> {
        let (filter, sort) = self.query();
        let context = format!("{filter} sorted by {sort} with {}", bson!(&self.indexes));
        // Sorting can fail on a document that a partial index leaves out.
        let Ok(scanned) = self.ids(&filter, &sort, Some(Hint::Keys(doc! { "$natural": 1 }))) else {
            assert!(!sort.is_empty(), "{context}");
            return BTreeSet::new();
        };
        let in_order = |mut ids: Vec<i32>| {
            ids.sort_unstable();
            ids
        };
        let full = self
            .indexes
            .iter()
            .filter(|index| !index.contains_key("sparse") && !index.contains_key("partialFilterExpression"));
        let hints = full.map(|index| Some(Hint::Name(index.get_str("name").unwrap().into())));
        let expected_keys = self.sort_keys(&scanned, &sort);
        for hint in hints.chain([None]) {
            let planned = self.ids(&filter, &sort, hint.clone()).unwrap();
            assert_eq!(in_order(planned.clone()), in_order(scanned.clone()), "{context}, {hint:?}");
            assert!(planned == scanned || self.sort_keys(&planned, &sort) == expected_keys, "{context}, {hint:?}");
        }
        assert_eq!(self.collection.count_documents(&filter).run().unwrap(), scanned.len() as u64, "{context}");

        let (skip, limit) = (self.generator.random.usize(..4), self.generator.random.usize(1..4));
        let page = self.collection.find(&filter).sort(&sort).skip(skip as u64).limit(limit as i64).run().unwrap();
        let page: Vec<_> = page.map(|document| document.unwrap().get_i32("_id").unwrap()).collect();
        assert!(page.iter().all(|id| scanned.contains(id)), "{context}");
        assert!(self.sort_keys(&page, &sort).iter().eq(expected_keys.iter().skip(skip).take(limit)), "{context}");
        let count = doc! { "count": "c", "query": &filter, "skip": skip as i32, "limit": limit as i32 };
        assert_eq!(self.database.run_command(count).unwrap().get_i32("n").unwrap() as usize, page.len(), "{context}");

        self.check_short_cuts(&filter, &sort, &context);

        let explanation = self.collection.find(&filter).sort(&sort).explain().unwrap();
        values_in_plan(&explanation, "stage").into_iter().collect()
    }
}

/// The text of each field called `name` in the stages of the winning plan, from the top.
pub fn values_in_plan(explanation: &Document, name: &str) -> Vec<String> {
    let mut stages = vec![explanation.get_document("queryPlanner").unwrap().get_document("winningPlan").unwrap()];
    let mut values = Vec::new();
    while let Some(stage) = stages.pop() {
        values.extend(stage.get_str(name).map(str::to_owned));
        stages.extend(stage.get_document("inputStage"));
        stages.extend(stage.get_array("inputStages").into_iter().flatten().rev().filter_map(Bson::as_document));
    }
    values
}

#[test]
fn every_plan_equals_a_collection_scan() {
    let rounds = std::env::var("EBBDB_ROUNDS").map_or(45, |rounds| rounds.parse().unwrap());
    let mut stages = BTreeSet::new();
    for seed in 0..rounds {
        let clock = TestClock::new(0);
        // With no memory, repeats are told by their keys.
        let memory_budget = [1 << 20, 4096, 0][seed as usize % 3];
        let client = OpenOptions::new()
            .clock(clock.clone())
            .sweeper(false)
            .memory_budget(memory_budget)
            .open_in_memory()
            .unwrap();
        let mut round = Round::new(&client, seed);
        // First from the write buffer, then from trees, and then with half of the documents expired but not swept.
        for query in 0..60 {
            match query {
                20 => client.store().checkpoint().unwrap(),
                40 => clock.set(2_000),
                _ => {}
            }
            stages.extend(round.check());
        }
    }
    assert_eq!(Vec::from_iter(stages), ["COLLSCAN", "EOF", "FETCH", "IXSCAN", "OR", "SORT", "SORT_MERGE"]);
}
