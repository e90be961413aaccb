//! The profile's directory, or with `--rotate` a row of them, of which the oldest are deleted.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use ascribe_linux::clock;
use ascribe_model::{Batch, RunInfo};
use ascribe_store::Writer;
use ascribe_store::chunks::{number_of, numbers_in, path_of};
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use crate::error::Error;
use crate::options::{Keep, Options, Rotation};

/// A chunk is renamed before it is deleted, so that a reader never finds half of it.
const EXPIRED: &str = ".expired";
/// Under a limit on bytes, a journal ends early at this part of the limit.
const JOURNALS_PER_LIMIT: u64 = 4;

struct Finished {
    number: u64,
    bytes: u64,
    ended: SystemTime,
}

fn files_in(chunk: &Path) -> impl Iterator<Item = fs::Metadata> {
    fs::read_dir(chunk).into_iter().flatten().flatten().filter_map(|entry| entry.metadata().ok())
}

/// With the directory itself, and in whole blocks.
fn bytes_in(chunk: &Path) -> u64 {
    const BLOCK: u64 = 4096;
    BLOCK + files_in(chunk).map(|file| file.len().next_multiple_of(BLOCK)).sum::<u64>()
}

impl Finished {
    fn read(folder: &Path, number: u64) -> Self {
        let chunk = path_of(folder, number);
        let written = files_in(&chunk).filter(|file| file.len() > 0).filter_map(|file| file.modified().ok());
        Self { number, bytes: bytes_in(&chunk), ended: written.max().unwrap_or(SystemTime::UNIX_EPOCH) }
    }
}

struct Row {
    folder: PathBuf,
    rotation: Rotation,
    /// Keeps other recorders out.
    _lock: File,
    number: u64,
    opened_at: Instant,
    /// The oldest first.
    finished: VecDeque<Finished>,
}

impl Row {
    /// It carries on in a folder that holds chunks, and perhaps their exports. A file system's root has `lost+found`.
    fn open(folder: &Path, rotation: Rotation) -> Result<Self, Error> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let (chunks, others): (Vec<_>, Vec<_>) = entries.partition(|path| number_of(path).is_some());
        let has_others = others.iter().any(|path| !is_hidden(path) && !path.ends_with("lost+found"));
        if folder.is_file() || chunks.is_empty() && has_others {
            return Err(ascribe_store::Error::Exists(folder.into()).into());
        }
        let unwritable =
            |cause: std::io::Error| ascribe_store::Error::Unwritable { path: folder.into(), cause: cause.to_string() };
        let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder)).map_err(unwritable)?;
        if flock(&lock, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK) {
            return Err(Error::FolderInUse(folder.into()));
        }
        let finished: VecDeque<_> = numbers_in(folder).into_iter().map(|it| Finished::read(folder, it)).collect();
        let number = finished.back().map_or(1, |last| last.number + 1);
        Ok(Self { folder: folder.into(), rotation, _lock: lock, number, opened_at: Instant::now(), finished })
    }

    fn current(&self) -> PathBuf {
        path_of(&self.folder, self.number)
    }

    fn finish_current(&mut self) {
        self.finished.push_back(Finished::read(&self.folder, self.number));
        self.number += 1;
    }

    fn is_due(&self) -> bool {
        let is_large =
            |keep: &Keep| matches!(*keep, Keep::Bytes(most) if bytes_in(&self.current()) >= most / JOURNALS_PER_LIMIT);
        self.opened_at.elapsed() >= self.rotation.every || self.rotation.keep.iter().any(is_large)
    }

    fn is_past(&self, keep: Keep, oldest: &Finished) -> bool {
        match keep {
            Keep::Chunks(most) => self.finished.len() > most,
            Keep::Age(most) => oldest.ended.elapsed().is_ok_and(|age| age > most),
            // The current journal grows until the next look, and lies beside its tables while it is sealed.
            Keep::Bytes(most) => {
                let reserved = (3 * bytes_in(&self.current())).clamp(most / 16, most / 2);
                self.finished.iter().map(|chunk| chunk.bytes).sum::<u64>() + reserved > most
            }
        }
    }

    /// The newest finished chunk stays, however large or old it is.
    fn delete_expired(&mut self) {
        while self.finished.len() > 1 && self.rotation.keep.iter().any(|&keep| self.is_past(keep, &self.finished[0])) {
            let (oldest, hidden) = (self.finished.pop_front().map_or(0, |it| it.number), self.folder.join(EXPIRED));
            // A recorder may have been killed while it deleted one.
            let _ = fs::remove_dir_all(&hidden);
            let _ = fs::rename(path_of(&self.folder, oldest), &hidden).and_then(|()| fs::remove_dir_all(hidden));
        }
    }
}

pub struct Chunks {
    info: RunInfo,
    writer: Writer,
    row: Option<Row>,
    /// The folder of the row, if it did not exist before.
    created: Option<PathBuf>,
}

impl Chunks {
    pub fn create(options: &Options, info: RunInfo) -> Result<Self, Error> {
        let created = Some(options.output.clone()).filter(|folder| !folder.exists());
        let row = options.rotation.clone().map(|rotation| Row::open(&options.output, rotation)).transpose()?;
        let writer = Writer::create(&row.as_ref().map_or(options.output.clone(), Row::current), &info)?;
        Ok(Self { info, writer, row, created })
    }

    pub fn append(&mut self, batch: &Batch) -> Result<(), Error> {
        Ok(self.writer.append(batch)?)
    }

    /// Returns when a new chunk has begun, on the monotonic clock.
    pub fn rotate_if_due(&mut self, epoch_offset: i64) -> Result<Option<u64>, Error> {
        let Some(row) = &mut self.row else { return Ok(None) };
        row.delete_expired();
        if !row.is_due() {
            return Ok(None);
        }
        let began = clock::monotonic();
        self.info.started = began as i64 + epoch_offset;
        let next = Writer::create(&path_of(&row.folder, row.number + 1), &self.info)?;
        row.opened_at = Instant::now();
        std::mem::replace(&mut self.writer, next).seal()?;
        row.finish_current();
        row.delete_expired();
        Ok(Some(began))
    }

    pub fn seal(self) -> Result<(), Error> {
        self.writer.seal()?;
        if let Some(mut row) = self.row {
            row.finish_current();
            row.delete_expired();
        }
        Ok(())
    }

    pub fn discard(self) {
        self.writer.discard();
        if let Some(folder) = self.created {
            let _ = fs::remove_dir(folder);
        }
    }
}
