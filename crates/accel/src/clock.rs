//! Puts a device's times on the host's clock.
//!
//! A command was queued during its call, and had ended when it was collected. Each command thus brackets the offset
//! between the clocks. The brackets are intersected, and widened as time passes, since the clocks drift.

pub(crate) const SECOND: u64 = 1_000_000_000;

/// Quartz clocks differ by less than one part in this many.
const DRIFT: u64 = 5000;

#[derive(Default)]
pub(crate) struct Clock(Option<Bracket>);

#[derive(Clone, Copy)]
struct Bracket {
    low: i128,
    high: i128,
    /// It moves only when it must, so that a queue's commands keep their distances.
    offset: i128,
    at: u64,
}

impl Clock {
    /// Moves the times at which a command was queued, started and ended. Nothing if they make no sense.
    pub fn align(&mut self, times: [u64; 3], [begin, returned]: [u64; 2], collected: u64) -> Option<[u64; 3]> {
        let [queued, start, end] = times.map(i128::from);
        if start == 0 || end < start {
            return None;
        }
        let queued = if queued == 0 { start } else { queued.min(start) };
        let low = i128::from(begin) - queued;
        let high = (i128::from(returned) - queued).min(i128::from(collected) - end).max(low);
        let own = Bracket { low, high, offset: low.midpoint(high), at: begin };
        let bracket = self.0.and_then(|known| known.narrowed(own)).unwrap_or(own);
        self.0 = Some(bracket);
        Some([queued, start, end].map(|time| (time + bracket.offset).clamp(0, u64::MAX.into()) as u64))
    }
}

impl Bracket {
    /// Nothing if a clock has jumped.
    fn narrowed(self, new: Self) -> Option<Self> {
        let drift = i128::from(self.at.abs_diff(new.at).div_ceil(DRIFT));
        let (low, high) = ((self.low - drift).max(new.low), (self.high + drift).min(new.high));
        (low <= high).then(|| Self { low, high, offset: self.offset.clamp(low, high), at: new.at })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(8), ..ProptestConfig::with_cases(64) })]

        #[test]
        fn commands_stay_in_order_and_near_their_true_times(
            offset in 1..1u64 << 62,
            parts_per_million in -150..150i64,
            calls in prop::collection::vec((0..2_000u64, 0..2_000u64, 0..50_000u64), 100..200),
        ) {
            let on_device = |time: u64| (time + offset).wrapping_add_signed(time as i64 * parts_per_million / 1_000_000);
            let (mut clock, mut begin, mut error) = (Clock::default(), 1_000_000, 0);
            for (before, after, delay) in calls {
                let truth = [before, before + delay, before + delay + 10_000].map(|time| begin + time);
                let call = [begin, begin + before + after];
                let [queued, start, end] = clock.align(truth.map(on_device), call, truth[2] + 5_000).unwrap();
                prop_assert!(call[0] <= queued && queued <= call[1] && queued <= start && start <= end);
                begin += 100_000;
                error = start.abs_diff(truth[1]);
            }
            prop_assert!(error < 1_000, "{error} ns");
        }
    }

    #[test]
    fn missing_and_reversed_times_are_refused() {
        for times in [[0, 0, 0], [5, 9, 7]] {
            assert_eq!(Clock::default().align(times, [1, 2], 3), None);
        }
    }
}
