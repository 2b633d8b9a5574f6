//! The lane of one table: it takes the table's work in input order, and hands it to a [`Writer`].
//!
//! Changes of schema happen one at a time. The loads that follow them run side by side, and once one has failed, all later
//! work fails with the same cause. The loader's own tables have a simpler [`SystemLane`].

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::Result;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::dataset::OpenDataset;
use super::evolve::{Needs, evolve, vanished};
use super::known_tables::KnownTables;
use super::models::json_views::JsonViews;
use super::models::key_views;
use super::upsert::sql::staged::Superseded;
use super::upsert::staging::start_merge;
use crate::bigquery::{self, Client};
use crate::rules::names::PRESENT_FIELDS;
use crate::rules::table::{Field, Table, TableRef};
use crate::warehouse::destination::{
    Activation, Batch, EndOfRun, EndOfStream, Lane, LaneStatus, Outcome, Part, Receipt, SharedError, Work,
};

pub fn start(runtime: &Handle, mut tables: KnownTables, writer: impl Writer) -> Box<dyn Lane> {
    let (inbox, work) = mpsc::unbounded_channel();
    let status = Arc::new(Mutex::default());
    let views = JsonViews::new(&tables);
    let client = tables.dataset().client().clone();
    let failure = tables.running().failure.clone();
    let superseded = tables.upsert().superseded();
    runtime.spawn(TableLane { tables, writer, views, status: status.clone() }.serve(work));
    Box::new(Inbox { inbox, status, client, failure, superseded })
}

struct Inbox {
    /// The channel keeps room for 32 items, so they are boxed.
    inbox: mpsc::UnboundedSender<Box<(Work, Receipt)>>,
    status: Arc<Mutex<LaneStatus>>,
    /// This field and the next two change while jobs run, after the lane has moved on.
    client: Client,
    failure: FirstFailure,
    superseded: Arc<Mutex<Superseded>>,
}

impl Lane for Inbox {
    fn submit(&mut self, work: Work, receipt: Receipt) {
        // If the lane is gone, the dropped receipt says so.
        drop(self.inbox.send(Box::new((work, receipt))));
    }

    fn status(&self) -> LaneStatus {
        let mut status = self.status.lock().unwrap_or_else(PoisonError::into_inner).clone();
        status.effects.bytes_billed = self.client.own_bytes_billed();
        status.effects.superseded = *self.superseded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Err(failure) = self.failure.check() {
            status.effects.failure = Some(format!("{failure:#}"));
        }
        status
    }
}

struct TableLane<W> {
    tables: KnownTables,
    writer: W,
    views: JsonViews,
    status: Arc<Mutex<LaneStatus>>,
}

enum Started {
    Running(Job),
    Ended(Outcome),
}

impl<W: Writer> TableLane<W> {
    async fn serve(mut self, mut inbox: mpsc::UnboundedReceiver<Box<(Work, Receipt)>>) {
        while let Some((work, receipt)) = inbox.recv().await.map(|boxed| *boxed) {
            // Boxed, so that 10,000 idle lanes stay small.
            let started = Box::pin(self.start(work)).await;
            if let Ok(Started::Ended(Outcome::Held(reason))) = &started {
                self.tables.effects_mut().failure = Some(format!("{reason:#}"));
            }
            let status = LaneStatus {
                effects: self.tables.effects().clone(),
                appends: !self.tables.spec().upserts(),
                ..self.writer.status()
            };
            *self.status.lock().unwrap_or_else(PoisonError::into_inner) = status;
            let on_success = if self.tables.upsert().has_staged_rows() { Outcome::Staged } else { Outcome::Done };
            let running = self.tables.running();
            match started {
                Ok(Started::Running(job)) => running.start(job, receipt, on_success),
                Ok(Started::Ended(outcome)) => receipt.settle(outcome),
                Err(failure) => receipt.settle(running.failure.outcome_of(Err(failure))),
            }
        }
    }

    async fn start(&mut self, work: Work) -> Result<Started> {
        if !matches!(work, Work::Close(_)) {
            self.tables.running().failure.check()?;
        }
        if matches!(work, Work::Load(_) | Work::Activate(_)) {
            self.tables.check_owner()?;
        }
        Ok(match work {
            Work::Load(batch) => Started::Running(self.load(batch).await?),
            Work::Merge => Started::Running(start_merge(&mut self.tables).await),
            Work::Activate(activation) => Started::Ended(self.writer.activate(&mut self.tables, activation).await?),
            Work::Finish(end) => Started::Ended(self.writer.finish(&mut self.tables, end).await?),
            Work::Close(end) => Started::Ended(self.close(&end).await?),
        })
    }

    async fn load(&mut self, mut batch: Batch) -> Result<Job> {
        self.tables.upsert_mut().note_revisions(&batch);
        let lists_fields = |root: &Part| root.schema.iter().any(|field| field.name == PRESENT_FIELDS);
        if batch.parts.first().is_some_and(lists_fields) {
            self.tables.note_partial_rows();
        }
        let root_rows = batch.parts.first().map(|root| root.rows.clone());
        let new_notes = std::mem::take(&mut batch.notes);
        let load = self.writer.load(&mut self.tables, batch).await?;
        self.tables.add_notes(&new_notes).await?;
        Ok(self.views.learn_before(load, &self.tables, root_rows).await)
    }

