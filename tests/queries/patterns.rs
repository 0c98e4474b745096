use ebbdb_query::{Code, Pattern};

/// The answers are MongoDB's.
#[test]
fn patterns_mean_what_they_do_in_pcre() {
    let cases = [
        ("x$", "", "x\n", true),
        ("x$", "", "x\ny", false),
        ("(?m)x$", "", "x\ny", true),
        (r"x\z", "", "x\n", false),
        (r"^\w$", "", "é", false),
        (r"^[\W]$", "", "é", true),
        (r"\d", "", "٣", false),
        (r"\bé", "", "é", false),
        (r"\bcat\b", "", "a cat.", true),
        (r"\bcat$", "i", "a CAT\n", true),
        (r"caf\b", "", "café", true),
        (r"\ba++a", "", "aaa", false),
        (r"\b(a)\1", "", "é aa", true),
        (r"\Bcat", "", "a cat.", false),
        (r"\Qa.c\E+", "", "abc", false),
        (r"\<a\>", "", "<a>", true),
        (r"^[][]+$", "", "][", true),
        (r"[a&&b]", "", "&", true),
        (r"[[:digit:]x]", "", "7", true),
        ("a{", "", "a{", true),
        ("a[ ]b # [", "x", "a b", true),
        (r"(a)\1(?!b)", "i", "aAc", true),
    ];
    for (pattern, options, text, expected) in cases {
        assert_eq!(
            Pattern::new(pattern, options).unwrap().is_match(text).unwrap(),
            expected,
            "/{pattern}/ on {text:?}"
        );
    }
}

#[test]
fn runaway_patterns_are_stopped() {
    assert_eq!(Pattern::new("((a{999}){999}){999}", "").unwrap_err().code, Code::Location(51091));
    let stopped = Pattern::new(r"^(a+)+\1b", "").unwrap().is_match(&format!("{}cb", "a".repeat(60)));
    assert_eq!(stopped.unwrap_err().code, Code::Location(51156));
}
