//! Arrow arrays as JSON, spelt as a tap would in a RECORD.
//!
//! The writer of `arrow-json` would give other values: null for NaN, hex for bytes, and errors for unions and for maps
//! whose keys are not text. It also cannot stop within a row, and a few bytes of a file can stand for a row of any size.

use std::io::Write;
use std::ops::Range;
use std::slice;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::{ArrowPrimitiveType, Float16Type, Int16Type, Int32Type, Int64Type, RunEndIndexType};
use arrow_array::{Array, ArrayRef, OffsetSizeTrait, RecordBatch, UnionArray};
use arrow_buffer::{ArrowNativeType, IntervalDayTime, IntervalMonthDayNano, NullBuffer, ScalarBuffer, i256};
use arrow_schema::{DataType, Field, FieldRef, IntervalUnit, TimeUnit, UnionFields};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use jiff::fmt::temporal::DateTimePrinter;
use num_bigint::BigInt;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit as ParquetUnit, Type as Physical};
use parquet::schema::types::ColumnDescriptor;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::lines::MAX_STEP_BYTES;
use super::{TOO_LARGE, damaged};
use crate::json::{self, KeyBytes, close_with};
use crate::rules::limits::LINE_BYTES;

const SECOND: i128 = 1_000_000_000;
const MILLISECOND: i128 = 1_000_000;
const MICROSECOND: i128 = 1_000;
const DAY: i128 = 86_400 * SECOND;

/// What a column's integers or bytes stand for, by its Arrow type or its Parquet annotation. A unit is in nanoseconds.
#[derive(Clone, Copy)]
pub enum Meaning {
    Plain,
    Boolean,
    Unsigned,
    Decimal {
        scale: i32,
    },
    /// A number in text.
    Numeric,
    Date {
        unit: i128,
    },
    Time {
        unit: i128,
    },
    Timestamp {
        unit: i128,
        utc: bool,
    },
    /// Parquet's INT96.
    SparkTimestamp,
    Duration {
        unit: i128,
    },
    Text,
    Json,
    Uuid,
    Half,
}

impl Meaning {
    /// `kind` is the field's type, or that of its values if it has a dictionary or runs.
    fn in_arrow(field: &Field, kind: &DataType) -> Self {
        use DataType::{Decimal32, Decimal64, Decimal128, Decimal256, LargeUtf8, Utf8, Utf8View};
        let nanoseconds = |unit: &TimeUnit| match unit {
            TimeUnit::Second => SECOND,
            TimeUnit::Millisecond => MILLISECOND,
            TimeUnit::Microsecond => MICROSECOND,
            TimeUnit::Nanosecond => 1,
        };
        // <https://arrow.apache.org/docs/format/CanonicalExtensions.html>
        match (kind, field.extension_type_name()) {
            (Utf8 | LargeUtf8 | Utf8View, Some("arrow.json")) => Self::Json,
            (Utf8 | LargeUtf8 | Utf8View, _) if is_postgres_numeric(field) => Self::Numeric,
            (Utf8 | LargeUtf8 | Utf8View, _) => Self::Text,
            (DataType::FixedSizeBinary(16), Some("arrow.uuid")) => Self::Uuid,
            (DataType::Int8, Some("arrow.bool8")) => Self::Boolean,
            (Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale), _) => {
                Self::Decimal { scale: (*scale).into() }
            }
            (DataType::Date32, _) => Self::Date { unit: DAY },
            (DataType::Date64, _) => Self::Date { unit: MILLISECOND },
            (DataType::Time32(unit) | DataType::Time64(unit), _) => Self::Time { unit: nanoseconds(unit) },
            (DataType::Duration(unit), _) => Self::Duration { unit: nanoseconds(unit) },
            // With any zone, the count starts at 1970 in UTC.
            (DataType::Timestamp(unit, zone), _) => {
                Self::Timestamp { unit: nanoseconds(unit), utc: zone.as_ref().is_some_and(|zone| !zone.is_empty()) }
            }
            _ => Self::Plain,
        }
    }

    pub fn in_parquet(column: &ColumnDescriptor) -> Self {
        use ConvertedType as Older;
        let nanoseconds = |unit: &ParquetUnit| match unit {
            ParquetUnit::MILLIS => MILLISECOND,
            ParquetUnit::MICROS => MICROSECOND,
            ParquetUnit::NANOS => 1,
        };
        match (column.logical_type_ref(), column.converted_type()) {
            _ if column.physical_type() == Physical::INT96 => Self::SparkTimestamp,
            (Some(LogicalType::Timestamp(kind)), _) => {
                Self::Timestamp { unit: nanoseconds(&kind.unit), utc: kind.is_adjusted_to_u_t_c }
            }
            (Some(LogicalType::Time(kind)), _) => Self::Time { unit: nanoseconds(&kind.unit) },
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (Some(LogicalType::Float16), _) => Self::Half,
            (_, Older::TIMESTAMP_MILLIS) => Self::Timestamp { unit: MILLISECOND, utc: true },
            (_, Older::TIMESTAMP_MICROS) => Self::Timestamp { unit: MICROSECOND, utc: true },
            (_, Older::TIME_MILLIS) => Self::Time { unit: MILLISECOND },
            (_, Older::TIME_MICROS) => Self::Time { unit: MICROSECOND },
            (_, Older::UINT_8 | Older::UINT_16 | Older::UINT_32 | Older::UINT_64) => Self::Unsigned,
            (_, Older::DECIMAL) => Self::Decimal { scale: column.type_scale().max(0) },
            (_, Older::DATE) => Self::Date { unit: DAY },
            (_, Older::UTF8 | Older::ENUM) => Self::Text,
            (_, Older::JSON) => Self::Json,
            _ => Self::Plain,
        }
    }
}

