//! One stream as the sequencer sees it: its plan, and what its messages show of how it began and ended.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use tracing::{info, warn};

use super::checkpoint::Checkpoint;
use super::options::Route;
use super::report::TableReport;
use super::tables::{OpenTable, Tables};
use super::versions::VersionTracker;
use super::worker::{PlanVersion, Snapshot};
use crate::input::{Activity, Declaration, Origin, Replaces, Session, StreamName, StreamProgress, Terms};
use crate::json::{Cursor, Kind};
use crate::rows::encode::{Absence, Intake, Lists, Reshaper};
use crate::rules::declared::StreamSchema;
use crate::rules::validate::Validator;
use crate::warehouse::destination::{
    Activation, Beginning, EndOfStream, Evidence, LoadMethod, Provenance, RejectedKeys, Replacement,
};

/// Compiling a plan costs about as much as encoding this many bytes for each of its fields.
const BYTES_PER_FIELD: usize = 16;

pub struct Stream {
    name: StreamName<'static>,
    table: usize,
    plan: StreamPlan,
    terms: Terms,
    /// False while it is known only from an activation.
    is_declared: bool,
    /// The last SCHEMA as written, since taps repeat it often.
    written_schema: Vec<u8>,
    written_keys: Vec<String>,
    heeds_activations: bool,
    activity: Activity,
    versions: VersionTracker,
    /// The sequence of its last activation.
    activated_at: i64,
    is_reported_complete: bool,
    /// Whether it is the child of a continuation that sends no messages.
    has_unseen_parent: bool,
    rejected: u64,
    /// Rises with a new SCHEMA or a new active version, which outdate what workers have encoded.
    revision: u64,
    /// Input since the last snapshot that the sequencer encoded itself, although a newer snapshot would have served.
    missed_bytes: usize,
    /// The plan version of that snapshot, and the plan's revision.
    published: Option<(PlanVersion, (u64, u64))>,
}

/// What a SCHEMA and the settings make of a stream.
pub struct StreamPlan {
    pub schema: Arc<StreamSchema>,
    pub intake: Intake,
    pub provenance: Provenance,
}

impl StreamPlan {
    pub fn new(id: usize, declaration: &Declaration, route: &Route, table: &mut OpenTable) -> Result<Self> {
        let mut options = route.layout.clone();
        options.adapt_to(table.live());
        let validator = options.validate_records.then(|| Validator::new(&declaration.schema)).transpose();
        let validator = validator.map_err(|problem| {
            anyhow!("Its schema cannot be used to validate: {problem}. Turn `validate_records` off")
        })?;
        let reshaper = options.input_mode.map(|mode| Reshaper::new(mode, options.layout, table.live().root.as_ref()));
        let schema = Arc::new(options.read_schema(&declaration.schema));
        for (path, declared) in options.misspelt_paths(&schema) {
            let stream = &declaration.stream;
            warn!(
                "Stream {stream}: the settings name {path:?}, but paths follow the tap's spelling. Write {declared:?}"
            );
        }
        for path in options.paths_within_data() {
            warn!(
                "Stream {}: `columns` has no effect on {path:?}, which `layout: json` keeps as it came in `data`",
                declaration.stream
            );
        }
        let spec = table.spec();
        let lists = match spec.upserts() {
            true if !route.lists_present_fields => Lists::None,
            true if !spec.deletes_rows() => Lists::All,
            _ => Lists::UnlessDeleted,
        };
        let absence = spec
            .joins_records()
            .then(|| Absence::new(spec.absent_fields, lists, schema.clone(), table.live().root.as_ref()));
        table.plan_mut().declare(id, options, schema.clone()).map_err(|refusal| anyhow!("{refusal}"))?;
        Ok(Self {
            schema,
            provenance: Origin::new(declaration, table.spec()).provenance(&declaration.schema),
            intake: Intake {
                validator: validator.map(Arc::new),
                reshaper: reshaper.map(Arc::new),
                absence: absence.map(Arc::new),
            },
        })
    }
}

impl Stream {
    pub fn new(declaration: Declaration, route: &Route, table: usize, plan: StreamPlan) -> Self {
        Self {
            name: declaration.stream,
            table,
            plan,
            is_declared: route.spec.is_declared,
            written_schema: Vec::new(),
            written_keys: Vec::new(),
            heeds_activations: route.heeds_activations,
            activity: Activity::default(),
            versions: VersionTracker::new(declaration.terms.version),
            terms: declaration.terms,
            activated_at: 0,
            is_reported_complete: false,
            has_unseen_parent: false,
            rejected: 0,
            revision: 0,
            missed_bytes: 0,
            published: None,
        }
    }

