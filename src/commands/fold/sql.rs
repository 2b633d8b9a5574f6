//! The script that merges a field's split columns into one.
//!
//! BigQuery allows no DDL in a transaction, so the script is made safe in another way. Values are only ever copied,
//! and after each statement the table has ordinary split columns, which the loader can continue. From `qty` INT64 to
//! FLOAT64, they are:
//!
//! 1. `qty` INT64 and `qty__fl`, which is added if need be and then filled.
//! 2. `qty__it` and `qty` FLOAT64, after one statement has renamed both. So the name `qty` is never missing.
//! 3. `qty` alone, once it is seen to hold every value.
//!
//! The script reads the table's columns first, and goes on from the stage that it finds. It changes the table at most
//! five times, which is the limit for ten seconds: <https://cloud.google.com/bigquery/quotas#standard_tables>

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::rules::table::{Field, Mode, Table, Type, labels};
use crate::rules::{limits, names};
use crate::warehouse::sql::aliased::Aliased;
use crate::warehouse::sql::casts::{self, SCALARS, Scalar};
use crate::warehouse::sql::quote;

/// The script's variable for the field's columns and their types.
const FOUND: &str = "_sdc_columns";

pub struct Fold<'a> {
    rows: Aliased<'a>,
    /// The one column that is left at the end.
    result: Column,
    columns: Vec<Column>,
}

impl<'a> Fold<'a> {
    /// Fails with the reason if the field cannot be folded.
    pub fn new(table: &'a Table, field: &str, scalar: Scalar, keys: &[String]) -> Result<Self> {
        let (name, columns) = foldable_columns(table, field, keys)?;
        let fold = Self { rows: Aliased::new(table, "t", &[]), result: Column { name, scalar }, columns };
        let field = &fold.result.name;
        let place = &table.reference;
        for name in fold.possible_names() {
            ensure!(
                table.field(&name).is_none() || fold.has(&name),
                "Column {name} of table {place} is named like a split column of {field}, but has another type. \
                 Rename it first"
            );
        }
        ensure!(
            fold.columns.contains(&fold.result) || fold.split(scalar).name.len() <= limits::COLUMN_NAME,
            "The name {field} leaves no room for the suffix of a split column. Give the column a shorter one first"
        );
        if let Some(bare) = fold.bare().filter(|bare| bare.scalar != scalar) {
            ensure!(
                !fold.has(&fold.split(bare.scalar).name),
                "Field {field} of table {place} has two columns of type {0}. Fold it with --type {0} first",
                bare.scalar.kind
            );
        }
        Ok(fold)
    }

    pub fn is_done(&self) -> bool {
        self.columns == [self.result.clone()]
    }

    /// `waiting_tables` is a regular expression for the names of the tables whose rows wait to replace this one's.
    /// `views` are the loader's own views of the table.
    pub fn script(&self, waiting_tables: &str, views: &[Table]) -> String {
        let Column { name, scalar } = &self.result;
        let done = vec![self.result.clone()];
        let mut stages = Vec::new();
        let mut blocks = Vec::new();
        let mut swapped = self.columns.clone();
        if !self.columns.contains(&self.result) {
            let successor = self.successor();
            let others: Vec<Column> = self.columns.iter().filter(|column| **column != successor).cloned().collect();
            stages =
                vec![described(&self.columns), described(&[&others[..], std::slice::from_ref(&successor)].concat())];
            stages.dedup();
            blocks.push(when(&format!("{FOUND} IN ({})", stages.join(", ")), &self.swap(&successor, &others)));
            let set_aside = |column: Column| if column.name == *name { self.split(column.scalar) } else { column };
            swapped = others.into_iter().map(set_aside).chain(done.clone()).collect();
        }
        let leftovers: Vec<Column> = swapped.iter().filter(|column| **column != self.result).cloned().collect();
        if !leftovers.is_empty() {
            blocks.push(when(&format!("{FOUND} != {}", described(&done)), &self.absorb(&leftovers)));
            stages.push(described(&swapped));
        }
        stages.push(described(&done));

        let heading = format!(
            "-- Leaves {} as one column of type {}. Run it as one script, while nothing loads into the table.\n\
             -- It stops before any change if a value would not convert. If it is interrupted, run it again.",
            quote::name(name),
            scalar.sql
        );
        blocks.extend(views.iter().filter_map(|view| self.mend(view)));
        [vec![heading], self.guards(&stages, waiting_tables), blocks].concat().join("\n\n")
    }

