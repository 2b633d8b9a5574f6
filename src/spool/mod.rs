//! Batches wait on disk, compressed, so that memory grows neither with the input nor behind a slow BigQuery.
//!
//! A [`Spool`] gathers one table's rows into blocks, and becomes [`Spooled`] when its batch is sent. Each block stands
//! alone, so any thread may pack one, and the [`LoadFile`] of a job is only the blocks with some framing between them.

mod block;
mod disk;
mod spooled;

pub use block::Encoding;
pub use spooled::{LoadFile, Spooled};

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use crossbeam_channel::Receiver;

use crate::rows::wire::{self, avro};
use block::Block;
use disk::{Disk, PagedFile};

const BLOCK_BYTES: usize = 512 << 10;
/// A buffer has this much room for the record that fills its block.
const SPARE_BYTES: usize = 16 << 10;
/// A smaller buffer of rows is copied, which costs less than keeping it.
const LEAST_KEPT_BYTES: usize = 16 << 10;
/// The limit on the uncompressed rows of all spools together.
const MAX_BUFFERED_BYTES: usize = 24 << 20;
/// So many blocks may be queued beyond one for each thread. Past that the caller packs for itself, which slows it to the
/// pace of the pool.
const BLOCKS_AHEAD: usize = 4;
/// The queue is counted in blocks, so rows that are larger than this never join it.
const MAX_QUEUED_BYTES: usize = 3 * BLOCK_BYTES;
/// Rows may wait uncompressed only while the temporary file holds less than this.
const ROOM_FOR_UNPACKED: u64 = 256 << 20;
/// Columns count as settled once their batch has grown so many times over without a change.
const GROWTH_TO_SETTLE: usize = 4;

/// What the spools of a run share: one temporary file, a budget of memory and the queue of the thread pool.
/// The default has no queue, so its spools pack on the calling thread.
#[derive(Default)]
pub struct Spooler {
    disk: Arc<Disk>,
    buffered_bytes: AtomicUsize,
    queued: AtomicUsize,
    max_queued: usize,
}

impl Spooler {
    pub fn new(threads: usize) -> Self {
        Self { max_queued: threads + BLOCKS_AHEAD, ..Self::default() }
    }

    /// Whether the owners of the spools should [`Spool::flush`] them.
    pub fn is_over_budget(&self) -> bool {
        self.buffered_bytes.load(Ordering::Relaxed) > MAX_BUFFERED_BYTES
    }
}

