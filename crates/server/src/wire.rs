//! The framing of MongoDB's protocol. All numbers are little-endian.
//!
//! ```text
//! message  = length:i32  id:i32  answers:i32  opcode:i32  payload
//! OP_MSG   = flags:u32  section+  [crc32c:u32]
//! section  = 0  command  |  1  length:i32  name  0  document*
//! OP_QUERY = flags:u32  namespace  0  skip:i32  limit:i32  command  [projection]
//! OP_REPLY = flags:u32  cursor:i64  position:i32  count:i32  document
//! ```
//!
//! A client sends `OP_QUERY` only for its first command, before it knows that the server has `OP_MSG`.

use std::ffi::CStr;
use std::io::{self, IoSlice, Write};

use bson::RawDocument;
use ebbdb::Result;
use ebbdb_query::{Value, fail, field};

pub(crate) const HEADER_BYTES: usize = 16;
/// No command has more than two lists.
const MAX_SEQUENCES: usize = 4;

const OP_REPLY: u32 = 1;
const OP_QUERY: u32 = 2004;
const OP_MSG: u32 = 2013;

const CHECKSUM_PRESENT: u32 = 1;
const MORE_TO_COME: u32 = 2;
/// A receiver must understand these flags, and may ignore the others.
const REQUIRED_FLAGS: u32 = 0xFFFF;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    /// Of the whole message. A negative one reads as too large.
    pub length: usize,
    id: u32,
    opcode: u32,
}

impl Header {
    pub fn parse(bytes: &[u8; HEADER_BYTES]) -> Self {
        let word = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        Self { length: word(0) as usize, id: word(1), opcode: word(3) }
    }

    /// Sends `reply` in the form that this request expects, with one system call and no copy.
    pub fn answer(self, mut stream: impl Write, reply: &RawDocument) -> io::Result<()> {
        let (opcode, prefix_bytes) = if self.opcode == OP_QUERY { (OP_REPLY, 36) } else { (OP_MSG, 21) };
        let length = (prefix_bytes + reply.as_bytes().len()) as u32;
        // After the header, OP_MSG has five zeros, and OP_REPLY has sixteen and its count of documents.
        let prefix = [length, self.id, self.id, opcode, 0, 0, 0, 0, 1].map(u32::to_le_bytes);
        let mut parts = &mut [&prefix.as_flattened()[..prefix_bytes], reply.as_bytes()].map(IoSlice::new)[..];
        while !parts.is_empty() {
            match stream.write_vectored(parts) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut parts, written),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// A command as it arrived. Of its documents, only the lengths are checked.
pub(crate) struct Request<'a> {
    pub database: &'a str,
    pub command: &'a RawDocument,
    pub sequences: Vec<(&'a str, Vec<&'a RawDocument>)>,
    pub wants_reply: bool,
    /// Whether it came as `OP_QUERY`.
    pub is_legacy: bool,
}

impl<'a> Request<'a> {
    /// `message` is whole, and begins with `header`.
    pub fn parse(header: Header, message: &'a [u8]) -> Result<Self> {
        let mut payload = Unread(&message[HEADER_BYTES..]);
        match header.opcode {
            OP_MSG => Self::parse_message(message, payload),
            OP_QUERY => {
                let (_flags, namespace) = (payload.word()?, payload.name()?);
                let (_skip, _limit, command) = (payload.word()?, payload.word()?, payload.document()?);
                let Some(database) = namespace.strip_suffix(".$cmd") else {
                    fail!(UnsupportedOpQueryCommand, "OP_QUERY can't read a collection; the driver needs an upgrade")
                };
                let command = field(command, "$query").and_then(Value::as_document).unwrap_or(command);
                Ok(Self { database, command, sequences: Vec::new(), wants_reply: true, is_legacy: true })
            }
            opcode => fail!(ProtocolError, "the opcode {opcode} is not supported; this port takes MongoDB's OP_MSG"),
        }
    }

    fn parse_message(message: &[u8], mut payload: Unread<'a>) -> Result<Self> {
        let flags = payload.word()?;
        if flags & REQUIRED_FLAGS & !(CHECKSUM_PRESENT | MORE_TO_COME) != 0 {
            fail!(ProtocolError, "the message has unknown flags: {flags:#x}");
        }
        if flags & CHECKSUM_PRESENT != 0 {
            let sections = Unread(payload.take(payload.0.len().saturating_sub(4))?);
            if payload.word()? != crc32c::crc32c(&message[..message.len() - 4]) {
                fail!(ProtocolError, "the message's checksum is wrong");
            }
            payload = sections;
        }
        let (mut command, mut sequences) = (None, Vec::new());
        while !payload.0.is_empty() {
            match payload.take(1)?[0] {
                0 if command.is_none() => command = Some(payload.document()?),
                1 if sequences.len() < MAX_SEQUENCES => sequences.push(payload.sequence()?),
                0 | 1 => fail!(ProtocolError, "a message may have one command and {MAX_SEQUENCES} sequences"),
                kind => fail!(ProtocolError, "the message has a section of the unknown kind {kind}"),
            }
        }
        let Some(command) = command else { fail!(ProtocolError, "the message has no command") };
        let Some(database) = field(command, "$db").and_then(Value::as_str) else {
            fail!(Location(40571), "the command is malformed, or names no database in '$db'")
        };
        Ok(Self { database, command, sequences, wants_reply: flags & MORE_TO_COME == 0, is_legacy: false })
    }
}

/// The rest of a message, or of one of its sections.
#[derive(Clone, Copy)]
struct Unread<'a>(&'a [u8]);

impl<'a> Unread<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        let Some(taken) = self.0.split_off(..count) else { fail!(ProtocolError, "a part of the message overruns it") };
        Ok(taken)
    }

    fn word(&mut self) -> Result<u32> {
        Ok(u32::from_le_bytes(self.take(4)?.as_chunks().0[0]))
    }

    fn name(&mut self) -> Result<&'a str> {
        let Ok(Ok(name)) = CStr::from_bytes_until_nul(self.0).map(CStr::to_str) else {
            fail!(ProtocolError, "a name in the message has no end, or is not UTF-8")
        };
        self.take(name.len() + 1).map(|_| name)
    }

    /// A part that begins with its own length.
    fn sized(&mut self) -> Result<&'a [u8]> {
        let length = Self(self.0).word()?;
        self.take(length as usize)
    }

    fn document(&mut self) -> Result<&'a RawDocument> {
        Ok(RawDocument::from_bytes(self.sized()?)?)
    }

    fn sequence(&mut self) -> Result<(&'a str, Vec<&'a RawDocument>)> {
        let mut section = Self(self.sized()?);
        let (_length, name, mut documents) = (section.word()?, section.name()?, Vec::new());
        while !section.0.is_empty() {
            documents.push(section.document()?);
        }
        Ok((name, documents))
    }
}
