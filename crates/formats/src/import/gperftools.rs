//! gperftools' CPU profile, which pprof calls legacy: machine words, then a copy of `/proc/self/maps`.

use ascribe_model::{Event, Unit, metric};
use ascribe_native::{AddressSpace, Region};

use super::binaries::Binaries;
use super::sink::Thread;
use super::{Fault, Format, Head, Input, Sink};

const HEADER_WORDS: usize = 5;

pub(super) struct Gperftools;

fn words(bytes: &[u8], size: usize) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator {
    bytes.chunks_exact(size).map(|word| word.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// The size of a word, and the microseconds between samples.
fn header(bytes: &[u8]) -> Option<(usize, u64)> {
    [8, 4].into_iter().find_map(|size| match words(bytes, size).take(HEADER_WORDS).collect::<Vec<_>>()[..] {
        [0, 3, 0, period, 0] if period > 0 => Some((size, period)),
        _ => None,
    })
}

fn region(line: &str) -> Option<Region> {
    let [range, permissions, offset, _device, inode, ref path @ ..] = line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let ((start, end), hex) = (range.split_once('-')?, |text| u64::from_str_radix(text, 16).ok());
    let (start, end, file_offset, inode) = (hex(start)?, hex(end)?, hex(offset)?, inode.parse().ok()?);
    (permissions.contains('x') && start < end).then(|| Region {
        start,
        end,
        file_offset,
        inode,
        generation: 0,
        path: path.join(" "),
    })
}

impl Format for Gperftools {
    fn name(&self) -> &'static str {
        "gperftools"
    }

    fn recognises(&self, head: &Head) -> bool {
        header(&head.bytes).is_some()
    }

    fn read(&self, input: Input, sink: &mut Sink) -> Result<(), Fault> {
        let bytes = input.bytes()?;
        let (size, period) = header(&bytes).ok_or(Fault::Cut)?;
        let (mut rest, mut records) = (&bytes[HEADER_WORDS * size..], Vec::new());
        let mut record = || {
            let mut head = words(rest.split_off(..2 * size)?, size);
            let (count, depth) = (head.next()?, head.next()?);
            Some((count as i64, rest.split_off(..(depth as usize).checked_mul(size)?)?))
        };
        let ending = loop {
            match record() {
                Some((0, _)) => break Ok(()),
                Some(record) => records.push(record),
                None => break Err(Fault::Cut),
            }
        };
        let (mut space, mut binaries, mut frames) = (AddressSpace::default(), Binaries::default(), Vec::new());
        for region in String::from_utf8_lossy(rest).lines().filter_map(region) {
            space.map(region);
        }
        sink.info.interval = (period as i64).saturating_mul(1000);
        let (metric, track) = (sink.metric(metric::CPU, Unit::Nanoseconds), sink.track(Thread::default()));
        for (samples, stack) in records {
            for (depth, address) in words(stack, size).enumerate().rev() {
                // A caller's address is that of the instruction after its call.
                let address = address.wrapping_sub((depth > 0).into());
                if !binaries.name(&space, address, sink, &mut frames) {
                    frames.push(sink.named(&format!("{address:#x}")));
                }
            }
            let (code, value) = (sink.path(frames.drain(..))?, samples.saturating_mul(sink.info.interval));
            sink.event(Event { track, metric, value, samples, code, ..Event::default() })?;
        }
        binaries.finish(sink);
        ending
    }
}
