//! Reads one recorder's directory, whatever its recorder is doing to it.

use std::collections::VecDeque;
use std::fs::File;
use std::path::Path;
use std::thread;
use std::time::Duration;

use ascribe_model::{Batch, RunInfo, Status};
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use crate::Error;
use crate::journal::{self, JournalReader};
use crate::manifest::Manifest;
use crate::sealed::{TableReader, path_of};
use crate::seen::Seen;
use crate::tables::{REQUIRED_TABLES, TABLES, Table};

/// A missing file may mean that the directory is being sealed or deleted: these pauses let that finish.
const RETRY_PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(20), Duration::from_millis(200)];

/// An open directory, and an iterator over its rows. It holds all its files open, so deleting them cannot hurt it.
pub struct Recording {
    pub info: RunInfo,
    pub status: Status,
    rows: Rows,
}

enum Rows {
    Journal(Box<JournalReader>),
    Tables(VecDeque<TableReader>),
}

/// What a directory says about its run, or nothing if it has been deleted since it was found.
pub fn run_info(dir: &Path) -> Result<Option<RunInfo>, Error> {
    Ok(manifest_of(dir)?.map(|manifest| manifest.run))
}

fn manifest_of(dir: &Path) -> Result<Option<Manifest>, Error> {
    match Manifest::read(dir) {
        Err(error) if error.is_not_found() => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Recording {
    /// Returns nothing if the directory has been deleted since it was found, as the oldest chunks are.
    pub fn open(dir: &Path) -> Result<Option<Self>, Error> {
        Self::open_after(dir, None)
    }

    /// May leave out the rows that were `seen` in the recordings before it, all of which the caller must have read.
    pub fn open_after(dir: &Path, mut seen: Option<&mut Seen>) -> Result<Option<Self>, Error> {
        let mut pauses = RETRY_PAUSES.into_iter();
        while let Some(manifest) = manifest_of(dir)? {
            let opened = if manifest.sealed {
                Self::tables(dir, manifest, seen.as_deref_mut())
            } else {
                Self::journal(dir, manifest)
            };
            match (opened, pauses.next()) {
                (Err(error), Some(pause)) if error.is_not_found() => thread::sleep(pause),
                (opened, _) => return opened.map(Some),
            }
        }
        Ok(None)
    }

    fn tables(dir: &Path, manifest: Manifest, mut seen: Option<&mut Seen>) -> Result<Self, Error> {
        let tables: &'static [_] = &TABLES;
        // Other writers than ascribe give no checksums.
        let is_there = |&(index, table): &(usize, &Table)| {
            index < REQUIRED_TABLES || manifest.checksums.contains_key(table.name) || path_of(dir, table).exists()
        };
        let open = |(_, table): (usize, &'static Table)| {
            Ok((table, TableReader::file(dir, table, manifest.checksums.get(table.name).copied())?))
        };
        // All are opened first, since no row may count as seen if the directory vanishes meanwhile.
        let files: Vec<_> = tables.iter().enumerate().filter(is_there).map(open).collect::<Result<_, Error>>()?;
        let readers = files.into_iter().map(|(table, file)| TableReader::new(dir, table, file, seen.as_deref_mut()));
        let rows = Rows::Tables(readers.filter_map(Result::transpose).collect::<Result<_, _>>()?);
        Ok(Self { info: manifest.run, status: Status::Complete, rows })
    }

    fn journal(dir: &Path, manifest: Manifest) -> Result<Self, Error> {
        let path = dir.join(journal::FILE);
        let file = File::open(&path).map_err(|cause| Error::unreadable(&path, cause))?;
        let status = match flock(&file, FlockOperation::NonBlockingLockShared) {
            Err(Errno::WOULDBLOCK) => Status::Recording,
            // The writer may have sealed and left since the manifest was read.
            _ if Manifest::read(dir)?.sealed => Status::Complete,
            _ => Status::Incomplete,
        };
        Ok(Self { info: manifest.run, status, rows: Rows::Journal(Box::new(JournalReader::new(file, &path)?)) })
    }

    fn next_batch(&mut self) -> Result<Option<Batch>, Error> {
        match &mut self.rows {
            Rows::Journal(journal) => journal.next_batch(),
            Rows::Tables(tables) => {
                while let Some(table) = tables.front_mut() {
                    if let Some(batch) = table.next_batch()? {
                        return Ok(Some(batch));
                    }
                    tables.pop_front();
                }
                Ok(None)
            }
        }
    }
}

impl Iterator for Recording {
    type Item = Result<Batch, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.next_batch().transpose();
        if !matches!(next, Some(Ok(_))) {
            self.rows = Rows::Tables(VecDeque::new());
        }
        next
    }
}