    pub fn name(&self) -> &StreamName<'static> {
        &self.name
    }

    pub fn table(&self) -> usize {
        self.table
    }

    pub fn plan(&self) -> &StreamPlan {
        &self.plan
    }

    pub fn note_missed(&mut self, bytes: usize) {
        self.missed_bytes += bytes;
    }

    pub fn replan(&mut self, plan: StreamPlan) {
        self.plan = plan;
        self.is_declared = true;
        self.revision += 1;
    }

    pub fn progress(&self) -> StreamProgress<'_> {
        StreamProgress { name: &self.name, activity: &self.activity, terms: &self.terms }
    }

    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    pub fn is_declared(&self) -> bool {
        self.is_declared
    }

    pub fn activity(&self) -> &Activity {
        &self.activity
    }

    /// The version of the records that have none of their own.
    pub fn active_version(&self) -> Option<i64> {
        self.versions.active()
    }

    /// Whether a SCHEMA is the same as the last one.
    pub fn has_schema(&self, schema: &[u8], keys: &[String]) -> bool {
        self.written_schema == schema && self.written_keys == keys
    }

    /// Returns the last SCHEMA as it was written, with its keys and its bookmark properties.
    pub fn written_schema(&self) -> (Vec<u8>, Vec<String>, Vec<String>) {
        (self.written_schema.clone(), self.written_keys.clone(), self.activity.cursors().to_vec())
    }

    pub fn set_written_schema(&mut self, schema: &[u8], keys: Vec<String>, bookmark_properties: Vec<String>) {
        self.written_schema = schema.to_vec();
        self.written_keys = keys;
        self.activity.set_cursors(bookmark_properties);
    }

    pub fn note_schema(&mut self, states: u64, sequence: i64) {
        self.activity.note_schema(states, sequence);
    }

    /// Counts a record, and readies its batch.
    #[inline]
    pub fn admit_record(&mut self, tables: &mut Tables, version: Option<i64>, sequence: i64) -> Result<()> {
        self.activity.note_record(tables.states(), sequence);
        self.versions.note_record(version, sequence);
        tables.prepare(self.table, version)
    }

    /// Counts records that came straight after an admitted one, and have its version.
    #[inline]
    pub fn count_more_records(&mut self, count: u64, states: u64, last_sequence: i64) {
        self.activity.count_more_records(count, states, last_sequence);
    }

    /// For a message that is no record, but shows that the stream's rows have begun.
    pub fn note_start(&mut self, tables: &mut Tables, sequence: i64) {
        self.activity.note_message(tables.states(), sequence);
        tables.start_overwrite(self.table);
    }

    /// Reads from the last STATE where it begins, until it has had a record. Returns whether that is a place in a log,
    /// or None if nothing was read.
    pub fn begin(&mut self, table: &mut OpenTable, session: &dyn Session, is_activation: bool) -> Option<bool> {
        let is_open =
            self.activity.records() == 0 && self.activity.beginning().is_none_or(|it| it == Beginning::Afresh);
        let bookmark = is_open.then(|| session.bookmark(&self.name, self.activity.cursors())).flatten()?;
        self.activity.begin(bookmark, is_activation);
        table.set_beginning(self.activity.beginning());
        Some(bookmark.is_of_log)
    }

    /// An overwrite would lose the rows that a continuation does not send. Returns whether the stream now asks for an
    /// upsert instead, which takes a new plan.
    pub fn turns_to_upsert(&mut self, table: &OpenTable) -> bool {
        let goes_on = table.beginning() != Some(Beginning::Afresh);
        let turns = goes_on && table.awaits_overwrite() && self.is_declared && !table.spec().keys.is_empty();
        if turns {
            let course = match table.beginning() {
                Some(Beginning::MaybeSnapshot) => {
                    "is read from a log, so its changes are upserted. Only a snapshot replaces its table"
                }
                _ => {
                    "goes on from its bookmark, so it is upserted and not overwritten. Clearing its state makes it a refresh"
                }
            };
            info!("Stream {} {course}", self.name);
            self.terms.method = Some(LoadMethod::Upsert);
        }
        turns
    }

    /// For a STATE straight after its SCHEMA. An empty bookmark there is how a full sync without rows looks. A SCHEMA
    /// alone is not, since some taps declare streams that they never sync.
    pub fn note_state_after_schema(&mut self, tables: &mut Tables, session: &dyn Session, sequence: i64) {
        if tables[self.table].is_replaced(Replacement::ByRun)
            && self.activity.last_seen().is_none()
            && session.bookmark(&self.name, &[]).is_some_and(|it| it.is_blank && !it.is_partitioned)
        {
            tables[self.table].set_beginning(Some(Beginning::Afresh));
            self.note_start(tables, sequence);
        }
    }

    pub fn note_unseen_parent(&mut self) {
        self.has_unseen_parent = true;
    }

    pub fn activate(&mut self, tables: &mut Tables, version: i64, sequence: i64, session: &dyn Session) -> Result<()> {
        let is_shared = self.heeds_activations && tables[self.table].is_replaced(Replacement::Never);
        if is_shared && self.versions.active().is_none() {
            warn!(
                "Stream {}: ACTIVATE_VERSION deletes nothing, because its table is shared through `table`",
                self.name
            );
        }
        if self.versions.active() != Some(version) {
            self.revision += 1;
        }
        self.activated_at = sequence;
        if self.heeds_activations {
            self.activity.note_message(tables.states(), sequence);
        }
        // Only the end of input shows whether a second source table of this name follows.
        let may_have_namesake = self.activity.records() > 0 && session.source_tables(&self.name).len() > 1;
        self.follow_activation(tables, version, may_have_namesake)?;
        self.check_one_source(session).inspect_err(|_| self.activity.set_proved(false))
    }

    /// Tells a table that was opened again of the activation that came before the stream's SCHEMA.
    pub fn repeat_activation(&mut self, tables: &mut Tables) -> Result<()> {
        let active = std::mem::replace(&mut self.versions, VersionTracker::new(None)).active();
        active.map_or(Ok(()), |version| self.follow_activation(tables, version, false))
    }

    /// `waits_for_end` puts off the publication that a proof would bring about.
    fn follow_activation(&mut self, tables: &mut Tables, version: i64, waits_for_end: bool) -> Result<()> {
        let heard = self.versions.activate(version, self.activated_at, self.activity.records_since_schema() > 0);
        if !self.heeds_activations {
            return Ok(());
        }
        if heard.activation.after_records || heard.is_news {
            self.activity.set_proved(heard.activation.after_records);
        }
        tables.start_overwrite(self.table);
        if heard.is_news && tables[self.table].is_replaced(Replacement::ByVersion) {
            let activation =
                Activation { after_records: heard.activation.after_records && !waits_for_end, ..heard.activation };
            tables.activate(self.table, activation)?;
        }
        Ok(())
    }

    /// The source says outright whether the stream was sent in full, so its replacement need not wait for the end.
    pub fn report_end(
        &mut self,
        tables: &mut Tables,
        complete: bool,
        sequence: i64,
        session: &dyn Session,
    ) -> Result<()> {
        // What COMPLETE has replaced, a later INCOMPLETE cannot bring back.
        if self.is_reported_complete || !complete {
            self.activity.set_reported_incomplete(!self.is_reported_complete);
            return Ok(());
        }
        self.is_reported_complete = true;
        self.activity.set_proved(true);
        match (tables[self.table].spec().mode.replacement, self.terms.version) {
            (Replacement::ByRun, _) => {
                tables.start_overwrite(self.table);
                let end = EndOfStream { version: None, ..self.end(Evidence::Proved, &tables[self.table], session) };
                tables.finish(self.table, end, tables.states())
            }
            (Replacement::ByVersion, Some(version)) => {
                let complete = Activation { version, after_records: true, sequence, ..Activation::default() };
                tables.activate(self.table, complete)
            }
            _ => Ok(()),
        }
    }

    /// Ends its table's input. `ended_in` is the first STATE after its last message that does not show it under way.
    pub fn finish(
        &self,
        tables: &mut Tables,
        evidence: Evidence,
        ended_in: Option<u64>,
        session: &dyn Session,
    ) -> Result<()> {
        let table = &tables[self.table];
        let end = self.end(evidence, table, session);
        let replaces_at_completion = self.terms.replaces == Replaces::AtCompletion;
        if replaces_at_completion && !self.is_reported_complete {
            if let Evidence::Cut(doubt) = &end.evidence {
                let reason = anyhow!("Table {} was not replaced, because {doubt}", table.spec().table);
                tables.commits().refuse_replacement(reason);
                return Ok(());
            }
            // Even with no records, since that is how a table is cleared.
            tables.start_overwrite(self.table);
        }
        // The number of STATEs up to the first from which a tap would send an overwritten stream again in full.
        let resumable_from = match ended_in {
            _ if matches!(end.beginning, Some(Beginning::Continued | Beginning::Resumed)) => 0,
            // Airbyte's platform erases the state of such a stream before each attempt.
            _ if replaces_at_completion => tables.states(),
            Some(number) if !end.evidence.may_be_partial() => number + 1,
            _ => Checkpoint::NEVER,
        };
        tables.finish(self.table, end, resumable_from)
    }

    /// Adds what it sent to its table's report.
    pub fn report(&self, report: &mut TableReport) {
        report.streams.push(self.name.name.to_string());
        report.records += self.activity.records();
        report.rejected += self.rejected;
    }

    pub fn rejected(&self) -> u64 {
        self.rejected
    }

    pub fn note_rejected(&mut self) {
        self.rejected += 1;
    }

    /// Finds the key in the JSON text of a rejected record.
    pub fn key_of_rejected(&self, record: &str, table: &OpenTable) -> RejectedKeys {
        let mut key = vec![None; table.spec().key_fields.len()];
        // A key that is inside an object, or is one, has no text to find its row by.
        let mut has_text = self.terms.lifted.is_empty();
        for (name, value) in Cursor::of(record).members() {
            let Some(part) = table.spec().key_fields.iter().position(|field| name.as_str().as_deref() == Some(field))
            else {
                continue;
            };
            match value.kind() {
                Kind::Null => {}
                Kind::Object | Kind::Array => has_text = false,
                _ => key[part] = Some(value.as_str().map_or(value.raw().to_owned(), String::from)),
            }
        }
        if has_text { RejectedKeys::Listed(vec![key]) } else { RejectedKeys::Unlisted }
    }

    /// Makes its table remove nothing if it is interleaved with a continuation, as the child of an incremental stream is.
    pub fn follow_continuations<'a>(
        &self,
        table: &mut OpenTable,
        mut others: impl Iterator<Item = StreamProgress<'a>>,
    ) {
        if !table.may_be_replaced() || table.beginning() != Some(Beginning::Afresh) {
            return;
        }
        let other = match others.find(|other| self.activity.is_narrowed_by(other.activity)) {
            Some(other) => format!("stream {}", other.name),
            None if self.has_unseen_parent => "a parent that sends no records".to_owned(),
            None => return,
        };
        table.set_beginning(Some(Beginning::Continued));
        info!(
            "Stream {} removes no rows, because it is interleaved with {other}, which goes on from its bookmark. \
             Clearing that one's state makes it a refresh",
            self.name
        );
    }

    /// Some taps leave the database out of a stream's name. Each table's refresh would then remove the other's rows.
    pub fn check_one_source(&self, session: &dyn Session) -> Result<()> {
        if self.heeds_activations
            && self.versions.has_activated_several()
            && let [one, other, ..] = &session.source_tables(&self.name)[..]
        {
            bail!(
                "The tap sends two source tables, {one:?} and {other:?}, under the name {}, and each would replace the \
                 other's rows. Select only one of them, and load the other in a run with its own `dataset`",
                self.name
            );
        }
        Ok(())
    }

    fn end(&self, evidence: Evidence, table: &OpenTable, session: &dyn Session) -> EndOfStream {
        let version = self.versions.latest();
        let bookmark = version.and_then(|_| session.bookmark(&self.name, self.activity.cursors()));
        let is_cut = matches!(evidence, Evidence::Cut(_));
        let is_at_position = bookmark.is_some_and(|it| it.has_position) && !is_cut;
        // A log may show no bookmark before its changes, but it never activates their version.
        let is_incremental = is_at_position || (!self.activity.cursors().is_empty() && !is_cut);
        let sent_changes = is_incremental && version.is_some() && self.versions.active().is_none();
        let beginning = match table.beginning() {
            Some(Beginning::Afresh) if sent_changes && table.is_replaced(Replacement::ByRun) => {
                info!(
                    "Stream {} removes no rows, because it is incremental and never activated its version",
                    self.name
                );
                Some(Beginning::Continued)
            }
            beginning => beginning,
        };
        EndOfStream { beginning, is_at_position, evidence, version }
    }

    #[inline]
    pub fn plan_version(&self, id: usize, table: &OpenTable) -> PlanVersion {
        PlanVersion {
            stream: id,
            stream_revision: self.revision,
            column_generation: table.plan().columns().generation(),
        }
    }

    /// A new snapshot, once the old one has cost the sequencer more than compiling one does.
    pub fn snapshot(&mut self, id: usize, table: &OpenTable) -> Option<Snapshot> {
        let plan_version = self.plan_version(id, table);
        let state = Some((plan_version, table.plan().revision(id)));
        if self.published == state || self.missed_bytes < BYTES_PER_FIELD * table.plan().columns().families().len() {
            return None;
        }
        self.published = state;
        self.missed_bytes = 0;
        Some(Snapshot {
            plan_version,
            plan: table.plan().compile(id),
            intake: self.plan.intake.clone(),
            active_version: self.versions.active(),
        })
    }
}
