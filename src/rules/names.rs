//! What a source name is called in BigQuery: as Stitch names it or, with a [`Spelling`], as z3-target-bigquery does.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::limits;
use crate::rules::table::{Field, Type};

pub const SEQUENCE: &str = "_sdc_sequence";
pub const RECEIVED_AT: &str = "_sdc_received_at";
pub const BATCHED_AT: &str = "_sdc_batched_at";
pub const EXTRACTED_AT: &str = "_sdc_extracted_at";
pub const TABLE_VERSION: &str = "_sdc_table_version";
pub const DELETED_AT: &str = "_sdc_deleted_at";
/// What Meltano's tap-postgres fills in each record of a log, and in no other.
pub const LOG_POSITION: &str = "_sdc_lsn";
/// Only in staging and pending tables. See [`super::presence`].
pub const PRESENT_FIELDS: &str = "_sdc_present";
pub const GENERATED_KEY: &str = "__sdc_primary_key";
pub const SOURCE_KEY_PREFIX: &str = "_sdc_source_key_";
/// What the top-level copies of nested keys and cursors start with.
pub const KEY_PREFIX: &str = "_sdc_key_";
pub const CURSOR_PREFIX: &str = "_sdc_cursor_";
pub const LEVEL_PREFIX: &str = "_sdc_level_";
/// The column of an array's elements.
pub const VALUE: &str = "value";
/// The column of the whole record under the `json` layout.
pub const DATA: &str = "data";
/// The JSON column of the keys of a map that have no column of their own.
pub const EXTRA_FIELDS: &str = "_sdc_extra_fields";
pub const REJECTED_TABLE: &str = "_sdc_rejected";
pub const PRIMARY_KEYS_TABLE: &str = "_sdc_primary_keys";
pub const LOADS_TABLE: &str = "_sdc_loads";
pub const PENDING_PREFIX: &str = "_sdc_pending_";
pub const PIPELINE_PREFIX: &str = "_sdc_pipeline_";
pub const STAGING_PREFIX: &str = "_sdc_staging_";

pub const ARRAY_SUFFIX: &str = "__ar";
/// Leaves room for the longest suffix, such as `__st__ar`.
const SPLITTABLE_LENGTH: usize = limits::COLUMN_NAME - 8;
/// An underscore and eight hex digits.
const CHECKSUM_LENGTH: usize = 9;
/// In the order of [`rank`].
const SUFFIXES: [(Type, &str); 12] = [
    (Type::Float, "__fl"),
    (Type::Numeric, "__nu"),
    (Type::BigNumeric, "__bn"),
    (Type::Integer, "__it"),
    (Type::Boolean, "__bo"),
    (Type::Timestamp, "__ti"),
    (Type::DateTime, "__dt"),
    (Type::Date, "__da"),
    (Type::Time, "__tm"),
    (Type::String, "__st"),
    (Type::Record, "__re"),
    (Type::Json, "__js"),
];
/// <https://cloud.google.com/bigquery/docs/schemas#column_names>
const FORBIDDEN_PREFIXES: [&str; 9] = [
    "_table_",
    "_file_",
    "_partition",
    "_row_timestamp",
    "__root__",
    "_colidentifier",
    "_change_sequence_number",
    "_change_type",
    "_change_timestamp",
];

/// The column for a field.
pub fn column(source: &str) -> String {
    legal(part(source))
}

/// A field's share of a column name, which flattening may join to others before [`legal`]. Never empty.
pub fn part(source: &str) -> String {
    let (sign, rest) = match source.as_bytes() {
        [b'+', b'0'..=b'9', ..] => ("plus_", &source[1..]),
        [b'-', b'0'..=b'9', ..] => ("minus_", &source[1..]),
        [] => ("_", source),
        _ => ("", source),
    };
    let mut name = String::with_capacity(sign.len() + rest.len());
    name.push_str(sign);
    name.extend(rest.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' }));
    if needs_checksum(source) { format!("{name}_{:08x}", crc32fast::hash(source.as_bytes())) } else { name }
}

/// Whether too little of the name survives to tell it from others.
pub fn needs_checksum(source: &str) -> bool {
    !source.is_ascii() && 2 * source.chars().filter(|c| !c.is_ascii()).count() >= source.chars().count()
}

/// Makes joined parts a name that BigQuery takes and that no split column can have.
pub fn legal(mut name: String) -> String {
    while name.chars().next().is_none_or(|first| first.is_ascii_digit()) || is_forbidden(&name) {
        name.insert(0, '_');
    }
    let may_have_suffix = matches!(name.as_bytes(), [.., b'_', b'_', _, _]);
    if may_have_suffix && (name.ends_with(ARRAY_SUFFIX) || SUFFIXES.iter().any(|(_, suffix)| name.ends_with(suffix))) {
        name.push('_');
    }
    name
}

/// What a column starts with if the name of a member has made `start` into a prefix that BigQuery forbids.
pub fn escaped_start(start: &str) -> Option<String> {
    FORBIDDEN_PREFIXES.iter().any(|prefix| prefix.starts_with(start)).then(|| format!("_{start}"))
}

/// A subtable's copy of a key column of its root.
pub fn source_key(column: &str) -> String {
    format!("{SOURCE_KEY_PREFIX}{}", column.to_lowercase())
}

/// A legal name of any length, within BigQuery's limit.
pub fn cut(name: String) -> String {
    if name.len() > limits::COLUMN_NAME { shortened(&name) } else { name }
}

fn shortened(name: &str) -> String {
    let kept: String = name.chars().take(SPLITTABLE_LENGTH - CHECKSUM_LENGTH).collect();
    format!("{kept}_{:08x}", crc32fast::hash(name.as_bytes()))
}

/// What a column's split columns can be named after. It is the name itself, unless a suffix would make that too long
/// or complete a forbidden prefix, as in `_file__it`.
pub fn split_base(name: &str) -> Cow<'_, str> {
    let completes = |prefix: &&str| matches!(prefix.strip_prefix(name), Some("_" | "__"));
    if name.len() > SPLITTABLE_LENGTH {
        shortened(name).into()
    } else if name.starts_with('_') && FORBIDDEN_PREFIXES.iter().any(completes) {
        shortened(&format!("_{name}")).into()
    } else {
        name.into()
    }
}

