//! Partial records: each field takes its value from the last record that has it, or else stays as it is.
//!
//! The row of such a record lists its fields, in the form that [`presence`] describes.

use std::collections::HashSet;

use crate::plan::{self, Layout, system};
use crate::rules::names::{self, DATA, PRESENT_FIELDS, SEQUENCE, TABLE_VERSION};
use crate::rules::table::{Field, Table, Type, labels};
use crate::rules::{delete_mark, limits, presence};
use crate::warehouse::older_formats;
use crate::warehouse::sql::aliased::{Aliased, column_names, is_null, unused_prefix, version_of, written};
use crate::warehouse::sql::merge_rules::MergeRules;
use crate::warehouse::sql::{descending, quote, window};

/// What the columns of one statement of [`PartialUpdate::completions`] may take.
const COMPLETION_CHARS: usize = limits::QUERY_CHARS / 2;

/// Rows that list their fields, and the order in which those of one key apply.
struct Records<'a> {
    rows: Aliased<'a>,
    rules: &'a MergeRules,
    /// The expressions that are equal among the rows of one key.
    groups: Vec<String>,
    order: Vec<String>,
    /// Starts the names of the columns that the subqueries add.
    prefix: String,
    /// What joins the names of flattened members, where format 2 may have written the lists.
    separator: Option<&'a str>,
    /// Whether `data` holds each record whole.
    has_documents: bool,
}

/// Which of a key's rows must come out complete.
#[derive(Clone, Copy)]
pub enum Wanted {
    Last,
    Each,
}

/// What follows FROM to read an appended table, each row with the values that its record left out.
pub fn completed(rows: &Aliased, rules: &MergeRules, wanted: Wanted) -> String {
    let table = rows.table;
    let stored = format!("{}\nWHERE {}", rows.named(), rows.all_of([]));
    if table.field(PRESENT_FIELDS).is_none() {
        return stored;
    }
    let sequence = rows.column(SEQUENCE);
    let records = Records {
        rows: Aliased { table, alias: rows.alias.clone() },
        rules,
        groups: rules.key.partition(rows),
        order: rules.cursor_in(rows).into_iter().chain([sequence]).collect(),
        prefix: unused_prefix(&[table]),
        separator: None,
        has_documents: has_documents(table, rules),
    };
    let never_kept = records.never_kept(table);
    // BigQuery takes no window function in a REPLACE, so every column is named.
    let select = |field: &Field| {
        let own = rows.field(field);
        let value = match records.is_document(field) {
            _ if never_kept.contains(field.name.as_str()) => return own,
            true => records.document(&records.members_so_far(), None),
            false => records.value(field, &own, &mut |_, last| format!("({last}).v")),
        };
        format!("{value} AS {}", quote::name(&field.name))
    };
    let selected: Vec<String> =
        table.fields().iter().filter(|field| field.name != PRESENT_FIELDS).map(select).collect();
    let source = if records.has_documents { records.with_members(&stored, wanted) } else { stored };
    format!(
        "(SELECT {}\nFROM {source}\nWINDOW w AS ({})) AS {}\nWHERE TRUE",
        selected.join(",\n"),
        records.so_far(),
        rows.alias
    )
}

/// A slot may be published under other settings than it was written with, so the table's label counts too.
fn has_documents(table: &Table, rules: &MergeRules) -> bool {
    let made_as = table.label(labels::LAYOUT).and_then(Layout::named);
    let is_json = made_as.map_or(rules.keeping.has_documents, |layout| layout.policy().keeps_whole_records);
    is_json && table.field(DATA).is_some()
}

