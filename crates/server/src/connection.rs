//! One client's connection: it reads a message, runs it and answers, until either side hangs up.

use std::io::{self, BufRead, BufReader, Read};
use std::net::{Shutdown, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use ebbdb::Error;
use ebbdb_query::{Code, MAX_MESSAGE_BYTES, fail};

use crate::command::{Caller, failure};
use crate::wire::{HEADER_BYTES, Header, Request};

/// The largest message before authentication, so that a stranger can't take much memory.
const MAX_HANDSHAKE_BYTES: usize = 16 << 10;
/// A larger buffer is freed after its message, so that an idle connection stays small.
const MAX_KEPT_BYTES: usize = 1 << 20;
/// How long a client may stand still in the middle of a message or a reply. Between messages it may idle for ever.
const STALL_LIMIT: Duration = Duration::from_mins(1);
const PARTING_LIMIT: Duration = Duration::from_secs(1);

/// Serves `stream` until it ends.
pub(crate) fn serve(stream: &TcpStream, mut caller: Caller) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_write_timeout(Some(STALL_LIMIT))?;
    let (mut input, mut message) = (BufReader::new(stream), Vec::new());
    while has_input(&mut input)? && !caller.server.is_stopping() {
        read_more(&mut input, &mut message, HEADER_BYTES)?;
        let header = Header::parse(&message.as_chunks().0[0]);
        if let Err(error) = check_length(header.length, caller.is_admitted()) {
            return hang_up(stream, header, &error);
        }
        read_more(&mut input, &mut message, header.length - HEADER_BYTES)?;
        let request = match Request::parse(header, &message) {
            Ok(request) => request,
            Err(error) => return hang_up(stream, header, &error),
        };
        // The store's locks are released, and an unfinished commit is undone, as the panic unwinds.
        let Ok(reply) = catch_unwind(AssertUnwindSafe(|| caller.run(&request))) else {
            let error = ebbdb_query::Error::new(Code::InternalError, "the command met a bug; see the server's log");
            return hang_up(stream, header, &error.into());
        };
        if request.wants_reply {
            header.answer(stream, &reply)?;
        }
        message.clear();
        if message.capacity() > MAX_KEPT_BYTES {
            message = Vec::new();
        }
    }
    Ok(())
}

/// Waits for the next message to begin.
fn has_input(input: &mut BufReader<&TcpStream>) -> io::Result<bool> {
    loop {
        match input.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return Ok(!result?.is_empty()),
        }
    }
}

/// Appends `count` bytes. Memory is taken as they arrive, not on the client's word.
fn read_more(input: &mut BufReader<&TcpStream>, message: &mut Vec<u8>, count: usize) -> io::Result<()> {
    if let Some(arrived) = input.buffer().get(..count) {
        message.extend_from_slice(arrived);
        input.consume(count);
        return Ok(());
    }
    input.get_ref().set_read_timeout(Some(STALL_LIMIT))?;
    if input.take(count as u64).read_to_end(message)? < count {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    input.get_ref().set_read_timeout(None)
}

fn check_length(length: usize, is_admitted: bool) -> ebbdb::Result<()> {
    if !(HEADER_BYTES..=MAX_MESSAGE_BYTES).contains(&length) {
        fail!(ProtocolError, "a message must have {HEADER_BYTES} to {MAX_MESSAGE_BYTES} bytes, not {length}");
    }
    if length > MAX_HANDSHAKE_BYTES && !is_admitted {
        fail!(Unauthorized, "a message of more than {MAX_HANDSHAKE_BYTES} bytes requires authentication");
    }
    Ok(())
}

/// Tells the client why the connection ends.
fn hang_up(stream: &TcpStream, header: Header, error: &Error) -> io::Result<()> {
    tracing::warn!("closing the connection: {error}");
    header.answer(stream, &failure(error))?;
    stream.shutdown(Shutdown::Write)?;
    // Closing with input unread would reset the connection, and the client might never see the reason.
    stream.set_read_timeout(Some(PARTING_LIMIT))?;
    io::copy(&mut stream.take(MAX_MESSAGE_BYTES as u64), &mut io::sink()).map(drop)
}
