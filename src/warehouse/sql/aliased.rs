//! A table under an alias, and reading one table in the shape of another.

use super::key::Bounds;
use super::quote;
use crate::rules::names::{self, TABLE_VERSION};
use crate::rules::table::{Field, NameIndex, Table, Type};

pub struct Aliased<'a> {
    pub table: &'a Table,
    pub alias: String,
}

impl<'a> Aliased<'a> {
    /// An alias that no column of `among` has, since a column could be taken for it.
    pub fn new(table: &'a Table, wanted: &str, among: &[&Table]) -> Self {
        let mut alias = wanted.to_owned();
        while among.iter().chain([&table]).any(|table| table.field(&alias).is_some()) {
            alias.push('_');
        }
        Self { table, alias }
    }

    /// The table with its alias, for a FROM clause.
    pub fn named(&self) -> String {
        format!("{} AS {}", quote::table(&self.table.reference), self.alias)
    }

    /// A column by its name, in any letter case.
    pub fn column(&self, name: &str) -> String {
        quote::column(&self.alias, self.table.field(name).map_or(name, |field| &field.name))
    }

    /// Unlike [`Self::column`], this does not search the table, which may have 10,000 columns.
    pub fn field(&self, field: &Field) -> String {
        quote::column(&self.alias, &field.name)
    }

    /// An array counts as NULL when it is empty.
    pub fn is_null(&self, field: &Field) -> String {
        is_null(&self.field(field), field)
    }

    /// A timestamp among the bounds is in UTC.
    pub fn is_within(&self, field: &Field, (least, greatest): &Bounds) -> String {
        let literal = |text: &str| match field.kind() {
            Type::Integer => text.to_owned(),
            Type::String => quote::string(text),
            Type::Timestamp => format!("TIMESTAMP {}", quote::string(&format!("{}+00", text.trim_end_matches("+00")))),
            kind => format!("{kind} {}", quote::string(text)),
        };
        format!("{} BETWEEN {} AND {}", self.field(field), literal(least), literal(greatest))
    }

    /// The table with its alias and a WHERE clause.
    pub fn filtered(&self, conditions: impl IntoIterator<Item = String>) -> String {
        format!("{} WHERE {}", self.named(), self.all_of(conditions))
    }

    /// The rows that meet the conditions, under the same alias, for one side of a join.
    pub fn subquery(&self, conditions: impl IntoIterator<Item = String>) -> String {
        format!("(SELECT {0}.* FROM {1}) AS {0}", self.alias, self.filtered(conditions))
    }

    /// Holds if the two rows come from one record, as a row and its children do.
    pub fn same_record(&self, other: &Self) -> String {
        format!("{} = {}", self.column(names::SEQUENCE), other.column(names::SEQUENCE))
    }

    /// The bare column of a field and its split siblings.
    pub fn family(&self, name: &str) -> impl Iterator<Item = &'a Field> {
        let name = name.to_lowercase();
        let belongs = move |field: &&Field| {
            let starts_so = field.name.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(&name));
            (starts_so || !name.is_ascii()) && names::family(field) == name
        };
        self.table.fields().iter().filter(belongs)
    }

    /// The conditions joined by AND, with one that is always true where the table demands a partition filter.
    pub fn all_of(&self, conditions: impl IntoIterator<Item = String>) -> String {
        let conditions: Vec<String> = conditions.into_iter().chain(self.partition_filter()).collect();
        if conditions.is_empty() { "TRUE".to_owned() } else { conditions.join(" AND ") }
    }

    pub fn partition_filter(&self) -> Option<String> {
        if !self.table.requires_partition_filter() {
            return None;
        }
        let column = self.column(self.table.partition_column().unwrap_or("_PARTITIONTIME"));
        Some(format!("({column} IS NULL OR {column} IS NOT NULL)"))
    }

    /// Reads each [`written`] column of `shape` from this table, which has them all. A STRUCT whose fields stand in
    /// another order also gets the expression that puts them right.
    pub fn values_for(&'a self, shape: &'a Table) -> impl Iterator<Item = (String, Option<String>)> {
        with_namesakes(written(shape), self.table.fields()).map(|(wanted, own)| {
            let column = self.field(own.unwrap_or(wanted));
            let reordered = own.and_then(|own| reordered(&column, own, wanted, 0));
            (column, reordered)
        })
    }
}

