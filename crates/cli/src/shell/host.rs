//! What the shell has outside JavaScript: its session, its output, and its reasons to stop.

use std::cell::{Cell, RefCell};
use std::io::{self, BufWriter, Stdout, Write};

use ebbdb::Session;

use crate::interrupt;

/// The shell's side of the process.
pub struct Host {
    /// Runs the commands, and owns the cursors.
    pub session: Session,
    /// Whether values are printed as JSON.
    pub json: bool,
    stdout: RefCell<BufWriter<Stdout>>,
    write_error: RefCell<Option<io::Error>>,
    exit_status: Cell<Option<u8>>,
}

impl Host {
    /// Starts with nothing printed.
    pub fn new(session: Session, json: bool) -> Self {
        let stdout = RefCell::new(BufWriter::with_capacity(64 << 10, io::stdout()));
        Self { session, json, stdout, write_error: RefCell::default(), exit_status: Cell::default() }
    }

    /// Prints a line. It is flushed before the shell next waits or computes for long.
    pub fn print(&self, line: &[u8]) {
        self.write(|stdout| stdout.write_all(line).and_then(|()| stdout.write_all(b"\n")));
    }

    /// Sends what was printed.
    pub fn flush(&self) {
        self.write(Write::flush);
    }

    fn write(&self, write: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) {
        if let Err(error) = write(&mut self.stdout.borrow_mut()) {
            self.write_error.borrow_mut().get_or_insert(error);
        }
    }

    /// Asks the shell to end with this status.
    pub fn exit(&self, status: u8) {
        self.exit_status.set(Some(status));
    }

    /// Whether no further statement may run.
    pub fn has_ended(&self) -> bool {
        self.exit_status.get().is_some() || self.write_error.borrow().is_some()
    }

    /// Whether the running statement must stop.
    pub fn must_stop(&self) -> bool {
        self.has_ended() || interrupt::is_raised()
    }

    /// Flushes, and tells whether the running statement must stop.
    pub fn poll(&self) -> bool {
        self.flush();
        self.must_stop()
    }

    /// Flushes, and gives the status that a script asked for.
    pub fn finish(&self) -> io::Result<Option<u8>> {
        self.flush();
        self.write_error.take().map_or(Ok(self.exit_status.get()), Err)
    }
}
