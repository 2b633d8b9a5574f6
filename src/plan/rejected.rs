//! The columns of `_sdc_rejected`.

use crate::rules::names;
use crate::rules::table::{Field, Mode, Table, Type};

#[derive(Clone, Copy, PartialEq)]
pub enum RejectedColumn {
    RejectedAt,
    Table,
    Reason,
    Record,
    Stream,
    Field,
    Cause,
    Remedy,
    LoadedInPart,
    ReplayNote,
    RecordEncoding,
    Sequence,
    ExtractedAt,
    Version,
    RunSequence,
    FollowsRows,
    Declaration,
    SchemaId,
    Schema,
}

/// In the order of [`RejectedColumn`]. The first four are those of format 1, and Stitch's.
const COLUMNS: [(RejectedColumn, &str, Type); 19] = [
    (RejectedColumn::RejectedAt, "_sdc_rejected_at", Type::Timestamp),
    (RejectedColumn::Table, "table_name", Type::String),
    (RejectedColumn::Reason, "reason", Type::String),
    (RejectedColumn::Record, "record", Type::String),
    (RejectedColumn::Stream, "stream", Type::String),
    (RejectedColumn::Field, "field", Type::String),
    (RejectedColumn::Cause, "cause", Type::String),
    (RejectedColumn::Remedy, "remedy", Type::String),
    (RejectedColumn::LoadedInPart, "loaded_in_part", Type::Boolean),
    (RejectedColumn::ReplayNote, "replay_note", Type::String),
    (RejectedColumn::RecordEncoding, "record_encoding", Type::String),
    (RejectedColumn::Sequence, "_sdc_record_sequence", Type::Integer),
    (RejectedColumn::ExtractedAt, names::EXTRACTED_AT, Type::Timestamp),
    (RejectedColumn::Version, names::TABLE_VERSION, Type::Integer),
    (RejectedColumn::RunSequence, "_sdc_run_sequence", Type::Integer),
    (RejectedColumn::FollowsRows, "_sdc_follows_rows", Type::Boolean),
    (RejectedColumn::Declaration, "_sdc_declaration", Type::String),
    (RejectedColumn::SchemaId, "_sdc_schema_id", Type::String),
    (RejectedColumn::Schema, "_sdc_schema", Type::String),
];

pub struct RejectedColumns {
    /// In the live table's spelling.
    fields: Vec<(RejectedColumn, Field)>,
}

impl RejectedColumns {
    pub fn new(live: Option<&Table>) -> Self {
        let find = |name: &str| live.and_then(|table| table.field(name));
        let field = |(column, name, kind): (RejectedColumn, &str, Type)| {
            let mut name = name.to_owned();
            // Some of Stitch's tables call it `reasons`.
            if column == RejectedColumn::Reason && find(&name).is_none() && find("reasons").is_some() {
                name.push('s');
            }
            // Someone else's column keeps its name.
            while find(&name).is_some_and(|other| other.kind() != kind || other.is_repeated()) {
                name.push('_');
            }
            let spelling = find(&name).map_or(name.as_str(), |field| &field.name);
            (column, Field::new(spelling, kind, Mode::Nullable))
        };
        Self { fields: COLUMNS.map(field).into() }
    }

    pub fn schema(&self) -> Vec<Field> {
        self.fields.iter().map(|(_, field)| field.clone()).collect()
    }

    pub fn field(&self, column: RejectedColumn) -> &Field {
        &self.fields[column as usize].1
    }

    pub fn all(&self) -> impl Iterator<Item = (RejectedColumn, &Field)> {
        self.fields.iter().map(|(column, field)| (*column, field))
    }
}
