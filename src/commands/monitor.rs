//! What a run leaves for monitoring: its rows of `_sdc_loads`, and the same in `summary_path`.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value, json};
use tracing::warn;

use super::failure::{CommandResult, Failure};
use super::stop::Stops;
use crate::bigquery::{self, Client};
use crate::config::Config;
use crate::json::Tape;
use crate::pipeline::TableReport;
use crate::rows::wire::ndjson;
use crate::rules::cell::Cell;
use crate::rules::names::LOADS_TABLE;
use crate::rules::table::{Field, Mode, Table, Type};
use crate::run_id::RunId;
use crate::spool::Spooled;
use crate::text::printable_json;
use crate::warehouse::OpenDataset;
use crate::warehouse::evolve::{Needs, evolve};

/// The outage that failed the run must not keep it from ending.
const PATIENCE: Duration = Duration::from_secs(60);
/// Running jobs have had 20 s by then, and Kubernetes kills after 30.
const PATIENCE_AFTER_A_SIGNAL: Duration = Duration::from_secs(8);
const MAX_RETRY: Duration = Duration::from_secs(10);

pub struct Monitor<'a> {
    config: &'a Config,
    command: &'static str,
    started_at: Timestamp,
    summary: Option<File>,
    tables: Vec<TableReport>,
    /// What shows that the tap stopped early.
    cut_short: Option<String>,
    /// Whether the run signed in, without which there is no history to write to.
    is_connected: bool,
}

impl<'a> Monitor<'a> {
    /// For a command that has no summary file.
    pub fn new(config: &'a Config, command: &'static str) -> Self {
        Self {
            config,
            command,
            started_at: Timestamp::now(),
            summary: None,
            tables: Vec::new(),
            cut_short: None,
            is_connected: false,
        }
    }

    /// Empties the summary file at once, so that a killed run does not leave an earlier one's to be read.
    pub async fn for_load(config: &'a Config, stops: &mut Stops) -> CommandResult<Self> {
        let path = config.summary_path();
        let create = |path| {
            File::create(&path).with_context(|| format!("`summary_path` names {path:?}, which cannot be written"))
        };
        let summary = stops.set_up_blocking(move || path.map(create).transpose()).await?;
        Ok(Self { summary, ..Self::new(config, "load") })
    }

    pub fn note_connected(&mut self) {
        self.is_connected = true;
    }

    pub fn note_results(&mut self, tables: Vec<TableReport>, cut_short: Option<String>) {
        self.tables = tables;
        self.cut_short = cut_short;
    }

    /// Writes the summary and the history. A failure here only warns, since the run's rows are loaded either way.
    pub async fn finish(self, outcome: &CommandResult, stops: &mut Stops) {
        let run = self.run(outcome);
        let rows: Vec<LoadRow> = self.tables.iter().map(|table| row(&run, table)).collect();
        if let Some(mut file) = self.summary.as_ref() {
            let summary = json!({
                "run_id": run.run_id,
                "pipeline": run.pipeline,
                "started_at": run.started_at,
                "finished_at": run.finished_at,
                "status": run.status,
                "error": run.error,
                "tables": rows,
            });
            if let Err(failure) = file.write_all(printable_json(&format!("{summary:#}\n")).as_bytes()) {
                warn!("The summary is not written to `summary_path`: {failure}");
            }
        }
        if !(self.config.keeps_load_history() && self.is_connected) {
            return;
        }
        let rows = if rows.is_empty() { vec![run] } else { rows };
        // A runner's second signal follows its first within moments, and must not count as a new one.
        let appended = match outcome {
            Err(Failure::Stopped(_)) => tokio::time::timeout(PATIENCE_AFTER_A_SIGNAL, self.append(&rows)).await.ok(),
            _ => stops.race(tokio::time::timeout(PATIENCE, self.append(&rows))).await.ok().and_then(Result::ok),
        };
        match appended {
            Some(Ok(())) => {}
            Some(Err(failure)) => warn!("This run is missing from {LOADS_TABLE}: {failure:#}"),
            None => warn!("This run may be missing from {LOADS_TABLE}, because its load job was not waited for"),
        }
    }

    fn run(&self, outcome: &CommandResult) -> LoadRow {
        let to_milliseconds = |time: Timestamp| format!("{time:.3}");
        LoadRow {
            run_id: self.config.run().to_string(),
            pipeline: self.config.pipeline().map(str::to_owned),
            command: self.command,
            started_at: to_milliseconds(self.started_at),
            finished_at: to_milliseconds(Timestamp::now()),
            status: match outcome {
                Ok(()) if self.cut_short.is_some() => "incomplete",
                Ok(()) => "succeeded",
                Err(Failure::Stopped(_)) => "stopped",
                Err(_) => "failed",
            },
            error: outcome
                .as_ref()
                .err()
                .and_then(|failure| failure.messages().into_iter().next())
                .or(self.cut_short.clone()),
            ..LoadRow::default()
        }
    }

