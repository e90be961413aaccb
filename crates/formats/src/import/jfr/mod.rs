//! Java Flight Recorder's files, as the JDK and async-profiler write them: chunks that each describe themselves.

mod chunk;
mod events;
mod names;
mod settings;
mod stacks;
mod types;

use std::io::Read;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use ascribe_model::Total;

use super::{Fault, Format, Head, Input, Sink, limits};
use chunk::{Chunk, HEADER_BYTES, Header, MAGIC};
use events::Recording;
use stacks::{StackNamer, Stacks};
use types::Types;

/// Preparing a chunk takes about twice as long as reading its events.
const WORKERS: usize = 2;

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
            if !chunk.is_whole {
                return Err(Fault::Cut);
            }
            sink.batch.totals.push(Total::new("jfr:chunks", 1));
            Ok(())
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

type Unread = Result<(Header, Vec<u8>), Fault>;

/// Indexes each chunk, and names its frames.
fn prepare(chunks: Receiver<Unread>, prepared: Sender<Result<(Chunk, Stacks), Fault>>) {
    let (mut types, mut namer) = (Arc::<Types>::default(), StackNamer::default());
    let mut one = |unread: Unread| {
        let chunk = unread.and_then(|(header, bytes)| Chunk::new(header, bytes, types.clone()))?;
        types = chunk.types.clone();
        let stacks = namer.stacks(&chunk, &events::kinds(&chunk))?;
        Ok((chunk, stacks))
    };
    for unread in chunks {
        if prepared.send(one(unread)).is_err() {
            return;
        }
    }
}

/// In order, while other threads take turns at preparing the next ones.
fn for_each_chunk(
    content: &mut dyn Read,
    mut visit: impl FnMut(Chunk, Stacks) -> Result<(), Fault>,
) -> Result<(), Fault> {
    thread::scope(|scope| {
        let workers = [(); WORKERS].map(|()| {
            let ((send_unread, unread), (send_prepared, prepared)) = (mpsc::channel(), mpsc::channel());
            scope.spawn(|| prepare(unread, send_prepared));
            (send_unread, prepared)
        });
        let mut unread = std::iter::from_fn(|| read_chunk(content).transpose()).fuse();
        let (mut sent, mut visited) = (0, 0);
        loop {
            while sent <= visited + WORKERS
                && let Some(chunk) = unread.next()
            {
                let _ = workers[sent % WORKERS].0.send(chunk);
                sent += 1;
            }
            // The scope passes on a worker's panic.
            let Some(Ok(next)) = (visited < sent).then(|| workers[visited % WORKERS].1.recv()) else { return Ok(()) };
            next.and_then(|(chunk, stacks)| visit(chunk, stacks))?;
            visited += 1;
        }
    })
}
