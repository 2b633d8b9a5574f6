//! The batches of an upsert on their way in. Loads, which are free, gather them in staging tables, and one MERGE takes
//! them all. A query first counts the keys that they repeat.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use serde_json::{Map, Value};

use super::sql::staged::{Repeats, Staged, Superseded};
use super::{NoUpsert, append_if_refused};
use crate::rules::limits;
use crate::rules::table::{Field, Table, TableRef};
use crate::warehouse::dataset::OpenDataset;
use crate::warehouse::destination::{Batch, KeyBounds, Part, Revisions, TableSpec};
use crate::warehouse::evolve::{Needs, evolve, vanished};
use crate::warehouse::known_tables::KnownTables;
use crate::warehouse::lane::Job;
use crate::warehouse::sql::change::{Change, Clear, Transfer};
use crate::warehouse::sql::key::RowKey;
use crate::warehouse::sql::merge_rules::MergeRules;
use crate::warehouse::{append, definitions, precedence};

/// A staging table expires after longer than batches gather, and than BigQuery then lets a load run and a MERGE wait.
const LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// A table takes 1,500 loads in a day: <https://cloud.google.com/bigquery/quotas#standard_tables>
const MAX_BATCHES: usize = 1_000;

pub struct Staging {
    dataset: Arc<OpenDataset>,
    /// The staging tables, each by the name of the table that its rows are for.
    tables: BTreeMap<TableRef, Table>,
    batches: usize,
    keys: KeyStats,
    refreshed_version: Option<i64>,
}

impl Staging {
    pub fn new(dataset: Arc<OpenDataset>, refreshed_version: Option<i64>) -> Self {
        Self { dataset, tables: BTreeMap::new(), batches: 0, keys: KeyStats::default(), refreshed_version }
    }

    /// Whether a batch can share the MERGE of those before it.
    pub fn has_room_for(&self, refreshed_version: Option<i64>) -> bool {
        self.batches < MAX_BATCHES && self.refreshed_version == refreshed_version
    }

    fn table_for(&self, live: &TableRef) -> Option<&Table> {
        self.tables.get(live)
    }

    /// Gives each of these tables a staging table that has all its columns.
    async fn mirror(&mut self, spec: &TableSpec, live: &[Table]) -> Result<()> {
        let mirrored = try_join_all(live.iter().map(|live| self.mirror_one(spec, live)).collect::<Vec<_>>()).await?;
        self.tables.extend(live.iter().map(|live| live.reference.clone()).zip(mirrored));
        Ok(())
    }

    async fn mirror_one(&self, spec: &TableSpec, live: &Table) -> Result<Table> {
        let own = self.table_for(&live.reference).cloned();
        let name = own.as_ref().map_or_else(|| self.dataset.staging_name(), |own| own.reference.clone());
        let mut wanted = definitions::for_new_rows(spec, live, name.clone());
        wanted.set_description(format!("Rows on their way to {}.", live.reference));
        definitions::expire(&mut wanted, LIFETIME);
        evolve(self.dataset.client(), &name, own, &Needs::columns(wanted.fields()), || Ok(wanted.clone())).await
    }

    /// Makes the staging tables that a batch needs, and returns the job that loads it.
    pub async fn add(&mut self, tables: &mut KnownTables, mut batch: Batch) -> Result<Job> {
        tables.check_may_stage().await?;
        self.batches += 1;
        self.keys.take_from(&mut batch);
        let loads = append::loads_of(tables, batch.parts);
        let live: Vec<Table> = loads.iter().filter_map(|(name, _)| tables.get(name).cloned()).collect();
        // A load takes the table's schema when it starts, and BigQuery does not say that it survives a change.
        if self.lacks_columns_of(tables.spec(), &live)? {
            tables.running().drain().await?;
        }
        self.mirror(tables.spec(), &live).await?;
        let staged = |(live, part): (TableRef, Part)| {
            Ok((self.table_for(&live).cloned().with_context(|| vanished(&live))?, part))
        };
        let loads: Vec<_> = loads.into_iter().map(staged).collect::<Result<_>>()?;
        let dataset = self.dataset.clone();
        Ok(Box::pin(async move { dataset.load_all(&loads).await }))
    }

