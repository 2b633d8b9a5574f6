//! Writes rows as [`entry`] describes, and counts the bytes that they take as NDJSON.
//!
//! Limits and batches go by that count, so that neither depends on the format.

use std::ops::Range;

use jiff::civil::Time;
use uuid::Uuid;

use super::entry::{self, Tag};
use super::ndjson;
use crate::json::{self, Json};
use crate::plan::ColumnKey;
use crate::rules::cell::Cell;
use crate::rules::stored_json;

/// The rows of one table. In a row or a RECORD, each value comes after its [`Self::column`], and NULL is left out.
#[derive(Default)]
pub struct RowWriter {
    bytes: Vec<u8>,
    text_size: usize,
    /// Of the next value.
    position: u16,
    nulls_non_finite: bool,
}

/// A place to [`RowWriter::rewind`] to.
#[derive(Clone, Copy)]
pub struct Mark {
    bytes: usize,
    text_size: usize,
}

/// A row, a RECORD or an array that waits for its [`RowWriter::end`].
#[must_use]
pub struct Begun(usize);

impl RowWriter {
    /// Decides whether NaN and the infinities inside a JSON cell are kept as strings, or become null.
    #[inline]
    pub fn keep_non_finite(&mut self, keeps: bool) {
        self.nulls_non_finite = !keeps;
    }

    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// Holds one cell, for [`Self::copy_cell`].
    pub fn with_cell(cell: &Cell) -> Self {
        let mut writer = Self::default();
        writer.cell(cell);
        writer
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// As NDJSON.
    #[inline]
    pub fn size(&self) -> usize {
        self.text_size
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark { bytes: self.bytes.len(), text_size: self.text_size }
    }

    #[inline]
    pub fn rewind(&mut self, mark: Mark) {
        self.bytes.truncate(mark.bytes);
        self.text_size = mark.text_size;
    }

    /// Where the bytes are that were written after the mark, and their size as NDJSON.
    #[inline]
    pub fn since(&self, mark: Mark) -> (Range<usize>, usize) {
        (mark.bytes..self.bytes.len(), self.text_size - mark.text_size)
    }

    /// A row is a RECORD too.
    #[inline]
    pub fn begin_record(&mut self) -> Begun {
        self.begin(Tag::Record)
    }

    #[inline]
    pub fn begin_array(&mut self) -> Begun {
        self.begin(Tag::Array)
    }

    #[inline]
    fn begin(&mut self, tag: Tag) -> Begun {
        self.text_size += 1;
        Begun(entry::open(tag, self.position, &mut self.bytes))
    }

    #[inline]
    pub fn end(&mut self, begun: Begun) {
        let length = entry::close(begun.0, &mut self.bytes);
        // The closing bracket takes the place of the last comma, if there is one.
        self.text_size += 1 + usize::from(length == 0);
    }

    #[inline(always)]
    pub fn column(&mut self, key: &ColumnKey) {
        self.position = key.position;
        self.text_size += usize::from(key.text_size);
    }

    #[inline(always)]
    pub fn cell(&mut self, cell: &Cell) {
        let size = match cell {
            Cell::Boolean(is_true) => {
                self.boolean(*is_true);
                if *is_true { "true".len() } else { "false".len() }
            }
            Cell::Integer(integer) => {
                self.number(Tag::Integer, *integer);
                ndjson::integer_size(*integer)
            }
            Cell::Timestamp(moment) => self.time(Tag::Timestamp, moment.epoch_micros(), "0000-00-00 00:00:00Z"),
            Cell::ShortestFloat(float, size) => {
                self.number(Tag::Float, float.to_bits() as i64);
                *size
            }
            Cell::FloatLiteral(literal) => self.text(Tag::FloatLiteral, literal),
            Cell::TextLiteral(literal) => self.text(Tag::TextLiteral, literal),
            Cell::Numeric(digits) | Cell::BigNumeric(digits) => self.text(Tag::Decimal, digits) + 2,
            _ => self.rarer_cell(cell),
        };
        self.text_size += size + ",".len();
    }

    pub fn copy_cell(&mut self, held: &Self) {
        for cell in entry::entries(&held.bytes) {
            entry::push(cell.tag, self.position, cell.bytes, &mut self.bytes);
        }
        self.text_size += held.text_size;
    }

    pub fn array<'a>(&mut self, cells: impl Iterator<Item = Cell<'a>>) {
        let begun = self.begin_array();
        cells.for_each(|cell| self.cell(&cell));
        self.end(begun);
    }

    /// A STRING's cell, from a JSON string that has no escapes.
    #[inline(always)]
    pub fn plain_text(&mut self, string: Json) {
        let length = string.span().len() - 2;
        self.first_bytes(Tag::Text, length, &string.with_following_text()[1..]);
        self.text_size += length + "\"\",".len();
    }

    /// Returns its size.
    #[inline(never)]
    fn rarer_cell(&mut self, cell: &Cell) -> usize {
        match cell {
            Cell::Json(value) => {
                let start = entry::open(Tag::Json, self.position, &mut self.bytes);
                stored_json::write_with(*value, self.nulls_non_finite, &mut self.bytes);
                return entry::close(start, &mut self.bytes);
            }
            Cell::Float(float) => self.number(Tag::Float, float.to_bits() as i64),
            Cell::DateTime(moment) => return self.time(Tag::DateTime, moment.epoch_micros(), "0000-00-00 00:00:00"),
            Cell::Date(moment) => {
                self.number(Tag::Date, moment.epoch_micros());
                return "\"0000-00-00\"".len();
            }
            Cell::Time(time) => {
                return self.time(Tag::Time, time.duration_since(Time::midnight()).as_micros() as i64, "00:00:00");
            }
            Cell::Uuid(id) => {
                return self.text(Tag::Text, id.hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes()) + 2;
            }
            Cell::Text(text) if json::needs_no_escapes(text.as_bytes()) => {
                return self.text(Tag::Text, text.as_bytes()) + 2;
            }
            _ => drop(self.text(Tag::Text, cell.text().unwrap_or_default().as_bytes())),
        }
        // Writing it is the one sure way to learn the size.
        let end = self.bytes.len();
        ndjson::write_cell(cell, &mut self.bytes);
        let size = self.bytes.len() - end;
        self.bytes.truncate(end);
        size
    }

    // The methods that copy bytes are never inlined. In the encoder's loop, each small copy would become a call.
    #[inline(never)]
    fn first_bytes(&mut self, tag: Tag, length: usize, source: &[u8]) {
        entry::push_first(tag, self.position, length, source, &mut self.bytes);
    }

    #[inline(never)]
    fn boolean(&mut self, is_true: bool) {
        entry::push(if is_true { Tag::True } else { Tag::False }, self.position, b"", &mut self.bytes);
    }

    #[inline(never)]
    fn number(&mut self, tag: Tag, number: i64) {
        entry::push_number(tag, self.position, number, &mut self.bytes);
    }

    /// Returns its size, which is that of `form` in quotes, with any fraction of a second.
    #[inline(always)]
    fn time(&mut self, tag: Tag, micros: i64, form: &str) -> usize {
        self.number(tag, micros);
        let fraction = if micros % 1_000_000 == 0 { "" } else { ".000000" };
        form.len() + fraction.len() + 2
    }

    /// Returns its length.
    #[inline(never)]
    fn text(&mut self, tag: Tag, text: &[u8]) -> usize {
        entry::push(tag, self.position, text, &mut self.bytes);
        text.len()
    }
}
