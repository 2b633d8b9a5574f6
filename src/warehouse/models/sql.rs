//! The SQL of the models: the views that take JSON apart and give it types, and the views that read a table by its key.
//!
//! A [`Model`] has one view of text for each level of arrays, and one typed view that joins the levels again.

use std::collections::BTreeMap;

use super::levels::{Column, Content, Level, Levels, TypedPath};
use super::source::{Input, Source};
use crate::plan::system;
use crate::rules::names::{self, BATCHED_AT, EXTRA_FIELDS, EXTRACTED_AT, RECEIVED_AT, SEQUENCE};
use crate::rules::table::{Table, TableRef, Type};
use crate::warehouse::sql::aliased::Aliased;
use crate::warehouse::sql::json_path::{extract, text_at};
use crate::warehouse::sql::merge_rules::MergeRules;
use crate::warehouse::sql::{quote, window};
use crate::warehouse::upsert::sql::newest_rows;
use crate::warehouse::upsert::sql::partial::{self, Wanted};

/// The limit on the query of a view: <https://cloud.google.com/bigquery/quotas#view_limits>
const MAX_VIEW_CHARACTERS: usize = 256_000;

pub struct View {
    pub name: TableRef,
    pub query: String,
}

impl View {
    /// Why BigQuery would refuse the view.
    pub fn excess(&self) -> Option<String> {
        let name = &self.name;
        let size = self.query.chars().count();
        (size > MAX_VIEW_CHARACTERS).then(|| {
            format!("View {name} needs {size} characters of SQL, past BigQuery's limit of {MAX_VIEW_CHARACTERS}")
        })
    }
}

/// A field that the typed view casts from text.
pub struct CastField {
    pub name: String,
    pub kind: Type,
    /// Its text where that fails the cast, and otherwise NULL.
    pub misfit: String,
}

pub struct Model {
    source: Source,
    levels: Levels,
}

impl Model {
    /// Earlier fields have first claim on a name, so adding fields renames nothing.
    pub fn new(source: Source, fields: Vec<TypedPath>) -> Self {
        let levels = Levels::new(fields, source.system_columns());
        Self { source, levels }
    }

    /// Every view, each after those that it reads. The last is the typed one.
    pub fn views(&self) -> Vec<View> {
        let text = (0..self.levels.all().len())
            .filter_map(|level| Some(View { name: self.view_name(level)?, query: self.disassembly(level) }));
        text.chain([View { name: self.source.typed_view(), query: self.reassembly() }]).collect()
    }

    fn view_name(&self, level: usize) -> Option<TableRef> {
        match level {
            0 => self.source.root_view.clone(),
            _ => Some(self.source.sibling(&format!("{RAW_SUFFIX}__{}", self.levels.all()[level].path))),
        }
    }

    /// The text of a level, for a FROM clause.
    fn level_rows(&self, level: usize) -> String {
        self.view_name(level).map_or_else(|| parenthesized(&self.disassembly(level)), |view| quote::table(&view))
    }

    fn disassembly(&self, level: usize) -> String {
        match level {
            0 => self.record_level(&self.levels.all()[0]),
            _ => self.array_level(&self.levels.all()[level]),
        }
    }

    fn record_level(&self, level: &Level) -> String {
        let source = &self.source;
        let mut first: Vec<String> = source.row_id.iter().map(|id| aliased(id, ROW_ID)).collect();
        first.extend(source.inputs.iter().map(|input| aliased(&input.expression, &input.name)));
        first.extend(source.stamps.iter().map(|stamp| column(stamp)));

        let text = |field: &Column| match source.input_of(&field.path) {
            (Input { name, is_json: true, .. }, path) => text_at(&column(name), path, field.cast.reads_json),
            (Input { name, .. }, _) => column(name),
        };
        let mut columns: Vec<String> = source.row_id.iter().map(|_| column(ROW_ID)).collect();
        columns.extend(level.columns.iter().map(|field| aliased(&text(field), &field.name)));
        columns.extend(source.stamps.iter().map(|stamp| column(stamp)));
        self.over_source(&first, &columns)
    }

    fn array_level(&self, level: &Level) -> String {
        let source = &self.source;
        let (input, outermost) = source.input_of(&level.arrays[0].path);
        let mut first: Vec<String> = source.row_id.iter().map(|id| aliased(id, ROW_ID)).collect();
        first.extend(source.keys.iter().map(|(name, key)| aliased(key, name)));
        first.push(aliased(&input.expression, "document"));

        let mut columns = vec![column(ROW_ID)];
        columns.extend(source.keys.iter().map(|(name, _)| column(name)));
        let mut element = column("document");
        let mut joins = String::new();
        for (depth, array) in level.arrays.iter().enumerate() {
            let elements = extract("JSON_QUERY_ARRAY", &element, if depth == 0 { outermost } else { &array.path });
            let index = quote::name(&array.index);
            element = format!("element_{}", depth + 1);
            joins += &format!("\nCROSS JOIN UNNEST({elements}) AS {element} WITH OFFSET AS {index}");
            columns.push(index);
        }
        let text = |field: &Column| aliased(&text_at(&element, &field.path, field.cast.reads_json), &field.name);
        columns.extend(level.columns.iter().map(text));
        self.over_source(&first, &columns) + &joins
    }

