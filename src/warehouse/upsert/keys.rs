//! A table's key: its record in `_sdc_primary_keys`, where Stitch keeps it too, and how it changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, PoisonError};

use anyhow::{Context, Result, bail};
use tokio::sync::{MappedMutexGuard, MutexGuard};
use tracing::info;

use super::{NoUpsert, sql};
use crate::rows::wire::ndjson;
use crate::rules::cell::Cell;
use crate::rules::limits;
use crate::rules::names::{self, GENERATED_KEY, PRIMARY_KEYS_TABLE};
use crate::rules::table::{Field, Mode, Table, Type};
use crate::spool::Spooled;
use crate::warehouse::dataset::OpenDataset;
use crate::warehouse::definitions;
use crate::warehouse::evolve::{Needs, create_or_evolve};
use crate::warehouse::known_tables::KnownTables;
use crate::warehouse::sql::in_one_step;

const COLUMNS: [&str; 2] = ["table_name", "column_name"];
/// A run's first keys are loaded, which takes no query. Later ones are inserted, which takes none of the table's
/// 1,500 loads a day and is not refused by its rate limit: <https://cloud.google.com/bigquery/quotas#standard_tables>
const MAX_LOADS: u64 = 2;
/// A table takes 25 statements in the time of 5 loads.
const INSERTS_PER_WINDOW: u32 = 20;
/// An INSERT takes this much text, which leaves room in a query for the quotes and their escapes.
const MAX_INSERT_BYTES: usize = limits::QUERY_CHARS / 8;
/// The brackets, quotes and commas of one row.
const ROW_SYNTAX_BYTES: usize = 10;

type ByTable = BTreeMap<String, BTreeSet<String>>;

/// What is on record for a table, beside a stream's key.
#[derive(PartialEq)]
pub enum Recorded {
    Nothing,
    Same,
    /// The columns of another key.
    Other(Vec<String>),
}

pub struct PrimaryKeys {
    dataset: Arc<OpenDataset>,
    /// The keys on record, which are read once.
    recorded: tokio::sync::Mutex<Option<ByTable>>,
    /// How many writes this run has made. The lock lets one write run at a time.
    writes: tokio::sync::Mutex<u64>,
    /// Tables and their key columns, which whoever has that lock next writes in one job.
    unwritten: std::sync::Mutex<Vec<(String, String)>>,
}

impl PrimaryKeys {
    pub fn new(dataset: Arc<OpenDataset>) -> Self {
        Self { dataset, recorded: Default::default(), writes: Default::default(), unwritten: Default::default() }
    }

    /// The columns of a table's key, if it has one on record.
    pub async fn recorded(&self, table: &str, live: Option<&Table>) -> Result<Vec<String>> {
        let recorded = self.lock().await?;
        let keys = recorded.get(table).into_iter().flatten().filter(|key| *key != GENERATED_KEY);
        Ok(keys.map(|key| column_of(key, live)).collect())
    }

