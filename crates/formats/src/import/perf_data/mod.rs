//! `perf record`'s own file, written to disk or to a pipe, as tools/perf/Documentation/perf.data-file-format.txt has it.

mod attribute;
mod header;
mod machine;
mod sample;
mod stacks;

use std::borrow::Cow;

use ascribe_linux::perf::Fields;
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::{Fault, Format, Head, Input, Sink, limits};
use header::Session;
use machine::Machine;

const MAGIC: &[u8] = b"PERFILE2";
const PIPE_HEADER_BYTES: u64 = 16;

/// The records that perf itself adds to the kernel's.
const FIRST_OWN: u32 = 64;
const TRACING_DATA: u32 = 66;
const FINISHED_ROUND: u32 = 68;
const AUXTRACE: u32 = 71;
const COMPRESSED: u32 = 81;
const COMPRESSED_PADDED: u32 = 83;
/// Records wait to be put in order of time until they take this much memory.
const QUEUED_BYTES: usize = 256 << 20;

#[derive(Clone, Copy)]
struct Record<'a> {
    kind: u32,
    misc: u16,
    body: &'a [u8],
}

impl<'a> Record<'a> {
    /// Takes the first record off `bytes`. Nothing if it is not whole.
    fn take(bytes: &mut &'a [u8]) -> Result<Option<Self>, Fault> {
        let mut fields = Fields(bytes);
        let Some((kind, misc_and_size)) = fields.u32().zip(fields.u32()) else { return Ok(None) };
        let len =
            ((misc_and_size >> 16) as usize).checked_sub(8).ok_or_else(|| Fault::damaged("a record has no size"))?;
        let Some(body) = fields.bytes(len) else { return Ok(None) };
        let payload = match kind {
            TRACING_DATA => Fields(body).u32().map(u64::from),
            AUXTRACE => Fields(body).u64(),
            _ => None,
        };
        Ok(fields.bytes(payload.unwrap_or(0) as usize).map(|_| {
            *bytes = fields.0;
            Self { kind, misc: misc_and_size as u16, body }
        }))
    }
}

pub(super) struct PerfData;

impl Format for PerfData {
    fn name(&self) -> &'static str {
        "perf.data"
    }

    fn recognises(&self, head: &Head) -> bool {
        head.bytes.starts_with(MAGIC)
    }

    fn read(&self, input: Input, sink: &mut Sink) -> Result<(), Fault> {
        let file = input.mapped()?;
        let mut session = Session::default();
        let is_piped = Fields(&file[MAGIC.len()..]).u64().ok_or(Fault::Cut)? == PIPE_HEADER_BYTES;
        let (mut data, mut is_whole) = if is_piped { (&file[16..], true) } else { session.read_header(&file)? };
        let mut reader = Reader { machine: Machine::new(session), ..Reader::default() };
        // Where perf's standard error went to the same place, its messages follow the records.
        let is_message = |rest: &[u8]| {
            is_piped && rest.iter().take(8).all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
        };
        while !data.is_empty() && !is_message(data) {
            let Some(record) = Record::take(&mut data)? else {
                is_whole = false;
                break;
            };
            match record.kind {
                COMPRESSED => reader.unpack(record.body, sink)?,
                COMPRESSED_PADDED => {
                    let mut fields = Fields(record.body);
                    let packed = fields.u64().and_then(|len| fields.bytes(len as usize));
                    reader.unpack(packed.ok_or_else(|| Fault::damaged("a compressed record is too short"))?, sink)?;
                }
                _ => reader.add(record, record.body.into(), sink)?,
            }
        }
        reader.flush(u64::MAX, sink)?;
        reader.machine.add_unanswered(sink)?;
        reader.machine.finish(sink);
        if is_whole && reader.unpacked.is_empty() { Ok(()) } else { Err(Fault::Cut) }
    }
}

struct Queued<'a> {
    time: u64,
    kind: u32,
    misc: u16,
    body: Cow<'a, [u8]>,
}

/// Puts the records of different CPUs in order, since a sample is named by the mappings before it.
#[derive(Default)]
struct Reader<'a> {
    machine: Machine,
    queue: Vec<Queued<'a>>,
    queued_bytes: usize,
    latest: u64,
    /// No record of a later round is older.
    settled: u64,
    /// One stream runs through all compressed records.
    decoder: Option<Decoder<'static>>,
    /// The start of a record that the next compressed one goes on with.
    unpacked: Vec<u8>,
    packed_bytes: u64,
    unpacked_bytes: u64,
}

impl<'a> Reader<'a> {
    fn add(&mut self, record: Record, body: Cow<'a, [u8]>, sink: &mut Sink) -> Result<(), Fault> {
        match record.kind {
            FINISHED_ROUND => {
                let settled = std::mem::replace(&mut self.settled, self.latest);
                self.flush(settled, sink)
            }
            FIRST_OWN.. => self.machine.session.read_record(record),
            _ => {
                let time = self.machine.session.time_of(record).unwrap_or(0);
                self.latest = self.latest.max(time);
                self.queued_bytes += size_of::<Queued>() + if let Cow::Owned(body) = &body { body.len() } else { 0 };
                self.queue.push(Queued { time, kind: record.kind, misc: record.misc, body });
                if self.queued_bytes > QUEUED_BYTES { self.flush(u64::MAX, sink) } else { Ok(()) }
            }
        }
    }

    fn flush(&mut self, until: u64, sink: &mut Sink) -> Result<(), Fault> {
        self.queue.sort_by_key(|queued| queued.time);
        let due = self.queue.partition_point(|queued| queued.time <= until);
        self.queued_bytes = self.queued_bytes / self.queue.len().max(1) * (self.queue.len() - due);
        for Queued { kind, misc, body, .. } in self.queue.drain(..due) {
            self.machine.add(Record { kind, misc, body: &body }, sink)?;
        }
        Ok(())
    }

    fn unpack(&mut self, packed: &[u8], sink: &mut Sink) -> Result<(), Fault> {
        let mut decoder = self.decoder.take().map_or_else(Decoder::new, Ok)?;
        let (mut input, mut piece) = (InBuffer::around(packed), vec![0; 1 << 16]);
        self.packed_bytes += packed.len() as u64;
        loop {
            let mut output = OutBuffer::around(&mut piece[..]);
            decoder.run(&mut input, &mut output).map_err(|error| Fault::damaged(format!("zstd: {error}")))?;
            let (len, mut bytes) = (output.pos(), std::mem::take(&mut self.unpacked));
            self.unpacked_bytes += len as u64;
            limits::check_expansion(self.packed_bytes, self.unpacked_bytes, limits::ZSTD_EXPANSION)?;
            bytes.extend(&piece[..len]);
            let mut rest = &bytes[..];
            while let Some(record) = Record::take(&mut rest)? {
                self.add(record, record.body.to_vec().into(), sink)?;
            }
            bytes.drain(..bytes.len() - rest.len());
            self.unpacked = bytes;
            if input.pos() == packed.len() && len < piece.len() {
                self.decoder = Some(decoder);
                return Ok(());
            }
        }
    }
}