    fn guards(&self, stages: &[String], waiting_tables: &str) -> Vec<String> {
        let table = &self.rows.table.reference;
        let catalog = format!(
            "{}.{}.INFORMATION_SCHEMA",
            quote::name(&table.dataset.project),
            quote::name(&table.dataset.dataset)
        );
        let names: Vec<String> = self.possible_names().iter().map(|name| quote::string(name)).collect();
        vec![
            format!(
                "DECLARE {FOUND} STRING DEFAULT (\n  \
                 SELECT STRING_AGG(CONCAT(LOWER(column_name), ' ', data_type), ', ' ORDER BY LOWER(column_name))\n  \
                 FROM {catalog}.COLUMNS\n  \
                 WHERE table_name = {} AND LOWER(column_name) IN ({})\n);",
                quote::string(&table.name),
                names.join(", ")
            ),
            assertion(
                &format!("{FOUND} IN (\n  {}\n)", stages.join(",\n  ")),
                "The columns have changed since this script was printed. Run the fold command again",
            ),
            assertion(
                &format!(
                    "NOT EXISTS (\n  SELECT 1 FROM {catalog}.TABLES WHERE REGEXP_CONTAINS(table_name, {})\n)",
                    quote::string(waiting_tables)
                ),
                "Rows of a full refresh wait for this table. Let it finish, and run this script again",
            ),
        ]
    }

    /// Fills the column of the right type, and gives it the field's name.
    fn swap(&self, successor: &Column, others: &[Column]) -> Vec<String> {
        let old_name = quote::name(&successor.name);
        let new_name = quote::name(&self.result.name);
        let mut statements = Vec::new();
        if !others.is_empty() {
            let existing = self.columns.iter().find(|column| *column == successor);
            statements.push(self.assert_convertible(existing, others));
        }
        let description = self.bare().and_then(|bare| self.rows.table.field(&bare.name)?.description.as_deref());
        let options = description.map(|text| format!(" OPTIONS (description = {})", quote::string(text)));
        if !self.columns.contains(successor) {
            let options = options.unwrap_or_default();
            statements
                .push(self.alter(&format!("ADD COLUMN IF NOT EXISTS {old_name} {}{options}", successor.scalar.sql)));
        } else if let Some(options) = options {
            statements.push(self.alter(&format!("ALTER COLUMN {old_name} SET{options}")));
        }
        if !others.is_empty() {
            statements.push(self.fill(successor, others));
        }
        let set_aside = self.bare().map(|bare| (new_name.clone(), quote::name(&self.split(bare.scalar).name)));
        let renames = set_aside.into_iter().chain([(old_name, new_name)]);
        let renames: Vec<String> = renames.map(|(from, to)| format!("RENAME COLUMN {from} TO {to}")).collect();
        statements.push(self.alter(&renames.join(",\n  ")));
        statements
    }

    /// Copies what is still missing, which after a swap is what was loaded during an interruption, and drops the rest.
    fn absorb(&self, leftovers: &[Column]) -> Vec<String> {
        let drops: Vec<String> =
            leftovers.iter().map(|column| format!("DROP COLUMN {}", quote::name(&column.name))).collect();
        vec![
            self.assert_convertible(Some(&self.result), leftovers),
            self.fill(&self.result, leftovers),
            assertion(
                &self.all_equal(Some(&self.result), leftovers, &self.value(&self.result)),
                "Rows were loaded while this script ran. Stop the loader, and run this script again",
            ),
            self.alter(&drops.join(",\n  ")),
        ]
    }

