//! The names of a simulated disk: those that are seen, and those that are durable.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::faults::Luck;
use super::{Survival, path_of};
use crate::{Error, Result};

pub(super) type InodeId = u64;
type Names = BTreeMap<String, InodeId>;

/// A change that reaches the medium whole or not at all.
#[derive(Clone)]
enum Change {
    Create { name: String, inode: InodeId },
    Rename { from: String, to: String, inode: InodeId },
    Remove { name: String },
}

impl Change {
    fn apply(&self, names: &mut Names) {
        match self {
            Self::Create { name, inode } => names.insert(name.clone(), *inode),
            Self::Rename { from, to, inode } => {
                names.remove(from);
                names.insert(to.clone(), *inode)
            }
            Self::Remove { name } => names.remove(name),
        };
    }
}

#[derive(Clone, Default)]
pub(super) struct Folder {
    cached: Names,
    durable: Names,
    unsynced: Vec<Change>,
}

impl Folder {
    pub fn names(&self) -> Vec<String> {
        self.cached.keys().cloned().collect()
    }

    pub fn inodes(&self) -> impl Iterator<Item = InodeId> {
        self.cached.values().copied()
    }

    pub fn find(&self, name: &str) -> Result<InodeId> {
        self.cached.get(name).copied().ok_or_else(|| Error::Missing { path: path_of(name) })
    }

    pub fn create(&mut self, name: &str, inode: InodeId) {
        // As on the real disk these are two steps, and a cut may keep only the first.
        if self.cached.contains_key(name) {
            self.change(Change::Remove { name: name.to_owned() });
        }
        self.change(Change::Create { name: name.to_owned(), inode });
    }

    pub fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        self.change(Change::Rename { inode: self.find(from)?, from: from.to_owned(), to: to.to_owned() });
        Ok(())
    }

    pub fn remove(&mut self, name: &str) -> Result<()> {
        self.find(name)?;
        self.change(Change::Remove { name: name.to_owned() });
        Ok(())
    }

    pub fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            change.apply(&mut self.durable);
        }
    }

    pub fn after_power_cut(&self, survival: Survival, rng: &mut Rng) -> Self {
        let luck = Luck::draw(survival, self.unsynced.len(), rng);
        let mut names = self.durable.clone();
        for (index, change) in self.unsynced.iter().enumerate() {
            if luck.keeps(index, rng) {
                change.apply(&mut names);
            }
        }
        Self { cached: names.clone(), durable: names, unsynced: Vec::new() }
    }

    fn change(&mut self, change: Change) {
        change.apply(&mut self.cached);
        self.unsynced.push(change);
    }
}