/// `expression AS name` for each STRUCT whose fields stand in another order in `shape`.
pub fn reordered_structs(rows: &Aliased, shape: &Table) -> Vec<String> {
    let structs = written(shape).filter(|field| field.kind() == Type::Record);
    let replacement = |(wanted, own): (&Field, Option<&Field>)| {
        Some(format!("{} AS {}", reordered(&rows.field(own?), own?, wanted, 0)?, quote::name(&wanted.name)))
    };
    with_namesakes(structs, rows.table.fields()).filter_map(replacement).collect()
}

/// A row's version. Rows from before the table had that column count as unversioned.
pub fn version_of(rows: &Aliased) -> String {
    or_zero(rows, TABLE_VERSION)
}

pub fn sequence_of(rows: &Aliased) -> String {
    or_zero(rows, names::SEQUENCE)
}

fn or_zero(rows: &Aliased, column: &str) -> String {
    rows.table.field(column).map_or("0".to_owned(), |_| format!("IFNULL({}, 0)", rows.column(column)))
}

/// Whether `value`, which has the type of `field`, is NULL or an empty array.
pub fn is_null(value: &str, field: &Field) -> String {
    if field.is_repeated() { format!("IFNULL(ARRAY_LENGTH({value}), 0) = 0") } else { format!("{value} IS NULL") }
}

/// Whether `=` and `<` take the column's values.
pub fn is_comparable(field: &Field) -> bool {
    !field.is_repeated() && !matches!(field.kind(), Type::Record | Type::Json | Type::Other)
}

/// The columns that a statement may write, which leaves out the generated ones.
pub fn written(table: &Table) -> impl Iterator<Item = &Field> {
    table.fields().iter().filter(|field| !field.is_generated())
}

pub fn has_generated_columns(table: &Table) -> bool {
    table.fields().iter().any(Field::is_generated)
}

/// The quoted names of the [`written`] columns.
pub fn column_names(table: &Table) -> Vec<String> {
    written(table).map(|field| quote::name(&field.name)).collect()
}

/// Whether an INSERT can do without the names of the columns.
pub fn takes_rows_by_position(from: &Table, to: &Table) -> bool {
    !to.is_partitioned_by_ingestion()
        && !has_generated_columns(to)
        && !has_generated_columns(from)
        && column_names(from) == column_names(to)
}

/// What no column's name starts with, for the columns that a subquery adds.
pub fn unused_prefix(tables: &[&Table]) -> String {
    let mut prefix = "x_".to_owned();
    let columns = || tables.iter().flat_map(|table| table.fields());
    while columns().any(|field| field.name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(&prefix)))
    {
        prefix.push('_');
    }
    prefix
}

/// Each wanted field beside the one of `own` that has its name.
fn with_namesakes<'a>(
    wanted: impl IntoIterator<Item = &'a Field>,
    own: &'a [Field],
) -> impl Iterator<Item = (&'a Field, Option<&'a Field>)> {
    let mut index = NameIndex::new(own, |field| &field.name);
    wanted.into_iter().map(move |field| (field, index.position(&field.name).map(|position| &own[position])))
}

/// STRUCTs assign by position, so one whose fields stand in another order is built again by name.
fn reordered(value: &str, field: &Field, wanted: &Field, depth: usize) -> Option<String> {
    if field.kind() != Type::Record || same_order(field, wanted) {
        return None;
    }
    let element = format!("_element_{depth}");
    let position = format!("_position_{depth}");
    let record = if field.is_repeated() { &element } else { value };
    let members = with_namesakes(&wanted.fields, &field.fields).map(|(member, own)| {
        let name = quote::name(&member.name);
        let value = format!("{record}.{name}");
        format!("{} AS {name}", own.and_then(|own| reordered(&value, own, member, depth + 1)).unwrap_or(value))
    });
    let rebuilt = format!("STRUCT({})", members.collect::<Vec<_>>().join(", "));
    Some(match field.is_repeated() {
        true => format!(
            "ARRAY(SELECT {rebuilt} FROM UNNEST({value}) AS {element} WITH OFFSET AS {position} ORDER BY {position})"
        ),
        false => format!("IF({value} IS NULL, NULL, {rebuilt})"),
    })
}

fn same_order(one: &Field, other: &Field) -> bool {
    let same = |(one, other): (&Field, &Field)| one.name.eq_ignore_ascii_case(&other.name) && same_order(one, other);
    one.fields.len() == other.fields.len() && one.fields.iter().zip(&other.fields).all(same)
}
