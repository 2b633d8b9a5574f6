//! The statements of an upsert: the MERGE, the checks of a table's key, and the change of that key.
//!
//! [`partial`] has the MERGE for records that leave fields out, and [`staged`] the queries that run before a MERGE.

pub mod partial;
pub mod staged;

use self::partial::Wanted;
use crate::rules::limits;
use crate::rules::names::{self, PRESENT_FIELDS, SEQUENCE};
use crate::rules::table::{Table, TableRef};
use crate::warehouse::sql::aliased::{
    Aliased, column_names, has_generated_columns, reordered_structs, takes_rows_by_position, unused_prefix,
};
use crate::warehouse::sql::key::RowKey;
use crate::warehouse::sql::merge_rules::MergeRules;
use crate::warehouse::sql::{in_one_step, quote};

/// Past this, an INSERT takes its values by position and names no column.
pub const MAX_INSERT_CLAUSE: usize = 200_000;
/// Past this, a row is deleted and inserted again, which leaves room in the query for the statements of subtables.
const MAX_UPDATE_CLAUSE: usize = limits::QUERY_CHARS * 3 / 4;

/// The MERGE in which the newest record of each key replaces the whole row. It becomes two statements for a table whose
/// columns are too many to name. Into a table that `is_emptied` it only inserts, and is then not billed for that table.
pub fn merge_statements(from: &Table, to: &Table, rules: &MergeRules, is_emptied: bool) -> Vec<String> {
    let (new, old) = (Aliased::new(from, "s", &[to]), Aliased::new(to, "t", &[from]));
    let restart = rules.restarts_at(&new).map(|_| format!("{}restart", unused_prefix(&[from, to])));
    let matches = match is_emptied {
        true => "FALSE".to_owned(),
        false => old.all_of([rules.key.same(&old, &new), rules.narrowing(&old)].concat()),
    };
    let newest = newest_records(&new, to, rules, restart.as_deref());
    let merge = format!("MERGE {}\nUSING ({newest}) AS {}\nON {matches}", old.named(), new.alias);

    let names = column_names(to);
    let values: Vec<String> = new.values_for(to).map(|(column, _)| column).collect();
    let by_name = format!("({}) VALUES ({})", names.join(", "), values.join(", "));
    let by_position = by_name.len() > MAX_INSERT_CLAUSE && restart.is_none() && has_same_order(from, to);
    let row = if by_position { "ROW" } else { &by_name };
    let insert = format!("WHEN NOT MATCHED{} THEN INSERT {row}", rules.unless_deleted(&new));
    if is_emptied {
        return vec![format!("{merge}\n{insert}")];
    }

    let follows_restart = restart.map(|restart| format!("{}.{restart} IS NOT NULL", new.alias));
    let wins = rules.outranks(&new, &old, &new.column(SEQUENCE), follows_restart);
    let assignments: String =
        names.iter().zip(&values).flat_map(|(name, value)| [", ", name, " = ", value]).skip(1).collect();
    if by_position && assignments.len() > MAX_UPDATE_CLAUSE {
        return vec![format!("{merge}\nWHEN MATCHED AND {wins} THEN DELETE"), format!("{merge}\n{insert}")];
    }
    let delete = rules.is_deleted(&new).map(|deleted| format!("WHEN MATCHED AND {wins} AND {deleted} THEN DELETE\n"));
    let delete = delete.unwrap_or_default();
    vec![format!("{merge}\n{delete}WHEN MATCHED AND {wins} THEN UPDATE SET {assignments}\n{insert}")]
}

/// Selects the newest record of each key, with its STRUCTs in the order of `to`. `restart` names the column for
/// [`MergeRules::restarts_at`], and the records before such a delete are left out.
fn newest_records(new: &Aliased, to: &Table, rules: &MergeRules, restart: Option<&str>) -> String {
    let (alias, table) = (&new.alias, new.named());
    let reordered = reordered_structs(new, to);
    let replace = if reordered.is_empty() { String::new() } else { format!(" REPLACE ({})", reordered.join(", ")) };
    let except = if drops_lists(new.table, to) { format!(" EXCEPT ({PRESENT_FIELDS})") } else { String::new() };
    let rows = match restart.zip(rules.restarts_at(new)) {
        Some((restart, restarts_at)) => format!(
            "(SELECT {alias}.*, {restarts_at} AS {restart} FROM {table}) AS {alias} \
             WHERE {alias}.{restart} IS NULL OR {} >= {alias}.{restart}",
            new.column(SEQUENCE)
        ),
        None => format!("{table} WHERE TRUE"),
    };
    format!("SELECT {alias}.*{except}{replace} FROM {rows} QUALIFY {} = 1", rules.rank(new))
}

/// The rows of partial records reach this MERGE once they are complete, and the table has no place for their lists.
fn drops_lists(from: &Table, to: &Table) -> bool {
    from.field(PRESENT_FIELDS).is_some() && to.field(PRESENT_FIELDS).is_none()
}

fn has_same_order(from: &Table, to: &Table) -> bool {
    let mut selected = from.clone();
    if drops_lists(from, to) {
        selected.fields_mut().retain(|field| field.name != PRESENT_FIELDS);
    }
    takes_rows_by_position(&selected, to)
}