/// ADBC sends these as text, since they have no fixed scale. Its older releases have only their own key.
fn is_postgres_numeric(field: &Field) -> bool {
    let opaque = field.extension_type_metadata().filter(|_| field.extension_type_name() == Some("arrow.opaque"));
    let described = opaque.and_then(|json| serde_json::from_str::<Value>(json).ok()).unwrap_or_default();
    let older = field.metadata().get("ADBC:postgresql:typname");
    described["type_name"] == "numeric" || older.is_some_and(|name| name == "numeric")
}

/// `meanings` are those of the leaves in order, or none if their Arrow types say all.
pub fn record(groups: &[RecordBatch], meanings: &[Meaning]) -> Result<ValueWriter> {
    let columns = groups.iter().flat_map(|group| group.schema_ref().fields().iter().zip(group.columns()));
    Builder { meanings: meanings.iter() }.object(columns.collect())
}

struct Builder<'a> {
    meanings: slice::Iter<'a, Meaning>,
}

impl Builder<'_> {
    fn nullable(&mut self, field: &Field, array: &ArrayRef) -> Result<ValueWriter> {
        let present = self.present(field, array)?;
        let Some(nulls) = nulls_of(array) else { return Ok(present) };
        Ok(Box::new(move |index, out| {
            if nulls.is_valid(index) {
                return present(index, out);
            }
            out.extend_from_slice(b"null");
            Ok(())
        }))
    }

    fn present(&mut self, field: &Field, array: &ArrayRef) -> Result<ValueWriter> {
        match array.data_type() {
            DataType::Struct(fields) => self.object(fields.iter().zip(array.as_struct().columns()).collect()),
            DataType::List(element) => self.list::<i32>(element, array),
            DataType::LargeList(element) => self.list::<i64>(element, array),
            DataType::ListView(element) => self.list_view::<i32>(element, array),
            DataType::LargeListView(element) => self.list_view::<i64>(element, array),
            DataType::FixedSizeList(element, size) => {
                let size = usize::try_from(*size).map_err(damaged)?;
                let element = self.nullable(element, array.as_fixed_size_list().values())?;
                Ok(sequence(*b"[]", element, move |index| index * size..(index + 1) * size))
            }
            DataType::Map(..) => self.map(array),
            DataType::Union(fields, _) => self.union(fields, array.as_union().clone()),
            DataType::Dictionary(..) => self.dictionary(field, array),
            DataType::RunEndEncoded(ends, values) => match ends.data_type() {
                DataType::Int16 => self.runs::<Int16Type>(values, array),
                DataType::Int32 => self.runs::<Int32Type>(values, array),
                _ => self.runs::<Int64Type>(values, array),
            },
            kind => {
                let meaning = self.meanings.next().copied().unwrap_or_else(|| Meaning::in_arrow(field, kind));
                scalar_writer(array, meaning)
            }
        }
    }

    fn object(&mut self, columns: Vec<(&FieldRef, &ArrayRef)>) -> Result<ValueWriter> {
        let mut members = Vec::new();
        for (field, array) in columns {
            let key = KeyBytes::before_value(field.name());
            let as_null = KeyBytes::new(&[key.bytes(), b"null,"].concat());
            members.push(Member { key, as_null, nulls: nulls_of(array), present: self.present(field, array)? });
        }
        Ok(Box::new(move |index, out| {
            out.push(b'{');
            for member in &members {
                if member.nulls.as_ref().is_some_and(|nulls| nulls.is_null(index)) {
                    member.as_null.write(out);
                } else {
                    member.key.write(out);
                    (member.present)(index, out)?;
                    out.push(b',');
                }
                ensure!(out.len() <= MAX_STEP_BYTES, TOO_LARGE);
            }
            close_with(b'}', out);
            Ok(())
        }))
    }

    fn list<O: OffsetSizeTrait>(&mut self, element: &Field, array: &ArrayRef) -> Result<ValueWriter> {
        let list = array.as_list::<O>();
        let offsets = list.offsets().clone();
        let element = self.nullable(element, list.values())?;
        Ok(sequence(*b"[]", element, move |index| offsets[index].as_usize()..offsets[index + 1].as_usize()))
    }

    fn list_view<O: OffsetSizeTrait>(&mut self, element: &Field, array: &ArrayRef) -> Result<ValueWriter> {
        let list = array.as_list_view::<O>().clone();
        let element = self.nullable(element, list.values())?;
        Ok(sequence(*b"[]", element, move |index| {
            let first = list.value_offset(index).as_usize();
            first..first + list.value_size(index).as_usize()
        }))
    }

    /// A key that is not text becomes the text of its JSON.
    fn map(&mut self, array: &ArrayRef) -> Result<ValueWriter> {
        let map = array.as_map();
        let (key, value) = map.entries_fields();
        let key = self.nullable(key, map.keys())?;
        let value = self.nullable(value, map.values())?;
        let entry: ValueWriter = Box::new(move |index, out| {
            let start = out.len();
            key(index, out)?;
            if out[start] != b'"' {
                json::write_string(&String::from_utf8(out.split_off(start))?, out);
            }
            out.push(b':');
            value(index, out)
        });
        let offsets = map.offsets().clone();
        Ok(sequence(*b"{}", entry, move |index| offsets[index] as usize..offsets[index + 1] as usize))
    }

    fn union(&mut self, fields: &UnionFields, union: UnionArray) -> Result<ValueWriter> {
        let mut variants = Vec::new();
        for (id, field) in fields.iter() {
            variants.push((id, self.nullable(field, union.child(id))?));
        }
        Ok(Box::new(move |index, out| {
            let variant = variants.iter().find(|(id, _)| *id == union.type_id(index));
            let (_, value) = variant.with_context(|| damaged("a union has a value of no type"))?;
            value(union.value_offset(index), out)
        }))
    }

    fn dictionary(&mut self, field: &Field, array: &ArrayRef) -> Result<ValueWriter> {
        let dictionary = array.as_any_dictionary();
        let value = self.nullable(field, dictionary.values())?;
        // Without values it has only nulls, and the crate refuses to list its keys.
        let keys = if dictionary.values().is_empty() { Vec::new() } else { dictionary.normalized_keys() };
        Ok(Box::new(move |index, out| value(keys[index], out)))
    }

    fn runs<E: RunEndIndexType>(&mut self, field: &Field, array: &ArrayRef) -> Result<ValueWriter> {
        let runs = array.as_run::<E>();
        let ends = runs.run_ends().clone();
        let value = self.nullable(field, runs.values())?;
        Ok(Box::new(move |index, out| value(ends.get_physical_index(index), out)))
    }
}

