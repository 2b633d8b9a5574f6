//! Reads one `_sdc_rejected`, and what the tables of its records show of their past.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::sql::{self, Group, Rejected};
use crate::bigquery::{Client, Pages};
use crate::rules::names::{GENERATED_KEY, REJECTED_TABLE};
use crate::rules::table::{DatasetRef, Table, TableRef, labels};
use crate::warehouse::area::Area;
use crate::warehouse::dataset::{Listings, OpenDataset};
use crate::warehouse::destination::rejection::{self, RejectedTable};
use crate::warehouse::evolve::{Needs, evolve, vanished};
use crate::warehouse::refresh::slots::Slots;
use crate::warehouse::upsert::keys::PrimaryKeys;

pub struct Store {
    table: Table,
    dataset: Arc<OpenDataset>,
    listings: Listings,
}

pub struct StoredGroup {
    pub group: Group,
    pub records: u64,
    /// For each run, by the sequence at which it began, the sequence of its last record here.
    pub last_by_run: BTreeMap<i64, i64>,
}

pub struct StoredRecord {
    pub sequence: i64,
    pub version: Option<i64>,
    /// In microseconds.
    pub extracted_at: Option<i64>,
    /// The sequence at which its run began. Format 1 did not store it.
    pub run_sequence: Option<i64>,
    pub follows_rows: bool,
    pub loaded_in_part: bool,
    /// None if it cannot be decoded.
    pub record: Option<String>,
}

