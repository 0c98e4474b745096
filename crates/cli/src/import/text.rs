//! A window on the input's text, which grows only to hold one record.

use std::io::Read;

use anyhow::{Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::load::Fault;

const READ_BYTES: usize = 1 << 20;
/// More than the text of the largest document, with every character escaped.
const MAX_RECORD_BYTES: usize = 128 << 20;

/// The part of the input that has been read and not yet used.
pub struct Text {
    input: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    at: usize,
    /// The line where [`Text::rest`] begins.
    pub line: u64,
    /// Whether [`Text::rest`] reaches the end of the input.
    pub is_whole: bool,
}

impl Text {
    /// Reads the first part of the input: UTF-8, or UTF-16 with a byte-order mark.
    pub fn new(input: Box<dyn Read + Send>) -> Result<Self> {
        let input = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input));
        let mut text = Self { input, buffer: Vec::new(), at: 0, line: 1, is_whole: false };
        if let Err(fault) = text.read_more() {
            bail!(fault.cause);
        }
        match text.rest() {
            [0x1F, 0x8B, ..] => bail!("it is gzipped; unpack it, or give it a name that ends in .gz"),
            [b'P', b'K', 3, 4, ..] => bail!("it is a zip file or a workbook; unpack it, or save the sheet as CSV"),
            start if start.iter().take(8).any(|&byte| byte == 0) => {
                bail!("it is not UTF-8 text; save it in that encoding, or use `ebbdb restore` if it is BSON")
            }
            _ => Ok(text),
        }
    }

    /// What is in the window.
    pub fn rest(&self) -> &[u8] {
        &self.buffer[self.at..]
    }

    /// The line of the byte at `offset` in the window.
    pub fn line_at(&self, offset: usize) -> u64 {
        let rest = self.rest();
        let ends = memchr::memchr2_iter(b'\n', b'\r', &rest[..offset]);
        self.line + ends.filter(|&at| !rest[at..].starts_with(b"\r\n")).count() as u64
    }

    /// Uses up the first `length` bytes of the window.
    pub fn advance(&mut self, length: usize) {
        self.line = self.line_at(length);
        self.at += length;
    }

    /// Widens the window. It at least doubles, so that trying a long record again stays linear.
    pub fn read_more(&mut self) -> Result<(), Fault> {
        self.buffer.drain(..std::mem::take(&mut self.at));
        if self.buffer.len() >= MAX_RECORD_BYTES {
            return Err(Fault::fatal(
                self.line,
                "the record does not end within 128 MiB; a document's limit is 16 MiB",
            ));
        }
        let wanted = self.buffer.len().max(READ_BYTES);
        self.buffer.reserve(wanted);
        let read = self.input.by_ref().take(wanted as u64).read_to_end(&mut self.buffer);
        self.is_whole = read.map_err(|error| Fault::fatal(self.line, error))? < wanted;
        Ok(())
    }

    /// Uses up everything before the next `pattern`, or else the whole input.
    pub fn skip_to(&mut self, pattern: &[u8]) -> Result<(), Fault> {
        loop {
            match memchr::memmem::find(self.rest(), pattern) {
                Some(found) => break self.advance(found),
                None if self.is_whole => break self.advance(self.rest().len()),
                None => self.advance(self.rest().len().saturating_sub(pattern.len())),
            }
            self.read_more()?;
        }
        Ok(())
    }
}