/// A column as a member of an object. Wide tables are mostly null, so a null takes only one copy.
struct Member {
    key: KeyBytes,
    as_null: KeyBytes,
    nulls: Option<NullBuffer>,
    present: ValueWriter,
}

fn nulls_of(array: &ArrayRef) -> Option<NullBuffer> {
    array.nulls().filter(|nulls| nulls.null_count() > 0).cloned()
}

/// `span` gives the indexes of a row's entries.
fn sequence(
    [opening, closing]: [u8; 2],
    entry: ValueWriter,
    span: impl Fn(usize) -> Range<usize> + Send + Sync + 'static,
) -> ValueWriter {
    Box::new(move |index, out| {
        let entries = span(index);
        // A few bytes of a file can stand for any number of entries, and each takes at least two with its comma.
        ensure!(entries.len() <= LINE_BYTES / 2, TOO_LARGE);
        out.push(opening);
        for index in entries {
            entry(index, out)?;
            out.push(b',');
            ensure!(out.len() <= MAX_STEP_BYTES, TOO_LARGE);
        }
        close_with(closing, out);
        Ok(())
    })
}

const PRINTER: DateTimePrinter = DateTimePrinter::new();
const JULIAN_DAY_OF_1970: i128 = 2_440_588;
/// Far past BIGNUMERIC's 76 digits. Longer ones would be slow to print.
const MAX_DECIMAL_BYTES: usize = 1024;

