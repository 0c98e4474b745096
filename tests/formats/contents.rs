//! What the databases of format version 1 hold. Nothing here calls ebbdb, and once they are released nothing changes.

use bson::{Bson, DateTime, Document, doc};

/// The time at which they were last written: 2027-01-01.
pub const NOW: i64 = 1_798_761_600_000;
pub const HOUR: i64 = 3_600_000;
pub const RETENTION_SECONDS: u64 = 86_400;

/// The changes after the saved resume token.
pub const LAST_CHANGES: [&str; 9] = [
    "app.sessions Delete(Expired) 199",
    "app.sessions Rename(\"app.logins\") -",
    "app.dropped Drop -",
    "app.log Delete(Evicted) 971",
    "app.log Insert 951",
    "app.log Update 960",
    "app.log Delete(User) 955",
    "shop.orders Update 1",
    "shop.orders Delete(User) 2",
];

pub struct Collection {
    pub namespace: &'static str,
    pub options: Document,
    /// In natural order.
    pub documents: Vec<Document>,
    /// All but that on `_id`, in order of creation.
    pub indexes: Vec<Index>,
}

pub struct Index {
    pub definition: Document,
    pub holds: fn(&Document) -> bool,
}

/// Values of every BSON type and every form of key, in MongoDB's order.
const VALUES: &str = r#"[
    {"$minKey": 1}, {"$undefined": true}, null,
    {"$numberDouble": "NaN"}, {"$numberDouble": "-Infinity"}, {"$numberLong": "-9223372036854775807"}, -1.5, 0,
    {"$numberDecimal": "1E-6176"}, {"$numberDecimal": "0.1"}, 0.1, 1, {"$numberLong": "2"}, {"$numberDecimal": "3.00"},
    {"$numberLong": "9007199254740993"}, {"$numberDecimal": "9007199254740993.5"}, {"$numberDecimal": "1E+6000"},
    {"$numberDouble": "Infinity"},
    "", "a", "a\u0000b", "a\u0001b", {"$symbol": "b"}, "é🌊",
    {}, {"a": null}, {"a": 1, "b": [{"c": "d"}]},
    [[]], [[1, "a"]],
    {"$binary": {"base64": "", "subType": "00"}}, {"$binary": {"base64": "AQI=", "subType": "80"}},
    {"$binary": {"base64": "AAECAwQFBgcICQoLDA0ODw==", "subType": "04"}},
    {"$oid": "000102030405060708090a0b"}, false, true,
    {"$date": {"$numberLong": "-1"}}, {"$date": "2027-01-01T00:00:00Z"}, {"$timestamp": {"t": 4000000000, "i": 1}},
    {"$regularExpression": {"pattern": "^a", "options": "i"}},
    {"$dbPointer": {"$ref": "a.b", "$id": {"$oid": "0b0a09080706050403020100"}}},
    {"$code": "f()"}, {"$code": "g()", "$scope": {"x": 1}}, {"$maxKey": 1}
]"#;

pub fn values() -> Vec<Bson> {
    let values: Vec<serde_json::Value> = serde_json::from_str(VALUES).unwrap();
    values.into_iter().map(|value| value.try_into().unwrap()).collect()
}

pub fn order(id: i32, is_paid: bool) -> Document {
    let mut order = doc! {
        "_id": id,
        "number": format!("ORDER-{}", id * 7919 % 10_007),
        "customer": id % 23,
        "total": f64::from(id) * 1.25,
        "status": if is_paid { "paid" } else { "pending" },
        "items": Vec::from_iter((0..id % 3).map(|item| doc! { "sku": (id + item) % 11 })),
        "note": "Leave it with the neighbour if nobody is at home.",
    };
    if id % 10 == 1 {
        order.insert("coupon", format!("SAVE-{id}"));
    }
    order
}

/// Each is seen a second after the one before. Login 199 was seen an hour before [`NOW`].
pub fn login(id: i32) -> Document {
    doc! { "_id": id, "seen": DateTime::from_millis(NOW - HOUR + i64::from(id - 199) * 1000) }
}