    /// Whether [`Self::mirror`] would change a table that a load may be writing to.
    fn lacks_columns_of(&self, spec: &TableSpec, live: &[Table]) -> Result<bool> {
        for live in live {
            let Some(own) = self.table_for(&live.reference) else { continue };
            let wanted = definitions::for_new_rows(spec, live, own.reference.clone());
            if Needs::columns(wanted.fields()).patch_for(own)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub async fn discard(self) {
        self.dataset.discard(self.tables.into_values().map(|table| table.reference).collect()).await;
    }
}

/// What the loader saw of the keys of some batches, which can save a query or narrow a MERGE.
#[derive(Clone, Default)]
pub struct KeyStats {
    /// The number of root rows.
    rows: u64,
    /// One for each column of the key.
    bounds: Vec<KeyBounds>,
}

impl KeyStats {
    pub fn take_from(&mut self, batch: &mut Batch) {
        self.rows += batch.parts.first().map_or(0, |root| root.count);
        KeyBounds::join_all(&mut self.bounds, std::mem::take(&mut batch.bounds));
    }

    /// The stream's key, narrowed to these rows. A protected column gets no range, since that becomes SQL text.
    fn row_key(&self, keys: &[String], root: &Table) -> RowKey {
        let known = |(name, bounds): (&String, &KeyBounds)| {
            let range = bounds.range().filter(|_| !root.field(name).is_some_and(Field::is_protected));
            (bounds.values() < self.rows, range)
        };
        let mut key = RowKey::new(keys);
        key.narrow(keys.iter().zip(&self.bounds).map(known));
        key
    }

    /// Whether one column alone tells all the rows apart, by any collation that it has.
    fn are_distinct(&self, keys: &[String], root: &Table) -> bool {
        let tells_apart = |(name, bounds): (&String, &KeyBounds)| {
            bounds.values() == self.rows
                && bounds.are_distinct()
                && root.field(name).is_some_and(|field| !field.is_collated())
        };
        keys.iter().zip(&self.bounds).any(tells_apart)
    }
}

const MAX_COLUMNS_NAMED: usize = 5;

/// Returns the job that commits the staged rows. The next batches can be staged while it runs.
pub async fn start_merge(tables: &mut KnownTables) -> Job {
    let Some(mut staging) = tables.upsert_mut().staging.take() else { return Box::pin(async { Ok(()) }) };
    let planned = plan_merge(tables, &mut staging).await;
    tables.upsert_mut().has_merged = true;
    let dataset = tables.dataset().clone();
    let total = tables.upsert().superseded.clone();
    let commit = async move {
        let (change, superseded) = planned?;
        match change.rules {
            Some(_) => precedence::merge(&dataset, change).await?,
            None => drop(dataset.execute(&change.sql()).await?),
        }
        total.lock().unwrap_or_else(PoisonError::into_inner).add(superseded);
        Ok(())
    };
    Box::pin(async move {
        let outcome = commit.await;
        staging.discard().await;
        outcome
    })
}

/// Merges what is staged and waits, so that all the rows that the table has been given are in it.
pub async fn finish_merge(tables: &mut KnownTables) -> Result<()> {
    start_merge(tables).await.await?;
    tables.running().drain().await
}

async fn plan_merge(tables: &mut KnownTables, staging: &mut Staging) -> Result<(Change, Superseded)> {
    tables.running().drain().await?;
    let mut change = appending(tables, staging).await?;
    let Some(from) = change.root.from.as_ref().filter(|_| tables.spec().upserts()) else {
        return Ok((change, Superseded::default()));
    };
    let mut rules = MergeRules::of(tables.spec());
    rules.key = staging.keys.row_key(&tables.spec().keys, &change.root.to);
    rules.keeping.refreshed_version = staging.refreshed_version;
    let Change { root: Transfer { to, .. }, subtables, .. } = &change;
    if let Some(query) = Staged::new(from, to, subtables, &rules).partitions() {
        rules.partitions = Some(Staged::read_partitions(tables.dataset().query(&query).await?));
    }
    // A newer run's rows could be taken for this one's. The MERGE stops at those.
    let knows_own_rows = tables.upsert().has_merged && tables.check_not_overtaken().is_ok();
    let staged = of_this_run(tables, Staged::new(from, to, subtables, &rules), knows_own_rows);
    let has_nothing_to_count = staging.keys.are_distinct(&tables.spec().keys, from) && !staged.meets_stored_rows();
    let superseded = if has_nothing_to_count { Superseded::default() } else { count_repeats(tables, &staged).await? };
    if !tables.spec().upserts() {
        return Ok((change, Superseded::default()));
    }
    let is_narrowed = rules.partitions.is_some();
    change.rules = Some(rules);
    change.empties_source = false;
    if is_narrowed && change.sql().len() > limits::QUERY_CHARS {
        change.reach_all_partitions();
    }
    Ok((change, superseded))
}

/// The change that adds every staged row. It empties its source, which makes it safe to repeat.
async fn appending(tables: &mut KnownTables, staging: &mut Staging) -> Result<Change> {
    // Another writer may have added a column while the batches gathered.
    let mut staged = Vec::new();
    for name in tables.live_names().iter().filter(|name| staging.table_for(name).is_some()) {
        staged.extend(tables.reread(name).await?);
    }
    staging.mirror(tables.spec(), &staged).await?;
    let transfer =
        |name: &TableRef| Some(Transfer { from: staging.table_for(name).cloned(), to: tables.get(name)?.clone() });
    let root = transfer(&tables.spec().table).context("The table was not made before its first MERGE")?;
    let subtables = tables.subtables().iter().filter_map(transfer).collect();
    Ok(Change { root, subtables, clear: Clear::Nothing, empties_source: true, rules: None })
}

/// Counts the keys that this run's rows in a slot repeat, before they are merged. Under `auto`, that may turn the table
/// to appending. `slot_of` gives the slot's table for a live one.
pub async fn check_waiting(
    tables: &mut KnownTables,
    keys: &KeyStats,
    slot_of: impl Fn(&TableRef) -> TableRef,
) -> Result<()> {
    let waiting = |live: &TableRef| tables.get(&slot_of(live)).cloned();
    let Some(from) = waiting(&tables.spec().table).filter(|_| tables.spec().upserts()) else { return Ok(()) };
    if keys.are_distinct(&tables.spec().keys, &from) {
        return Ok(());
    }
    let transfer = |from: Table| Transfer { from: Some(from.clone()), to: from };
    let subtables: Vec<Transfer> = tables.subtables().iter().filter_map(waiting).map(transfer).collect();
    let rules = MergeRules::of(tables.spec());
    let no_stored_rows = Table::new(tables.spec().table.clone(), Vec::new());
    let staged = of_this_run(tables, Staged::new(&from, &no_stored_rows, &subtables, &rules), false);
    let superseded = count_repeats(tables, &staged).await?;
    if tables.spec().upserts() {
        tables.upsert().superseded.lock().unwrap_or_else(PoisonError::into_inner).add(superseded);
    }
    Ok(())
}

fn of_this_run<'a>(tables: &KnownTables, staged: Staged<'a>, has_stored_rows: bool) -> Staged<'a> {
    let Revisions { replication_key, creation, .. } = tables.upsert().revisions.clone();
    staged
        .of_run(tables.dataset().client().clock().started_at(), has_stored_rows)
        .replicated_by(replication_key, creation)
}

