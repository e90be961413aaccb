//! Tells a file's format by its content. A new format is one `Format` and one entry in `FORMATS`.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use ascribe_model::Batch;

use crate::collapsed::Collapsed;

const FORMATS: [&dyn Format; 1] = [&Collapsed];
/// Room for a few lines of the deepest stacks.
const HEAD_BYTES: u64 = 4 << 20;

pub type Batches = Box<dyn Iterator<Item = Result<Batch, Error>> + Send>;
pub(crate) type Input = Box<dyn Read + Send>;

pub(crate) trait Format {
    /// As it would stand in a list of what ascribe reads.
    fn name(&self) -> &'static str;
    fn recognises(&self, head: &[u8]) -> bool;
    fn read(&self, input: Input) -> io::Result<Box<dyn Iterator<Item = io::Result<Batch>> + Send>>;
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error(
        "{} is in no format that ascribe reads: give a directory that `ascribe record` wrote, or {}",
        .0.display(),
        FORMATS.map(Format::name).join(", ")
    )]
    Unknown(PathBuf),
}

/// Reads the file once from its start, so it may be a pipe.
pub fn import(path: &Path) -> Result<Batches, Error> {
    let owned = path.to_owned();
    let unreadable = move |cause| Error::Unreadable { path: owned.clone(), cause };
    let (mut file, mut head) = (File::open(path).map_err(&unreadable)?, Vec::new());
    file.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(&unreadable)?;
    let format =
        FORMATS.into_iter().find(|format| format.recognises(&head)).ok_or_else(|| Error::Unknown(path.into()))?;
    let batches = format.read(Box::new(Cursor::new(head).chain(file))).map_err(&unreadable)?;
    Ok(Box::new(batches.map(move |batch| batch.map_err(&unreadable))))
}
