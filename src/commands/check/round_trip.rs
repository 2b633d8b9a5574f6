//! `check --round-trip`: loads each probe as a tap's records would be, reads it back and prints a line about it.

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::StreamExt;
use futures_util::future::join_all;
use regex::{NoExpand, Regex};
use serde_json::json;
use tokio::runtime::Handle;
use tracing::{Level, warn};

use super::probes::{self, Probe, Step, read_row};
use crate::bigquery::{self, Client, Scratch};
use crate::commands::failure::{CommandResult, Failure};
use crate::commands::run::Run;
use crate::commands::stop::Stops;
use crate::commands::{NAME, VERSION, log, stdio};
use crate::config::Config;
use crate::input::{Protocol, batch_file};
use crate::pipeline::Input;
use crate::rows::wire::WireFormat;
use crate::rules::table::TableRef;
use crate::run_id::RunId;
use crate::text::{counted, printable};
use crate::warehouse::sql::quote;
use crate::warehouse::{OpenDataset, Warehouse};

pub const NOTICE: &str =
    "This runs a few tiny billed queries, on tables of its own that it deletes and that expire in an hour.";
const TABLE_LIFETIME: Duration = Duration::from_secs(3600);
/// Avro goes without its fallback, which would hide a refusal.
const FORMATS: [(&str, WireFormat); 2] = [("ndjson", WireFormat::Ndjson), ("avro", WireFormat::AvroOnly)];
/// BigQuery takes seconds over any job, so probes run side by side.
const PROBES_AT_ONCE: usize = 24;
/// Long enough to sit out a rate limit.
const MAX_RETRY: Duration = Duration::from_secs(60);
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(120);
/// Kubernetes kills after 30 s.
const TIME_TO_CLEAN_UP_AFTER_A_SIGNAL: Duration = Duration::from_secs(20);

pub async fn run(config: &Config, client: &Client, stops: &mut Stops) -> CommandResult {
    let name = config.dataset(client.project());
    let dataset = stops.set_up(OpenDataset::open(client.clone(), &name, config.location().as_deref())).await?;
    let way = if config.client_options().bucket.is_some() { "through a bucket" } else { "by upload" };
    let server = if client.is_emulated() { "an emulator" } else { "BigQuery" };
    stdio::print(format!("{NAME} {VERSION}, loading {way} into {server} in {}", printable(dataset.location())))?;

    let probes = probes::all(client.is_emulated());
    let id = config.run();
    let pairs = probes.iter().flat_map(|probe| FORMATS.map(|format| (probe, format)));
    let trial = |(number, (probe, (format_name, format)))| {
        let table = name.table(format!("_sdc_check_{id}_{number}"));
        let scratch = Arc::new(Scratch::new(table.name.clone(), TABLE_LIFETIME));
        Trial { config, location: dataset.location(), probe, format_name, format, table, scratch }
    };
    let trials: Vec<Trial> = pairs.enumerate().map(trial).collect();

    let quiet = log::quiet(Level::ERROR);
    let failed = stops.race(report(&trials, client, &redaction(config, client)?)).await;
    drop(quiet);
    clean_up(&trials, client, if failed.is_ok() { TIME_TO_CLEAN_UP } else { TIME_TO_CLEAN_UP_AFTER_A_SIGNAL }).await;
    match failed??.as_slice() {
        [] => stdio::print(format!("All {} passed.", counted(trials.len() as u64, "probe"))),
        failed => {
            Err(Failure::Setup(anyhow!("{} of {} probes failed: {}", failed.len(), trials.len(), failed.join(", "))))
        }
    }
}