/// The rows of one table in an open batch. They are the encoder's entries, or NDJSON if they come with no [`Encoding`].
pub struct Spool {
    spooler: Arc<Spooler>,
    file: Arc<PagedFile>,
    /// The rows are in `blocks`, then in `packing`, then in `pieces`, then in `buffer`.
    blocks: Vec<Block>,
    packing: VecDeque<Receiver<io::Result<Block>>>,
    pieces: Vec<Bytes>,
    piece_bytes: usize,
    buffer: Vec<u8>,
    count: u64,
    /// A job takes one format, so after one block of NDJSON, Avro would be made in vain.
    has_ndjson: bool,
    last_schema: Option<Arc<avro::Schema>>,
    /// How many blocks it had when that schema last changed.
    blocks_at_change: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Mark {
    blocks: usize,
    count: u64,
}

impl Spool {
    pub fn new(spooler: &Arc<Spooler>) -> Self {
        Self {
            spooler: spooler.clone(),
            file: Arc::new(PagedFile::new(spooler.disk.clone())),
            blocks: Vec::new(),
            packing: VecDeque::new(),
            pieces: Vec::new(),
            piece_bytes: 0,
            buffer: Vec::new(),
            count: 0,
            has_ndjson: false,
            last_schema: None,
            blocks_at_change: 0,
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Adds one row of NDJSON, or several that count as one.
    pub fn append_text(&mut self, row: &[u8]) -> io::Result<()> {
        self.count += 1;
        self.add(row, None, || None)
    }

    /// Adds `count` rows of entries. A large buffer is kept rather than copied. Blocks end at the same rows however the
    /// rows arrive. `encoding` is called for each block that they fill.
    #[inline]
    pub fn append(
        &mut self,
        rows: Cow<[u8]>,
        count: u64,
        mut encoding: impl FnMut() -> Option<Encoding>,
    ) -> io::Result<()> {
        self.count += count;
        let (owner, borrowed) = match rows {
            Cow::Owned(mut rows) if rows.len() >= LEAST_KEPT_BYTES => {
                rows.shrink_to_fit();
                (Some(Bytes::from(rows)), Cow::default())
            }
            rows => (None, rows),
        };
        let mut rest = owner.as_deref().unwrap_or(&borrowed);
        while !rest.is_empty() {
            let (now, later) = rest.split_at(wire::end_of_row(rest, BLOCK_BYTES - self.unpacked_bytes()));
            // A small remainder is copied, or it would pin far more memory than the budget counts.
            let owner = owner.as_ref().filter(|owner| !later.is_empty() || 2 * now.len() >= owner.len());
            self.add(now, owner, &mut encoding)?;
            rest = later;
        }
        Ok(())
    }

    /// `owner` is the buffer that the rows are a part of, if they need not be copied.
    #[inline]
    fn add(
        &mut self,
        rows: &[u8],
        owner: Option<&Bytes>,
        encoding: impl FnOnce() -> Option<Encoding>,
    ) -> io::Result<()> {
        if rows.len() > MAX_QUEUED_BYTES {
            // A huge row is packed at once, so that it is never copied and no two are in memory together.
            let encoding = encoding();
            self.flush(|| encoding.clone())?;
            return self.pack_here(&[rows], encoding.as_ref());
        }
        if let Some(owner) = owner {
            self.close_buffer();
            self.pieces.push(owner.slice_ref(rows));
            self.piece_bytes += rows.len();
            self.spooler.buffered_bytes.fetch_add(rows.len(), Ordering::Relaxed);
        } else {
            if self.buffer.capacity() - self.buffer.len() < rows.len() {
                self.grow(rows.len());
            }
            self.buffer.extend_from_slice(rows);
        }
        if self.unpacked_bytes() >= BLOCK_BYTES { self.flush(encoding) } else { Ok(()) }
    }

    #[inline]
    fn unpacked_bytes(&self) -> usize {
        self.piece_bytes + self.buffer.len()
    }

    /// A table that has filled one block is likely to fill the next. Until then, its buffer doubles.
    #[cold]
    fn grow(&mut self, more: usize) {
        let old = self.buffer.capacity();
        let full = BLOCK_BYTES + SPARE_BYTES - self.piece_bytes;
        let is_busy = self.blocks.last().is_some_and(|last| last.plain_size() > BLOCK_BYTES / 8);
        let wanted = if is_busy { full } else { full.min(2 * old) };
        self.buffer.reserve_exact(more.max(wanted.saturating_sub(self.buffer.len())));
        self.spooler.buffered_bytes.fetch_add(self.buffer.capacity() - old, Ordering::Relaxed);
    }

    /// Makes the buffer the last of the pieces.
    fn close_buffer(&mut self) {
        let mut buffer = std::mem::take(&mut self.buffer);
        self.spooler.buffered_bytes.fetch_sub(buffer.capacity() - buffer.len(), Ordering::Relaxed);
        if !buffer.is_empty() {
            buffer.shrink_to_fit();
            self.piece_bytes += buffer.len();
            self.pieces.push(buffer.into());
        }
    }

    fn take_unpacked(&mut self) -> Vec<Bytes> {
        self.close_buffer();
        self.spooler.buffered_bytes.fetch_sub(std::mem::take(&mut self.piece_bytes), Ordering::Relaxed);
        std::mem::take(&mut self.pieces)
    }

    /// Makes a block of the buffered rows, however few. Also reports an earlier block that could not be written.
    pub fn flush(&mut self, encoding: impl FnOnce() -> Option<Encoding>) -> io::Result<()> {
        while self.packing.front().is_some_and(|block| !block.is_empty()) {
            self.wait_for_block()?;
        }
        let rows = self.take_unpacked();
        if rows.is_empty() {
            return Ok(());
        }
        let encoding = encoding();
        let may_be_avro = !self.has_ndjson;
        let is_early = may_be_avro && self.expects_change(encoding.as_ref());
        let waits = is_early && self.file.disk_in_use() < ROOM_FOR_UNPACKED;
        let file = self.file.clone();
        self.queue(move || match waits {
            true => Block::unpacked(&rows, &file),
            false => Block::pack(&rows, encoding.as_ref(), may_be_avro, &file),
        });
        Ok(())
    }

    /// Ends the current block without packing it, for rows that are yet to be amended. Returns the number of blocks.
    pub fn set_aside(&mut self) -> usize {
        let rows = self.take_unpacked();
        if !rows.is_empty() {
            self.add_block(Block::unpacked(&rows, &self.file));
        }
        self.block_count()
    }

    /// Returns a place to [`Self::rewind`] to. The spool must have been [flushed](Self::flush) since its last row.
    pub fn mark(&self) -> Mark {
        Mark { blocks: self.block_count(), count: self.count }
    }

    /// Drops the rows that came after a mark.
    pub fn rewind(&mut self, mark: Mark) {
        self.take_unpacked();
        self.blocks.truncate(mark.blocks);
        self.packing.truncate(mark.blocks - self.blocks.len());
        self.count = mark.count;
    }

    /// Waits for the blocks that the pool has. `encoding` must know the columns of all rows.
    pub fn finish(mut self, encoding: Option<Encoding>) -> io::Result<Spooled> {
        let rows = self.take_unpacked();
        if !rows.is_empty() {
            self.pack_here(&rows, encoding.as_ref())?;
        }
        while !self.packing.is_empty() {
            self.wait_for_block()?;
        }
        Spooled::new(std::mem::take(&mut self.blocks), encoding)
    }

    /// Columns that have just changed tend to change again, and each time all packing so far was in vain.
    fn expects_change(&mut self, encoding: Option<&Encoding>) -> bool {
        let Some(schema) = encoding.and_then(|encoding| encoding.avro.as_ref()) else { return false };
        let blocks = self.block_count();
        if self.last_schema.replace(schema.clone()).is_some_and(|last| last != *schema) {
            self.blocks_at_change = blocks;
        }
        blocks < GROWTH_TO_SETTLE * self.blocks_at_change
    }

    fn block_count(&self) -> usize {
        self.blocks.len() + self.packing.len()
    }

    fn queue(&mut self, pack: impl FnOnce() -> io::Result<Block> + Send + 'static) {
        if self.spooler.queued.load(Ordering::Relaxed) >= self.spooler.max_queued {
            return self.add_block(pack());
        }
        let (sender, block) = crossbeam_channel::bounded(1);
        let spooler = self.spooler.clone();
        spooler.queued.fetch_add(1, Ordering::Relaxed);
        rayon::spawn_fifo(move || {
            drop(sender.send(pack()));
            spooler.queued.fetch_sub(1, Ordering::Relaxed);
        });
        self.packing.push_back(block);
    }

    fn pack_here(&mut self, rows: &[impl AsRef<[u8]>], encoding: Option<&Encoding>) -> io::Result<()> {
        let block = Block::pack(rows, encoding, !self.has_ndjson, &self.file)?;
        self.add_block(Ok(block));
        Ok(())
    }

    /// Puts a block that was made on this thread behind those that the pool has.
    fn add_block(&mut self, block: io::Result<Block>) {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        drop(sender.send(block));
        self.packing.push_back(receiver);
    }

    fn wait_for_block(&mut self) -> io::Result<()> {
        let Some(next) = self.packing.front() else { return Ok(()) };
        // A block that failed stays in the queue, so that the spool can never be finished without it.
        let block = next.recv().map_err(|_| io::Error::other("a block of rows was never compressed"))??;
        self.packing.pop_front();
        self.has_ndjson |= block.is_ndjson();
        self.blocks.push(block);
        Ok(())
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.take_unpacked();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rows::wire::{ColumnKey, FormatChoice, RowColumn, RowSchema, RowWriter, WireFormat};
    use crate::rules::cell::Cell;
    use crate::rules::table::Field;

    fn texts(rows: &Spooled) -> Vec<String> {
        rows.rows().map(|row| String::from_utf8(row.unwrap().to_vec()).unwrap()).collect()
    }

    /// For a table with one column.
    fn encoding(name: &str, kind: &str, format: WireFormat) -> Option<Encoding> {
        let columns = Arc::new(RowSchema([RowColumn::new(name, true, RowSchema::default())].into()));
        let field: Field = serde_json::from_value(serde_json::json!({"name": name, "type": kind})).unwrap();
        let avro = avro::Schema::new(&columns, &[field]).map(Arc::new);
        Some(Encoding { columns, avro, choice: Arc::new(FormatChoice::new(format)) })
    }

    fn entries(numbers: std::ops::Range<i64>) -> Vec<u8> {
        let mut writer = RowWriter::default();
        for number in numbers {
            let row = writer.begin_record();
            writer.column(&ColumnKey::new("a", 0));
            writer.cell(&Cell::Integer(number));
            writer.end(row);
        }
        writer.into_bytes()
    }

    fn add_block(spool: &mut Spool, encoding: Option<Encoding>) {
        spool.append(entries(1..2).into(), 1, || None).unwrap();
        spool.flush(|| encoding).unwrap();
    }

    #[test]
    fn blocks_keep_their_order_whichever_thread_packs_them() {
        let mut spool = Spool::new(&Arc::new(Spooler::new(1)));
        let rows: Vec<String> = (0..40).map(|number| format!("{}\n", number.to_string().repeat(4000))).collect();
        for row in &rows {
            spool.append_text(row.as_bytes()).unwrap();
            spool.flush(|| None).unwrap();
        }
        assert!(texts(&spool.finish(None).unwrap()) == rows);
    }

    #[test]
    fn blocks_are_the_same_whether_rows_are_copied_or_kept_and_however_many_come_at_once() {
        let encoding = encoding("a", "INTEGER", WireFormat::Auto);
        let spooled = |seed| {
            let mut rng = fastrand::Rng::with_seed(seed);
            let spooler = Arc::<Spooler>::default();
            let mut spool = Spool::new(&spooler);
            while let first @ ..50_000 = spool.count() as i64 {
                let end = 50_000.min(first + [1, 100, 5_000, 30_000][rng.usize(..4)]);
                let rows = entries(first..end);
                let rows = if rng.bool() { Cow::Borrowed(&rows[..]) } else { Cow::Owned(rows.clone()) };
                spool.append(rows, (end - first) as u64, || encoding.clone()).unwrap();
            }
            spool.flush(|| encoding.clone()).unwrap();
            spool.flush(|| None).unwrap();
            assert_eq!(spooler.buffered_bytes.load(Ordering::Relaxed), 0);
            let sizes: Vec<usize> = spool.blocks.iter().map(Block::plain_size).collect();
            (sizes, texts(&spool.finish(encoding.clone()).unwrap()))
        };
        let expected = spooled(0);
        assert!(
            expected.0.len() == 3 && expected.1.iter().enumerate().all(|(n, row)| *row == format!("{{\"a\":{n}}}\n"))
        );
        assert!((1..5).all(|seed| spooled(seed) == expected));
    }

    #[test]
    fn rows_wait_unpacked_after_a_change_only_while_the_disk_has_room() {
        let is_packed_after_a_change = |spooler: &Arc<Spooler>| {
            let mut spool = Spool::new(spooler);
            add_block(&mut spool, encoding("a", "INTEGER", WireFormat::Auto));
            add_block(&mut spool, encoding("a", "FLOAT", WireFormat::Auto));
            spool.flush(|| None).unwrap();
            spool.blocks[1].avro_schema().is_some()
        };
        let spooler = Arc::<Spooler>::default();
        assert!(!is_packed_after_a_change(&spooler));

        // Each file takes a whole page.
        let mut others = vec![PagedFile::new(spooler.disk.clone())];
        while others[0].disk_in_use() < ROOM_FOR_UNPACKED {
            let other = others[0].sibling();
            other.append(&[b"x"]).unwrap();
            others.push(other);
        }
        assert!(is_packed_after_a_change(&spooler));
    }

    #[test]
    fn rows_are_packed_at_once_again_when_their_columns_have_settled() {
        let mut spool = Spool::new(&Arc::default());
        for kind in ["INTEGER"; 2].into_iter().chain(["FLOAT"; 8]) {
            add_block(&mut spool, encoding("a", kind, WireFormat::Auto));
        }
        spool.flush(|| None).unwrap();
        let waiting = (0..10).filter(|block| spool.blocks[*block].avro_schema().is_none());
        assert_eq!(Vec::from_iter(waiting), [2, 3, 4, 5, 6, 7]);
    }

    #[test]
    fn packed_rows_follow_their_column_to_a_name_of_any_length() {
        for format in [WireFormat::Auto, WireFormat::Ndjson] {
            let mut spool = Spool::new(&Arc::default());
            add_block(&mut spool, encoding("a", "INTEGER", format));
            let rows = spool.finish(encoding("longer", "INTEGER", format)).unwrap();
            assert_eq!(texts(&rows), ["{\"longer\":1}\n"]);
        }
    }

    #[test]
    fn a_spool_with_a_block_that_failed_cannot_be_finished() {
        let mut spool = Spool::new(&Arc::default());
        spool.add_block(Err(io::Error::other("full")));
        assert!(spool.flush(|| None).is_err());
        assert!(spool.finish(None).is_err());
    }

    #[test]
    fn a_dropped_spool_gives_its_memory_back_to_the_budget() {
        let spooler = Arc::<Spooler>::default();
        let mut spools = Vec::new();
        while !spooler.is_over_budget() {
            let mut spool = Spool::new(&spooler);
            spool.append_text(&vec![b'\n'; BLOCK_BYTES - 1]).unwrap();
            spools.push(spool);
        }
        spools.pop();
        assert!(!spooler.is_over_budget());
    }
}
