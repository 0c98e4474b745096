//! Makes sequences of commands that are nearly right.
//!
//! A changed byte almost always makes BSON invalid, and gets no further than validation. So most mutations here work
//! on the tree instead: they graft on fields and values from the conformance cases, and values at the edges of types.

use std::fs;
use std::sync::LazyLock;

use bson::{Bson, DateTime, Decimal128, Document, RawDocument, RawDocumentBuf, bson, doc};
use ebbdb::Client;
use fastrand::Rng;

const MAX_COMMANDS: usize = 8;

struct Donors {
    cases: Vec<Vec<Document>>,
    /// For each field name in the cases, the values that it has had. Rare names are thus tried as often as `_id`.
    fields: Vec<(String, Vec<Bson>)>,
    edges: Vec<Bson>,
}

static DONORS: LazyLock<Donors> = LazyLock::new(|| {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/conformance")).unwrap();
    let files = folder.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some("jsonl".as_ref()));
    let lines = files.map(|path| fs::read_to_string(path).unwrap()).collect::<Vec<_>>().join("\n");
    let commands_of = |case: serde_json::Value| {
        let commands = case["steps"].as_array()?.iter().filter_map(|step| step["command"].as_object().cloned());
        Some(commands.filter_map(|command| Document::try_from(command).ok()).collect::<Vec<_>>())
    };
    let mut cases: Vec<_> = lines.lines().filter_map(|line| commands_of(serde_json::from_str(line).ok()?)).collect();
    cases.extend(other_commands().into_iter().map(|command| vec![command]));
    cases.retain(|case| !case.is_empty());
    let mut fields = std::collections::BTreeMap::<String, Vec<Bson>>::new();
    let mut waiting: Vec<Bson> = cases.iter().flatten().map(Bson::from).collect();
    while let Some(value) = waiting.pop() {
        waiting.extend(value.as_array().into_iter().flatten().cloned());
        for (name, value) in value.as_document().into_iter().flatten() {
            fields.entry(name.clone()).or_default().push(value.clone());
            waiting.push(value.clone());
        }
    }
    let decimals = ["NaN", "-Infinity", "1E+6111", "1E-6176", "0.1"].map(|text| text.parse::<Decimal128>().unwrap());
    let edges = bson!([
        0,
        -1,
        1,
        2,
        i32::MAX,
        i32::MIN,
        i64::MAX,
        i64::MIN,
        0.5,
        -0.0,
        f64::NAN,
        f64::INFINITY,
        f64::MAX,
        1e19,
        "",
        "$",
        "$a",
        "a.",
        "a.$",
        "a.0.b",
        "$$ROOT",
        "$$NOW",
        "\u{0}é",
        true,
        null,
        [],
        {},
        [[]],
        [null],
        Bson::MinKey,
        Bson::MaxKey,
        Bson::Undefined,
        DateTime::MAX,
        DateTime::MIN,
        decimals[0],
        decimals[1],
        decimals[2],
        decimals[3],
        decimals[4],
    ]);
    Donors { cases, fields: fields.into_iter().collect(), edges: edges.as_array().unwrap().clone() }
});

/// Commands that no conformance case has.
fn other_commands() -> Vec<Document> {
    let first_message = bson::Binary { subtype: 0.into(), bytes: b"n,,n=user,r=nonce".into() };
    vec![
        doc! { "compact": "c" },
        doc! { "validate": "c" },
        doc! { "collStats": "c", "scale": 2 },
        doc! { "dbStats": 1 },
        doc! { "serverStatus": 1 },
        doc! { "getMore": 1_i64, "collection": "c", "batchSize": 1 },
        doc! { "killCursors": "c", "cursors": [1_i64] },
        doc! { "listDatabases": 1, "nameOnly": true, "filter": {} },
        doc! { "renameCollection": "admin.c", "to": "admin.d", "dropTarget": true },
        doc! { "setParameter": 1, "ttlMonitorEnabled": false },
        doc! { "retainChanges": 1, "seconds": 5 },
        doc! { "hello": 1, "saslSupportedMechs": "admin.user" },
        doc! { "saslStart": 1, "mechanism": "SCRAM-SHA-256", "payload": &first_message },
        doc! { "saslContinue": 1, "conversationId": 1, "payload": &first_message },
        doc! { "createUser": "user", "pwd": "secret", "roles": [{ "role": "read", "db": "admin" }] },
        doc! { "grantRolesToUser": "user", "roles": ["root"] },
        doc! { "usersInfo": [{ "user": "user", "db": "admin" }] },
    ]
}

