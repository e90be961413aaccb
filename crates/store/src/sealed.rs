//! One Parquet file for each table.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use arrow_array::{BooleanArray, RecordBatch};
use ascribe_model::{Batch, IdHasher};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::statistics::Statistics;

use crate::columns::Columns;
use crate::error::{Error, decode};
use crate::seen::Seen;
use crate::tables::Table;

/// A row group is held in memory until it is full.
const ROW_GROUP_ROWS: usize = 1 << 19;
/// Few enough that decoded events stay in the processor's cache.
const READ_ROWS: usize = 1024;

pub(crate) fn path_of(dir: &Path, table: &Table) -> PathBuf {
    dir.join(format!("{}.parquet", table.name))
}

/// Where a table lies until it is whole, so that no engine that reads the folder meets half a file.
pub(crate) fn draft_of(table: &Path) -> PathBuf {
    table.with_extension("draft")
}

fn properties() -> WriterProperties {
    let level = ZstdLevel::try_new(3).expect("3 is a zstd level");
    WriterProperties::builder()
        .set_compression(Compression::ZSTD(level))
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_column_dictionary_enabled("time".into(), false)
        .set_column_encoding("time".into(), Encoding::DELTA_BINARY_PACKED)
        // Hashes that seldom repeat would only fill a dictionary.
        .set_column_dictionary_enabled("id".into(), false)
        .set_column_dictionary_enabled("parent".into(), false)
        .build()
}

fn checksum(mut file: &File) -> io::Result<u32> {
    let (mut hasher, mut buffer) = (crc32fast::Hasher::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hasher.finalize()),
            read => hasher.update(&buffer[..read]),
        }
    }
}

pub(crate) struct TableWriter {
    path: PathBuf,
    parquet: ArrowWriter<File>,
    written_ids: Option<Seen>,
}

impl TableWriter {
    pub fn create(dir: &Path, table: &Table) -> Result<Self, Error> {
        let path = path_of(dir, table);
        let file = File::create_new(draft_of(&path)).map_err(|cause| Error::unwritable(&path, cause))?;
        let options = ArrowWriterOptions::new().with_properties(properties()).with_skip_arrow_metadata(true);
        let parquet = ArrowWriter::try_new_with_options(file, (table.encode)(&Batch::default()).schema(), options)
            .map_err(|cause| Error::unwritable(&path, cause))?;
        Ok(Self { path, parquet, written_ids: table.keyed.then(Seen::default) })
    }

    pub fn write(&mut self, rows: &RecordBatch) -> Result<(), Error> {
        let mut write = |rows| self.parquet.write(&rows).map_err(|cause| Error::unwritable(&self.path, cause));
        let Some(written) = &mut self.written_ids else { return write(rows.clone()) };
        let ids = Columns(rows).int("id").map_err(|cause| Error::damaged(&self.path, cause))?;
        let mut run_start = 0;
        for (row, &id) in ids.iter().enumerate() {
            if !written.is_new(id) {
                if row > run_start {
                    write(rows.slice(run_start, row - run_start))?;
                }
                run_start = row + 1;
            }
        }
        write(rows.slice(run_start, ids.len() - run_start))
    }

    /// Returns the file's checksum.
    pub fn finish(self, sync: bool) -> Result<u32, Error> {
        let finish = || -> io::Result<u32> {
            let file = self.parquet.into_inner()?;
            if sync {
                file.sync_data()?;
            }
            fs::rename(draft_of(&self.path), &self.path)?;
            checksum(&File::open(&self.path)?)
        };
        finish().map_err(|cause| Error::unwritable(&self.path, cause))
    }
}

/// Half of the events' columns are usually all null, and one that is left out reads the same.
fn used_columns(metadata: &ParquetMetaData) -> ProjectionMask {
    let schema = metadata.file_metadata().schema_descr();
    let has_values = |group: &RowGroupMetaData, column: usize| {
        group.column(column).statistics().and_then(Statistics::null_count_opt) != Some(group.num_rows() as u64)
    };
    let is_nested = |column: usize| schema.column(column).max_rep_level() > 0;
    let is_used = |&column: &usize| is_nested(column) || metadata.row_groups().iter().any(|it| has_values(it, column));
    ProjectionMask::leaves(schema, (0..schema.num_columns()).filter(is_used))
}

/// Reads only the ids.
fn new_rows(
    table: &Table,
    file: File,
    metadata: &ArrowReaderMetadata,
    seen: &mut Seen,
) -> Result<RowSelection, String> {
    // Another writer's ids may repeat from table to table.
    let salt = IdHasher::new(table.name).finish().0;
    let ids = ProjectionMask::columns(metadata.parquet_schema(), ["id"]);
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone()).with_projection(ids);
    let mut are_new = Vec::new();
    for rows in reader.with_batch_size(READ_ROWS).build().map_err(|cause| cause.to_string())? {
        let rows = rows.map_err(|cause| cause.to_string())?;
        are_new.extend(Columns(&rows).int("id")?.iter().map(|&id| seen.is_new(id ^ salt)));
    }
    Ok(RowSelection::from_filters(&[BooleanArray::from(are_new)]))
}

pub(crate) struct TableReader {
    path: PathBuf,
    table: &'static Table,
    parquet: ParquetRecordBatchReader,
}

impl TableReader {
    pub fn file(dir: &Path, table: &Table, expected_checksum: Option<u32>) -> Result<File, Error> {
        let path = path_of(dir, table);
        let file = File::open(&path).map_err(|cause| Error::unreadable(&path, cause))?;
        if let Some(expected) = expected_checksum
            && checksum(&file).map_err(|cause| Error::unreadable(&path, cause))? != expected
        {
            return Err(Error::damaged(&path, "its checksum differs from the one in profile.json"));
        }
        Ok(file)
    }

    /// Nothing if the table has no rows, or none that have not been `seen`.
    pub fn new(dir: &Path, table: &'static Table, file: File, seen: Option<&mut Seen>) -> Result<Option<Self>, Error> {
        let path = path_of(dir, table);
        let open = || -> Result<_, Box<dyn std::error::Error + Send + Sync>> {
            let metadata = ArrowReaderMetadata::load(&file, Default::default())?;
            // A merge adds each recording's labels to its attributes, and so needs them again.
            let selection = match seen.filter(|_| table.keyed && table.name != "attributes") {
                Some(seen) => Some(new_rows(table, file.try_clone()?, &metadata, seen)?),
                None => None,
            };
            if metadata.metadata().num_row_groups() == 0 || selection.as_ref().is_some_and(|it| !it.selects_any()) {
                return Ok(None);
            }
            let used = used_columns(metadata.metadata());
            let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata).with_projection(used);
            let reader = selection.into_iter().fold(reader, |reader, rows| reader.with_row_selection(rows));
            Ok(Some(reader.with_batch_size(READ_ROWS).build()?))
        };
        let parquet = decode(open).map_err(|cause| Error::damaged(&path, cause))?;
        Ok(parquet.map(|parquet| Self { path, table, parquet }))
    }

    pub fn next_batch(&mut self) -> Result<Option<Batch>, Error> {
        let read = || -> Result<_, String> {
            let Some(rows) = self.parquet.next() else { return Ok(None) };
            let mut batch = Batch::default();
            (self.table.decode)(&rows.map_err(|cause| cause.to_string())?, &mut batch)?;
            Ok(Some(batch))
        };
        decode(read).map_err(|cause| Error::damaged(&self.path, cause))
    }
}