    /// A view that names a dropped column would fail. Only the next load knows the stream well enough to write it anew,
    /// so until then it reads NULL in that column's place. None if the view needs nothing.
    fn mend(&self, view: &Table) -> Option<String> {
        let query = view.view_query()?;
        let splits = SCALARS.into_iter().filter_map(|(kind, _)| Scalar::of(kind)).map(|scalar| self.split(scalar));
        let null = |column: &Column| format!("CAST(NULL AS {}) AS {}", column.scalar.sql, quote::name(&column.name));
        let is_broken = |column: &Column| query.contains(&quote::name(&column.name)) && !query.contains(&null(column));
        let dropped: Vec<Column> = splits.filter(is_broken).collect();
        if dropped.is_empty() {
            return None;
        }
        let table = quote::table(&self.rows.table.reference);
        let nulls: Vec<String> = dropped.iter().map(null).collect();
        let names: Vec<String> = dropped.iter().map(|column| quote::name(&column.name)).collect();
        Some(format!(
            "CREATE OR REPLACE VIEW {}\nOPTIONS ({})\nAS SELECT * EXCEPT ({}) FROM (\n{}\n);",
            quote::table(&view.reference),
            quote::options(&view.labels, view.description()),
            names.join(", "),
            query.replace(&table, &format!("(SELECT *, {} FROM {table})", nulls.join(", ")))
        ))
    }

    fn assert_convertible(&self, target: Option<&Column>, sources: &[Column]) -> String {
        let Column { name, scalar } = &self.result;
        let message = format!(
            "A value of {name} does not convert exactly to {}, or a row has two different values. \
             The query in this ASSERT lists those rows. Correct them, or fold to another type, such as STRING",
            scalar.sql
        );
        let merged = coalesced(target.map(|target| self.value(target)).into_iter().chain(self.converted_all(sources)));
        assertion(&self.all_equal(target, sources, &merged), &message)
    }

    /// Whether every value of the sources converts to `merged`.
    fn all_equal(&self, target: Option<&Column>, sources: &[Column], merged: &str) -> String {
        let all: Vec<Column> = target.into_iter().chain(sources).cloned().collect();
        let differs = |column: &Column| {
            let value = self.own_value(column, &all);
            let converted = self.converted(&value, column);
            format!("({value} IS NOT NULL AND (_sdc_merged IS NULL OR {converted} IS DISTINCT FROM _sdc_merged))")
        };
        let names: Vec<String> = all.iter().map(|column| self.value(column)).collect();
        let differences: Vec<String> = sources.iter().map(differs).collect();
        format!(
            "NOT EXISTS (\n  SELECT * FROM (\n    SELECT {}, {merged} AS _sdc_merged\n    FROM {}\n    WHERE {}\n  ) AS {}\n  WHERE {}\n)",
            names.join(", "),
            self.rows.named(),
            self.rows.all_of([]),
            self.rows.alias,
            differences.join("\n    OR ")
        )
    }

    fn fill(&self, target: &Column, sources: &[Column]) -> String {
        let merged = coalesced(self.converted_all(sources));
        let is_missing = [format!("{} IS NULL", self.value(target)), format!("{merged} IS NOT NULL")];
        let table = self.rows.named();
        let name = quote::name(&target.name);
        format!("UPDATE {table}\nSET {name} = {merged}\nWHERE {};", self.rows.all_of(is_missing))
    }

    fn converted_all(&self, sources: &[Column]) -> Vec<String> {
        sources.iter().map(|column| self.converted(&self.own_value(column, sources), column)).collect()
    }

    fn converted(&self, value: &str, column: &Column) -> String {
        casts::convert(value, column.scalar, self.result.scalar)
    }

