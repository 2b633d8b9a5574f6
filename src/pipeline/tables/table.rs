//! One destination table as the sequencer sees it: its plan, its batches, and how far its replacement has come.

use std::io;
use std::time::Instant;

use anyhow::{Result, bail};

use super::batcher::{Batcher, Batching, Room};
use super::encodings::Encodings;
use super::warnings::{self, Warnings};
use crate::pipeline::checkpoint::Hold;
use crate::pipeline::commits::{Commits, Outstanding};
use crate::pipeline::options::Options;
use crate::pipeline::report::TableReport;
use crate::plan::{Amendment, Columns, LiveTables, Plan, ROOT_TABLE, StreamId, System, TableId};
use crate::rows::encode::{Output, Stored};
use crate::rules::names;
use crate::warehouse::destination::{
    Activation, Beginning, Destination, EndOfRun, EndOfStream, LaneStatus, Opened, RejectedKeys, Replacement,
    Revisions, TableSpec, Work,
};

/// A batch of this many records, all rejected, means that something is wrong with the stream as a whole.
const ALL_REJECTED: u64 = 100;

pub struct OpenTable {
    spec: TableSpec,
    live: LiveTables,
    plan: Plan,
    batcher: Batcher,
    encodings: Encodings,
    warnings: Warnings,
    /// Under upsert, the key columns that no SCHEMA declares. They may be typos, which the first batch shows.
    undeclared_keys: Vec<String>,
    revisions: Revisions,
    create_empty_columns: bool,
    /// Under overwrite, this keeps STATE back from the first record until the table is replaced.
    overwrite_hold: Option<Hold>,
    /// Where its stream began. An interleaved continuation can change that later.
    beginning: Option<Beginning>,
    exists: bool,
    /// Whether it had rows when it was opened, or has been given some since.
    has_rows: bool,
    /// Whether its lane has been told of a version.
    has_versions: bool,
    is_finished: bool,
}

impl OpenTable {
    pub fn spec(&self) -> &TableSpec {
        &self.spec
    }

