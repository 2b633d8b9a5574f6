//! The schema of a file, and which tables may get one.

use compact_str::CompactString;

use crate::plan::RowSchema;
use crate::rules::table::{Field, Mode, NameIndex, Type};

/// With any other property on a column, it is unknown what an Avro load does, or known that it differs from NDJSON:
/// a null takes the place of a default, and a job's schema that has policy tags needs more permissions.
const SAFE_PROPERTIES: [&str; 2] = ["collation", "roundingMode"];

/// The fields of a row or of a RECORD, in the table's order.
#[derive(Default, PartialEq, Eq)]
pub struct Schema {
    pub(super) fields: Vec<AvroField>,
    /// For each position in a written row, the index of its field. Past the end if it has none.
    pub(super) indices: Vec<u16>,
}

#[derive(PartialEq, Eq)]
pub(super) struct AvroField {
    name: CompactString,
    pub kind: Type,
    /// Whether the column is BYTES. Any other that the loader never writes to goes as a string.
    is_bytes: bool,
    pub mode: Mode,
    /// In written rows. None if they have no value for it.
    pub position: Option<u16>,
    /// None unless it is a RECORD.
    pub fields: Option<Box<Schema>>,
}

impl Schema {
    /// The schema for loading these rows into a table with these columns. None if Avro is not known to be safe there.
    ///
    /// Every field comes from the table, so a job that names the table's schema has a place for all of the file.
    pub fn new(rows: &RowSchema, table: &[Field]) -> Option<Self> {
        let schema = Self::of_fields(rows, table, true);
        (!schema.fields.is_empty() && table.iter().all(|field| is_safe(field, true))).then_some(schema)
    }

    fn of_fields(rows: &RowSchema, fields: &[Field], is_top: bool) -> Self {
        let mut index = NameIndex::new(&rows.0, |column| &column.name);
        let mut schema = Self { fields: Vec::with_capacity(fields.len()), indices: Vec::with_capacity(rows.0.len()) };
        for field in fields {
            let position = index.position(&field.name).filter(|position| rows.0[*position].is_used);
            // A file may leave out a top-level column. Whether it may leave out a RECORD's field is unknown.
            if position.is_none() && is_top && field.mode != Mode::Required {
                continue;
            }
            if let Some(position) = position {
                schema.indices.resize(schema.indices.len().max(position + 1), u16::MAX);
                schema.indices[position] = schema.fields.len() as u16;
            }
            let unused = RowSchema::default();
            let inner = position.map_or(&unused, |position| &rows.0[position].fields);
            schema.fields.push(AvroField {
                name: field.name.clone(),
                kind: field.kind(),
                is_bytes: field.type_name().eq_ignore_ascii_case("BYTES"),
                mode: field.mode,
                position: position.map(|position| position as u16),
                fields: (field.kind() == Type::Record).then(|| Box::new(Self::of_fields(inner, &field.fields, false))),
            });
        }
        schema
    }

    /// Its names are Avro's, so none needs an escape.
    pub(super) fn to_json(&self) -> String {
        let mut json = String::new();
        self.write_record(&mut 0, &mut json);
        json
    }

    /// Each record type needs a name of its own, so `records` numbers them.
    fn write_record(&self, records: &mut usize, json: &mut String) {
        json.extend([r#"{"type":"record","name":"record_"#, &records.to_string(), r#"","fields":["#]);
        *records += 1;
        for (index, field) in self.fields.iter().enumerate() {
            let (before, after) = match field.mode {
                Mode::Required => ("", ""),
                Mode::Nullable => (r#"["null","#, "]"),
                Mode::Repeated => (r#"{"type":"array","items":"#, "}"),
            };
            json.extend([if index == 0 { "" } else { "," }, r#"{"name":""#, &field.name, r#"","type":"#, before]);
            match &field.fields {
                Some(fields) => fields.write_record(records, json),
                None => json.push_str(field.scalar_type()),
            }
            json.extend([after, "}"]);
        }
        json.push_str("]}");
    }
}

impl AvroField {
    fn scalar_type(&self) -> &'static str {
        match self.kind {
            Type::Other if self.is_bytes => r#""bytes""#,
            Type::String | Type::Other | Type::Record => r#""string""#,
            Type::Integer => r#""long""#,
            Type::Float => r#""double""#,
            Type::Boolean => r#""boolean""#,
            Type::Numeric => r#"{"type":"bytes","logicalType":"decimal","precision":38,"scale":9}"#,
            Type::BigNumeric => r#"{"type":"bytes","logicalType":"decimal","precision":77,"scale":38}"#,
            Type::Timestamp => r#"{"type":"long","logicalType":"timestamp-micros"}"#,
            Type::DateTime => r#"{"type":"long","logicalType":"local-timestamp-micros"}"#,
            Type::Date => r#"{"type":"int","logicalType":"date"}"#,
            Type::Time => r#"{"type":"long","logicalType":"time-micros"}"#,
            Type::Json => r#"{"type":"string","sqlType":"JSON"}"#,
        }
    }
}

fn is_safe(field: &Field, is_top: bool) -> bool {
    let has_safe_type = match field.kind() {
        Type::Json => is_top && !field.is_repeated(),
        Type::Record => !field.fields.is_empty() && field.fields.iter().all(|inner| is_safe(inner, false)),
        Type::Other => ["BYTES", "GEOGRAPHY"].iter().any(|name| field.type_name().eq_ignore_ascii_case(name)),
        _ => true,
    };
    let is_plain = !field.is_generated() && field.properties().all(|property| SAFE_PROPERTIES.contains(&property));
    has_safe_type && is_plain && is_avro_name(&field.name)
}

fn is_avro_name(name: &str) -> bool {
    let starts_well = name.starts_with(|first: char| !first.is_ascii_digit());
    starts_well && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
