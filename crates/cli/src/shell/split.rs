//! Finds where each statement ends.
//!
//! The rules are JavaScript's, with two exceptions for pasted text. A line such as `use shop` is a statement.
//! A line that begins with `[`, a template, or `(` after anything but a name starts a new statement.

use super::lex::{Kind, Lexer, Token};

/// A statement and its place.
#[derive(Debug)]
pub struct Statement<'a> {
    /// Its text.
    pub text: &'a str,
    /// The line where it begins, from 1.
    pub line: usize,
    /// What it is.
    pub form: Form,
    /// Whether more input could change it.
    pub end: End,
}

/// What a statement is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// One of the shell's own, such as `show dbs`.
    Command,
    /// A function declaration, which a script may call before it gets there.
    Function,
    /// Any other JavaScript.
    Code,
}

/// How a statement ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    /// For certain.
    Closed,
    /// With the input. It can run, but a further line could continue it.
    Open,
    /// With the input, in the middle of something.
    Unfinished,
}

/// The statements of a text.
pub struct Statements<'a> {
    /// The text after the last statement.
    pub rest: &'a str,
    /// The line where `rest` begins.
    pub line: usize,
}

impl<'a> Statements<'a> {
    /// Splits a text whose first line is `line`.
    pub fn new(text: &'a str, line: usize) -> Self {
        Self { rest: text, line }
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        self.line += memchr::memchr_iter(b'\n', taken.as_bytes()).count();
        taken
    }
}

impl<'a> Iterator for Statements<'a> {
    type Item = Statement<'a>;

    fn next(&mut self) -> Option<Statement<'a>> {
        let first = Lexer::new(self.rest).find(|token| token.kind != Kind::Comment && token.text != ";")?;
        self.take(first.start);
        let (form, (length, end)) = match command_length(first.text, self.rest) {
            Some(length) => (Form::Command, (length, End::Closed)),
            None if first.text == "function" || self.rest.starts_with("async function") => {
                (Form::Function, code_length(self.rest))
            }
            None => (Form::Code, code_length(self.rest)),
        };
        Some(Statement { line: self.line, text: self.take(length), form, end })
    }
}

fn command_length(word: &str, text: &str) -> Option<usize> {
    if !matches!(word, "use" | "show" | "it" | "help" | "cls" | "exit" | "quit") {
        return None;
    }
    let line = text.split(['\n', ';']).next()?;
    let line = ["//", "/*"].iter().fold(line, |line, comment| line.split(comment).next().unwrap_or(line)).trim_end();
    let argument = &line[word.len()..];
    let is_name = |c: char| c.is_alphanumeric() || "_\"'".contains(c);
    let has_name = matches!(word, "use" | "show") && argument.trim_start().starts_with(is_name);
    (argument.is_empty() || has_name).then_some(line.len())
}

fn code_length(text: &str) -> (usize, End) {
    let mut lexer = Lexer::new(text);
    let mut scan = Scan::default();
    while let Some(token) = lexer.next() {
        match token.kind {
            Kind::Comment => {}
            Kind::Unfinished => return (text.len(), End::Unfinished),
            _ if let Some(last) = scan.last
                && scan.ends_between(&last, &token) =>
            {
                return (last.end(), End::Closed);
            }
            _ => {
                scan.take(token);
                if scan.after_heading {
                    lexer.expect_value();
                }
                if scan.has_semicolon() && scan.open_ifs + scan.open_dos == 0 {
                    return (token.end(), End::Closed);
                }
            }
        }
    }
    let is_whole = scan.brackets.is_empty() && scan.open_dos == 0 && (scan.has_semicolon() || scan.may_end());
    (scan.last.map_or(text.len(), |last| last.end()), if is_whole { End::Open } else { End::Unfinished })
}

/// The state of a statement, up to its last token.
#[derive(Default)]
struct Scan<'a> {
    last: Option<Token<'a>>,
    brackets: Vec<Bracket>,
    /// How many brackets were open when this line began.
    brackets_before_line: usize,
    /// Whether the statement began with a word such as `for` or `function`, and so can end at a `}`.
    is_compound: bool,
    /// Whether the next `(` opens a heading, such as that of `if (…)`, which a body must follow.
    before_heading: bool,
    after_heading: bool,
    /// Whether a `class` still lacks its body.
    before_body: bool,
    after_block: bool,
    open_ifs: usize,
    open_dos: usize,
}

struct Bracket {
    closer: &'static str,
    is_heading: bool,
    is_block: bool,
}

impl<'a> Scan<'a> {
    fn has_semicolon(&self) -> bool {
        self.brackets.is_empty() && self.last.is_some_and(|last| last.text == ";")
    }

    fn may_end(&self) -> bool {
        self.last.is_some_and(|last| last.ends_value)
            && !(self.before_heading || self.after_heading || self.before_body)
    }

