//! Upserts, which leave one row for each key.
//!
//! A batch is checked against the table's key, and [`staging`] gathers it with others for one MERGE. [`keys`] records and
//! changes that key. Under `load_method: auto`, a check that fails with [`NoUpsert`] turns the table to appending.

pub mod keys;
pub mod sql;
pub mod staging;

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use tracing::warn;

use self::keys::{PrimaryKeys, Recorded, START_AFRESH, change_key};
use self::sql::staged::Superseded;
use self::staging::{Staging, finish_merge};
use super::dataset::OpenDataset;
use super::known_tables::{KnownTables, other_source};
use super::lane::Job;
use super::sql::change::{Change, Clear, Transfer};
use super::sql::merge_rules::MergeRules;
use super::{append, definitions};
use crate::rules::limits;
use crate::rules::table::{Field, Mode, Table, TableRef, Type, labels, with_missing};
use crate::warehouse::destination::{Batch, Insertion, Part, Revisions, TableSpec};

/// What a table's upserts remember from one batch to the next.
#[derive(Default)]
pub struct UpsertState {
    /// The batches that no MERGE has taken yet.
    staging: Option<Staging>,
    has_merged: bool,
    /// The total of the MERGEs that have succeeded. They add to it after the lane has moved on.
    superseded: Arc<Mutex<Superseded>>,
    revisions: Revisions,
    /// Whether the table is known to go by the stream's key.
    has_checked_keys: bool,
    /// The version that this run activated before its records.
    announced_version: Option<i64>,
}

impl UpsertState {
    pub fn announced_version(&self) -> Option<i64> {
        self.announced_version
    }

    pub fn announce_version(&mut self, version: i64) {
        self.announced_version = Some(version);
    }

    pub fn note_revisions(&mut self, batch: &Batch) {
        self.revisions.join(batch.revisions.clone());
    }

    pub fn has_staged_rows(&self) -> bool {
        self.staging.is_some()
    }

    pub async fn discard_staged_rows(&mut self) {
        if let Some(staging) = self.staging.take() {
            staging.discard().await;
        }
    }

    pub fn superseded(&self) -> Arc<Mutex<Superseded>> {
        self.superseded.clone()
    }
}

/// What a batch does to the table's rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// It has no rows, and only makes the table or gives it columns.
    None,
    Joins,
    /// Its rows wait to replace all the table's.
    Replaces,
}

/// Returns the job that stages the batch for a MERGE, or that appends it if the table is not upserted.
pub async fn load(tables: &mut KnownTables, batch: Batch) -> Result<Job> {
    if !batch.has_rows() {
        check(tables, &batch, Effect::None).await?;
        return append::load(tables, batch).await;
    }
    check(tables, &batch, Effect::Joins).await?;
    let is_refreshed = batch.version == tables.upsert().announced_version && tables.spec().keeps_absent_fields();
    let refreshed_version = batch.version.filter(|_| is_refreshed);
    if tables.upsert().staging.as_ref().is_some_and(|staging| !staging.has_room_for(refreshed_version)) {
        finish_merge(tables).await?;
    }
    if tables.spec().upserts() {
        tables.evolve_for(&batch).await?;
        check_unique(tables).await?;
    }
    // Each check above may have turned the table to appending.
    if !tables.spec().upserts() {
        return append::load(tables, batch).await;
    }
    tables.claim().await?;
    let begun = tables.upsert_mut().staging.take();
    let mut staging = begun.unwrap_or_else(|| Staging::new(tables.dataset().clone(), refreshed_version));
    let job = staging.add(tables, batch).await;
    tables.upsert_mut().staging = Some(staging);
    job
}

/// Fails if the table could never take the batch. This is for rows that wait in another table first.
pub async fn admit(tables: &mut KnownTables, batch: &Batch) -> Result<()> {
    check(tables, batch, Effect::Replaces).await
}

/// Checks, before a batch's first write, that the table can be upserted by the stream's key.
async fn check(tables: &mut KnownTables, batch: &Batch, effect: Effect) -> Result<()> {
    let Some(root) = batch.parts.first() else { return Ok(()) };
    tables.note_subtables(batch);
    if tables.spec().upserts() {
        let outcome = check_can_merge(tables, batch).await;
        append_if_refused(tables, outcome).await?;
    }
    check_keys(tables, &root.schema, effect).await
}

