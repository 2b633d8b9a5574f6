//! Rows as the loader keeps them in memory.
//!
//! A value is an entry: a header with its length, its column and its [`Tag`], and then its bytes. A row or a RECORD is
//! the entries of its values, in any order, and NULL has none. So a row stays valid when its table gains a column, or
//! a column gets another name or a wider type.

use std::borrow::Cow;

use jiff::SignedDuration;
use jiff::civil::Time;

use crate::json;
use crate::rules::cell::Cell;
use crate::rules::time::Moment;

pub const HEADER_BYTES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Tag {
    Record,
    Array,
    False,
    True,
    // These have eight bytes. Dates and times are microseconds.
    Integer,
    Float,
    Timestamp,
    DateTime,
    Date,
    Time,
    // These have the text of their cell.
    FloatLiteral,
    Decimal,
    Text,
    TextLiteral,
    Json,
}

/// By number. A power of two, so that a lookup needs no check.
const TAGS: [Tag; 16] = {
    use Tag::*;
    [
        Record,
        Array,
        False,
        True,
        Integer,
        Float,
        Timestamp,
        DateTime,
        Date,
        Time,
        FloatLiteral,
        Decimal,
        Text,
        TextLiteral,
        Json,
        Json,
    ]
};

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub tag: Tag,
    /// Its column's place among those of its table or RECORD.
    pub position: u16,
    pub bytes: &'a [u8],
}

#[inline(always)]
fn header(tag: Tag, position: u16, length: usize) -> [u8; HEADER_BYTES] {
    (length as u64 | u64::from(position) << 32 | (tag as u64) << 48).to_le_bytes()
}

#[inline(always)]
pub fn push(tag: Tag, position: u16, bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&header(tag, position, bytes.len()));
    out.extend_from_slice(bytes);
}

/// The same for the first `length` bytes of `source`.
#[inline(always)]
pub fn push_first(tag: Tag, position: u16, length: usize, source: &[u8], out: &mut Vec<u8>) {
    json::append_after(header(tag, position, length), length, source, out);
}

#[inline(always)]
pub fn push_number(tag: Tag, position: u16, number: i64, out: &mut Vec<u8>) {
    out.extend_from_slice([header(tag, position, 8), number.to_le_bytes()].as_flattened());
}

/// Begins an entry whose length is not known yet. Returns what [`close`] needs.
#[inline(always)]
pub fn open(tag: Tag, position: u16, out: &mut Vec<u8>) -> usize {
    out.extend_from_slice(&header(tag, position, 0));
    out.len()
}

/// Returns the entry's length.
#[inline(always)]
pub fn close(start: usize, out: &mut [u8]) -> usize {
    let length = out.len() - start;
    out[start - HEADER_BYTES..][..4].copy_from_slice(&(length as u32).to_le_bytes());
    length
}

/// The rows of a block, the values of a RECORD or the elements of an array.
#[inline(always)]
pub fn entries(mut bytes: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    std::iter::from_fn(move || {
        let (header, rest) = bytes.split_first_chunk()?;
        let header = u64::from_le_bytes(*header);
        let (own, rest) = rest.split_at(header as u32 as usize);
        bytes = rest;
        Some(Entry { tag: TAGS[(header >> 48) as usize % TAGS.len()], position: (header >> 32) as u16, bytes: own })
    })
}

/// Returns the length of the fewest first rows that have at least this many bytes, or else that of all.
#[inline]
pub fn end_of_row(rows: &[u8], at_least: usize) -> usize {
    if rows.len() <= at_least {
        return rows.len();
    }
    let mut end = 0;
    for row in entries(rows) {
        end += HEADER_BYTES + row.bytes.len();
        if end >= at_least {
            break;
        }
    }
    end
}

impl<'a> Entry<'a> {
    #[inline(always)]
    pub fn number(self) -> i64 {
        self.bytes.first_chunk().map_or(0, |bytes| i64::from_le_bytes(*bytes))
    }

    /// A cell that reads as the written one does. None for a RECORD or an array.
    #[inline]
    pub fn cell(self) -> Option<Cell<'a>> {
        let moment = || Moment::from_epoch_micros(self.number());
        Some(match self.tag {
            Tag::Record | Tag::Array => return None,
            Tag::False => Cell::Boolean(false),
            Tag::True => Cell::Boolean(true),
            Tag::Integer => Cell::Integer(self.number()),
            Tag::Float => Cell::Float(f64::from_bits(self.number() as u64)),
            Tag::Timestamp => Cell::Timestamp(moment()?),
            Tag::DateTime => Cell::DateTime(moment()?),
            Tag::Date => Cell::Date(moment()?),
            Tag::Time => Cell::Time(Time::midnight().wrapping_add(SignedDuration::from_micros(self.number()))),
            Tag::FloatLiteral => Cell::FloatLiteral(self.bytes),
            Tag::Decimal => Cell::Numeric(Cow::Borrowed(self.bytes)),
            Tag::Text => Cell::Text(Cow::Borrowed(simdutf8::basic::from_utf8(self.bytes).ok()?)),
            Tag::TextLiteral | Tag::Json => Cell::TextLiteral(self.bytes),
        })
    }
}