    /// The column's value, or NULL where that is only the nearest to the exact one in another of these columns.
    fn own_value(&self, column: &Column, among: &[Column]) -> String {
        let value = self.value(column);
        let is_time = matches!(column.scalar.kind, Type::Timestamp | Type::DateTime | Type::Time);
        let finer: &[Type] = match column.scalar.kind {
            Type::Float => &[Type::Integer, Type::Numeric, Type::BigNumeric, Type::String],
            Type::Numeric => &[Type::BigNumeric, Type::String],
            Type::BigNumeric => &[Type::String],
            _ if is_time => &[Type::String],
            _ => &[],
        };
        // These cut a time to microseconds, as its load did.
        let rewrites = if is_time { &casts::TIMESTAMP_SPELLINGS[..] } else { &[] };
        let is_nearest = |exact: &Column| {
            let exact = rewrites.iter().fold(self.value(exact), |text, rewrite| rewrite.sql(&text));
            format!("{value} = {}", casts::safe_cast(&exact, column.scalar.kind))
        };
        let tests: Vec<String> =
            among.iter().filter(|other| finer.contains(&other.scalar.kind)).map(is_nearest).collect();
        if tests.is_empty() { value } else { format!("IF({}, NULL, {value})", tests.join(" OR ")) }
    }

    fn value(&self, column: &Column) -> String {
        self.rows.column(&column.name)
    }

    fn alter(&self, actions: &str) -> String {
        format!("ALTER TABLE {}\n  {actions};", quote::table(&self.rows.table.reference))
    }

    fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name))
    }

    fn bare(&self) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == self.result.name)
    }

    /// The split column that gets the field's name.
    fn successor(&self) -> Column {
        let existing = self.columns.iter().find(|column| column.scalar == self.result.scalar);
        existing.cloned().unwrap_or_else(|| self.split(self.result.scalar))
    }

    fn split(&self, scalar: Scalar) -> Column {
        Column { name: format!("{}{}", self.result.name, names::suffix(scalar.kind)), scalar }
    }

    /// In lower case.
    fn possible_names(&self) -> Vec<String> {
        let kinds = SCALARS.into_iter().map(|(kind, _)| kind).chain([Type::Record, Type::Json]);
        let suffixes = [""].into_iter().chain(kinds.map(names::suffix)).chain([names::ARRAY_SUFFIX]);
        suffixes.map(|suffix| format!("{}{suffix}", self.result.name.to_lowercase())).collect()
    }
}

/// What [`FOUND`] holds for these columns, as a literal.
fn described(columns: &[Column]) -> String {
    let mut described: Vec<String> =
        columns.iter().map(|column| format!("{} {}", column.name.to_lowercase(), column.scalar.sql)).collect();
    described.sort();
    quote::string(&described.join(", "))
}

fn coalesced(values: impl IntoIterator<Item = String>) -> String {
    match values.into_iter().collect::<Vec<_>>().as_slice() {
        [only] => only.clone(),
        several => format!("COALESCE({})", several.join(", ")),
    }
}

fn assertion(condition: &str, message: &str) -> String {
    format!("ASSERT {condition} AS {};", quote::string(message))
}

/// BigQuery looks for a statement's columns only when it reaches the statement.
fn when(condition: &str, statements: &[String]) -> String {
    let indented: Vec<String> = statements.iter().map(|text| format!("  {}", text.replace('\n', "\n  "))).collect();
    format!("IF {condition} THEN\n\n{}\n\nEND IF;", indented.join("\n\n"))
}

/// Its successor would lack any property of a column. These do not matter, because the values are stored already.
const HARMLESS_PROPERTIES: [&str; 1] = ["roundingMode"];
/// What messages call the others, by their names in the REST API.
const PROPERTIES: [(&str, &str); 10] = [
    ("policyTags", "a policy tag"),
    ("categories", "a policy tag"),
    ("dataPolicies", "a data policy"),
    ("dataPolicyList", "a data policy"),
    ("dataGovernanceTagsInfo", "a governance tag"),
    ("defaultValueExpression", "a default value"),
    ("generatedColumn", "a generated value"),
    ("collation", "a collation"),
    ("maxLength", "a maximum length"),
    ("precision", "a precision"),
];

