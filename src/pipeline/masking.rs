//! The first thing that happens to a line, if the settings hide anything.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::chunk::{Chunk, Line, Lines};
use super::scanner::Scanner;
use crate::input::mask::{LineMasker, Masks, Stop};
use crate::input::{Message, Protocol, StreamName};
use crate::json::{Cursor, ParseError};
use crate::rules::limits::FEWER_VALUES;

/// Rewrites each record in its place. Returns the indexes of the lines that are still plain, in order. Nothing but
/// [`mask_held_back`] may read those.
///
/// A line that is no message stays, since the sequencer stops at it or skips it, and quotes nothing of it.
pub fn mask(chunk: &mut Chunk, protocol: Protocol, masker: &mut LineMasker) -> Vec<usize> {
    masker.refresh();
    // Hashes are longer than most values.
    let mut masked = Vec::with_capacity(chunk.text.bytes().len() + chunk.text.bytes().len() / 4);
    let mut copied = 0;
    let mut held_back = Vec::new();
    let mut scanner = Scanner::new(chunk, protocol);
    for line in chunk.text.iter() {
        masked.extend_from_slice(&chunk.text.bytes()[copied..line.span.start]);
        copied = line.span.end;
        let start = masked.len();
        if mask_usual_line(&mut scanner, &line, masker, &mut masked).is_some() {
            continue;
        }
        masked.truncate(start);
        if mask_any_line(chunk, protocol, &line, masker, &mut masked).is_err() {
            masked.truncate(start);
            copied = line.span.start;
            held_back.push(line.index);
        }
    }
    masked.extend_from_slice(&chunk.text.bytes()[copied..]);
    chunk.text = Lines::new(masked);
    held_back
}

/// Masks a line that a worker could not, after learning its new fields. Returns it as a chunk of its own.
/// `check_declared` fails for a stream that has had no schema.
pub fn mask_held_back(
    (chunk, line): (&Chunk, &Line),
    protocol: Protocol,
    (masks, masker): &mut (Arc<Masks>, LineMasker),
    check_declared: impl Fn(&StreamName) -> Result<()>,
) -> Result<Chunk> {
    let mut bytes = Vec::new();
    loop {
        masker.refresh();
        bytes.clear();
        let Err((stream, stop)) = mask_any_line(chunk, protocol, line, masker, &mut bytes) else { break };
        let learnt = check_declared(&stream).and_then(|()| learn(masks, &stream, stop));
        learnt.with_context(|| format!("Stream {stream}, line {}", chunk.place(line)))?;
    }
    bytes.push(b'\n');
    Ok(Chunk {
        text: Lines::new(bytes),
        file: chunk.file.clone(),
        first_line: chunk.place(line).0,
        first_sequence: chunk.sequence(line),
        read_at: chunk.read_at,
        files_follow: false,
    })
}

/// Succeeds if another attempt will get further.
fn learn(masks: &Masks, stream: &StreamName, stop: Stop) -> Result<()> {
    match stop {
        Stop::NewFields(fields) => masks.learn(stream, &fields),
        Stop::TooLong => {
            bail!("With its hashes, the record is past the limit of 64 MiB. Use `mask: drop` for its largest array")
        }
        Stop::TooManyValues => {
            let problem = ParseError::TooManyValues;
            bail!("The record {problem}, so it can be neither masked nor kept as it is. {FEWER_VALUES}")
        }
        Stop::NotReady | Stop::NotJson => bail!("It could not be masked. This is a bug; please report it"),
    }
}

/// Masks the record while its line is being read.
#[inline]
fn mask_usual_line(scanner: &mut Scanner, line: &Line, masker: &mut LineMasker, out: &mut Vec<u8>) -> Option<()> {
    let (opening, mut cursor) = scanner.open(line)?;
    out.extend_from_slice(cursor.text(line.span.start..cursor.position()));
    masker.write(&opening.stream, &mut cursor, out).ok()?;
    out.extend_from_slice(cursor.text(cursor.position()..line.span.end));
    opening.close(&mut cursor).map(drop)
}

fn mask_any_line<'a>(
    chunk: &'a Chunk,
    protocol: Protocol,
    line: &Line,
    masker: &mut LineMasker,
    out: &mut Vec<u8>,
) -> Result<(), (StreamName<'a>, Stop)> {
    let bytes = &chunk.text.bytes()[line.span.clone()];
    let Ok(Message::Record(record)) = chunk.message(protocol, line) else {
        out.extend_from_slice(bytes);
        return Ok(());
    };
    if record.has_too_many_values && masker.has_masks(&record.stream) {
        return Err((record.stream, Stop::TooManyValues));
    }
    out.extend_from_slice(&bytes[..record.offset]);
    let written = masker.write(&record.stream, &mut Cursor::of(record.data), out);
    written.map_err(|stop| (record.stream, stop))?;
    out.extend_from_slice(&bytes[record.offset + record.data.len()..]);
    Ok(())
}