    fn over_source(&self, first: &[String], columns: &[String]) -> String {
        let source = parenthesized(&format!("SELECT\n{}\n{}", listed(first), self.source.rows));
        format!("WITH source AS {source}\n\nSELECT\n{}\nFROM source AS t", listed(columns))
    }

    /// Levels are rolled up by joins, since BigQuery cannot correlate an ordered subquery with another table.
    fn reassembly(&self) -> String {
        let step = |level| format!("{} AS {}", self.step_name(level), parenthesized(&self.step(level)));
        let steps: Vec<String> = (0..self.levels.all().len()).rev().map(step).collect();
        format!("WITH {}\n\nSELECT * FROM {}", steps.join(",\n\n"), self.step_name(0))
    }

    fn step_name(&self, level: usize) -> String {
        match level {
            0 => "typed".to_owned(),
            _ => quote::name(&format!("typed_{}", self.levels.all()[level].path)),
        }
    }

    fn step(&self, id: usize) -> String {
        let level = &self.levels.all()[id];
        let mut inner = Vec::new();
        let (mut fields, _) = self.fields(level, level.group, &mut inner);
        let position: Vec<&str> = [ROW_ID].into_iter().chain(level.arrays.iter().map(|array| &*array.index)).collect();
        let using = position.iter().map(|name| quote::name(name)).collect::<Vec<_>>().join(", ");
        let join = |inner: usize| format!("\nLEFT JOIN {} USING ({using})", self.step_name(inner));
        let joins: String = inner.into_iter().map(join).collect();
        let rows = self.level_rows(id);

        let (index, outer) = position.split_last().expect("there is always the row's ID");
        if outer.is_empty() {
            fields.extend(self.source.stamps.iter().map(|stamp| column(stamp)));
            fields.extend(self.source.row_id.iter().map(|_| column(ROW_ID)));
            return format!("SELECT\n{}\nFROM {rows} AS t{joins}", listed(&fields));
        }
        let rows = if self.source.has_copies { format!("(SELECT DISTINCT * FROM {rows})") } else { rows };
        let mut columns: Vec<String> = outer.iter().map(|name| column(name)).collect();
        let groups = columns.join(", ");
        // Each element is a STRUCT, because an array that holds NULL cannot be stored.
        columns.push(format!("ARRAY_AGG(STRUCT(\n{}\n) ORDER BY {}) AS elements", listed(&fields), column(index)));
        format!("SELECT\n{}\nFROM {rows} AS t{joins}\nGROUP BY {groups}", listed(&columns))
    }

    /// The typed fields of a STRUCT, and what is NULL when it is absent. Notes the levels that it needs.
    fn fields(&self, level: &Level, group: usize, inner: &mut Vec<usize>) -> (Vec<String>, Vec<String>) {
        let mut fields = Vec::new();
        let mut signs = Vec::new();
        for member in &self.levels.groups()[group].members {
            let name = format!("{}{}", member.name, member.suffix);
            match member.content {
                Content::Column(id) => {
                    let cast = &level.columns[id].cast;
                    let text = column(&level.columns[id].name);
                    let is_unchanged = cast.kind == Type::String && name == level.columns[id].name;
                    fields.push(if is_unchanged { text.clone() } else { aliased(&cast.sql(&text), &name) });
                    if cast.keeps_misfits {
                        let name = format!("{}{}", member.name, names::suffix(Type::String));
                        fields.push(aliased(&cast.misfit(&text), &name));
                    }
                    signs.push(text);
                }
                Content::Group(id) => {
                    let (members, mut own) = self.fields(level, id, inner);
                    let absent = own.iter().map(|sign| format!("{sign} IS NULL")).collect::<Vec<_>>().join("\n  AND ");
                    let arms = format!("{absent},\nNULL,\nSTRUCT(\n{}\n)", listed(&members));
                    fields.push(aliased(&format!("IF(\n{}\n)", indented(&arms)), &name));
                    signs.append(&mut own);
                }
                Content::Level(id) => {
                    let elements = format!("{}.elements", self.step_name(id));
                    fields.push(aliased(&format!("IFNULL({elements}, [])"), &name));
                    signs.push(elements);
                    inner.push(id);
                }
            }
        }
        (fields, signs)
    }

    /// For each level, what follows FROM to read its text, and each of its fields that is cast.
    pub fn casts(&self) -> Vec<(String, Vec<CastField>)> {
        let of_level = |(id, level): (usize, &Level)| {
            let describe = |field: &Column| CastField {
                name: if id == 0 { field.name.clone() } else { format!("{}.{}", level.path, field.name) },
                kind: field.cast.kind,
                misfit: field.cast.misfit(&column(&field.name)),
            };
            let typed = level.columns.iter().filter(|field| field.cast.kind != Type::String);
            (format!("{} AS t", self.level_rows(id)), typed.map(describe).collect())
        };
        self.levels.all().iter().enumerate().map(of_level).collect()
    }
}

