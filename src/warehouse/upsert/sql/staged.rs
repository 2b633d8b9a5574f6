//! What a MERGE would do with the staged rows. These queries run before it, and read as few columns as they can.

use crate::plan::system;
use crate::rules::names::{PRESENT_FIELDS, SEQUENCE};
use crate::rules::table::{Field, Table};
use crate::warehouse::sql::aliased::{Aliased, unused_prefix};
use crate::warehouse::sql::change::Transfer;
use crate::warehouse::sql::merge_rules::{HigherSequence, MergeRules, Partitions, has_delete_mark, ordering};
use crate::warehouse::sql::{quote, window};

/// tap-github reads several repositories into one stream, and leaves this field out of their keys.
const REPOSITORY: &str = "_sdc_repository";
/// Keeps the filter far below the limit of a query's length.
const MAX_PARTITION_RANGES: usize = 400;

pub struct Staged<'a> {
    new: Aliased<'a>,
    old: Aliased<'a>,
    rules: &'a MergeRules,
    /// Where this run's sequences start.
    run_start: i64,
    has_stored_rows_of_run: bool,
    /// A column whose value rises with each change of a record.
    replication_key: Option<String>,
    /// A column that must stay the same for that to count.
    creation: Option<String>,
    subtables: &'a [Transfer],
    /// Starts the names of the columns that the subqueries add.
    prefix: String,
}

/// Records that leave no row of their own.
#[derive(Clone, Copy, Default)]
pub struct Superseded {
    /// Those that another record of the same run replaced.
    pub merged: u64,
    /// Those that lost to a stored row with a higher cursor.
    pub outdated: u64,
}

impl Superseded {
    pub fn add(&mut self, other: Self) {
        self.merged += other.merged;
        self.outdated += other.outdated;
    }
}

pub struct Repeats {
    superseded: Superseded,
    /// Whether some key is repeated without a higher replication key, within the staged rows or from a stored row.
    doubts_staged: bool,
    doubts_stored: bool,
}

impl Repeats {
    /// Reads the answer to [`Staged::repeats`].
    pub fn read(answer: &[Option<String>]) -> Option<Self> {
        let number = |cell: usize| answer.get(cell)?.as_ref()?.parse::<u64>().ok();
        let superseded = Superseded { merged: number(0)?, outdated: number(1)? };
        Some(Self { superseded, doubts_staged: number(2)? > 0, doubts_stored: number(3)? > 0 })
    }

    pub fn superseded(&self) -> Superseded {
        self.superseded
    }
}

impl<'a> Staged<'a> {
    pub fn new(from: &'a Table, to: &'a Table, subtables: &'a [Transfer], rules: &'a MergeRules) -> Self {
        Self {
            new: Aliased::new(from, "s", &[to]),
            old: Aliased::new(to, "t", &[from]),
            rules,
            run_start: 0,
            has_stored_rows_of_run: false,
            replication_key: None,
            creation: None,
            subtables,
            prefix: unused_prefix(&[from, to]),
        }
    }

    pub fn replicated_by(self, replication_key: Option<String>, creation: Option<String>) -> Self {
        Self { replication_key, creation, ..self }
    }

    /// Names the run, since only the records of one run are compared with each other.
    pub fn of_run(self, run_start: i64, has_stored_rows: bool) -> Self {
        Self { run_start, has_stored_rows_of_run: has_stored_rows && self.old.table.field(SEQUENCE).is_some(), ..self }
    }

    /// Whether a stored row can be the repeat of a staged one, outrank it, or be another thing with its key.
    pub fn meets_stored_rows(&self) -> bool {
        let old = &self.old;
        self.has_stored_rows_of_run || self.rules.cursor_in(old).is_some() || old.table.field(REPOSITORY).is_some()
    }

