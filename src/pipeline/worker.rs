//! Encodes the records of a chunk on the pool, against a snapshot of each plan.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use crossbeam_channel::Receiver;
use foldhash::HashMap;

use super::chunk::{Chunk, Line};
use super::masking;
use super::options::Options;
use super::scanner::Scanner;
use crate::input::mask::{LineMasker, Masks};
use crate::input::{Message, Protocol, Record, StreamName};
use crate::json::LONG_TEXT_BYTES;
use crate::plan::{CompiledPlan, Stop};
use crate::rows::encode::{Encoder, Instructions, Intake, Output, Stamps, Stored};
use crate::run_id::RunId;

/// Subtables and `explode` can multiply a chunk. Past this, the sequencer takes its records one by one.
const MAX_OUTPUT_BYTES: usize = 4 << 20;
/// This bounds the tables that are read ahead at one time.
const MAX_UPCOMING: usize = 10_000;

pub struct Parsed {
    pub chunk: Chunk,
    pub output: Output,
    /// Every line, with its rows if the worker could encode it. The sequencer does the others.
    pub lines: Vec<(Line, Option<EncodedLine>)>,
    /// The indexes of the lines that only the sequencer can mask, in order.
    pub held_back: Vec<usize>,
    /// How often snapshots had been published when it was encoded.
    publications: u64,
    /// The records that those snapshots had no place for.
    misses: usize,
}

/// A record that the snapshot had all the columns for.
pub struct EncodedLine {
    pub plan: PlanVersion,
    pub version: Option<i64>,
    pub rows: Stored,
}

/// What a snapshot was taken from. Work stays valid for as long as this stays the same.
#[derive(Clone, Copy, PartialEq)]
pub struct PlanVersion {
    pub stream: usize,
    /// Rises with a new SCHEMA or a new active version.
    pub stream_revision: u64,
    /// Rises when a value may belong in another column than before.
    pub column_generation: u64,
}

pub struct Snapshot {
    pub plan_version: PlanVersion,
    pub plan: CompiledPlan,
    pub intake: Intake,
    pub active_version: Option<i64>,
}

impl Snapshot {
    #[inline]
    fn instructions(&self) -> Instructions<'_> {
        Instructions { program: self.plan.program(), planner: self.plan.planner(), intake: &self.intake }
    }
}

type ByStream<'a> = HashMap<StreamName<'a>, Box<Snapshot>>;

/// Finds snapshots for the lines of one chunk, which are mostly of one stream.
struct Lookup<'a> {
    streams: &'a ByStream<'a>,
    last: Option<(&'a StreamName<'a>, &'a Snapshot)>,
}

impl<'a> Lookup<'a> {
    #[inline]
    fn get(&mut self, stream: &StreamName<'a>) -> Option<&'a Snapshot> {
        if self.last.is_none_or(|(last, _)| last != stream) {
            self.last = self.streams.get_key_value(stream).map(|(name, snapshot)| (name, &**snapshot));
        }
        self.last.map(|(_, snapshot)| snapshot)
    }
}

pub struct Snapshots {
    /// A worker locks it once for a whole chunk.
    streams: RwLock<ByStream<'static>>,
    publications: AtomicU64,
    seed: u64,
    /// Streams that the workers have seen further on in the input than the sequencer is.
    upcoming: Mutex<Vec<StreamName<'static>>>,
}

impl Snapshots {
    pub fn new(run: RunId) -> Self {
        Self {
            streams: RwLock::default(),
            publications: AtomicU64::new(0),
            seed: run.seed(),
            upcoming: Mutex::default(),
        }
    }

    fn note_upcoming(&self, stream: &StreamName) {
        let mut streams = lock(&self.upcoming);
        if streams.len() < MAX_UPCOMING && streams.last().is_none_or(|last| last != stream) {
            streams.push(stream.to_static());
        }
    }

    pub fn take_upcoming(&self) -> Vec<StreamName<'static>> {
        std::mem::take(&mut lock(&self.upcoming))
    }

    pub fn publish(&self, fresh: Vec<(StreamName<'static>, Box<Snapshot>)>) {
        if !fresh.is_empty() {
            self.streams.write().unwrap_or_else(PoisonError::into_inner).extend(fresh);
            self.publications.fetch_add(1, Ordering::Release);
        }
    }

    #[inline]
    pub fn stamps(&self, chunk: &Chunk, line: &Line, record: &Record, version: Option<i64>) -> Stamps {
        let own = self.stamps_of_line(chunk, line);
        Stamps {
            sequence: record.sequence.unwrap_or(own.sequence),
            extracted_at: record.extracted_at,
            version: version.unwrap_or(0),
            ..own
        }
    }

    #[inline]
    fn stamps_of_line(&self, chunk: &Chunk, line: &Line) -> Stamps {
        Stamps {
            sequence: chunk.sequence(line),
            read_at: chunk.read_at,
            extracted_at: None,
            version: 0,
            seed: self.seed,
        }
    }
}

/// Encodes chunks on the pool.
pub struct Workers {
    protocol: Protocol,
    masks: Option<Arc<Masks>>,
    snapshots: Arc<Snapshots>,
    /// Each chunk takes one, so there are never more than the pool and the sequencer have threads.
    idle: Mutex<Vec<Worker>>,
}

impl Workers {
    pub fn new(options: &Options) -> Self {
        let snapshots = Arc::new(Snapshots::new(options.run));
        Self { protocol: options.protocol, masks: options.masks.clone(), snapshots, idle: Mutex::default() }
    }