impl Store {
    /// The dataset's own, and then its one in the staging dataset, as far as they exist. Changes nothing.
    pub async fn find(client: &Client, name: &DatasetRef) -> Result<Vec<Self>> {
        let Some(dataset) = OpenDataset::find(client.clone(), name).await?.map(Arc::new) else { return Ok(Vec::new()) };
        let mut stores = Vec::new();
        for area in Area::all(client, name, None) {
            let table = client.get_table(&area.table(REJECTED_TABLE)).await?;
            stores.extend(table.map(|table| Self { table, dataset: dataset.clone(), listings: Listings::default() }));
        }
        Ok(stores)
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// A table of format 1, or of Stitch, has no column for the notes.
    pub async fn add_columns(&mut self) -> Result<()> {
        let name = self.table.reference.clone();
        let fields = RejectedTable::new(Some(&self.table)).schema();
        let found = Some(self.table.clone());
        self.table =
            evolve(self.dataset.client(), &name, found, &Needs::columns(&fields), || Err(vanished(&name))).await?;
        Ok(())
    }

    /// The groups of records, oldest first.
    pub async fn groups(&self, table: Option<&str>) -> Result<Vec<StoredGroup>> {
        let mut groups: Vec<StoredGroup> = Vec::new();
        let mut positions = HashMap::new();
        for row in self.dataset.query(&Rejected::new(&self.table).groups(table)).await? {
            let [table, source, schema_id, run, records, last] = cells(row)?;
            let [table, source, schema_id] = [table, source, schema_id].map(Option::unwrap_or_default);
            let group = Group { table, source, schema_id };
            let position = *positions.entry(group.clone()).or_insert(groups.len());
            if position == groups.len() {
                groups.push(StoredGroup { group, records: 0, last_by_run: BTreeMap::new() });
            }
            groups[position].records += integer(records).unwrap_or(0).unsigned_abs();
            groups[position].last_by_run.extend(integer(run).zip(integer(last)));
        }
        Ok(groups)
    }

    pub fn table_of(&self, group: &Group) -> TableRef {
        self.dataset.name().table(&group.table)
    }

    pub async fn past_of(&self, group: &Group) -> Result<Past> {
        Past::read(&self.dataset, &self.listings, &self.table_of(group)).await
    }

    /// None in format 1, and where someone has deleted the row that held it.
    pub async fn schema_of(&self, group: &Group) -> Result<Option<String>> {
        if group.schema_id.is_empty() {
            return Ok(None);
        }
        let rows = self.dataset.query(&Rejected::new(&self.table).schema(group)).await?;
        Ok(rows.into_iter().flatten().flatten().next())
    }

    pub fn records_of(&self, group: &Group) -> Records {
        Records { dataset: self.dataset.clone(), query: Rejected::new(&self.table).records(group), pages: None }
    }

    pub async fn note_all(&self, group: &Group, note: &str) -> Result<()> {
        self.dataset.execute(&Rejected::new(&self.table).note_all(group, note)).await.map(drop)
    }
}

/// Its query runs when the first page is asked for.
pub struct Records {
    dataset: Arc<OpenDataset>,
    query: String,
    pages: Option<Pages>,
}

impl Records {
    pub async fn next_page(&mut self) -> Result<Option<Vec<StoredRecord>>> {
        let (client, location) = (self.dataset.client(), self.dataset.location());
        let pages = match &mut self.pages {
            Some(pages) => pages,
            unread => unread.insert(client.query_in_pages(&self.query, location).await?),
        };
        pages.next().await?.map(|rows| rows.into_iter().map(stored_record).collect()).transpose()
    }
}

fn stored_record(row: Vec<Option<String>>) -> Result<StoredRecord> {
    let [sequence, version, extracted_at, run_sequence, follows_rows, in_part, encoding, record] = cells(row)?;
    Ok(StoredRecord {
        sequence: integer(sequence).context("BigQuery gave a rejected record no sequence")?,
        version: integer(version),
        extracted_at: integer(extracted_at),
        run_sequence: integer(run_sequence),
        follows_rows: follows_rows.as_deref() == Some("true"),
        loaded_in_part: in_part.as_deref() == Some("true"),
        record: record.and_then(|record| rejection::decode(record, encoding.as_deref())),
    })
}

fn cells<const N: usize>(row: Vec<Option<String>>) -> Result<[Option<String>; N]> {
    row.try_into().ok().with_context(|| format!("BigQuery answered a query of {REJECTED_TABLE} with other columns"))
}

fn integer(cell: Option<String>) -> Option<i64> {
    cell?.parse().ok()
}

/// What a table shows of the replacements that it has been through.
#[derive(Clone, Default)]
pub struct Past {
    /// For each version that has rows, 0 standing for none, the sequence of its oldest.
    pub oldest_by_version: BTreeMap<i64, i64>,
    /// The versions that have a pending table.
    pub waiting: BTreeSet<i64>,
    pub has_dropped_versions: bool,
    pub recorded_keys: Vec<String>,
    /// Whether its stream had no key.
    pub has_generated_key: bool,
    /// Whether `load_method: auto` appends to it.
    pub is_appended: bool,
}

impl Past {
    async fn read(dataset: &Arc<OpenDataset>, listings: &Listings, name: &TableRef) -> Result<Self> {
        let table = dataset.client().get_table(name).await?;
        let waiting = Slots::read(dataset.client(), listings, name, table.as_ref()).await?.newest_first();
        let waiting = waiting.iter().filter_map(|(slot, _)| slot.version()).collect();
        let Some(table) = table else { return Ok(Self { waiting, ..Self::default() }) };
        let rows = dataset.query(&sql::oldest_rows(&table)).await?;
        let integer = |cell: Option<&Option<String>>| cell?.as_ref()?.parse::<i64>().ok();
        let oldest = rows.iter().map(|row| integer(row.first()).zip(integer(row.get(1)))).collect::<Option<_>>();
        let recorded_keys = PrimaryKeys::new(dataset.clone()).recorded(&name.name, Some(&table)).await?;
        Ok(Self {
            is_appended: !rows.is_empty() && (recorded_keys.is_empty() || table.label(labels::APPENDED).is_some()),
            oldest_by_version: oldest.with_context(|| format!("Table {name} has a version that is not an integer"))?,
            waiting,
            has_dropped_versions: table.label(labels::DROPPED).is_some(),
            recorded_keys,
            has_generated_key: table.field(GENERATED_KEY).is_some(),
        })
    }

    /// The sequence of the oldest row. None for a table without rows.
    pub fn oldest(&self) -> Option<i64> {
        self.oldest_by_version.values().min().copied()
    }
}
