//! The types of columns, and BigQuery's spellings of them.

use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Serialize, Serializer};

/// Each type's usual name comes before its other one.
const TYPE_NAMES: [(Type, &str); 18] = [
    (Type::String, "STRING"),
    (Type::Integer, "INTEGER"),
    (Type::Float, "FLOAT"),
    (Type::Timestamp, "TIMESTAMP"),
    (Type::Boolean, "BOOLEAN"),
    (Type::Numeric, "NUMERIC"),
    (Type::BigNumeric, "BIGNUMERIC"),
    (Type::Date, "DATE"),
    (Type::DateTime, "DATETIME"),
    (Type::Time, "TIME"),
    (Type::Json, "JSON"),
    (Type::Record, "RECORD"),
    (Type::Integer, "INT64"),
    (Type::Float, "FLOAT64"),
    (Type::Numeric, "DECIMAL"),
    (Type::BigNumeric, "BIGDECIMAL"),
    (Type::Boolean, "BOOL"),
    (Type::Record, "STRUCT"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Type {
    String,
    Integer,
    Float,
    Numeric,
    BigNumeric,
    Boolean,
    Timestamp,
    Date,
    DateTime,
    Time,
    Json,
    Record,
    /// BYTES, GEOGRAPHY and the like, and any generated column: kept in a table, never written to.
    Other,
}

impl Type {
    pub fn name(self) -> &'static str {
        TYPE_NAMES.iter().find(|(kind, _)| *kind == self).map_or("OTHER", |(_, name)| name)
    }

    /// Reads any of BigQuery's spellings.
    pub fn named(name: &str) -> Self {
        TYPE_NAMES.iter().find(|(_, known)| known.eq_ignore_ascii_case(name)).map_or(Self::Other, |(kind, _)| *kind)
    }

    /// Whether it holds a time of day, to the microsecond.
    pub fn is_time(self) -> bool {
        matches!(self, Self::Timestamp | Self::DateTime | Self::Time)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A type as BigQuery spelt it, so that one which is unknown here survives a patch.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "CompactString")]
pub(super) struct SpeltType {
    kind: Type,
    /// None for the type's usual name. It is boxed, since a run may hold a million columns.
    spelling: Option<Box<CompactString>>,
}

impl SpeltType {
    pub fn usual(kind: Type) -> Self {
        Self { kind, spelling: None }
    }

    pub fn kind(&self) -> Type {
        self.kind
    }

    pub fn name(&self) -> &str {
        self.spelling.as_deref().map_or(self.kind.name(), CompactString::as_str)
    }
}

impl From<CompactString> for SpeltType {
    fn from(name: CompactString) -> Self {
        let kind = Type::named(&name);
        Self { kind, spelling: (name != kind.name()).then(|| Box::new(name)) }
    }
}

impl Serialize for SpeltType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
