//! A list of a plan, which snapshots share until it changes.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

#[derive(Clone)]
pub struct SharedList<T>(Arc<Vec<T>>);

impl<T> Default for SharedList<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Clone> SharedList<T> {
    pub fn reserve(&mut self, more: usize) {
        Arc::make_mut(&mut self.0).reserve_exact(more);
    }

    /// Returns the item's position. The list grows by an eighth, since a run keeps thousands of them to its end.
    pub fn push(&mut self, item: T) -> usize {
        let items = Arc::make_mut(&mut self.0);
        if items.len() == items.capacity() {
            items.reserve_exact(items.len() / 8 + 4);
        }
        items.push(item);
        items.len() - 1
    }

    pub fn split_off(&mut self, length: usize) -> Vec<T> {
        Arc::make_mut(&mut self.0).split_off(length)
    }
}

impl<T> Deref for SharedList<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Clone> DerefMut for SharedList<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        Arc::make_mut(&mut self.0).as_mut_slice()
    }
}
