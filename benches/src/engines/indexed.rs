//! Indexes kept by hand over an ordered key-value store, as a program that chose such a store would keep them.

use std::hash::BuildHasher;

use anyhow::{Context, Result, ensure};
use bson::{RawDocument, RawDocumentBuf};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{Engine, PAGE, Schema, Visit};
use crate::data::SWEEP_MILLIS;
use crate::fields::{self, Id, PENDING, TEXT_ID_BYTES};

#[derive(Clone, Copy, PartialEq)]
pub enum Table {
    /// From `_id` to the document.
    Documents,
    /// From `orderRef` or `token` to `_id`.
    Unique,
    /// Keys only: `customerId`, `createdAt`, `_id`.
    Customer,
    /// Keys only: a pending order's `createdAt` or a session's `expiresAt`, then `_id`.
    Date,
}

pub const TABLE_NAMES: [&str; 4] = ["documents", "unique", "customer", "date"];

const CUSTOMER_BYTES: usize = size_of::<i32>();
const DATE_BYTES: usize = size_of::<i64>();
/// No key is less. LMDB refuses an empty one.
const FIRST_KEY: &[u8] = &[0];

pub trait Reader {
    fn get(&self, table: Table, key: &[u8], visit: impl FnOnce(&[u8])) -> Result<()>;

    /// Visits the keys and values of up to `limit` entries, starting at `from`.
    fn scan(&self, table: Table, from: &[u8], limit: usize, visit: impl FnMut(&[u8], &[u8])) -> Result<()>;
}

pub trait Writer {
    /// Need not see this transaction's own writes.
    fn fetch(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>>;

    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()>;

    /// Returns false if the key exists. The transaction is then abandoned.
    fn put_new(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<bool> {
        let is_vacant = self.fetch(table, key)?.is_none();
        self.put(table, key, value)?;
        Ok(is_vacant)
    }

    fn delete(&mut self, table: Table, key: &[u8]) -> Result<()>;
}

pub trait Store: Sync + 'static {
    /// Whether `write` runs one transaction at a time, and `put_new` sees its own writes.
    const SERIAL: bool;

    fn read(&self) -> Result<impl Reader>;

    fn write(&self, body: impl FnOnce(&mut dyn Writer) -> Result<()>) -> Result<()>;

    fn settle(&self) -> Result<()> {
        Ok(())
    }
}

/// A key built on the stack.
#[derive(Clone, Copy)]
struct Key {
    bytes: [u8; CUSTOMER_BYTES + DATE_BYTES + TEXT_ID_BYTES],
    len: usize,
}

impl Key {
    fn new<const PARTS: usize>(parts: [&[u8]; PARTS]) -> Self {
        let mut key = Self { bytes: [0; _], len: 0 };
        for part in parts {
            key.bytes[key.len..][..part.len()].copy_from_slice(part);
            key.len += part.len();
        }
        key
    }

    fn dated(millis: i64, id: &[u8]) -> Self {
        Self::new([&millis.to_be_bytes(), id])
    }
}

impl std::ops::Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

fn document(bytes: &[u8]) -> &RawDocument {
    RawDocument::from_bytes(bytes).expect("a store returns the document that it was given")
}

pub struct Indexed<S> {
    store: S,
    schema: Schema,
    /// Hashes of the unique keys being inserted. They keep the keys unique without a lock that would stop group commit.
    claims: Mutex<FxHashSet<u64>>,
    /// No key of [`Table::Date`] is less. Scans start here, so that an LSM tree skips each tombstone only once.
    /// No workload scans while another thread writes, which this would not be safe against.
    least_date: Mutex<Key>,
}

impl<S: Store> Indexed<S> {
    pub fn over(store: S, schema: Schema) -> Box<dyn Engine> {
        Box::new(Self { store, schema, claims: Mutex::default(), least_date: Mutex::new(Key::new([FIRST_KEY])) })
    }

    fn unique_key<'a>(&self, document: &'a RawDocument) -> Option<&'a [u8]> {
        (self.schema != Schema::Bare).then(|| fields::text(document, self.schema.unique_field().as_str()).as_bytes())
    }

    fn insert_one(&self, writer: &mut dyn Writer, document: &RawDocument) -> Result<()> {
        let id = fields::id_bytes(document);
        ensure!(writer.put_new(Table::Documents, id, document.as_bytes())?, "duplicate _id");
        if let Some(key) = self.unique_key(document) {
            ensure!(writer.put_new(Table::Unique, key, id)?, "duplicate key");
        }
        match self.schema {
            Schema::Orders => {
                let dated = Key::dated(fields::created_at(document), id);
                if fields::is_pending(document) {
                    self.put_dated(writer, dated)?;
                }
                writer.put(Table::Customer, &Key::new([&fields::customer(document).to_be_bytes(), &dated]), &[])
            }
            Schema::Sessions => self.put_dated(writer, Key::dated(fields::expires_at(document), id)),
            Schema::Bare => Ok(()),
        }
    }

    fn put_dated(&self, writer: &mut dyn Writer, key: Key) -> Result<()> {
        let mut least = self.least_date.lock();
        if *key < **least {
            *least = key;
        }
        writer.put(Table::Date, &key, &[])
    }

    /// Visits the documents of a page of index entries, whose keys hold the `_id` from `id_offset` on.
    /// Returns the first key.
    fn page(&self, index: Table, from: &[u8], id_offset: usize, visit: Visit) -> Result<Option<Key>> {
        let reader = self.store.read()?;
        let mut keys = Vec::with_capacity(PAGE);
        reader.scan(index, from, PAGE, |key, _| keys.push(Key::new([key])))?;
        for key in &keys {
            reader.get(Table::Documents, &key[id_offset..], |bytes| visit(document(bytes)))?;
        }
        Ok(keys.first().copied())
    }

    fn each_document(&self, mut visit: impl FnMut(&RawDocument)) -> Result<()> {
        self.store.read()?.scan(Table::Documents, FIRST_KEY, usize::MAX, |_, bytes| visit(document(bytes)))
    }
}

