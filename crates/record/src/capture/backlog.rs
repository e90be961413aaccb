//! Lowers the rate while the decoder is behind. A sample that is kept takes the weight of those that are not.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use ascribe_model::{Diagnostic, IdHasher};

use super::Input;
use crate::MILLISECOND;

/// Each step of either halves the rate.
const LAG_STEP: u64 = 150 * MILLISECOND;
const BYTES_STEP: usize = 12 << 20;
/// Past this many, the decoder is stuck, and samples are only counted.
const MAX_STEPS: u64 = 8;

#[derive(Default)]
pub(crate) struct Backlog {
    bytes: AtomicUsize,
    /// The end of the newest parcel that was sent, and of the newest that was decoded.
    sent: AtomicU64,
    decoded: AtomicU64,
    hurry_until: AtomicU64,
}

impl Backlog {
    pub fn decoded(&self, bytes: usize, until: u64) {
        self.bytes.fetch_sub(bytes, Relaxed);
        self.decoded.store(until, Relaxed);
    }

    /// Asks for parcels at the shortest interval for a while.
    pub fn hurry(&self, until: u64) {
        self.hurry_until.store(until, Relaxed);
    }

    pub fn hurry_until(&self) -> u64 {
        self.hurry_until.load(Relaxed)
    }

    /// Thins `inputs`, and returns the bytes of the stacks that are left.
    pub fn admit(&self, inputs: &mut Vec<(u64, Input)>, until: u64) -> usize {
        let previous = self.sent.swap(until, Relaxed);
        if previous == 0 {
            self.decoded.store(until, Relaxed);
        }
        let lag = previous.saturating_sub(self.decoded.load(Relaxed));
        let steps = (lag / LAG_STEP).min(MAX_STEPS).max((self.bytes.load(Relaxed) / BYTES_STEP) as u64);
        if steps > 0 {
            thin(inputs, steps, until);
        }
        let bytes = super::stack_bytes(inputs);
        self.bytes.fetch_add(bytes, Relaxed);
        bytes
    }
}

fn thin(inputs: &mut Vec<(u64, Input)>, steps: u64, until: u64) {
    let before = inputs.len();
    inputs.retain_mut(|(time, input)| {
        let Input::Sample(measure, sample) = input else { return true };
        if steps > MAX_STEPS {
            *input = Input::Lost { count: 1, measure: *measure, weight: sample.period };
            return true;
        }
        // By chance, not by turn, so that no thread or phase is always the one left out.
        sample.period = sample.period.saturating_mul(1 << steps);
        IdHasher::new("thinning").number(*time as i64).finish().0.trailing_zeros() >= steps as u32
    });
    let count = (before - inputs.len()) as i64;
    let message =
        "the decoder fell behind, so samples were skipped and the rest weighted up; use a longer interval (-i)";
    inputs.extend(
        (count > 0).then(|| (until, Input::Note(Diagnostic { count, ..Diagnostic::warning("thinned", message) }))),
    );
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

    fn weights(inputs: &[(u64, Input)]) -> Vec<u64> {
        let weight = |(_, input): &(u64, Input)| match input {
            Input::Sample(_, sample) => Some(sample.period),
            Input::Lost { weight, .. } => Some(*weight),
            _ => None,
        };
        inputs.iter().filter_map(weight).collect()
    }

    #[test]
    fn the_rate_drops_with_the_lag_and_the_total_stays() {
        let backlog = Backlog::default();
        let admitted = |until| {
            let mut inputs = samples();
            backlog.admit(&mut inputs, until);
            weights(&inputs)
        };
        assert_eq!(admitted(1).len(), 20_000);
        assert_eq!(admitted(1 + 3 * LAG_STEP).len(), 20_000);
        let thinned = admitted(2 + 3 * LAG_STEP);
        assert!(thinned.iter().all(|&weight| weight == 80));
        assert!((190_000..210_000).contains(&thinned.iter().sum::<u64>()));
        backlog.decoded(0, 2 + 3 * LAG_STEP);
        assert_eq!(admitted(3 + 3 * LAG_STEP).len(), 20_000);
    }

    #[test]
    fn a_stuck_decoder_turns_samples_into_counted_losses() {
        let mut inputs = samples();
        thin(&mut inputs, MAX_STEPS + 1, 0);
        assert!(inputs.iter().all(|(_, input)| matches!(input, Input::Lost { .. })));
        assert_eq!(weights(&inputs).iter().sum::<u64>(), 200_000);
    }
}
