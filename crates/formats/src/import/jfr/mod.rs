//! Java Flight Recorder's files, as the JDK and async-profiler write them: chunks that each describe themselves.

mod chunk;
mod events;
mod names;
mod settings;
mod stacks;
mod types;

use std::io::Read;
use std::sync::{Arc, mpsc};
use std::thread;

use ascribe_model::Total;

use super::{Fault, Format, Head, Input, Sink, limits};
use chunk::{Chunk, HEADER_BYTES, Header, MAGIC};
use events::Recording;
use stacks::{StackNamer, Stacks};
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
        let mut recording = Recording::default();
        let outcome = for_each_chunk(&mut input.stream(), |chunk, stacks| {
            recording.read(&chunk, stacks, sink)?;
            chunk.is_whole.then(|| sink.batch.totals.push(Total::new("jfr:chunks", 1))).ok_or(Fault::Cut)
        });
        recording.finish(sink);
        outcome
    }
}

/// Nothing at the end of the file.
fn read_chunk(content: &mut dyn Read) -> Result<Option<(Header, Vec<u8>)>, Fault> {
    const MOST_RESERVED: u64 = 64 << 20;
    let mut bytes = Vec::new();
    if content.take(HEADER_BYTES as u64).read_to_end(&mut bytes)? == 0 {
        return Ok(None);
    }
    let header = Header::parse(&bytes)?;
    limits::check_bytes(header.size.unwrap_or(0))?;
    bytes.reserve_exact(header.size.unwrap_or(0).min(MOST_RESERVED) as usize);
    content.take(header.size.unwrap_or(limits::BYTES) - HEADER_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(Some((header, bytes)))
}

/// Another thread indexes the next chunk and names its frames, while `visit` has this one.
fn for_each_chunk(
    content: &mut dyn Read,
    mut visit: impl FnMut(Chunk, Stacks) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let (mut types, mut namer) = (Arc::<Types>::default(), StackNamer::default());
    let mut prepare = move |read: Result<(Header, Vec<u8>), Fault>| {
        let chunk = read.and_then(|(header, bytes)| Chunk::new(header, bytes, types.clone()))?;
        types = chunk.types.clone();
        let stacks = namer.stacks(&chunk, &events::kinds(&chunk))?;
        Ok::<_, Fault>((chunk, stacks))
    };
    thread::scope(|scope| {
        let ((send_read, read), (send_prepared, prepared)) = (mpsc::channel(), mpsc::channel());
        scope.spawn(move || read.into_iter().try_for_each(|read| send_prepared.send(prepare(read)).ok()));
        let mut read_ahead = || read_chunk(content).transpose().is_some_and(|read| send_read.send(read).is_ok());
        let mut has_next = read_ahead();
        while has_next {
            has_next = read_ahead();
            // The scope passes on the other thread's panic.
            let Ok(next) = prepared.recv() else { break };
            next.and_then(|(chunk, stacks)| visit(chunk, stacks))?;
        }
        Ok(())
    })
}