#[derive(Clone, PartialEq)]
struct Column {
    name: String,
    scalar: Scalar,
}

/// The field's name as the table spells it, and its columns. `written` is a column's name or the source's.
fn foldable_columns(table: &Table, written: &str, keys: &[String]) -> Result<(String, Vec<Column>)> {
    let name = &table.reference;
    ensure!(
        table.kind() == "TABLE" && table.label(labels::OWNER.0).is_none() && !names::is_system_table(&name.name),
        "{name} is not a table that a stream loads into. Name the stream's own table"
    );
    let rows = Aliased::new(table, "t", &[]);
    let has_columns = |field: &String| rows.family(field).next().is_some();
    let Some(field) = [written.to_lowercase(), names::column(written)].into_iter().find(has_columns) else {
        let Some(split) = table.field(written) else {
            bail!(
                "Table {name} has no top-level field {written:?}. Check its spelling. Nested fields cannot be folded"
            );
        };
        let field = names::family(split);
        bail!("{written} is a split column of table {name}. Pass --column {field}");
    };
    let column = |column: &Field| {
        let refusal = |reason: &str| format!("Column {} of table {name} cannot be folded: {reason}", column.name);
        if let Some(reason) = obstacle(table, column, &field, keys) {
            bail!(refusal(&reason));
        }
        let scalar = Scalar::of(column.kind()).filter(|_| !column.is_repeated());
        let scalar = scalar.with_context(|| refusal(&format!("it is {}. {RELOAD}", column.type_label())))?;
        Ok(Column { name: column.name.to_string(), scalar })
    };
    let columns = rows.family(&field).map(column).collect::<Result<_>>()?;
    Ok((table.field(&field).map_or(field.clone(), |bare| bare.name.to_string()), columns))
}

const RELOAD: &str = "Set a `type` under `columns`, and load into a new table";

/// BigQuery neither drops nor renames a partition, cluster or constraint column:
/// <https://cloud.google.com/bigquery/docs/reference/standard-sql/data-definition-language#alter_table_drop_column_statement>
fn obstacle(table: &Table, column: &Field, field: &str, keys: &[String]) -> Option<String> {
    let is_column = |name: &str| name.eq_ignore_ascii_case(&column.name);
    let property = |name: &str| table.other.get(name).unwrap_or(&Value::Null);
    let constraints = property("tableConstraints");
    let references = items(&constraints["foreignKeys"]).flat_map(|key| items(&key["columnReferences"]));
    let constrained =
        items(&constraints["primaryKey"]["columns"]).chain(references.map(|pair| &pair["referencingColumn"]));
    let roles = [
        (field.starts_with("_sdc_") || field == names::GENERATED_KEY, "a system column"),
        (keys.iter().any(|key| key.eq_ignore_ascii_case(field)), "part of the key"),
        (constrained.filter_map(Value::as_str).any(is_column), "part of a key constraint"),
        (table.partition_column().is_some_and(is_column), "the partition column"),
        (items(&property("clustering")["fields"]).filter_map(Value::as_str).any(is_column), "a cluster column"),
    ];
    if let Some((_, role)) = roles.iter().find(|(applies, _)| *applies) {
        return Some(format!("it is {role}. {RELOAD}"));
    }
    let setting = match column.properties().find(|name| !HARMLESS_PROPERTIES.contains(name)) {
        Some(name) => PROPERTIES.into_iter().find(|(known, _)| *known == name).map_or(name, |(_, words)| words),
        None => (column.mode == Mode::Required).then_some("the mode REQUIRED")?,
    };
    Some(format!(
        "it has {setting}, which the merged values would lose. Remove that first, and set it again afterwards"
    ))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
