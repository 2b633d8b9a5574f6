//! Whose rows stay when a table has several writers: those of the run that started last.
//!
//! A run leaves its start in the table's labels before it changes a row, and reads them again before each MERGE.
//! A killed run's job can still arrive late. So a MERGE fails when it meets a higher sequence than its record's, and
//! only a run that is still there, and still the newest, sends it again to replace that row.

use anyhow::{Result, anyhow};

use super::dataset::OpenDataset;
use super::evolve::{Needs, evolve, vanished};
use super::sql::change::Change;
use super::sql::merge_rules::{HIGHER_SEQUENCE, HigherSequence};
use crate::bigquery::{self, Clock};
use crate::rules::table::{Labels, Table, TableRef, labels};

/// Whether the run that `label` names started after this one.
pub fn is_newer(labels: &Labels, label: &str, clock: Clock) -> bool {
    let started_at = labels.get(label).and_then(|value| value.parse::<i64>().ok());
    // A start that lies in the future comes from a wrong clock.
    started_at.is_some_and(|started_at| clock.started_at() < started_at && started_at <= clock.now())
}

/// What runs that started after this one do to a table.
#[derive(Clone, Copy, PartialEq)]
pub enum NewerRun {
    None,
    Upserts,
    Removes,
}

impl NewerRun {
    pub fn of(table: Option<&Table>, clock: Clock) -> Self {
        table.map_or(Self::None, |table| Self::shown_by(&table.labels, clock))
    }

    fn shown_by(labels: &Labels, clock: Clock) -> Self {
        if is_newer(labels, labels::REMOVED_BY, clock) {
            Self::Removes
        } else if is_newer(labels, labels::UPSERTED_BY, clock) {
            Self::Upserts
        } else {
            Self::None
        }
    }

    async fn read(dataset: &OpenDataset, name: &TableRef) -> Result<Self> {
        Ok(Self::shown_by(&dataset.client().get_labels(name).await?, dataset.client().clock()))
    }
}

pub fn overtaken(table: &TableRef) -> anyhow::Error {
    anyhow!(
        "A run that started later has written to table {table}, so this run stops before it undoes that work. \
         Nothing is lost: run it again, and keep the runs of one pipeline from overlapping"
    )
}

/// Merges records that this run has read. If a stored row has a higher sequence, the MERGE is sent again to replace it,
/// unless a newer run has appeared.
pub async fn merge(dataset: &OpenDataset, mut change: Change) -> Result<()> {
    for higher_sequence in [HigherSequence::Fails, HigherSequence::LosesAbove(0)] {
        change.on_higher_sequence(higher_sequence);
        match execute(dataset, &change).await {
            Err(failure) if format!("{failure:#}").contains(HIGHER_SEQUENCE) => {}
            outcome => return outcome,
        }
    }
    Err(overtaken(&change.root.to.reference))
}

/// Merges rows that have waited in a slot. A row that was stored since then stays, unless its sequence lies in the
/// future.
pub async fn merge_waiting(dataset: &OpenDataset, mut change: Change) -> Result<()> {
    change.on_higher_sequence(HigherSequence::LosesAbove(dataset.client().clock().now()));
    execute(dataset, &change).await
}

async fn execute(dataset: &OpenDataset, change: &Change) -> Result<()> {
    dataset.prepare(change).await?;
    let name = &change.root.to.reference;
    let mut newer = NewerRun::read(dataset, name).await?;
    while let Err(failure) = execute_beside(dataset, name, &statement(dataset, change, newer)?, newer).await {
        let seen = newer;
        if failure.is_transient() {
            newer = NewerRun::read(dataset, name).await?;
        }
        if newer == seen {
            return Err(failure.into());
        }
    }
    for transfer in change.transfers() {
        dataset.client().note_statement_on(&transfer.to.reference);
    }
    doubt_uniqueness_if_overtaken(dataset, name).await
}

/// MERGEs that only insert do not conflict, so two at once may both add a key. The next upsert then looks for that.
async fn doubt_uniqueness_if_overtaken(dataset: &OpenDataset, name: &TableRef) -> Result<()> {
    // The rows are committed, so a run that is stopping must still print their STATE.
    let Ok(labels) = dataset.client().get_labels(name).await else { return Ok(()) };
    if is_newer(&labels, labels::UPSERTED_BY, dataset.client().clock())
        && let Ok(Some(table)) = dataset.client().get_table(name).await
    {
        let needs = Needs { labels: &[(labels::UNIQUE, None)], ..Needs::default() };
        evolve(dataset.client(), name, Some(table), &needs, || Err(vanished(name))).await?;
    }
    Ok(())
}

/// Runs a statement that may conflict with another run's. BigQuery then cancels one of the two, and this one is sent
/// again only while `newer` is still true of its table.
pub async fn execute_beside(
    dataset: &OpenDataset,
    name: &TableRef,
    sql: &str,
    newer: NewerRun,
) -> bigquery::Result<Option<jiff::Timestamp>> {
    let is_current = || async { NewerRun::read(dataset, name).await.is_ok_and(|now| now == newer) };
    dataset.client().execute_while(sql, dataset.location(), is_current).await
}

fn statement(dataset: &OpenDataset, change: &Change, newer: NewerRun) -> Result<String> {
    match newer {
        NewerRun::None => return Ok(change.sql()),
        // A removed row leaves no trace that a MERGE could stop at.
        NewerRun::Removes => return Err(overtaken(&change.root.to.reference)),
        NewerRun::Upserts => {}
    }
    let mut careful = change.clone();
    careful.on_higher_sequence(HigherSequence::FailsAbove(dataset.client().clock().started_at()));
    // The other run may have moved a key to another partition.
    careful.reach_all_partitions();
    Ok(careful.sql())
}
