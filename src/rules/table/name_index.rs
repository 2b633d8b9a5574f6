//! Finds columns by name, in any letter case, among as many as 10,000.

use compact_str::CompactString;
use foldhash::HashMap;

/// So many searches cost about as much as hashing every name.
const MAX_SEARCHES: usize = 16;

/// Two lists of a table's columns mostly have one order, so names are hashed only if the next column is often not the one.
pub struct NameIndex<'a, T, F> {
    columns: &'a [T],
    name_of: F,
    next: usize,
    searches: usize,
    positions: Option<HashMap<CompactString, usize>>,
}

impl<'a, T, F: Fn(&T) -> &str> NameIndex<'a, T, F> {
    pub fn new(columns: &'a [T], name_of: F) -> Self {
        Self { columns, name_of, next: 0, searches: 0, positions: None }
    }

    #[inline(always)]
    pub fn position(&mut self, name: &str) -> Option<usize> {
        let is_next = self.columns.get(self.next).is_some_and(|next| (self.name_of)(next) == name);
        let position = if is_next { self.next } else { self.search(name)? };
        self.next = position + 1;
        Some(position)
    }

    #[inline]
    fn search(&mut self, name: &str) -> Option<usize> {
        let mut names = self.columns.iter().map(&self.name_of);
        self.searches += 1;
        if self.searches <= MAX_SEARCHES || self.columns.is_empty() {
            // Only names outside ASCII, which few columns have, need the slow comparison.
            let in_other_case = |own: &str| !own.is_ascii() && lower_case(own) == lower_case(name);
            return names
                .clone()
                .position(|own| own.eq_ignore_ascii_case(name))
                .or_else(|| names.position(in_other_case));
        }
        self.positions.get_or_insert_with(|| names.map(lower_case).zip(0..).collect()).get(&lower_case(name)).copied()
    }
}

/// What `str::to_lowercase` gives, without an allocation for the usual name.
pub(super) fn lower_case(name: &str) -> CompactString {
    let mut lower = if name.is_ascii() { CompactString::new(name) } else { name.to_lowercase().into() };
    lower.make_ascii_lowercase();
    lower
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_in_any_order_and_letter_case_before_and_after_the_names_are_hashed() {
        let mut index = NameIndex::new(&["id", "Name", "É", "abcdefghijklmnopΣ"], |name| name);
        for _ in 0..MAX_SEARCHES {
            let found = ["id", "é", "none", "name", "É", "ID", "abcdefghijklmnopς"].map(|name| index.position(name));
            assert_eq!(found, [Some(0), Some(2), None, Some(1), Some(2), Some(0), Some(3)]);
        }
    }
}