impl Records<'_> {
    /// The key, the loader's stamps and the delete mark always come from the last record.
    fn never_kept<'t>(&self, table: &'t Table) -> HashSet<&'t str> {
        let rows = Aliased::new(table, "t", &[]);
        let keys = self.rules.key.names();
        let named = keys.chain(delete_mark::with_synonyms(&self.rules.keeping.delete_mark));
        let stamps = system::made_up().filter_map(|column| table.field(column.name));
        named.flat_map(|name| rows.family(name)).chain(stamps).map(|field| field.name.as_str()).collect()
    }

    /// A column as the records so far have left it. `own` reads it in one row.
    ///
    /// It has one part, or one for each member where those are kept apart. `read` is given the way from the column to
    /// a part, and the STRUCT in which that was last sent. The STRUCT tells a null that was sent from nothing.
    fn value(&self, field: &Field, own: &str, read: &mut dyn FnMut(&str, String) -> String) -> String {
        self.part(field, &names::family(field), "", &self.lacks_column(field), own, read)
    }

    fn part(
        &self,
        field: &Field,
        path: &str,
        way: &str,
        lacks: &str,
        own: &str,
        read: &mut dyn FnMut(&str, String) -> String,
    ) -> String {
        if !self.rules.keeping.keeps_members || field.kind() != Type::Record || field.is_repeated() {
            return read(way, format!("LAST_VALUE((IF({lacks}, NULL, STRUCT({own}{way} AS v))) IGNORE NULLS) OVER w"));
        }
        let mut members = Vec::new();
        let mut are_empty = Vec::new();
        for member in &field.fields {
            let name = quote::name(&member.name);
            let path = format!("{path}.{}", names::family(member));
            let lacks = format!("{lacks} OR NOT {}", self.is_unlisted(&presence::taken_back(&path)));
            let value = self.part(member, &path, &format!("{way}.{name}"), &lacks, own, read);
            are_empty.push(is_null(&value, member));
            members.push(format!("{value} AS {name}"));
        }
        format!("IF({}, NULL, STRUCT({}))", are_empty.join(" AND "), members.join(", "))
    }

    fn lacks_column(&self, field: &Field) -> String {
        self.lacks(self.is_unclaimed(&names::family(field)))
    }

    fn lacks_subtable(&self, ending: &str) -> String {
        let mut is_unlisted = self.is_unlisted(&presence::subtable(ending));
        // Format 2 listed a subtable as it did a column.
        if self.separator.is_some() {
            is_unlisted += &format!(" AND {}", self.is_unclaimed(&names::legal(ending.to_owned())));
        }
        self.lacks(is_unlisted)
    }

    /// Whether a record lacks something. NULL for a whole record.
    fn lacks(&self, is_unlisted: String) -> String {
        format!("({is_unlisted}) != STARTS_WITH({}, '{}')", self.list(), presence::ALL_BUT)
    }

    /// Whether a list does not cover the column `name`.
    fn is_unclaimed(&self, name: &str) -> String {
        match self.separator {
            Some(separator) => older_formats::is_unclaimed(name, separator, |entry| self.is_unlisted(entry)),
            None => self.is_unlisted(name),
        }
    }

    fn is_unlisted(&self, entry: &str) -> String {
        format!("STRPOS({}, {}) = 0", self.list(), quote::string(&presence::delimited(entry)))
    }

    fn list(&self) -> String {
        format!("{}.{PRESENT_FIELDS}", self.rows.alias)
    }

    fn is_document(&self, field: &Field) -> bool {
        self.has_documents && field.name.eq_ignore_ascii_case(DATA)
    }

    /// For a FROM clause: the rows with the text that each hands on to later ones, and the number of whole records
    /// so far. A row hands on nothing if a later one has the same members, which keeps a busy key's text short.
    fn with_members(&self, source: &str, wanted: Wanted) -> String {
        let list = self.list();
        let is_superseded = match wanted {
            Wanted::Last => {
                format!("LEAD(1) OVER ({}) IS NOT NULL", window(&self.groups_and(list.clone()), &self.order))
            }
            Wanted::Each => format!("LEAD({list}) OVER ({}) = {list}", window(&self.groups, &self.order)),
        };
        let members = format!("IF({is_superseded}, NULL, {})", self.members_to_keep(&self.rows.column(DATA)));
        let wholes = format!("COUNTIF({list} IS NULL) OVER ({})", self.so_far());
        self.subquery(
            &[format!("{members} AS {}members", self.prefix), format!("{wholes} AS {}wholes", self.prefix)],
            source,
        )
    }

    /// The members of a row's record and of those before it, back to the last whole one, the newest first.
    fn members_so_far(&self) -> String {
        let since_whole = window(&self.groups_and(self.added("wholes")), &descending(&self.order));
        let earlier = format!("{since_whole} ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING");
        format!("{}, STRING_AGG({}) OVER ({earlier})", members_of(&self.rows.column(DATA)), self.added("members"))
    }

    fn members_to_keep(&self, document: &str) -> String {
        let mark = quote::string(&format!("$.{}", self.rules.keeping.delete_mark));
        members_of(&format!("JSON_REMOVE({document}, {mark})"))
    }

    /// `members` and `stored` are expressions for the text of members. Of two with one name, JSON keeps the first:
    /// <https://cloud.google.com/bigquery/docs/reference/standard-sql/data-types#json_type>
    fn document(&self, members: &str, stored: Option<String>) -> String {
        let stored = stored.map(|stored| format!(", {stored}")).unwrap_or_default();
        let text = format!("CONCAT('{{', ARRAY_TO_STRING([{members}{stored}], ','), '}}')");
        let own = self.rows.column(DATA);
        format!("IF({} IS NULL, {own}, PARSE_JSON({text}, wide_number_mode => 'round'))", self.list())
    }

    /// For a FROM clause: the rows with further columns. `rest` is all that follows FROM.
    fn subquery(&self, added: &[String], rest: &str) -> String {
        let added: String = added.iter().map(|column| format!(", {column}")).collect();
        format!("(SELECT {0}.*{added} FROM {rest}) AS {0}", self.rows.alias)
    }

    fn added(&self, name: &str) -> String {
        format!("{}.{}{name}", self.rows.alias, self.prefix)
    }

    /// The window of a key's records up to the present one.
    fn so_far(&self) -> String {
        format!("{} ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW", window(&self.groups, &self.order))
    }

    /// `OVER (…)` for all the records of a key.
    fn over_key(&self) -> String {
        format!("OVER ({})", window(&self.groups, &[]))
    }

    fn groups_and(&self, further: String) -> Vec<String> {
        self.groups.iter().cloned().chain([further]).collect()
    }
}

