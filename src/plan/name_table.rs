//! Finds the items of a list by name. It holds only their positions, so that no name is kept twice.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

#[derive(Clone, Default)]
pub struct NameTable {
    /// Each position comes with its name's hash, so the table can grow without the names.
    entries: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl NameTable {
    pub fn reserve(&mut self, more: usize) {
        self.entries.reserve(more, |(hash, _)| widened(*hash));
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// The positions that were inserted under this name, and seldom another. The caller tells them apart.
    #[inline]
    pub fn candidates(&self, name: &[u8]) -> impl Iterator<Item = usize> {
        let hash = self.hash(name);
        self.entries
            .iter_hash(widened(hash))
            .filter(move |(own, _)| *own == hash)
            .map(|(_, position)| *position as usize)
    }

    /// In no order.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.entries.iter().map(|(_, position)| *position as usize)
    }

    pub fn insert(&mut self, name: &[u8], position: usize) {
        let hash = self.hash(name);
        self.entries.insert_unique(widened(hash), (hash, position as u32), |(hash, _)| widened(*hash));
    }

    pub fn remove(&mut self, name: &[u8], position: usize) {
        let hash = widened(self.hash(name));
        if let Ok(entry) = self.entries.find_entry(hash, |(_, own)| *own as usize == position) {
            entry.remove();
        }
    }

    #[inline]
    fn hash(&self, name: &[u8]) -> u32 {
        self.hasher.hash_one(name) as u32
    }
}

/// The table reads both the low and the high bits of a hash.
#[inline]
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