/// A guest's cart expires at its date, which for cart 0 is an hour after [`NOW`].
pub fn cart(id: i32) -> Document {
    doc! { "_id": id, "guest": id % 2 == 0, "until": [DateTime::from_millis(NOW + HOUR * i64::from(1 + id)), "soon"] }
}

/// Its long field takes two parts.
pub fn attachment(id: i32, views: i32) -> Document {
    doc! { "_id": id, "data": "0123456789".repeat(14_000), "views": views }
}

pub fn line(id: i32, level: &str) -> Document {
    doc! { "_id": id, "level": level }
}

pub fn collections() -> Vec<Collection> {
    let plain = |namespace, documents, indexes| Collection { namespace, options: doc! {}, documents, indexes };
    let full = |definition| Index { definition, holds: |_| true };
    let can_be_id = |value: &Bson| !matches!(value, Bson::Undefined | Bson::Array(_) | Bson::RegularExpression(_));
    let orders = (0..400).filter(|id| id % 7 != 0 && *id != 2).map(|id| order(id, id % 5 == 0 || id == 1));
    let lines = (951..971).rev().filter(|id| *id != 955).map(|id| line(id, if id == 960 { "WARN" } else { "info" }));
    vec![
        plain("all.ids", values().into_iter().filter(can_be_id).map(|id| doc! { "_id": id }).collect(), vec![]),
        plain(
            "all.long",
            (0..)
                .zip([1, 1000, 17_000, 66_000])
                .map(|(id, len)| doc! { "_id": id, "text": "z".repeat(len), "n": 1 })
                .collect(),
            vec![full(doc! { "key": { "text": 1 }, "name": "long" })],
        ),
        plain("all.patched", (0..2).map(|id| attachment(id, 1)).collect(), vec![]),
        plain(
            "all.values",
            values().into_iter().zip(0..).map(|(value, id)| doc! { "_id": id, "v": value }).collect(),
            vec![
                full(doc! { "key": { "v": 1 }, "name": "up", "unique": true }),
                full(doc! { "key": { "absent": 1, "v": -1 }, "name": "down" }),
            ],
        ),
        plain(
            "app.carts",
            (0..4).map(cart).collect(),
            vec![Index {
                definition: doc! {
                    "key": { "until": -1 }, "name": "guests", "expireAfterSeconds": 0,
                    "partialFilterExpression": { "guest": true },
                },
                holds: |cart| cart.get_bool("guest").unwrap(),
            }],
        ),
        plain("app.empty", vec![], vec![]),
        Collection {
            namespace: "app.log",
            options: doc! { "capped": true, "size": 4096, "max": 20 },
            documents: lines.collect(),
            indexes: vec![full(doc! { "key": { "level": 1 }, "name": "level" })],
        },
        plain(
            "app.logins",
            (200..300).map(login).collect(),
            vec![full(doc! { "key": { "seen": 1 }, "name": "idle", "expireAfterSeconds": 7200 })],
        ),
        plain(
            "shop.orders",
            orders.collect(),
            vec![
                full(doc! { "key": { "number": 1 }, "name": "unique", "unique": true }),
                full(doc! { "key": { "customer": -1, "total": 1 }, "name": "compound" }),
                full(doc! { "key": { "items.sku": 1 }, "name": "multikey" }),
                full(doc! { "key": { "status": 1 }, "name": "hidden", "hidden": true }),
                Index {
                    definition: doc! { "key": { "coupon": 1 }, "name": "sparse", "unique": true, "sparse": true },
                    holds: |order| order.contains_key("coupon"),
                },
                Index {
                    definition: doc! {
                        "key": { "total": 1 }, "name": "partial", "partialFilterExpression": { "status": "pending" },
                    },
                    holds: |order| order.get_str("status").unwrap() == "pending",
                },
            ],
        ),
    ]
}