/// Prints each trial's line in the order of the list, and returns the names of those that failed.
async fn report(trials: &[Trial<'_>], client: &Client, redaction: &Redaction) -> CommandResult<Vec<String>> {
    let mut outcomes = futures_util::stream::iter(trials)
        .map(|trial| async move { (trial, trial.run(client).await) })
        .buffered(PROBES_AT_ONCE);
    let mut failed = Vec::new();
    while let Some((trial, outcome)) = outcomes.next().await {
        let name = format!("{} ({})", trial.probe.name, trial.format_name);
        stdio::print(match outcome {
            Ok(()) if trial.format == WireFormat::AvroOnly && !trial.scratch.has_sent_avro() => {
                format!("ok      {name}: but it went as NDJSON")
            }
            Ok(()) => format!("ok      {name}"),
            Err(failure) => {
                failed.push(name.clone());
                let cause = format!("{failure:#}").replace(&trial.table.name, "<table>");
                format!("FAILED  {name}: {}", printable(&redaction.apply(&cause)))
            }
        })?;
    }
    Ok(failed)
}

fn redaction(config: &Config, client: &Client) -> Result<Redaction> {
    let options = config.client_options();
    let dataset = config.dataset(client.project());
    let bucket = options.bucket.and_then(|path| Some(path.trim_start_matches("gs://").split('/').next()?.to_owned()));
    let names = [
        (Some(dataset.project), "<project>"),
        (Some(client.job_project().to_owned()), "<project>"),
        (options.quota_project, "<project>"),
        (Some(dataset.dataset), "<dataset>"),
        (options.staging_dataset, "<staging dataset>"),
        (bucket, "<bucket>"),
    ];
    Redaction::new(names.into_iter().filter_map(|(name, stand_in)| Some((name?, stand_in))).collect())
}

async fn clean_up(trials: &[Trial<'_>], client: &Client, patience: Duration) {
    let tables: Vec<TableRef> = trials.iter().flat_map(|trial| trial.scratch.tables()).collect();
    let deletions = join_all(tables.iter().map(|table| client.delete_table(table)));
    let outcomes = tokio::time::timeout(patience, deletions).await;
    if !outcomes.is_ok_and(|outcomes| outcomes.iter().all(Result::is_ok)) {
        warn!("Some of the probes' tables could not be deleted. They expire in an hour");
    }
}

/// One probe in one format.
struct Trial<'a> {
    config: &'a Config,
    location: &'a str,
    probe: &'a Probe,
    format_name: &'static str,
    format: WireFormat,
    table: TableRef,
    scratch: Arc<Scratch>,
}

impl Trial<'_> {
    async fn run(&self, client: &Client) -> Result<()> {
        let mut session = None;
        for step in &self.probe.steps {
            match step {
                Step::Run(lines) => self.load(lines).await?,
                Step::Patch(patch) => drop(client.patch_table(&self.table, None, patch).await?),
                Step::Sql(sql) => {
                    let sql = sql.replace("{table}", &quote::table(&self.table));
                    session = Some(client.execute_in_session(&sql, self.location, session.as_deref()).await?);
                }
                Step::Refill(query) => self.refill(client, query).await?,
            }
        }
        for expected in &self.probe.tables {
            let name = self.table.dataset.table(format!("{}{}", self.table.name, expected.suffix));
            let table = client.get_table(&name).await?.with_context(|| format!("there is no table {name}"))?;
            let cells = client.list_cells(&name).await?;
            let rows: Vec<_> = cells.iter().map(|row| read_row(table.fields(), row)).collect();
            if let Some(difference) = expected.difference(&rows) {
                bail!(difference);
            }
        }
        Ok(())
    }

    /// A policy tag needs a taxonomy, so a column's description stands in for it. Both are part of the schema.
    async fn refill(&self, client: &Client, query: &str) -> Result<()> {
        let read = async || client.get_table(&self.table).await?.context("there is no table to refill");
        let mut fields = read().await?.fields().to_vec();
        for field in &mut fields {
            field.description = Some("A refill must keep this.".into());
        }
        client.patch_table(&self.table, None, &json!({"schema": {"fields": fields}})).await?;
        let before = read().await?;
        client.replace_rows(&before, &query.replace("{table}", &quote::table(&self.table)), self.location).await?;
        ensure!(read().await?.fields() == before.fields(), "the refill changed the table's schema");
        Ok(())
    }

    /// Of the user's settings, only those that say how to reach BigQuery apply.
    async fn load(&self, lines: &str) -> Result<()> {
        let run = RunId::random();
        let options = bigquery::Options { staging_dataset: None, ..self.config.client_options() };
        let scratch = Some(self.scratch.clone());
        let client =
            Client::connect(bigquery::Options { run, scratch, retry: options.retry.min(MAX_RETRY), ..options }).await?;
        let settings = serde_json::from_value(self.probe.config(&self.table.dataset.dataset, &self.table.name))?;
        let mut options =
            Config::from_written(settings, None, run)?.pipeline_options(Protocol::Singer, client.project());
        options.wire_format = self.format;
        let mut destination = Warehouse::new(client.clone(), Handle::current(), self.config.location());
        destination.prepare_dataset(&self.table.dataset).await?;
        let input = Input {
            lines: Box::new(Cursor::new(lines.to_owned())),
            catalog: Vec::new(),
            open_batch_file: Box::new(batch_file::opener(None)),
            clock: client.clock(),
        };
        let run = Run { options, input, destination, output: Box::new(std::io::sink()), client: Some(client) };
        run.unattended().await?.failures.into_iter().next().map_or(Ok(()), Err)
    }
}

/// Google's errors quote accounts, and the paths of keys and policy tags.
const ALWAYS: [(&str, &str); 3] =
    [(r"[\w.+-]+@[\w.-]*\w", "<account>"), (r"gs://[^\s,;]+", "<bucket>"), (r"\bprojects/[^\s,;]+", "<resource>")];

/// Takes what names an account out of an error, so that it can go into a public bug report.
struct Redaction(Vec<(Regex, &'static str)>);

impl Redaction {
    /// Each name comes with what takes its place.
    fn new(mut names: Vec<(String, &'static str)>) -> Result<Self> {
        // One name may be a word of another.
        names.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        let named = names.iter().map(|(name, stand_in)| (format!(r"\b{}\b", regex::escape(name)), *stand_in));
        let patterns = ALWAYS.map(|(pattern, stand_in)| (pattern.to_owned(), stand_in)).into_iter().chain(named);
        Ok(Self(patterns.map(|(pattern, stand_in)| Ok((Regex::new(&pattern)?, stand_in))).collect::<Result<_>>()?))
    }

    fn apply(&self, text: &str) -> String {
        let replace = |text: String, (pattern, stand_in): &(Regex, &str)| {
            pattern.replace_all(&text, NoExpand(stand_in)).into_owned()
        };
        self.0.iter().fold(text.to_owned(), replace)
    }
}
