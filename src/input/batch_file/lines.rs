//! A file of columns as JSON lines, a few megabytes at a time.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};
use arrow_array::RecordBatch;
use bytes::Bytes;
use parquet::file::reader::{ChunkReader, Length};
use rayon::prelude::*;

use super::values::{self, Meaning, ValueWriter};
use super::{TOO_LARGE, damaged, guarded};
use crate::rules::limits::LINE_BYTES;

/// What each thread should write in one step. It stops at twice this, however many rows it was given.
const BYTES_AT_ONCE: usize = 512 << 10;
/// The lines of a step get longer than this only through a record that is past its limit.
pub const MAX_STEP_BYTES: usize = 2 * BYTES_AT_ONCE + LINE_BYTES;
const FIRST_ROWS_AT_ONCE: usize = 64;
/// Columns differ in size, so a thread that got small ones takes more.
const COLUMN_GROUPS_PER_THREAD: usize = 4;

/// Runs the tasks on the pool of threads, and returns their results in order.
pub fn in_parallel<T: Send, R: Send>(tasks: Vec<T>, work: impl Fn(T) -> Result<R> + Sync) -> Vec<Result<R>> {
    tasks.into_par_iter().map(|task| guarded(|| work(task))).collect()
}

/// Columns can be decoded apart, even in a file that has all its rows in one block.
pub fn column_groups(columns: usize) -> Vec<Range<usize>> {
    let size = columns.div_ceil(rayon::current_num_threads() * COLUMN_GROUPS_PER_THREAD).max(1);
    (0..columns).step_by(size).map(|first| first..columns.min(first + size)).collect()
}

/// A file of columns.
pub trait Columnar {
    /// The next rows, as groups of columns that lie side by side. None at the end.
    fn next_rows(&mut self) -> Result<Option<Vec<RecordBatch>>>;

    /// What each leaf column means, in order, if its Arrow type does not say.
    fn meanings(&self) -> &[Meaning] {
        &[]
    }
}

pub struct Lines<F> {
    file: F,
    /// Holds the rows that are decoded.
    record: Option<ValueWriter>,
    unwritten: Range<usize>,
    rows_at_once: usize,
    written: VecDeque<Result<io::Cursor<Vec<u8>>>>,
}

impl<F: Columnar> Lines<F> {
    pub fn new(file: F) -> Self {
        Self { file, record: None, unwritten: 0..0, rows_at_once: FIRST_ROWS_AT_ONCE, written: VecDeque::new() }
    }

    /// Returns false at the end of the file.
    fn decode_more(&mut self) -> Result<bool> {
        // Freed first, so that two blocks are never held at once.
        self.record = None;
        let Some(groups) = self.file.next_rows()? else { return Ok(false) };
        let rows = groups.first().map_or(0, RecordBatch::num_rows);
        ensure!(groups.iter().all(|group| group.num_rows() == rows), damaged("its columns disagree"));
        self.record = Some(values::record(&groups, self.file.meanings())?);
        self.unwritten = 0..rows;
        Ok(true)
    }

    fn write_more(&mut self) {
        let Some(record) = &self.record else { return };
        let threads = rayon::current_num_threads();
        let end = self.unwritten.end;
        let size = self.rows_at_once.min(self.unwritten.len().div_ceil(threads)).max(1);
        let firsts = self.unwritten.clone().step_by(size).take(threads);
        let shares: Vec<_> = firsts.map(|first| first..end.min(first + size)).collect();
        let results = in_parallel(shares.clone(), |share| write_rows(record, share));
        for (share, result) in shares.into_iter().zip(results) {
            let (lines, rows) = match result {
                Ok(written) => written,
                Err(failure) => return self.written.push_back(Err(failure)),
            };
            self.unwritten.start += rows;
            self.rows_at_once = (BYTES_AT_ONCE * rows / lines.len()).max(1);
            self.written.push_back(Ok(io::Cursor::new(lines)));
            if rows < share.len() {
                // The later shares would leave a gap, so they are written again.
                return;
            }
        }
    }
}

/// The lines, and how many rows they are: at least one.
fn write_rows(record: &ValueWriter, rows: Range<usize>) -> Result<(Vec<u8>, usize)> {
    let mut lines = Vec::with_capacity(BYTES_AT_ONCE * 5 / 4);
    let mut count = 0;
    for row in rows {
        let start = lines.len();
        record(row, &mut lines)?;
        ensure!(lines.len() - start <= LINE_BYTES, TOO_LARGE);
        lines.push(b'\n');
        count += 1;
        if lines.len() >= 2 * BYTES_AT_ONCE {
            break;
        }
    }
    Ok((lines, count))
}

impl<F: Columnar> Read for Lines<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(lines) = self.written.pop_front() {
                let mut lines = lines.map_err(io::Error::other)?;
                let count = lines.read(buffer)?;
                if lines.position() < lines.get_ref().len() as u64 {
                    self.written.push_front(Ok(lines));
                }
                return Ok(count);
            }
            if !self.unwritten.is_empty() {
                self.write_more();
            } else if !guarded(|| self.decode_more()).map_err(io::Error::other)? {
                return Ok(0);
            }
        }
    }
}

/// A file that several threads read, each at its own position.
#[derive(Clone)]
pub struct SharedFile {
    file: Arc<Mutex<File>>,
    size: u64,
}

pub struct Cursor {
    file: SharedFile,
    position: u64,
}

impl SharedFile {
    pub fn new(file: File) -> io::Result<Self> {
        Ok(Self { size: file.metadata()?.len(), file: Arc::new(Mutex::new(file)) })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// A damaged length is refused before any memory is taken for it.
    pub fn read(&self, start: u64, length: usize) -> io::Result<Vec<u8>> {
        if start.saturating_add(length as u64) > self.size {
            return Err(io::Error::other("a part of it lies past its end"));
        }
        let mut bytes = vec![0; length];
        self.at(start).read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn at(&self, position: u64) -> Cursor {
        Cursor { file: self.clone(), position }
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.position))?;
        let count = file.read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<Cursor>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::new(self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.read(start, length)?.into())
    }
}
