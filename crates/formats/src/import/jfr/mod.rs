//! Java Flight Recorder's files, as the JDK and async-profiler write them: chunks that each describe themselves.

mod chunk;
mod events;
mod names;
mod settings;
mod types;

use std::io::Read;

use ascribe_model::Total;

use super::{Fault, Format, Head, Input, Sink, limits};
use chunk::{Chunk, HEADER_BYTES, Header, MAGIC};
use events::Recording;
use types::Types;

pub(super) struct Jfr;

impl Format for Jfr {
    fn name(&self) -> &'static str {
        "JFR"
    }

    fn recognises(&self, head: &Head) -> bool {
        head.bytes.starts_with(MAGIC)
    }

    fn read(&self, input: Input, sink: &mut Sink) -> Result<(), Fault> {
        let (mut content, mut recording, mut bytes) = (input.stream(), Recording::default(), Vec::new());
        let mut types = Types::default();
        let outcome = loop {
            match read_chunk(&mut content, &mut bytes, &mut types, &mut recording, sink) {
                Ok(true) => sink.batch.totals.push(Total::new("jfr:chunks", 1)),
                outcome => break outcome.map(drop),
            }
        };
        recording.finish(sink);
        outcome
    }
}

/// Returns false at the end of the file.
fn read_chunk(
    content: &mut dyn Read,
    bytes: &mut Vec<u8>,
    types: &mut Types,
    recording: &mut Recording,
    sink: &mut Sink,
) -> Result<bool, Fault> {
    bytes.clear();
    if content.take(HEADER_BYTES as u64).read_to_end(bytes)? == 0 {
        return Ok(false);
    }
    let header = Header::parse(bytes)?;
    limits::check_bytes(header.size.unwrap_or(0))?;
    content.take(header.size.unwrap_or(limits::BYTES) - HEADER_BYTES as u64).read_to_end(bytes)?;
    let is_whole = header.is_finished && header.size == Some(bytes.len() as u64);
    let chunk = Chunk::new(header, bytes, is_whole, std::mem::take(types))?;
    recording.read(&chunk, sink)?;
    *types = chunk.types;
    if is_whole { Ok(true) } else { Err(Fault::Cut) }
}
