//! Enough of JavaScript's tokens to find where statements end, and to colour them. QuickJS judges the rest.

/// What a token is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A name or a reserved word.
    Word,
    /// A number.
    Number,
    /// A string, a template or a regular expression.
    Text,
    /// A string that its line does not close.
    BrokenText,
    /// A template or comment that runs to the end of the input.
    Unfinished,
    /// A comment.
    Comment,
    /// One character of an operator or a bracket, or `++` or `--`.
    Sign,
}

/// A token and its place.
#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    /// What it is.
    pub kind: Kind,
    /// Its text.
    pub text: &'a str,
    /// Its offset in the input.
    pub start: usize,
    /// Whether a line ended since the last token that was not a comment.
    pub starts_line: bool,
    /// Whether an expression could end here.
    pub ends_value: bool,
    /// Whether it is a word that follows a dot, and so is not reserved.
    pub is_member: bool,
}

impl Token<'_> {
    /// The offset just past it.
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether it is one of these reserved words.
    pub fn is_any(&self, words: &[&str]) -> bool {
        self.kind == Kind::Word && !self.is_member && words.contains(&self.text)
    }
}

/// Whether a word is reserved, and something must follow it.
pub fn is_prefix_word(word: &str) -> bool {
    matches!(word, "await" | "case" | "catch" | "class" | "const" | "delete" | "do" | "else" | "extends" | "finally")
        || matches!(word, "for" | "function" | "if" | "in" | "instanceof" | "let" | "new" | "return" | "switch")
        || matches!(word, "of" | "throw" | "try" | "typeof" | "var" | "void" | "while" | "yield")
}

/// Templates nested deeper than this are not looked into, which bounds the recursion.
const MAX_TEMPLATE_DEPTH: usize = 64;

/// The tokens of a text.
pub struct Lexer<'a> {
    source: &'a str,
    at: usize,
    starts_line: bool,
    after_value: bool,
    after_dot: bool,
    template_depth: usize,
}

impl<'a> Lexer<'a> {
    /// Starts where a statement could.
    pub fn new(source: &'a str) -> Self {
        Self { source, at: 0, starts_line: false, after_value: false, after_dot: false, template_depth: 0 }
    }

    /// Takes a `/` that comes next for the start of a regular expression, as after `if (…)`.
    pub fn expect_value(&mut self) {
        self.after_value = false;
    }

    fn measure(&self, rest: &str) -> (Kind, usize) {
        let until = |stop: fn(char) -> bool| rest.find(stop).unwrap_or(rest.len());
        match rest.as_bytes() {
            [b'/', b'/', ..] | [b'#', b'!', ..] => (Kind::Comment, until(|c| c == '\n')),
            [b'/', b'*', ..] => {
                rest[2..].find("*/").map_or((Kind::Unfinished, rest.len()), |at| (Kind::Comment, at + 4))
            }
            [b'/', next, ..]
                if (!self.after_value || (self.starts_line && *next != b' '))
                    && let Ok(length) = delimited(rest) =>
            {
                (Kind::Text, length + rest[length..].bytes().take_while(u8::is_ascii_alphabetic).count())
            }
            [b'"' | b'\'', ..] => delimited(rest).map_or_else(|end| (Kind::BrokenText, end), |end| (Kind::Text, end)),
            [b'`', ..] => self.template(rest).map_or((Kind::Unfinished, rest.len()), |length| (Kind::Text, length)),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Kind::Number, until(|c| !is_word_character(c) && c != '.')),
            [b'+', b'+', ..] | [b'-', b'-', ..] => (Kind::Sign, 2),
            _ if rest.starts_with(is_word_character) => (Kind::Word, until(|c| !is_word_character(c))),
            _ => (Kind::Sign, rest.ceil_char_boundary(1)),
        }
    }

    fn template(&self, rest: &str) -> Option<usize> {
        let mut at = 1;
        loop {
            at += match rest.as_bytes().get(at..)? {
                [b'`', ..] => return Some(at + 1),
                [b'\\', ..] => 2,
                [b'$', b'{', ..] if self.template_depth < MAX_TEMPLATE_DEPTH => {
                    let mut inner = Lexer { template_depth: self.template_depth + 1, ..Lexer::new(&rest[at + 1..]) };
                    let mut braces = 0;
                    let closer = inner.find(|token| {
                        braces += i32::from(token.text == "{") - i32::from(token.text == "}");
                        braces == 0
                    });
                    1 + closer?.end()
                }
                _ => 1,
            };
        }
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let spaced = &self.source[self.at..];
        let rest = spaced.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if rest.is_empty() {
            return None;
        }
        self.starts_line |= spaced[..spaced.len() - rest.len()].contains('\n');
        let (kind, length) = self.measure(rest);
        let (text, start) = (&rest[..length], self.source.len() - rest.len());
        let ends_value = match kind {
            Kind::Word => self.after_dot || !is_prefix_word(text),
            Kind::Sign => matches!(text, ")" | "]" | "}" | "++" | "--"),
            _ => true,
        };
        let token = Token { kind, text, start, starts_line: self.starts_line, ends_value, is_member: self.after_dot };
        self.at = token.end();
        if kind == Kind::Comment {
            self.starts_line |= text.contains('\n');
        } else {
            (self.starts_line, self.after_value, self.after_dot) = (false, ends_value, text == ".");
        }
        Some(token)
    }
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_' || character == '$'
}

/// The length of the string or regular expression that begins `rest`, or else of the line that fails to close it.
fn delimited(rest: &str) -> Result<usize, usize> {
    let bytes = rest.as_bytes();
    let mut in_class = false;
    let mut at = 1;
    loop {
        match bytes.get(at) {
            None | Some(b'\n') => return Err(at.min(bytes.len())),
            Some(b'\\') => at += if bytes[at + 1..].starts_with(b"\r\n") { 2 } else { 1 },
            Some(&byte @ (b'[' | b']')) if bytes[0] == b'/' => in_class = byte == b'[',
            Some(&byte) if byte == bytes[0] && !in_class => return Ok(at + 1),
            Some(_) => {}
        }
        at += 1;
    }
}
