//! The queries of a full refresh: the versions in a table, what a replacement would remove, and the way back from one.
//!
//! The transaction that replaces the rows is a [`Change`].

use std::collections::BTreeSet;

use crate::plan::system::is_singer_metadata;
use crate::rules::table::{Field, Table};
use crate::warehouse::sql::aliased::{Aliased, sequence_of, version_of};
use crate::warehouse::sql::change::Clear;
use crate::warehouse::sql::merge_rules::MergeRules;
use crate::warehouse::sql::quote;

/// This many values tell a row from the others well enough, and keep the query short.
const MAX_COMPARED_COLUMNS: usize = 500;
/// BigQuery sorts each partition of a window on one worker, so rows are ranked within ranges of this many sequences.
const SEQUENCES_PER_SPAN: i64 = 10_000_000;

/// What a replacement does to the root table, in numbers of rows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub before: u64,
    pub after: u64,
    /// Old rows whose key the new rows lack. Without a unique key, the fall in the number of rows.
    pub removed: u64,
    /// The rows that the replacement deletes, even if it brings their keys back.
    pub old: u64,
    /// New rows that are not in the table yet.
    pub waiting: u64,
    /// New rows, wherever they are.
    pub loaded: u64,
    /// New rows that are in the table without their version.
    pub adopted: u64,
    pub highest_old_version: Option<i64>,
    /// Whether the old rows have a key, and no two of them the same.
    pub has_unique_key: bool,
}

/// Where in the table the rows lie that the new ones lack.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gap {
    pub lacking: u64,
    /// How many of the `lacking` rows are among the table's last `lacking` rows.
    pub at_the_end: u64,
}

/// A table's rows against those that would replace them. Each query reads all the tables.
pub struct Comparison<'a> {
    pub live: Option<&'a Table>,
    pub slots: &'a [Table],
    pub clear: &'a Clear,
    pub rules: &'a MergeRules,
    /// Whether the new rows leave one for each key.
    pub merges: bool,
}

