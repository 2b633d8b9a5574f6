//! What a lane knows of its table, its subtables and the tables where their rows wait, and how it changes them.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tracing::{debug, warn};

use super::area::{self, Area, SET_STAGING_DATASET};
use super::dataset::OpenDataset;
use super::definitions;
use super::evolve::{Needs, evolve, vanished};
use super::lane::Running;
use super::precedence::{self, NewerRun};
use super::upsert::UpsertState;
use super::upsert::keys::PrimaryKeys;
use crate::bigquery::{self, Dataset};
use crate::plan::LiveTables;
use crate::plan::system::is_made_up;
use crate::rules::names::PRESENT_FIELDS;
use crate::rules::protection;
use crate::rules::table::{Field, Table, TableRef, labels, missing_paths};
use crate::warehouse::destination::{Batch, Effects, Insertion, TableSpec};

/// <https://cloud.google.com/bigquery/docs/transactions#limitations>
const MAX_TRANSACTION_TABLES: usize = 100;
/// <https://cloud.google.com/bigquery/quotas#standard_tables>
const MAX_DESCRIPTION: usize = 16_384;

pub struct KnownTables {
    dataset: Arc<OpenDataset>,
    primary_keys: Arc<PrimaryKeys>,
    spec: TableSpec,
    subtables: Vec<TableRef>,
    running: Running,
    upsert: UpsertState,
    /// Whether this run has changed the table's rows.
    has_new_rows: bool,
    effects: Effects,
    /// Every table that is known to exist, as last read.
    known: BTreeMap<TableRef, Table>,
    /// Row policies are looked for only once, and not on a table that this run makes.
    may_have_row_policies: bool,
    has_warned: bool,
    may_label: bool,
}

impl KnownTables {
    pub fn new(dataset: Arc<OpenDataset>, primary_keys: Arc<PrimaryKeys>, spec: TableSpec, live: &LiveTables) -> Self {
        let tables = live.root.iter().chain(&live.subtables);
        Self {
            dataset: Arc::new(dataset.with_own_meter()),
            primary_keys,
            running: Running::new(spec.table.clone()),
            upsert: UpsertState::default(),
            spec,
            subtables: live.subtables.iter().map(|table| table.reference.clone()).collect(),
            has_new_rows: false,
            effects: Effects::default(),
            known: tables.map(|table| (table.reference.clone(), table.clone())).collect(),
            may_have_row_policies: live.root.is_some(),
            has_warned: false,
            may_label: true,
        }
    }

    pub fn dataset(&self) -> &Arc<OpenDataset> {
        &self.dataset
    }

    pub fn primary_keys(&self) -> &Arc<PrimaryKeys> {
        &self.primary_keys
    }

    pub fn spec(&self) -> &TableSpec {
        &self.spec
    }

    pub fn subtables(&self) -> &[TableRef] {
        &self.subtables
    }

    pub fn upsert(&self) -> &UpsertState {
        &self.upsert
    }

    pub fn has_new_rows(&self) -> bool {
        self.has_new_rows
    }

    pub fn effects(&self) -> &Effects {
        &self.effects
    }

    pub fn running(&mut self) -> &mut Running {
        &mut self.running
    }

    pub fn upsert_mut(&mut self) -> &mut UpsertState {
        &mut self.upsert
    }

    pub fn effects_mut(&mut self) -> &mut Effects {
        &mut self.effects
    }

    pub fn set_has_new_rows(&mut self, has_new_rows: bool) {
        self.has_new_rows = has_new_rows;
    }

    pub fn turn_to_appending(&mut self) {
        self.spec.mode.insertion = Insertion::Append;
    }

    pub fn note_partial_rows(&mut self) {
        self.spec.has_partial_rows = true;
    }

    pub fn get(&self, name: &TableRef) -> Option<&Table> {
        self.known.get(name)
    }

    pub fn root(&self) -> Option<&Table> {
        self.known.get(&self.spec.table)
    }

