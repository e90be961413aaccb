//! Takes samples that were captured earlier through every stage after capture, for tests and benchmarks. Their process
//! must still be there, and must not have changed its code since.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

pub use ascribe_linux::perf::Sample;
use ascribe_linux::{Pid, clock};
use ascribe_model::RunInfo;

use crate::capture::{Input, Measure, Sampler};
use crate::decoder::Decoder;
use crate::error::Error;
use crate::members::Members;
use crate::options::{Options, Target};
use crate::setup::Setup;
use crate::symbolize::{Chunks, ProfileWriter};

/// The first samples are timed and dropped. Keeping one takes fresh memory, which a recording does not pay for.
const TIMED_SAMPLES: u32 = 10_000;

/// Samples a process for as long as `is_wanted` says. Also returns how long it takes to get a sample out of the rings.
pub fn capture(options: &Options, pid: Pid, is_wanted: impl Fn() -> bool) -> Result<(Vec<Sample>, Duration), Error> {
    let mut sampler = Sampler::prepare(options)?.map_err(|why| Error::PerfDenied { what: "capturing".into(), why })?;
    sampler.follow(pid, &Members::Tree(pid).threads()).map_err(Error::during("open perf events"))?;
    sampler.start();
    let (mut inputs, mut samples) = (Vec::new(), Vec::new());
    let (mut took, mut timed) = (Duration::ZERO, 0);
    while is_wanted() {
        std::thread::sleep(Duration::from_millis(5));
        let start = Instant::now();
        sampler.drain(&mut inputs);
        if timed < TIMED_SAMPLES {
            took += start.elapsed();
            timed += inputs.len() as u32;
            inputs.clear();
        }
        for (_, input) in inputs.drain(..) {
            if let Input::Sample(_, sample) = input {
                samples.push(sample);
            }
        }
    }
    Ok((samples, took / timed.max(1)))
}

pub struct Replay {
    decoder: Decoder,
    writer: ProfileWriter,
}

/// What one batch took of the two threads that a recording has for it.
pub struct Cost {
    pub decoding: Duration,
    pub writing: Duration,
}

impl Replay {
    pub fn new(pid: Pid, output: &Path, workers: usize) -> Result<Self, Error> {
        let options = Options::new(Target::Attach(pid), output.into());
        let info = RunInfo { started: clock::monotonic() as i64 + clock::epoch_offset(), ..RunInfo::default() };
        let writer = ProfileWriter::new(Chunks::create(&options, info)?, &options, false);
        let setup = Setup { members: Members::Tree(pid), is_tracked: true, sees_kernel: true, ..Setup::default() };
        let mut decoder = Decoder::new(&options, setup, Arc::default(), mpsc::channel().0);
        decoder.workers.fix_count(workers);
        let now = clock::monotonic();
        decoder.decode(vec![(now, Input::Began)], now);
        Ok(Self { decoder, writer })
    }

    /// As if they had been taken just now.
    pub fn feed(&mut self, samples: Vec<Sample>) -> Result<Cost, Error> {
        let now = clock::monotonic();
        let inputs = samples.into_iter().map(|sample| (now, Input::Sample(Measure::CpuTime, sample))).collect();
        let start = Instant::now();
        self.decoder.decode(inputs, now);
        let batch = self.decoder.take_batch();
        let decoding = start.elapsed();
        self.writer.write(batch)?;
        self.writer.flush()?;
        Ok(Cost { decoding, writing: start.elapsed() - decoding })
    }

    pub fn seal(mut self) -> Result<(), Error> {
        self.decoder.finish();
        self.writer.write(self.decoder.take_batch())?;
        self.writer.seal()
    }
}
