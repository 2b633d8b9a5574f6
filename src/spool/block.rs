//! One piece of a batch on disk: how rows are packed into it, and read back from it.

use std::cell::RefCell;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};
use zstd::zstd_safe::CParameter;

use super::disk::PagedFile;
use crate::rows::wire::{FormatChoice, RowSchema, avro, ndjson};

const ZSTD_LEVEL: i32 = 1;
/// A table of half the level's size fits the processor's first cache, and shorter matches make up for what it forgets.
const ZSTD_PARAMETERS: [CParameter; 2] = [CParameter::HashLog(13), CParameter::MinMatch(6)];
/// One huge row must not pin a thread's buffers for the rest of the run.
const KEPT_BYTES: usize = 1 << 20;

/// How the encoder's entries for one table become blocks.
#[derive(Clone)]
pub struct Encoding {
    pub columns: Arc<RowSchema>,
    /// None where the rows go as NDJSON.
    pub avro: Option<Arc<avro::Schema>>,
    pub choice: Arc<FormatChoice>,
}

#[derive(Clone)]
pub(super) struct Block {
    form: Form,
    plain_size: usize,
    extent: Range<u64>,
    file: Arc<PagedFile>,
}

#[derive(Clone)]
pub(super) enum Form {
    /// Deflated so that it starts afresh and ends on a byte, which lets blocks be joined into one stream.
    /// `columns` gave the names in it, unless the rows came as NDJSON.
    Ndjson { crc: crc32fast::Hasher, columns: Option<Arc<RowSchema>> },
    /// One zstd frame.
    Avro { schema: Arc<avro::Schema>, rows: u64 },
    /// The encoder's entries as they came, to be packed when the job's schema is known.
    Unpacked,
}

thread_local! {
    static PACKER: RefCell<Packer> = RefCell::default();
}

/// One thread's compressors and buffers.
#[derive(Default)]
struct Packer {
    deflate: Option<Compress>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    plain: Vec<u8>,
    compressed: Vec<u8>,
}

impl Block {
    /// Compresses some pieces of whole rows to the end of a file. Those that Avro cannot take become NDJSON.
    pub fn pack(
        rows: &[impl AsRef<[u8]>],
        encoding: Option<&Encoding>,
        may_be_avro: bool,
        file: &Arc<PagedFile>,
    ) -> io::Result<Self> {
        PACKER.with_borrow_mut(|packer| {
            let packed = packer.pack(rows, encoding, may_be_avro);
            let block =
                packed.and_then(|(form, plain_size)| Self::store(form, plain_size, &[&packer.compressed], file));
            for buffer in [&mut packer.plain, &mut packer.compressed] {
                buffer.clear();
                buffer.shrink_to(KEPT_BYTES);
            }
            block
        })
    }

    pub fn unpacked(rows: &[Bytes], file: &Arc<PagedFile>) -> io::Result<Self> {
        Self::store(Form::Unpacked, rows.iter().map(Bytes::len).sum(), rows, file)
    }

    fn store(form: Form, plain_size: usize, pieces: &[impl AsRef<[u8]>], file: &Arc<PagedFile>) -> io::Result<Self> {
        Ok(Self { form, plain_size, extent: file.append(pieces)?, file: file.clone() })
    }

    pub fn form(&self) -> &Form {
        &self.form
    }

    pub fn file(&self) -> &PagedFile {
        &self.file
    }

    pub fn size(&self) -> u64 {
        self.extent.end - self.extent.start
    }

    /// The size before compression.
    pub fn plain_size(&self) -> usize {
        self.plain_size
    }

    pub fn avro_schema(&self) -> Option<&avro::Schema> {
        match &self.form {
            Form::Avro { schema, .. } => Some(schema),
            Form::Ndjson { .. } | Form::Unpacked => None,
        }
    }

    pub fn shares_schema(&self, other: &Self) -> bool {
        self.avro_schema().zip(other.avro_schema()).is_some_and(|(own, other)| std::ptr::eq(own, other))
    }

    pub fn is_ndjson(&self) -> bool {
        matches!(self.form, Form::Ndjson { .. })
    }

    /// Whether it can go into a file of Avro with this schema, or without one into a file of NDJSON.
    pub fn suits(&self, schema: Option<&avro::Schema>) -> bool {
        if schema.is_some() { self.avro_schema() == schema } else { self.is_ndjson() }
    }

    /// Whether it spells out a name that its column no longer has. Only NDJSON has names in its rows.
    pub fn has_outdated_names(&self, now: &Arc<RowSchema>) -> bool {
        let Form::Ndjson { columns: Some(then), .. } = &self.form else { return false };
        !Arc::ptr_eq(then, now) && !now.keeps_names_of(then)
    }

