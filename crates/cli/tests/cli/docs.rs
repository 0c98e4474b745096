//! The manual's examples. Those in Rust run as doctests of the library.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::Sandbox;

/// Stand-ins for MongoDB's tools, and smaller sizes for the commands that take long.
const PRELUDE: &str = r#"
mongodump() { ebbdb shell old --eval 'use legacy; db.c.insertOne({})' && ebbdb dump old dump --gzip; }
mongoexport() { cat orders.json; }
mongorestore() { test -f dump/shop/orders.bson; }
ebbdb() {
    case $1 in
        amp) "$EBBDB" "$@" --documents 100 --rounds 1 ;;
        crash-test) "$EBBDB" "$@" --help ;;
        *) "$EBBDB" "$@" ;;
    esac
}
"#;

/// Each page's name, with its code blocks in `language`.
fn blocks(language: &str) -> Vec<(String, Vec<String>)> {
    let pages = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs")).unwrap();
    let pages = pages.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "md"));
    let read = |path: &Path| {
        let text = fs::read_to_string(path).unwrap();
        let blocks = text.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
        (path.file_name().unwrap().to_str().unwrap().to_owned(), Vec::from_iter(blocks.map(str::to_owned)))
    };
    pages.map(|path| read(&path)).filter(|(_, blocks)| !blocks.is_empty()).collect()
}

/// A block that begins with `{` is what the one before it prints.
#[test]
fn statements_run_and_give_what_is_shown() {
    let mut compared = 0;
    // The server's page is for mongosh.
    for (page, blocks) in blocks("js").into_iter().filter(|(page, _)| page != "server.md") {
        let (sandbox, mut printed) = (Sandbox::new(), String::new());
        sandbox.eval("db.orders.insertOne({ due: 1, status: 'pending' })");
        for block in blocks {
            if block.starts_with('{') {
                assert_eq!(printed, sandbox.eval(&format!("({block})")), "{page}");
                compared += 1;
            } else {
                printed = sandbox.eval(&format!("const token = 'a'\n{block}"));
            }
        }
    }
    assert!(compared > 0);
}

#[test]
fn the_shell_transcript_is_true() {
    let (_, blocks) = blocks("console").into_iter().find(|(page, _)| page == "shell.md").unwrap();
    let lines = || blocks[0].lines().skip(1);
    let typed = Vec::from_iter(lines().filter_map(|line| Some(line.split_once("> ")?.1))).join("\n");
    let printed = Sandbox::new().run_with(&["shell", "data"], typed.as_bytes()).ok();
    assert_eq!(Vec::from_iter(printed.lines()), Vec::from_iter(lines().filter(|line| !line.contains("> "))));
}

#[test]
#[cfg_attr(not(unix), ignore = "needs sh")]
fn command_lines_succeed() {
    let mut ran = 0;
    for (page, blocks) in blocks("sh") {
        let runs_ebbdb = |block: &&String| block.split(['\n', '|']).any(|part| part.trim_start().starts_with("ebbdb "));
        for block in blocks.iter().filter(runs_ebbdb) {
            let sandbox = Sandbox::new();
            let data = "use shop; db.orders.insertOne({ status: 'pending', total: 5 }); db.carts.insertOne({})
                use app; db.logins.createIndex({ seen: 1 }, { expireAfterSeconds: 60 })";
            sandbox.run_with(&["shell", "data", "--eval", data], b"").ok();
            sandbox.write("orders.json", r#"{"total": 7}"#);
            sandbox.write("orders.csv", "total,placed\n7,09/03/2031\n");
            ["sessions.csv", "logins.csv"].iter().for_each(|name| sandbox.write(name, "user,seen\nines,2031-03-09\n"));
            let mut sh = Command::new("sh");
            sh.args(["-ec", &format!("{PRELUDE}{block}")]).env("EBBDB", env!("CARGO_BIN_EXE_ebbdb"));
            let output = sh.current_dir(sandbox.path("")).output().unwrap();
            assert!(output.status.success(), "{page}:\n{block}{}", String::from_utf8_lossy(&output.stderr));
            ran += 1;
        }
    }
    assert!(ran > 0);
}
