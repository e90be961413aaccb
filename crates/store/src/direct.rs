//! Writes a sealed directory in one go, without a journal, for rows that are at hand already.

use std::fs;
use std::path::{Path, PathBuf};

use ascribe_model::{Batch, RunInfo};

use crate::manifest::Manifest;
use crate::sealed::{TableWriter, draft_of, path_of};
use crate::tables::TABLES;
use crate::{Error, journal, writer};

/// The directory is no profile before [`DirectWriter::finish`]. Dropped sooner, the writer removes its files.
pub struct DirectWriter {
    dir: PathBuf,
    was_created: bool,
    files: Vec<TableWriter>,
    is_finished: bool,
}

impl DirectWriter {
    /// Creates `dir` and its parents. It may exist if it is empty.
    pub fn create(dir: &Path) -> Result<Self, Error> {
        let was_created = !dir.exists();
        writer::claim(dir)?;
        let mut writer = Self { dir: dir.into(), was_created, files: Vec::new(), is_finished: false };
        writer.files = TABLES.iter().map(|table| TableWriter::create(dir, table)).collect::<Result<_, _>>()?;
        Ok(writer)
    }

    pub fn append(&mut self, batch: &Batch) -> Result<(), Error> {
        for (table, file) in TABLES.iter().zip(&mut self.files) {
            file.write(&(table.encode)(batch))?;
        }
        Ok(())
    }

    pub fn finish(mut self, info: RunInfo) -> Result<(), Error> {
        Manifest::new(info).seal(&self.dir, std::mem::take(&mut self.files), true)?;
        self.is_finished = true;
        Ok(())
    }
}

impl Drop for DirectWriter {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.dir.join(journal::FILE));
        if !self.is_finished {
            let tables = TABLES.iter().map(|table| path_of(&self.dir, table));
            for path in tables.flat_map(|path| [draft_of(&path), path]) {
                let _ = fs::remove_file(path);
            }
            if self.was_created {
                let _ = fs::remove_dir(&self.dir);
            }
        }
    }
}