async fn check_can_merge(tables: &KnownTables, batch: &Batch) -> Result<()> {
    if let Some(problem) = &batch.key_problem {
        return Err(NoUpsert(problem.clone()).into());
    }
    let is_collated = |key: &&String| tables.root().and_then(|root| root.field(key)).is_some_and(Field::is_collated);
    if let Some(key) = tables.spec().keys.iter().find(is_collated).filter(|_| tables.spec().may_turn_to_append()) {
        bail!(NoUpsert(format!(
            "Its key {key} has a collation, so rows whose keys differ only in letter case would replace each other. \
             If they should, keep `load_method: upsert` for this stream"
        )));
    }
    if let Some(other) = tables.root().and_then(|root| other_source(tables.spec(), root))
        && tables.spec().may_turn_to_append()
    {
        bail!(NoUpsert(format!(
            "It is shared through `table` with source {other:?}, whose keys may stand for other things. If that is \
             this source under another name, set `pipeline` to {other:?}"
        )));
    }
    // Appending what is staged takes one table more.
    let other_tables = usize::from(tables.spec().may_turn_to_append());
    tables.check_transaction_size(other_tables).map_err(|failure| NoUpsert(failure.to_string()))?;
    check_query_size(tables, &batch.parts)?;
    let has_been_upserted = tables.root().is_some_and(|root| root.label(labels::UNIQUE).is_some());
    if tables.spec().may_turn_to_append() && !has_been_upserted {
        check_runs_dml(tables.dataset()).await?;
    }
    Ok(())
}

/// Fails if the MERGE would be too long, once the tables have the columns of these parts.
fn check_query_size(tables: &KnownTables, parts: &[Part]) -> Result<()> {
    let spec = tables.spec();
    let transfer = |name: &TableRef| {
        let mut to = tables.get(name).cloned().unwrap_or_else(|| Table::new(name.clone(), Vec::new()));
        for part in parts.iter().filter(|part| part.table == name.name) {
            // A conflict is reported when the table is changed.
            if let Ok(Cow::Owned(grown)) = with_missing(to.fields(), &part.schema) {
                to.set_fields(grown);
            }
        }
        Transfer { from: Some(definitions::for_new_rows(spec, &to, name.clone())), to }
    };
    let root = transfer(&spec.table);
    let subtables = tables.subtables().iter().map(transfer).collect();
    let change =
        Change { root, subtables, clear: Clear::Nothing, empties_source: false, rules: Some(MergeRules::of(spec)) };
    if change.sql().len() > limits::QUERY_CHARS {
        let columns: usize = change.transfers().map(|transfer| transfer.to.fields().len()).sum();
        bail!(NoUpsert(format!(
            "The MERGE for the {columns} columns of table {} would pass BigQuery's limit of 1,024k characters for a \
             query. Load the stream into a new `table` with `layout: json`",
            spec.table
        )));
    }
    Ok(())
}

/// Makes sure that the table goes by the stream's key. `needed` are the columns of the new rows.
pub async fn check_keys(tables: &mut KnownTables, needed: &[Field], effect: Effect) -> Result<()> {
    // A table that is appended to keeps whatever key it has on record.
    if tables.upsert().has_checked_keys || tables.spec().mode.insertion == Insertion::Append {
        return Ok(());
    }
    let outcome = adopt_keys(tables, needed, effect).await;
    append_if_refused(tables, outcome).await
}

async fn adopt_keys(tables: &mut KnownTables, needed: &[Field], effect: Effect) -> Result<()> {
    let TableSpec { table: name, keys, .. } = tables.spec().clone();
    let mut recorded = tables.primary_keys().compare(&name.name, tables.root(), &keys).await?;
    match &recorded {
        Recorded::Other(_) if tables.root().is_none() => {
            tables.primary_keys().forget(&name.name).await?;
            recorded = Recorded::Nothing;
        }
        Recorded::Other(old) if effect == Effect::Joins => change_key(tables, old).await?,
        // A replacement records its key when it is published.
        Recorded::Other(_) => return Ok(()),
        Recorded::Same | Recorded::Nothing => {}
    }
    let live = tables.root();
    let is_new = |key: &&String| {
        live.is_some_and(|table| {
            table.field(key).is_none() && table.label(labels::UNIQUE) != Some(&definitions::unique_by(&keys, table))
        }) && needed.iter().any(|field| field.name.eq_ignore_ascii_case(key))
    };
    if let Some(key) = keys.iter().find(is_new)
        && tables.dataset().has_rows(&name).await?
    {
        if effect == Effect::Replaces {
            return Ok(());
        }
        bail!(NoUpsert(format!(
            "Table {name} has rows but no column {key}, which is part of its key, so new rows could not replace them. \
             Add the column with its values, or {START_AFRESH}"
        )));
    }
    // Duplicates often mean that the key is wrong, so it is recorded only once there are none.
    if effect == Effect::Joins && live.is_some_and(|table| keys.iter().any(|key| table.field(key).is_some())) {
        label_if_unique(tables).await?;
    }
    if recorded == Recorded::Nothing && !keys.is_empty() {
        tables.primary_keys().record(&name.name, &keys).await?;
    }
    tables.upsert_mut().has_checked_keys = true;
    Ok(())
}

pub async fn check_unique(tables: &mut KnownTables) -> Result<()> {
    let outcome = label_if_unique(tables).await;
    append_if_refused(tables, outcome).await
}

