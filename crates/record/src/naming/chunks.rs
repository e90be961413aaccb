//! The profile's directory, or with `--rotate` a row of them, of which the oldest are deleted.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use ascribe_linux::clock;
use ascribe_model::{Batch, RunInfo};
use ascribe_store::Writer;

use crate::{Error, Options, Rotation};

pub(crate) struct Chunks {
    output: PathBuf,
    info: RunInfo,
    rotation: Option<Rotation>,
    writer: Writer,
    number: usize,
    opened_at: Instant,
}

fn chunk_path(output: &Path, number: usize) -> PathBuf {
    output.join(format!("chunk-{number:06}"))
}

impl Chunks {
    pub fn create(options: &Options, info: RunInfo) -> Result<Self, Error> {
        let output = options.output.clone();
        let is_in_use = || fs::read_dir(&output).map_or(output.exists(), |mut entries| entries.next().is_some());
        let writer = match options.rotation {
            Some(_) if is_in_use() => return Err(ascribe_store::Error::Exists(output).into()),
            Some(_) => Writer::create(&chunk_path(&output, 1), &info)?,
            None => Writer::create(&output, &info)?,
        };
        Ok(Self { output, info, rotation: options.rotation, writer, number: 1, opened_at: Instant::now() })
    }

    pub fn append(&mut self, batch: &Batch) -> Result<(), Error> {
        Ok(self.writer.append(batch)?)
    }

    /// Returns whether a new chunk has begun.
    pub fn rotate_if_due(&mut self) -> Result<bool, Error> {
        let Some(rotation) = self.rotation.filter(|rotation| self.opened_at.elapsed() >= rotation.every) else {
            return Ok(false);
        };
        self.info.started = clock::monotonic() as i64 + clock::epoch_offset();
        let next = Writer::create(&chunk_path(&self.output, self.number + 1), &self.info)?;
        self.opened_at = Instant::now();
        std::mem::replace(&mut self.writer, next).seal()?;
        delete_expired(&self.output, self.number, rotation);
        self.number += 1;
        Ok(true)
    }

    pub fn seal(self) -> Result<(), Error> {
        self.writer.seal()?;
        self.rotation.into_iter().for_each(|rotation| delete_expired(&self.output, self.number, rotation));
        Ok(())
    }

    pub fn discard(self) {
        self.writer.discard();
    }
}

/// A chunk is hidden first, so that a reader never finds half of it.
fn delete_expired(output: &Path, newest_sealed: usize, rotation: Rotation) {
    if let Some(expired) = rotation.keep.and_then(|keep| newest_sealed.checked_sub(keep)) {
        let hidden = output.join(".expired");
        let _ = fs::rename(chunk_path(output, expired), &hidden).and_then(|()| fs::remove_dir_all(hidden));
    }
}
