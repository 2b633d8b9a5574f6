//! The range of one key within a batch, which lets a MERGE skip most of the table.

use std::borrow::Cow;

use crate::rows::wire;
use crate::rules::cell::Cell;
use crate::rules::decimal::Decimal;
use crate::rules::table::Type;
use crate::rules::typing::decimal_digits;

/// With its quotes. Longer keys would only bloat the statement.
const MAX_LITERAL: usize = 256;

#[derive(Clone, Default)]
pub struct KeyBounds {
    /// Rows that have a value for the key.
    values: u64,
    least: Bound,
    greatest: Bound,
    /// Whether any value had no [`Rank`].
    unordered: bool,
    /// Whether any value was not above all those before it.
    may_repeat: bool,
}

/// Orders the cells of one column as BigQuery does.
enum Rank<'a> {
    Number(i128),
    Text(Cow<'a, str>),
}

/// Keys often rise with each row, so a bound reuses its buffer. The fields are in the order in which they rank.
#[derive(Clone, Default, PartialEq, PartialOrd)]
struct Bound {
    number: i128,
    /// Empty for an integer, which is printed only when it is asked for.
    text: Vec<u8>,
    is_integer: bool,
}

impl KeyBounds {
    pub fn values(&self) -> u64 {
        self.values
    }

    /// None is a value of a type that has no bounds.
    pub fn include(&mut self, cell: Option<&Cell>) {
        self.values += 1;
        let Some((cell, rank)) = cell.zip(cell.and_then(Rank::of)) else {
            self.unordered = true;
            return;
        };
        if self.values == 1 || self.least.compare(&rank).is_gt() {
            self.least.set(cell, &rank);
        }
        if self.values == 1 || self.greatest.compare(&rank).is_lt() {
            self.greatest.set(cell, &rank);
        } else {
            self.may_repeat = true;
        }
    }

    /// Takes in the keys of another batch of the table, column by column.
    pub fn join_all(all: &mut Vec<Self>, others: Vec<Self>) {
        all.resize(all.len().max(others.len()), Self::default());
        for (own, other) in all.iter_mut().zip(others) {
            own.join(other);
        }
    }

    fn join(&mut self, other: Self) {
        self.may_repeat |= other.may_repeat || (self.values > 0 && other.values > 0 && other.least <= self.greatest);
        if other.values > 0 && (self.values == 0 || other.least < self.least) {
            self.least = other.least;
        }
        if other.values > 0 && (self.values == 0 || other.greatest > self.greatest) {
            self.greatest = other.greatest;
        }
        self.values += other.values;
        self.unordered |= other.unordered;
    }

    /// Whether the values rose from row to row, which shows that no two are equal.
    pub fn are_distinct(&self) -> bool {
        !self.unordered && !self.may_repeat
    }

    pub fn forget_range(&mut self) {
        self.unordered = true;
    }

    /// The least and the greatest value, as text that a CAST reads.
    pub fn range(&self) -> Option<(String, String)> {
        if self.values == 0 || self.unordered {
            return None;
        }
        self.least.to_text().zip(self.greatest.to_text())
    }
}

impl<'a> Rank<'a> {
    fn of(cell: &'a Cell) -> Option<Self> {
        match cell {
            Cell::Integer(integer) => Some(Self::Number((*integer).into())),
            Cell::Numeric(digits) => {
                let (_, places) = decimal_digits(Type::Numeric);
                Decimal::parse(digits)?.scaled(places).map(Self::Number)
            }
            Cell::Timestamp(moment) | Cell::DateTime(moment) | Cell::Date(moment) => {
                Some(Self::Number(moment.epoch_micros().into()))
            }
            Cell::TextLiteral(literal) if literal.len() > MAX_LITERAL => None,
            Cell::Text(text) if text.len() + 2 > MAX_LITERAL => None,
            _ => cell.text().map(Self::Text),
        }
    }
}

impl Bound {
    fn compare(&self, rank: &Rank) -> std::cmp::Ordering {
        match rank {
            Rank::Number(number) => self.number.cmp(number),
            Rank::Text(text) => self.text.as_slice().cmp(text.as_bytes()),
        }
    }

    fn to_text(&self) -> Option<String> {
        if self.is_integer { Some(self.number.to_string()) } else { String::from_utf8(self.text.clone()).ok() }
    }

    fn set(&mut self, cell: &Cell, rank: &Rank) {
        self.text.clear();
        self.is_integer = matches!(cell, Cell::Integer(_));
        match rank {
            Rank::Number(number) => self.number = *number,
            Rank::Text(text) => self.text.extend_from_slice(text.as_bytes()),
        }
        match cell {
            Cell::Numeric(digits) => self.text.extend_from_slice(digits),
            Cell::Timestamp(moment) | Cell::DateTime(moment) => wire::write_datetime(*moment, &mut self.text),
            Cell::Date(moment) => wire::write_date(*moment, &mut self.text),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::KeyBounds;
    use crate::rules::cell::Cell;
    use crate::rules::time::Moment;

    fn range<const N: usize>(cells: [Cell; N]) -> Option<String> {
        let mut bounds = KeyBounds::default();
        for cell in &cells {
            bounds.include(Some(cell));
        }
        bounds.range().map(|(least, greatest)| format!("{least} to {greatest}"))
    }

    #[test]
    fn keys_are_ordered_by_value_and_not_by_spelling() {
        assert_eq!(range([9, -10, 10, -9].map(Cell::Integer)).unwrap(), "-10 to 10");
        let numeric = |digits: &'static str| Cell::Numeric(digits.as_bytes().into());
        assert_eq!(range(["9.5", "10", "-0.25", "-0.3"].map(numeric)).unwrap(), "-0.3 to 10");
        assert_eq!(range([Cell::TextLiteral(br#""\u007a""#), "m".into(), "a".into()]).unwrap(), "a to z");
        let timestamp = |micros| Cell::Timestamp(Moment::from_epoch_micros(micros).unwrap());
        assert_eq!(range([1, 0].map(timestamp)).unwrap(), "1970-01-01 00:00:00 to 1970-01-01 00:00:00.000001");
    }

    #[test]
    fn joined_bounds_cover_the_keys_of_every_batch() {
        let of = |keys: &[i64]| {
            let mut bounds = KeyBounds::default();
            keys.iter().for_each(|key| bounds.include(Some(&Cell::Integer(*key))));
            bounds
        };
        let mut joined = of(&[]);
        for keys in [&[9, 20][..], &[], &[10, 100], &[11]] {
            joined.join(of(keys));
        }
        assert_eq!((joined.range(), joined.values), (Some(("9".into(), "100".into())), 5));
        for (later, are_distinct) in [(&[3, 4][..], true), (&[2, 4], false), (&[3, 3], false), (&[], true)] {
            let mut joined = of(&[1, 2]);
            joined.join(of(later));
            assert_eq!(joined.are_distinct(), are_distinct, "{later:?}");
        }
        let mut unranked = KeyBounds::default();
        unranked.include(None);
        joined.join(unranked);
        assert_eq!(joined.range(), None);
    }

    #[test]
    fn one_key_without_a_rank_leaves_the_batch_without_bounds() {
        assert_eq!(range([]), None);
        assert_eq!(range([Cell::Float(1.5)]), None);
        assert_eq!(range(["a".into(), "b".repeat(255).as_str().into(), "c".into()]), None);
    }
}