    /// The root, then its subtables.
    pub fn live_names(&self) -> Vec<TableRef> {
        std::iter::once(&self.spec.table).chain(&self.subtables).cloned().collect()
    }

    fn live_tables(&self) -> Vec<&Table> {
        self.live_names().iter().filter_map(|name| self.get(name)).collect()
    }

    /// Fails if new rows of the table would lose their protection in a staging table.
    pub async fn check_may_stage(&mut self) -> Result<()> {
        self.check_may_wait_in(&self.dataset.area(), "a staging table", SET_STAGING_DATASET).await
    }

    /// Fails if new rows would lose their protection in `area`. `copy` names the table that would hold them.
    pub async fn check_may_wait_in(&mut self, area: &Area, copy: &str, remedy: &str) -> Result<()> {
        if area.is_apart() {
            return Ok(());
        }
        let live = self.live_tables();
        area::check_has_no_tags(&live, copy, remedy)?;
        if self.may_have_row_policies {
            area::check_has_no_row_policies(&self.dataset, &live, copy, remedy).await?;
        }
        self.may_have_row_policies = false;
        Ok(())
    }

    /// Forgets a table that the loader itself deletes, so that it is not reported as lost.
    pub fn forget(&mut self, name: &TableRef) {
        self.known.remove(name);
    }

    pub fn note_subtables(&mut self, batch: &Batch) {
        for part in batch.parts.iter().skip(1) {
            let name = self.dataset.name().table(&part.table);
            if !self.subtables.contains(&name) {
                self.subtables.push(name);
            }
        }
    }

    pub fn check_transaction_size(&self, other_tables: usize) -> Result<()> {
        let count = 1 + self.subtables.len() + other_tables;
        if count > MAX_TRANSACTION_TABLES {
            bail!(
                "Changing {} takes {count} tables in one transaction, past BigQuery's limit of {MAX_TRANSACTION_TABLES}. \
                 Give some arrays `type: JSON` under `columns` and drop their subtables, or use `layout: nested`",
                self.spec.table
            );
        }
        Ok(())
    }

    /// Reads a table again. One that this run has seen must not be gone, because rows went with it.
    pub async fn reread(&mut self, name: &TableRef) -> Result<Option<Table>> {
        let Some(table) = self.dataset.client().get_table(name).await? else {
            return if self.known.contains_key(name) { Err(vanished(name)) } else { Ok(None) };
        };
        let before = self.known.insert(name.clone(), table.clone());
        let had = |key: &str| before.as_ref().is_some_and(|before| before.field(key).is_some());
        // Made again, the column would be empty, and no row would match.
        if let Some(key) = self.spec.keys.iter().find(|key| had(key) && table.field(key).is_none())
            && self.spec.upserts()
            && *name == self.spec.table
        {
            bail!("Table {name} lost its key column {key} during the run. Restore it with its values");
        }
        Ok(Some(table))
    }

    /// Reads a table again and brings it up to `needs`. `make` defines one that is missing.
    pub async fn evolve(
        &mut self,
        name: &TableRef,
        needs: &Needs<'_>,
        make: impl Fn() -> Result<Table>,
    ) -> Result<Table> {
        let found = self.reread(name).await?;
        self.evolve_from(name, found, needs, make).await
    }

    /// Like [`Self::evolve`], for a table that has just been read as `found` or is most likely missing.
    pub async fn evolve_from(
        &mut self,
        name: &TableRef,
        mut found: Option<Table>,
        needs: &Needs<'_>,
        make: impl Fn() -> Result<Table>,
    ) -> Result<Table> {
        // A queued MERGE was written for the table's present STRUCT types, so it must run before they gain a field.
        // A load takes the table's schema when it starts, and BigQuery does not say that it survives a change.
        if !self.running.is_idle()
            && let Some(table) = &found
            && needs.patch_for(table)?.is_some_and(|patch| self.spec.upserts() || patch.get("schema").is_some())
        {
            self.running.drain().await?;
            found = self.reread(name).await?;
        }
        let table = evolve(self.dataset.client(), name, found, needs, make).await?;
        self.known.insert(name.clone(), table.clone());
        Ok(table)
    }