    pub fn snapshots(&self) -> &Snapshots {
        &self.snapshots
    }

    pub fn encode(self: &Arc<Self>, chunk: Chunk) -> Receiver<Parsed> {
        let (sender, parsed) = crossbeam_channel::bounded(1);
        let workers = self.clone();
        rayon::spawn_fifo(move || drop(sender.send(workers.with_worker(|worker| worker.encode(chunk)))));
        parsed
    }

    /// Workers run ahead, so a plan may have grown since they missed its records. The planner alone is several times
    /// slower than a program, so a chunk with many misses is encoded again.
    pub fn catch_up(&self, parsed: Parsed) -> Parsed {
        let has_news = parsed.publications != self.snapshots.publications.load(Ordering::Acquire);
        if !has_news || parsed.misses * 4 <= parsed.lines.len() {
            return parsed;
        }
        self.with_worker(|worker| worker.encode_masked(parsed.chunk, parsed.held_back))
    }

    fn with_worker(&self, work: impl FnOnce(&mut Worker) -> Parsed) -> Parsed {
        let mut worker = lock(&self.idle).pop().unwrap_or_else(|| Worker {
            protocol: self.protocol,
            masker: self.masks.clone().map(LineMasker::new),
            snapshots: self.snapshots.clone(),
            encoder: Encoder::default(),
        });
        let parsed = work(&mut worker);
        lock(&self.idle).push(worker);
        parsed
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Worker {
    protocol: Protocol,
    masker: Option<LineMasker>,
    snapshots: Arc<Snapshots>,
    encoder: Encoder,
}

impl Worker {
    fn encode(&mut self, mut chunk: Chunk) -> Parsed {
        let held_back =
            self.masker.as_mut().map(|masker| masking::mask(&mut chunk, self.protocol, masker)).unwrap_or_default();
        self.encode_masked(chunk, held_back)
    }

    fn encode_masked(&mut self, chunk: Chunk, held_back: Vec<usize>) -> Parsed {
        let mut output = Output::with_capacity((chunk.text.bytes().len() * 3 / 2).min(MAX_OUTPUT_BYTES));
        let snapshots = self.snapshots.clone();
        let publications = snapshots.publications.load(Ordering::Acquire);
        let streams = snapshots.streams.read().unwrap_or_else(PoisonError::into_inner);
        let mut scanner = Scanner::new(&chunk, self.protocol);
        let mut streams = Lookup { streams: &streams, last: None };
        let mut misses = 0;
        let mut encode = |line: &Line| {
            if output.size() > MAX_OUTPUT_BYTES || held_back.binary_search(&line.index).is_ok() {
                return None;
            }
            match self.encode_usual_line(&mut streams, &chunk, &mut scanner, line, &mut output) {
                Ok(encoded) => Some(encoded),
                Err(Stop::Miss) => {
                    misses += 1;
                    None
                }
                Err(Stop::Unread | Stop::Refused(_)) => self.encode_line(&mut streams, &chunk, line, &mut output),
            }
        };
        let mut lines = Vec::with_capacity(chunk.text.count());
        lines.extend(chunk.text.iter().map(|line| (line.clone(), encode(&line))));
        Parsed { chunk, output, lines, held_back, publications, misses }
    }

    /// Encodes a record while its line is being read.
    #[inline]
    fn encode_usual_line<'a>(
        &mut self,
        streams: &mut Lookup<'a>,
        chunk: &Chunk,
        scanner: &mut Scanner<'a>,
        line: &Line,
        output: &mut Output,
    ) -> Result<EncodedLine, Stop> {
        let (opening, record) = scanner.open(line).ok_or(Stop::Unread)?;
        let snapshot = streams.get(&opening.stream).ok_or(Stop::Miss)?;
        let stamps = self.snapshots.stamps_of_line(chunk, line);
        let mut version = None;
        let finish = &mut |mut cursor| {
            let (sent_version, extracted_at) = opening.close(&mut cursor)?;
            version = sent_version.or(snapshot.active_version);
            Some(Stamps { extracted_at, version: version.unwrap_or(0), ..stamps })
        };
        let rows = self.encoder.encode_in_line(&mut snapshot.instructions(), record, stamps, finish, output)?;
        Ok(EncodedLine { plan: snapshot.plan_version, version, rows })
    }

    #[inline]
    fn encode_line<'a>(
        &mut self,
        streams: &mut Lookup<'a>,
        chunk: &'a Chunk,
        line: &Line,
        output: &mut Output,
    ) -> Option<EncodedLine> {
        // Long lines are left to the sequencer, so that one thread at a time has the memory that they take.
        if line.span.len() > LONG_TEXT_BYTES {
            return None;
        }
        let record = match chunk.message(self.protocol, line).ok()? {
            Message::Record(record) => record,
            Message::Schema { stream, .. } | Message::Activate { stream, .. } if streams.get(&stream).is_none() => {
                self.snapshots.note_upcoming(&stream);
                return None;
            }
            _ => return None,
        };
        let snapshot = streams.get(&record.stream)?;
        let version = record.version.or(snapshot.active_version);
        let stamps = self.snapshots.stamps(chunk, line, &record, version);
        let rows = self.encoder.encode(&mut snapshot.instructions(), record.data, stamps, output).ok()?;
        Some(EncodedLine { plan: snapshot.plan_version, version, rows })
    }
}
