//! Some groups' records as the pipeline's input, with one page of them in memory at a time.

use std::collections::VecDeque;
use std::io::{self, Cursor, Read};
use std::sync::Arc;

use serde_json::json;
use tokio::runtime::Handle;

use super::plan::{Admission, Plan};
use super::store::{Records, Store, StoredRecord};
use super::writer::Restoration;
use crate::input::{self, CustomProtocol, Declaration, Message, Protocol, Record, Session, StreamName, StreamProgress};
use crate::json::{self, Kind};
use crate::rules::limits;
use crate::rules::time::Moment;
use crate::warehouse::destination::Evidence;

/// A page becomes lines bit by bit, so that it is not in memory twice.
const BYTES_AT_ONCE: usize = 1 << 20;
const UNREADABLE: &str = "Its `record` is not JSON that the loader can read";
const TOO_LONG: &str = "It is past the limit of 64 MiB a line";
const TOO_MANY_VALUES: &str = "It is past the limit of 8,000,000 JSON values a line";

pub struct Feed {
    parts: VecDeque<Part>,
    /// Reading blocks on this runtime, so another thread must drive it.
    runtime: Handle,
    restoration: Arc<Restoration>,
    /// What is left of the first part's latest page.
    page: VecDeque<StoredRecord>,
    lines: Cursor<Vec<u8>>,
}

struct Part {
    /// The line that goes before its records. None once it has, and for the first part, which the catalog declares.
    schema: Option<String>,
    records: Records,
    admission: Admission,
}

impl Feed {
    pub fn new(store: &Store, plans: &[Plan], runtime: Handle, restoration: Arc<Restoration>) -> Self {
        let part = |(position, plan): (usize, &Plan)| Part {
            schema: (position > 0).then(|| schema_line(&plan.declaration)),
            records: store.records_of(&plan.group),
            admission: plan.admission.clone(),
        };
        Self {
            parts: plans.iter().enumerate().map(part).collect(),
            runtime,
            restoration,
            page: VecDeque::new(),
            lines: Cursor::default(),
        }
    }

    /// The next lines, or None after the last group.
    fn next_lines(&mut self) -> anyhow::Result<Option<Vec<u8>>> {
        while let Some(part) = self.parts.front_mut() {
            if let Some(schema) = part.schema.take() {
                return Ok(Some(schema.into_bytes()));
            }
            if !self.page.is_empty() {
                return Ok(Some(self.take_lines()));
            }
            match self.runtime.block_on(part.records.next_page())? {
                Some(page) => self.page = page.into(),
                None => drop(self.parts.pop_front()),
            }
        }
        Ok(None)
    }

    fn take_lines(&mut self) -> Vec<u8> {
        let verdicts = &self.restoration.verdicts;
        let mut lines = Vec::new();
        while lines.len() < BYTES_AT_ONCE
            && let Some(stored) = self.page.pop_front()
        {
            verdicts.note_read(stored.sequence, stored.loaded_in_part);
            match line(&self.parts[0].admission, &stored) {
                Ok(line) => lines.extend_from_slice(line.as_bytes()),
                Err(why) => verdicts.keep(stored.sequence, why),
            }
        }
        lines
    }
}

fn line(admission: &Admission, stored: &StoredRecord) -> Result<String, &'static str> {
    let version = admission.judge(stored)?;
    let record = stored.record.as_deref().ok_or(UNREADABLE)?;
    // The record is checked first, because a person may have edited it in `_sdc_rejected`.
    json::check(record.as_bytes()).map_err(|_| UNREADABLE)?;
    let line = record_line(stored, version, record);
    if line.len() > limits::LINE_BYTES {
        return Err(TOO_LONG);
    }
    // The envelope adds a level of nesting.
    json::check(line.as_bytes()).map_err(|_| UNREADABLE)?;
    if json::Cursor::of(&line).has_too_many_values() { Err(TOO_MANY_VALUES) } else { Ok(line) }
}

impl Read for Feed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.lines.position() == self.lines.get_ref().len() as u64 {
            self.lines = Cursor::default();
            let Some(lines) = self.next_lines().map_err(io::Error::other)? else { return Ok(0) };
            self.lines = Cursor::new(lines);
        }
        self.lines.read(buffer)
    }
}

/// Unlike a tap's lines, these bring the sequence that each record had at first.
pub const PROTOCOL: Protocol = Protocol::Custom(&CustomProtocol { read, session: || Box::new(ReplaySession) });

/// An array, since a record may be close to the limit for a line. `record` is one JSON value.
fn record_line(stored: &StoredRecord, version: Option<i64>, record: &str) -> String {
    let StoredRecord { sequence, extracted_at, .. } = stored;
    // In JSON, a line break can only be white space.
    format!("[{sequence},{},{},{}]\n", json!(version), json!(extracted_at), record.replace('\n', " "))
}

/// Declares the replay's stream anew, for the records that follow.
fn schema_line(declaration: &Declaration) -> String {
    let Declaration { stream, schema, keys, .. } = declaration;
    let line = json!({"stream": stream.name, "namespace": stream.namespace, "schema": schema, "key_properties": keys});
    format!("{line}\n")
}

/// A replay has one stream, which answers to the empty name.
fn read(line: json::Cursor<'_>) -> Result<Message<'_>, String> {
    if line.kind() == Kind::Object {
        let mut message = input::singer::read("SCHEMA", line)?;
        if let Message::Schema { stream, .. } = &mut message {
            stream.namespace = line.get("namespace").and_then(json::Cursor::as_str);
        }
        return Ok(message);
    }
    let mut parts = line.elements();
    let mut integer = || parts.next().and_then(|part| part.raw().parse::<i64>().ok());
    let sequence = integer();
    let version = integer();
    let extracted_at = integer().and_then(Moment::from_epoch_micros);
    let data = parts.next().ok_or("has no record")?;
    Ok(Message::Record(Record {
        data: data.raw(),
        offset: data.position(),
        version,
        extracted_at,
        sequence,
        ..Record::default()
    }))
}

struct ReplaySession;

impl Session for ReplaySession {
    fn newest_state_suffices(&self) -> bool {
        true
    }

    fn has_whole_records(&self) -> bool {
        false
    }

    fn aliases(&self, catalog: &[Declaration]) -> Vec<(StreamName<'static>, StreamName<'static>)> {
        catalog.iter().map(|declaration| (StreamName::default(), declaration.stream.clone())).collect()
    }

    fn acknowledge<'a>(
        &mut self,
        written: &str,
        _: u64,
        _: &dyn Fn(&StreamName) -> Option<(&'a StreamName<'static>, u64)>,
    ) -> Vec<u8> {
        written.as_bytes().to_vec()
    }

    fn judge(&self, streams: &[StreamProgress], _: u64) -> Vec<Evidence> {
        vec![Evidence::Proved; streams.len()]
    }

    fn undeclared(&self, _: &str, _: &StreamName, _: &[&StreamName<'static>]) -> anyhow::Error {
        anyhow::anyhow!("A replay has no stream. This is a bug; please report it")
    }
}