    /// Runs a query that was written for tables as they were last read. If one of them is gone, the failure says how
    /// to get its rows back.
    pub async fn query(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
        let answer = self.dataset.query(sql).await;
        if answer.is_err() {
            for name in self.known.keys().cloned().collect::<Vec<_>>() {
                if let Ok(None) = self.dataset.client().get_table(&name).await {
                    return Err(vanished(&name));
                }
            }
        }
        answer
    }

    /// Sets labels of the root. None removes one.
    pub async fn relabel(&mut self, labels: &[(&str, Option<&str>)]) -> Result<()> {
        let name = self.spec.table.clone();
        let needs = Needs { labels, ..Needs::default() };
        self.evolve(&name, &needs, || Err(vanished(&name))).await.map(drop)
    }

    /// Makes the root and the subtables that a batch needs, or gives them its columns.
    pub async fn evolve_for(&mut self, batch: &Batch) -> Result<()> {
        self.note_subtables(batch);
        for part in &batch.parts {
            self.evolve_live(&self.dataset.name().table(&part.table), &part.schema).await?;
        }
        if let Some(table) = self.root().filter(|_| !self.has_warned) {
            warn_of_lost_rows(table, self.dataset.properties(), &self.spec);
            self.has_warned = true;
        }
        Ok(())
    }

    /// Fails if the table is another stream's or another source's.
    pub fn check_owner(&self) -> Result<()> {
        self.root().map_or(Ok(()), |root| check_owner(&self.spec, root))
    }

    /// Notes in the table's labels that this run is about to give it rows.
    pub async fn claim(&mut self) -> Result<()> {
        self.claim_for(self.spec.deletes_rows()).await
    }

    /// Claims the table for a replacement, and fails if that would remove what a newer run has written.
    pub async fn claim_removal(&mut self) -> Result<()> {
        self.claim_for(true).await?;
        self.check_not_overtaken()
    }

    /// Fails if the table, as it was last read, shows that a newer run writes to it.
    pub fn check_not_overtaken(&self) -> Result<()> {
        match NewerRun::of(self.root(), self.dataset.client().clock()) {
            NewerRun::None => Ok(()),
            NewerRun::Upserts | NewerRun::Removes => Err(precedence::overtaken(&self.spec.table)),
        }
    }

