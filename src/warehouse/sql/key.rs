//! What "the same key" means in SQL. Every MERGE, view, count and check takes it from [`RowKey`].
//!
//! Two rows have the same key if they agree in every column of the key's fields, split columns included. NULL equals
//! NULL there. A row that has no value in any of these columns has no key, and is the same only as itself.

use super::aliased::{Aliased, is_comparable};
use super::casts::{Scalar, safe_cast};
use super::json_path::{Step, text_at};
use super::{any_of, quote};
use crate::rules::names::{self, SEQUENCE};
use crate::rules::table::{Field, Table, Type, labels};

/// The least and the greatest of some values, as text that a CAST reads.
pub type Bounds = (String, String);

#[derive(Clone)]
pub struct RowKey {
    parts: Vec<KeyPart>,
    /// Whether some of the new rows have no value in any of the key's own columns.
    may_be_absent: bool,
}

#[derive(Clone)]
struct KeyPart {
    column: String,
    /// The tap's name for it, if the table keeps whole records.
    field: Option<String>,
    /// Whether some of the new rows have no value for it.
    nullable: bool,
    /// The range of its values among the new rows.
    range: Option<Bounds>,
}

impl RowKey {
    pub fn new(columns: &[String]) -> Self {
        let nullable = columns.len() > 1;
        let part = |column: &String| KeyPart { column: column.clone(), field: None, nullable, range: None };
        Self { parts: columns.iter().map(part).collect(), may_be_absent: true }
    }

    /// Lets a view read the key from the whole record, under these names, where the columns may lack it.
    pub fn also_in_records(mut self, fields: &[String]) -> Self {
        for (part, field) in self.parts.iter_mut().zip(fields) {
            part.field = Some(field.clone());
        }
        self
    }

    /// Takes what is known of the new rows: for each part, whether it can be NULL, and its range.
    pub fn narrow(&mut self, known: impl IntoIterator<Item = (bool, Option<Bounds>)>) {
        for (part, (nullable, range)) in self.parts.iter_mut().zip(known) {
            part.nullable = nullable;
            part.range = range;
        }
        self.may_be_absent = self.parts.iter().all(|part| part.nullable);
    }

    pub fn may_be_absent(&self) -> bool {
        self.may_be_absent
    }

    /// Makes every part match NULL with NULL, if some rows may have no key.
    pub fn null_safe(mut self) -> Self {
        for part in &mut self.parts {
            part.nullable |= self.may_be_absent;
        }
        self
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(|part| part.column.as_str())
    }

