//! Turns the data of a block back into written rows, so that they can be sent under another schema or as NDJSON.

use super::numbers::{read_bytes, read_decimal, read_long};
use super::schema::{AvroField, Schema};
use crate::rows::wire::entry::{self, Tag};
use crate::rules::table::{Mode, Type};
use crate::rules::time::MICROS_PER_DAY;

/// Appends the rows of a block that [`super::write_rows`] made with this schema. None if the block is damaged.
pub fn read_rows(mut block: &[u8], count: u64, schema: &Schema, out: &mut Vec<u8>) -> Option<()> {
    for _ in 0..count {
        read_record(&mut block, schema, 0, out)?;
    }
    block.is_empty().then_some(())
}

fn read_record(input: &mut &[u8], schema: &Schema, position: u16, out: &mut Vec<u8>) -> Option<()> {
    let start = entry::open(Tag::Record, position, out);
    for field in &schema.fields {
        // The branch of a union, or the length of an array.
        let values = if field.mode == Mode::Required { 1 } else { read_long(input)? };
        match field.mode {
            _ if values == 0 => {}
            Mode::Repeated => read_array(input, values, field, out)?,
            Mode::Nullable | Mode::Required => read_value(input, field, out)?,
        }
    }
    entry::close(start, out);
    Some(())
}

fn read_array(input: &mut &[u8], length: i64, field: &AvroField, out: &mut Vec<u8>) -> Option<()> {
    let start = entry::open(Tag::Array, field.position?, out);
    for _ in 0..length {
        read_value(input, field, out)?;
    }
    entry::close(start, out);
    (read_long(input)? == 0).then_some(())
}

#[inline(always)]
fn read_value(input: &mut &[u8], field: &AvroField, out: &mut Vec<u8>) -> Option<()> {
    let position = field.position?;
    match field.kind {
        Type::String => entry::push(Tag::Text, position, read_bytes(input)?, out),
        Type::Json => entry::push(Tag::Json, position, read_bytes(input)?, out),
        Type::Integer => entry::push_number(Tag::Integer, position, read_long(input)?, out),
        Type::Timestamp => entry::push_number(Tag::Timestamp, position, read_long(input)?, out),
        Type::DateTime => entry::push_number(Tag::DateTime, position, read_long(input)?, out),
        Type::Time => entry::push_number(Tag::Time, position, read_long(input)?, out),
        Type::Date => entry::push_number(Tag::Date, position, read_long(input)?.checked_mul(MICROS_PER_DAY)?, out),
        Type::Float => entry::push(Tag::Float, position, input.split_off(..8)?, out),
        Type::Boolean => {
            let tag = if *input.split_off_first()? == 0 { Tag::False } else { Tag::True };
            entry::push(tag, position, b"", out);
        }
        Type::Numeric | Type::BigNumeric => {
            entry::push(Tag::Decimal, position, &read_decimal(read_bytes(input)?, field.kind)?, out);
        }
        Type::Record => read_record(input, field.fields.as_ref()?, position, out)?,
        Type::Other => return None,
    }
    Some(())
}
