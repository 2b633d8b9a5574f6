//! Which layout a live table has, whether the configured one contradicts it, and which would continue it.

use foldhash::HashSet;

use super::bindings::Bindings;
use super::columns::{Column, Columns, Shape};
use super::system::is_singer_metadata;
use super::{FieldId, ROOT_TABLE};
use crate::rules::layouts::{Arrays, Layout, LayoutPolicy, Objects};
use crate::rules::names;
use crate::rules::refusal::{Refusal, Severity};
use crate::rules::table::{Field, Table, Type, labels};

/// What joins the names of flattened members in Stitch's tables.
pub(super) const STITCH_SEPARATOR: &str = "__";

/// What BigQuery holds for a stream before the run writes to it.
#[derive(Clone, Default)]
pub struct LiveTables {
    pub root: Option<Table>,
    pub subtables: Vec<Table>,
    /// Tables that are named like a subtable and are not one.
    pub foreign: Vec<String>,
}

impl LiveTables {
    pub(super) fn has_plain_arrays(&self) -> bool {
        self.root.as_ref().is_some_and(|table| match made_as(table) {
            Some(made) => made.policy().arrays == Arrays::Plain && any_field(table.fields(), &Field::is_repeated),
            None => any_field(table.fields(), &|field| field.is_repeated() && !is_wrapped(field)),
        })
    }
}

impl Layout {
    /// Whether a live table that passed the checks becomes this layout's, so that its label must say so.
    pub fn takes_over(self, table: &Table) -> bool {
        let fields = table.fields();
        match made_as(table) {
            Some(made) => made != self && !any_field(fields, &Field::is_repeated),
            // Only a label tells flattened columns from others.
            None => {
                let is_nested =
                    |field: &Field| field.is_repeated() || matches!(field.kind(), Type::Record | Type::Json);
                self.policy().objects == Objects::Columns && !fields.iter().any(is_nested)
            }
        }
    }
}

/// The layout that the label names.
pub(super) fn made_as(table: &Table) -> Option<Layout> {
    Layout::named(table.label(labels::LAYOUT)?)
}

/// Whether a column looks like Stitch's form of an array.
pub fn is_wrapped(field: &Field) -> bool {
    let is_value = |inner: &Field| names::family(inner) == names::VALUE;
    field.is_repeated() && !field.fields.is_empty() && field.fields.iter().all(is_value)
}

fn any_field(fields: &[Field], test: &dyn Fn(&Field) -> bool) -> bool {
    fields.iter().any(|field| test(field) || any_field(&field.fields, test))
}

/// What joins the names of flat columns in another loader's table that also has nested ones. None for any other table.
pub fn separator_beside_nested(table: &Table) -> Option<&'static str> {
    let fields = || table.fields().iter().filter(|field| !is_singer_metadata(&field.name));
    let is_nested = |field: &Field| field.is_repeated() || field.kind() == Type::Record;
    let is_joined =
        |field: &Field| names::unsuffixed(&field.name, field.kind(), field.is_repeated()).contains(STITCH_SEPARATOR);
    let is_mixed = table.label(labels::LAYOUT).is_none() && fields().any(is_nested) && fields().any(is_joined);
    is_mixed.then_some(STITCH_SEPARATOR)
}

/// What a table has that the configured layout would not make.
struct Conflict {
    /// Completes "Table users …".
    finding: String,
    fitting: Layout,
}

impl Conflict {
    fn new(finding: impl Into<String>, fitting: Layout) -> Self {
        Self { finding: finding.into(), fitting }
    }
}

/// Compares a stream's layout with the columns that its table had before the run.
pub(super) struct LayoutCheck<'a> {
    bindings: &'a Bindings,
    columns: &'a Columns,
}

impl<'a> LayoutCheck<'a> {
    pub(super) fn new(bindings: &'a Bindings, columns: &'a Columns) -> Self {
        Self { bindings, columns }
    }

    /// What can be told before any record: all of it for a table with a label, and whether `data` holds records.
    pub(super) fn check_table(&self) -> Result<(), Box<Refusal>> {
        let conflict = match self.columns.made_as() {
            _ if !self.columns.is_live() => None,
            Some(made) if made == self.bindings.options().layout || !self.is_bound_to(made.policy()) => None,
            Some(made) => Some(Conflict::new(format!("was made with `layout: {made}`"), made)),
            None => self.whole_record_conflict(),
        };
        self.refuse("", conflict)
    }

    /// Refuses objects in a field that the live table stores another way. `members` are their keys.
    pub(super) fn check_object(&self, id: FieldId, members: &[&str]) -> Result<(), Box<Refusal>> {
        self.refuse(&self.bindings.field(id).path, self.object_conflict(id, members))
    }

