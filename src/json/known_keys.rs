//! Tells which key comes next. Records tend to have their keys in one order, so a guess is compared first.

use std::hash::{BuildHasher, Hasher};
use std::sync::atomic::{AtomicU32, Ordering};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::cursor::{Cursor, padded};

/// So much of a key is compared in one step.
const HEAD_BYTES: usize = size_of::<u128>();
const NO_GUESS: u32 = u32::MAX;
/// Threads that corrected every wrong guess would fight over the memory, so about one in this many is corrected.
const MISSES_PER_CORRECTION: usize = 61;

/// For each length, the bits that so many bytes take.
const MASKS: [u128; HEAD_BYTES + 1] = {
    let mut masks = [0; HEAD_BYTES + 1];
    let mut length = 1;
    while length <= HEAD_BYTES {
        masks[length] = u128::MAX >> (8 * (HEAD_BYTES - length));
        length += 1;
    }
    masks
};

/// The keys that one kind of object has had, each with a `T`. Threads may share it.
pub struct KnownKeys<T> {
    keys: Vec<KnownKey<T>>,
    /// What follows the head of each key that is longer than that.
    tails: Vec<u8>,
    positions: HashTable<u32>,
    hasher: RandomState,
    first: AtomicU32,
}

/// A key as written, with its quotes.
struct KnownKey<T> {
    head: [u8; HEAD_BYTES],
    length: u32,
    /// Where the rest of it starts in [`KnownKeys::tails`].
    tail: u32,
    /// The key that is likely to follow.
    next: AtomicU32,
    value: T,
}

/// Reads the keys of one object.
pub struct KeyReader<'k, T> {
    known: &'k KnownKeys<T>,
    guess: &'k AtomicU32,
}

impl<T> Default for KnownKeys<T> {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl<T> KnownKeys<T> {
    pub fn with_capacity(keys: usize) -> Self {
        Self {
            keys: Vec::with_capacity(keys),
            tails: Vec::new(),
            positions: HashTable::with_capacity(keys),
            hasher: RandomState::default(),
            first: AtomicU32::new(NO_GUESS),
        }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.keys.len()
    }

    /// `raw_key` is as written between the quotes.
    pub fn insert(&mut self, raw_key: &[u8], value: T) {
        let written = [b"\"", raw_key, b"\""].concat();
        let (head, tail) = split(&written, written.len());
        let key = KnownKey {
            head: head.to_le_bytes(),
            length: written.len() as u32,
            tail: self.tails.len() as u32,
            next: AtomicU32::new(NO_GUESS),
            value,
        };
        self.tails.extend(tail);
        let hash_of = |key: &KnownKey<T>| hash(&self.hasher, key.head(), key.tail(&self.tails));
        self.positions.insert_unique(hash_of(&key), self.keys.len() as u32, |own| hash_of(&self.keys[*own as usize]));
        self.keys.push(key);
    }

    #[inline(always)]
    fn is(&self, key: &KnownKey<T>, (head, tail): (u128, &[u8])) -> bool {
        head == key.head() && (key.length as usize <= HEAD_BYTES || tail == key.tail(&self.tails))
    }

    /// `text` starts with a key that has this length with its quotes.
    #[inline(always)]
    fn position(&self, text: &[u8], length: usize) -> Option<u32> {
        let (head, tail) = split(text, length);
        let is_it = |position: &u32| self.is(&self.keys[*position as usize], (head, tail));
        self.positions.find(hash(&self.hasher, head, tail), is_it).copied()
    }

    #[inline]
    pub fn reader(&self) -> KeyReader<'_, T> {
        KeyReader { known: self, guess: &self.first }
    }
}

impl<T> KnownKey<T> {
    #[inline(always)]
    fn head(&self) -> u128 {
        u128::from_le_bytes(self.head)
    }

    #[inline]
    fn tail<'t>(&self, tails: &'t [u8]) -> &'t [u8] {
        &tails[self.tail as usize..][..(self.length as usize).saturating_sub(HEAD_BYTES)]
    }
}

/// The first `length` bytes of the text, as a head and a tail.
#[inline(always)]
fn split(text: &[u8], length: usize) -> (u128, &[u8]) {
    let start = text.first_chunk().map_or_else(|| padded(text), |start| u128::from_le_bytes(*start));
    match MASKS.get(length) {
        Some(mask) => (start & mask, &[]),
        None => (start, text.get(HEAD_BYTES..length).unwrap_or_default()),
    }
}

/// Most keys have no tail, so their length causes no branch.
#[inline(always)]
fn hash(state: &RandomState, head: u128, tail: &[u8]) -> u64 {
    let mut hasher = state.build_hasher();
    hasher.write_u128(head);
    if !tail.is_empty() {
        hasher.write(tail);
    }
    hasher.finish()
}

impl<'k, T> KeyReader<'k, T> {
    /// Steps to a member's value. Returns what is known under its key, or else the key as written.
    #[inline(always)]
    pub fn read<'a>(&mut self, cursor: &mut Cursor<'a>) -> Option<Result<&'k T, &'a [u8]>> {
        let text = cursor.rest();
        let guessed = self.guess.load(Ordering::Relaxed);
        let key = match self.known.keys.get(guessed as usize) {
            Some(key) if self.known.is(key, split(text, key.length as usize)) => {
                cursor.pass_key(key.length as usize)?;
                key
            }
            _ => {
                let raw_key = cursor.key()?;
                let Some(position) = self.known.position(text, raw_key.len() + 2) else { return Some(Err(raw_key)) };
                if guessed == NO_GUESS || cursor.position().is_multiple_of(MISSES_PER_CORRECTION) {
                    self.guess.store(position, Ordering::Relaxed);
                }
                &self.known.keys[position as usize]
            }
        };
        self.guess = &key.next;
        Some(Ok(&key.value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guessed_key_of_any_length_matches_only_itself() {
        for (length, padding) in (0..40).flat_map(|length| [(length, ""), (length, ", \"padding\": 123456789")]) {
            let name = "k".repeat(length);
            let mut known = KnownKeys::default();
            known.insert(name.as_bytes(), ());
            let is_known = |sent: &str| {
                let text = format!("\"{sent}\": 1{padding}");
                let mut cursor = Cursor::of(&text);
                let found = known.reader().read(&mut cursor).unwrap();
                assert_eq!(cursor.raw(), "1");
                found.is_ok()
            };
            // The first reading makes it the guess.
            assert!(is_known(&name) && is_known(&name));
            assert!(!is_known(&format!("{name}k")));
            for changed in 0..length {
                assert!(!is_known(&format!("{}x{}", &name[..changed], &name[changed + 1..])));
            }
        }
    }
}
