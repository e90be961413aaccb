//! Writes one recorder's directory.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ascribe_model::{Batch, RunInfo};
use rustix::fs::{FlockOperation, flock};

use crate::Error;
use crate::journal::{self, JournalReader, JournalWriter};
use crate::manifest::{self, Manifest};
use crate::sealed::TableWriter;
use crate::tables::TABLES;

/// An older journal may have reached the disk, so its replacement must too. A short run is spared the wait.
const SYNC_AFTER: Duration = Duration::from_secs(10);

/// Dropping a writer without sealing it leaves a profile that opens as incomplete.
pub struct Writer {
    dir: PathBuf,
    /// The directories that did not exist before, innermost first.
    created: Vec<PathBuf>,
    manifest: Manifest,
    journal: JournalWriter,
    /// After a failed write the journal ends in half a message, and nothing behind it could be read.
    torn: bool,
    opened: Instant,
}

impl Writer {
    /// Creates `dir` and its parents. It may exist if it is empty.
    pub fn create(dir: &Path, info: &RunInfo) -> Result<Self, Error> {
        let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
        let created = dir.ancestors().take_while(is_missing).map(PathBuf::from).collect();
        let file = claim(dir)?;
        // Without locks on this file system, readers take the live profile for an interrupted one. No worse.
        let _ = flock(&file, FlockOperation::NonBlockingLockExclusive);
        let journal = JournalWriter::new(file).map_err(|cause| {
            let _ = fs::remove_file(dir.join(journal::FILE));
            Error::unwritable(dir, cause)
        })?;
        let manifest = Manifest::new(info.clone());
        let writer = Self { dir: dir.into(), created, manifest, journal, torn: false, opened: Instant::now() };
        match writer.manifest.write(dir, false) {
            Ok(()) => Ok(writer),
            Err(error) => {
                writer.discard();
                Err(error)
            }
        }
    }

    /// Once this returns, the rows survive the death of this process.
    pub fn append(&mut self, batch: &Batch) -> Result<(), Error> {
        if self.torn {
            return Err(Error::unwritable(&self.dir, "an earlier write failed"));
        }
        if batch.is_empty() {
            return Ok(());
        }
        self.journal.append(batch).map_err(|cause| {
            self.torn = true;
            Error::unwritable(&self.dir.join(journal::FILE), cause)
        })
    }

    /// Turns the journal into Parquet. Readers use the journal until the manifest says otherwise,
    /// so a crash at any step leaves a profile that opens.
    pub fn seal(mut self) -> Result<(), Error> {
        let sync = self.opened.elapsed() > SYNC_AFTER;
        let path = self.dir.join(journal::FILE);
        let file = File::open(&path).map_err(|cause| Error::unreadable(&path, cause))?;
        let mut journal = JournalReader::new(file, &path)?;
        let mut files: Vec<_> =
            TABLES.iter().map(|table| TableWriter::create(&self.dir, table)).collect::<Result<_, _>>()?;
        while let Some(tables) = journal.next_tables()? {
            for (file, rows) in files.iter_mut().zip(&tables) {
                file.write(rows)?;
            }
        }
        self.manifest.seal(&self.dir, files, sync)?;
        fs::remove_file(&path).map_err(|cause| Error::unwritable(&path, cause))
    }

    /// Removes what [`Writer::create`] made, and nothing that others have put beside it.
    pub fn discard(self) {
        for file in [manifest::FILE, manifest::DRAFT, journal::FILE] {
            let _ = fs::remove_file(self.dir.join(file));
        }
        for dir in &self.created {
            let _ = fs::remove_dir(dir);
        }
    }
}

/// Creates the journal, which of several racing writers only one can do.
pub(crate) fn claim(dir: &Path) -> Result<File, Error> {
    let refuse = |cause: std::io::Error| match cause.kind() {
        ErrorKind::AlreadyExists => Error::Exists(dir.into()),
        _ => Error::unwritable(dir, cause),
    };
    let entries = || fs::read_dir(dir).map(Iterator::count).map_err(refuse);
    fs::create_dir_all(dir).map_err(refuse)?;
    if entries()? > 0 {
        return Err(Error::Exists(dir.into()));
    }
    let path = dir.join(journal::FILE);
    let file = File::create_new(&path).map_err(refuse)?;
    // A rival may have come, sealed and removed its journal since the first look.
    if entries()? > 1 {
        let _ = fs::remove_file(path);
        return Err(Error::Exists(dir.into()));
    }
    Ok(file)
}