/// Appends the JSON of the value at an index of its array.
pub type ValueWriter = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<()> + Send + Sync>;

type Half = <Float16Type as ArrowPrimitiveType>::Native;

/// For an array without children. It is not asked about nulls.
fn scalar_writer(array: &ArrayRef, meaning: Meaning) -> Result<ValueWriter> {
    use DataType as Kind;
    Ok(match array.data_type() {
        Kind::Null => Box::new(|_, out| plain(&(), out)),
        Kind::Boolean => {
            let array = array.as_boolean().clone();
            Box::new(move |index, out| plain(&array.value(index), out))
        }
        Kind::Int8 => fixed(array, move |value: i8, out| integer(value.into(), meaning, out)),
        Kind::Int16 => fixed(array, |value: i16, out| plain(&value, out)),
        Kind::Int32 if matches!(meaning, Meaning::Unsigned) => fixed(array, |value: u32, out| plain(&value, out)),
        Kind::Int64 if matches!(meaning, Meaning::Unsigned) => fixed(array, |value: u64, out| plain(&value, out)),
        Kind::Int32 | Kind::Date32 | Kind::Time32(_) | Kind::Decimal32(..) => {
            fixed(array, move |value: i32, out| integer(value.into(), meaning, out))
        }
        Kind::Int64
        | Kind::Date64
        | Kind::Time64(_)
        | Kind::Timestamp(..)
        | Kind::Duration(_)
        | Kind::Decimal64(..) => fixed(array, move |value: i64, out| integer(value, meaning, out)),
        Kind::UInt8 => fixed(array, |value: u8, out| plain(&value, out)),
        Kind::UInt16 => fixed(array, |value: u16, out| plain(&value, out)),
        Kind::UInt32 => fixed(array, |value: u32, out| plain(&value, out)),
        Kind::UInt64 => fixed(array, |value: u64, out| plain(&value, out)),
        Kind::Float16 => fixed(array, |value: Half, out| float(value.to_f64(), out)),
        Kind::Float32 => fixed(array, |value: f32, out| float(value, out)),
        Kind::Float64 => fixed(array, |value: f64, out| float(value, out)),
        &Kind::Decimal128(_, scale) => {
            fixed(array, move |value: i128, out| decimal(itoa::Buffer::new().format(value), scale.into(), out))
        }
        &Kind::Decimal256(_, scale) => {
            fixed(array, move |value: i256, out| decimal(&value.to_string(), scale.into(), out))
        }
        Kind::Interval(IntervalUnit::YearMonth) => fixed(array, |months: i32, out| duration(months, 0, 0, out)),
        Kind::Interval(IntervalUnit::DayTime) => fixed(array, |value: IntervalDayTime, out| {
            duration(0, value.days, i128::from(value.milliseconds) * SECOND / 1000, out)
        }),
        Kind::Interval(IntervalUnit::MonthDayNano) => fixed(array, |value: IntervalMonthDayNano, out| {
            duration(value.months, value.days, value.nanoseconds.into(), out)
        }),
        Kind::Utf8 => varying(array.as_string::<i32>(), meaning, |array, index| array.value(index).as_bytes()),
        Kind::LargeUtf8 => varying(array.as_string::<i64>(), meaning, |array, index| array.value(index).as_bytes()),
        Kind::Utf8View => varying(array.as_string_view(), meaning, |array, index| array.value(index).as_bytes()),
        Kind::Binary => varying(array.as_binary::<i32>(), meaning, |array, index| array.value(index)),
        Kind::LargeBinary => varying(array.as_binary::<i64>(), meaning, |array, index| array.value(index)),
        Kind::BinaryView => varying(array.as_binary_view(), meaning, |array, index| array.value(index)),
        Kind::FixedSizeBinary(_) => varying(array.as_fixed_size_binary(), meaning, |array, index| array.value(index)),
        other => bail!("It has a column of the type {other}, which cannot be read. Leave that column out in the tap"),
    })
}