    async fn close(&mut self, end: &EndOfRun) -> Result<Outcome> {
        let is_healthy = self.tables.running().drain().await.is_ok();
        self.tables.upsert_mut().discard_staged_rows().await;
        self.writer.close(&mut self.tables).await;
        if is_healthy {
            key_views::make(&self.tables).await?;
            self.views.make(&self.tables, end).await?;
        }
        Ok(Outcome::Done)
    }
}

/// A way of writing a table, with its own state. Its lane calls it one step at a time, in input order.
pub trait Writer: Send + 'static {
    /// Gives the tables the batch's columns, and returns the job that commits its rows.
    fn load(&mut self, tables: &mut KnownTables, batch: Batch) -> impl Future<Output = Result<Job>> + Send;

    fn activate(&mut self, _: &mut KnownTables, _: Activation) -> impl Future<Output = Result<Outcome>> + Send {
        async { Ok(Outcome::Done) }
    }

    fn finish(&mut self, tables: &mut KnownTables, end: EndOfStream) -> impl Future<Output = Result<Outcome>> + Send;

    /// Clears up, also after a failure.
    fn close(&mut self, tables: &mut KnownTables) -> impl Future<Output = ()> + Send;

    fn status(&self) -> LaneStatus {
        LaneStatus::default()
    }
}

/// The part of a batch's work that need not hold up the next batch.
pub type Job = futures_util::future::BoxFuture<'static, Result<()>>;

pub struct Running {
    jobs: JoinSet<()>,
    failure: FirstFailure,
}

impl Running {
    pub fn new(table: TableRef) -> Self {
        Self { jobs: JoinSet::new(), failure: FirstFailure::new(table) }
    }

    pub fn start(&mut self, job: Job, receipt: Receipt, on_success: Outcome) {
        let failure = self.failure.clone();
        self.jobs.spawn(async move { receipt.settle(failure.outcome_of(job.await.map(|()| on_success))) });
    }

    pub fn is_idle(&mut self) -> bool {
        while self.jobs.try_join_next().is_some() {}
        self.jobs.is_empty()
    }

    /// Waits for every job.
    pub async fn drain(&mut self) -> Result<()> {
        while let Some(joined) = self.jobs.join_next().await {
            if let Err(panic) = joined {
                self.failure.record(panic.into());
            }
        }
        self.failure.check()
    }
}

#[derive(Clone)]
pub struct FirstFailure {
    table: TableRef,
    first: Arc<OnceLock<SharedError>>,
}

impl FirstFailure {
    pub fn new(table: TableRef) -> Self {
        Self { table, first: Arc::default() }
    }

    pub fn outcome_of(&self, result: Result<Outcome>) -> Outcome {
        match result.map_err(|failure| self.record(failure)) {
            Ok(outcome) => outcome,
            Err(first) if first.cause().is_some_and(bigquery::Error::is_stopped) => Outcome::Stopped,
            Err(first) => Outcome::Failed(first),
        }
    }

    pub fn check(&self) -> Result<()> {
        self.first.get().map_or(Ok(()), |failure| Err(failure.clone().into()))
    }

    fn record(&self, failure: anyhow::Error) -> SharedError {
        let located = match failure.is::<bigquery::Error>() {
            true => failure.context(format!("Table {}", self.table)),
            false => failure,
        };
        self.first.get_or_init(|| SharedError::new(located)).clone()
    }
}

pub struct SystemLane {
    runtime: Handle,
    table: Arc<SystemTable>,
    failure: FirstFailure,
}

struct SystemTable {
    dataset: Arc<OpenDataset>,
    name: TableRef,
    /// Whether the table exists. The lock is held while it is made or changed.
    exists: tokio::sync::Mutex<bool>,
}

impl SystemLane {
    pub fn new(runtime: Handle, dataset: Arc<OpenDataset>, name: TableRef, exists: bool) -> Self {
        let failure = FirstFailure::new(name.clone());
        Self {
            runtime,
            table: Arc::new(SystemTable { dataset, name, exists: tokio::sync::Mutex::new(exists) }),
            failure,
        }
    }
}

impl Lane for SystemLane {
    fn submit(&mut self, work: Work, receipt: Receipt) {
        let Work::Load(batch) = work else { return receipt.settle(Outcome::Done) };
        let table = self.table.clone();
        let failure = self.failure.clone();
        self.runtime.spawn(async move {
            let appended = table.append(&batch.parts).await;
            receipt.settle(failure.outcome_of(appended.map(|()| Outcome::Done)));
        });
    }
}

impl SystemTable {
    async fn append(&self, parts: &[Part]) -> Result<()> {
        for part in parts {
            self.add_columns(part).await?;
            self.dataset.load(&self.name, &part.rows, part.count).await?;
        }
        Ok(())
    }

    async fn add_columns(&self, part: &Part) -> Result<()> {
        let mut exists = self.exists.lock().await;
        let found = self.dataset.client().get_table(&self.name).await?;
        if *exists && found.is_none() {
            return Err(vanished(&self.name));
        }
        let fields: Vec<_> = part.schema.iter().cloned().map(Field::without_default_collation).collect();
        let make = || Ok(Table::new(self.name.clone(), fields.clone()));
        evolve(self.dataset.client(), &self.name, found, &Needs::columns(&fields), make).await?;
        *exists = true;
        Ok(())
    }
}
