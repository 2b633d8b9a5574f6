//! A record that was not loaded as it came, and its row in `_sdc_rejected`.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::plan::rejected::{RejectedColumn, RejectedColumns};
use crate::rows::wire::ndjson;
use crate::rules::cell::Cell;
use crate::rules::limits;
use crate::rules::refusal::Refusal;
use crate::rules::table::{Field, Table, TableRef};
use crate::rules::time::Moment;

/// The value of `record_encoding` for a record that would not fit in a row as text.
const BASE64: &str = "base64";
/// A field's name can be most of its record, and must not fill the row again.
const MAX_TEXT_CHARS: usize = 4096;

pub struct Rejection<'a> {
    pub table: &'a TableRef,
    /// As messages name it.
    pub stream: String,
    pub provenance: &'a Provenance,
    /// The line of the input, or of a BATCH file.
    pub line: String,
    pub version: Option<i64>,
    pub sequence: i64,
    /// The sequence at which its run began.
    pub run_sequence: i64,
    pub extracted_at: Option<Moment>,
    /// The field, the cause and the remedy.
    pub refusal: &'a Refusal,
    /// Whether the table had rows by then, from this run or an earlier one.
    pub follows_rows: bool,
    /// As it was written.
    pub record: &'a str,
}

/// What stands in for the tap when a stream's records are replayed.
pub struct Provenance {
    /// With its namespace.
    pub stream: String,
    /// JSON. All that was declared but the schema, and how the table was written.
    pub declaration: String,
    pub schema: String,
    pub schema_id: String,
}

impl Provenance {
    pub fn new(stream: String, declaration: String, mut schema: String) -> Self {
        schema.shrink_to_fit();
        let bytes = schema.as_bytes();
        let schema_id = format!("{:08x}{:08x}", crc32fast::hash(bytes), crc32c::crc32c(bytes));
        Self { stream, declaration, schema, schema_id }
    }
}

impl Rejection<'_> {
    pub fn place(&self) -> String {
        format!("Stream {}, line {}", self.stream, self.line)
    }

    pub fn reason(&self) -> String {
        format!("{}. {}", self.cause_and_remedy(), self.place())
    }

    pub fn cause_and_remedy(&self) -> String {
        format!("{}. {}", bounded(&self.refusal.cause()), bounded(&self.refusal.remedy))
    }
}

pub struct RejectedTable(RejectedColumns);

impl RejectedTable {
    pub fn new(live: Option<&Table>) -> Self {
        Self(RejectedColumns::new(live))
    }

    pub fn schema(&self) -> Vec<Field> {
        self.0.schema()
    }

    /// The row, and whether it holds the schema. None if it cannot be made to fit.
    ///
    /// A schema can be a thousand times its record, so the caller asks for it only once in a batch.
    pub fn row(&self, at: Moment, rejection: &Rejection, wants_schema: bool) -> Option<(Vec<u8>, bool)> {
        let with_schema = [true, false].into_iter().filter(|with_schema| wants_schema || !with_schema);
        let forms = with_schema.flat_map(|with_schema| [(with_schema, false), (with_schema, true)]);
        forms
            .map(|(with_schema, in_base64)| (self.write(at, rejection, with_schema, in_base64), with_schema))
            .find(|(row, _)| row.len() <= limits::ROW_BYTES)
    }

    fn write(&self, at: Moment, rejection: &Rejection, with_schema: bool, in_base64: bool) -> Vec<u8> {
        let Rejection { refusal, provenance, .. } = rejection;
        let cell = |column: RejectedColumn| match column {
            RejectedColumn::RejectedAt => Some(Cell::Timestamp(at)),
            RejectedColumn::Table => text(&rejection.table.name),
            RejectedColumn::Reason => text(rejection.reason()),
            RejectedColumn::Record if in_base64 => text(BASE64_STANDARD.encode(rejection.record)),
            RejectedColumn::Record => text(rejection.record),
            RejectedColumn::Stream => text(&provenance.stream),
            RejectedColumn::Field => text(bounded(&refusal.path)).filter(|_| !refusal.path.is_empty()),
            RejectedColumn::Cause => text(bounded(&refusal.reason)),
            RejectedColumn::Remedy => text(bounded(&refusal.remedy)),
            // Only earlier releases loaded a record in part. NULL would pass for a row of the first.
            RejectedColumn::LoadedInPart => Some(Cell::Boolean(false)),
            RejectedColumn::ReplayNote => None,
            RejectedColumn::RecordEncoding => text(BASE64).filter(|_| in_base64),
            RejectedColumn::Sequence => Some(Cell::Integer(rejection.sequence)),
            RejectedColumn::ExtractedAt => rejection.extracted_at.map(Cell::Timestamp),
            RejectedColumn::Version => rejection.version.map(Cell::Integer),
            RejectedColumn::RunSequence => Some(Cell::Integer(rejection.run_sequence)),
            RejectedColumn::FollowsRows => Some(Cell::Boolean(rejection.follows_rows)),
            RejectedColumn::Declaration => text(&provenance.declaration),
            RejectedColumn::SchemaId => text(&provenance.schema_id),
            RejectedColumn::Schema => text(&provenance.schema).filter(|_| with_schema),
        };
        let cells = self.0.all().filter_map(|(column, field)| Some((field.name.as_str(), cell(column)?)));
        ndjson::plain_row(cells)
    }
}

/// A row's `record` as it was written. None if it is not in the encoding that the row names.
pub fn decode(record: String, encoding: Option<&str>) -> Option<String> {
    match encoding {
        None => Some(record),
        Some(BASE64) => String::from_utf8(BASE64_STANDARD.decode(record).ok()?).ok(),
        Some(_) => None,
    }
}

fn text<'a>(text: impl Into<Cow<'a, str>>) -> Option<Cell<'a>> {
    Some(Cell::Text(text.into()))
}

fn bounded(text: &str) -> &str {
    text.char_indices().nth(MAX_TEXT_CHARS).map_or(text, |(end, _)| &text[..end])
}