impl Comparison<'_> {
    /// The query whose one row [`Self::read_counts`] reads, or None if there is no table.
    pub fn counts(&self) -> Option<String> {
        let columns = self.key_columns();
        let rows = self.all_rows(&columns, |rows, is_live| {
            let [goes, is_adopted] = [self.clear.deletes(rows), self.clear.adopts(rows)]
                .map(|condition| condition.filter(|_| is_live).unwrap_or("FALSE".to_owned()));
            let stays = match self.merges && !is_live {
                true => format!("{} = 1{}", self.rules.rank(rows), self.rules.unless_deleted(rows)),
                false => "FALSE".to_owned(),
            };
            format!(
                "IF({stays}, 1, 0) AS stays, IF({is_adopted}, 1, 0) AS is_adopted, IF({goes}, {}, NULL) AS old_version",
                version_of(rows)
            )
        })?;
        let keyless = format!("id = '{}'", vec!["null"; columns.len()].join(","));
        let after = match self.merges {
            true => format!("IF({keyless}, kept + waiting, IF(waiting > 0, LEAST(staying, 1), kept))"),
            false => "kept + waiting".to_owned(),
        };
        let lacking = format!("IF({keyless} OR kept + waiting = 0, GREATEST(old_rows - kept - waiting, 0), 0)");
        let is_repeated = format!("IF(old_rows > 1 AND NOT {keyless}, 1, 0)");
        let sums = ["old_rows", "kept", "waiting", &lacking, &after, "adopted", &is_repeated];
        Some(format!(
            "SELECT {}, MAX(NULLIF(highest, 0)) AS highest_version\n\
             FROM (SELECT id, SUM(is_old) AS old_rows, SUM(1 - is_old - is_waiting) AS kept, \
             SUM(is_waiting) AS waiting, SUM(stays) AS staying, SUM(is_adopted) AS adopted, \
             MAX(old_version) AS highest FROM {rows} GROUP BY id) AS by_key",
            std::array::from_fn::<_, 7, _>(|index| format!("IFNULL(SUM({}), 0) AS sum_{index}", sums[index]))
                .join(", ")
        ))
    }

    /// Reads the answer to [`Self::counts`]. Under `upserts`, new rows that are in the table have replaced old ones.
    pub fn read_counts(&self, answer: &[Option<String>], upserts: bool) -> Option<Counts> {
        let [old, kept, waiting, lacking, after, adopted, repeated_keys] = numbers(answer)?;
        let spared = self.clear.spared().len() as u64;
        let before = old + if upserts { kept } else { spared };
        Some(Counts {
            before,
            after,
            removed: if repeated_keys == 0 { lacking } else { before.saturating_sub(after) },
            old,
            waiting,
            loaded: (kept + waiting).saturating_sub(spared),
            adopted,
            highest_old_version: answer.get(7)?.as_ref().and_then(|version| version.parse().ok()),
            has_unique_key: repeated_keys == 0 && !self.key_columns().is_empty(),
        })
    }

    /// The query whose one row [`Gap::read`] reads. Without a unique key, a row's values stand in for it. Of rows that
    /// are alike, the last ones count as lacking, and so do those that tie in their sequence.
    pub fn gap(&self, has_unique_key: bool) -> Option<String> {
        let columns = if has_unique_key { self.key_columns() } else { self.value_columns() };
        let rows = self.all_rows(&columns, |rows, _| format!("{} AS sequence", sequence_of(rows)))?;
        Some(format!(
            "WITH old_rows AS (SELECT sequence, DIV(sequence, {SEQUENCES_PER_SPAN}) AS span, lacks\n\
             FROM (SELECT is_old, sequence, IF(ROW_NUMBER() OVER (PARTITION BY id, is_old ORDER BY sequence) > \
             SUM(1 - is_old) OVER (PARTITION BY id), 1, 0) AS lacks FROM {rows}) AS matched WHERE is_old = 1)\n\
             SELECT IFNULL(SUM(lacks), 0) AS lacking, IFNULL(SUM(IF(from_end <= total, lacks, 0)), 0) AS at_the_end\n\
             FROM (SELECT o.lacks, s.total, \
             s.later + ROW_NUMBER() OVER (PARTITION BY o.span ORDER BY o.sequence DESC, o.lacks DESC) AS from_end\n\
             FROM old_rows AS o JOIN (SELECT span, SUM(size) OVER (ORDER BY span DESC) - size AS later, \
             SUM(missing) OVER () AS total\n\
             FROM (SELECT span, COUNT(*) AS size, SUM(lacks) AS missing FROM old_rows GROUP BY span) AS spans\
             ) AS s ON o.span = s.span) AS placed"
        ))
    }

    /// The sequence of each old row whose key the new rows lack, if it is one of `keys`. None stands for all keys.
    pub fn lacking_rows(&self, keys: Option<&[Vec<Option<String>>]>, limit: usize) -> Option<String> {
        let columns = self.key_columns();
        self.live.filter(|_| !columns.is_empty() && keys.is_none_or(|keys| !keys.is_empty()))?;
        let rows = self.all_rows(&columns, |rows, is_live| {
            let is_wanted = match keys.filter(|_| is_live) {
                Some(keys) => keys.iter().map(|key| self.rules.key.may_be(rows, key)).collect::<Vec<_>>().join(" OR "),
                None => "TRUE".to_owned(),
            };
            format!("{} AS sequence, IF({is_wanted}, 1, 0) AS is_wanted", sequence_of(rows))
        })?;
        Some(format!(
            "SELECT sequence FROM {rows} WHERE TRUE \
             QUALIFY MIN(is_old) OVER (PARTITION BY id) = 1 AND is_wanted = 1 LIMIT {limit}"
        ))
    }

    /// The rows of all the tables, each with `id`, `is_old`, `is_waiting` and what `more` selects.
    fn all_rows(&self, columns: &[String], more: impl Fn(&Aliased, bool) -> String) -> Option<String> {
        let select = |table: &Table, is_live: bool| {
            let rows = Aliased::new(table, "t", &[]);
            // As JSON text, values of any type can be grouped, and a column that one table lacks is null there.
            let text = |column: &String| match table.field(column) {
                Some(field) if field.is_repeated() => {
                    format!("IF({}, 'null', TO_JSON_STRING({}))", rows.is_null(field), rows.field(field))
                }
                Some(field) => format!("TO_JSON_STRING({})", rows.field(field)),
                None => "'null'".to_owned(),
            };
            let texts: Vec<String> = columns.iter().map(text).collect();
            let id = if texts.is_empty() { "''".to_owned() } else { format!("CONCAT({})", texts.join(", ',', ")) };
            let goes = self.clear.deletes(&rows).filter(|_| is_live).unwrap_or("FALSE".to_owned());
            format!(
                "SELECT {id} AS id, IF({goes}, 1, 0) AS is_old, {} AS is_waiting, {} FROM {}",
                u8::from(!is_live),
                more(&rows, is_live),
                rows.filtered([])
            )
        };
        let stored = self.live.map(|table| select(table, true));
        let selects: Vec<String> =
            stored.into_iter().chain(self.slots.iter().map(|slot| select(slot, false))).collect();
        (!selects.is_empty()).then(|| format!("(\n{}\n) AS all_rows", selects.join("\nUNION ALL\n")))
    }

    /// The columns that any of the tables has for the key.
    fn key_columns(&self) -> Vec<String> {
        let tables = self.live.into_iter().chain(self.slots);
        let columns = tables.flat_map(|table| self.rules.key.columns(&Aliased::new(table, "t", &[])));
        columns.map(|field| field.lower_name()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// A column that a policy protects is left out, since loading takes no right to read it.
    fn value_columns(&self) -> Vec<String> {
        let fields = self.live.into_iter().flat_map(|table| table.fields());
        let is_compared = |field: &&Field| !is_singer_metadata(&field.name) && !field.is_protected();
        fields.filter(is_compared).take(MAX_COMPARED_COLUMNS).map(|field| field.name.to_string()).collect()
    }
}

impl Gap {
    pub fn read(answer: &[Option<String>]) -> Option<Self> {
        numbers(answer).map(|[lacking, at_the_end]| Self { lacking, at_the_end })
    }
}

fn numbers<const N: usize>(answer: &[Option<String>]) -> Option<[u64; N]> {
    let numbers = answer.iter().take(N).map(|cell| cell.as_ref()?.parse().ok());
    numbers.collect::<Option<Vec<u64>>>()?.try_into().ok()
}

/// For a person to run: copies each table as it was at that time into a new one beside it.
/// A clone scans nothing, and keeps the policies that a query's result would lose.
pub fn copy_back(tables: &[&Table], time: jiff::Timestamp) -> String {
    let literal = quote::string(&time.strftime("%Y-%m-%d %H:%M:%S%.3f+00").to_string());
    let copy = |table: &&Table| {
        let start: String = table.reference.name.chars().take(200).collect();
        let copy = table.reference.dataset.table(format!("{start}_before_{}", time.strftime("%Y%m%d_%H%M%S")));
        let table = quote::table(&table.reference);
        format!("CREATE TABLE {} CLONE {table} FOR SYSTEM_TIME AS OF TIMESTAMP {literal};", quote::table(&copy))
    };
    tables.iter().map(copy).collect::<Vec<_>>().join(" ")
}

/// Gives one row for each version in the table, where 0 stands for none.
pub fn versions(table: &Table) -> String {
    let rows = Aliased::new(table, "t", &[]);
    format!("SELECT DISTINCT {} AS version FROM {}", version_of(&rows), rows.filtered([]))
}
