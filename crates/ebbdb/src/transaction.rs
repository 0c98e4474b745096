//! Transactions. One holds the write lock from start to end, which is all that makes it serializable.

use std::fmt;
use std::sync::Arc;

use ebbdb_query::fail;
use ebbdb_store::Writer;

use crate::{Client, Result};

const MAX_TRANSACTION_BYTES: usize = 256 << 20;

/// A transaction under way, from [`Client::transaction`]. Give it to an operation's `run_in`.
///
/// Reads see the transaction's own writes. An operation that fails leaves the transaction usable, and keeps what it
/// would have kept outside one: nothing, unless it writes many documents.
pub struct Transaction<'a> {
    client: &'a Client,
    writer: Writer<'a>,
}

impl<'a> Transaction<'a> {
    pub(crate) fn begin(client: &'a Client) -> Result<Self> {
        Ok(Self { client, writer: client.store().begin()? })
    }

    /// The writer, for an operation on a collection of `client`.
    pub(crate) fn writer(&mut self, client: &Client) -> Result<&mut Writer<'a>> {
        if !Arc::ptr_eq(&self.client.0, &client.0) {
            fail!(IllegalOperation, "the collection and the transaction come from different clients");
        }
        Ok(&mut self.writer)
    }

    pub(crate) fn commit(self) -> Result<()> {
        check_size(&self.writer)?;
        Ok(self.writer.commit()?)
    }
}

pub(crate) fn check_size(writer: &Writer<'_>) -> Result<()> {
    if writer.bytes() > MAX_TRANSACTION_BYTES {
        fail!(TransactionTooLarge, "the transaction has written more than its limit of 256 MiB");
    }
    Ok(())
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