/// Stores a view in one step. The labels, description and clustering of the `old` table carry over.
pub fn materialize(table: &TableRef, view: &TableRef, label: (&str, &str), old: Option<&Table>) -> String {
    let mut labels = old.map_or_else(BTreeMap::new, |old| old.labels.clone());
    labels.insert(label.0.to_owned(), label.1.to_owned());
    let options = quote::options(&labels, old.and_then(Table::description));
    let property = |name: &str| old.and_then(|old| old.other.get(name));
    let clustered = property("clustering").and_then(|spec| spec["fields"].as_array()).into_iter().flatten();
    let clustered: Vec<String> = clustered.filter_map(|name| name.as_str().map(quote::name)).collect();
    let clustering =
        if clustered.is_empty() { String::new() } else { format!("\nCLUSTER BY {}", clustered.join(", ")) };
    let table = quote::table(table);
    let view = quote::table(view);
    format!("CREATE OR REPLACE TABLE {table}{clustering}\nOPTIONS ({options})\nAS SELECT * FROM {view}")
}

pub const RAW_SUFFIX: &str = "__raw";
/// Ties the levels of one row together.
pub const ROW_ID: &str = "_sdc_row_id";

/// A column of the rows being read, which are always `t`.
pub fn column(name: &str) -> String {
    format!("t.{}", quote::name(name))
}

fn aliased(expression: &str, name: &str) -> String {
    format!("{expression} AS {}", quote::name(name))
}

/// A literal never holds a line break, so every line can be indented.
fn indented(text: &str) -> String {
    format!("  {}", text.replace('\n', "\n  "))
}

pub fn listed(items: &[String]) -> String {
    indented(&items.join(",\n"))
}

fn parenthesized(query: &str) -> String {
    format!("(\n{}\n)", indented(query))
}

/// The newest row of each key. `keeps_ties` is for tables where one record is several rows.
pub fn latest_view(table: &Table, rules: &MergeRules, keeps_ties: bool) -> String {
    newest_rows(&Aliased::new(table, "t", &[]), rules, keeps_ties)
}

const VALID_FROM: &str = "_sdc_valid_from";
const VALID_TO: &str = "_sdc_valid_to";
const IS_CURRENT: &str = "_sdc_is_current";
pub const HISTORY_COLUMNS: [&str; 3] = [VALID_FROM, VALID_TO, IS_CURRENT];

/// A row starts a state if it differs from the row before it. Rows with no key at all are each a state of their own.
/// None for a table that does not say when its rows came.
pub fn history_view(table: &Table, rules: &MergeRules) -> Option<String> {
    let rows = Aliased::new(table, "t", &[]);
    let alias = &rows.alias;
    let is_timestamp = |name: &&str| table.field(name).is_some_and(|field| field.kind() == Type::Timestamp);
    let stamps = [EXTRACTED_AT, RECEIVED_AT, BATCHED_AT].into_iter().filter(is_timestamp);
    let seen_at = stamps.map(|name| rows.column(name)).reduce(|better, worse| format!("IFNULL({better}, {worse})"))?;
    table.field(SEQUENCE)?;

    let keyless = rules.key.is_absent(&rows);
    let in_order = window(&rules.key.groups(&rows), &[rows.column(SEQUENCE)]);
    let so_far = format!("{in_order} ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW");

    let data = table.fields().iter().filter(|field| !is_bookkeeping(&field.lower_name()));
    let data: Vec<String> = data.map(|field| rows.field(field)).collect();
    let deleted = rules.is_deleted(&rows).unwrap_or("FALSE".to_owned());
    let state = format!("IF({deleted}, 'deleted', TO_JSON_STRING(STRUCT({})))", data.join(", "));
    // The running maximum keeps a state from ending before it began, whatever the tap's clock did.
    let changes = format!(
        "SELECT {alias}.*, IF({keyless}, {seen_at}, MAX({seen_at}) OVER ({so_far})) AS {VALID_FROM}\n\
         FROM {}\nQUALIFY {keyless} OR {state} != IFNULL(LAG({state}) OVER ({in_order}), '')",
        partial::completed(&rows, rules, Wanted::Each)
    );
    Some(format!(
        "SELECT {alias}.*\nFROM (\n\
         SELECT {alias}.*, IF({keyless}, NULL, LEAD({alias}.{VALID_FROM}) OVER ({in_order})) AS {VALID_TO}, \
         ({keyless} OR LEAD(1) OVER ({in_order}) IS NULL) AS {IS_CURRENT}\n\
         FROM (\n{changes}\n) AS {alias}\n) AS {alias}\nWHERE NOT {deleted}"
    ))
}

/// Such a column, like a position in the source's log, differs in records that are otherwise the same.
fn is_bookkeeping(name: &str) -> bool {
    let is_singers = name.starts_with('_') && system::is_singer_metadata(name) && !name.starts_with(EXTRA_FIELDS);
    is_singers || name.starts_with("_ab_cdc_") || name.starts_with("_airbyte_")
}