/// Many Arrow types are one machine type, which is all that counts here.
fn fixed<T: ArrowNativeType>(
    array: &ArrayRef,
    write: impl Fn(T, &mut Vec<u8>) -> Result<()> + Send + Sync + 'static,
) -> ValueWriter {
    let data = array.to_data();
    let values = ScalarBuffer::<T>::new(data.buffers()[0].clone(), data.offset(), data.len());
    Box::new(move |index, out| write(values[index], out))
}

fn varying<A: Array + Clone + 'static>(
    array: &A,
    meaning: Meaning,
    value: impl Fn(&A, usize) -> &[u8] + Send + Sync + 'static,
) -> ValueWriter {
    let array = array.clone();
    Box::new(move |index, out| bytes(value(&array, index), meaning, out))
}

fn integer(value: i64, meaning: Meaning, out: &mut Vec<u8>) -> Result<()> {
    let at = |unit: i128| moment(i128::from(value) * unit);
    let spelt = match meaning {
        Meaning::Boolean => return plain(&(value != 0), out),
        Meaning::Decimal { scale } => return decimal(itoa::Buffer::new().format(value), scale, out),
        Meaning::Duration { unit } => return duration(0, 0, i128::from(value) * unit, out),
        Meaning::Date { unit } => at(unit).map(|at| quoted(out, |out| PRINTER.print_date(&at.date(), out))),
        Meaning::Time { unit } => {
            let time = at(unit).filter(|at| at.date() == date(1970, 1, 1)).map(DateTime::time);
            time.map(|time| quoted(out, |out| PRINTER.print_time(&time, out)))
        }
        Meaning::Timestamp { unit, utc } => at(unit).map(|at| timestamp(at, utc, out)),
        _ => None,
    };
    // A point in time that the calendar cannot spell stays a number, so that it is not lost.
    spelt.unwrap_or_else(|| plain(&value, out))
}

fn timestamp(at: DateTime, is_utc: bool, out: &mut Vec<u8>) -> Result<()> {
    quoted(out, |out| {
        PRINTER.print_datetime(&at, &mut *out)?;
        out.extend(is_utc.then_some(b'Z'));
        Ok(())
    })
}

fn quoted(out: &mut Vec<u8>, print: impl FnOnce(&mut Vec<u8>) -> Result<(), jiff::Error>) -> Result<()> {
    out.push(b'"');
    print(out).map_err(damaged)?;
    out.push(b'"');
    Ok(())
}

#[inline]
fn bytes(bytes: &[u8], meaning: Meaning, out: &mut Vec<u8>) -> Result<()> {
    let text = || simdutf8::basic::from_utf8(bytes).map_err(|_| damaged("a string is not UTF-8"));
    let is_json = || serde_json::from_slice::<&RawValue>(bytes).is_ok();
    match (meaning, bytes) {
        (Meaning::Text, _) if is_plain_ascii(bytes) => {
            json::write_quoted(bytes, out);
            Ok(())
        }
        (Meaning::Json, _) | (Meaning::Numeric, [b'-' | b'0'..=b'9', ..]) if is_json() => {
            out.extend(bytes.trim_ascii().iter().map(|byte| if *byte == b'\n' { b' ' } else { *byte }));
            Ok(())
        }
        (Meaning::Numeric, _) if is_not_finite(text()?) => float(text()?.parse::<f64>().unwrap_or(f64::NAN), out),
        (Meaning::Text | Meaning::Json | Meaning::Numeric, _) => plain(text()?, out),
        (Meaning::Decimal { scale }, _) if bytes.len() <= MAX_DECIMAL_BYTES => {
            decimal(&BigInt::from_signed_bytes_be(bytes).to_string(), scale, out)
        }
        (Meaning::Uuid, _) => plain(&uuid::Uuid::from_slice(bytes).map_err(damaged)?.to_string(), out),
        (Meaning::Half, &[low, high]) => float(Half::from_le_bytes([low, high]).to_f64(), out),
        (Meaning::SparkTimestamp, _) => spark_timestamp(bytes, out),
        _ => plain(&STANDARD.encode(bytes), out),
    }
}

