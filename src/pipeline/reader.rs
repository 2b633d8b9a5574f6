//! Cuts the input, and the files that BATCH messages name, into chunks of whole lines.

use std::io::{ErrorKind, Read};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use crossbeam_channel::{Receiver, Sender};
use memchr::memmem::Finder;

use super::STACK_BYTES;
use super::chunk::{BatchFile, Chunk, Lines, Place};
use super::options::{Input, OpenBatchFile, Options};
use super::worker::{Parsed, Workers};
use crate::bigquery::Clock;
use crate::input::mask::Masks;
use crate::input::{Message, Protocol};
use crate::rules::limits;
use crate::rules::time::Moment;

const CHUNK_BYTES: usize = 256 << 10;
/// So many chunks may be under way beyond one for each thread. More threads thus add little memory.
const CHUNKS_AHEAD: usize = 10;

static MANIFEST: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"\"manifest\""));

/// What the sequencer takes next, in input order.
pub enum Next {
    /// A chunk that a worker has or will have.
    Chunk(Receiver<Parsed>),
    /// Takes up room in the channel for a chunk that is larger than usual, so that the reader waits sooner.
    Spare,
    End(Result<()>),
}

/// Starts the reader, which waits whenever the channel is full, so that memory is bounded. Its thread is never joined,
/// since it may be waiting on a pipe that stays open.
pub fn spawn(input: Input, options: &Options, workers: Arc<Workers>) -> Result<Receiver<Next>> {
    let Input { lines, open_batch_file, clock, .. } = input;
    let (queue, receiver) = crossbeam_channel::bounded(options.threads + CHUNKS_AHEAD);
    let (masks, protocol) = (options.masks.clone(), options.protocol);
    let mut reader = Reader { workers, queue, open_batch_file, masks, protocol, clock, next_sequence: 0 };
    let read = move || {
        let outcome = reader.read(lines, None);
        let _ = reader.queue.send(Next::End(outcome));
    };
    let thread = std::thread::Builder::new().name("reader".to_owned()).stack_size(STACK_BYTES);
    thread.spawn(read).context("Cannot start a thread")?;
    Ok(receiver)
}

struct Reader {
    workers: Arc<Workers>,
    queue: Sender<Next>,
    open_batch_file: OpenBatchFile,
    masks: Option<Arc<Masks>>,
    protocol: Protocol,
    clock: Clock,
    next_sequence: i64,
}

impl Reader {
    fn read(&mut self, input: impl Read, file: Option<Arc<BatchFile>>) -> Result<()> {
        let mut input =
            encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let mut buffer = vec![0; CHUNK_BYTES];
        let mut open_line = Vec::new();
        let mut line = 1;
        loop {
            let place = Place(line, file.as_deref());
            let (count, failure) = fill(&mut input, &mut buffer, file.is_some());
            let fresh = &buffer[..count];
            if open_line.len() + memchr::memchr(b'\n', fresh).unwrap_or(count) > limits::LINE_BYTES {
                bail!("Line {place} is past the limit of 64 MiB a line. Leave its largest field out in the tap");
            }
            let (whole, rest) = fresh.split_at(memchr::memrchr(b'\n', fresh).map_or(0, |end| end + 1));
            if !whole.is_empty() {
                open_line.extend_from_slice(whole);
                self.send_lines(std::mem::take(&mut open_line), &mut line, &file)?;
            }
            open_line.extend_from_slice(rest);
            if let Some(failure) = failure {
                return Err(failure).with_context(|| format!("Cannot read line {}", Place(line, file.as_deref())));
            }
            if count == 0 {
                open_line.push(b'\n');
                return self.send_lines(open_line, &mut line, &file);
            }
        }
    }

    fn send_lines(&mut self, bytes: Vec<u8>, line: &mut u64, file: &Option<Arc<BatchFile>>) -> Result<()> {
        let lines = Lines::new(bytes);
        let may_have_batches = file.is_none() && self.protocol.has_batch_files();
        let mut sent = 0;
        for own in lines.iter().take_while(|_| may_have_batches) {
            let Some(Message::Batch { stream, version, manifest }) = as_batch(&lines.bytes()[own.span.clone()]) else {
                continue;
            };
            let end = lines.end_of(&own);
            self.send(Lines::new(lines.bytes()[sent..end].to_vec()), line, None, true)?;
            sent = end;
            if self.masks.as_ref().is_some_and(|masks| masks.of(&stream).is_excluded) {
                continue;
            }
            for url in manifest {
                let named_on = *line - 1;
                let records = (self.open_batch_file)(&url).with_context(|| format!("The BATCH on line {named_on}"))?;
                // A query string may hold a signature.
                let url = url.split('?').next().unwrap_or_default().to_owned();
                self.read(records, Some(Arc::new(BatchFile { stream: stream.to_static(), version, url, named_on })))?;
            }
        }
        let rest = if sent == 0 { lines } else { Lines::new(lines.bytes()[sent..].to_vec()) };
        self.send(rest, line, file.clone(), false)
    }

    fn send(&mut self, text: Lines, line: &mut u64, file: Option<Arc<BatchFile>>, files_follow: bool) -> Result<()> {
        let now = self.clock.now();
        let read_at = Moment::from_epoch_micros(now / 1000).context("The clock is out of range")?;
        let count = text.count();
        let first_sequence = now.max(self.next_sequence);
        let spare_places = text.bytes().len() / (2 * CHUNK_BYTES);
        let chunk = Chunk { text, file, first_line: *line, first_sequence, read_at, files_follow };
        self.next_sequence = first_sequence + count as i64;
        *line += count as u64;

        let stopped = || anyhow!("The run stopped before the input ended");
        self.queue.send(Next::Chunk(self.workers.encode(chunk))).map_err(|_| stopped())?;
        // A chunk with a long line takes as many places as its size would fill, so that memory stays bounded.
        (0..spare_places.min(self.queue.capacity().unwrap_or(0) + 1))
            .try_for_each(|_| self.queue.send(Next::Spare).map_err(|_| stopped()))
    }
}

/// Reads a line only if it may be a BATCH. Nearly all begin by saying that they are records.
fn as_batch(line: &[u8]) -> Option<Message<'_>> {
    let is_record = line.starts_with(br#"{"type":"RECORD""#) || line.starts_with(br#"{"type": "RECORD""#);
    let has_manifest = !is_record && MANIFEST.find(line).is_some();
    let names_batch = || line.windows(7).any(|word| word[0] == b'"' && word.eq_ignore_ascii_case(b"\"batch\""));
    (has_manifest && names_batch()).then(|| Protocol::Singer.read(line).ok())?
}

/// One read, which returns what the tap has sent so far. A file has no reason to wait, so fills the buffer.
fn fill(input: &mut impl Read, buffer: &mut [u8], whole: bool) -> (usize, Option<std::io::Error>) {
    let mut count = 0;
    loop {
        match input.read(&mut buffer[count..]) {
            Ok(more) if more > 0 && whole && count + more < buffer.len() => count += more,
            Ok(more) => return (count + more, None),
            Err(failure) if failure.kind() == ErrorKind::Interrupted => {}
            // Some runners hand over a pipe that does not block.
            Err(failure) if failure.kind() == ErrorKind::WouldBlock => std::thread::sleep(Duration::from_millis(1)),
            Err(failure) => return (count, Some(failure)),
        }
    }
}
