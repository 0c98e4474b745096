//! Regular expressions in PCRE's syntax, which is MongoDB's, with bounded size and backtracking.

use fancy_regex::{Regex, RegexBuilder};
use regex_automata::meta;
use regex_automata::util::syntax;

use crate::{Code, Error, Kind, Result, Value, ValueBuf, fail};

const MAX_PATTERN_BYTES: usize = 32_764;
const MAX_BACKTRACKS: usize = 10_000_000;

/// A compiled regular expression.
#[derive(Debug)]
pub struct Pattern {
    source: ValueBuf,
    regex: Regex,
    /// Answers `is_match` where `regex` would have to backtrack for the sake of a `\b`.
    automaton: Option<meta::Regex>,
}

impl Pattern {
    /// Compiles `pattern`. The options are `i`, `m`, `s`, `x` and `u`, which changes nothing.
    pub fn new(pattern: &str, options: &str) -> Result<Self> {
        if pattern.contains('\0') || options.contains('\0') {
            fail!(BadValue, "a regular expression cannot contain an embedded null byte");
        }
        if let Some(flag) = options.chars().find(|&flag| !"imsxu".contains(flag)) {
            fail!(Location(51108), "invalid flag in regex options: {flag}");
        }
        if pattern.len() > MAX_PATTERN_BYTES {
            fail!(Location(51091), "a regular expression may have at most {MAX_PATTERN_BYTES} bytes");
        }
        let regex = RegexBuilder::new(&translate(pattern, options, Engine::Backtracking))
            .case_insensitive(options.contains('i'))
            .multi_line(options.contains('m'))
            .dot_matches_new_line(options.contains('s'))
            .ignore_whitespace(options.contains('x'))
            .backtrack_limit(MAX_BACKTRACKS)
            .build()
            .map_err(|error| {
                Error::new(Code::Location(51091), format!("the regular expression is invalid, or too large: {error}"))
            })?;
        let source = ValueBuf::from_vec(Kind::Regex, format!("{pattern}\0{options}\0").into_bytes());
        Ok(Self { source, regex, automaton: automaton(pattern, options) })
    }

    /// Whether it matches somewhere in `text`. Fails if that takes too much backtracking.
    pub fn is_match(&self, text: &str) -> Result<bool> {
        if let Some(automaton) = &self.automaton {
            return Ok(automaton.is_match(text));
        }
        self.regex.is_match(text).map_err(|error| {
            Error::new(Code::Location(51156), format!("the regular expression {} gave up: {error}", self.source))
        })
    }

    /// The compiled form, for finding and capturing.
    pub fn regex(&self) -> &Regex {
        &self.regex
    }

    /// The pattern and its options, as given.
    pub(crate) fn as_value(&self) -> Value<'_> {
        self.source.as_value()
    }

    /// Text with which every match must begin at the start of the string. It may be empty.
    pub(crate) fn literal_prefix(&self) -> String {
        let (pattern, options) = self.as_value().as_regex().unwrap_or_default();
        let mut prefix = String::new();
        let anchored = pattern.strip_prefix('^').or_else(|| pattern.strip_prefix(r"\A"));
        // A comment can stand between a character and its quantifier.
        let is_plain = !options.contains(['i', 'm', 'x']) && !pattern.contains('|') && !pattern.contains("(?#");
        let mut rest = anchored.filter(|_| is_plain).unwrap_or_default().chars();
        while let Some(c) = rest.next() {
            match c {
                '\\' => match rest.next() {
                    Some(escaped) if !escaped.is_ascii_alphanumeric() => prefix.push(escaped),
                    Some('Q' | 'E') => return String::new(),
                    _ => break,
                },
                '*' | '?' | '{' => {
                    prefix.pop();
                    break;
                }
                '+' | '.' | '[' | '(' | '^' | '$' => break,
                _ => prefix.push(c),
            }
        }
        prefix
    }

    /// Whether `value` is text that matches, or this very expression.
    pub(crate) fn accepts(&self, value: Value) -> Result<bool> {
        match value.kind() {
            Kind::String | Kind::Symbol if let Some(Ok(text)) = value.text().map(str::from_utf8) => self.is_match(text),
            _ => Ok(value == self.as_value()),
        }
    }
}

