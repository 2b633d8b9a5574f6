//! Whole lines of the input, or of a file that a BATCH names.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::input::{self, BadLine, Message, Protocol, StreamName};
use crate::rules::time::Moment;

pub struct Chunk {
    pub text: Lines,
    /// None for the input itself.
    pub file: Option<Arc<BatchFile>>,
    pub first_line: u64,
    pub first_sequence: i64,
    pub read_at: Moment,
    /// Whether the last line is a BATCH whose files come next.
    pub files_follow: bool,
}

/// Whole lines, each with its line feed.
pub struct Lines {
    bytes: Vec<u8>,
    /// The position of each line feed.
    ends: Vec<u32>,
}

impl Lines {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { ends: memchr::memchr_iter(b'\n', &bytes).map(|end| end as u32).collect(), bytes }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Blank lines count too.
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// Those that are not blank.
    pub fn iter(&self) -> impl Iterator<Item = Line> {
        let mut next = 0;
        self.ends.iter().map(|end| *end as usize).enumerate().filter_map(move |(index, end)| {
            let span = content(&self.bytes, std::mem::replace(&mut next, end + 1)..end);
            (!span.is_empty()).then_some(Line { index, span })
        })
    }

    /// The position after a line's line feed.
    pub fn end_of(&self, line: &Line) -> usize {
        self.ends[line.index] as usize + 1
    }
}

pub struct BatchFile {
    pub stream: StreamName<'static>,
    pub version: Option<i64>,
    pub url: String,
    pub named_on: u64,
}

impl BatchFile {
    /// Its stream, without a copy of the name.
    pub fn stream_name(&self) -> StreamName<'_> {
        StreamName { name: (&*self.stream.name).into(), namespace: None }
    }
}

#[derive(Clone)]
pub struct Line {
    /// Within its chunk.
    pub index: usize,
    pub span: Range<usize>,
}

/// A line's number, for messages.
pub struct Place<'a>(pub u64, pub Option<&'a BatchFile>);

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.1 {
            Some(file) => write!(f, "{} of {} (from the BATCH on input line {})", self.0, file.url, file.named_on),
            None => write!(f, "{}", self.0),
        }
    }
}

impl Chunk {
    /// Whether this line is the BATCH whose files come next.
    pub fn files_follow_from(&self, line: &Line) -> bool {
        self.files_follow && self.text.bytes[line.span.end..].trim_ascii().is_empty()
    }

    /// A line of the input is a message, and a line of a BATCH file is a bare record.
    pub fn message(&self, protocol: Protocol, line: &Line) -> Result<Message<'_>, BadLine> {
        let bytes = &self.text.bytes[line.span.clone()];
        let Some(file) = &self.file else { return protocol.read(bytes) };
        input::read_bare_record(bytes, file.stream_name(), file.version)
    }

    pub fn sequence(&self, line: &Line) -> i64 {
        self.first_sequence + line.index as i64
    }

    pub fn place(&self, line: &Line) -> Place<'_> {
        Place(self.first_line + line.index as u64, self.file.as_deref())
    }
}

/// Files that were joined with `cat` have a byte-order mark in the middle.
#[inline]
fn content(bytes: &[u8], line: Range<usize>) -> Range<usize> {
    let rest = bytes[line.clone()].strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes[line.clone()]);
    let start = line.end - rest.len();
    start..start + rest.trim_ascii_end().len()
}
