//! The JSON parser.

use anyhow::{Result, anyhow, bail};
use bson::spec::ElementType;
use bson::{RawBsonRef, RawDocumentBuf};
use ebbdb_query::MAX_DEPTH;

use super::wrapper;
use crate::encode::{self, MAX_RECURSION};

/// Text that is not JSON. The parser's position is where that became clear.
#[derive(Debug)]
pub struct SyntaxError(pub String);

type Parsed<T> = Result<T, SyntaxError>;

/// Parses text that holds one document and nothing else.
pub fn parse_document(text: &str) -> Result<RawDocumentBuf> {
    let mut out = Vec::new();
    parse_all(text, |parser| parser.document(&mut out))?;
    Ok(RawDocumentBuf::from_bytes(out)?)
}

/// Parses text that holds one value and nothing else, and appends the value's bytes.
pub fn parse_value(text: &str, out: &mut Vec<u8>) -> Result<ElementType> {
    parse_all(text, |parser| parser.value(out, 0))
}

fn parse_all<T>(text: &str, parse: impl FnOnce(&mut Parser) -> Parsed<T>) -> Result<T> {
    let mut parser = Parser::new(text.as_bytes(), 0);
    let parsed = parse(&mut parser).and_then(|parsed| match parser.peek() {
        None => Ok(parsed),
        Some(_) => Err(parser.expected("the end")),
    });
    match (parsed, parser.invalid) {
        (Err(SyntaxError(message)), _) => bail!("{message} (at byte {})", parser.at + 1),
        (_, Some(error)) => Err(error),
        (Ok(parsed), None) => Ok(parsed),
    }
}

/// A position in JSON text.
pub struct Parser<'a> {
    text: &'a [u8],
    /// The offset of the next byte.
    pub at: usize,
    /// The first value that was JSON but not BSON. Parsing goes on past it, so that the next record can be found.
    pub invalid: Option<anyhow::Error>,
}

impl<'a> Parser<'a> {
    /// Starts at the offset `at`.
    pub fn new(text: &'a [u8], at: usize) -> Self {
        Self { text, at, invalid: None }
    }