    async fn lock(&self) -> Result<MappedMutexGuard<'_, ByTable>> {
        let mut recorded = self.recorded.lock().await;
        if recorded.is_none() {
            *recorded = Some(read(&self.dataset).await?);
        }
        Ok(MutexGuard::map(recorded, Option::get_or_insert_default))
    }

    pub async fn compare(&self, table: &str, live: Option<&Table>, keys: &[String]) -> Result<Recorded> {
        let wanted = lower_case(keys);
        let recorded = self.lock().await?;
        let Some(known) = recorded.get(table) else { return Ok(Recorded::Nothing) };
        let cleaned: BTreeSet<String> = known.iter().map(|key| column_of(key, live)).collect();
        let is_same = *known == wanted || cleaned == wanted || (wanted.is_empty() && known.iter().eq([GENERATED_KEY]));
        Ok(if is_same { Recorded::Same } else { Recorded::Other(cleaned.into_iter().collect()) })
    }

    /// The statements that replace the key on record for a table. [`Self::note`] must follow once they have run.
    pub fn statements_to_record(&self, table: &str, keys: &[String]) -> Vec<String> {
        sql::record_key(&definition(&self.dataset), table, keys)
    }

    pub async fn note(&self, table: &str, keys: &[String]) -> Result<()> {
        let mut recorded = self.lock().await?;
        recorded.remove(table);
        if !keys.is_empty() {
            recorded.insert(table.to_owned(), lower_case(keys));
        }
        Ok(())
    }

    pub async fn forget(&self, table: &str) -> Result<()> {
        self.dataset.execute(&self.statements_to_record(table, &[]).concat()).await?;
        self.note(table, &[]).await
    }

    /// Records the key of a table that has none on record.
    pub async fn record(&self, table: &str, keys: &[String]) -> Result<()> {
        self.unwritten().extend(keys.iter().map(|key| (table.to_owned(), key.clone())));
        let mut writes = self.writes.lock().await;
        while self.unwritten().iter().any(|(name, _)| name == table) {
            let written =
                if *writes < MAX_LOADS { self.load_unwritten().await? } else { self.insert_unwritten().await? };
            *writes += 1;
            self.unwritten().drain(..written);
        }
        self.note(table, keys).await
    }

    /// Loads the keys that are not written yet, and returns their number.
    async fn load_unwritten(&self) -> Result<usize> {
        make_table(&self.dataset).await?;
        let keys = self.unwritten().clone();
        load(&self.dataset, &keys).await?;
        Ok(keys.len())
    }

    async fn insert_unwritten(&self) -> Result<usize> {
        tokio::time::sleep(self.dataset.client().rate_window() / INSERTS_PER_WINDOW).await;
        make_table(&self.dataset).await?;
        let mut bytes = 0;
        let fits = |(table, column): &&(String, String)| {
            bytes += table.len() + column.len() + ROW_SYNTAX_BYTES;
            bytes <= MAX_INSERT_BYTES
        };
        let keys: Vec<_> = self.unwritten().iter().take_while(fits).cloned().collect();
        self.dataset.execute(&sql::insert_keys(&definition(&self.dataset), &keys)).await?;
        Ok(keys.len())
    }

    fn unwritten(&self) -> std::sync::MutexGuard<'_, Vec<(String, String)>> {
        self.unwritten.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Stitch may have recorded a key under its source name. Under z3's rules, such a name is the column's own.
fn column_of(key: &str, live: Option<&Table>) -> String {
    if live.is_some_and(|table| table.field(key).is_some()) { key.to_owned() } else { names::column(key) }
}

fn lower_case(keys: &[String]) -> BTreeSet<String> {
    keys.iter().map(|key| key.to_lowercase()).collect()
}

fn definition(dataset: &OpenDataset) -> Table {
    let fields = COLUMNS.map(|name| Field::new(name, Type::String, Mode::Nullable).without_default_collation());
    Table::new(dataset.system_table(PRIMARY_KEYS_TABLE), fields.into())
}

async fn read(dataset: &OpenDataset) -> Result<ByTable> {
    let name = dataset.system_table(PRIMARY_KEYS_TABLE);
    let mut recorded = ByTable::new();
    let Some(table) = dataset.client().get_table(&name).await? else { return Ok(recorded) };
    let [tables, columns] =
        COLUMNS.map(|name| table.fields().iter().position(|field| field.name.eq_ignore_ascii_case(name)));
    let (tables, columns) = tables
        .zip(columns)
        .with_context(|| format!("Table {name} lacks one of the columns {COLUMNS:?}. Fix or drop it"))?;
    for row in dataset.client().list_rows(&name, usize::MAX).await? {
        if let (Some(Some(table)), Some(Some(column))) = (row.get(tables), row.get(columns)) {
            recorded.entry(table.clone()).or_default().insert(column.to_lowercase());
        }
    }
    Ok(recorded)
}

async fn make_table(dataset: &OpenDataset) -> Result<()> {
    let table = definition(dataset);
    create_or_evolve(dataset.client(), &table, &Needs::columns(table.fields())).await
}

