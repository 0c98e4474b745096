//! `ebbdb amp`.

use std::fs;

use serde_json::{Value, json};

use crate::{Run, Sandbox};

/// Runs one round, and checks that no scratch database is left behind.
fn amp(sandbox: &Sandbox, line: &str) -> Run {
    fs::create_dir_all(sandbox.path("scratch")).unwrap();
    let run = sandbox.run(&format!("amp --rounds 1 --scratch scratch {line}"));
    assert_eq!(fs::read_dir(sandbox.path("scratch")).unwrap().count(), 0);
    run
}

fn sets(sandbox: &Sandbox, line: &str) -> Vec<Value> {
    let findings: Value = serde_json::from_str(&amp(sandbox, &format!("--json {line}")).ok()).unwrap();
    findings["sets"].as_array().unwrap().clone()
}

fn each(sets: &[Value], pointer: &str) -> Value {
    sets.iter().map(|set| set.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[test]
fn an_index_that_holds_less_costs_less() {
    let sets = sets(&Sandbox::new(), "--documents 2000");
    assert_eq!(each(&sets, "/name"), json!(["no index", "full", "sparse", "partial"]));
    let cost = |set: &Value| set["indexes"][1]["bytesPerDocument"].as_f64().unwrap();
    assert!(cost(&sets[1]) > cost(&sets[2]) && cost(&sets[2]) > cost(&sets[3]) && cost(&sets[3]) > 0.0);
    for set in &sets {
        let phases = |figure| ["inserts", "updates", "expiry"].map(|phase| set[phase][figure].as_u64().unwrap());
        assert_eq!(phases("documents"), [2000, 400, 400]);
        assert_eq!(set["written"]["total"], phases("bytesWritten").iter().sum::<u64>());
        assert_eq!(each(set["growth"].as_array().unwrap(), "/documents"), json!([62, 125, 250, 500, 1000, 2000]));
    }
    // Closing an order takes it out of the partial index, and leaves the full one alone.
    assert_eq!(sets[1]["indexes"][1]["bytesPerUpdate"], 0.0);
    assert!(sets[3]["indexes"][1]["bytesPerUpdate"].as_f64().unwrap() > 0.0);
}

#[test]
fn a_file_is_read_as_import_reads_it_and_expires_by_its_own_dates() {
    let sandbox = Sandbox::new();
    let rows = (1..=20).map(|day| format!("{day};2020-01-{day:02};{}\n", if day % 4 == 0 { "x" } else { "" }));
    sandbox.write("logins.csv", format!("n;seen;tag\n{}", String::from_iter(rows)));
    let indexes = "--index {key:{seen:1},expireAfterSeconds:60} --index two=[{n:-1},{key:{tag:1},sparse:true}]";
    amp(&sandbox, &format!("logins.csv {indexes}")).fails_with("--dates seen");

    let sets = sets(&sandbox, &format!("logins.csv --dates seen --expired 35 --batch 3 {indexes}"));
    assert_eq!(each(&sets, "/name"), json!(["no index", "TTL seen_1", "two"]));
    assert_eq!(each(&sets, "/expiry/documents"), json!([7, 7, 7]));
    assert_eq!(each(sets[2]["indexes"].as_array().unwrap(), "/entries"), json!([20, 20, 5]));
    assert!(sets[2]["indexes"][2]["relativeInsertRate"].is_f64());
}

#[test]
fn a_collection_brings_its_indexes_and_is_only_read() {
    let sandbox = Sandbox::new();
    sandbox.eval("db.c.createIndex({ tags: 1 }); db.c.insertMany([{ tags: [1, 2, 3] }, { tags: [4] }])");
    let files = || {
        let paths = fs::read_dir(sandbox.path("db")).unwrap().map(|entry| entry.unwrap().path());
        std::collections::BTreeMap::from_iter(paths.map(|path| (path.clone(), fs::read(path).unwrap())))
    };
    let before = files();
    assert_eq!(each(&sets(&sandbox, "db test.c"), "/indexes/1/entries"), json!([null, 4]));
    amp(&sandbox, "db test.c --html db/meta").fails_with("overwrite");
    assert!(files() == before);
}

#[test]
fn names_stay_text_in_the_page() {
    let sandbox = Sandbox::new();
    let index = "</title><b>set={key:{token:1},name:'<script>&lt;'}";
    let table = amp(&sandbox, &format!("--workload sessions --documents 4 --html page.html --index {index}")).ok();
    assert!(table.contains("</title><b>set  <script>&lt;"), "{table}");
    let page = fs::read_to_string(sandbox.path("page.html")).unwrap();
    assert!(page.contains("&lt;/title&gt;&lt;b&gt;set: &lt;script&gt;&amp;lt;"));
    assert!(!page.contains("<script") && !page.contains("<b>") && !page.contains("NaN"));
    assert_eq!(page.matches("<polyline").count(), 4);
}

#[test]
fn mistakes_are_named() {
    let sandbox = Sandbox::new();
    sandbox.write("twins.json", "{a: 1}\n{a: 1}\n");
    sandbox.write("broken.json", "{a: 1}\n{a: }\n");
    sandbox.write("empty.json", "");
    for (line, cause) in [
        ("twins.json --index {key:{a:1},unique:true}", "duplicate key"),
        ("twins.json --update {$push:{a:1}}", "can't update"),
        ("twins.json --index {a:1,expireAfterSeconds:60}", "beside the key"),
        ("twins.json --index [{a:1},{a:1}]", "twice"),
        ("twins.json --index {A:1}", "no document has the field"),
        ("twins.json --update {a:2}", "operators"),
        ("broken.json", "line 2"),
        ("empty.json", "no documents"),
        ("scratch", "name a collection"),
        ("--dates seen", "need a file"),
        ("--batch 0", "--batch"),
    ] {
        let Run { err, .. } = amp(&sandbox, line);
        assert!(err.contains(cause), "{line}: {err}");
    }
}
