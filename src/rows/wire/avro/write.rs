//! Turns written rows into the data of one block.

use super::numbers::{write_bytes, write_decimal, write_long};
use super::schema::{AvroField, Schema};
use crate::json;
use crate::rows::wire::entry::{self, Entry, HEADER_BYTES, Tag};
use crate::rules::decimal;
use crate::rules::table::{Mode, Type};
use crate::rules::time::MICROS_PER_DAY;

/// Half of BigQuery's limit, which may count bytes before compression: <https://cloud.google.com/bigquery/quotas#load_jobs>
///
/// A block gets there through a huge row, or through rows that are nearly all NULL, which NDJSON stores better.
const MAX_BLOCK_BYTES: usize = 8_000_000;
/// The first branch of a union, and the end of an array.
const NOTHING: u8 = 0;
const SECOND_BRANCH: u8 = 2;
/// Past the end of any RECORD.
const ABSENT: u32 = u32::MAX;

/// Appends the rows that a [`crate::rows::wire::RowWriter`] wrote, and returns their number.
///
/// None if they are too large for a block, or if any value has no place in the schema. Nothing is ever left out.
pub fn write_rows(rows: &[u8], schema: &Schema, out: &mut Vec<u8>) -> Option<u64> {
    let mut starts = Vec::new();
    let mut count = 0;
    for row in entry::entries(rows) {
        write_record(row.bytes, schema, &mut starts, out)?;
        count += 1;
    }
    Some(count)
}

/// `starts` is a stack on which each open RECORD notes, for each field, where in `members` its value is.
fn write_record(members: &[u8], schema: &Schema, starts: &mut Vec<u32>, out: &mut Vec<u8>) -> Option<()> {
    let first = starts.len();
    starts.resize(first + schema.fields.len(), ABSENT);
    let own = &mut starts[first..];
    let mut start = 0;
    for member in entry::entries(members) {
        let index = *schema.indices.get(usize::from(member.position))?;
        if std::mem::replace(own.get_mut(usize::from(index))?, start) != ABSENT {
            return None;
        }
        start += (HEADER_BYTES + member.bytes.len()) as u32;
    }
    for (index, field) in schema.fields.iter().enumerate() {
        let Some(rest) = members.get(starts[first + index] as usize..) else {
            (field.mode != Mode::Required).then(|| out.push(NOTHING))?;
            continue;
        };
        match field.mode {
            Mode::Repeated => write_array(entry::entries(rest).next()?, field, starts, out)?,
            Mode::Nullable | Mode::Required => {
                if field.mode == Mode::Nullable {
                    out.push(SECOND_BRANCH);
                }
                write_first_value(rest, field, starts, out)?;
            }
        }
    }
    starts.truncate(first);
    (out.len() <= MAX_BLOCK_BYTES).then_some(())
}

fn write_array(array: Entry, field: &AvroField, starts: &mut Vec<u32>, out: &mut Vec<u8>) -> Option<()> {
    if array.tag != Tag::Array {
        return None;
    }
    if !array.bytes.is_empty() {
        write_long(entry::entries(array.bytes).count() as i64, out);
    }
    let mut rest = array.bytes;
    for element in entry::entries(array.bytes) {
        write_first_value(rest, field, starts, out)?;
        rest = &rest[HEADER_BYTES + element.bytes.len()..];
    }
    out.push(NOTHING);
    Some(())
}

#[inline(always)]
fn write_first_value(entries: &[u8], field: &AvroField, starts: &mut Vec<u32>, out: &mut Vec<u8>) -> Option<()> {
    let value = entry::entries(entries).next()?;
    match (value.tag, field.kind) {
        (Tag::TextLiteral, Type::String) => write_literal(value.bytes, out)?,
        (Tag::Text, Type::String) | (Tag::Json, Type::Json) => {
            write_long(value.bytes.len() as i64, out);
            json::append_first(value.bytes.len(), &entries[HEADER_BYTES..], out);
        }
        (Tag::Integer, Type::Integer)
        | (Tag::Timestamp, Type::Timestamp)
        | (Tag::DateTime, Type::DateTime)
        | (Tag::Time, Type::Time) => write_long(value.number(), out),
        (Tag::Date, Type::Date) => write_long(value.number().div_euclid(MICROS_PER_DAY), out),
        (Tag::False | Tag::True, Type::Boolean) => out.push(u8::from(value.tag == Tag::True)),
        (Tag::Float, Type::Float) => out.extend_from_slice(&value.number().to_le_bytes()),
        (Tag::FloatLiteral, Type::Float) => out.extend_from_slice(&decimal::parse_double(value.bytes)?.to_le_bytes()),
        (Tag::Decimal, Type::Numeric | Type::BigNumeric) => write_decimal(value.bytes, field.kind, out)?,
        (Tag::Record, Type::Record) => write_record(value.bytes, field.fields.as_ref()?, starts, out)?,
        // The column was widened after these were written.
        (Tag::Integer, Type::Float) => out.extend_from_slice(&(value.number() as f64).to_le_bytes()),
        (Tag::Integer, Type::Numeric | Type::BigNumeric) => {
            write_decimal(itoa::Buffer::new().format(value.number()).as_bytes(), field.kind, out)?;
        }
        _ => return None,
    }
    Some(())
}

fn write_literal(literal: &[u8], out: &mut Vec<u8>) -> Option<()> {
    write_bytes(json::unquote(simdutf8::basic::from_utf8(literal).ok()?).as_bytes(), out);
    Some(())
}