fn pick<'a, T>(items: &'a [T], rng: &mut Rng) -> &'a T {
    &items[rng.usize(..items.len())]
}

fn graft(value: &mut Bson, rng: &mut Rng) {
    let (name, values) = pick(&DONORS.fields, rng);
    let donor = pick(if rng.bool() { values } else { &DONORS.edges }, rng).clone();
    match (value, rng.u8(..12)) {
        (Bson::Document(document), 3..) if !document.is_empty() => graft_in(document, rng),
        (Bson::Array(items), 3..) if !items.is_empty() => graft(rng.choice(items).unwrap(), rng),
        (Bson::Document(document), 0) => _ = document.insert(name, donor),
        (Bson::Array(items), 0) => items.push(donor),
        (value, choice) => {
            *value = match choice % 6 {
                1 => bson!({ name: donor }),
                2 => bson!({ name: value.clone() }),
                3 => bson!([value.clone(), donor]),
                _ => donor,
            }
        }
    }
}

fn graft_in(document: &mut Document, rng: &mut Rng) {
    let name = document.keys().nth(rng.usize(..document.len())).unwrap().clone();
    match rng.u8(..12) {
        0 => _ = document.remove(&name),
        1 => {
            let value = document.remove(&name).unwrap();
            document.insert(&pick(&DONORS.fields, rng).0, value);
        }
        _ => graft(document.get_mut(&name).unwrap(), rng),
    }
}

/// Changes `commands`, or replaces them with a case.
pub fn mutate(commands: &mut Vec<Document>, rng: &mut Rng) {
    let case = pick(&DONORS.cases, rng);
    match rng.u8(..16) {
        1 if commands.len() < MAX_COMMANDS => commands.insert(rng.usize(..=commands.len()), pick(case, rng).clone()),
        2 if commands.len() > 1 => _ = commands.remove(rng.usize(..commands.len())),
        3.. if commands.iter().any(|command| !command.is_empty()) => {
            commands.retain(|command| !command.is_empty());
            graft_in(rng.choice(commands).unwrap(), rng);
        }
        _ => *commands = case.iter().take(2).chain([pick(case, rng), pick(case, rng)]).cloned().collect(),
    }
}

/// Cuts `bytes` into pieces that each begin with their own length, as documents and messages do.
pub fn pieces(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let next = move || bytes.split_off(..(u32::from_le_bytes(*bytes.first_chunk()?) as usize).max(4));
    std::iter::from_fn(next).take(MAX_COMMANDS)
}

/// The document in `bytes`, if it is shallow enough for the `bson` crate.
pub fn parse(bytes: &[u8]) -> Option<Document> {
    ebbdb_query::validate_to_depth(bytes, 30).ok()?.try_into().ok()
}

/// The document's bytes, or none if it has a name that BSON cannot hold.
pub fn encode(document: &Document) -> Vec<u8> {
    RawDocumentBuf::try_from(document).map(RawDocumentBuf::into_bytes).unwrap_or_default()
}

/// Puts as much of `bytes` as fits in libFuzzer's buffer, and returns that length.
pub fn hand_back(bytes: &[u8], buffer: &mut [u8], max_size: usize) -> usize {
    let len = bytes.len().min(max_size);
    buffer[..len].copy_from_slice(&bytes[..len]);
    len
}

/// Whether the input might run `backup`, which would write to any path that the fuzzer made up.
pub fn may_write_files(input: &[u8]) -> bool {
    input.array_windows().any(|word| word == b"backup")
}

/// Every reply is valid BSON with a verdict.
pub fn assert_is_reply(reply: &RawDocument) {
    ebbdb_query::validate_to_depth(reply.as_bytes(), 1000).unwrap();
    assert!(ebbdb_query::field(reply, "ok").is_some());
}

/// No commands can make an index disagree with its documents.
pub fn assert_is_sound(client: &Client) {
    for collection in client.store().snapshot().unwrap().collections() {
        assert_eq!(client.store().verify(collection.namespace()).unwrap().problems, [""; 0]);
    }
}