    async fn claim_for(&mut self, removes_rows: bool) -> Result<()> {
        self.has_new_rows = true;
        if !self.may_label {
            return Ok(());
        }
        let patch_for = |tables: &Self, root: &Table| {
            check_owner(&tables.spec, root)?;
            let missing = tables.missing_labels(root, removes_rows);
            Ok((!missing.is_empty()).then(|| json!({"labels": missing})))
        };
        match self.patch_root(patch_for).await {
            // Appending to a table that has every column takes no right to change it.
            Err(failure) if failure.downcast_ref().is_some_and(bigquery::Error::is_access_denied) => {
                debug!("Table {} is not labelled with its stream. {failure}", self.spec.table);
                self.may_label = false;
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Adds the lines that the root's description lacks, after whatever people have written there, or fails.
    pub async fn add_notes(&mut self, notes: &[String]) -> Result<()> {
        let name = self.spec.table.clone();
        let unnoted =
            || format!("Table {name} cannot get a note of its hashes, which stops a later run that lacks their masks");
        let patch_for = |_: &Self, root: &Table| {
            let old = root.description().unwrap_or_default();
            let missing: Vec<&str> = notes.iter().map(String::as_str).filter(|note| !old.contains(note)).collect();
            if missing.is_empty() {
                return Ok(None);
            }
            let description = format!("{old}{}{}", if old.is_empty() { "" } else { "\n" }, missing.join("\n"));
            if description.chars().count() > MAX_DESCRIPTION {
                bail!("{}. Shorten its description", unnoted());
            }
            Ok(Some(json!({"description": description})))
        };
        match self.patch_root(patch_for).await {
            Err(failure) if failure.downcast_ref().is_some_and(bigquery::Error::is_access_denied) => {
                bail!("{}. Grant the loader bigquery.tables.update on it", unnoted())
            }
            outcome => outcome,
        }
    }

    /// Patches the root as it was last read, and reads it again only if it has changed since then. This waits for no
    /// job, so the patch must leave the columns alone.
    async fn patch_root(&mut self, patch_for: impl Fn(&Self, &Table) -> Result<Option<Value>>) -> Result<()> {
        let name = self.spec.table.clone();
        while let Some(root) = self.root()
            && let Some(patch) = patch_for(self, root)?
        {
            if let Some(patched) = self.dataset.client().patch_table(&name, root.etag.as_deref(), &patch).await? {
                self.known.insert(name, patched);
                break;
            }
            self.reread(&name).await?;
        }
        Ok(())
    }

    fn missing_labels(&self, root: &Table, removes_rows: bool) -> BTreeMap<String, String> {
        let clock = self.dataset.client().clock();
        let started_at = clock.started_at().to_string();
        let mut missing = owner_labels(&self.spec);
        missing.retain(|(label, _)| root.label(label).is_none());
        for (label, applies) in [(labels::UPSERTED_BY, self.spec.upserts()), (labels::REMOVED_BY, removes_rows)] {
            if applies && root.label(label) != Some(&started_at) && !precedence::is_newer(&root.labels, label, clock) {
                missing.push((label, started_at.clone()));
            }
        }
        missing.into_iter().map(|(label, value)| (label.to_owned(), value)).collect()
    }

    /// Gives the root or a subtable the columns it lacks.
    pub async fn evolve_live(&mut self, name: &TableRef, fields: &[Field]) -> Result<Table> {
        let before = self.get(name).cloned();
        let is_root = *name == self.spec.table;
        let mut fields = definitions::with_exact_keys(&self.spec, fields);
        // A MERGE uses up the lists of partial records. An appended table keeps them for its views.
        if self.spec.upserts()
            && let Some(list) = fields.iter().position(|field| field.name == PRESENT_FIELDS)
        {
            fields.to_mut().remove(list);
        }
        let fields = &*fields;
        let table = if is_root { self.evolve_root(fields).await? } else { self.evolve_subtable(name, fields).await? };
        let prefix = if is_root { String::new() } else { format!("{}.", name.name) };
        let mut added = Vec::new();
        missing_paths(before.as_ref().map_or(&[], Table::fields), fields, &prefix, &mut added);
        added.retain(|path| !is_made_up(&path[prefix.len()..]));
        if !added.is_empty() {
            Arc::make_mut(&mut self.effects.added_columns).extend(added);
        }
        Ok(table)
    }

    async fn evolve_root(&mut self, fields: &[Field]) -> Result<Table> {
        let spec = self.spec.clone();
        let mut changes = Vec::new();
        // Appending may bring duplicates, so the next upsert has to look again.
        if !spec.upserts() {
            changes.push((labels::UNIQUE, None));
        }
        let layout = spec.layout.to_string();
        if self.root().is_some_and(|table| spec.layout.takes_over(table)) {
            changes.push((labels::LAYOUT, Some(layout.as_str())));
        }
        let needs = Needs { fields, separator: spec.member_separator.as_deref(), labels: &changes, ..Needs::default() };
        let unlabelled = Table::new(spec.table.clone(), Vec::new());
        let own_labels = self.missing_labels(&unlabelled, spec.deletes_rows());
        let make = || {
            let mut table = definitions::root(&spec, fields.to_vec())?;
            table.labels.extend(own_labels.clone());
            Ok(table)
        };
        self.evolve(&spec.table, &needs, make).await
    }

    async fn evolve_subtable(&mut self, name: &TableRef, fields: &[Field]) -> Result<Table> {
        let root = self.spec.table.clone();
        if !self.known.contains_key(name)
            && let Some(table) = self.dataset.client().get_table(name).await?
            && table.label(labels::ROOT) != Some(&labels::value(&root.name))
        {
            bail!("Table {name} exists and is not a subtable of {root}. Give the array another `name` under `columns`");
        }
        let fields = &protection::like_parents(&name.name, fields, &self.live_tables())
            .with_context(|| format!("Table {name}"))?;
        let make = || Ok(definitions::subtable(&root, &name.name, fields.to_vec()));
        let separator = self.spec.member_separator.clone();
        self.evolve(name, &Needs { separator: separator.as_deref(), ..Needs::columns(fields) }, make).await
    }
}

/// Fails if the table is another's. A stream whose `table` names it may write to any.
fn check_owner(spec: &TableSpec, table: &Table) -> Result<()> {
    let Some(owner) = &spec.owner else { return Ok(()) };
    let name = &table.reference;
    if table.label(labels::STREAM).is_some_and(|stream| stream != owner && stream != labels::SEVERAL_STREAMS) {
        let other = match table.label(labels::STREAM_NAME) {
            Some(other) => format!("stream {:?}", labels::read_name(other)),
            None => "another stream".to_owned(),
        };
        bail!(
            "Table {name} holds the rows of {other}, and stream {:?} would get the same table. Set `table` for this \
             stream: to a name of its own, or to {} if it is the same stream under a new name",
            spec.stream,
            name.name
        );
    }
    if let Some((own, other)) = spec.source.as_deref().zip(other_source(spec, table)) {
        bail!(
            "Table {name} holds the rows of source {other:?}, and this run's source is {own:?}. Give each source its \
             own `dataset` or `table_prefix`. If this is the same source, renamed or backfilling, set `pipeline` to {other:?}"
        );
    }
    Ok(())
}

/// The source that the table has, if this run is known to have another.
pub fn other_source(spec: &TableSpec, table: &Table) -> Option<String> {
    let own = labels::name(spec.source.as_deref()?);
    table.label(labels::SOURCE).filter(|stored| *stored != own).map(labels::read_name)
}

/// The labels by which a table knows this stream. A table keeps those that it has.
fn owner_labels(spec: &TableSpec) -> Vec<(&'static str, String)> {
    let mut labels = Vec::from_iter(spec.source.as_deref().map(|source| (labels::SOURCE, labels::name(source))));
    if let Some(owner) = &spec.owner {
        labels.extend([(labels::STREAM, owner.clone()), (labels::STREAM_NAME, labels::name(&spec.stream))]);
    }
    labels
}

/// Warns of the properties by which BigQuery drops rows without a word.
fn warn_of_lost_rows(table: &Table, dataset: &Dataset, spec: &TableSpec) {
    let name = &table.reference;
    let inherited = |default: Option<u64>| if default.is_some() { ", and the dataset's default" } else { "" };
    if let Some(time) = table.expires_at() {
        let inherited = inherited(dataset.default_table_expiration_ms);
        warn!("Table {name} expires at {time}, and its rows with it. To keep them, remove its expiration{inherited}");
    }
    if let Some(age) = table.partition_lifetime_ms() {
        warn!(
            "The partitions of table {name} expire after {:.1} days, so older rows vanish as they load. \
             To keep them, remove its partition expiration{}",
            age as f64 / 86_400_000.0,
            inherited(dataset.default_partition_expiration_ms)
        );
    }
    for key in spec.keys.iter().filter_map(|key| table.field(key)).filter(|key| spec.upserts() && key.is_collated()) {
        warn!(
            "The key {} of table {name} has a collation, so rows whose keys differ only in letter case replace each \
             other. To keep both, set `table` to a new name",
            key.name
        );
    }
}