    /// Skips space and comments, and gives the next byte.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.get(self.at)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                b'/' | 0xEF if self.skip_comment_or_mark() => {}
                byte => return Some(byte),
            }
        }
    }

    #[cold]
    fn skip_comment_or_mark(&mut self) -> bool {
        let rest = &self.text[self.at..];
        let end: &[u8] = match rest {
            [b'/', b'/', ..] => b"\n",
            [b'/', b'*', ..] => b"*/",
            // Joining files leaves their byte-order marks between the records.
            [0xEF, 0xBB, 0xBF, ..] => b"\xBF",
            _ => return false,
        };
        self.at += memchr::memmem::find(&rest[2..], end).map_or(rest.len(), |found| 2 + found + end.len());
        true
    }

    /// Takes the next byte if it is `byte`.
    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    /// The error for finding something other than `what`.
    #[cold]
    pub fn expected(&self, what: &str) -> SyntaxError {
        let rest = &self.text[self.at..];
        let line = rest.split(|byte| b"\r\n".contains(byte)).next().unwrap_or(rest);
        SyntaxError(match (rest, line) {
            ([], _) => format!("expected {what}, but the text ends"),
            (_, []) => format!("expected {what}, but the line ends"),
            _ => format!("expected {what}, but found `{}`", String::from_utf8_lossy(&line[..line.len().min(20)])),
        })
    }

    /// Appends a top-level document, which is never a type wrapper.
    pub fn document(&mut self, out: &mut Vec<u8>) -> Parsed<()> {
        if !self.eat(b'{') {
            return Err(self.expected("a document, which begins with `{`"));
        }
        self.fields(out, 1).map(drop)
    }

    fn value(&mut self, out: &mut Vec<u8>, depth: usize) -> Parsed<ElementType> {
        if depth > MAX_RECURSION {
            return Err(SyntaxError(format!("the document is nested more than {MAX_DEPTH} levels deep")));
        }
        match self.peek() {
            Some(b'"' | b'\'') => {
                let start = encode::open(out);
                self.string(out)?;
                out.push(0);
                let length = out.len() - start - 4;
                encode::set_length(out, start, length);
                Ok(ElementType::String)
            }
            Some(b'{') => {
                self.at += 1;
                let start = out.len();
                match self.fields(out, depth + 1)? {
                    true => Ok(self.keep_if_valid(wrapper::unwrap(out, start))),
                    false => Ok(ElementType::EmbeddedDocument),
                }
            }
            Some(b'[') => {
                self.at += 1;
                self.items(out, b']', depth + 1).map(|()| ElementType::Array)
            }
            Some(b'-' | b'0'..=b'9') => self.number(out),
            _ => self.named_value(out, depth),
        }
    }

    fn keep_if_valid(&mut self, kind: Result<ElementType>) -> ElementType {
        kind.unwrap_or_else(|error| {
            self.invalid.get_or_insert(error);
            ElementType::EmbeddedDocument
        })
    }

    /// Appends the rest of an object, and tells whether a name in it begins with `$`.
    fn fields(&mut self, out: &mut Vec<u8>, depth: usize) -> Parsed<bool> {
        let start = encode::open(out);
        let mut has_dollar = false;
        while !self.eat(b'}') {
            let at = out.len();
            out.push(0);
            if let Some(b'"' | b'\'') = self.peek() {
                if self.string(out)? {
                    self.keep_if_valid(encode::check_name(&out[at + 1..]).map(|()| ElementType::Null));
                }
            } else {
                match self.word() {
                    [] => return Err(self.expected("a field name")),
                    word => out.extend_from_slice(word),
                }
            }
            out.push(0);
            has_dollar |= out[at + 1] == b'$';
            if !self.eat(b':') {
                return Err(self.expected("`:`"));
            }
            let kind = self.value(out, depth)?;
            encode::set_type(out, at, kind);
            if !self.eat(b',') && self.peek() != Some(b'}') {
                return Err(self.expected("`,` or `}`"));
            }
        }
        encode::close(out, start);
        Ok(has_dollar)
    }

    /// Appends the rest of an array, or of a constructor's arguments.
    fn items(&mut self, out: &mut Vec<u8>, closer: u8, depth: usize) -> Parsed<()> {
        let start = encode::open(out);
        let mut index = 0;
        while !self.eat(closer) {
            let at = encode::index(out, index);
            let kind = self.value(out, depth)?;
            encode::set_type(out, at, kind);
            index += 1;
            if !self.eat(b',') && self.peek() != Some(closer) {
                return Err(self.expected(&format!("`,` or `{}`", char::from(closer))));
            }
        }
        encode::close(out, start);
        Ok(())
    }

    /// Appends a string's content, and tells whether it had an escape.
    #[inline]
    fn string(&mut self, out: &mut Vec<u8>) -> Parsed<bool> {
        let quote = self.text[self.at];
        self.at += 1;
        let start = out.len();
        let mut escaped = false;
        let mut bits = 0;
        loop {
            let run = self.take_while(|byte| {
                bits |= byte;
                byte != quote && byte != b'\\' && (byte >= b' ' || byte == b'\t')
            });
            out.extend_from_slice(run);
            match self.text.get(self.at) {
                Some(b'\\') => self.escape(out)?,
                Some(&byte) if byte == quote => break,
                _ => return Err(self.expected("the string's closing quote")),
            }
            escaped = true;
        }
        self.at += 1;
        if !bits.is_ascii() && str::from_utf8(&out[start..]).is_err() {
            self.invalid.get_or_insert_with(|| anyhow!("the text is not UTF-8; save the file in that encoding"));
        }
        Ok(escaped)
    }

    fn escape(&mut self, out: &mut Vec<u8>) -> Parsed<()> {
        let byte = match self.text.get(self.at + 1) {
            Some(&byte @ (b'"' | b'\'' | b'\\' | b'/')) => byte,
            Some(b'b') => 8,
            Some(b'f') => 12,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            _ => return self.unicode_escape(out),
        };
        out.push(byte);
        self.at += 2;
        Ok(())
    }

    fn unicode_escape(&mut self, out: &mut Vec<u8>) -> Parsed<()> {
        let unit = |at: usize| {
            let digits = self.text.get(at..at + 6)?.strip_prefix(b"\\u")?;
            digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
        };
        match char::decode_utf16([self.at, self.at + 6].into_iter().map_while(unit)).next() {
            Some(Ok(character)) => {
                out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                self.at += 6 * character.len_utf16();
                Ok(())
            }
            Some(Err(_)) => Err(self.expected("both halves of a surrogate pair")),
            None => Err(self.expected("an escape such as \\n, \\\\ or \\u00e9")),
        }
    }

    fn number(&mut self, out: &mut Vec<u8>) -> Parsed<ElementType> {
        let start = self.at;
        let token = self.take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.'));
        let token = str::from_utf8(token).unwrap_or_default();
        // 007 may be octal, or a code that lost its quotes.
        let is_padded = matches!(token.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..]);
        if !is_padded {
            if let Ok(number) = token.parse() {
                return Ok(encode::integer(out, number));
            }
            if let Ok(number) = token.parse::<f64>()
                && (number.is_finite() || token == "-Infinity")
            {
                return Ok(encode::value(out, RawBsonRef::Double(number)));
            }
        }
        if self.at < self.text.len() {
            self.at = start;
        }
        Err(self.expected("a number"))
    }

    /// `true`, `null` and the like, or a constructor as shells print it.
    fn named_value(&mut self, out: &mut Vec<u8>, depth: usize) -> Parsed<ElementType> {
        let start = self.at;
        let value = match self.word() {
            b"true" => RawBsonRef::Boolean(true),
            b"false" => RawBsonRef::Boolean(false),
            b"null" => RawBsonRef::Null,
            b"undefined" => RawBsonRef::Undefined,
            b"NaN" => RawBsonRef::Double(f64::NAN),
            b"Infinity" => RawBsonRef::Double(f64::INFINITY),
            b"new" if self.peek().is_some() => return self.value(out, depth + 1),
            name if !name.is_empty() && self.eat(b'(') => {
                let start = out.len();
                self.items(out, b')', depth + 1)?;
                return Ok(self.keep_if_valid(wrapper::construct(&String::from_utf8_lossy(name), out, start)));
            }
            b"MinKey" => RawBsonRef::MinKey,
            b"MaxKey" => RawBsonRef::MaxKey,
            _ => {
                if self.at < self.text.len() {
                    self.at = start;
                }
                return Err(self.expected("a value"));
            }
        };
        Ok(encode::value(out, value))
    }

    fn word(&mut self) -> &'a [u8] {
        self.take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.'))
    }

    #[inline]
    fn take_while(&mut self, mut wanted: impl FnMut(u8) -> bool) -> &'a [u8] {
        let rest = &self.text[self.at..];
        let length = rest.iter().position(|&byte| !wanted(byte)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }
}
