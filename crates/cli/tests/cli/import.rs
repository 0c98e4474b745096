//! `import` and `export`.

use crate::Sandbox;

const TABLE: &str = "_id,name,zip,total,home.city\n1,\"Müller, I\",02134,1234.5,Bern\n2,Berg,90210,-3.25,\n";
const TABLE_AS_JSON: &str = r#"{"_id":1,"name":"Müller, I","zip":"02134","total":1234.5,"home":{"city":"Bern"}}
{"_id":2,"name":"Berg","zip":"90210","total":-3.25}
"#;

fn imported(name: &str, content: impl AsRef<[u8]>) -> String {
    let sandbox = Sandbox::new();
    sandbox.write(name, content);
    sandbox.run(&format!("import db a.c {name}")).ok();
    sandbox.run("export db a.c --relaxed").ok()
}

#[test]
fn files_as_people_save_them_import_like_clean_ones() {
    let european = "_id;name;zip;total;home.city\n1;Müller, I;02134;1.234,5;Bern\n2;Berg;90210;−3,25;\n";
    for table in [
        TABLE.to_owned(),
        format!("\u{feff}{}", TABLE.replace('\n', "\r\n\r\n")),
        TABLE.replace('\n', "\r"),
        format!("Orders of March,,,,\n,,,,\n{TABLE},,,,"),
        TABLE.replace("1234.5", " \"1,234.5\" ").replace("02134", "=\"02134\""),
        european.to_owned(),
        format!("Orders\n{}", european.replace(';', "\t")),
        format!("sep=|\n{}", european.replace(';', "|")),
    ] {
        assert_eq!(imported("t.CSV", &table), TABLE_AS_JSON, "{table}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{TABLE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(imported("t.csv", utf16), TABLE_AS_JSON);
    let pretty = TABLE_AS_JSON.replace(",\"", ",\r\n  \"");
    for json in [format!("\u{feff}\n{pretty}"), format!("[{}]", pretty.trim().replace("}\n", "},\n"))] {
        assert_eq!(imported("t.json", &json), TABLE_AS_JSON, "{json}");
    }
}

#[test]
fn doubtful_and_broken_files_name_the_cause() {
    for (name, content, cause) in [
        ("t.csv", &b"a;b\nx;1,234\n"[..], "may or may not be a decimal mark"),
        ("t.csv", b"1,Ann\n2,Bob\n", "line 1 should be the header"),
        ("t.csv", b"a,a\nx,y\n", "two columns are named"),
        ("t.csv", b"a,b\r\n\r\nx,\"y\r\nz,w\r\n", "line 3: a cell that begins with a quote"),
        ("t.csv", b"a,b\n\"x\ny\",1\nx,y,z\n", "line 4: cell 3 has no name"),
        ("t.csv", b"a,b\nx,y\nx\n", "line 3: the row has 1 of"),
        ("t.csv", b"a,b\nx,\xE9\n", "line 2: the text is not UTF-8"),
        ("t.json", b"{}\n{\"a\":\n  oops}", "line 2: expected a value, but found `oops}` on line 3"),
        ("t.json", b"[{},\n{}", "line 2: the text ends before the array's `]`"),
        ("t.json", b"{\"a\": {\"$oid\": \"1\"}}", "line 1: {\"$oid\":\"1\"} is not valid"),
        ("t.txt", b"a,b\n", "--format csv"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(name, content);
        sandbox.run(&format!("import db a.c {name}")).fails_with(cause);
    }
}

#[test]
fn a_bad_record_says_exactly_what_was_stored() {
    let line = |n: usize| match n {
        21_000 => "{\"_id\": 1}\n".to_owned(),
        21_005 => "{\"_id\": \n".to_owned(),
        _ => format!("{{\"_id\": {n}, \"text\": \"long enough for records to straddle the reader's window\"}}\n"),
    };
    let sandbox = Sandbox::new();
    sandbox.write("t.json", (1..=22_000).map(line).collect::<String>());
    let stopped = sandbox.run("import db test.a t.json --json").fails_with("line 21000: E11000");
    assert_eq!(stopped, "{\"inserted\":20999,\"replaced\":0,\"expired\":0,\"failed\":1,\"stoppedAtLine\":21000}\n");
    let went_on = sandbox.run("import db test.b t.json --keep-going").fails_with("line 21005: expected");
    assert_eq!(went_on, "Imported 21,998 documents into test.b.\nNot stored: the 2 records named above.\n");
    assert_eq!(sandbox.eval("[db.a.count(), db.b.count()]"), "[20999,21998]");
}

#[test]
fn upserts_replace_by_id_or_by_other_fields() {
    let sandbox = Sandbox::new();
    let import = |option, input: &str| sandbox.run_with(&["import", "db", "test.c", option], input.as_bytes());
    import("--upsert", "{_id: 1, key: 'a', n: 1}\n{_id: 1, key: 'a', n: 2}\n{_id: 2, key: 'b'}").ok();
    let replaced = import("--upsert-fields=key", "{key: 'b', n: 3}\n{_id: 3, key: {$gt: ''}}").ok();
    assert_eq!(replaced, "Imported 2 documents into test.c: 1 new, 1 replaced.\n");
    import("--upsert-fields=key", "{n: 4}").fails_with("it has no key");
    import("--upsert-fields=key", "{$set: {n: 5}, key: 'a'}").fails_with("`$` field");
    assert_eq!(sandbox.eval("db.c.find().map(d => d.n)"), "[2,3,null]");
}

#[test]
fn a_date_written_as_text_does_not_slip_into_a_ttl_field() {
    let sandbox = Sandbox::new();
    sandbox.eval("db.c.createIndex({ 'seen.at': 1 }, { expireAfterSeconds: 60 })");
    sandbox.write("t.csv", "_id,seen.at\n1,09/03/2999\n2,09/03/2001\n");
    sandbox.write("t.json", r#"{"seen": [{"at": "2999-03-09"}]}"#);
    sandbox.run("import db test.c t.json").fails_with("--dates seen.at");
    sandbox.run("import db test.c t.csv").fails_with("would never expire");
    sandbox.run("import db test.c t.csv --dates seen.at").fails_with("its day or its month first");
    let imported = sandbox.run("import db test.c t.csv --dates seen.at --date-format %d/%m/%Y").ok();
    assert!(imported.contains("and so gone: 1 document."), "{imported}");
    assert_eq!(sandbox.eval("db.c.find()"), r#"[{"_id":1,"seen":{"at":{"$date":"2999-03-09T00:00:00Z"}}}]"#);
}

#[test]
fn export_loses_no_type_and_import_changes_no_timestamp() {
    let lines = r#"{"_id":{"$numberInt":"1"},"n":{"$numberLong":"9007199254740993"},"d":{"$numberDouble":"2.0"}}
{"_id":{"$numberLong":"2"},"t":{"$timestamp":{"t":0,"i":0}}}
"#;
    let sandbox = Sandbox::new();
    sandbox.run_with(&["import", "db", "a.c", "-"], lines.as_bytes()).ok();
    assert_eq!(sandbox.run("export db a.c").ok(), lines);
    sandbox.run("export db a.c out.json.gz --format array").ok();
    sandbox.run("import db a.d out.json.gz --upsert").ok();
    assert_eq!(sandbox.run("export db a.d").ok(), lines);
    let chosen = sandbox.run("export db a.c --relaxed --filter {_id:{$gt:0}} --sort {_id:-1} --fields d").ok();
    assert_eq!(chosen, "{\"_id\":2}\n{\"_id\":1,\"d\":2.0}\n");
}

#[test]
fn cells_that_a_spreadsheet_would_run_stay_text_and_come_back() {
    let sandbox = Sandbox::new();
    sandbox.eval(
        r#"db.c.insertMany([{ _id: 1, "@a": "=1+1", n: -5, b: { c: "'+x" } },
            { _id: 2, "@a": " a;\"b\"", long: "12345678901234567890" }])"#,
    );
    let table = sandbox.run("export db test.c --format csv").ok();
    assert_eq!(table, "_id,'@a,n,b.c,long\n1,'=1+1,-5,''+x,\n2,\" a;\"\"b\"\"\",,,12345678901234567890\n");
    assert_eq!(imported("t.csv", table), sandbox.run("export db test.c --relaxed").ok());
}

#[test]
fn what_would_quietly_lose_data_is_refused_or_warned_of() {
    let sandbox = Sandbox::new();
    sandbox.write("years.csv", "_id,seen\n1,05/01/28\n");
    sandbox.write("prices.csv", "price;name\n1.234;a\n2.500;b\n");
    sandbox.write("text.js", "db.c.createIndex({ at: 1 }, { expireAfterSeconds: 1 }); db.c.insertOne({ at: '2020' })");
    sandbox.write("retain.js", "db.adminCommand({ retainChanges: 86400 })");
    for (command, words) in [
        ("shell db text.js", "will never expire"),
        ("shell db retain.js", "seconds: N"),
        ("import db a.c years.csv --dates seen --date-format %d/%m/%Y", "four-digit year"),
        ("import db a.c prices.csv", "decimal mark"),
        ("export db test.c db/meta", "own folder"),
    ] {
        let message = sandbox.run(command).err;
        assert!(message.contains(words), "{command}: {message}");
    }
}

#[test]
fn no_spelling_of_a_date_slips_into_a_ttl_field() {
    let sandbox = Sandbox::new();
    sandbox.eval("db.c.createIndex({ at: 1 }, { expireAfterSeconds: 60 })");
    for date in ["Tue Jan 05 2020 10:00:00 GMT+0000", "5-Jan-20", "5. März 2020", "2020年1月5日", "20200105", "43835.5"]
    {
        sandbox.write("t.csv", format!("name,at\nAnn,{date}\n"));
        sandbox.write("t.json", format!("{{at: {date:?}}}"));
        sandbox.run("import db test.c t.csv").fails_with("would never expire");
        sandbox.run("import db test.c t.json").fails_with("would never expire");
    }
    sandbox
        .write("t.json", "{_id: 1, at: 'never'}\n{_id: 2, at: 'Sat Jan 05 2999 10:00:00 GMT+0100 (Central Europe)'}");
    sandbox.run("import db test.c t.json --dates at --keep-going").fails_with("\"never\" is not a date");
    assert_eq!(sandbox.eval("db.c.find()"), r#"[{"_id":2,"at":{"$date":"2999-01-05T09:00:00Z"}}]"#);
}

#[test]
fn a_name_in_another_letter_case_does_not_miss_its_index() {
    let sandbox = Sandbox::new();
    sandbox.eval(
        "db.c.createIndex({ 'seen.at': 1 }, { expireAfterSeconds: 60, partialFilterExpression: { $or: [{ guest: true }] } })
        db.c.createIndex({ émail: 1 }, { unique: true, sparse: true })",
    );
    sandbox.write("t.csv", "_ID,Émail,Guest,SEEN.At,SEEN.By\n1,a,true,2999-03-09,x\n2,b,true,2001-03-09,y\n");
    sandbox.run("import db test.c t.csv").fails_with("would never expire");
    for options in ["--dates seen.at", "--dates SEEN.At --upsert-fields Émail", "--dates Seen.at --upsert"] {
        assert!(sandbox.run(&format!("import db test.c t.csv {options}")).ok().contains("so gone: 1 document."));
        let stored = r#"[{"_id":1,"émail":"a","guest":true,"seen":{"at":{"$date":"2999-03-09T00:00:00Z"},"By":"x"}}]"#;
        assert_eq!(sandbox.eval("db.c.find()"), stored);
    }
    sandbox.write("t.json", "{seen: [{At: '2999-03-09'}]}");
    sandbox.run("import db test.c t.json").fails_with("seen.At differs from seen.at only in letter case");
    sandbox.run("import db test.c t.json --dates seen.at").fails_with("only in letter case");
    let kept = sandbox.run("import db test.c t.json --text seen.At");
    assert!(kept.status == 0 && kept.err.contains("no record has the field \"seen.at\""), "{}", kept.err);
}

#[test]
fn a_wide_title_is_not_taken_for_the_header() {
    for title in ["Orders,March,,,", "Orders, by Ann\nPrinted,2031-03-09,,,\n", "Orders,,,,page one"] {
        assert_eq!(imported("t.csv", format!("{title}\n{TABLE}")), TABLE_AS_JSON, "{title}");
    }
    let sandbox = Sandbox::new();
    for table in
        ["Orders, by Ann\nname,total\nx,1\ny,2\n", "Totals\ntotal\n1\nn/a\n2\n", "a,b\nkg,day\n1,5-Jan-20\n2,\n"]
    {
        sandbox.write("t.csv", table);
        sandbox.run("import db a.c t.csv").fails_with("lines 1 and 2 could each be the header");
    }
    sandbox.run("import db a.c t.csv --skip-lines 0").ok();
    assert!(imported("t.csv", "_id,age\nAnn,n/a\nBob,3\nCy,4\n").contains(r#"{"_id":"Ann","age":"n/a"}"#));
}

#[test]
fn export_writes_no_file_that_its_name_belies() {
    let sandbox = Sandbox::new();
    sandbox.eval("db.c.insertOne({ _id: 1 })");
    for (name, advice) in [("o.xlsx", ".csv"), ("o.BSON.gz", "ebbdb dump"), ("o.json.zip", "--format")] {
        sandbox.run(&format!("export db test.c {name}")).fails_with(advice);
        assert!(!sandbox.path(name).exists());
    }
    for file in ["o", "o.JSONL", "o.ndjson.gz", "o.dat --format json"] {
        sandbox.run(&format!("export db test.c {file}")).ok();
    }
}