async fn label_if_unique(tables: &mut KnownTables) -> Result<()> {
    let Some(table) = tables.root() else { return Ok(()) };
    let key = definitions::unique_by(&tables.spec().keys, table);
    if table.label(labels::UNIQUE) == Some(&key) {
        return Ok(());
    }
    let mut rules = MergeRules::of(tables.spec());
    // A tap may have sent the newer of two records first.
    let replication_key =
        tables.upsert().revisions.replication_key.clone().filter(|_| !tables.upsert().revisions.in_log);
    rules.cursor = rules.cursor.or(replication_key);
    if !tables.dataset().query(&sql::duplicates(table, &rules.key)).await?.is_empty() {
        let subtables: Vec<&Table> = tables.subtables().iter().filter_map(|name| tables.get(name)).collect();
        bail!(NoUpsert(format!(
            "Table {} holds several rows for one key ({}), so it cannot be upserted. Set `key_properties` if \
             that key is wrong, append the stream instead, or keep the newest row of each key with: {}",
            table.reference,
            tables.spec().keys.join(", "),
            sql::remove_duplicates(table, &subtables, &rules)
        )));
    }
    tables.relabel(&[(labels::UNIQUE, Some(&key)), (labels::APPENDED, None)]).await
}

const PROBE_LIFETIME: Duration = Duration::from_secs(3600);
const HOW_TO_CONVERT: &str =
    "run once with `load_method: upsert`, which checks the key and says how to remove duplicates";

/// Why a table cannot be upserted, with the remedy. It stops an explicit upsert, and `auto` appends instead.
#[derive(Debug)]
pub struct NoUpsert(pub String);

impl fmt::Display for NoUpsert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NoUpsert {}

/// Under `auto`, makes a table that has rows keep the way it was loaded. This runs no query and changes nothing.
pub async fn follow_table(
    spec: &mut TableSpec,
    table: Option<&Table>,
    dataset: &OpenDataset,
    primary_keys: &PrimaryKeys,
) -> Result<()> {
    let Some(table) = table.filter(|_| spec.may_turn_to_append()) else { return Ok(()) };
    let key = definitions::unique_by(&spec.keys, table);
    if table.label(labels::UNIQUE) == Some(&key) {
        return Ok(());
    }
    let reason = if table.label(labels::APPENDED) == Some(&key) {
        format!("an earlier run could not upsert it by its key ({})", spec.keys.join(", "))
    } else if primary_keys.compare(&spec.table.name, Some(table), &spec.keys).await? == Recorded::Nothing {
        "that is how its rows were loaded".to_owned()
    } else {
        return Ok(());
    };
    if table.row_count().is_some_and(|count| count > 0) || dataset.has_rows(&spec.table).await? {
        spec.append(format!("{reason}. To keep one row for each key, {HOW_TO_CONVERT}"));
    }
    Ok(())
}

/// Under `auto`, takes a [`NoUpsert`] for a reason to append. Any other outcome is passed on.
pub async fn append_if_refused(tables: &mut KnownTables, outcome: Result<()>) -> Result<()> {
    let refusal = match outcome {
        Err(failure) if tables.spec().may_turn_to_append() => failure.downcast::<NoUpsert>()?,
        outcome => return outcome,
    };
    warn!(
        "Table {} is appended from now on. {refusal}. To upsert it afterwards, {HOW_TO_CONVERT}",
        tables.spec().table
    );
    // A MERGE that still runs would take an appended row for one to replace.
    tables.running().drain().await?;
    tables.turn_to_appending();
    let Some(root) = tables.root() else { return Ok(()) };
    // The label makes later runs append too.
    let key = definitions::unique_by(&tables.spec().keys, root);
    tables.relabel(&[(labels::UNIQUE, None), (labels::APPENDED, Some(&key))]).await
}

/// Fails if the project refuses DML. Only a real statement shows that, and on an empty table it is free.
async fn check_runs_dml(dataset: &OpenDataset) -> Result<()> {
    let delete_nothing = async {
        let mut table = Table::new(dataset.staging_name(), vec![Field::new("unused", Type::Boolean, Mode::Nullable)]);
        definitions::expire(&mut table, PROBE_LIFETIME);
        dataset.client().create_table(&table).await?;
        let outcome = dataset.client().execute(&sql::delete_nothing(&table.reference), dataset.location()).await;
        dataset.discard(vec![table.reference]).await;
        outcome.map(drop)
    };
    let problem = match dataset.client().is_sandbox(delete_nothing).await {
        Ok(false) => return Ok(()),
        Ok(true) => "Its project is a BigQuery sandbox, which runs no MERGE. Enable billing for it".to_owned(),
        Err(failure) if failure.is_access_denied() => format!("The account may not run a MERGE: {failure}"),
        Err(failure) => return Err(failure.into()),
    };
    Err(NoUpsert(problem).into())
}
