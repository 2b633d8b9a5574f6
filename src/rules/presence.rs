//! The list that the row of a partial record carries, which says what the record had. A whole record's row has none.
//!
//! | List | The record had |
//! |---|---|
//! | `,id,name,lines[],` | Only these. A name stands for a column and its split siblings, and `lines[]` for a subtable |
//! | `!,body,` | All but these |
//! | `,address,-address.zip,` | The RECORD `address`, but not its member `zip` |
//! | `!,@0a1b2c3d,` | The members of `data`. The checksum of their names is the same for records that have the same |
//!
//! Pending tables, and tables that have a view, hold these lists, so their form is part of the stored format.
//! Format 2 also wrote `user_*` for the columns that start so, and `-user_id` to take one back. The longest of those
//! entries that fits a column decides.

use super::delete_mark::SINGER_MARKS;
use crate::json::{Cursor, Json, Kind};

/// What becomes of the stored value of a field that a record leaves out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum AbsentFields {
    #[default]
    Auto,
    Clear,
    Keep,
}

const DELIMITER: char = ',';
const USUAL_LIST_BYTES: usize = 256;
pub const ALL_BUT: &str = "!";
/// What Debezium sends for a value that the log left out: as text, and as the base64 of its bytes.
/// <https://debezium.io/documentation/reference/stable/connectors/postgresql.html#postgresql-toasted-values>
pub const UNAVAILABLE: [&str; 2] = ["\"__debezium_unavailable_value\"", "\"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==\""];

/// Whether a value only says that it is unknown. An array does so with the placeholder as its only element.
#[inline]
pub fn is_unavailable(value: Json) -> bool {
    let is_placeholder = |value: Json| UNAVAILABLE.iter().any(|placeholder| value.raw() == placeholder.as_bytes());
    match value.kind() {
        Kind::Array => value.values() == 2 && value.children().all(is_placeholder),
        _ => is_placeholder(value),
    }
}

/// Whether a record with this member comes from a database's log. PostgreSQL's taps send a delete mark with every such
/// record, also as null. Those for MongoDB and MySQL, whose records are whole, send it only with a delete.
/// Airbyte's mark is no such sign, since MongoDB's whole documents have it there.
#[inline]
pub fn is_sign_of_a_log(raw_key: &[u8]) -> bool {
    SINGER_MARKS.iter().any(|mark| raw_key == mark.as_bytes())
}

/// A quick test that passes every value that [`is_unavailable`], and hardly any other.
#[inline(always)]
pub fn may_be_unavailable(value: &Cursor) -> bool {
    let is_start = |start: &[u8; 8]| UNAVAILABLE.iter().any(|placeholder| placeholder.as_bytes().starts_with(start));
    match value.ahead::<8>() {
        Some([b'[', ..]) => value.elements().next().and_then(|first| first.ahead()).is_some_and(is_start),
        start => start.is_some_and(is_start),
    }
}

/// `are_present` is false for the list of what a record lacks.
pub fn list<'a>(are_present: bool, entries: impl Iterator<Item = &'a str>) -> String {
    let mut list = String::with_capacity(USUAL_LIST_BYTES);
    list.push_str(if are_present { "" } else { ALL_BUT });
    list.push(DELIMITER);
    for entry in entries {
        list.push_str(entry);
        list.push(DELIMITER);
    }
    list
}

/// The text that a list holds if it has this entry.
pub fn delimited(entry: &str) -> String {
    format!("{DELIMITER}{entry}{DELIMITER}")
}

/// `ending` is what follows the root's name and the two underscores.
pub fn subtable(ending: &str) -> String {
    format!("{ending}[]")
}

pub fn taken_back(entry: &str) -> String {
    format!("-{entry}")
}

/// The entry for the names of a record's members.
pub fn shape(record: Json) -> String {
    let checksum = record.children().map(|member| crc32fast::hash(member.raw_key())).fold(0, u32::wrapping_add);
    format!("@{checksum:08x}")
}

/// Format 2's entries for the objects that a column may have been flattened out of, the shortest first.
pub fn patterns_for<'a>(column: &'a str, separator: &'a str) -> impl Iterator<Item = String> {
    let ends_a_parent = move |start: &&str| start.len() > separator.len() && start.ends_with(separator);
    column.char_indices().map(|(at, _)| &column[..at]).filter(ends_a_parent).map(|start| format!("{start}*"))
}