/// The text between the braces of a JSON object. NULL if there is none.
fn members_of(document: &str) -> String {
    format!("REGEXP_EXTRACT(TO_JSON_STRING({document}), '(?s)^[{{](.+)[}}]$')")
}

pub struct PartialUpdate<'a> {
    new: Records<'a>,
    old: Aliased<'a>,
    rules: &'a MergeRules,
    /// Holds for the stored rows that will be deleted before the new ones are merged.
    is_doomed: Option<String>,
}

/// How one column gets its value from the last record of a key.
struct Assignment {
    name: String,
    is_kept: bool,
    /// What the two values need from the records.
    selected: Vec<String>,
    updated: String,
    inserted: String,
}

impl<'a> PartialUpdate<'a> {
    /// Gives None unless the new rows may list their fields.
    pub fn new(from: &'a Table, to: &'a Table, subtables: &[&Table], rules: &'a MergeRules) -> Option<Self> {
        from.field(PRESENT_FIELDS)?;
        let all = [&[from, to], subtables].concat();
        let rows = Aliased::new(from, "s", &all);
        let separator = rules.keeping.separator.as_deref().or_else(|| plan::separator_beside_nested(to));
        let new = Records {
            groups: rules.key.partition(&rows),
            order: vec![rows.column(SEQUENCE)],
            rows,
            rules,
            prefix: unused_prefix(&all),
            separator: separator.filter(|_| from.reference.name.starts_with(names::PENDING_PREFIX)),
            has_documents: has_documents(to, rules),
        };
        Some(Self { new, old: Aliased::new(to, "t", &all), rules, is_doomed: None })
    }

    /// The MERGE of the root table. It must follow the subtables' statements, which read the root as it was.
    pub fn merge_root(&self) -> String {
        let Self { new: Records { rows: new, .. }, old, rules, .. } = self;
        let assignments = self.assignments(old.table);
        let values: Vec<&str> = assignments.iter().map(|assignment| assignment.inserted.as_str()).collect();
        let delete = rules.is_deleted(new).map(|deleted| format!("WHEN MATCHED AND {deleted} THEN DELETE\n"));
        format!(
            "MERGE {table}\n\
             USING {last_records}\n\
             ON {matches}\n\
             {delete}\
             WHEN MATCHED THEN UPDATE SET {set}\n\
             WHEN NOT MATCHED{unless_deleted} THEN INSERT ({names}) VALUES ({values})",
            table = old.named(),
            last_records = self.last_records(assignments.iter()),
            matches = old.all_of([rules.key.same(old, new), rules.narrowing(old)].concat()),
            delete = delete.unwrap_or_default(),
            set = set_clause(&assignments),
            unless_deleted = rules.unless_deleted(new),
            names = column_names(old.table).join(", "),
            values = values.join(", "),
        )
    }

