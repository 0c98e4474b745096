//! The records of a JSON file: documents one after another, on any number of lines, or in arrays.

use super::text::Text;
use crate::ejson::{Parser, SyntaxError};
use crate::load::{Fault, Source};

/// A syntax error this near the end of the window may only be a token cut in two.
const LONGEST_TOKEN: usize = 64;

/// Reads JSON records.
pub struct Json {
    text: Text,
    in_array: bool,
}

impl Json {
    /// Starts at the top of the text.
    pub fn new(text: Text) -> Self {
        Self { text, in_array: false }
    }

    /// Moves to the next record, and tells whether there is one.
    fn find_record(&mut self) -> Result<bool, Fault> {
        loop {
            let mut parser = Parser::new(self.text.rest(), 0);
            let (next, at) = (parser.peek(), parser.at);
            match next {
                _ if !self.text.is_whole && self.text.rest().len() - at < LONGEST_TOKEN => {
                    self.text.read_more()?;
                    continue;
                }
                None if self.in_array => {
                    return Err(Fault::fatal(self.text.line_at(at), "the text ends before the array's `]`"));
                }
                Some(b',') => {}
                Some(b'[') if !self.in_array => self.in_array = true,
                Some(b']') if self.in_array => self.in_array = false,
                _ => {
                    self.text.advance(at);
                    return Ok(next.is_some());
                }
            }
            self.text.advance(at + 1);
        }
    }

    /// The fault for an error at `offset`. Outside an array, reading can resume at a line that begins with `{`.
    fn recover(&mut self, offset: usize, SyntaxError(mut cause): SyntaxError) -> Result<Fault, Fault> {
        let (line, error_line) = (self.text.line, self.text.line_at(offset));
        if error_line > line {
            cause += &format!(" on line {error_line}");
        } else if offset == 0 && line == 1 && !self.in_array {
            cause += "; for a table, pass --format csv";
        }
        if self.in_array {
            return Ok(Fault::fatal(line, cause));
        }
        self.text.skip_to(b"\n{")?;
        if self.text.line > line + 1 {
            cause += &format!(" (the record is taken to end on line {})", self.text.line);
        }
        Ok(Fault::new(line, cause))
    }
}

impl Source for Json {
    fn next(&mut self, out: &mut Vec<u8>) -> Result<Option<u64>, Fault> {
        while self.find_record()? {
            let mut parser = Parser::new(self.text.rest(), 0);
            let parsed = parser.document(out);
            let (line, length, invalid) = (self.text.line, parser.at, parser.invalid);
            match parsed {
                Ok(()) => {
                    self.text.advance(length);
                    return invalid.map_or(Ok(Some(line)), |error| Err(Fault::new(line, error)));
                }
                Err(_) if !self.text.is_whole && self.text.rest().len() - length < LONGEST_TOKEN => {
                    out.clear();
                    self.text.read_more()?;
                }
                Err(error) => return Err(self.recover(length, error)?),
            }
        }
        Ok(None)
    }
}
