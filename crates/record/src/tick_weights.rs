//! Adds the time that the kernel's tick has missed to the samples of the agent's timers.
//!
//! Those timers fire only at a tick, and on a crowded machine the scheduler often runs a short thread between two ticks.
//! Perf's samples of such threads are left out, since they lack Python's frames, but they do measure the time. They can
//! only miss some too, so weights are raised and never lowered.

use ascribe_linux::Pid;
use rustc_hash::FxHashMap;

/// Each sample makes up for this fraction of what is missing, lest one stack be charged for all that ran before it.
const CORRECTION_DIVISOR: i64 = 8;
/// Both are in units of a sample's own weight.
const LARGEST_CORRECTION: i64 = 3;
const LARGEST_SURPLUS: i64 = 64;

/// By process, the nanoseconds that perf has seen and the ticks have not.
#[derive(Default)]
pub struct TickWeights(FxHashMap<Pid, i64>);

impl TickWeights {
    /// One of perf's samples was left to the agent's timer.
    pub fn add_unsampled(&mut self, pid: Pid, time: u64) {
        *self.0.entry(pid).or_default() += time as i64;
    }

    /// This much of that time is shown as lost instead.
    pub fn remove_lost(&mut self, pid: Pid, time: u64) {
        *self.0.entry(pid).or_default() -= time as i64;
    }

    /// The weight of a sample after ticks that amount to `nominal` nanoseconds.
    pub fn weigh(&mut self, pid: Pid, nominal: u64) -> u64 {
        let (missing, nominal) = (self.0.entry(pid).or_default(), nominal as i64);
        let weight = nominal + ((*missing - nominal) / CORRECTION_DIVISOR).clamp(0, LARGEST_CORRECTION * nominal);
        *missing = (*missing - weight).max(-LARGEST_SURPLUS * nominal);
        weight as u64
    }

    pub fn retain(&mut self, is_living: impl Fn(Pid) -> bool) {
        self.0.retain(|&pid, _| is_living(pid));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: u64 = 4_000_000;

    /// The mean weight of a process's samples, in ticks, if perf sees `seen` ticks' time for each.
    fn mean_weight(weights: &mut TickWeights, pid: Pid, seen: f64) -> f64 {
        let mut total = 0;
        for _ in 0..1000 {
            weights.add_unsampled(pid, (seen * TICK as f64) as u64);
            total += weights.weigh(pid, TICK);
        }
        total as f64 / 1000.0 / TICK as f64
    }

    #[test]
    fn samples_add_up_to_the_larger_of_the_two_measures() {
        for (seen, truth) in [(0.0, 1.0), (0.6, 1.0), (1.0, 1.0), (1.2, 1.2), (3.0, 3.0)] {
            let weight = mean_weight(&mut TickWeights::default(), 1, seen);
            assert!((weight / truth - 1.0).abs() < 0.01, "{seen}: {weight}");
        }
    }

    #[test]
    fn neither_another_process_nor_a_past_surplus_changes_them() {
        let mut weights = TickWeights::default();
        weights.add_unsampled(1, 1000 * TICK);
        assert_eq!(mean_weight(&mut weights, 2, 0.0), 1.0);
        assert!(mean_weight(&mut weights, 2, 2.0) > 1.9);
    }
}