/// Only an automaton has a word boundary that knows only ASCII. It refuses most of what it lacks, but would take a
/// possessive quantifier for two.
fn automaton(pattern: &str, options: &str) -> Option<meta::Regex> {
    let stacks_quantifiers = pattern.as_bytes().array_windows().any(|[a, b]| b"*+?}".contains(a) && b"+{".contains(b));
    if !pattern.contains(r"\b") || stacks_quantifiers || has_flag(pattern, options, 'x') {
        return None;
    }
    let [i, m, s] = ['i', 'm', 's'].map(|flag| options.contains(flag));
    let syntax = syntax::Config::new().case_insensitive(i).multi_line(m).dot_matches_new_line(s);
    meta::Regex::builder().syntax(syntax).build(&translate(pattern, options, Engine::Automaton)).ok()
}

#[derive(Clone, Copy, PartialEq)]
enum Engine {
    Backtracking,
    /// Says only whether there is a match, so the end of one may move.
    Automaton,
}

/// Whether `flag` is on anywhere in the pattern.
fn has_flag(pattern: &str, options: &str, flag: char) -> bool {
    let inline = |group: &str| group.chars().take_while(char::is_ascii_lowercase).any(|other| other == flag);
    options.contains(flag) || pattern.split("(?").skip(1).any(inline)
}

/// Rewrites what PCRE and `fancy_regex` read differently. In PCRE, `\d`, `\s`, `\w` and `\b` know only ASCII, `$` also
/// matches before a final newline, `\Q` quotes, any escaped punctuation is literal, and classes don't nest.
fn translate(pattern: &str, options: &str, engine: Engine) -> String {
    let [multi_line, extended] = ['m', 'x'].map(|flag| has_flag(pattern, options, flag));
    let literal = |c: char| format!(r"\x{{{:x}}}", u32::from(c));
    let mut out = String::with_capacity(pattern.len());
    let mut rest = pattern.chars();
    // Where the members of the open class begin in `out`.
    let mut class = None;
    while let Some(c) = rest.next() {
        match (c, class) {
            ('\\', _) => match rest.next() {
                Some('d') => out.push_str("[0-9]"),
                Some('D') => out.push_str("[^0-9]"),
                Some('w') => out.push_str("[0-9A-Za-z_]"),
                Some('W') => out.push_str("[^0-9A-Za-z_]"),
                Some('s') => out.push_str(r"[\t-\r\x20]"),
                Some('S') => out.push_str(r"[^\t-\r\x20]"),
                Some('h') => out.push_str(r"[\t\p{Zs}]"),
                Some('H') => out.push_str(r"[^\t\p{Zs}]"),
                Some('b') if class.is_none() && engine == Engine::Automaton => out.push_str(r"(?-u:\b)"),
                Some('b') if class.is_none() => {
                    out.push_str(r"(?:(?<![0-9A-Za-z_])(?=[0-9A-Za-z_])|(?<=[0-9A-Za-z_])(?![0-9A-Za-z_]))")
                }
                Some('B') if class.is_none() => {
                    out.push_str(r"(?:(?<=[0-9A-Za-z_])(?=[0-9A-Za-z_])|(?<![0-9A-Za-z_])(?![0-9A-Za-z_]))")
                }
                Some('0') => {
                    let digits = rest.clone().take(2).map_while(|digit| digit.to_digit(8));
                    let code = digits.inspect(|_| _ = rest.next()).fold(0, |code, digit| code * 8 + digit);
                    out.push_str(&literal(char::from(code as u8)));
                }
                Some('Z') => out.push_str(r"(?=\n?\z)"),
                Some('Q') => {
                    let (quoted, after) = rest.as_str().split_once(r"\E").unwrap_or((rest.as_str(), ""));
                    out.extend(quoted.chars().map(literal));
                    rest = after.chars();
                }
                Some(escaped) if !escaped.is_ascii_alphanumeric() => out.push_str(&literal(escaped)),
                escaped => out.extend(['\\'].into_iter().chain(escaped)),
            },
            ('$', None) if !multi_line && engine == Engine::Automaton && rest.as_str().is_empty() => {
                out.push_str(r"\n?\z")
            }
            ('$', None) if !multi_line => out.push_str(r"(?=\n?\z)"),
            ('#', None) if extended => _ = rest.find(|&c| c == '\n'),
            ('[', None) => {
                out.push('[');
                if rest.as_str().starts_with('^') {
                    out.extend(rest.next());
                }
                class = Some(out.len());
            }
            (']', Some(start)) if out.len() > start => {
                out.push(']');
                class = None;
            }
            ('[', Some(_))
                if let Some((name, after)) = rest.as_str().split_once(":]")
                    && name.starts_with(':') =>
            {
                out.extend(["[", name, ":]"]);
                rest = after.chars();
            }
            ('[' | ']' | '&' | '~' | '#' | ' ', Some(_)) => out.push_str(&literal(c)),
            _ => out.push(c),
        }
    }
    out
}