    /// The same for arrays. `members` are the keys of their elements.
    pub(super) fn check_array(&self, id: FieldId, members: &[&str]) -> Result<(), Box<Refusal>> {
        self.refuse(&self.bindings.field(id).path, self.array_conflict(id, members))
    }

    /// A table with flat columns beside RECORDs or REPEATED columns is of no one layout. A layout with RECORDs
    /// continues it, and leaves flat the objects that are so already.
    pub(super) fn continues_flat_columns(&self, id: FieldId, members: &[&str]) -> bool {
        let is_scalar = |column: &Column| column.scope.is_none() && column.kind() != Type::Json;
        self.bindings.options().layout.policy().objects == Objects::Record
            && self.columns_to_check(id).is_some_and(|live| live.iter().all(is_scalar))
            && members.iter().any(|member| self.is_flattened(id, member))
            && self.has_nested()
    }

    fn refuse(&self, path: &str, conflict: Option<Conflict>) -> Result<(), Box<Refusal>> {
        let Some(Conflict { finding, fitting }) = conflict else { return Ok(()) };
        let table = &self.columns.table(ROOT_TABLE).name;
        let layout = self.bindings.options().layout;
        Err(Severity::FailBatch.because(
            path,
            format!("Table {table} {finding}, which contradicts `layout: {layout}`"),
            format!("Set `layout: {fitting}` to continue it, or `table` to start a new one"),
        ))
    }

    /// Whether the table holds, or may hold, something that the configured layout would store another way.
    fn is_bound_to(&self, made: &LayoutPolicy) -> bool {
        let layout = self.bindings.options().layout.policy();
        let has = |test: fn(&Column) -> bool| self.all().any(|column| column.live && test(column));
        // The label does not say which `flatten_separator` was used, so any underscore may be one.
        let separator = made.fixed_separator.unwrap_or("_");
        layout.keeps_whole_records
            || has(|column| column.repeated)
            || (layout.objects != Objects::Record && has(|column| column.scope.is_some()))
            || (made.has_subtables() && self.columns.tables()[1..].iter().any(|table| table.live))
            || (made.objects == Objects::Columns && self.has_joined_names(separator))
            || (made.arrays == Arrays::Json && has(|column| column.kind() == Type::Json))
    }

    /// Whole records in `data` and a column for each field are different tables.
    fn whole_record_conflict(&self) -> Option<Conflict> {
        let options = self.bindings.options();
        let declared = self.declared_column_names();
        let structural = options.structural_columns();
        let root = self.columns.root_scope();
        let columns_of = |name: &str| self.columns.find(root, name).map_or(&[][..], |family| &family.columns);
        let is_live_json = |column: &Column| column.live && column.shape() == Shape::single(Type::Json);
        let has_data = columns_of(names::DATA).iter().any(is_live_json);
        let suits_both =
            |name: &str| structural.iter().any(|column| column == name) || (has_data && name == names::DATA);
        let others: Vec<&str> = self.live_fields().filter(|name| !suits_both(name)).collect();
        let declared_other = others.iter().find(|name| declared.contains(**name));
        if options.layout.policy().keeps_whole_records {
            // Beside `data`, an undeclared column is one that a person added.
            let name = declared_other.or(others.first().filter(|_| !has_data))?;
            let finding = format!("has a column for each field, such as {name}");
            return Some(Conflict::new(finding, self.likeliest_layout()));
        }
        let lacks_declared = declared.iter().any(|name| !is_singer_metadata(name) && columns_of(name).is_empty());
        let holds_records = match declared.contains(names::DATA) {
            true => others.is_empty() && lacks_declared,
            false => declared_other.is_none() && (others.is_empty() || lacks_declared),
        };
        let fitting = Layout::first_that(|policy| policy.keeps_whole_records);
        (has_data && holds_records).then(|| Conflict::new("keeps whole records in the JSON column data", fitting))
    }

    /// The top-level columns that the SCHEMA declares, and `data` if the settings name such a field.
    fn declared_column_names(&self) -> HashSet<String> {
        let options = self.bindings.options();
        let schema = self.bindings.schema();
        let mut sources = schema.property_names(&schema.root());
        if options.columns.iter().any(|rule| rule.path == names::DATA) {
            sources.push(names::DATA);
        }
        sources.into_iter().map(|source| options.own_name(source)).collect()
    }

