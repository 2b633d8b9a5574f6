//! Reads the usual line up to its record, so that the record can be masked or encoded in the same pass.

use super::chunk::{Chunk, Line};
use crate::input::{Envelope, Protocol, StreamName};
use crate::json::Cursor;
use crate::rules::time::Moment;

/// A longer line is for the parser, which has the limits on size.
const MAX_SCANNED_BYTES: usize = 256 << 10;

pub struct Scanner<'a> {
    chunk: &'a Chunk,
    protocol: Protocol,
    /// None if any line is not UTF-8.
    text: Option<&'a str>,
    last: Option<Opening<'a>>,
}

/// What a line has before its record. The next line mostly has the same.
pub struct Opening<'a> {
    pub stream: StreamName<'a>,
    rest: RestOfLine<'a>,
    /// With the record's brace. None if these bytes do not tell the stream.
    written: Option<&'a [u8]>,
    cursor: Cursor<'a>,
}

enum RestOfLine<'a> {
    Envelope(Envelope<'a>),
    /// With the version of the BATCH.
    OfFile(Option<i64>),
}

impl<'a> Scanner<'a> {
    pub fn new(chunk: &'a Chunk, protocol: Protocol) -> Self {
        Self { chunk, protocol, text: simdutf8::basic::from_utf8(chunk.text.bytes()).ok(), last: None }
    }

    /// Also returns a cursor at the record. None unless the line begins as the usual record does.
    #[inline(always)]
    pub fn open(&mut self, line: &Line) -> Option<(&Opening<'a>, Cursor<'a>)> {
        let text = self.text.filter(|_| line.span.len() <= MAX_SCANNED_BYTES)?;
        let bytes = &text.as_bytes()[line.span.clone()];
        let Some(written) = self.last.as_ref().and_then(|last| last.written).filter(|last| bytes.starts_with(last))
        else {
            self.last = self.read_opening(text, line);
            return self.last.as_ref().map(|opening| (opening, opening.cursor));
        };
        let last = self.last.as_ref()?;
        Some((last, last.cursor.moved_to(text, line.span.start + written.len() - 1, line.span.end)))
    }

    #[inline(never)]
    fn read_opening(&self, text: &'a str, line: &Line) -> Option<Opening<'a>> {
        let mut cursor = Cursor::new(text, line.span.clone());
        let (stream, rest, tells_stream) = match &self.chunk.file {
            Some(file) => (file.stream_name(), RestOfLine::OfFile(file.version), true),
            None => {
                let (stream, envelope) = Envelope::open(self.protocol, &mut cursor)?;
                let tells_stream = !envelope.has_read_ahead();
                (stream, RestOfLine::Envelope(envelope), tells_stream)
            }
        };
        let written =
            (tells_stream && cursor.peek() == b'{').then(|| cursor.text(line.span.start..cursor.position() + 1));
        Some(Opening { stream, rest, written, cursor })
    }
}

impl<'a> Opening<'a> {
    /// Follows the record. Gives its version and when it was extracted, or None if the line is no plain RECORD after all.
    #[inline(always)]
    pub fn close(&self, cursor: &mut Cursor<'a>) -> Option<(Option<i64>, Option<Moment>)> {
        let sent = match &self.rest {
            RestOfLine::Envelope(envelope) => envelope.clone().close(cursor)?,
            RestOfLine::OfFile(version) => (*version, None),
        };
        (cursor.is_done() && !cursor.has_passed_lone_surrogate()).then_some(sent)
    }
}
