//! Takes lines in input order, with one method for each kind of message. Whatever depends on that order is decided here.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, bail};
use crossbeam_channel::Receiver;
use foldhash::{HashMap, HashSet};
use tracing::warn;

use super::chunk::{Chunk, Line};
use super::ending;
use super::masking;
use super::options::Options;
use super::reader::Next;
use super::report::{Progress, Report};
use super::streams::Streams;
use super::tables::Tables;
use super::worker::{EncodedLine, Parsed, Workers};
use crate::input::mask::{LineMasker, Masks};
use crate::input::{Declaration, Message, Record, Session, StreamName};
use crate::json::ParseError;
use crate::plan::{Program, Stop};
use crate::rows::encode::{Encoder, Instructions, Output};
use crate::rules::limits;
use crate::rules::refusal::{Refusal, Severity};
use crate::text::excerpt;
use crate::warehouse::destination::Rejection;

const MAX_UNKNOWN_TYPES: usize = 100;

pub struct Sequencer<'a> {
    options: &'a Options,
    session: Box<dyn Session>,
    streams: Streams<'a>,
    tables: Tables<'a>,
    workers: Arc<Workers>,
    progress: &'a Progress,
    encoder: Encoder,
    masker: Option<(Arc<Masks>, LineMasker)>,
    /// Streams that may need a new snapshot, because no worker's rows could be used for a record of this chunk.
    missed: HashMap<usize, StreamName<'static>>,
    records: u64,
    /// The sequence of the run's first line.
    first_sequence: Option<i64>,
    /// The stream of the last SCHEMA, until a record or a STATE comes.
    last_schema: Option<usize>,
    unknown_types: HashSet<String>,
}

impl<'a> Sequencer<'a> {
    pub fn new(
        options: &'a Options,
        session: Box<dyn Session>,
        tables: Tables<'a>,
        workers: Arc<Workers>,
        progress: &'a Progress,
    ) -> Self {
        Self {
            options,
            session,
            streams: Streams::new(options),
            tables,
            workers,
            progress,
            encoder: Encoder::default(),
            masker: options.masks.clone().map(|masks| (masks.clone(), LineMasker::new(masks))),
            missed: HashMap::default(),
            records: 0,
            first_sequence: None,
            last_schema: None,
            unknown_types: HashSet::default(),
        }
    }

    /// Tells the masks of the streams that are known before any line. It must come before a worker sees one.
    pub fn learn_catalog(&self, catalog: &[Declaration]) {
        if let Some(masks) = &self.options.masks {
            masks.learn_catalog(catalog, self.session.aliases(catalog));
        }
    }

    pub fn declare_catalog(&mut self, catalog: Vec<Declaration>) -> Result<()> {
        self.streams.declare_catalog(&mut self.tables, catalog, &*self.session)
    }

    /// Waits for the workers to finish the next chunk. Returns None at the end of input.
    pub fn next_chunk(&mut self, chunks: &Receiver<Next>) -> Result<Option<Parsed>> {
        loop {
            match self.tables.receive(chunks)? {
                Next::Chunk(parsed) => {
                    let parsed = self.tables.receive(&parsed)?;
                    self.first_sequence.get_or_insert(parsed.chunk.first_sequence);
                    return Ok(Some(self.workers.catch_up(parsed)));
                }
                Next::Spare => {}
                Next::End(outcome) => return outcome.map(|()| None),
            }
        }
    }

    /// Whether a worker's rows are those that the plan would give now.
    #[inline]
    pub fn is_current(&self, encoded: &EncodedLine) -> bool {
        let stream = &self.streams[encoded.plan.stream];
        encoded.plan == stream.plan_version(encoded.plan.stream, &self.tables[stream.table()])
    }