    /// Counts the repeated keys, in one row. It reads only the key and a few more columns.
    pub fn repeats(&self) -> String {
        let Self { new, old, rules, prefix, run_start, .. } = self;
        let in_order = format!("OVER ({})", window(&rules.key.partition(new), &[new.column(SEQUENCE)]));
        let mut added = vec![
            format!("{} AS {prefix}rank", rules.rank(new)),
            format!("ROW_NUMBER() {in_order} AS {prefix}turn"),
            format!("LAG({}) {in_order} AS {prefix}earlier", self.revision(new)),
            format!("LAG({}) {in_order} AS {prefix}created", self.creation(new)),
        ];
        let mut ignores_cursor: Vec<String> = self.is_partial(new).into_iter().collect();
        if let Some(restarts_at) = rules.restarts_at(new) {
            added.push(format!("{restarts_at} AS {prefix}restart"));
            ignores_cursor.push(format!("{} IS NOT NULL", self.added("restart")));
        }
        let of_run = format!("{} WHERE {} >= {run_start}", new.named(), new.column(SEQUENCE));
        let mut rows = format!("(SELECT {0}.*, {1} FROM {of_run}) AS {0}", new.alias, added.join(", "));
        if self.meets_stored_rows() {
            rows += &format!("\nLEFT JOIN {} ON {}", self.stored(), rules.key.same(old, new).join(" AND "));
        }

        let holds = |test: Option<String>| test.map_or("FALSE".to_owned(), |test| format!("IFNULL({test}, FALSE)"));
        let is_outdated = holds(rules.cursor_in(old).map(|_| {
            let by_cursor = MergeRules { higher_sequence: HigherSequence::LosesAbove(0), ..(*rules).clone() };
            let ignores_cursor = (!ignores_cursor.is_empty()).then(|| ignores_cursor.join(" OR "));
            format!("NOT {}", by_cursor.outranks(new, old, &new.column(SEQUENCE), ignores_cursor))
        }));
        let is_repeat = format!("({} > 1 OR {})", self.added("rank"), holds(self.is_of_this_run()));
        let is_row = format!("NOT {}", holds(rules.is_deleted(new)));
        let is_not_above = |earlier: String, created: String| {
            format!("NOT IFNULL({} > {earlier} AND {} = {created}, FALSE)", self.revision(new), self.creation(new))
        };
        let turn = self.added("turn");
        let doubts_staged = match new.table.field(REPOSITORY) {
            Some(_) => format!("{turn} > 1"),
            None => format!("{turn} > 1 AND {}", is_not_above(self.added("earlier"), self.added("created"))),
        };
        let is_resent = self
            .is_of_this_run()
            .map(|is_resent| format!("{is_resent} AND {}", is_not_above(self.revision(old), self.creation(old))));
        let is_moved =
            old.table.field(REPOSITORY).map(|_| format!("{} != {}", old.column(REPOSITORY), new.column(REPOSITORY)));
        format!(
            "SELECT COUNTIF({is_row} AND {is_repeat}) AS merged, \
             COUNTIF({is_row} AND NOT {is_repeat} AND {is_outdated}) AS outdated, \
             COUNTIF({doubts_staged}) AS doubtful, \
             COUNTIF({turn} = 1 AND ({} OR {})) AS doubtful_by_stored\nFROM {rows}",
            holds(is_resent),
            holds(is_moved)
        )
    }

