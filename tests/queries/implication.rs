use bson::Document;
use ebbdb_query::{Filter, Scope};

use super::generator::{Generator, raw};

fn parse(filter: &Document) -> Filter {
    Filter::parse(&raw(filter), &Scope::new(0)).unwrap()
}

#[test]
fn every_proof_is_true() {
    let mut proofs = 0;
    for seed in [0, 3, 6] {
        let mut generator = Generator::new(seed);
        let documents = Vec::from_fn(1_000, |_| raw(&generator.document()));
        let judge = |source: Document| {
            let filter = parse(&source);
            let matches: Vec<_> = documents.iter().map(|document| filter.matches(document).unwrap()).collect();
            (source, filter, matches)
        };
        let queries = Vec::from_fn(300, |_| judge(generator.filter(&[], 1)));
        let partials = Vec::from_fn(200, |_| judge(generator.partial_filter()));
        // The planner also proves the other way, to drop tests that an index's filter has made.
        let pairs = queries
            .iter()
            .flat_map(|query| partials.iter().flat_map(move |partial| [(query, partial), (partial, query)]));
        for ((premise, premise_filter, in_premise), (goal, goal_filter, in_goal)) in pairs {
            if premise_filter.condition().implies(goal_filter.condition()) {
                let outside = (0..documents.len()).find(|&i| in_premise[i] && !in_goal[i]);
                assert_eq!(
                    outside.map(|i| Document::try_from(&*documents[i])).map(Result::unwrap),
                    None,
                    "{premise} => {goal}"
                );
                proofs += usize::from(in_premise.contains(&true));
            }
        }
    }
    assert!(proofs > 2_000, "only {proofs} proofs were put to the test");
}

#[test]
fn a_partial_filter_implies_itself() {
    let mut generator = Generator::new(0);
    for source in Vec::from_fn(2_000, |_| generator.partial_filter()) {
        let filter = parse(&source);
        assert!(filter.condition().implies(filter.condition()), "{source}");
    }
}