    pub fn live(&self) -> &LiveTables {
        &self.live
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn plan_mut(&mut self) -> &mut Plan {
        &mut self.plan
    }

    pub(super) fn new(Opened { spec, live, lane }: Opened, options: &Options, batching: &Batching) -> Self {
        let keys = if spec.upserts() { spec.keys.len() } else { 0 };
        Self {
            plan: Plan::new(&spec.table.name, &live),
            batcher: Batcher::new(spec.table.clone(), lane, keys, batching),
            encodings: Encodings::new(options.wire_format, &live),
            exists: live.root.is_some(),
            has_rows: live.root.as_ref().and_then(|root| root.row_count()).is_some_and(|count| count > 0),
            spec,
            live,
            warnings: Warnings::default(),
            undeclared_keys: Vec::new(),
            revisions: Revisions::default(),
            create_empty_columns: false,
            overwrite_hold: None,
            beginning: None,
            has_versions: false,
            is_finished: false,
        }
    }

    /// Takes over what the run knows of a table that starts again under another key.
    pub(super) fn succeed(&mut self, old: Self, keeps_versions: bool) {
        self.create_empty_columns = old.create_empty_columns;
        self.overwrite_hold = old.overwrite_hold;
        self.beginning = old.beginning;
        self.has_versions = old.has_versions && keeps_versions;
        self.encodings.keep_choice_of(old.encodings);
    }

    #[inline]
    pub fn is_replaced(&self, by: Replacement) -> bool {
        self.spec.mode.replacement == by
    }

    /// Whether it is to be overwritten, and nothing has begun that yet.
    #[inline]
    pub fn awaits_overwrite(&self) -> bool {
        self.is_replaced(Replacement::ByRun) && self.overwrite_hold.is_none()
    }

    /// Whether an overwrite or a version is under way.
    pub fn may_be_replaced(&self) -> bool {
        self.overwrite_hold.is_some() || self.has_versions
    }

    pub fn has_rows(&self) -> bool {
        self.has_rows
    }

    pub(super) fn has_versions(&self) -> bool {
        self.has_versions
    }

    pub fn beginning(&self) -> Option<Beginning> {
        self.beginning
    }

    pub fn set_beginning(&mut self, beginning: Option<Beginning>) {
        self.beginning = beginning;
    }

    pub(super) fn create_empty_columns(&mut self) {
        self.create_empty_columns = true;
    }

    /// Follows a SCHEMA of one of its streams.
    pub fn note_schema(&mut self, stream: StreamId, revisions: &Revisions) {
        self.encodings.forget_current();
        if self.spec.upserts() {
            self.undeclared_keys = self.plan.undeclared_keys(stream);
            self.revisions.join(revisions.clone());
        }
    }

    /// Its stream goes on from a position in a database's log.
    pub fn note_log(&mut self) {
        self.revisions.in_log = true;
    }

    /// Follows a record for which the plan could grow, before that record is added.
    pub fn note_growth(&mut self, amendments: Vec<Amendment>, stream: StreamId) -> Result<()> {
        let (batch, _) = self.batcher.current()?;
        amendments.into_iter().for_each(|amendment| batch.amend(amendment));
        self.encodings.forget_current();
        self.warnings.after_growth(&mut self.plan, stream);
        Ok(())
    }

    /// Whether the next record can go into the current batch.
    #[inline]
    pub(super) fn is_ready_for(&self, version: Option<i64>) -> bool {
        // A continuation's rows go to one place, and a log may give each record a version of its own.
        let mixes_versions = self.beginning == Some(Beginning::Continued);
        self.batcher.uncut().is_some_and(|uncut| uncut.version == self.version_of_batch(version) || mixes_versions)
    }

    #[inline]
    fn version_of_batch(&self, version: Option<i64>) -> Option<i64> {
        version.filter(|_| self.is_replaced(Replacement::ByVersion))
    }

    /// Cuts the current batch, and readies one for records of this version.
    pub(super) fn begin_batch(&mut self, version: Option<i64>, options: &Options, commits: &mut Commits) -> Result<()> {
        if self.is_finished {
            bail!("The stream goes on after it was reported complete. Fix the source");
        }
        self.cut(options, commits)?;
        let version = self.version_of_batch(version);
        self.has_versions |= version.is_some();
        self.batcher.begin(version, commits)
    }

    /// Has the next batch make the table, whatever its records are.
    pub(super) fn make_with_next_batch(&mut self, options: &Options, commits: &mut Commits) -> Result<()> {
        let version = self.batcher.version();
        if !self.is_ready_for(version) {
            self.begin_batch(version, options, commits)?;
        }
        self.batcher.current()?.1.has_values = true;
        Ok(())
    }

    /// Under overwrite, no STATE from here on is safe until the table is replaced.
    #[inline]
    pub(super) fn start_overwrite(&mut self, commits: &mut Commits) {
        if self.awaits_overwrite() && !self.is_finished {
            self.overwrite_hold = Some(commits.hold());
        }
    }

    /// Returns the size of the records' rows.
    #[inline]
    pub(super) fn add_records(&mut self, output: &mut Output, records: &Stored) -> Result<u64> {
        for (note, values) in output.notes(records) {
            self.warnings.note(*note, *values, self.plan.columns());
        }
        self.has_rows |= records.has_values();
        let (batch, uncut) = self.batcher.current()?;
        let before = batch.bytes();
        batch.add_records(output, records, self.spec.deletes_rows(), self.encodings.of(self.plan.columns()))?;
        uncut.records += records.records();
        uncut.has_values |= records.has_values();
        Ok(batch.bytes() - before)
    }

    /// Counts a rejected record in the batch that it would have joined.
    pub(super) fn add_rejected(&mut self, bytes: u64, key: &RejectedKeys) -> Result<()> {
        let (batch, uncut) = self.batcher.current()?;
        batch.add_rejected(uncut.version, bytes);
        batch.header_mut().rejected_keys.extend(key);
        uncut.records += 1;
        uncut.rejected += 1;
        Ok(())
    }

    #[inline]
    pub fn room(&self) -> Room {
        self.batcher.room()
    }

    pub(super) fn open_bytes(&self) -> u64 {
        self.batcher.bytes()
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.batcher.flush(self.encodings.of(self.plan.columns()))
    }

    pub(super) fn abandon_batch(&mut self) {
        self.batcher.abandon();
    }

    pub(super) fn alarm(&self) -> Option<Instant> {
        self.batcher.alarm()
    }

    /// Does what the clock has made due.
    pub(super) fn wake(&mut self, options: &Options, commits: &mut Commits) -> Result<()> {
        // A cut fixes the types of new columns and judges the share of rejections, which must not depend on a quota.
        let has_loaded_any = self.batcher.uncut().is_some_and(|uncut| uncut.rejected < uncut.records);
        let is_settled =
            (0..self.plan.columns().tables().len()).all(|table| self.plan.columns().unsettled(table).is_empty());
        if self.batcher.is_time_to_cut(has_loaded_any && is_settled, commits) {
            self.cut(options, commits)?;
        }
        self.batcher.send_if_due(commits)
    }

    /// Makes the current batch due. The types of the columns that it made are final from here on.
    pub(super) fn cut(&mut self, options: &Options, commits: &mut Commits) -> Result<()> {
        if self.batcher.uncut().is_none() {
            return Ok(());
        }
        self.settle(options).inspect_err(|_| self.batcher.abandon())?;
        if self.exists { self.batcher.cut(commits) } else { self.batcher.cut_and_carry(commits) }
    }

    fn settle(&mut self, options: &Options) -> Result<()> {
        let (batch, uncut) = self.batcher.current()?;
        if uncut.rejected == uncut.records && uncut.rejected >= ALL_REJECTED {
            bail!(
                "All {} records of a batch for table {} were rejected, so no later STATE is printed. \
                 Fix the cause that the warnings and {} give",
                uncut.records,
                self.spec.table,
                names::REJECTED_TABLE
            );
        }
        let has_rows = batch.loads() > 0;
        let header = batch.header_mut();
        if uncut.is_first {
            header.beginning = self.beginning;
        }
        header.revisions.join(self.revisions.clone());
        if !(uncut.has_values || (self.exists && has_rows)) {
            return Ok(());
        }
        if has_rows && let Some(problem) = key_problem(&self.spec, self.plan.columns(), &mut self.undeclared_keys)? {
            header.key_problem.get_or_insert(problem);
        }
        header.notes.extend(options.masks.iter().flat_map(|masks| masks.take_notes(&self.spec.table)));
        let columns = self.plan.columns();
        let is_declared = |table| self.create_empty_columns && columns.system(table, System::Sequence).is_some();
        let is_always_made = |table: &TableId| *table == ROOT_TABLE || is_declared(*table);
        (0..columns.tables().len()).filter(is_always_made).for_each(|table| batch.include(table));
        batch.describe(|table| self.encodings.cut(table, columns));
        warnings::log_new_columns(columns);
        self.plan.settle();
        self.exists = true;
        Ok(())
    }

    /// Cuts the current batch, and has it committed at the table's next turn.
    pub(super) fn hasten(&mut self, options: &Options, commits: &mut Commits) -> Result<()> {
        self.cut(options, commits)?;
        self.batcher.hasten_merge();
        Ok(())
    }

    /// Cuts the current batch, and lets nothing wait for the table's turn. The others go even if the cut fails.
    pub(super) fn send(&mut self, options: &Options, commits: &mut Commits) -> Result<()> {
        let cut = self.cut(options, commits);
        cut.and(self.batcher.send(commits))
    }

    /// Has all that was sent merged.
    pub(super) fn commit(&mut self, commits: &mut Commits) -> Result<()> {
        self.batcher.commit(commits)
    }

    /// Commits every batch, and waits for that.
    pub(super) fn drain(&mut self, options: &Options, commits: &mut Commits) -> Result<()> {
        self.cut(options, commits)?;
        self.batcher.drain(commits)
    }

    /// A table that turns out to be shared gets a lane that only stamps versions on rows.
    pub(super) fn stop_following_versions(
        &mut self,
        destination: &mut dyn Destination,
        commits: &mut Commits,
    ) -> Result<()> {
        if self.is_replaced(Replacement::ByVersion) {
            self.batcher.drain(commits)?;
            self.spec.mode.replacement = Replacement::Never;
            self.batcher.replace_lane(destination.open(&self.spec)?.lane);
        }
        Ok(())
    }

    pub(super) fn activate(&mut self, activation: Activation, options: &Options, commits: &mut Commits) -> Result<()> {
        self.cut(options, commits)?;
        self.has_versions = true;
        let outstanding = Outstanding { hold: Some(commits.hold()), ..Outstanding::default() };
        let activation = Activation { beginning: self.beginning, ..activation };
        self.batcher.submit(Work::Activate(activation), outstanding, commits)
    }

    /// Ends its input. Under overwrite, the first `resumable_from` STATEs are printed together or not at all.
    pub(super) fn finish(
        &mut self,
        end: EndOfStream,
        resumable_from: u64,
        options: &Options,
        commits: &mut Commits,
    ) -> Result<()> {
        self.cut(options, commits)?;
        if self.is_finished || self.awaits_overwrite() {
            return Ok(());
        }
        self.is_finished = true;
        let span = self.overwrite_hold.take().map(|hold| (hold, resumable_from));
        self.batcher.submit(Work::Finish(end), Outstanding { span, ..Outstanding::default() }, commits)
    }

    pub(super) fn close(&mut self, end: EndOfRun, commits: &mut Commits) {
        self.batcher.close(Work::Close(end), commits);
    }

    pub fn warn_of_splits(&self) {
        self.warnings.warn_of_splits(self.plan.columns());
    }

    /// Reports what was committed. The caller adds what the table's streams sent.
    pub(super) fn report(&self, commits: &Commits) -> TableReport {
        let name = &self.spec.table;
        let LaneStatus { waiting, effects, appends, .. } = self.batcher.status();
        let mut report = TableReport::new(name.clone(), commits.committed(name).batches, effects);
        for own in self.plan.columns().tables().iter().map(|own| name.dataset.table(&own.name)) {
            let is_root = own == *name;
            let committed = commits.committed(&own);
            let waiting = waiting.get(&own.name).copied().unwrap_or(0);
            // Deletes among rows that wait have not been applied.
            let deleted = if appends { 0 } else { committed.deletes.min(committed.rows.saturating_sub(waiting)) };
            let superseded =
                if is_root { report.effects.superseded.merged + report.effects.superseded.outdated } else { 0 };
            report.waiting += waiting;
            report.deletes += deleted;
            if is_root || committed.batches > 0 {
                report.rows.push((own.name, committed.rows.saturating_sub(waiting + deleted + superseded)));
            }
        }
        report
    }
}

/// A part of the key that no record has is null in all, so rows that differ only in the real field would merge.
/// That stops an explicit upsert.
fn key_problem(spec: &TableSpec, columns: &Columns, undeclared: &mut Vec<String>) -> Result<Option<String>> {
    let keys = std::mem::take(undeclared);
    let Some(key) = keys.iter().find(|key| !columns.has_top_level(key)) else { return Ok(None) };
    let problem = format!(
        "The key of table {} has the part {key}, which is neither declared nor in any record of a batch, so rows that \
         agree in the other parts would replace each other. Set `key_properties` to the top-level fields that identify \
         a row. If the key is right, give that field a `type` under `columns`",
        spec.table
    );
    if spec.may_turn_to_append() { Ok(Some(problem)) } else { bail!(problem) }
}
