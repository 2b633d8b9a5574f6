//! The JSON text that a column stores for a value, in whichever format the row travels.

use super::decimal::{self, Double};
use crate::json::{self, Json, Kind, Style};

pub fn text(value: Json) -> String {
    let mut text = Vec::new();
    write(value, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

/// Leaves out spaces. A number that BigQuery would round or refuse in a JSON column becomes a string.
pub fn write(value: Json, out: &mut Vec<u8>) {
    write_with(value, false, out);
}

/// The same, for rules that may store NaN and the infinities as null.
pub fn write_with(value: Json, nulls_non_finite: bool, out: &mut Vec<u8>) {
    json::write_compact(value, &Stored { nulls_non_finite }, out);
}

struct Stored {
    nulls_non_finite: bool,
}

impl Style for Stored {
    #[inline(always)]
    fn write_scalar(&self, scalar: Json, out: &mut Vec<u8>) {
        match scalar.kind() {
            Kind::Number if self.nulls_non_finite && !scalar.is_finite() => out.extend_from_slice(b"null"),
            Kind::Number if !survives(scalar) => json::write_quoted(scalar.raw(), out),
            _ => scalar.write_raw(out),
        }
    }
}

/// A JSON column keeps 64-bit integers, and other numbers as doubles:
/// <https://cloud.google.com/bigquery/docs/reference/standard-sql/data-types#json_type>
#[inline]
fn survives(number: Json) -> bool {
    let text = number.raw();
    if text.len() > decimal::DOUBLE_DIGITS && text.iter().all(|byte| matches!(byte, b'-' | b'0'..=b'9')) {
        return number.raw_str().parse::<i64>().is_ok() || number.raw_str().parse::<u64>().is_ok();
    }
    number.is_finite()
        && matches!(decimal::as_double(text), Double::Exact | Double::Shortest(_) | Double::Nearest { exact: true, .. })
}
