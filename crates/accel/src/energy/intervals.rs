//! From one meter's readings to intervals with their energy.
//!
//! NVML's counter moves in steps, as much as 100 ms apart. Between two readings it may have moved once or twice, and
//! the power would then seem double. So a step's energy is spread over the usual time between steps.

use crate::clock::SECOND;

/// Shorter than half of the longest step, so that such a counter is seen to stand still.
pub(super) const READ_EVERY: u64 = SECOND / 25;
const SHORTEST_INTERVAL: u64 = 2 * READ_EVERY;
/// Where steps come faster than readings, one more or less changes an interval this long but little.
const SHORTEST_OF_MANY_STEPS: u64 = 6 * READ_EVERY;
/// What an H200 does. It counts as much as this many measured steps.
const LIKELY_STEP: u64 = SECOND / 10;
const LIKELY_STEP_WEIGHT: u64 = 20;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Interval {
    pub from: u64,
    pub to: u64,
    pub microjoules: u64,
}

pub(super) struct Intervals {
    is_stepped: bool,
    read_at: u64,
    /// The last interval's end, and the energy since.
    end: u64,
    microjoules: u64,
    /// When a reading last showed a step. None until one has.
    stepped_at: Option<u64>,
    has_stood_still: bool,
    steps: u64,
    time_of_steps: u64,
}

impl Intervals {
    pub fn new(is_stepped: bool, now: u64) -> Self {
        let (steps, time_of_steps) = (LIKELY_STEP_WEIGHT, LIKELY_STEP_WEIGHT * LIKELY_STEP);
        Self {
            is_stepped,
            read_at: now,
            end: now,
            microjoules: 0,
            stepped_at: None,
            has_stood_still: false,
            steps,
            time_of_steps,
        }
    }

    fn close(&mut self, from: u64, to: u64) -> Interval {
        self.end = to;
        Interval { from, to, microjoules: std::mem::take(&mut self.microjoules) }
    }

    /// `microjoules` is what the meter has gained since the reading before.
    pub fn add(&mut self, now: u64, microjoules: u64, is_last: bool) -> Option<Interval> {
        let before = std::mem::replace(&mut self.read_at, now);
        self.microjoules += microjoules;
        if !self.is_stepped {
            return (is_last || now - self.end >= SHORTEST_INTERVAL).then(|| self.close(self.end, now));
        }
        if microjoules == 0 {
            self.has_stood_still = true;
            return (is_last && self.microjoules > 0).then(|| self.close(self.end, now));
        }
        let Some(stepped_at) = self.stepped_at.replace(now) else {
            // The first step began before the recording did.
            self.close(before, if self.has_stood_still { before.midpoint(now) } else { now });
            return None;
        };
        if !self.has_stood_still {
            return (is_last || now - self.end >= SHORTEST_OF_MANY_STEPS).then(|| self.close(self.end, now));
        }
        let step = self.time_of_steps / self.steps;
        let count_in = |time: u64| ((time + step / 2) / step).max(1);
        self.steps += count_in(now - stepped_at);
        self.time_of_steps += now - stepped_at;
        let length = count_in(before.midpoint(now).saturating_sub(self.end)) * step;
        let to = (self.end + length).clamp(before, now);
        Some(self.close(to.saturating_sub(length), to))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn even_power_reads_even_whatever_the_steps_and_the_phase() {
        const MILLISECOND: u64 = SECOND / 1000;
        const WATTS: u64 = 300;
        for (step, tolerance) in [(100, 0.03), (20, 0.1), (1, 0.1)].map(|(it, tolerance)| (it * MILLISECOND, tolerance))
        {
            for start in (0..100).map(|phase| SECOND + phase * MILLISECOND) {
                let counter = |time: u64| time / step * step * WATTS / 1000;
                // A call of NVML takes some milliseconds, and now and then more.
                let delays = [3, 4, 3, 15, 3].into_iter().cycle().take(200);
                let (mut intervals, mut now, mut total) = (Intervals::new(true, start), start, 0);
                for delay in delays {
                    let before = now;
                    now += READ_EVERY + delay * MILLISECOND;
                    let Some(it) = intervals.add(now, counter(now) - counter(before), false) else { continue };
                    let watts = it.microjoules as f64 * 1000.0 / (it.to - it.from) as f64;
                    assert!((watts / WATTS as f64 - 1.0).abs() < tolerance, "{step} {start} {it:?}: {watts} W");
                    total += it.microjoules;
                }
                assert!(total as f64 > 0.95 * (counter(now) - counter(start)) as f64);
            }
        }
    }
}
