//! An open dataset, through which the lanes of its tables run their jobs, and the listing of its tables.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, bail};
use foldhash::HashMap;
use tokio::sync::Mutex;
use tracing::info;

use super::area::Area;
use super::sql;
use super::sql::change::Change;
use crate::bigquery::{self, Client, DEFAULT_LOCATION, Dataset, Readers};
use crate::rules::names::STAGING_PREFIX;
use crate::rules::table::{DatasetRef, Table, TableRef};
use crate::spool::Spooled;
use crate::warehouse::destination::Part;
use crate::warehouse::sending::send;

/// What BigQuery shows of a table's row access policies.
#[derive(Clone, Copy, PartialEq)]
pub enum RowPolicies {
    Present,
    Absent,
    /// The account may not list them, and a query of the table met none.
    NotMet,
}

#[derive(Clone)]
pub struct OpenDataset {
    client: Client,
    name: DatasetRef,
    dataset: Dataset,
    staging_tables: Arc<AtomicU64>,
}

impl OpenDataset {
    pub async fn open(client: Client, name: &DatasetRef, location: Option<&str>) -> Result<Self> {
        let dataset = find_or_create(&client, name, location.unwrap_or(DEFAULT_LOCATION), Readers::Default).await?;
        if let Some(location) = location.filter(|location| !location.eq_ignore_ascii_case(&dataset.location)) {
            bail!(
                "Dataset {name} is in {}, but `location` is {location}. Remove `location`, or name another `dataset`",
                dataset.location
            );
        }
        Ok(Self::new(client, name, dataset))
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn name(&self) -> &DatasetRef {
        &self.name
    }

    pub fn location(&self) -> &str {
        &self.dataset.location
    }

    pub fn properties(&self) -> &Dataset {
        &self.dataset
    }

    /// Checks the location of the staging dataset, if there is one, and creates it if it is missing.
    pub async fn open_area(&self) -> Result<()> {
        let area = self.area();
        if area.is_apart() {
            let staging =
                find_or_create(&self.client, area.dataset(), &self.dataset.location, Readers::OwnersAndCreator).await?;
            area.check_location(&staging.location, &self.dataset.location)?;
        }
        Ok(())
    }

    pub fn area(&self) -> Area {
        Area::current(&self.client, &self.name)
    }

    /// Opens a dataset only if it exists.
    pub async fn find(client: Client, name: &DatasetRef) -> Result<Option<Self>> {
        let dataset = client.get_dataset(name).await?;
        Ok(dataset.map(|dataset| Self::new(client, name, dataset)))
    }

    fn new(client: Client, name: &DatasetRef, dataset: Dataset) -> Self {
        Self { client, name: name.clone(), dataset, staging_tables: Arc::default() }
    }

    /// A copy for one table, so that the bytes billed for that table can be told from the others'.
    pub fn with_own_meter(&self) -> Self {
        Self { client: self.client.with_own_meter(), ..self.clone() }
    }

    /// One of the loader's own tables, which all runs share but those on scratch tables.
    pub fn system_table(&self, name: &str) -> TableRef {
        self.name.table(format!("{}{name}", self.client.scratch().map_or("", |scratch| scratch.prefix())))
    }

    /// A name that no other run has, since BigQuery counts a table's daily quotas by its name.
    pub fn staging_name(&self) -> TableRef {
        let number = self.staging_tables.fetch_add(1, Ordering::Relaxed);
        self.area().table(&format!("{STAGING_PREFIX}{}_{number}", self.client.run()))
    }

    /// Waits for every load, even after one fails, so that none is left running.
    pub async fn load_all(&self, loads: &[(Table, Part)]) -> Result<()> {
        let loads: Vec<_> = loads.iter().map(|(table, part)| self.load_part(table, part)).collect();
        futures_util::future::join_all(loads).await.into_iter().collect()
    }

    async fn load_part(&self, table: &Table, part: &Part) -> Result<()> {
        send(&self.client, &self.dataset.location, &table.reference, table.fields(), &part.rows, part.count).await
    }

    /// Loads NDJSON rows into one of the loader's own tables.
    pub async fn load(&self, table: &TableRef, rows: &Spooled, count: u64) -> Result<()> {
        send(&self.client, &self.dataset.location, table, &[], rows, count).await
    }

    /// Runs SQL, and returns the time at which it started by BigQuery's clock.
    pub async fn execute(&self, sql: &str) -> Result<Option<jiff::Timestamp>> {
        Ok(self.client.execute(sql, &self.dataset.location).await?)
    }

    /// Runs the statements that a very wide change needs before its own.
    pub async fn prepare(&self, change: &Change) -> Result<()> {
        for statement in change.preparations() {
            self.execute(&statement).await?;
        }
        Ok(())
    }

    pub async fn query(&self, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
        Ok(self.client.query(sql, &self.dataset.location).await?)
    }

    /// Runs no query unless the rows cannot be listed. A table that does not exist has none.
    pub async fn has_rows(&self, table: &TableRef) -> Result<bool> {
        match self.client.list_rows(table, 1).await {
            Err(failure) if failure.is_not_found() => return Ok(false),
            Err(failure) if failure.forbids_listing() => {}
            rows => return Ok(!rows?.is_empty()),
        }
        // The count includes rows that a policy hides from a query, and the query sees those that were just streamed.
        let Some(table) = self.client.get_table(table).await? else { return Ok(false) };
        Ok(table.row_count().is_some_and(|count| count > 0) || !self.query(&sql::any_row(&table)).await?.is_empty())
    }

    /// roles/bigquery.dataEditor may not list policies, so a query that reads no column stands in for the list.
    /// It fails if neither is allowed, because the caller would then risk dropping a policy.
    pub async fn row_policies(&self, table: &Table) -> Result<RowPolicies> {
        let name = &table.reference;
        if let Some(has_some) = self.client.has_row_policies(name).await? {
            return Ok(if has_some { RowPolicies::Present } else { RowPolicies::Absent });
        }
        match self.client.meets_row_policies(&sql::any_row(table), &self.dataset.location).await {
            Ok(true) => Ok(RowPolicies::Present),
            Ok(false) => Ok(RowPolicies::NotMet),
            Err(failure) if failure.is_access_denied() => bail!(
                "Table {name} may have row access policies that this run would bypass, and the account may neither \
                 list them nor query the table ({}). Grant it bigquery.rowAccessPolicies.list on the table",
                failure.message()
            ),
            Err(failure) => Err(failure.into()),
        }
    }

    /// Deletes tables that no longer matter, so a failure is only worth a warning.
    pub async fn discard(&self, tables: Vec<TableRef>) {
        let deletions = tables.into_iter().map(|table| async move {
            if let Err(failure) = self.client.delete_table(&table).await
                && !failure.is_stopped()
            {
                tracing::warn!("Table {table} is no longer needed, and is left behind. {failure}");
            }
        });
        futures_util::future::join_all(deletions.collect::<Vec<_>>()).await;
    }
}

async fn find_or_create(client: &Client, name: &DatasetRef, location: &str, readers: Readers) -> Result<Dataset> {
    if let Some(dataset) = client.get_dataset(name).await? {
        return Ok(dataset);
    }
    let dataset = client.create_dataset(name, location, readers).await?;
    info!("Created dataset {name} in {}", dataset.location);
    Ok(dataset)
}

#[derive(Default)]
pub struct Listings(Mutex<HashMap<DatasetRef, bigquery::Result<Arc<BTreeSet<String>>>>>);

impl Listings {
    pub async fn all(&self, client: &Client, dataset: &DatasetRef) -> bigquery::Result<Arc<BTreeSet<String>>> {
        let mut listings = self.0.lock().await;
        if !listings.contains_key(dataset) {
            let names = match client.list_tables(dataset).await {
                Err(failure) if failure.is_not_found() => Ok(Vec::new()),
                names => names,
            };
            listings.insert(dataset.clone(), names.map(|names| Arc::new(names.into_iter().collect())));
        }
        listings[dataset].clone()
    }

    /// The names that start with `prefix`, in order.
    pub async fn starting_with(
        &self,
        client: &Client,
        dataset: &DatasetRef,
        prefix: &str,
    ) -> bigquery::Result<Vec<String>> {
        let names = self.all(client, dataset).await?;
        Ok(names.range(prefix.to_owned()..).take_while(|name| name.starts_with(prefix)).cloned().collect())
    }
}
