//! One Arrow IPC stream for all tables. Each message has one row, with a list of new rows for each table,
//! so a batch is either whole or absent.

use std::fs::File;
use std::io::{self, BufReader, BufWriter};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, RecordBatch, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, Field};
use ascribe_model::Batch;

use crate::error::{Error, decode};
use crate::tables::{REQUIRED_TABLES, TABLES};

pub(crate) const FILE: &str = "journal.arrows";

pub(crate) struct JournalWriter(StreamWriter<BufWriter<File>>);

impl JournalWriter {
    pub fn new(file: File) -> Result<Self, ArrowError> {
        let mut stream = StreamWriter::try_new_buffered(file, &pack(&Batch::default()).schema())?;
        stream.flush()?;
        Ok(Self(stream))
    }

    pub fn append(&mut self, batch: &Batch) -> Result<(), ArrowError> {
        self.0.write(&pack(batch))?;
        self.0.flush()
    }
}

fn pack(batch: &Batch) -> RecordBatch {
    let lists = TABLES.iter().map(|table| {
        let rows = StructArray::from((table.encode)(batch));
        let field = Arc::new(Field::new_list_field(rows.data_type().clone(), false));
        let list = ListArray::new(field, OffsetBuffer::from_lengths([rows.len()]), Arc::new(rows), None);
        (table.name, Arc::new(list) as ArrayRef, false)
    });
    RecordBatch::try_from_iter_with_nullable(lists).expect("every list is one row")
}

pub(crate) struct JournalReader {
    path: PathBuf,
    stream: StreamReader<BufReader<Tail>>,
}

impl JournalReader {
    pub fn new(file: File, path: &Path) -> Result<Self, Error> {
        let stream = decode(|| StreamReader::try_new_buffered(Tail { file, ended: false }, None));
        Ok(Self { path: path.into(), stream: stream.map_err(|cause| Error::damaged(path, cause))? })
    }

    /// The next batch's rows in the order of `TABLES`, or nothing after the last whole batch.
    pub fn next_tables(&mut self) -> Result<Option<Vec<RecordBatch>>, Error> {
        match decode(|| self.stream.next().transpose()?.as_ref().map(unpack).transpose()) {
            Err(_) if self.stream.get_ref().get_ref().ended => Ok(None),
            outcome => outcome.map_err(|cause| Error::damaged(&self.path, cause)),
        }
    }

    pub fn next_batch(&mut self) -> Result<Option<Batch>, Error> {
        let Some(tables) = self.next_tables()? else { return Ok(None) };
        let mut batch = Batch::default();
        for (table, rows) in TABLES.iter().zip(&tables) {
            decode(|| (table.decode)(rows, &mut batch)).map_err(|cause| Error::damaged(&self.path, cause))?;
        }
        Ok(Some(batch))
    }
}

fn unpack(message: &RecordBatch) -> Result<Vec<RecordBatch>, ArrowError> {
    let rows_of = |name| {
        let list = message.column_by_name(name)?.as_list_opt::<i32>()?;
        Some(RecordBatch::from(list.values().as_struct_opt()?))
    };
    let missing = |name| ArrowError::SchemaError(format!("table {name} is missing"));
    let rows = TABLES.iter().enumerate().map(|(index, table)| {
        let empty = || (index >= REQUIRED_TABLES).then(|| (table.encode)(&Batch::default()));
        rows_of(table.name).or_else(empty).ok_or_else(|| missing(table.name))
    });
    rows.collect()
}

/// Remembers having reached the end of a file that may still grow, which tells a torn message from a damaged one.
struct Tail {
    file: File,
    ended: bool,
}

impl io::Read for Tail {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = if self.ended { 0 } else { self.file.read(buffer)? };
        self.ended |= read == 0 && !buffer.is_empty();
        Ok(read)
    }
}
