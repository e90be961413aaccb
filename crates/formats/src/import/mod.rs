//! Tells a file's format by its content. A new format is one [`Format`] and one entry in `FORMATS`.

mod binaries;
mod chrome;
mod collapsed;
mod fault;
mod gperftools;
mod input;
mod jfr;
mod json;
mod limits;
mod perf_data;
mod perf_events;
mod perf_script;
mod pprof;
mod protobuf;
mod sink;
mod speedscope;
mod tornado;
mod unsupported;
mod v8;

use std::path::{Path, PathBuf};

use ascribe_model::{Batch, RunInfo};

pub(crate) use fault::Fault;
use input::{Head, Input};
use sink::Sink;

/// The first that recognises a file reads it, so the least particular come last.
const FORMATS: &[&dyn Format] = &[
    &jfr::Jfr,
    &perf_data::PerfData,
    &gperftools::Gperftools,
    &pprof::Pprof,
    &speedscope::Speedscope,
    &chrome::Chrome,
    &v8::CpuProfile,
    &tornado::Tornado,
    &perf_script::PerfScript,
    &collapsed::Collapsed,
];

trait Format {
    /// As it would stand in a list of what ascribe reads.
    fn name(&self) -> &'static str;

    fn recognises(&self, head: &Head) -> bool;

    /// Returns [`Fault::Cut`] once it has given `sink` all that is whole of a file that ends too soon.
    fn read(&self, input: Input, sink: &mut Sink) -> Result<(), Fault>;
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: Fault },
    #[error("cannot read {} as {format}: {cause}", path.display())]
    Faulty { path: PathBuf, format: &'static str, cause: Fault },
    #[error(
        "{} is in no format that ascribe reads: give a directory that `ascribe record` wrote, or one of {}",
        .0.display(),
        FORMATS.iter().map(|format| format.name()).collect::<Vec<_>>().join(", ")
    )]
    Unknown(PathBuf),
    #[error("{} is {what}, which ascribe does not read: {remedy}", path.display())]
    Unsupported { path: PathBuf, what: &'static str, remedy: &'static str },
}

fn open(path: &Path) -> Result<(Input, Head, &'static dyn Format), Error> {
    let (input, head) = Input::open(path).map_err(|cause| Error::Unreadable { path: path.into(), cause })?;
    match FORMATS.iter().find(|format| format.recognises(&head)) {
        Some(&format) => Ok((input, head, format)),
        None if input.cut().get() => Err(Error::Unreadable { path: path.into(), cause: Fault::Cut }),
        None => Err(match unsupported::identify(&head) {
            Some((what, remedy)) => Error::Unsupported { path: path.into(), what, remedy },
            None => Error::Unknown(path.into()),
        }),
    }
}

/// Whether a file that was found in a folder is meant as a profile. A damaged one is.
pub fn is_importable(path: &Path) -> bool {
    match open(path) {
        Ok((_, head, _)) => !head.text().trim().is_empty(),
        Err(error) => !matches!(error, Error::Unknown(_) | Error::Unsupported { .. }),
    }
}

/// Gives the file's rows to `emit` until that returns false, and returns what the file says of its run.
/// The file is read once from its start, so it may be a pipe.
pub fn import(path: &Path, emit: &mut dyn FnMut(Batch) -> bool) -> Result<RunInfo, Error> {
    let (input, head, format) = open(path)?;
    let (cut, mut sink) = (input.cut(), Sink::new(format.name(), emit));
    if head.bytes.is_empty() {
        sink.warn("empty", format!("{} is empty.", path.display()), 1);
    }
    drop(head);
    let garbled_line = input.garbled_line();
    let outcome = match format.read(input, &mut sink) {
        Ok(()) if cut.get() => Err(Fault::Cut),
        outcome => outcome,
    };
    match outcome {
        Ok(()) | Err(Fault::Unwanted) => {}
        Err(Fault::Cut) if sink.has_events() => {
            sink.warn("cut", format!("{} is cut short: this is the part that is whole.", path.display()), 1);
        }
        Err(cause) => return Err(Error::Faulty { path: path.into(), format: format.name(), cause }),
    }
    if let Some(line) = garbled_line.get() {
        let place = format!("{} has bytes that are not UTF-8, first in line {line}", path.display());
        sink.warn("not-utf8", format!("{place}. Names show \u{fffd} in their place: save the file as UTF-8."), 1);
    }
    Ok(sink.finish())
}
