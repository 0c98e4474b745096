//! redb with its default commit: immediate durability, one sync, no quick repair.

use std::cell::OnceCell;

use anyhow::Result;
use redb::{Database, ReadOnlyTable, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition};

use super::indexed::{Indexed, Reader, Store, TABLE_NAMES, Table, Writer};
use super::{CACHE_BYTES, Engine, Setup};

type Bytes = &'static [u8];

struct Redb(Database);

/// Opens only the tables that it reads.
struct Reading {
    transaction: ReadTransaction,
    tables: [OnceCell<ReadOnlyTable<Bytes, Bytes>>; 4],
}

struct Writing<'a>([redb::Table<'a, Bytes, Bytes>; 4]);

pub fn open(setup: &Setup) -> Result<Box<dyn Engine>> {
    let path = setup.dir.join("data.redb");
    let is_new = !path.exists();
    let store = Redb(Database::builder().set_cache_size(CACHE_BYTES).create(path)?);
    if is_new {
        // A write makes the tables.
        store.write(|_| Ok(()))?;
    }
    Ok(Indexed::over(store, setup.schema))
}

impl Store for Redb {
    const SERIAL: bool = true;

    fn read(&self) -> Result<impl Reader> {
        Ok(Reading { transaction: self.0.begin_read()?, tables: Default::default() })
    }

    fn write(&self, body: impl FnOnce(&mut dyn Writer) -> Result<()>) -> Result<()> {
        let transaction = self.0.begin_write()?;
        {
            let [a, b, c, d] = TABLE_NAMES.map(|name| transaction.open_table(TableDefinition::new(name)));
            body(&mut Writing([a?, b?, c?, d?]))?;
        }
        Ok(transaction.commit()?)
    }
}

impl Reading {
    fn table(&self, table: Table) -> &ReadOnlyTable<Bytes, Bytes> {
        let definition = TableDefinition::new(TABLE_NAMES[table as usize]);
        self.tables[table as usize].get_or_init(|| self.transaction.open_table(definition).expect("the table exists"))
    }
}

impl Reader for Reading {
    fn get(&self, table: Table, key: &[u8], visit: impl FnOnce(&[u8])) -> Result<()> {
        if let Some(value) = self.table(table).get(key)? {
            visit(value.value());
        }
        Ok(())
    }

    fn scan(&self, table: Table, from: &[u8], limit: usize, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        for entry in self.table(table).range(from..)?.take(limit) {
            let (key, value) = entry?;
            visit(key.value(), value.value());
        }
        Ok(())
    }
}

impl Writer for Writing<'_> {
    fn fetch(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.0[table as usize].get(key)?.map(|value| value.value().to_vec()))
    }

    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        self.put_new(table, key, value).map(drop)
    }

    fn put_new(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<bool> {
        Ok(self.0[table as usize].insert(key, value)?.is_none())
    }

    fn delete(&mut self, table: Table, key: &[u8]) -> Result<()> {
        self.0[table as usize].remove(key)?;
        Ok(())
    }
}