impl<S: Store> Engine for Indexed<S> {
    fn insert(&self, documents: &[RawDocumentBuf]) -> Result<()> {
        let commit = || self.store.write(|writer| documents.iter().try_for_each(|new| self.insert_one(writer, new)));
        if S::SERIAL {
            return commit();
        }
        let keys = documents.iter().flat_map(|new| [Some(fields::id_bytes(new)), self.unique_key(new)]).flatten();
        let wanted: Vec<u64> = keys.map(|key| FxBuildHasher.hash_one(key)).collect();
        let won = {
            let mut claims = self.claims.lock();
            wanted.iter().take_while(|&&hash| claims.insert(hash)).count()
        };
        let _release = std::mem::DropGuard::new(&wanted[..won], |won| {
            let mut claims = self.claims.lock();
            for hash in won {
                claims.remove(hash);
            }
        });
        ensure!(won == wanted.len(), "duplicate key");
        commit()
    }

    fn set_status(&self, ids: &[Id], status: &str) -> Result<()> {
        self.store.write(|writer| {
            for id in ids.iter().map(Id::as_ref) {
                let old = writer.fetch(Table::Documents, id)?.context("no such order")?;
                let old = document(&old);
                match (fields::is_pending(old), status == PENDING) {
                    (true, false) => writer.delete(Table::Date, &Key::dated(fields::created_at(old), id))?,
                    (false, true) => self.put_dated(writer, Key::dated(fields::created_at(old), id))?,
                    _ => {}
                }
                writer.put(Table::Documents, id, fields::with_text(old, "status", status).as_bytes())?;
            }
            Ok(())
        })
    }

    fn by_id(&self, id: &Id, visit: Visit) -> Result<()> {
        self.store.read()?.get(Table::Documents, id.as_ref(), |bytes| visit(document(bytes)))
    }

    fn by_unique(&self, key: &str, visit: Visit) -> Result<()> {
        let reader = self.store.read()?;
        let mut id = None;
        reader.get(Table::Unique, key.as_bytes(), |value| id = Some(Key::new([value])))?;
        id.map_or(Ok(()), |id| reader.get(Table::Documents, &id, |bytes| visit(document(bytes))))
    }

    fn oldest_pending(&self, visit: Visit) -> Result<()> {
        let mut least = self.least_date.lock();
        *least = self.page(Table::Date, &least, DATE_BYTES, visit)?.unwrap_or(*least);
        Ok(())
    }

    fn by_customer(&self, first: i32, visit: Visit) -> Result<()> {
        self.page(Table::Customer, &first.to_be_bytes(), CUSTOMER_BYTES + DATE_BYTES, visit).map(drop)
    }

    fn count_pending(&self) -> Result<usize> {
        let mut count = 0;
        self.each_document(|order| count += usize::from(fields::is_pending(order)))?;
        Ok(count)
    }

    fn totals_by_customer(&self) -> Result<Vec<(i32, f64)>> {
        let mut totals = FxHashMap::default();
        self.each_document(|order| *totals.entry(fields::customer(order)).or_default() += fields::total(order))?;
        Ok(totals.into_iter().collect())
    }

    fn sweep(&self, limit: usize) -> Result<usize> {
        let mut least = self.least_date.lock();
        let mut due = Vec::with_capacity(limit);
        self.store.read()?.scan(Table::Date, &least, limit, |key, _| due.push(Key::new([key])))?;
        due.retain(|key| key[..DATE_BYTES] < SWEEP_MILLIS.to_be_bytes()[..]);
        let Some(last) = due.last() else { return Ok(0) };
        self.store.write(|writer| {
            for key in &due {
                let id = &key[DATE_BYTES..];
                let session = writer.fetch(Table::Documents, id)?.context("no such session")?;
                writer.delete(Table::Unique, fields::text(document(&session), "token").as_bytes())?;
                writer.delete(Table::Documents, id)?;
                writer.delete(Table::Date, key)?;
            }
            Ok(())
        })?;
        *least = *last;
        Ok(due.len())
    }

    fn settle(&self) -> Result<()> {
        self.store.settle()
    }
}
