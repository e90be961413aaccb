//! The file that makes a directory a profile.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use ascribe_model::RunInfo;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::sealed::TableWriter;
use crate::tables::TABLES;

/// Raised when an older ascribe would misread a profile. A new column or field needs no new version.
pub const FORMAT_VERSION: u64 = 1;
pub(crate) const FILE: &str = "profile.json";
pub(crate) const DRAFT: &str = ".profile.json";

#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    format: u64,
    /// Whether the rows are in the Parquet tables, and no longer in the journal.
    pub sealed: bool,
    pub run: RunInfo,
    /// The CRC-32 of each Parquet file, by table.
    #[serde(default)]
    pub checksums: BTreeMap<String, u32>,
}

impl Manifest {
    pub fn new(run: RunInfo) -> Self {
        Self { format: FORMAT_VERSION, sealed: false, run, checksums: BTreeMap::new() }
    }

    pub fn read(dir: &Path) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }
        let path = dir.join(FILE);
        let text = fs::read(&path).map_err(|cause| Error::unreadable(&path, cause))?;
        // The version alone first, since a newer format may have changed every other field.
        let Version { format } = serde_json::from_slice(&text).map_err(|cause| Error::damaged(&path, cause))?;
        if format > FORMAT_VERSION {
            return Err(Error::NewerFormat { path: dir.into(), version: format });
        }
        serde_json::from_slice(&text).map_err(|cause| Error::damaged(&path, cause))
    }

    /// Finishes `files`, one for each table, and then says that they hold the rows.
    pub fn seal(&mut self, dir: &Path, files: Vec<TableWriter>, sync: bool) -> Result<(), Error> {
        for (table, file) in TABLES.iter().zip(files) {
            self.checksums.insert(table.name.into(), file.finish(sync)?);
        }
        self.sealed = true;
        self.write(dir, sync)
    }

    /// Replaces the file in one step, so that a reader never sees half of it.
    pub fn write(&self, dir: &Path, sync: bool) -> Result<(), Error> {
        let write = || -> io::Result<()> {
            // Never through a link that another user has put there.
            let _ = fs::remove_file(dir.join(DRAFT));
            // A folder's default ACL would override a umask.
            let mode = if self.run.full_command { 0o600 } else { 0o666 };
            let mut draft = File::options().write(true).create_new(true).mode(mode).open(dir.join(DRAFT))?;
            draft.write_all(format!("{}\n", serde_json::to_string_pretty(self)?).as_bytes())?;
            if sync {
                draft.sync_data()?;
            }
            fs::rename(dir.join(DRAFT), dir.join(FILE))?;
            if sync { File::open(dir)?.sync_all() } else { Ok(()) }
        };
        write().map_err(|cause| Error::unwritable(&dir.join(FILE), cause))
    }
}
