//! Each stated limit through the shell, at its value and one past it, with the process's memory capped.

#![cfg(target_os = "linux")]

use std::process::Command;

use crate::Sandbox;

const MEMORY_CAP_KIB: usize = 512 << 10;

const HELPERS: &str = "
    const range = count => Array.from({ length: count }, (_, number) => number)
    const nested = depth => range(depth - 1).reduce(inner => ({ a: inner }), {})
    db.c.insertOne({ _id: 0, list: [], s: 'a'.repeat(60) })
    const state = () => JSON.stringify([db.c.stats().size, db.c.getIndexes().length])";

/// The largest size that is accepted, words that the refusal of the next must hold, and how to try a size `n`.
const LIMITS: [(usize, &str, &str); 11] = [
    (16 << 20, "16777216", "db.c.insertOne({ _id: 1, s: 'x'.repeat(n - 22) })"),
    (180, "180", "db.c.insertOne(nested(n))"),
    (180, "180", "db.c.findOne({ a: range(n - 1).reduce(inner => ({ $not: inner }), { $eq: 1 }) })"),
    (180, "180", "db.c.findOne({ [range(n).map(() => 'a').join('.')]: 1 })"),
    (1_500_000, "1500000", "db.c.updateOne({}, { $set: { ['list.' + n]: 1 } })"),
    (48_000_000, "48000000", "db.runCommand({ insert: 'c', documents: [{ _id: 1 }], comment: 'x'.repeat(n - 66) })"),
    (100_000, "100000", "db.runCommand({ insert: 'c', documents: Array(n).fill({ _id: 0 }) })"),
    (64, "64", "db.c.createIndexes(range(n - 1).map(field => ({ ['f' + field]: 1 })))"),
    (32, "32", "db.c.createIndex(Object.fromEntries(range(n).map(field => ['f' + field, 1])))"),
    (63, "64 MiB", "db.d.createIndex({ a: 1, b: 1 }); db.d.insertOne({ a: 'x'.repeat(1 << 20), b: range(n) })"),
    (1, "regular expression", "db.c.findOne({ s: { $regex: '('.repeat(n) + 'a' + '{1000})'.repeat(n) + '{9}' } })"),
];

#[test]
fn each_limit_is_reached_and_not_passed() {
    for (limit, words, attempt) in LIMITS {
        let script = format!(
            "{HELPERS}
            const attempt = n => {{ {attempt} }}, before = state()
            try {{ attempt({limit} + 1) }} catch (error) {{ print(error.message) }}
            print(state() == before ? 'unchanged' : 'changed')
            void attempt({limit})"
        );
        let out = run_capped(&script);
        assert!(out.replace(',', "").contains(words) && out.contains("unchanged"), "{attempt}: {out}");
    }
}

#[test]
fn keys_and_bulk_writes_have_no_limit_and_backtracking_has() {
    let script = r"
        const longest = 'k'.repeat(7 << 20)
        void db.c.createIndex({ a: 1 })
        void db.c.insertOne({ _id: longest, a: longest })
        print(db.c.countDocuments({ a: longest }))
        print(db.d.insertMany(Array(50).fill({ s: 'x'.repeat(1 << 20) })).acknowledged, db.d.countDocuments())
        void db.e.insertOne({ s: 'a'.repeat(60) })
        try { db.e.findOne({ s: /^(a|a)*(?=b)\1/ }) } catch (error) { print(error.message) }";
    let out = run_capped(script);
    assert!(out.starts_with("1\ntrue 50\n") && out.contains("backtrack"), "{out}");
}

#[test]
fn sorts_groups_and_index_builds_spill() {
    let script = "
        const key = number => String(number * 7 % 300).padStart(3, '0') + 'k'.repeat(1 << 20)
        for (let number = 0; number < 300; number++) void db.c.insertOne({ a: key(number) })
        print(db.c.find().sort({ a: 1 }).skip(299).next().a.slice(0, 3))
        print(db.c.aggregate([{ $group: { _id: '$a' } }, { $count: 'groups' }]).next().groups)
        print(db.c.createIndex({ a: 1 }))";
    assert_eq!(run_capped(script), "299\n300\na_1\n");
}

/// What a script prints. It must succeed.
fn run_capped(script: &str) -> String {
    let (sandbox, mut shell) = (Sandbox::new(), Command::new("sh"));
    shell.args(["-c", &format!("ulimit -d {MEMORY_CAP_KIB} && exec \"$@\""), "sh", env!("CARGO_BIN_EXE_ebbdb")]);
    let output = shell.args(["shell", "db", "--eval", script]).current_dir(sandbox.path("")).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