async fn load(dataset: &OpenDataset, keys: &[(String, String)]) -> Result<()> {
    let table = definition(dataset);
    let row = |(table, column): &(String, String)| {
        ndjson::plain_row([(COLUMNS[0], Cell::Text(table.into())), (COLUMNS[1], Cell::Text(column.into()))])
    };
    let rows: Vec<u8> = keys.iter().flat_map(row).collect();
    dataset.load(&table.reference, &Spooled::from_ndjson(&rows)?, keys.len() as u64).await
}

/// The remedy for a key that cannot change in place. Neither way touches a stored row before all the new ones are
/// there.
pub const START_AFRESH: &str =
    "replace the table with a full refresh, or set `table` to a new name and sync the stream from its start";

/// Gives the table the stream's key, if that still tells all of its rows apart.
pub async fn change_key(tables: &mut KnownTables, old: &[String]) -> Result<()> {
    let name = tables.spec().table.clone();
    let keys = tables.spec().keys.clone();
    let mut statements = Vec::new();
    if let Some(root) = tables.reread(&name).await?
        && tables.dataset().has_rows(&name).await?
    {
        let gained = gained_columns(tables, &root, old).await?;
        let copy = |mut field: Field| {
            field.name = names::source_key(&field.name).into();
            field
        };
        let columns: Vec<Field> = gained.iter().filter_map(|key| root.field(key).cloned()).collect();
        let copies: Vec<Field> = definitions::copy_of(&columns).into_iter().map(copy).collect();
        for subtable in tables.subtables().to_vec() {
            if tables.get(&subtable).is_some() {
                let subtable = tables.evolve_live(&subtable, &copies).await?;
                statements.push(sql::copy_to_children(&root, &subtable, old, &gained));
            }
        }
    }
    statements.extend(tables.primary_keys().statements_to_record(&name.name, &keys));
    tables.dataset().execute(&in_one_step(&statements)).await?;
    tables.primary_keys().note(&name.name, &keys).await?;
    info!("Table {name} now has the key ({}) in place of ({})", keys.join(", "), old.join(", "));
    Ok(())
}

/// Fails unless the new key is the old one with more columns, in which every row has a value.
async fn gained_columns(tables: &KnownTables, root: &Table, old: &[String]) -> Result<Vec<String>> {
    let keys = &tables.spec().keys;
    let change = format!(
        "Table {} has the key ({}) in {PRIMARY_KEYS_TABLE}, and the stream's key is ({})",
        root.reference,
        old.join(", "),
        keys.join(", ")
    );
    if !old.iter().all(|key| keys.contains(key)) {
        // Only a key that has all the columns of the stream's cannot take two of its rows for one.
        let keep_old = match keys.iter().all(|key| old.contains(key)) {
            true => ". If the records still have all the fields of the old key, `key_properties` can keep it",
            false => "",
        };
        let remedy = format!("To change the key, {START_AFRESH}{keep_old}");
        bail!(NoUpsert(format!("{change}, which may not tell the stored rows apart. {remedy}")));
    }
    let gained: Vec<String> = keys.iter().filter(|key| !old.contains(key)).cloned().collect();
    for key in &gained {
        let is_scalar = root.field(key).is_some_and(|field| !field.is_repeated() && field.kind() != Type::Record);
        if !is_scalar || !tables.dataset().query(&sql::rows_without(root, key)).await?.is_empty() {
            bail!(NoUpsert(format!(
                "{change}. Some rows have no value in the column {key}, so new records could not replace them. \
                 Fill that column in every row and run again, or {START_AFRESH}"
            )));
        }
    }
    Ok(gained)
}

/// The key to put on record once all the table's rows are replaced, if the one there is then wrong. Rows that were
/// appended are not known to be unique, so they leave none.
pub async fn key_after_replacement(tables: &KnownTables) -> Result<Option<Vec<String>>> {
    let spec = tables.spec();
    Ok(match tables.primary_keys().compare(&spec.table.name, tables.root(), &spec.keys).await? {
        Recorded::Other(_) => Some(if spec.upserts() { spec.keys.clone() } else { Vec::new() }),
        Recorded::Same | Recorded::Nothing => None,
    })
}