/// The name of a field that gives way to another of the same name. Its checksum survives [`cut`].
pub fn twin(stem: &str, checksum: u32) -> String {
    format!("{}_{checksum:08x}", &stem[..stem.len().min(SPLITTABLE_LENGTH - 3 * CHECKSUM_LENGTH)])
}

/// A checksum in a name, with the character before it.
pub type Tag = [u8; CHECKSUM_LENGTH + 1];

pub fn tags(name: &str) -> impl Iterator<Item = Tag> {
    let is_tag = |tag: &Tag| tag[1] == b'_' && tag[2..].iter().all(u8::is_ascii_hexdigit);
    name.as_bytes().windows(size_of::<Tag>()).filter_map(|window| window.try_into().ok()).filter(is_tag)
}

pub fn is_forbidden(name: &str) -> bool {
    name.starts_with('_') && FORBIDDEN_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

pub fn table(source: &str) -> String {
    source.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

/// The same for a new table or dataset, with a checksum if too little of its `own` part survives to tell it from others.
pub fn distinct_table(source: &str, own: &str) -> String {
    let name = table(source);
    if needs_checksum(own) { format!("{name}_{:08x}", crc32fast::hash(own.as_bytes())) } else { name }
}

pub fn is_system_table(name: &str) -> bool {
    [REJECTED_TABLE, PRIMARY_KEYS_TABLE, LOADS_TABLE].contains(&name)
        || name.starts_with(PIPELINE_PREFIX)
        || name.starts_with(PENDING_PREFIX)
        || name.starts_with(STAGING_PREFIX)
}

pub fn suffix(kind: Type) -> &'static str {
    SUFFIXES.iter().find(|(suffixed, _)| *suffixed == kind).map_or("", |(_, suffix)| suffix)
}

/// Which type gets the bare name when several meet in one record. Lower wins.
pub fn rank(kind: Type, repeated: bool) -> usize {
    SUFFIXES.iter().position(|(ranked, _)| *ranked == kind && !repeated).unwrap_or(SUFFIXES.len())
}

/// The name that a column shares with its split siblings, in lower case.
pub fn family(column: &Field) -> String {
    unsuffixed(&column.lower_name(), column.kind(), column.is_repeated()).to_owned()
}

/// The field that a lower-cased column belongs to: its name without the suffix of its own type.
pub fn unsuffixed(name: &str, kind: Type, repeated: bool) -> &str {
    let base = match (repeated, name.strip_suffix(ARRAY_SUFFIX)) {
        (true, None) => name,
        (true, Some(rest)) => rest.strip_suffix(suffix(kind)).unwrap_or(rest),
        (false, _) => name.strip_suffix(suffix(kind)).unwrap_or(name),
    };
    if base.is_empty() { name } else { base }
}

/// <https://cloud.google.com/bigquery/docs/schemas#flexible-column-names>
static NOT_IN_COLUMNS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[^\p{L}\p{N}\p{Pc}\p{Pd}\p{M}&%=+:'<>#| ]").expect("the pattern is a constant"));

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LetterCase {
    #[default]
    AsSent,
    Lower,
    SnakeCase,
}

/// How the name of a top-level field is changed. z3 leaves the fields of a RECORD as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spelling {
    pub case: LetterCase,
    pub underscores_digits: bool,
}

impl Spelling {
    /// Never empty. It may still be one that [`sent_family`] has to change.
    pub fn column(self, source: &str) -> String {
        let name = match self.case {
            LetterCase::AsSent => source.to_owned(),
            LetterCase::Lower => source.to_lowercase(),
            LetterCase::SnakeCase => split_words(source).to_lowercase(),
        };
        let name = NOT_IN_COLUMNS.replace_all(&name, "_");
        let needs_underscore = name.chars().next().is_none_or(|first| self.underscores_digits && first.is_numeric());
        if needs_underscore { format!("_{name}") } else { name.into_owned() }
    }
}

/// An underscore goes before a capital that follows a small letter or a digit, or that starts a word inside the name.
fn split_words(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut split = String::new();
    for (index, letter) in letters.iter().enumerate() {
        if index > 0 && letter.is_ascii_uppercase() {
            let before = letters[index - 1];
            let starts_word = before != '_' && letters.get(index + 1).is_some_and(char::is_ascii_lowercase);
            if starts_word || before.is_ascii_lowercase() || before.is_ascii_digit() {
                split.push('_');
            }
        }
        split.push(*letter);
    }
    split
}

/// A name from [`Spelling::column`] as the plan knows it: in lower case and legal, which here allows a digit at the start.
pub fn sent_family(column: &str) -> String {
    let name = column.to_lowercase();
    let starts_with_digit = name.starts_with(|first: char| first.is_ascii_digit());
    cut(if starts_with_digit { legal(format!("_{name}")).split_off(1) } else { legal(name) })
}

/// The name that z3 0.7.2 gives a table, apart from characters for which it could not make one.
pub fn sent_table(source: &str) -> String {
    source.to_lowercase().chars().map(|c| if c.is_alphanumeric() || c == ' ' { c } else { '_' }).collect()
}

/// The name that later versions of z3 give it.
pub fn later_sent_table(source: &str) -> String {
    table(&source.to_lowercase())
}
