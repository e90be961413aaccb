//! The directories and files that a PROFILE consists of.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use ascribe_model::{Batch, Diagnostic, RunInfo, Status};
use ascribe_store::{Recording, Seen, chunks};

#[derive(Clone)]
pub enum Part {
    /// With the time that it started at.
    Recorded(PathBuf, i64),
    /// With how many files beside it are no profiles.
    Imported(PathBuf, i64),
}

#[expect(clippy::large_enum_variant, reason = "nearly every message is a batch")]
pub enum Message {
    Begin(Box<RunInfo>, Status),
    Rows(Batch),
    /// An imported file says what its run was only as it is read.
    Describe(Box<RunInfo>),
}

impl Part {
    pub fn find(path: &Path) -> anyhow::Result<Vec<Self>> {
        let hint = || format!("no profile at {} (give a directory that `ascribe record` wrote)", path.display());
        if !path.metadata().with_context(hint)?.is_dir() {
            return Ok(vec![Self::Imported(path.into(), 0)]);
        }
        let dirs = match ascribe_store::find(path) {
            // Files beside recordings are more likely their exports than profiles of their own.
            Err(error @ ascribe_store::Error::NoProfile(_)) => {
                return Some(Self::files_in(path)).filter(|files| !files.is_empty()).ok_or(error.into());
            }
            dirs => dirs?,
        };
        let mut parts = Vec::new();
        for dir in dirs {
            parts.extend(ascribe_store::run_info(&dir)?.map(|info| Self::Recorded(dir, info.started)));
        }
        Ok(parts)
    }

    fn files_in(folder: &Path) -> Vec<Self> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let files = visible.map(|entry| entry.path()).filter(|path| path.is_file());
        let (mut profiles, others): (Vec<_>, Vec<_>) = files.partition(|file| ascribe_formats::is_importable(file));
        profiles.sort();
        let mut skipped = others.len() as i64;
        profiles.into_iter().map(|file| Self::Imported(file, std::mem::take(&mut skipped))).collect()
    }

    pub fn path(&self) -> &Path {
        let (Self::Recorded(path, _) | Self::Imported(path, _)) = self;
        path
    }

    /// Whether both are chunks of one folder, and this is the later.
    pub fn follows(&self, earlier: &Self) -> bool {
        let numbers = chunks::number_of(earlier.path()).zip(chunks::number_of(self.path()));
        numbers.is_some_and(|(earlier, later)| earlier < later) && self.path().parent() == earlier.path().parent()
    }

    /// The folder of the run that it is a piece of, or else itself.
    pub fn run(&self) -> &Path {
        let is_piece = |path: &&Path| {
            let name = path.file_name().and_then(|name| name.to_str()).unwrap_or("");
            let stem = name.trim_end_matches(|last: char| last.is_ascii_digit());
            matches!(stem, "chunk-" | "rank-" | "executor-" | "driver" | "attempt-")
        };
        self.path().ancestors().find(|path| !is_piece(path)).unwrap_or(self.path())
    }

    pub fn send(
        &self,
        send: &mut dyn FnMut(Message) -> anyhow::Result<()>,
        seen: Option<&mut Seen>,
    ) -> anyhow::Result<()> {
        match self {
            Self::Recorded(dir, _) => {
                let Some(recording) = Recording::open_after(dir, seen)? else { return Ok(()) };
                send(Message::Begin(Box::new(recording.info.clone()), recording.status))?;
                for batch in recording {
                    send(Message::Rows(batch?))?;
                }
                Ok(())
            }
            &Self::Imported(ref file, skipped) => {
                send(Message::Begin(Box::default(), Status::Complete))?;
                if skipped > 0 {
                    let warning = Diagnostic::warning("skipped-file", "A file in no known format was skipped.");
                    let diagnostics = vec![Diagnostic { count: skipped, ..warning }];
                    send(Message::Rows(Batch { diagnostics, ..Batch::default() }))?;
                }
                let info = ascribe_formats::import(file, &mut |batch| send(Message::Rows(batch)).is_ok())?;
                send(Message::Describe(Box::new(info)))
            }
        }
    }
}