    /// Two records of one key, as JSON, of which the later is no revision of the earlier. No row if there are none.
    /// It reads whole rows, so there is no query unless `repeats` leaves a doubt.
    pub fn different_things(&self, repeats: &Repeats, delete_mark: &str) -> Option<String> {
        let Self { new, old, rules, run_start, .. } = self;
        if !(repeats.doubts_staged || repeats.doubts_stored) {
            return None;
        }
        let select = |rows: &Aliased, is_new: bool| {
            let groups = rules.key.partition(rows).into_iter().enumerate();
            let groups: String = groups.map(|(index, group)| format!("{group} AS key_{index}, ")).collect();
            // A delete counts also where it removes no row.
            let of_a_log: Vec<String> =
                has_delete_mark(rows, delete_mark).into_iter().chain(self.is_partial(rows)).collect();
            let repository =
                rows.table.field(REPOSITORY).map(|_| format!("TO_JSON_STRING({})", rows.column(REPOSITORY)));
            format!(
                "SELECT {groups}{is_new} AS is_new, {} AS position, {} AS is_of_a_log, {} AS revision, {} AS creation, \
                 {} AS repository, {}",
                rows.column(SEQUENCE),
                if of_a_log.is_empty() { "FALSE".to_owned() } else { of_a_log.join(" OR ") },
                self.revision(rows),
                self.creation(rows),
                repository.unwrap_or("'null'".to_owned()),
                self.content_from(rows, is_new)
            )
        };
        let mut rows = format!("{} WHERE {} >= {run_start}", select(new, true), new.column(SEQUENCE));
        if repeats.doubts_stored {
            rows += &format!("\nUNION ALL\n{} WHERE {}", select(old, false), old.all_of(rules.narrowing(old)));
        }

        let groups: Vec<String> = (0..rules.key.partition(new).len()).map(|index| format!("key_{index}")).collect();
        let window = format!("OVER (PARTITION BY {} ORDER BY position)", groups.join(", "));
        let earlier = ["is_new", "position", "is_of_a_log", "revision", "creation", "repository", "content"]
            .map(|name| format!("LAG({name}) {window} AS earlier_{name}"));
        let is_same_run =
            format!("(earlier_is_new OR ({} AND earlier_position >= {run_start}))", self.has_stored_rows_of_run);
        Some(format!(
            "SELECT earlier_content, content FROM (SELECT all_rows.*, {}\nFROM (\n{rows}\n) AS all_rows) AS pairs\n\
             WHERE is_new AND content != earlier_content AND (\
             (repository != earlier_repository AND earlier_repository != 'null') OR \
             ({is_same_run} AND NOT is_of_a_log AND NOT earlier_is_of_a_log \
             AND NOT IFNULL(revision > earlier_revision AND creation = earlier_creation, FALSE)))\nLIMIT 1",
            earlier.join(", ")
        ))
    }

    /// `… AS content FROM …`: all that a record held, with its rows in subtables.
    fn content_from(&self, rows: &Aliased, is_new: bool) -> String {
        let prefix = &self.prefix;
        let children_of = |subtable: &Transfer| {
            let child = Aliased::new(if is_new { subtable.from.as_ref()? } else { &subtable.to }, "c", &[]);
            let name = quote::string(&subtable.to.reference.name);
            let text = format!("CONCAT({name}, TO_JSON_STRING(STRUCT({})))", data_of(&child, &subtable.to).join(", "));
            Some(format!("SELECT {} AS root, {text} AS child FROM {}", child.column(SEQUENCE), child.filtered([])))
        };
        let children: Vec<String> = self.subtables.iter().filter_map(children_of).collect();
        let mut values = data_of(rows, self.new.table);
        let mut source = rows.named();
        if !children.is_empty() {
            source += &format!(
                "\nLEFT JOIN (SELECT root, TO_JSON_STRING(ARRAY_AGG(child ORDER BY child)) AS children \
                 FROM ({}) AS all_children GROUP BY root) AS {prefix}arrays ON {prefix}arrays.root = {}",
                children.join(" UNION ALL "),
                rows.column(SEQUENCE)
            );
            values.push(format!("{prefix}arrays.children AS _sdc_subtables"));
        } else if !self.subtables.is_empty() {
            values.push("CAST(NULL AS STRING) AS _sdc_subtables".to_owned());
        }
        format!("TO_JSON_STRING(STRUCT({})) AS content\nFROM {source}", values.join(", "))
    }

    /// The replication key, or a constant that never rises.
    fn revision(&self, rows: &Aliased) -> String {
        self.replication_key.as_ref().and_then(|name| ordering(rows, name)).unwrap_or("0".to_owned())
    }

