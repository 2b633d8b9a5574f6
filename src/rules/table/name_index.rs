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
        if self.columns.is_empty() || (self.searches <= MAX_SEARCHES && name.is_ascii()) {
            return names.position(|own| own.eq_ignore_ascii_case(name));
        }
        let lower = CompactString::from_str_to_lowercase;
        self.positions.get_or_insert_with(|| names.map(lower).zip(0..).collect()).get(&lower(name)).copied()
    }
}