    /// Appends a range of the stored bytes to `out`.
    pub fn read(&self, range: Range<u64>, out: &mut Vec<u8>) -> io::Result<()> {
        self.file.read(self.extent.start + range.start..self.extent.start + range.end, out)
    }

    /// Reads the rows back as entries.
    pub fn entries(&self) -> io::Result<Vec<u8>> {
        let plain = self.decompress()?;
        let mut rows = Vec::new();
        let read = match &self.form {
            Form::Unpacked => return Ok(plain),
            Form::Avro { schema, rows: count } => avro::read_rows(&plain, *count, schema, &mut rows),
            Form::Ndjson { columns, .. } => columns.as_ref().and_then(|it| ndjson::read_rows(&plain, it, &mut rows)),
        };
        read.map(|()| rows).ok_or_else(damaged)
    }

    /// Reads the rows back as NDJSON.
    pub fn text(&self, columns: Option<&RowSchema>) -> io::Result<Vec<u8>> {
        let Some(columns) = columns.filter(|_| !self.is_ndjson()) else { return self.decompress() };
        let mut text = Vec::new();
        ndjson::write_rows(&self.entries()?, columns, &mut text).ok_or_else(mismatch)?;
        Ok(text)
    }

    fn decompress(&self) -> io::Result<Vec<u8>> {
        let mut stored = Vec::with_capacity(self.size() as usize);
        self.read(0..self.size(), &mut stored)?;
        match self.form {
            Form::Unpacked => Ok(stored),
            Form::Avro { .. } => zstd::bulk::decompress(&stored, self.plain_size),
            Form::Ndjson { .. } => {
                let mut text = Vec::with_capacity(self.plain_size + 1);
                Decompress::new(false).decompress_vec(&stored, &mut text, FlushDecompress::Sync)?;
                if text.len() == self.plain_size { Ok(text) } else { Err(damaged()) }
            }
        }
    }
}

impl Packer {
    /// Fills `compressed`, and returns its form and its size before compression.
    fn pack(
        &mut self,
        rows: &[impl AsRef<[u8]>],
        encoding: Option<&Encoding>,
        may_be_avro: bool,
    ) -> io::Result<(Form, usize)> {
        let pieces = || rows.iter().map(AsRef::as_ref);
        let allows_avro = |encoding: &&Encoding| may_be_avro && encoding.choice.allows_avro();
        if let Some(schema) = encoding.filter(allows_avro).and_then(|encoding| encoding.avro.as_ref())
            && let Some(rows) = pieces().map(|rows| avro::write_rows(rows, schema, &mut self.plain)).sum()
        {
            self.compress_avro()?;
            return Ok((Form::Avro { schema: schema.clone(), rows }, self.plain.len()));
        }
        self.plain.clear();
        for rows in pieces() {
            match encoding {
                Some(encoding) => ndjson::write_rows(rows, &encoding.columns, &mut self.plain).ok_or_else(mismatch)?,
                None => self.plain.extend_from_slice(rows),
            }
        }
        let text = &self.plain;
        let compressor = self.deflate.get_or_insert_with(|| Compress::new(Compression::fast(), false));
        deflate(text, compressor, &mut self.compressed)?;
        let mut crc = crc32fast::Hasher::new();
        crc.update(text);
        Ok((Form::Ndjson { crc, columns: encoding.map(|encoding| encoding.columns.clone()) }, text.len()))
    }

    fn compress_avro(&mut self) -> io::Result<()> {
        let zstd = match &mut self.zstd {
            Some(zstd) => zstd,
            empty => empty.insert(zstd_compressor()?),
        };
        self.compressed.reserve(zstd::zstd_safe::compress_bound(self.plain.len()));
        zstd.compress_to_buffer(&self.plain, &mut self.compressed).map(drop)
    }
}

fn zstd_compressor() -> io::Result<zstd::bulk::Compressor<'static>> {
    let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
    ZSTD_PARAMETERS.into_iter().try_for_each(|parameter| compressor.set_parameter(parameter))?;
    Ok(compressor)
}

fn deflate(text: &[u8], compressor: &mut Compress, out: &mut Vec<u8>) -> io::Result<()> {
    compressor.reset();
    loop {
        out.reserve(text.len() / 2 + 64);
        compressor.compress_vec(&text[compressor.total_in() as usize..], out, FlushCompress::Sync)?;
        // The flush is complete once the compressor leaves room unused.
        if out.len() < out.capacity() {
            return Ok(());
        }
    }
}

pub(super) fn mismatch() -> io::Error {
    io::Error::other("A row does not match its plan. This is a bug; please report it")
}

fn damaged() -> io::Error {
    io::Error::other("a block in the temporary folder is damaged")
}