    /// The columns that hold the key. A part that has never had a value has none.
    pub fn columns<'a>(&self, rows: &Aliased<'a>) -> Vec<&'a Field> {
        self.parts.iter().flat_map(|part| part.own_column(rows).into_iter().chain(part.split_columns(rows))).collect()
    }

    /// The expressions that are equal among the rows of one key, and among those that have none.
    pub fn groups(&self, rows: &Aliased) -> Vec<String> {
        if self.is_read_from_records(rows.table) {
            return self.parts.iter().filter_map(|part| part.text_in_record(rows)).collect();
        }
        let mut groups = Vec::new();
        for part in &self.parts {
            groups.extend(part.own_column(rows).map(|field| groupable(rows, field)));
            groups.extend(part.split_columns(rows).into_iter().map(|field| json_text(&rows.field(field))));
        }
        groups
    }

    /// Holds for a row that has no key.
    pub fn is_absent(&self, rows: &Aliased) -> String {
        let tests: Vec<String> = match self.is_read_from_records(rows.table) {
            true => self.groups(rows).iter().map(|text| format!("{text} IS NULL")).collect(),
            false => self.columns(rows).into_iter().map(|field| rows.is_null(field)).collect(),
        };
        if tests.is_empty() { "TRUE".to_owned() } else { format!("({})", tests.join(" AND ")) }
    }

    /// Like [`Self::groups`], but each row without a key is alone.
    pub fn partition(&self, rows: &Aliased) -> Vec<String> {
        self.groups(rows).into_iter().chain(self.sequence_if_absent(rows)).collect()
    }

    /// The equalities that hold between two rows of one key. `other` has all the columns of `rows`.
    pub fn same(&self, rows: &Aliased, other: &Aliased) -> Vec<String> {
        let mut equalities = Vec::new();
        for part in &self.parts {
            equalities.extend(part.own_column(rows).map(|_| self.equals(part, rows, &other.column(&part.column))));
            for field in part.split_columns(rows) {
                equalities.push(equal_as_json(&rows.field(field), &other.column(&field.name)));
            }
        }
        let sequences = self.sequence_if_absent(rows).zip(self.sequence_if_absent(other));
        equalities.extend(sequences.map(|(one, other)| format!("{one} = {other}")));
        equalities
    }

    /// Constant filters for the rows that can have the key of a new row. They let BigQuery skip blocks.
    pub fn bounds(&self, rows: &Aliased) -> Vec<String> {
        self.parts.iter().filter_map(|part| part.bounds(rows, &part.column)).collect()
    }

    /// The parts of the key that a subtable has a copy of, and whether those are all that `root` has.
    pub fn copied_to(&self, root: &Table, subtable: &Table) -> (Self, bool) {
        let in_root = self.parts.iter().filter(|part| root.field(&part.column).is_some());
        let (parts, uncopied): (Vec<_>, Vec<_>) =
            in_root.cloned().partition(|part| subtable.field(&part.copy()).is_some());
        (Self { parts, may_be_absent: self.may_be_absent }, uncopied.is_empty())
    }

    /// The equalities between a row and its children, for a key from [`Self::copied_to`].
    pub fn is_parent(&self, parent: &Aliased, child: &Aliased) -> Vec<String> {
        self.parts.iter().map(|part| self.equals(part, parent, &child.column(&part.copy()))).collect()
    }

    /// [`Self::bounds`] for the copies in a subtable.
    pub fn child_bounds(&self, child: &Aliased) -> Vec<String> {
        self.parts.iter().filter_map(|part| part.bounds(child, &part.copy())).collect()
    }

    /// Holds for the rows whose key may be `sent`, which has the text of each part as a record had it.
    pub fn may_be(&self, rows: &Aliased, sent: &[Option<String>]) -> String {
        let equals = |field: &Field, text: &str| match Scalar::of(field.kind()).filter(|_| !field.is_repeated()) {
            Some(scalar) => format!("{} = {}", rows.field(field), safe_cast(&quote::string(text), scalar.kind)),
            None => format!("{} != 'null'", json_text(&rows.field(field))),
        };
        let has_part = |(name, text): (&str, &Option<String>)| {
            let text = text.as_deref()?;
            any_of(&rows.family(name).map(|field| equals(field, text)).collect::<Vec<_>>())
        };
        let tests: Vec<String> = self.names().zip(sent).filter_map(has_part).collect();
        if tests.is_empty() { "TRUE".to_owned() } else { tests.join(" AND ") }
    }

    /// Each part that whole records have: its column's name, and its text in the record in the column `data`.
    pub fn in_record(&self, data: &str) -> Vec<(&str, String)> {
        self.parts.iter().filter_map(|part| Some((part.column.as_str(), part.field_of(data)?))).collect()
    }

    /// Whether a table of whole records may have rows whose key is only in the record. That is so if another loader
    /// made the table, or if its rules give the key no column.
    pub fn may_be_only_in_records(&self, table: &Table) -> bool {
        let named = self.parts.iter().filter(|part| part.field.is_some()).map(|part| part.column.as_str());
        let has_key_column = named.chain([names::GENERATED_KEY]).any(|column| table.field(column).is_some());
        table.label(labels::LAYOUT).is_none() || !has_key_column
    }

    fn is_read_from_records(&self, table: &Table) -> bool {
        self.parts.iter().any(|part| part.field.is_some()) && self.may_be_only_in_records(table)
    }

    /// A row without a key matches only itself, which makes its MERGE safe to repeat.
    fn sequence_if_absent(&self, rows: &Aliased) -> Option<String> {
        rows.table.field(SEQUENCE).filter(|_| self.may_be_absent)?;
        Some(format!("IF({}, {}, 0)", self.is_absent(rows), rows.column(SEQUENCE)))
    }

    fn equals(&self, part: &KeyPart, rows: &Aliased, other: &str) -> String {
        let own = rows.column(&part.column);
        let may_be_null = part.nullable || (self.may_be_absent && !part.split_columns(rows).is_empty());
        match !may_be_null && part.own_column(rows).is_some_and(is_comparable) {
            true => format!("{own} = {other}"),
            false => equal_as_json(&own, other),
        }
    }
}

impl KeyPart {
    fn own_column<'a>(&self, rows: &Aliased<'a>) -> Option<&'a Field> {
        rows.table.field(&self.column)
    }

    /// The columns for values that did not fit. They are sorted, so that two tables list them alike.
    fn split_columns<'a>(&self, rows: &Aliased<'a>) -> Vec<&'a Field> {
        let is_split = |field: &&Field| !field.name.eq_ignore_ascii_case(&self.column);
        let mut columns: Vec<&Field> = rows.family(&self.column).filter(is_split).collect();
        columns.sort_by_key(|field| field.lower_name());
        columns
    }

    /// The name of its column in a subtable.
    fn copy(&self) -> String {
        names::source_key(&self.column)
    }

    fn bounds(&self, rows: &Aliased, column: &str) -> Option<String> {
        let field = rows.table.field(column)?;
        // The range was taken in code-point order, which a collation does not follow.
        let range = self.range.as_ref().filter(|_| !self.nullable && !field.is_collated())?;
        Some(rows.is_within(field, range))
    }

    fn field_of(&self, data: &str) -> Option<String> {
        Some(text_at(data, &[Step::Key(self.field.clone()?)], true))
    }

    /// The column stands in where the record spells the key in another way than the settings do.
    fn text_in_record(&self, rows: &Aliased) -> Option<String> {
        let text = self.field_of(&rows.column(names::DATA))?;
        Some(match self.own_column(rows) {
            Some(field) => format!("COALESCE({text}, NULLIF({}, 'null'))", json_text(&rows.field(field))),
            None => text,
        })
    }
}

/// BigQuery joins only on equalities, so a match of NULL with NULL compares JSON text.
fn equal_as_json(one: &str, other: &str) -> String {
    format!("{} = {}", json_text(one), json_text(other))
}

fn json_text(value: &str) -> String {
    format!("TO_JSON_STRING({value})")
}

/// BigQuery partitions a window by no float, array, record or JSON value.
fn groupable(rows: &Aliased, field: &Field) -> String {
    let column = rows.field(field);
    match field.kind() {
        _ if !is_comparable(field) => json_text(&column),
        // Adding zero turns -0.0, which equals 0.0, into it.
        Type::Float => format!("CAST({column} + 0 AS STRING)"),
        _ => column,
    }
}