    fn object_conflict(&self, id: FieldId, members: &[&str]) -> Option<Conflict> {
        let live = self.columns_to_check(id)?;
        let options = self.bindings.options();
        let objects = options.layout.policy().objects;
        let (form, suits, fitting) = if live.iter().any(|column| column.shape() == Shape::RECORD) {
            ("a RECORD", objects == Objects::Record, self.record_layout())
        } else if live.iter().any(|column| column.kind() == Type::Json) {
            // A JSON column among RECORDs is no contradiction: it holds any value.
            ("JSON", objects != Objects::Columns, json_columns_layout())
        } else if members.iter().any(|member| self.is_flattened(id, member)) {
            let joins_alike = objects == Objects::Columns && options.member_separator() == STITCH_SEPARATOR;
            match self.has_nested() {
                true => ("flat columns", joins_alike || objects == Objects::Record, self.record_layout()),
                false => ("flat columns", joins_alike, Layout::with_arrays(Arrays::Subtable)),
            }
        } else {
            return None;
        };
        (!suits).then(|| Conflict::new(format!("stores this object as {form}"), fitting))
    }

    fn is_flattened(&self, id: FieldId, member: &str) -> bool {
        let field = self.bindings.field(id);
        let joined = names::legal(format!("{}{STITCH_SEPARATOR}{}", field.stem, names::part(member)));
        let family = self.columns.find(self.columns.family(field.family).scope, &joined);
        family.is_some_and(|family| family.columns.iter().any(|column| column.live))
    }

    fn array_conflict(&self, id: FieldId, members: &[&str]) -> Option<Conflict> {
        let live = self.columns_to_check(id)?;
        let layout = self.bindings.options().layout.policy();
        // A plain array of `{"value": …}` looks just like a wrapped one.
        let own_value =
            layout.arrays == Arrays::Plain && members.iter().any(|member| names::column(member) == names::VALUE);
        let subtable = self.bindings.subtable_name(id, self.columns);
        let (form, fitting) = match live.iter().find(|column| column.repeated) {
            Some(column) if column.wrapped && !own_value => {
                ("a REPEATED RECORD of `value`", Layout::with_arrays(Arrays::Wrapped))
            }
            Some(_) => ("a plain REPEATED column", Layout::with_arrays(Arrays::Plain)),
            None if live.iter().any(|column| column.kind() == Type::Json) => {
                if layout.objects == Objects::Record || self.bindings.field(id).exploded {
                    return None;
                }
                ("JSON", json_columns_layout())
            }
            None if self.columns.tables().iter().any(|table| table.name == subtable) => {
                ("a subtable", Layout::with_arrays(Arrays::Subtable))
            }
            None => return None,
        };
        let suits = fitting.policy().arrays == layout.arrays;
        (!suits).then(|| Conflict::new(format!("stores this array as {form}"), fitting))
    }

    /// The field's columns, if they are all that shows how the table stores it.
    fn columns_to_check(&self, id: FieldId) -> Option<&[Column]> {
        let field = self.bindings.field(id);
        let in_doubt = self.columns.is_live() && self.columns.made_as().is_none();
        (in_doubt && field.fixed.is_none()).then(|| self.columns.family(field.family).columns.as_slice())
    }

    fn all(&self) -> impl Iterator<Item = &Column> {
        self.columns.families().iter().flat_map(|family| &family.columns)
    }

    /// The fields that have a live column at the top level, apart from metadata.
    fn live_fields(&self) -> impl Iterator<Item = &str> {
        let order = &self.columns.scope(self.columns.root_scope()).order;
        let live = order.iter().filter(|id| self.columns.column(**id).live);
        live.map(|id| self.columns.family(id.family).name.as_str()).filter(|name| !is_singer_metadata(name))
    }

    /// Whether the live table has a RECORD or a REPEATED column.
    fn has_nested(&self) -> bool {
        self.all().any(|column| column.live && (column.repeated || column.scope.is_some()))
    }

    fn has_joined_names(&self, separator: &str) -> bool {
        self.live_fields().any(|name| name.trim_matches('_').contains(separator))
    }

    /// For a table that has RECORDs.
    fn record_layout(&self) -> Layout {
        let has_plain_array = self.all().any(|column| column.repeated && !column.wrapped);
        Layout::with_arrays(if has_plain_array { Arrays::Plain } else { Arrays::Wrapped })
    }

    /// For a table with a column for each field.
    fn likeliest_layout(&self) -> Layout {
        if self.all().any(|column| column.repeated || column.scope.is_some()) {
            self.record_layout()
        } else if self.all().any(|column| column.kind() == Type::Json) {
            json_columns_layout()
        } else if self.has_joined_names(STITCH_SEPARATOR) {
            Layout::with_arrays(Arrays::Subtable)
        } else {
            Layout::default()
        }
    }
}

fn json_columns_layout() -> Layout {
    Layout::first_that(|policy| policy.objects == Objects::Json)
}
