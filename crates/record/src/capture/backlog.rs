//! Skips samples while the decoder is behind. They count as lost: giving their weight to the others would make a hot
//! spot of whatever those happen to show.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use ascribe_model::IdHasher;

use super::batch::{Input, stack_bytes};
use crate::time::MILLISECOND;

/// Without privilege the decoder can wait this long for a CPU, among many threads, and then catches up at once.
const HARMLESS_LAG: u64 = 600 * MILLISECOND;
/// Each step of either halves the rate.
const LAG_STEP: u64 = 150 * MILLISECOND;
const BYTES_STEP: usize = 12 << 20;
/// Past this many, the decoder is stuck, and samples are only counted.
const MAX_STEPS: u64 = 8;

#[derive(Default)]
pub struct Backlog {
    bytes: AtomicUsize,
    /// The end of the newest batch that was sent, and of the newest that was decoded.
    sent: AtomicU64,
    decoded: AtomicU64,
    hurry_until: AtomicU64,
}

impl Backlog {
    pub fn decoded(&self, bytes: usize, until: u64) {
        self.bytes.fetch_sub(bytes, Relaxed);
        self.decoded.store(until, Relaxed);
    }

    /// Asks for batches at the shortest interval for a while.
    pub fn hurry(&self, until: u64) {
        self.hurry_until.store(until, Relaxed);
    }

    pub fn hurry_until(&self) -> u64 {
        self.hurry_until.load(Relaxed)
    }

    /// Thins `inputs`, and returns the bytes of the stacks that are left.
    pub fn admit(&self, inputs: &mut [(u64, Input)], until: u64) -> usize {
        let previous = self.sent.swap(until, Relaxed);
        if previous == 0 {
            self.decoded.store(until, Relaxed);
        }
        let lag = previous.saturating_sub(self.decoded.load(Relaxed) + HARMLESS_LAG);
        let steps = (lag / LAG_STEP).min(MAX_STEPS).max((self.bytes.load(Relaxed) / BYTES_STEP) as u64);
        if steps > 0 {
            thin(inputs, steps);
        }
        let bytes = stack_bytes(inputs);
        self.bytes.fetch_add(bytes, Relaxed);
        bytes
    }
}

fn thin(inputs: &mut [(u64, Input)], steps: u64) {
    for (time, input) in inputs {
        let Input::Sample(measure, sample) = input else { continue };
        // By chance, not by turn, so that no thread or phase is always the one left out.
        if steps > MAX_STEPS
            || IdHasher::new("thinning").number(*time as i64).finish().0.trailing_zeros() < steps as u32
        {
            *input = Input::Lost {
                thread: Some((sample.pid, sample.tid)),
                count: 1,
                measure: *measure,
                weight: sample.period,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use ascribe_linux::perf::Sample;

    use super::*;
    use crate::capture::Measure;

    fn samples() -> Vec<(u64, Input)> {
        (0..20_000)
            .map(|time| (time, Input::Sample(Measure::CpuTime, Sample { period: 10, ..Sample::default() })))
            .collect()
    }

    /// How many samples are kept. None has another weight, and the others are lost with theirs.
    fn kept(inputs: &[(u64, Input)]) -> usize {
        let is_whole = |input: &Input| {
            matches!(input, Input::Sample(_, Sample { period: 10, .. }) | Input::Lost { weight: 10, .. })
        };
        assert!(inputs.len() == 20_000 && inputs.iter().all(|(_, input)| is_whole(input)));
        inputs.iter().filter(|(_, input)| matches!(input, Input::Sample(..))).count()
    }

    #[test]
    fn the_rate_drops_with_the_lag_and_what_is_skipped_is_lost() {
        let backlog = Backlog::default();
        let admitted = |until| {
            let mut inputs = samples();
            backlog.admit(&mut inputs, until);
            kept(&inputs)
        };
        assert_eq!(admitted(1), 20_000);
        let late = HARMLESS_LAG + 3 * LAG_STEP;
        assert_eq!(admitted(1 + late), 20_000);
        assert!((2300..2700).contains(&admitted(2 + late)));
        backlog.decoded(0, 2 + late);
        assert_eq!(admitted(3 + late), 20_000);
    }

    #[test]
    fn a_stuck_decoder_turns_all_samples_into_losses() {
        let mut inputs = samples();
        thin(&mut inputs, MAX_STEPS + 1);
        assert_eq!(kept(&inputs), 0);
    }
}