    /// Takes a record that a worker has encoded, together with the `later` lines that continue it: records of the same
    /// plan and version, as far as the batch has room. Often that is the whole chunk. Returns the lines that are left.
    #[inline]
    pub fn accept<'l>(
        &mut self,
        parsed: &mut Parsed,
        (line, first): (&Line, &EncodedLine),
        mut later: &'l [(Line, Option<EncodedLine>)],
    ) -> Result<&'l [(Line, Option<EncodedLine>)]> {
        let Parsed { chunk, output, .. } = parsed;
        let id = first.plan.stream;
        let mut last = line;
        let added = self.admit_record(id, first.version, chunk.sequence(line)).and_then(|table| {
            let mut records = first.rows.clone();
            let mut room = self.tables[table].room().after(1, output.size_of(&records));
            while let [(line, Some(next)), rest @ ..] = later
                && (next.plan, next.version) == (first.plan, first.version)
                && !room.is_used_up()
            {
                records.extend(&next.rows);
                room = room.after(1, output.size_of(&next.rows));
                (last, later) = (line, rest);
            }
            let more = records.records() - 1;
            self.records += more;
            self.streams[id].count_more_records(more, self.tables.states(), chunk.sequence(last));
            self.tables.add_records(table, output, &records)
        });
        added.with_context(|| format!("Stream {}, line {}", self.streams[id].name(), chunk.place(last)))?;
        Ok(later)
    }

    /// Takes a line that no worker's rows can stand for.
    pub fn line(&mut self, parsed: &Parsed, line: &Line) -> Result<()> {
        let chunk = &parsed.chunk;
        if parsed.held_back.binary_search(&line.index).is_err() {
            return self.message(chunk, line);
        }
        let masker = self.masker.as_mut().context("A line was not masked. This is a bug; please report it")?;
        let check_declared = |stream: &StreamName| self.streams.declared(stream, "RECORD", &*self.session).map(drop);
        let masked = masking::mask_held_back((chunk, line), self.options.protocol, masker, check_declared)?;
        masked.text.iter().try_for_each(|line| self.message(&masked, &line))
    }

    pub fn end_chunk(&mut self, chunk: &Chunk) {
        let fresh = self.missed.drain().filter_map(|(id, name)| {
            let stream = &mut self.streams[id];
            Some((name, Box::new(stream.snapshot(id, &self.tables[stream.table()])?)))
        });
        self.workers.snapshots().publish(fresh.collect());
        self.progress.records.store(self.records, Ordering::Relaxed);
        self.progress.input_bytes.fetch_add(chunk.text.bytes().len() as u64, Ordering::Relaxed);
    }

    /// `read` is how the reading of input ended.
    pub fn end(self, read: Result<()>) -> Report {
        let has_seen_all = read.is_ok() && self.session.has_whole_records();
        if let Some(masks) = self.options.masks.as_ref().filter(|_| has_seen_all) {
            let with_records = self.streams.all().iter().filter(|stream| stream.activity().records() > 0);
            masks.report(&with_records.map(|stream| stream.name()).collect::<Vec<_>>());
        }
        // The last batches of many tables need the memory that the snapshots hold.
        drop(self.workers);
        ending::end(read, &self.streams, self.tables, &*self.session)
    }

    fn message(&mut self, chunk: &Chunk, line: &Line) -> Result<()> {
        let place = chunk.place(line);
        let bytes = &chunk.text.bytes()[line.span.clone()];
        let message = match chunk.message(self.options.protocol, line) {
            Ok(message) => message,
            Err(problem) if self.session.skips(bytes, problem.is_json(), &place) => return Ok(()),
            Err(problem) => bail!("Line {place} {problem}. {}", problem.remedy(bytes)),
        };
        let sequence = chunk.sequence(line);
        if self.streams.skip_excluded(&message, &*self.session, self.tables.states(), sequence) {
            self.records += u64::from(matches!(message, Message::Record(_)));
            return Ok(());
        }
        if matches!(message, Message::Schema { .. } | Message::Activate { .. }) {
            self.streams.expect(&mut self.tables, self.workers.snapshots().take_upcoming());
        }
        let (outcome, stream) = match message {
            Message::Record(record) => (self.record(chunk, line, &record), record.stream),
            Message::Schema { stream, schema, keys, bookmark_properties } => {
                (self.schema(&stream, schema, keys, bookmark_properties, sequence), stream)
            }
            Message::Activate { stream, version } => (self.activate(&stream, version, sequence), stream),
            Message::Batch { stream, .. } => (self.batch(&stream, chunk.files_follow_from(line), sequence), stream),
            Message::Ended { stream, complete } => (self.ended(&stream, complete, sequence), stream),
            Message::State(state) => return self.state(state, sequence),
            Message::Unknown(kind) => {
                if self.unknown_types.len() < MAX_UNKNOWN_TYPES && self.unknown_types.insert(excerpt(&kind)) {
                    warn!("Skipping messages of the unknown type {:?}, the first on line {place}", excerpt(&kind));
                }
                return Ok(());
            }
            Message::Ignored => return Ok(()),
        };
        outcome.with_context(|| format!("Stream {stream}, line {place}"))
    }

    fn schema(
        &mut self,
        name: &StreamName,
        schema: &str,
        keys: Vec<String>,
        bookmark_properties: Vec<String>,
        sequence: i64,
    ) -> Result<()> {
        let id = match self.streams.find(name).filter(|id| self.streams[*id].has_schema(schema.as_bytes(), &keys)) {
            Some(id) => id,
            None => self.streams.declare_as_written(
                &mut self.tables,
                name.to_static(),
                schema.as_bytes(),
                keys,
                bookmark_properties,
            )?,
        };
        self.streams[id].note_schema(self.tables.states(), sequence);
        self.last_schema = Some(id);
        Ok(())
    }

    /// Encodes a record while its plan may grow.
    fn record(&mut self, chunk: &Chunk, line: &Line, record: &Record) -> Result<()> {
        let id = self.streams.declared(&record.stream, "RECORD", &*self.session)?;
        // Workers have no plan for a stream before its first record has come here.
        self.streams.begin(&mut self.tables, id, &*self.session, false)?;
        let version = record.version.or(self.streams[id].active_version());
        let table_id = self.admit_record(id, version, chunk.sequence(line))?;
        if record.has_too_many_values {
            let problem = ParseError::TooManyValues;
            let refusal = Severity::Reject.because("", format!("The line {problem}"), limits::FEWER_VALUES);
            return self.reject(id, chunk, line, record, &refusal);
        }
        self.missed.entry(id).or_insert_with(|| record.stream.to_static());
        let stream = &mut self.streams[id];
        let table = &mut self.tables[table_id];
        let revision = table.plan().revision(id);

        let intake = &stream.plan().intake;
        let stamps = self.workers.snapshots().stamps(chunk, line, record, version);
        let planner = table.plan_mut().grow(id);
        let instructions = &mut Instructions { program: &Program::default(), planner, intake };
        let mut output = Output::default();
        let encoded = self.encoder.encode(instructions, record.data, stamps, &mut output);
        let amendments = table.plan_mut().commit(id);
        // No snapshot could have served a record for which the plan grew.
        if table.plan().revision(id) == revision {
            stream.note_missed(line.span.len());
        }
        let mut refusal = match encoded {
            Ok(rows) => {
                table.note_growth(amendments, id)?;
                self.tables.reserve_subtables(table_id)?;
                return self.tables.add_records(table_id, &mut output, &rows);
            }
            Err(Stop::Refused(refusal)) => refusal,
            Err(Stop::Miss | Stop::Unread) => {
                bail!("The plan did not grow for this record. This is a bug; please report it")
            }
        };
        if let Some(reason) = refusal.reason_without_value.filter(|_| self.tables.may_be_protected(table_id)) {
            refusal.reason = reason.to_owned();
        }
        match refusal.severity {
            Severity::Reject => self.reject(id, chunk, line, record, &refusal),
            Severity::Fail => bail!("{refusal}"),
            Severity::FailBatch | Severity::NoRoom => {
                self.tables.abandon_batch(table_id);
                bail!("{refusal}. The batch was not loaded")
            }
        }
    }

    /// Counts a record and readies its batch. Returns its table.
    #[inline]
    fn admit_record(&mut self, id: usize, version: Option<i64>, sequence: i64) -> Result<usize> {
        self.last_schema = None;
        self.records += 1;
        let stream = &mut self.streams[id];
        stream.admit_record(&mut self.tables, version, sequence)?;
        Ok(stream.table())
    }

    fn reject(&mut self, id: usize, chunk: &Chunk, line: &Line, record: &Record, refusal: &Refusal) -> Result<()> {
        let stream = &mut self.streams[id];
        let table = self.tables[stream.table()].spec().table.clone();
        let rejection = Rejection {
            table: &table,
            stream: stream.name().to_string(),
            provenance: &stream.plan().provenance,
            line: chunk.place(line).to_string(),
            version: record.version.or(stream.active_version()),
            sequence: record.sequence.unwrap_or_else(|| chunk.sequence(line)),
            run_sequence: self.first_sequence.unwrap_or(chunk.first_sequence),
            extracted_at: record.extracted_at,
            refusal,
            follows_rows: self.tables[stream.table()].has_rows(),
            record: record.data,
        };
        if let Some(divert) = &self.options.divert_rejections {
            divert(&rejection);
            return Ok(());
        }
        self.tables.count_rejection(&rejection, stream.rejected())?;
        self.session.note_rejected(stream.name());
        let key = stream.key_of_rejected(record.data, &self.tables[stream.table()]);
        let added = self.tables.add_rejected(stream.table(), &rejection, &key);
        stream.note_rejected();
        added
    }

    fn activate(&mut self, name: &StreamName, version: i64, sequence: i64) -> Result<()> {
        let Self { streams, tables, session, .. } = self;
        // Some taps activate before the SCHEMA, or for an empty table send none.
        let id = match streams.find(name) {
            Some(id) => id,
            None => streams.declare(tables, Declaration { stream: name.to_static(), ..Declaration::default() })?,
        };
        streams.begin(tables, id, &**session, true)?;
        let stream = &streams[id];
        if stream.activity().records_since_schema() > 0 {
            stream.follow_continuations(&mut tables[stream.table()], streams.progress());
        }
        streams[id].activate(tables, version, sequence, &**session)
    }

    /// The records of its files follow as lines of their own.
    fn batch(&mut self, stream: &StreamName, files_follow: bool, sequence: i64) -> Result<()> {
        let id = self.streams.declared(stream, "BATCH", &*self.session)?;
        if !files_follow {
            bail!("The BATCH spells its \"type\" or \"manifest\" with escapes. The tap must write them plainly");
        }
        self.streams.begin(&mut self.tables, id, &*self.session, false)?;
        self.streams[id].note_start(&mut self.tables, sequence);
        Ok(())
    }

    fn ended(&mut self, name: &StreamName, complete: bool, sequence: i64) -> Result<()> {
        let Some(id) = self.streams.find(name) else { return Ok(()) };
        self.streams[id].report_end(&mut self.tables, complete, sequence, &*self.session)
    }

    fn state(&mut self, state: &str, sequence: i64) -> Result<()> {
        let acknowledged = self.session.acknowledge(state, self.records, &|name| self.streams.count(name));
        self.streams.note_unseen_parents(&*self.session);
        if let Some(id) = self.last_schema.take() {
            self.streams[id].note_state_after_schema(&mut self.tables, &*self.session, sequence);
        }
        self.tables.push_state(acknowledged)
    }
}
