//! fjall: a keyspace for each table, with pinned filters and indexes, and each batch synced by `fdatasync`.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use fjall::config::{CompressionPolicy, PinningPolicy};
use fjall::{
    CompressionType, Database, Keyspace, KeyspaceCreateOptions, OwnedWriteBatch, PersistMode, Readable, Snapshot,
};

use super::indexed::{Indexed, Reader, Store, TABLE_NAMES, Table, Writer};
use super::{CACHE_BYTES, Engine, Setup};

struct Fjall {
    tables: [Keyspace; 4],
    database: Database,
}

struct Transaction<'a, T> {
    tables: &'a [Keyspace; 4],
    inner: T,
}

pub fn open(setup: &Setup, compression: CompressionType) -> Result<Box<dyn Engine>> {
    let database = Database::builder(setup.dir).cache_size(CACHE_BYTES as u64).open()?;
    let options = || {
        KeyspaceCreateOptions::default()
            .data_block_compression_policy(CompressionPolicy::all(compression))
            .filter_block_pinning_policy(PinningPolicy::all(true))
            .index_block_pinning_policy(PinningPolicy::all(true))
    };
    let [a, b, c, d] = TABLE_NAMES.map(|name| database.keyspace(name, options));
    Ok(Indexed::over(Fjall { tables: [a?, b?, c?, d?], database }, setup.schema))
}

impl Store for Fjall {
    const SERIAL: bool = false;

    fn read(&self) -> Result<impl Reader> {
        Ok(Transaction { tables: &self.tables, inner: self.database.snapshot() })
    }

    fn write(&self, body: impl FnOnce(&mut dyn Writer) -> Result<()>) -> Result<()> {
        let inner = self.database.batch().durability(Some(PersistMode::SyncData));
        let mut transaction = Transaction { tables: &self.tables, inner };
        body(&mut transaction)?;
        Ok(transaction.inner.commit()?)
    }

    fn settle(&self) -> Result<()> {
        self.tables.iter().try_for_each(Keyspace::rotate_memtable_and_wait)?;
        // There is no call that waits for compactions, and one may be just about to start.
        let mut idle_polls = 0;
        while idle_polls < 5 {
            sleep(Duration::from_millis(10));
            let is_busy = self.database.outstanding_flushes() + self.database.active_compactions() > 0;
            idle_polls = if is_busy { 0 } else { idle_polls + 1 };
        }
        Ok(())
    }
}

impl Reader for Transaction<'_, Snapshot> {
    fn get(&self, table: Table, key: &[u8], visit: impl FnOnce(&[u8])) -> Result<()> {
        self.inner.get(&self.tables[table as usize], key)?.as_deref().map(visit);
        Ok(())
    }

    fn scan(&self, table: Table, from: &[u8], limit: usize, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        for entry in self.inner.range(&self.tables[table as usize], from..).take(limit) {
            let (key, value) = entry.into_inner()?;
            visit(&key, &value);
        }
        Ok(())
    }
}

impl Writer for Transaction<'_, OwnedWriteBatch> {
    fn fetch(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.tables[table as usize].get(key)?.map(|value| value.to_vec()))
    }

    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        self.inner.insert(&self.tables[table as usize], key, value);
        Ok(())
    }

    fn delete(&mut self, table: Table, key: &[u8]) -> Result<()> {
        self.inner.remove(&self.tables[table as usize], key);
        Ok(())
    }
}
