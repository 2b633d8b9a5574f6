//! What only the stored formats of earlier releases need. Each part is applied where such data is read.
//!
//! Format 1 named some tables without a checksum, such as `__` for a stream named in Japanese. It wrote no manifest for a
//! slot, and kept little about a rejected record. Format 2 graded the end of a stream in another way, and listed the fields
//! of a partial record with patterns.

use anyhow::Result;
use foldhash::HashSet;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tracing::warn;

use super::refresh::slots::{Manifest, SlotInfo};
use super::sql::quote;
use crate::bigquery::Client;
use crate::plan::LiveTables;
use crate::plan::system::is_singer_metadata;
use crate::rules::presence;
use crate::rules::table::{Table, TableRef, labels};
use crate::warehouse::destination::{Evidence, FormerName, Insertion, RejectedKeys, TableSpec};

/// The names that a stream's table may have, the best first, each with the table that has it.
pub type Candidates = Vec<(TableRef, Option<Table>)>;

/// Gives streams the tables that format 1 made for them, each table to one stream only.
#[derive(Default)]
pub struct FormerNames {
    taken: HashSet<TableRef>,
}

impl FormerNames {
    /// Sets the name of a table that is about to be opened. `read` is what was read ahead for it.
    pub async fn resolve(&mut self, client: &Client, spec: &mut TableSpec, read: Option<Candidates>) -> Result<()> {
        if let Some(former) = spec.former_name.take().filter(|_| !self.taken.contains(&spec.table)) {
            let candidates = match read {
                Some(candidates) => candidates,
                None => read_candidates(client, &spec.table, &former.table).await?,
            };
            spec.table = choose(client, candidates, spec, &former, &self.taken).await?;
        }
        self.taken.insert(spec.table.clone());
        Ok(())
    }

    /// The subtables of an open table are no other stream's former table.
    pub fn note_subtables(&mut self, live: &LiveTables) {
        self.taken.extend(live.subtables.iter().map(|table| table.reference.clone()));
    }
}

pub async fn read_candidates(client: &Client, table: &TableRef, former: &TableRef) -> Result<Candidates> {
    let mut names = vec![table.clone(), former.dataset.table(&table.name), former.clone()];
    names.dedup();
    let mut candidates = Candidates::new();
    for name in names {
        let found = client.get_table(&name).await?;
        let is_settled = found.is_some() && name == *table;
        candidates.push((name, found));
        if is_settled {
            break;
        }
    }
    Ok(candidates)
}

/// In order: the table that has today's name, the former one if it can be this stream's, and else a new one.
async fn choose(
    client: &Client,
    candidates: Candidates,
    spec: &TableSpec,
    former: &FormerName,
    taken: &HashSet<TableRef>,
) -> Result<TableRef> {
    let in_former_dataset = former.table.dataset.table(&spec.table.name);
    let mut is_taken = false;
    for (name, found) in &candidates {
        match found {
            Some(_) if *name == spec.table => return Ok(name.clone()),
            Some(table) if !taken.contains(name) && may_be_own(table, spec, former) => return Ok(name.clone()),
            found => is_taken |= *name == in_former_dataset && (found.is_some() || taken.contains(name)),
        }
    }
    // A namespace's new table joins those that it already has.
    let keeps_dataset = !is_taken
        && in_former_dataset != spec.table
        && client.get_dataset(&spec.table.dataset).await?.is_none()
        && client.get_dataset(&former.table.dataset).await?.is_some();
    Ok(if keeps_dataset { in_former_dataset } else { spec.table.clone() })
}

/// Format 1 did not label a table with its stream, so until the first write only the columns tell.
fn may_be_own(table: &Table, spec: &TableSpec, former: &FormerName) -> bool {
    if let Some(owner) = table.label(labels::STREAM) {
        return spec.owner.as_deref().is_none_or(|own| own == owner);
    }
    let is_telling = |name: &String| !spec.keys.contains(name) && !is_singer_metadata(name);
    let declared: Vec<&String> = former.declared_columns.iter().filter(|name| is_telling(name)).collect();
    let stored = table.fields().iter().map(|field| field.lower_name());
    let stored: Vec<String> = stored.filter(is_telling).collect();
    // A flattened or split column starts with its field's name.
    let is_declared = |column: &String| declared.iter().any(|name| column.starts_with(*name));
    let holds_whole_records = spec.layout.policy().keeps_whole_records;
    let may_be_own = declared.is_empty() || stored.is_empty() || holds_whole_records || stored.iter().any(is_declared);
    if !may_be_own {
        warn!(
            "Table {} has none of the fields that its stream would declare, so {} is used. \
             To continue the older table, set `table` for the stream",
            table.reference, spec.table
        );
    }
    may_be_own
}