    /// NULL, which equals nothing, while its column has had no value.
    fn creation(&self, rows: &Aliased) -> String {
        let absent = if self.creation.is_some() { "CAST(NULL AS INT64)" } else { "0" };
        self.creation.as_ref().and_then(|name| ordering(rows, name)).unwrap_or(absent.to_owned())
    }

    /// The least and the greatest value in each partition that holds a staged key, or gets one. The second kind lets a
    /// MERGE that is run again find the rows that it has moved. None unless a column partitions the table, or if
    /// that column is protected, since the values become SQL text.
    pub fn partitions(&self) -> Option<String> {
        let Self { new, old, rules, .. } = self;
        let column =
            old.table.partition_column().filter(|column| !old.table.field(column).is_some_and(Field::is_protected))?;
        let start_of = |time: &str| format!("REGEXP_EXTRACT(CAST(value AS STRING), '^.{{{}}}')", time.len());
        let partition = match old.table.partition_unit() {
            Some("HOUR") => start_of("2024-01-31 23"),
            Some("MONTH") => start_of("2024-01"),
            Some("YEAR") => start_of("2024"),
            Some(_) => start_of("2024-01-31"),
            None => format!("DIV(value, {})", old.table.partition_interval()?),
        };
        Some(format!(
            "SELECT CAST(MIN(value) AS STRING) AS least_value, CAST(MAX(value) AS STRING) AS greatest_value\n\
             FROM (SELECT value, {partition} AS partition_name FROM (\n\
             SELECT {} AS value FROM {} JOIN {} ON {}\nUNION ALL\nSELECT {} AS value FROM {}\n\
             ) AS all_rows) AS named GROUP BY partition_name ORDER BY MIN(value)",
            old.column(column),
            self.stored(),
            new.named(),
            rules.key.same(old, new).join(" AND "),
            new.column(column),
            new.named()
        ))
    }

    /// Reads the answer to [`Self::partitions`]. Neighbours share a range if there are very many.
    pub fn read_partitions(answer: Vec<Vec<Option<String>>>) -> Partitions {
        let range = |row: &Vec<Option<String>>| row.first()?.clone().zip(row.get(1)?.clone());
        let ranges: Vec<(String, String)> = answer.iter().filter_map(range).collect();
        let join = |run: &[(String, String)]| Some((run.first()?.0.clone(), run.last()?.1.clone()));
        let neighbours = ranges.len().div_ceil(MAX_PARTITION_RANGES).max(1);
        Partitions {
            has_null: ranges.len() < answer.len(),
            ranges: ranges.chunks(neighbours).filter_map(join).collect(),
        }
    }

    /// The stored rows that may have a staged key, for a FROM clause.
    fn stored(&self) -> String {
        self.old.subquery(self.rules.narrowing(&self.old))
    }

    fn is_of_this_run(&self) -> Option<String> {
        let Self { new, old, run_start, .. } = self;
        let is_earlier = || format!("{} BETWEEN {run_start} AND {}", old.column(SEQUENCE), new.column(SEQUENCE));
        self.has_stored_rows_of_run.then(is_earlier)
    }

    /// Holds for a record that keeps the stored values of the fields that it lacks.
    fn is_partial(&self, rows: &Aliased) -> Option<String> {
        rows.table.field(PRESENT_FIELDS).map(|_| format!("{} IS NOT NULL", rows.column(PRESENT_FIELDS)))
    }

    fn added(&self, name: &str) -> String {
        format!("{}.{}{name}", self.new.alias, self.prefix)
    }
}

/// The columns of `shape` that come from records.
fn data_of(rows: &Aliased, shape: &Table) -> Vec<String> {
    let is_data = |field: &&Field| !system::is_made_up(&field.lower_name()) && !field.is_generated();
    shape.fields().iter().filter(is_data).map(|field| rows.field(field)).collect()
}
