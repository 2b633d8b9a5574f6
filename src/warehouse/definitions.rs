//! What each kind of table is made with.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use serde_json::json;

use crate::rules::names::{PRESENT_FIELDS, SOURCE_KEY_PREFIX};
use crate::rules::table::{Field, Mode, Table, TableRef, Type, labels};
use crate::warehouse::destination::{Granularity, TableSpec};

const MAX_CLUSTER_COLUMNS: usize = 4;

pub fn root(spec: &TableSpec, fields: Vec<Field>) -> Result<Table> {
    let mut table = Table::new(spec.table.clone(), fields);
    table.labels.insert(labels::LAYOUT.to_owned(), spec.layout.to_string());
    table.labels.extend(spec.owner.clone().map(|owner| (labels::STREAM.to_owned(), owner)));
    if spec.upserts() {
        table.labels.insert(labels::UNIQUE.to_owned(), unique_by(&spec.keys, &table));
    }
    if let Some(name) = &spec.partition_by {
        let field = column(&table, "partition_by", name)?;
        let by_hour = spec.partition_granularity == Granularity::Hour;
        match field.kind() {
            Type::Date if by_hour => bail!("{name} is a DATE, so `partition_granularity` cannot be hour. Use day"),
            Type::Timestamp | Type::DateTime | Type::Date if !field.is_repeated() => {}
            _ => bail!(
                "`partition_by` needs a timestamp or a date, and {name} in table {} is {}. \
                 Give it `type: TIMESTAMP` under `columns`, or choose another",
                spec.table,
                field.type_label()
            ),
        }
        let partitioning =
            json!({"type": format!("{:?}", spec.partition_granularity).to_uppercase(), "field": field.name});
        table.other.insert("timePartitioning".to_owned(), partitioning);
    }
    let clustering: Vec<&str> = match &spec.cluster_by {
        Some(names) => names.iter().map(|name| cluster_column(&table, name)).collect::<Result<_>>()?,
        None if spec.upserts() => {
            spec.keys.iter().filter_map(|key| cluster_column(&table, key).ok()).take(MAX_CLUSTER_COLUMNS).collect()
        }
        None => Vec::new(),
    };
    if !clustering.is_empty() {
        table.other.insert("clustering".to_owned(), json!({"fields": clustering}));
    }
    Ok(table)
}

fn column<'a>(table: &'a Table, setting: &str, name: &str) -> Result<&'a Field> {
    table.field(name).ok_or_else(|| {
        anyhow::anyhow!(
            "`{setting}` names {name}, which is neither declared with one type nor in the first batch for table {}. \
             Check its spelling, or set it under `streams` for the streams that have it",
            table.reference
        )
    })
}

fn cluster_column<'a>(table: &'a Table, name: &str) -> Result<&'a str> {
    let field = column(table, "cluster_by", name)?;
    if field.is_repeated() || matches!(field.kind(), Type::Float | Type::Time | Type::Json | Type::Record) {
        bail!(
            "`cluster_by` names {name} in table {}, but BigQuery cannot cluster by {}. Choose another",
            table.reference,
            field.type_label()
        );
    }
    Ok(&field.name)
}

/// Keys must not merge by letter case, and BigQuery clusters by no column that has a collation.
pub fn with_exact_keys<'a>(spec: &TableSpec, fields: &'a [Field]) -> Cow<'a, [Field]> {
    let is_exact = |column: &str| {
        let mut named = spec.keys.iter().chain(spec.cluster_by.iter().flatten());
        column.starts_with(SOURCE_KEY_PREFIX) || named.any(|name| name.eq_ignore_ascii_case(column))
    };
    let mut adjusted = Cow::Borrowed(fields);
    for (position, field) in fields.iter().enumerate() {
        if field.kind() == Type::String && is_exact(&field.name) {
            adjusted.to_mut()[position] = field.clone().without_default_collation();
        }
    }
    adjusted
}

pub fn subtable(root: &TableRef, name: &str, fields: Vec<Field>) -> Table {
    let mut table = Table::new(root.dataset.table(name), fields);
    table.labels.insert(labels::ROOT.to_owned(), labels::value(&root.name));
    table
}

/// The value of the label [`labels::UNIQUE`]. Key parts with no column are marked, so that a part which never had
/// one can be told from one whose column was dropped.
pub fn unique_by(keys: &[String], table: &Table) -> String {
    let keys: Vec<String> =
        keys.iter().map(|key| if table.field(key).is_some() { key.clone() } else { format!("{key}:null") }).collect();
    labels::value(&keys.join(","))
}

pub fn expire(table: &mut Table, lifetime: Duration) {
    let expires = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + lifetime;
    table.other.insert("expirationTime".to_owned(), expires.as_millis().to_string().into());
}

/// A table for rows on their way to `live`, under the same encryption key.
pub fn modelled_on(live: &Table, name: TableRef) -> Table {
    let mut table = Table::new(name, copy_of(live.fields()));
    table.other.extend(live.encryption().map(|key| ("encryptionConfiguration".to_owned(), key)));
    table
}

/// Like [`modelled_on`], with the column in which the rows of partial records list their fields.
pub fn for_new_rows(spec: &TableSpec, live: &Table, name: TableRef) -> Table {
    let mut table = modelled_on(live, name);
    if spec.has_partial_rows && live.reference == spec.table && live.field(PRESENT_FIELDS).is_none() {
        table.fields_mut().push(Field::new(PRESENT_FIELDS, Type::String, Mode::Nullable).without_default_collation());
    }
    table
}

/// The columns that the loader writes, with the same order and collations, and with none of their protection.
pub fn copy_of(fields: &[Field]) -> Vec<Field> {
    let copy = |field: &Field| field.plain_copy(copy_of(&field.fields)).without_default_collation();
    let mut copies = Vec::with_capacity(fields.len());
    copies.extend(fields.iter().filter(|field| !field.is_generated()).map(copy));
    copies
}
