//! Aggregating tickets.

use bson::{Document, doc};

use super::{Scenario, one};
use crate::features::commands::aggregate;
use crate::features::tickets::TICKETS_PER_OWNER;

fn pipeline<const N: usize>(name: &'static str, stages: [Document; N]) -> Scenario {
    one(name, move |_| aggregate("tickets", stages.clone()))
}

pub fn all(docs: i32) -> Vec<Scenario> {
    let tally = |key: &str| doc! { "$group": { "_id": key, "n": { "$sum": 1 } } };
    let sum = |of: Document| doc! { "$group": { "_id": null, "n": { "$sum": of } } };
    let top = [doc! { "$sort": { "n": -1, "_id": 1 } }, doc! { "$limit": 10 }];
    let some = doc! { "$match": { "owner": { "$lt": (docs / TICKETS_PER_OWNER / 100).max(10) } } };
    let joined = sum(doc! { "$mod": [{ "$sum": "$joined.n" }, 1000] });
    let lookup = |local, foreign| doc! { "$lookup": { "from": "owners", "localField": local, "foreignField": foreign, "as": "joined" } };
    let latest = [
        doc! { "$match": { "$expr": { "$eq": ["$owner", "$$id"] } } },
        doc! { "$sort": { "n": -1 } },
        doc! { "$limit": 2 },
    ];
    let of_owners = [
        doc! { "$match": { "_id": { "$lt": 100 } } },
        doc! { "$lookup": { "from": "tickets", "let": { "id": "$_id" }, "pipeline": latest.as_slice(), "as": "joined" } },
        joined.clone(),
    ];
    vec![
        pipeline(
            "countDocuments as drivers send it",
            [doc! { "$match": { "state": "open" } }, doc! { "$group": { "_id": 1, "n": { "$sum": 1 } } }],
        ),
        pipeline("$group into 4", [tally("$state")]),
        pipeline("$group into a tenth, top 10", [tally("$owner"), top[0].clone(), top[1].clone()]).ordered(),
        pipeline(
            "$group of an index's range",
            [doc! { "$match": { "state": { "$in": ["open", "solved"] } } }, tally("$state")],
        ),
        pipeline(
            "$group for the first of each key",
            [
                doc! { "$sort": { "state": 1, "opened": 1 } },
                doc! { "$group": { "_id": "$state", "n": { "$first": "$n" } } },
            ],
        ),
        pipeline("$unwind and $group", [doc! { "$unwind": "$tags" }, tally("$tags"), top[0].clone(), top[1].clone()])
            .ordered(),
        pipeline(
            "$set and $group",
            [doc! { "$set": { "likes": { "$sum": "$comments.likes" } } }, sum(doc! { "$min": ["$likes", 100] })],
        ),
        pipeline(
            "$facet",
            [
                doc! { "$match": { "state": "open" } },
                doc! { "$facet": { "all": [{ "$count": "n" }], "best": [{ "$sort": { "score": -1 } }, { "$limit": 1 }] } },
                doc! { "$project": { "n": { "$add": [{ "$first": "$all.n" }, { "$first": "$best.n" }] } } },
            ],
        ),
        pipeline("$sample of 10", [doc! { "$sample": { "size": 10 } }, doc! { "$project": { "_id": 1 } }]),
        pipeline("$lookup by _id", [some.clone(), lookup("owner", "_id"), joined.clone()]),
        pipeline("$lookup with no index", [doc! { "$match": { "owner": 7 } }, lookup("owner", "n"), joined]),
        one("$lookup with a pipeline", move |_| aggregate("owners", of_owners.clone())),
    ]
}
