//! BigQuery's limits, and Stitch's where they are tighter.

/// Stitch's limit on a source field's name, in characters.
pub const FIELD_NAME: usize = 128;
/// <https://cloud.google.com/bigquery/docs/schemas#column_names>
pub const COLUMN_NAME: usize = 300;
/// <https://cloud.google.com/bigquery/docs/tables#table_naming>
pub const TABLE_NAME: usize = 1024;
/// <https://cloud.google.com/bigquery/docs/schemas#column_descriptions>
pub const DESCRIPTION: usize = 1024;
/// Nested columns count too: <https://cloud.google.com/bigquery/quotas#standard_tables>
pub const COLUMNS: usize = 10_000;
pub const COLUMNS_WARNING: usize = 5_000;
/// From here on, the columns that are left are kept for declared fields, splits and the extra fields of maps.
pub const COLUMNS_NEARLY_FULL: usize = 9_900;
/// From here on, an undeclared field gets no column of any kind.
pub const COLUMNS_FULL: usize = 9_950;
/// An object with this many keys beside its declared ones counts as a map.
pub const MAP_KEYS: usize = 500;
/// Leaves room under the 100 tables of one transaction: <https://cloud.google.com/bigquery/docs/transactions#limitations>
pub const UPSERTED_SUBTABLES: usize = 90;
/// BigQuery allows 15 levels, and the leaf is one of them: <https://cloud.google.com/bigquery/docs/nested-repeated#limitations>,
/// <https://github.com/bxparks/bigquery-schema-generator/issues/51>
pub const RECORD_LEVELS: usize = 14;
/// The loader's own limit for one stream.
pub const SUBTABLES: usize = 1_000;
/// <https://cloud.google.com/bigquery/quotas#load_jobs>
pub const ROW_BYTES: usize = 100_000_000;
/// Of the input, or of a BATCH file.
pub const LINE_BYTES: usize = 64 << 20;
/// Of a SCHEMA, or of a record that is validated. Each may be read into a tree, where a value can take 300 bytes.
pub const TREE_VALUES: usize = 1_000_000;
/// The distinct fields of one record, outside its JSON columns. Each takes about 500 bytes, even if it gets no column.
pub const RECORD_FIELDS: usize = 200_000;
/// Before and after the point: <https://cloud.google.com/bigquery/docs/reference/standard-sql/data-types#decimal_types>
pub const NUMERIC_DIGITS: (u32, u32) = (29, 9);
pub const BIGNUMERIC_DIGITS: (u32, u32) = (38, 38);
/// The integers that a double holds exactly.
pub const SAFE_INTEGER: u64 = 1 << 53;
/// <https://cloud.google.com/bigquery/quotas#query_jobs>, less room for the bounds of a batch's keys.
pub const QUERY_CHARS: usize = 1_000_000;
/// <https://cloud.google.com/bigquery/quotas#view_limits>, less room for a comment.
pub const VIEW_QUERY_CHARS: usize = 255_000;
/// The remedy for a line that is past the limit on JSON values.
pub const FEWER_VALUES: &str = "Have the tap send its longest array as text, or leave it out";
