//! Writes rows as newline-delimited JSON:
//! <https://cloud.google.com/bigquery/docs/loading-data-cloud-storage-json>
//!
//! Every value is followed by a comma, and the bracket that ends its container replaces the last one.

use super::entry::{self, Entry, Tag};
use super::times;
use crate::json::{self, Json, Kind, Tape};
use crate::plan::RowSchema;
use crate::rules::cell::Cell;
use crate::rules::limits::SAFE_INTEGER;
use crate::rules::stored_json;

/// No row has this byte anywhere else.
pub const ROW_END: u8 = b'\n';

/// One row of plain cells, as the loader's own tables have.
pub fn plain_row<'a>(cells: impl IntoIterator<Item = (&'a str, Cell<'a>)>) -> Vec<u8> {
    let mut row = vec![b'{'];
    for (name, cell) in cells {
        json::write_string(name, &mut row);
        row.push(b':');
        write_cell(&cell, &mut row);
        row.push(b',');
    }
    json::close_with(b'}', &mut row);
    row.push(ROW_END);
    row
}

/// Appends the rows that a [`super::RowWriter`] wrote. None if one of them does not match the schema.
pub fn write_rows(rows: &[u8], schema: &RowSchema, out: &mut Vec<u8>) -> Option<()> {
    for row in entry::entries(rows) {
        write_value(row, schema, out)?;
        out.push(ROW_END);
    }
    Some(())
}

/// Turns the text that [`write_rows`] made with this schema back into entries. Each value stays the literal that it was.
pub fn read_rows(text: &[u8], schema: &RowSchema, out: &mut Vec<u8>) -> Option<()> {
    let mut tape = Tape::for_rows();
    for row in text.split(|byte| *byte == ROW_END).filter(|row| !row.is_empty()) {
        read_value(tape.parse(row).ok()?, 0, schema, out)?;
    }
    Some(())
}

fn read_value(value: Json, position: u16, fields: &RowSchema, out: &mut Vec<u8>) -> Option<()> {
    match value.kind() {
        // An object in a column without fields is JSON.
        Kind::Object if !fields.0.is_empty() => {
            let start = entry::open(Tag::Record, position, out);
            let mut guess = 0;
            for member in value.children() {
                let own = fields.position(&member.key(), guess)?;
                read_value(member, own as u16, &fields.0[own].fields, out)?;
                guess = own + 1;
            }
            entry::close(start, out);
        }
        Kind::Array => {
            let start = entry::open(Tag::Array, position, out);
            value.children().try_for_each(|element| read_value(element, position, fields, out))?;
            entry::close(start, out);
        }
        _ => entry::push(Tag::Json, position, value.raw(), out),
    }
    Some(())
}

/// `fields` are those of the value's column.
fn write_value(value: Entry, fields: &RowSchema, out: &mut Vec<u8>) -> Option<()> {
    match value.tag {
        Tag::Record => {
            out.push(b'{');
            for member in entry::entries(value.bytes) {
                let column = fields.0.get(usize::from(member.position))?;
                column.json_key.write(out);
                write_member(member, &column.fields, out)?;
            }
            json::close_with(b'}', out);
        }
        _ => {
            out.push(b'[');
            for element in entry::entries(value.bytes) {
                write_member(element, fields, out)?;
            }
            json::close_with(b']', out);
        }
    }
    Some(())
}

#[inline(always)]
fn write_member(value: Entry, fields: &RowSchema, out: &mut Vec<u8>) -> Option<()> {
    match value.tag {
        Tag::Record | Tag::Array => write_value(value, fields, out)?,
        _ => write_cell(&value.cell()?, out),
    }
    out.push(b',');
    Some(())
}

#[inline(always)]
pub(super) fn write_cell(cell: &Cell, out: &mut Vec<u8>) {
    match cell {
        Cell::Boolean(true) => out.extend_from_slice(b"true"),
        Cell::Boolean(false) => out.extend_from_slice(b"false"),
        Cell::Integer(integer) => write_integer(*integer, out),
        Cell::Float(float) | Cell::ShortestFloat(float, _) => write_float(*float, out),
        Cell::FloatLiteral(literal) | Cell::TextLiteral(literal) => out.extend_from_slice(literal),
        Cell::Numeric(digits) | Cell::BigNumeric(digits) => json::write_quoted(digits, out),
        Cell::Text(text) => json::write_string(text, out),
        Cell::Uuid(id) => write_uuid(*id, out),
        Cell::Timestamp(moment) => quoted(out, |out| {
            times::write_datetime(*moment, out);
            out.push(b'Z');
        }),
        Cell::DateTime(moment) => quoted(out, |out| times::write_datetime(*moment, out)),
        Cell::Date(moment) => quoted(out, |out| times::write_date(*moment, out)),
        Cell::Time(time) => quoted(out, |out| times::write_time(*time, out)),
        Cell::Json(value) => stored_json::write(*value, out),
    }
}

#[inline(always)]
pub(super) fn integer_size(integer: i64) -> usize {
    let size = integer.unsigned_abs();
    let quotes = if size < SAFE_INTEGER { 0 } else { 2 };
    (size | 1).ilog10() as usize + 1 + usize::from(integer < 0) + quotes
}

/// BigQuery reads a bare number through a double, so wide integers travel as strings.
#[inline]
fn write_integer(integer: i64, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(integer).as_bytes();
    if integer.unsigned_abs() < SAFE_INTEGER {
        out.extend_from_slice(digits);
    } else {
        json::write_quoted(digits, out);
    }
}

/// JSON has no number for NaN or an infinity, so they travel as strings.
fn write_float(float: f64, out: &mut Vec<u8>) {
    match float {
        f64::INFINITY => json::write_quoted(b"Infinity", out),
        f64::NEG_INFINITY => json::write_quoted(b"-Infinity", out),
        _ if float.is_nan() => json::write_quoted(b"NaN", out),
        _ => out.extend_from_slice(zmij::Buffer::new().format_finite(float).as_bytes()),
    }
}

fn write_uuid(id: uuid::Uuid, out: &mut Vec<u8>) {
    let mut buffer = uuid::Uuid::encode_buffer();
    json::write_quoted(id.hyphenated().encode_lower(&mut buffer).as_bytes(), out);
}

#[inline]
fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}