/// A row of `_sdc_rejected` kept only the time of its rejection, which can be some milliseconds later than its
/// sequence. So that it never passes for newer than it is, it takes a sequence this many nanoseconds before that time.
pub const REJECTED_MARGIN: i64 = 1_000_000_000;

/// SQL for the sequence of a rejected record, from its `rejected_at`.
pub fn rejected_sequence(rejected_at: &str) -> String {
    format!("UNIX_MICROS({rejected_at}) * 1000 - {REJECTED_MARGIN}")
}

/// SQL for the name of a rejected record's stream, with its quotes. It stands at the end of the `reason`.
pub fn rejected_stream(reason: &str) -> String {
    let ending = r#"\. Stream ("(?:[^"\\]|\\.)*"), line [0-9]+(?: of .*)?$"#;
    format!("REGEXP_EXTRACT({reason}, {})", quote::string(ending))
}

/// SQL for whether a rejected record loaded in part, which the start of its `reason` shows.
pub fn loaded_in_part(reason: &str) -> String {
    format!("STARTS_WITH({reason}, {})", quote::string("Column name "))
}

/// SQL for whether a partial record's list of fields does not cover the column `name`. Format 2 also listed patterns,
/// of which the longest decides. `is_unlisted` gives the test for one entry.
pub fn is_unclaimed(name: &str, separator: &str, is_unlisted: impl Fn(&str) -> String) -> String {
    let overridden = |shorter: Option<String>, entry: String| {
        let (own, not_taken_back) = (is_unlisted(&entry), is_unlisted(&presence::taken_back(&entry)));
        Some(shorter.map_or(own.clone(), |shorter| format!("({own} AND ({shorter} OR NOT {not_taken_back}))")))
    };
    presence::patterns_for(name, separator).chain([name.to_owned()]).fold(None, overridden).unwrap_or_default()
}

/// Stands in for the manifest of a slot of format 1.
pub fn missing_manifest() -> Manifest {
    Manifest { is_missing: true, ..Manifest::default() }
}

/// Without a manifest, the table has to tell whether a slot's rows are upserted. `keys` are those that it has on record.
pub fn infer_write_mode(spec: &mut TableSpec, root: Option<&Table>, keys: Vec<String>) {
    spec.owner = None;
    spec.keys = keys;
    let is_upserted = root.is_some_and(|root| root.label(labels::UNIQUE).is_some());
    spec.mode.insertion = match spec.mode.insertion {
        explicit @ Insertion::Upsert { .. } => explicit,
        _ if is_upserted => Insertion::Upsert { hard_delete: spec.deletes_rows() },
        _ => Insertion::Append,
    };
}

/// Format 1 only flagged a slot that had rejected records, and format 2 counted them without their keys.
pub fn upgrade_rejections(info: &mut SlotInfo, table: &Table) {
    info.rejected = info.rejected.max(table.label(labels::REJECTED).is_some().into());
    if info.rejections() > 0 {
        info.manifest.rejected_keys.get_or_insert(RejectedKeys::Unlisted);
    }
}

/// Reads how a stream ended. Format 2 had three grades in the place of [`Evidence::Unproved`].
pub fn evidence<'de, D: Deserializer<'de>>(input: D) -> Result<Evidence, D::Error> {
    let stored = Value::deserialize(input)?;
    let [lacks_state, at_most_half] = ["unknown", "suspect"].map(|grade| stored[grade].as_str().map(str::to_owned));
    match stored == "clean" || lacks_state.is_some() || at_most_half.is_some() {
        true => Ok(Evidence::Unproved { lacks_state, at_most_half }),
        false => Evidence::deserialize(stored).map_err(serde::de::Error::custom),
    }
}