/// Counts the staged rows that repeat a key. Under `auto`, it turns the table to appending if two different things
/// share one.
async fn count_repeats(tables: &mut KnownTables, staged: &Staged<'_>) -> Result<Superseded> {
    let answer = tables.dataset().query(&staged.repeats()).await?.pop().unwrap_or_default();
    let repeats = Repeats::read(&answer).context("BigQuery did not count the staged rows")?;
    if tables.spec().may_turn_to_append()
        && !tables.upsert().revisions.in_log
        && let Some(query) = staged.different_things(&repeats, &tables.spec().deleted_at)
        && let Err(refusal) = check_no_difference(tables, &query).await
    {
        // Appended rows would pass for newer than those of a newer run.
        tables.check_not_overtaken()?;
        append_if_refused(tables, Err(refusal)).await?;
    }
    Ok(repeats.superseded())
}

async fn check_no_difference(tables: &KnownTables, query: &str) -> Result<()> {
    let difference = if query.len() > limits::QUERY_CHARS {
        "are too wide to compare".to_owned()
    } else if let Some(pair) = tables.dataset().query(query).await?.pop() {
        format!("differ in {}", differing_columns(&pair).join(", "))
    } else {
        return Ok(());
    };
    Err(NoUpsert(format!(
        "Some records have the same key ({}) and {difference}, and nothing shows that the later one is an update, so all are \
         kept. If they are different things, set `key_properties` to fields that tell them apart. If the last one \
         should win, keep `load_method: upsert` for this stream",
        tables.spec().keys.join(", ")
    ))
    .into())
}

/// The names of the columns in which two rows differ. The values are left out, since they may be private.
fn differing_columns(pair: &[Option<String>]) -> Vec<String> {
    let row = |cell: usize| serde_json::from_str::<Map<String, Value>>(pair.get(cell)?.as_ref()?).ok();
    let Some((one, other)) = row(0).zip(row(1)) else { return vec!["their values".to_owned()] };
    let differing = one.into_iter().filter(|(name, value)| other.get(name) != Some(value));
    differing.map(|(name, _)| name).take(MAX_COLUMNS_NAMED).collect()
}
