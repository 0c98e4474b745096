//! LMDB through heed, fully synced. Its cache is the page cache, so it has no limit.

use std::ops::Bound;

use anyhow::Result;
use heed::types::Bytes;
use heed::{CommitOrAbort, Database, Env, EnvOpenOptions, MdbError, PutFlags, RoTxn, RwTxn, WithTls};

use super::indexed::{Indexed, Reader, Store, TABLE_NAMES, Table, Writer};
use super::{Engine, Setup};

type Tables = [Database<'static, Bytes, Bytes>; 4];

struct Lmdb {
    env: Env,
    tables: Tables,
}

struct Transaction<'a, T> {
    tables: &'a Tables,
    inner: T,
}

pub fn open(setup: &Setup) -> Result<Box<dyn Engine>> {
    #[expect(unsafe_code, reason = "heed has no safe way to open")]
    // SAFETY: nothing else opens or changes these files.
    let env = unsafe { EnvOpenOptions::new().map_size(256 << 30).max_dbs(4).open(setup.dir)? };
    let created = env.create_databases_and_commit(env.write_txn()?, |opener, transaction| -> Result<_> {
        let [a, b, c, d] = TABLE_NAMES.map(|name| opener.create_database::<Bytes, Bytes>(transaction, Some(name)));
        Ok(CommitOrAbort::<_, ()>::Commit([a?, b?, c?, d?]))
    })?;
    Ok(Indexed::over(Lmdb { tables: created.unwrap_commit(), env }, setup.schema))
}

impl Store for Lmdb {
    const SERIAL: bool = true;

    fn read(&self) -> Result<impl Reader> {
        Ok(Transaction { tables: &self.tables, inner: self.env.read_txn()? })
    }

    fn write(&self, body: impl FnOnce(&mut dyn Writer) -> Result<()>) -> Result<()> {
        let mut transaction = Transaction { tables: &self.tables, inner: self.env.write_txn()? };
        body(&mut transaction)?;
        Ok(transaction.inner.commit()?)
    }
}

impl Reader for Transaction<'_, RoTxn<'_, WithTls>> {
    fn get(&self, table: Table, key: &[u8], visit: impl FnOnce(&[u8])) -> Result<()> {
        self.tables[table as usize].get(&self.inner, key)?.map(visit);
        Ok(())
    }

    fn scan(&self, table: Table, from: &[u8], limit: usize, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let range = (Bound::Included(from), Bound::Unbounded);
        for entry in self.tables[table as usize].range(&self.inner, &range)?.take(limit) {
            let (key, value) = entry?;
            visit(key, value);
        }
        Ok(())
    }
}

impl Writer for Transaction<'_, RwTxn<'_>> {
    fn fetch(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.tables[table as usize].get(&self.inner, key)?.map(<[u8]>::to_vec))
    }

    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.tables[table as usize].put(&mut self.inner, key, value)?)
    }

    fn put_new(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<bool> {
        let mut put = |flags| match self.tables[table as usize].put_with_flags(&mut self.inner, flags, key, value) {
            Err(heed::Error::Mdb(MdbError::KeyExist)) => Ok(false),
            other => other.map(|()| true),
        };
        // Appending is faster and fills its pages, but takes only a key past all the others.
        Ok((table == Table::Documents && put(PutFlags::APPEND)?) || put(PutFlags::NO_OVERWRITE)?)
    }

    fn delete(&mut self, table: Table, key: &[u8]) -> Result<()> {
        self.tables[table as usize].delete(&mut self.inner, key)?;
        Ok(())
    }
}
