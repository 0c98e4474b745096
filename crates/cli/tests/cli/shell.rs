//! The shell. Each `golden/NAME.js` has its output in `NAME.out`; `UPDATE_GOLDEN=1` rewrites those.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use crate::Sandbox;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

/// Hides the ObjectIds, which are new in each run.
fn without_ids(text: &str) -> String {
    let mut parts = text.split("ObjectId('");
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |text, part| text + "ObjectId('…" + &part[24..])
}

#[track_caller]
fn assert_golden(name: &str, output: &str) {
    let path = Path::new(CRATE).join(format!("tests/cli/golden/{name}.out"));
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        fs::write(&path, without_ids(output)).unwrap();
    }
    assert_eq!(without_ids(output), fs::read_to_string(path).unwrap(), "{name}");
}

#[test]
fn scripts_give_the_same_values_from_a_file_and_from_standard_input() {
    for name in ["pasted", "methods", "types"] {
        let path = format!("{CRATE}/tests/cli/golden/{name}.js");
        assert_golden(name, &Sandbox::new().run_with(&["shell", "db", &path], b"").ok());
        let windows = format!("\u{feff}{}", fs::read_to_string(path).unwrap().replace('\n', "\r\n"));
        assert_golden(name, &Sandbox::new().run_with(&["shell", "db"], windows.as_bytes()).ok());
    }
}

#[test]
fn standard_input_goes_on_after_mistakes() {
    let run = Sandbox::new().run_with(&["shell", "db"], include_bytes!("golden/mistakes.js"));
    assert_eq!(run.status, 1);
    assert_golden("mistakes", &(run.out + &run.err));
}

#[test]
fn the_tour_can_be_run_again() {
    let sandbox = Sandbox::new();
    for _ in 0..2 {
        assert_golden("tour", &sandbox.run_with(&["shell", "db", &format!("{CRATE}/examples/tour.js")], b"").ok());
    }
}

#[test]
fn a_file_stops_at_an_error_and_names_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write("a.js", "twice(2)\nload('b.js')\n3\nfunction twice(n) { return 2 * n }");
    sandbox.write("b.js", "'not shown'\nif (true) {\n  db.c.insertMany([{ _id: 1 }, { _id: 1 }])\n}");
    assert_eq!(sandbox.run("shell db a.js").fails_with("b.js, line 3: MongoBulkWriteError: E11000"), "4\n");
    assert_eq!(sandbox.eval("db.c.find()"), r#"[{"_id":1}]"#);
    assert_eq!(sandbox.run_with(&["shell", "db", "--eval", "try { quit(7) } catch { print(1) }"], b"").status, 7);
}

#[test]
fn json_is_one_line_for_each_value() {
    let code = "use a; void db.c.insertOne({ _id: Long(1), at: new Date(0) }); db.c.find(); let x; null; show tables";
    let out = Sandbox::new().run_with(&["shell", "db", "--json", "--eval", code], b"").ok();
    assert_eq!(out, "\"switched to db a\"\n[{\"_id\":1,\"at\":{\"$date\":\"1970-01-01T00:00:00Z\"}}]\nnull\n[\"c\"]\n");
}

#[test]
fn a_write_of_many_batches_reports_positions_in_the_whole() {
    let sandbox = Sandbox::new();
    let code = "const all = Array.from({ length: 25000 }, (_, n) => ({ _id: n % 24000 }))
        try { db.c.insertMany(all) }
        catch (e) { [e.index, Object.keys(e.result.insertedIds).length, db.c.find().itcount()] }";
    assert_eq!(sandbox.eval(code), "[24000,24000,24000]");
}

#[test]
fn a_program_gets_each_answer_before_it_sends_more() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.spawn(&["shell", "db", "--json"]);
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for (statement, answer) in [
        ("db.c.insertMany([{ _id: 1 }, { _id: 2 }]).acknowledged", "true"),
        ("db.c.find()", r#"[{"_id":1},{"_id":2}]"#),
        (".skip(1)", r#"[{"_id":2}]"#),
    ] {
        writeln!(child.stdin.as_ref().unwrap(), "{statement}").unwrap();
        assert_eq!(answers.next().unwrap().unwrap(), answer);
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn forgotten_cursors_do_not_hold_up_compaction() {
    let code = "void db.c.insertMany(Array.from({ length: 200 }, () => ({})))
        for (let n = 0; n < 250; n++) void db.c.find().batchSize(1).next()
        db.c.find()
        db.runCommand({ compact: 'c' }).ok";
    assert!(Sandbox::new().run_with(&["shell", "db", "--eval", code], b"").ok().ends_with("more\n1\n"));
}

#[test]
fn read_only_refuses_writes() {
    let sandbox = Sandbox::new();
    sandbox.eval("db.c.insertOne({})");
    sandbox.run("shell db --read-only --eval db.c.insertOne({})").fails_with("read-only");
    assert_eq!(sandbox.run("shell db --read-only --eval db.c.count()").ok(), "1\n");
}
