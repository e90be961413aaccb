//! Tells a change from noise. docs/diff.md explains the tests.

use serde::Serialize;

/// How often a comparison of equal programs may show any change beyond its sampling noise.
const FALSE_ALARMS: f64 = 0.01;
/// With fewer samples than this a node cannot be significant, so it does not count as a test.
const FEWEST_SAMPLES: f64 = 10.0;
/// The 99th percentile of Student's t, from one degree of freedom on.
const STUDENT: [f64; 10] = [31.82, 6.965, 4.541, 3.747, 3.365, 3.143, 2.998, 2.896, 2.821, 2.764];

/// An amount in one run, and its variance from sampling.
#[derive(Clone, Copy, Default)]
pub(super) struct Estimate {
    pub value: f64,
    pub variance: f64,
}

impl Estimate {
    /// The number of samples is taken to follow Poisson's law.
    pub fn new(value: i64, samples: i64) -> Self {
        let value = value as f64;
        Self { value, variance: if samples > 0 { value * value / samples as f64 } else { 0.0 } }
    }

    pub fn add(&mut self, other: Self) {
        self.value += other.value;
        self.variance += other.variance;
    }

    /// A part rises and falls with its whole, so the share of everything has no noise.
    pub fn share_of(self, whole: Self) -> Self {
        if whole.value == 0.0 {
            return Self::default();
        }
        let (share, rest) = (self.value / whole.value, (whole.variance - self.variance).max(0.0));
        let variance = (1.0 - share).powi(2) * self.variance + share.powi(2) * rest;
        Self { value: share, variance: variance / whole.value.powi(2) }
    }
}

/// The estimates of one side's runs.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub sum: f64,
    squares: f64,
    variance: f64,
}

impl Tally {
    pub fn add(&mut self, Estimate { value, variance }: Estimate) {
        *self =
            Self { sum: self.sum + value, squares: self.squares + value * value, variance: self.variance + variance };
    }
}

pub(super) fn is_testable([before, after]: &[Tally; 2]) -> bool {
    (before.sum + after.sum).powi(2) >= FEWEST_SAMPLES * (before.variance + after.variance)
}

/// One amount on both sides, each the mean of its runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    pub before: i64,
    pub after: i64,
    /// How far `after` lies above what `before` leads one to expect.
    pub delta: i64,
    /// The largest `delta`, either way, that chance explains.
    pub noise: i64,
    pub significant: bool,
}

pub(super) struct Judge {
    pub runs: [f64; 2],
    /// Turns a tally into the metric's unit.
    pub scale: f64,
    /// What `before` is expected to be multiplied by.
    pub factor: f64,
    /// Standard deviations of sampling noise that a change must pass.
    pub deviations: f64,
}

/// So many that of `tests` unchanged nodes, most likely none passes. Abramowitz and Stegun, 26.2.23.
pub(super) fn deviations(tests: usize) -> f64 {
    let t = (-2.0 * (FALSE_ALARMS / 2.0 / tests.max(1) as f64).ln()).sqrt();
    t - (2.515517 + t * (0.802853 + t * 0.010328)) / (1.0 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
}

fn student(freedom: f64) -> f64 {
    STUDENT.get(freedom as usize - 1).copied().unwrap_or(2.326 + 4.3 / freedom)
}

impl Judge {
    pub fn change(&self, tallies: &[Tally; 2]) -> Change {
        let weights = [self.factor.powi(2), 1.0];
        let over_sides = |term: fn(Tally, f64) -> f64| -> f64 {
            (0..2).map(|side| weights[side] * term(tallies[side], self.runs[side])).sum()
        };
        let sampling = self.deviations * over_sides(|tally, runs| tally.variance / (runs * runs)).sqrt();
        let between_runs = match self.runs[0] + self.runs[1] - 2.0 {
            freedom @ 1.0.. => {
                let pooled = over_sides(|tally, runs| (tally.squares - tally.sum.powi(2) / runs).max(0.0)) / freedom;
                student(freedom) * (pooled * (1.0 / self.runs[0] + 1.0 / self.runs[1])).sqrt()
            }
            _ => 0.0,
        };
        let [before, after] = [0, 1].map(|side| tallies[side].sum / self.runs[side]);
        let [before, after, delta, noise] = [before, after, after - self.factor * before, sampling.max(between_runs)]
            .map(|amount| (amount * self.scale).round() as i64);
        Change { before, after, delta, noise, significant: delta.saturating_abs() > noise }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_rises_with_the_number_of_tests() {
        let close = |found: f64, known: f64| (found - known).abs() < 0.02;
        assert!(close(deviations(1), 2.576) && close(deviations(100), 3.891));
        assert!(close(student(4.0), 3.747) && close(student(30.0), 2.457));
    }
}
