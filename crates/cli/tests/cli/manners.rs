//! What all the commands have in common.

use std::fs;
use std::io::Read;

use crate::Sandbox;

fn names(sandbox: &Sandbox) -> Vec<String> {
    fs::read_dir(sandbox.path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_wrong_path_is_an_error_and_creates_nothing() {
    let sandbox = Sandbox::new();
    for line in [
        "export absent a.c out.json",
        "dump absent out",
        "compact absent",
        "amp absent.json --html out.html",
        "amp absent a.c",
        "shell absent --read-only",
        "shell db absent.js",
        "import db a.c absent.csv",
        "restore db absent",
    ] {
        sandbox.run(line).fails_with("absent");
        assert_eq!(names(&sandbox), [""; 0], "{line}");
    }
}

#[test]
fn a_failed_export_leaves_the_old_file_and_nothing_else() {
    let sandbox = Sandbox::new();
    sandbox.eval("db.c.insertMany([{ n: 1 }, { n: 0 }])");
    sandbox.write("out.json", "old");
    sandbox.run("export db test.c out.json --filter {$expr:{$divide:[1,'$n']}}").fails_with("zero");
    assert_eq!(fs::read(sandbox.path("out.json")).unwrap(), b"old");
    assert_eq!(names(&sandbox).len(), 2);
}

#[test]
fn a_closed_pipe_is_a_quiet_end() {
    let sandbox = Sandbox::new();
    sandbox.eval("void db.c.insertMany(Array.from({ length: 2000 }, () => ({ text: 'x'.repeat(1000) })))");
    for arguments in [&["export", "db", "test.c"][..], &["shell", "db", "--eval", "for (;;) try { print(1) } catch {}"]]
    {
        let mut child = sandbox.spawn(arguments);
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn every_command_has_examples_and_is_completed() {
    let sandbox = Sandbox::new();
    let (help, completions) = (sandbox.run("--help").ok(), sandbox.run("completions bash").ok());
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help").collect();
    assert!(commands.contains(&"shell"));
    for command in commands {
        assert!(sandbox.run(&format!("{command} --help")).ok().contains("Examples:"), "{command}");
        assert!(completions.contains(command), "{command}");
    }
}

#[test]
fn compact_keeps_the_documents_and_their_lifetime() {
    let sandbox = Sandbox::new();
    sandbox.eval(
        "db.c.createIndex({ at: 1 }, { expireAfterSeconds: 3600 })
        db.c.insertMany([{ _id: 1, at: ISODate('2999-01-01') }, { _id: 2, text: 'forget me' }])
        db.c.deleteOne({ _id: 2 })",
    );
    assert!(sandbox.run("compact db --json").ok().contains("bytesAfter"));
    for file in fs::read_dir(sandbox.path("db")).unwrap() {
        assert!(memchr::memmem::find(&fs::read(file.unwrap().path()).unwrap(), b"forget me").is_none());
    }
    assert_eq!(sandbox.eval("db.c.insertOne({ _id: 3, at: ISODate('2001-01-01') }); db.c.distinct('_id')"), "[1]");
}