/// Selects from an appended table the rows that an upsert would have left. Rows without a key all stay.
/// `keeps_ties` is for tables where one record is several rows.
pub fn newest_rows(rows: &Aliased, rules: &MergeRules, keeps_ties: bool) -> String {
    format!(
        "SELECT {alias}.*\n\
         FROM {source}\n\
         QUALIFY ({rank} {newest_first} = 1 OR {has_no_key}){unless_deleted}",
        alias = rows.alias,
        source = partial::completed(rows, rules, Wanted::Last),
        rank = if keeps_ties { "RANK()" } else { "ROW_NUMBER()" },
        newest_first = rules.newest_first(rows, &rules.key.groups(rows)),
        has_no_key = rules.key.is_absent(rows),
        unless_deleted = rules.unless_deleted(rows),
    )
}

/// DML that changes no row.
pub fn delete_nothing(table: &TableRef) -> String {
    format!("DELETE FROM {} WHERE FALSE", quote::table(table))
}

/// Gives one row if some key occurs twice.
pub fn duplicates(table: &Table, key: &RowKey) -> String {
    let rows = Aliased::new(table, "t", &[]);
    let keyed = rows.filtered([format!("NOT {}", key.is_absent(&rows))]);
    let groups = key.groups(&rows).join(", ");
    format!("SELECT COUNT(*) AS copies FROM {keyed} GROUP BY {groups} HAVING COUNT(*) > 1 LIMIT 1")
}

/// Keeps the newest row of each key, and all that BigQuery knows about the table. It is one line, for a person to run.
pub fn remove_duplicates(table: &Table, subtables: &[&Table], rules: &MergeRules) -> String {
    let (old, kept) = (Aliased::new(table, "t", subtables), Aliased::new(table, "s", &[]));
    let newest = newest_rows(&kept, &MergeRules { deleted_at: None, ..rules.clone() }, false);
    let filter = old.partition_filter().map(|filter| format!(" AND {filter}")).unwrap_or_default();
    // The columns can be thousands, so they are named only where the rows do not have them all.
    let lacks_some =
        table.is_partitioned_by_ingestion() || has_generated_columns(table) || table.field(PRESENT_FIELDS).is_some();
    let mut names = column_names(table);
    names.retain(|name| *name != quote::name(PRESENT_FIELDS));
    let row = if lacks_some { format!("({0}) VALUES ({0})", names.join(", ")) } else { "ROW".to_owned() };
    let mut statements = vec![format!(
        "MERGE {} USING ({newest}) AS {} ON FALSE\n\
         WHEN NOT MATCHED BY SOURCE{filter} THEN DELETE\n\
         WHEN NOT MATCHED THEN INSERT {row}",
        old.named(),
        kept.alias
    )];
    for subtable in subtables {
        let child = Aliased::new(subtable, "c", &[table]);
        let is_orphan = format!("NOT EXISTS (SELECT 1 FROM {})", old.filtered([old.same_record(&child)]));
        statements.push(format!("DELETE FROM {}", child.filtered([is_orphan])));
    }
    in_one_step(&statements).replace('\n', " ")
}

/// Gives one row if some row has no value in this column.
pub fn rows_without(table: &Table, column: &str) -> String {
    let rows = Aliased::new(table, "t", &[]);
    format!("SELECT 1 AS found FROM {} LIMIT 1", rows.filtered([format!("{} IS NULL", rows.column(column))]))
}

/// Gives each child its root's values in the `gained` columns of the key.
pub fn copy_to_children(root: &Table, subtable: &Table, old_keys: &[String], gained: &[String]) -> String {
    let (child, parent) = (Aliased::new(subtable, "c", &[root]), Aliased::new(root, "t", &[subtable]));
    let copy = |key: &String| format!("{} = {}", quote::name(&names::source_key(key)), parent.column(key));
    let assignments = gained.iter().map(copy).collect::<Vec<_>>().join(", ");
    let (old_key, _) = RowKey::new(old_keys).null_safe().copied_to(root, subtable);
    let is_parent = parent.all_of([vec![parent.same_record(&child)], old_key.is_parent(&parent, &child)].concat());
    format!("UPDATE {} SET {assignments} FROM {} WHERE {}", child.named(), parent.named(), child.all_of([is_parent]))
}

/// Replaces what `_sdc_primary_keys` says of a table. With no keys, the table is forgotten.
pub fn record_key(keys_table: &Table, table_name: &str, keys: &[String]) -> Vec<String> {
    let rows = Aliased::new(keys_table, "t", &[]);
    let is_of_table = format!("{} = {}", rows.column("table_name"), quote::string(table_name));
    let mut statements = vec![format!("DELETE FROM {} WHERE {is_of_table}", rows.named())];
    let keys: Vec<_> = keys.iter().map(|key| (table_name.to_owned(), key.clone())).collect();
    if !keys.is_empty() {
        statements.push(insert_keys(keys_table, &keys));
    }
    statements
}

/// Adds tables and their key columns to `_sdc_primary_keys`. A row that is there twice does no harm.
pub fn insert_keys(keys_table: &Table, keys: &[(String, String)]) -> String {
    let row = |(table, column): &(String, String)| format!("({}, {})", quote::string(table), quote::string(column));
    let values: Vec<String> = keys.iter().map(row).collect();
    format!(
        "INSERT INTO {} (table_name, column_name) VALUES {}",
        quote::table(&keys_table.reference),
        values.join(", ")
    )
}