fn is_not_finite(number: &str) -> bool {
    ["nan", "inf", "infinity"].iter().any(|word| number.trim_start_matches(['-', '+']).eq_ignore_ascii_case(word))
}

/// Whether the bytes are text that JSON needs no escapes for.
fn is_plain_ascii(bytes: &[u8]) -> bool {
    match bytes.len() {
        16.. => are_plain_blocks::<16>(bytes),
        8.. => are_plain_blocks::<8>(bytes),
        4.. => are_plain_blocks::<4>(bytes),
        _ => are_plain_blocks::<1>(bytes),
    }
}

/// A block is checked without a branch, in a few vector instructions. The last one overlaps the one before.
#[inline(always)]
fn are_plain_blocks<const N: usize>(bytes: &[u8]) -> bool {
    let is_plain =
        |block: &[u8; N]| !block.iter().fold(false, |any, byte| any | matches!(byte, ..b' ' | b'"' | b'\\' | 0x80..));
    bytes.last_chunk().is_none_or(is_plain) && bytes.as_chunks().0.iter().all(is_plain)
}

/// NaN and the infinities are spelt as Python's encoders spell them.
fn float<F: Copy + Into<f64> + Serialize>(value: F, out: &mut Vec<u8>) -> Result<()> {
    let word = match value.into() {
        wide if wide.is_finite() => return plain(&value, out),
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    };
    out.extend_from_slice(word.as_bytes());
    Ok(())
}

fn plain(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) -> Result<()> {
    Ok(serde_json::to_writer(out, value)?)
}

fn decimal(unscaled: &str, scale: i32, out: &mut Vec<u8>) -> Result<()> {
    let (sign, digits) = unscaled.split_at(usize::from(unscaled.starts_with('-')));
    let places = scale.unsigned_abs() as usize;
    match scale {
        ..=0 if digits == "0" => out.push(b'0'),
        ..=0 => write!(out, "{unscaled}{}", "0".repeat(places))?,
        _ if places > MAX_DECIMAL_BYTES => write!(out, "{unscaled}e-{scale}")?,
        _ => {
            let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
            out.extend_from_slice(sign.as_bytes());
            out.extend_from_slice(if whole.is_empty() { b"0" } else { whole.as_bytes() });
            out.push(b'.');
            out.resize(out.len() + places - fraction.len(), b'0');
            out.extend_from_slice(fraction.as_bytes());
        }
    }
    Ok(())
}

/// ISO 8601, such as `P1M2DT3.5S`. Each part has its own sign, as in Postgres.
fn duration(months: i32, days: i32, nanoseconds: i128, out: &mut Vec<u8>) -> Result<()> {
    out.extend_from_slice(b"\"P");
    for (count, unit) in [(months, 'M'), (days, 'D')].into_iter().filter(|(count, _)| *count != 0) {
        write!(out, "{count}{unit}")?;
    }
    if nanoseconds != 0 || (months == 0 && days == 0) {
        let mut seconds = Vec::new();
        decimal(&nanoseconds.to_string(), 9, &mut seconds)?;
        write!(out, "T{}S", str::from_utf8(&seconds)?.trim_end_matches('0').trim_end_matches('.'))?;
    }
    out.push(b'"');
    Ok(())
}

/// The nanoseconds of the day, then the Julian day.
fn spark_timestamp(bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let (Some(within_day), Some(day)) = (bytes.first_chunk(), bytes.last_chunk()) else {
        return Err(damaged("a timestamp is too short"));
    };
    let days = i128::from(u32::from_le_bytes(*day)) - JULIAN_DAY_OF_1970;
    let nanoseconds = days * DAY + i128::from(u64::from_le_bytes(*within_day));
    match moment(nanoseconds) {
        Some(at) => timestamp(at, true, out),
        None => plain(&nanoseconds, out),
    }
}

fn moment(nanoseconds: i128) -> Option<DateTime> {
    let since = SignedDuration::new((nanoseconds / SECOND).try_into().ok()?, (nanoseconds % SECOND) as i32);
    date(1970, 1, 1).at(0, 0, 0, 0).checked_add(since).ok()
}
