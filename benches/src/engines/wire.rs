//! A bare `OP_MSG` client, so that MongoDB's figures include no driver's time.

use std::io::{BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Result, ensure};
use bson::RawDocumentBuf;
use parking_lot::Mutex;

const OP_MSG: u32 = 2013;
/// The header, the flags, and the kind of the first section.
const PREFIX_BYTES: usize = 21;

/// Connections to one server: as many as there are threads using it at once.
pub struct Pool {
    address: SocketAddr,
    idle: Mutex<Vec<BufReader<TcpStream>>>,
}

impl Pool {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, idle: Mutex::default() }
    }

    /// Sends a command, with a named sequence of documents if given, and returns the reply if it reports no error.
    pub fn call(
        &self,
        command: &RawDocumentBuf,
        sequence: Option<(&str, &[RawDocumentBuf])>,
    ) -> Result<RawDocumentBuf> {
        let idle = self.idle.lock().pop();
        let mut connection = idle.map_or_else(|| self.connect(), Ok)?;
        connection.get_mut().write_all(&message(command, sequence))?;
        let mut prefix = [0; PREFIX_BYTES];
        connection.read_exact(&mut prefix)?;
        let reply = RawDocumentBuf::from_reader(&mut connection)?;
        self.idle.lock().push(connection);

        let has_errors = reply.get("writeErrors")?.is_some() || reply.get("writeConcernError")?.is_some();
        ensure!(reply.get_f64("ok")? == 1.0 && !has_errors, "the reply is {}", bson::Document::try_from(&reply)?);
        Ok(reply)
    }

    fn connect(&self) -> Result<BufReader<TcpStream>> {
        let stream = TcpStream::connect(self.address)?;
        stream.set_nodelay(true)?;
        Ok(BufReader::with_capacity(64 << 10, stream))
    }
}

fn message(command: &RawDocumentBuf, sequence: Option<(&str, &[RawDocumentBuf])>) -> Vec<u8> {
    let close = |part: &mut [u8]| {
        let length = part.len() as u32;
        part[..4].copy_from_slice(&length.to_le_bytes());
    };
    let mut message = vec![0; PREFIX_BYTES];
    message[12..16].copy_from_slice(&OP_MSG.to_le_bytes());
    message.extend(command.as_bytes());
    if let Some((name, documents)) = sequence {
        message.push(1);
        let start = message.len();
        message.extend([&[0; 4], name.as_bytes(), &[0]].concat());
        documents.iter().for_each(|document| message.extend(document.as_bytes()));
        close(&mut message[start..]);
    }
    close(&mut message);
    message
}
