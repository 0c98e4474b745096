//! RocksDB: a column family for each table, leveled compaction, Bloom filters, a shared cache and recycled logs.
//!
//! Reads take no snapshot, which is to its advantage.

use anyhow::Result;
use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamily, DB, Options, ReadOptions, WaitForCompactOptions, WriteBatch, WriteOptions,
};

use super::indexed::{Indexed, Reader, Store, TABLE_NAMES, Table, Writer};
use super::{CACHE_BYTES, Engine, Setup};

pub const PLAIN: &str = "compression=kNoCompression";
pub const LZ4: &str = "compression=kLZ4Compression";
/// The fewest bytes: zstd level 1 on 16 KiB blocks, and on the log too.
pub const ZSTD: &str = "compression=kZSTD;compression_opts={level=1};wal_compression=kZSTD;\
    block_based_table_factory={block_size=16384}";
const COMMON: &str = "create_if_missing=true;create_missing_column_families=true;max_background_jobs=4;\
    max_write_buffer_number=4;max_total_wal_size=536870912;recycle_log_file_num=2;\
    memtable_whole_key_filtering=true;memtable_prefix_bloom_size_ratio=0.02";

struct Rocks {
    database: DB,
    read_options: ReadOptions,
    write_options: WriteOptions,
}

/// The database, with its column families looked up.
struct Tables<'a> {
    rocks: &'a Rocks,
    families: [&'a ColumnFamily; 4],
}

struct Batch<'a> {
    tables: Tables<'a>,
    changes: WriteBatch,
}

pub fn open(setup: &Setup, variant: &str) -> Result<Box<dyn Engine>> {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(&Cache::new_hyper_clock_cache(CACHE_BYTES, 0));
    table.set_bloom_filter(10.0, false);
    let mut base = Options::default();
    base.set_block_based_table_factory(&table);
    let options = base.get_options_from_string(format!("{COMMON};{variant}"))?;
    let database = DB::open_cf_with_opts(&options, setup.dir, TABLE_NAMES.map(|name| (name, options.clone())))?;
    let mut write_options = WriteOptions::default();
    write_options.set_sync(true);
    Ok(Indexed::over(Rocks { database, read_options: ReadOptions::default(), write_options }, setup.schema))
}

impl Rocks {
    fn tables(&self) -> Tables<'_> {
        Tables { rocks: self, families: TABLE_NAMES.map(|name| self.database.cf_handle(name).expect("it was opened")) }
    }
}

impl Store for Rocks {
    const SERIAL: bool = false;

    fn read(&self) -> Result<impl Reader> {
        Ok(self.tables())
    }

    fn write(&self, body: impl FnOnce(&mut dyn Writer) -> Result<()>) -> Result<()> {
        let mut batch = Batch { tables: self.tables(), changes: WriteBatch::default() };
        body(&mut batch)?;
        Ok(self.database.write_opt(batch.changes, &self.write_options)?)
    }

    fn settle(&self) -> Result<()> {
        self.tables().families.iter().try_for_each(|family| self.database.flush_cf(family))?;
        Ok(self.database.wait_for_compact(&WaitForCompactOptions::default())?)
    }
}

impl Reader for Tables<'_> {
    fn get(&self, table: Table, key: &[u8], visit: impl FnOnce(&[u8])) -> Result<()> {
        let Rocks { database, read_options, .. } = self.rocks;
        database.get_pinned_cf_opt(self.families[table as usize], key, read_options)?.as_deref().map(visit);
        Ok(())
    }

    fn scan(&self, table: Table, from: &[u8], limit: usize, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let mut entries = self.rocks.database.raw_iterator_cf(self.families[table as usize]);
        entries.seek(from);
        for _ in 0..limit {
            let Some((key, value)) = entries.item() else { break };
            visit(key, value);
            entries.next();
        }
        Ok(entries.status()?)
    }
}

impl Writer for Batch<'_> {
    fn fetch(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut found = None;
        self.tables.get(table, key, |value| found = Some(value.to_vec()))?;
        Ok(found)
    }

    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        self.changes.put_cf(self.tables.families[table as usize], key, value);
        Ok(())
    }

    fn delete(&mut self, table: Table, key: &[u8]) -> Result<()> {
        self.changes.delete_cf(self.tables.families[table as usize], key);
        Ok(())
    }
}