    fn ends_between(&self, last: &Token, next: &Token) -> bool {
        let follows_operand = next.is_any(&["in", "of", "instanceof"]);
        if !self.brackets.is_empty() {
            // Outside braces, two values in a row mean a missing bracket. Ending here spares the statements below.
            return next.starts_line
                && next.kind == Kind::Word
                && last.ends_value
                && !follows_operand
                && self.brackets.iter().all(|bracket| bracket.closer != "}");
        }
        if next.is_any(&["catch", "finally"])
            || (next.is_any(&["else"]) && self.open_ifs > 0)
            || (next.is_any(&["while"]) && self.open_dos > 0)
        {
            return false;
        }
        if self.has_semicolon() || self.after_block {
            return next.text != ";";
        }
        let continues = match next.text {
            "(" => last.kind == Kind::Word,
            "[" | "{" | "!" | "~" | "++" | "--" | ")" | "]" | "}" => false,
            _ => next.kind == Kind::Sign || follows_operand,
        };
        next.starts_line && self.may_end() && !continues
    }

    fn take(&mut self, token: Token<'a>) {
        let at_top = self.brackets.is_empty();
        let follows_heading = std::mem::take(&mut self.after_heading);
        self.after_block = false;
        if token.starts_line {
            self.brackets_before_line = self.brackets.len();
        }
        match token.text {
            "(" | "[" | "{" => {
                let closer = if token.text == "(" {
                    ")"
                } else if token.text == "[" {
                    "]"
                } else {
                    "}"
                };
                let is_heading = closer == ")" && std::mem::take(&mut self.before_heading);
                let opens_body = closer == "}"
                    && at_top
                    && (std::mem::take(&mut self.before_body)
                        || follows_heading
                        || self.last.is_some_and(|last| last.is_any(&["try", "catch", "finally", "else"])));
                self.before_heading = false;
                self.brackets.push(Bracket { closer, is_heading, is_block: opens_body && self.is_compound });
            }
            ")" | "]" | "}" => {
                // A closer of the wrong kind is an error in any case, so it closes all that lies in its way.
                let at = self.brackets.iter().rposition(|bracket| bracket.closer == token.text);
                if let Some(bracket) = at.and_then(|at| self.brackets.drain(at..).next()) {
                    (self.after_heading, self.after_block) = (bracket.is_heading, bracket.is_block);
                }
            }
            ":" | "," => self.before_heading = false,
            _ if token.kind == Kind::BrokenText => self.brackets.truncate(self.brackets_before_line),
            word if token.kind == Kind::Word && !token.is_member => self.take_word(word, at_top),
            _ => {}
        }
        self.last = Some(token);
    }

    fn take_word(&mut self, word: &str, at_top: bool) {
        let is_first = self.last.is_none_or(|last| last.start == 0 && last.text == "async");
        self.is_compound |=
            is_first && matches!(word, "if" | "for" | "while" | "switch" | "try" | "function" | "class");
        if at_top && word == "while" && self.open_dos > 0 {
            self.open_dos -= 1;
            return;
        }
        self.before_heading |= matches!(word, "if" | "for" | "while" | "switch" | "catch" | "function");
        match word {
            "if" if at_top => self.open_ifs += 1,
            "else" if at_top => self.open_ifs = self.open_ifs.saturating_sub(1),
            "do" if at_top => self.open_dos += 1,
            "class" if at_top => self.before_body = true,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each of these is one statement, whatever stands on the lines around it.
    const STATEMENTS: &[&str] = &[
        "use my-shop",
        "it",
        "use('a')",
        "db.a.find()\n  // why\n\n  .sort({ a: 1 })",
        "db.a.insertOne\n(\n{ if: 1, class: '}' }\n)",
        "x = 1 +\n2\n+ 3",
        "x = a ?\nb\n: c",
        "x = a / b / c",
        "x = /[/)'\"]\\//g",
        "`a\n${{ b: `}` }.b}`",
        "[1, 2].map(x =>\nx)",
        "if (a)\nb()\nelse if (c) /'/.test(d);\nelse\n{ e }",
        "for (const a of\nb)\nc++",
        "do\na--\nwhile (a)",
        "try { a }\ncatch { b }\nfinally { c }",
        "function f(a)\n{\nreturn a\n}",
        "const g = function ()\n{ }",
        "class A extends B\n{ }",
        "a.catch(b).class",
        "({ a: 1 })",
        "print('no closing quote)",
        "db.a.find({ a: 1 )",
    ];

    #[test]
    fn any_two_statements_are_told_apart() {
        for first in STATEMENTS {
            for second in STATEMENTS.iter().filter(|second| !second.starts_with('(') || first.ends_with([')', '}'])) {
                let text = format!("// start\n{first}\n/* and */ {second}\n");
                let found: Vec<_> = Statements::new(&text, 1).map(|found| (found.text, found.line)).collect();
                assert_eq!(found, [(*first, 2), (*second, 2 + first.lines().count())]);
            }
        }
    }

    #[test]
    fn one_line_can_hold_several() {
        let found: Vec<_> = Statements::new("use a; b(); for (;;) { c } d // e", 1).map(|found| found.text).collect();
        assert_eq!(found, ["use a", "b();", "for (;;) { c }", "d"]);
    }

    #[test]
    fn unfinished_input_is_known() {
        for text in ["a(", "a.", "a +", "if (a)", "`a", "/* a", "do { a }", "const", "x = {\na: 1,\n"] {
            assert_eq!(Statements::new(text, 1).next().unwrap().end, End::Unfinished, "{text}");
        }
        assert_eq!(Statements::new("a()\n", 1).next().unwrap().end, End::Open);
    }
}
