//! Samples a process until a line comes on standard input, and replays the samples as if many threads had taken them.
//! For each round and number of workers it prints the microseconds that a sample costs in each stage.

use std::error::Error;
use std::io;
use std::path::Path;
use std::time::Duration;

use ascribe_record::replay::{self, Replay, Sample};
use ascribe_record::{Engine, Options, Target};

const THREADS: usize = 128;
/// What that many busy threads give in 10 ms at 1 kHz.
const BATCH: usize = 10 * THREADS;

/// Each thread runs through its own stretch of the samples.
fn as_many_threads(samples: &[Sample]) -> Vec<Sample> {
    let stretch = samples.len() / THREADS;
    let of_thread = |step: usize, thread: usize| {
        let sample = &samples[thread * stretch + step];
        Sample { tid: sample.pid + thread as u32, event: 0, ..sample.clone() }
    };
    (0..stretch).flat_map(|step| (0..THREADS).map(move |thread| of_thread(step, thread))).collect()
}

/// Returns the time of decoding and of writing.
fn feed(replay: &mut Replay, samples: &[Sample]) -> Result<[Duration; 2], Box<dyn Error>> {
    let mut took = [Duration::ZERO; 2];
    for batch in samples.chunks(BATCH) {
        let cost = replay.feed(batch.to_vec())?;
        took[0] += cost.decoding;
        took[1] += cost.writing;
    }
    Ok(took)
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, pid, rounds, scratch] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: replay PID ROUNDS DIRECTORY".into());
    };
    ascribe_linux::retain_freed_memory();
    let pid = pid.parse()?;
    let mut options = Options::new(Target::Attach(pid), scratch.into());
    options.interval = Duration::from_micros(250);
    options.engine = Some(Engine::Perf);
    let told = std::thread::spawn(|| io::stdin().read_line(&mut String::new()));
    let (mut samples, capturing) = replay::capture(&options, pid, || !told.is_finished())?;
    let capturing = capturing.as_secs_f64() * 1e6;
    for sample in &mut samples {
        sample.kernel.clear();
    }
    let samples = as_many_threads(&samples);
    // The caches get to know the program on other samples than are timed.
    let (first, second) = samples.split_at(samples.len() / 2);
    for round in 0..rounds.parse()? {
        for workers in [1, 2] {
            let mut replay = Replay::new(pid, &Path::new(scratch).join(format!("{round}-{workers}")), workers)?;
            let cold = feed(&mut replay, first)?[0].as_secs_f64() * 1e6 / first.len() as f64;
            let [decoding, writing] = feed(&mut replay, second)?.map(|it| it.as_secs_f64() * 1e6 / second.len() as f64);
            replay.seal()?;
            println!("{workers} {} {capturing} {cold} {decoding} {writing}", samples.len());
        }
    }
    Ok(())
}