    /// The way round for a table that is too wide for [`Self::merge_root`]. These statements give the last new row of
    /// each key the values that it keeps, some columns at a time, so that it can then replace the stored row. They
    /// change only the new rows, and are safe to repeat. `is_doomed` tells the stored rows that are deleted first.
    pub fn completions(mut self, is_doomed: impl FnOnce(&Aliased) -> Option<String>) -> Vec<String> {
        self.is_doomed = is_doomed(&self.old);
        let new = &self.new.rows;
        let staged = Aliased::new(new.table, "u", &[self.old.table]);
        let (kept, stamps): (Vec<_>, Vec<_>) = self.assignments(new.table).into_iter().partition(|own| own.is_kept);
        let mut conditions = vec![staged.same_record(new)];
        conditions.extend(self.rules.is_deleted(new).map(|deleted| format!("NOT {deleted}")));
        let length = |own: &Assignment| own.name.len() + own.updated.len() + own.selected.concat().len();
        let group_size = (COMPLETION_CHARS / kept.iter().map(length).max().unwrap_or(1)).max(1);
        let complete = |group: &[Assignment]| {
            format!(
                "UPDATE {}\nSET {}\nFROM {}\n{}\nWHERE {}",
                staged.named(),
                set_clause(group),
                self.last_records(stamps.iter().chain(group)),
                self.join_stored(),
                conditions.join(" AND ")
            )
        };
        kept.chunks(group_size).map(complete).collect()
    }

    /// One assignment for each column of `shape`, which is one of the two tables.
    fn assignments(&self, shape: &Table) -> Vec<Assignment> {
        let Self { new, old, .. } = self;
        let prefix = &new.prefix;
        let never_kept = new.never_kept(shape);
        let inherits = new.added("inherits");
        let in_order =
            |(column, reordered): (String, Option<String>)| reordered.map_or(column, |value| format!("({value})"));
        let values = new.rows.values_for(shape).map(in_order).zip(old.values_for(shape).map(in_order));
        let assignment = |(index, (field, (own, stored))): (usize, (&Field, (String, String)))| {
            let name = quote::name(&field.name);
            let is_kept = !never_kept.contains(field.name.as_str());
            let mut selected = Vec::new();
            let (updated, inserted) = if !is_kept {
                selected.push(format!("{own} AS {name}"));
                (new.rows.field(field), new.rows.field(field))
            } else if new.is_document(field) {
                let members =
                    format!("NULLIF(ARRAY_TO_STRING([{}], ','), '') AS {prefix}{index}", new.members_so_far());
                selected.extend([format!("{own} AS {name}"), members, new.added("wholes")]);
                let stays = format!("{} = 0 AND {inherits}", new.added("wholes"));
                let stored = format!("IF({stays}, {}, NULL)", new.members_to_keep(&stored));
                let members = new.added(&index.to_string());
                (new.document(&members, Some(stored)), new.document(&members, None))
            } else {
                let updated = new.value(field, &own, &mut |way, last_sent| {
                    let part = format!("{index}_{}", selected.len());
                    selected.push(format!("{last_sent} AS {prefix}{part}"));
                    format!("IF({0} IS NULL AND {inherits}, {stored}{way}, {0}.v)", new.added(&part))
                });
                let mut parts = 0..;
                let mut next_part = |_: &str, _| new.added(&format!("{index}_{}.v", parts.next().unwrap_or(0)));
                (updated, new.value(field, &own, &mut next_part))
            };
            Assignment { name, is_kept, selected, updated, inserted }
        };
        written(shape).zip(values).enumerate().map(assignment).collect()
    }