    /// With a client of its own, since the run's may have been stopped. That takes job IDs of its own too.
    async fn append(&self, rows: &[LoadRow]) -> Result<()> {
        let options = self.config.client_options();
        let options = bigquery::Options { run: RunId::random(), retry: options.retry.min(MAX_RETRY), ..options };
        let client = Client::connect(options).await?;
        let name = self.config.dataset(client.project());
        let dataset = OpenDataset::find(client, &name).await?.with_context(|| format!("there is no dataset {name}"))?;
        append_load_history(&dataset, rows).await
    }
}

fn row(run: &LoadRow, table: &TableReport) -> LoadRow {
    let effects = &table.effects;
    LoadRow {
        stream: Some(table.streams.join(",")).filter(|streams| !streams.is_empty()),
        dataset_name: Some(table.table.dataset.dataset.clone()),
        table_name: Some(table.table.name.clone()),
        records_read: table.records,
        rows_loaded: table.rows.iter().map(|(_, rows)| rows).sum(),
        records_rejected: table.rejected,
        records_merged: effects.superseded.merged,
        records_outdated: effects.superseded.outdated,
        delete_records: table.deletes,
        rows_removed: effects.removed_rows,
        rows_waiting: table.waiting,
        columns_added: effects.added_columns.iter().map(ToString::to_string).collect(),
        bytes_billed: effects.bytes_billed,
        error: effects.failure.clone().filter(|_| run.status == "failed").or(run.error.clone()),
        ..run.clone()
    }
}

/// The columns of `_sdc_loads`, which has a row for each table of each run.
const COLUMNS: [(&str, Type, Mode); 20] = [
    ("run_id", Type::String, Mode::Nullable),
    ("pipeline", Type::String, Mode::Nullable),
    ("command", Type::String, Mode::Nullable),
    ("stream", Type::String, Mode::Nullable),
    ("dataset_name", Type::String, Mode::Nullable),
    ("table_name", Type::String, Mode::Nullable),
    ("started_at", Type::Timestamp, Mode::Nullable),
    ("finished_at", Type::Timestamp, Mode::Nullable),
    ("status", Type::String, Mode::Nullable),
    ("records_read", Type::Integer, Mode::Nullable),
    ("rows_loaded", Type::Integer, Mode::Nullable),
    ("records_rejected", Type::Integer, Mode::Nullable),
    ("delete_records", Type::Integer, Mode::Nullable),
    ("rows_removed", Type::Integer, Mode::Nullable),
    ("rows_waiting", Type::Integer, Mode::Nullable),
    ("columns_added", Type::String, Mode::Repeated),
    ("bytes_billed", Type::Integer, Mode::Nullable),
    ("error", Type::String, Mode::Nullable),
    ("records_merged", Type::Integer, Mode::Nullable),
    ("records_outdated", Type::Integer, Mode::Nullable),
];

/// Its fields are the table's columns, and the keys of a row in `summary_path`.
#[derive(Clone, Default, serde::Serialize)]
struct LoadRow {
    run_id: String,
    pipeline: Option<String>,
    command: &'static str,
    /// None, like the next two, for a run that came to no table.
    stream: Option<String>,
    dataset_name: Option<String>,
    table_name: Option<String>,
    started_at: String,
    finished_at: String,
    status: &'static str,
    records_read: u64,
    rows_loaded: u64,
    records_rejected: u64,
    delete_records: u64,
    rows_removed: u64,
    rows_waiting: u64,
    columns_added: Vec<String>,
    bytes_billed: u64,
    error: Option<String>,
    records_merged: u64,
    records_outdated: u64,
}

/// Appends all the rows in one load job.
async fn append_load_history(dataset: &OpenDataset, rows: &[LoadRow]) -> Result<()> {
    let fields = COLUMNS.map(|(name, kind, mode)| Field::new(name, kind, mode));
    let table = Table::new(dataset.name().table(LOADS_TABLE), fields.to_vec());
    let found = dataset.client().get_table(&table.reference).await?;
    evolve(dataset.client(), &table.reference, found, &Needs::columns(&fields), || Ok(table.clone())).await?;
    let mut bytes = Vec::new();
    for row in rows {
        bytes.extend(encode(&json!(row))?);
    }
    dataset.load(&table.reference, &Spooled::from_ndjson(&bytes)?, rows.len() as u64).await
}

/// Each value is already in a form that its column loads from JSON.
fn encode(row: &Value) -> Result<Vec<u8>> {
    let text = row.to_string();
    let mut tape = Tape::default();
    let row = tape.parse(text.as_bytes()).ok().context("A row of the history is not JSON")?;
    Ok(ndjson::plain_row(COLUMNS.iter().filter_map(|(name, ..)| Some((*name, Cell::Json(row.get(name)?))))))
}