    /// For a FROM clause: one row for each key, with what these assignments read.
    fn last_records<'s>(&self, assignments: impl Iterator<Item = &'s Assignment>) -> String {
        let new = &self.new;
        let mut selected = vec![format!("{} AS {}inherits", self.inherits(), new.prefix)];
        selected.extend(assignments.flat_map(|assignment| assignment.selected.iter().cloned()));
        let mut records = self.effective_records();
        if new.has_documents {
            records = new.with_members(&records, Wanted::Last);
            selected.extend(self.old.table.field(PRESENT_FIELDS).is_none().then(|| new.list()));
        }
        format!("({} WINDOW w AS ({})) AS {}", self.last_of_each_key(&selected, &records), new.so_far(), new.rows.alias)
    }

    /// A root's children come from the last record that has their array, and take the root's new sequence and version.
    pub fn change_subtable(&self, from: Option<&Table>, to: &Table) -> Vec<String> {
        let Self { new: Records { rows: new, prefix, .. }, old, rules, .. } = self;
        let array = to.reference.name.strip_prefix(&format!("{}__", old.table.reference.name)).unwrap_or_default();
        let sent_at = format!("IF({}, NULL, {})", self.new.lacks_subtable(array), new.column(SEQUENCE));
        let stamps: Vec<&str> = [SEQUENCE, TABLE_VERSION].into_iter().filter(|name| to.field(name).is_some()).collect();
        let mut selected: Vec<String> = rules.key.columns(new).into_iter().map(|field| new.field(field)).collect();
        selected.extend([SEQUENCE, TABLE_VERSION].map(|name| new.column(name)));
        selected.push(self.new.added("stored"));
        selected.push(format!("{} AS {prefix}inherits", self.inherits()));
        selected.push(format!("{} AS {prefix}deleted", rules.is_deleted(new).unwrap_or("FALSE".to_owned())));
        selected.push(format!("MAX({sent_at}) {} AS {prefix}sent", self.new.over_key()));
        let roots = format!("({}) AS {}", self.last_of_each_key(&selected, &self.effective_records()), new.alias);

        let child = Aliased::new(to, "c", &[new.table]);
        let is_of_stored_row = format!("{} = {}", child.column(SEQUENCE), self.new.added("stored"));
        // Matching by the whole key also finds the children of a row that someone deleted, which must not come back.
        let (copied, is_whole_key) = rules.key.clone().null_safe().copied_to(new.table, to);
        let mut is_child = [copied.is_parent(new, &child), copied.child_bounds(&child)].concat();
        if !is_whole_key || copied.may_be_absent() {
            is_child.insert(0, is_of_stored_row.clone());
        }
        let restamp: Vec<String> =
            stamps.iter().map(|name| format!("{} = {}", quote::name(name), new.column(name))).collect();
        let mut statements = vec![format!(
            "MERGE {}\nUSING {roots}\nON {}\n\
             WHEN MATCHED AND ({} IS NOT NULL OR NOT {} OR NOT IFNULL({is_of_stored_row}, FALSE)) THEN DELETE\n\
             WHEN MATCHED THEN UPDATE SET {}",
            child.named(),
            child.all_of(is_child),
            self.new.added("sent"),
            self.new.added("inherits"),
            restamp.join(", ")
        )];

        let Some(from) = from else { return statements };
        let child = Aliased::new(from, "c", &[new.table]);
        let value = |(field, (column, reordered)): (&Field, (String, Option<String>))| {
            let stamp = stamps.iter().find(|name| field.name.eq_ignore_ascii_case(name));
            stamp.map(|name| new.column(name)).or(reordered).unwrap_or(column)
        };
        let values: Vec<String> = written(to).zip(child.values_for(to)).map(value).collect();
        statements.push(format!(
            "INSERT INTO {} ({})\nSELECT {}\nFROM {} JOIN {roots} ON {} = {}\nWHERE NOT {}",
            quote::table(&to.reference),
            column_names(to).join(", "),
            values.join(", "),
            child.named(),
            child.column(SEQUENCE),
            self.new.added("sent"),
            self.new.added("deleted")
        ));
        statements
    }

    /// The records that a cursor outranks are already left out of `records`, so only the sequence decides.
    fn last_of_each_key(&self, selected: &[String], records: &str) -> String {
        let rank = MergeRules { cursor: None, ..self.rules.clone() }.rank(&self.new.rows);
        format!("SELECT {}\nFROM {records}\nWHERE TRUE QUALIFY {rank} = 1", selected.join(", "))
    }

    /// For a FROM clause: the records that would leave a trace if they were applied one by one.
    fn effective_records(&self) -> String {
        let Self { new: Records { rows: new, prefix, .. }, rules, .. } = self;
        let sequence = new.column(SEQUENCE);
        let by_key = self.new.over_key();
        let mut rows = self.records_that_outrank_the_stored_row();
        if let Some(cursor) = rules.cursor_in(new) {
            let highest = format!("MAX({cursor}) OVER ({})", self.new.so_far());
            let mut tests = vec![format!("{cursor} >= {highest}"), format!("{highest} IS NULL")];
            tests.extend(self.lacks_cursor());
            rows = self.new.subquery(&[], &format!("{rows} WHERE TRUE QUALIFY {}", tests.join(" OR ")));
        }
        if let Some(deleted) = rules.is_deleted(new) {
            let gone = format!("MAX(IF({deleted}, {sequence}, NULL)) {by_key}");
            let counts = format!("{gone} IS NULL OR {sequence} > {gone} OR {sequence} = MAX({sequence}) {by_key}");
            rows =
                self.new.subquery(&[format!("{gone} AS {prefix}gone")], &format!("{rows} WHERE TRUE QUALIFY {counts}"));
        }
        rows
    }

    fn records_that_outrank_the_stored_row(&self) -> String {
        let Self { new: Records { rows: new, prefix, .. }, old, rules, .. } = self;
        let sequence = new.column(SEQUENCE);
        let mut added = vec![format!("MAX({sequence}) {} AS {prefix}last", self.new.over_key())];
        let mut conditions = Vec::new();
        let mut ignores_cursor: Vec<String> = self.lacks_cursor().into_iter().collect();
        if let Some(restarts_at) = rules.restarts_at(new) {
            let restart = self.new.added("restart");
            added.push(format!("{restarts_at} AS {prefix}restart"));
            conditions.push(format!("({restart} IS NULL OR {sequence} >= {restart})"));
            ignores_cursor.push(format!("{restart} IS NOT NULL"));
        }
        let ignores_cursor = (!ignores_cursor.is_empty()).then(|| ignores_cursor.join(" OR "));
        conditions.push(rules.outranks(new, old, &self.new.added("last"), ignores_cursor));
        let records = self.new.subquery(&added, &new.named());

        let is_current = match rules.keeping.refreshed_version {
            Some(version) => format!("{} = {version}", version_of(old)),
            None => "TRUE".to_owned(),
        };
        self.new.subquery(
            &[format!("{} AS {prefix}stored", old.column(SEQUENCE)), format!("{is_current} AS {prefix}current")],
            &format!("{records}\n{}\nWHERE {}", self.join_stored(), conditions.join(" AND ")),
        )
    }

    fn join_stored(&self) -> String {
        let Self { old, rules, .. } = self;
        let survives = self.is_doomed.as_ref().map(|is_doomed| format!("NOT ({is_doomed})"));
        let stored = old.subquery(rules.narrowing(old).into_iter().chain(survives));
        format!("LEFT JOIN {stored} ON {}", rules.key.same(old, &self.new.rows).join(" AND "))
    }

    /// Whether the stored row has anything to keep.
    fn inherits(&self) -> String {
        match self.rules.is_deleted(&self.new.rows) {
            Some(_) => format!("({} AND {} IS NULL)", self.new.added("current"), self.new.added("gone")),
            None => self.new.added("current"),
        }
    }

    /// A record that leaves its cursor out keeps it, and so ties with the row.
    fn lacks_cursor(&self) -> Option<String> {
        Some(self.new.lacks_column(self.new.rows.table.field(self.rules.cursor.as_ref()?)?))
    }
}

fn set_clause(assignments: &[Assignment]) -> String {
    let set: Vec<String> = assignments.iter().map(|own| format!("{} = {}", own.name, own.updated)).collect();
    set.join(", ")
}
