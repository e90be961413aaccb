//! The two timers that sample a thread's first periods on one CPU, and what their samples stand for.
//!
//! A timer's first period is as long as its others, so none can have both a random phase and a fixed period. Instead
//! one timer fires once, anywhere in a first stretch. Another has a random period of one to two stretches, and hands
//! over to the inherited timer after [`REPEATS`] samples. A sample's weight is the inverse of the density of samples
//! at its place, so the expected weight of any part of the thread's time is that part's length.

pub const REPEATS: u32 = 16;
const STRETCHES_PER_PERIOD: u64 = 4;
const SHORTEST_STRETCH: u64 = 50_000;
/// The kernel lets a timer's later periods be no shorter.
const SHORTEST_PERIOD: u64 = 10_000;

#[derive(Clone, Copy)]
pub struct Stretch(u64);

#[derive(Clone, Copy, Debug)]
pub struct Timer {
    pub period: u64,
    pub samples: u32,
    /// How often it had fired at its last sample, and its count then.
    fired: u64,
    count: u64,
}

impl Timer {
    pub fn has_handed_over(&self) -> bool {
        self.samples == REPEATS && self.fired >= REPEATS.into()
    }
}

impl Stretch {
    pub fn of(period: u64) -> Self {
        Self((period / STRETCHES_PER_PERIOD).max(SHORTEST_STRETCH).min(period))
    }

    pub fn length(self) -> u64 {
        self.0
    }

    /// By then the second timer has handed over.
    pub fn latest_handover(self) -> u64 {
        2 * self.0 * u64::from(REPEATS)
    }

    /// Successive numbers get periods that are spread more evenly than random ones, so a pool's total varies less.
    pub fn timers(self, number: u64) -> [Timer; 2] {
        /// The fractional parts of the golden ratio and of the square root of two.
        const STEPS: [u64; 2] = [0x9e37_79b9_7f4a_7c15, 0x6a09_e667_f3bc_c909];

        let [first, second] =
            STEPS.map(|step| ((u128::from(number.wrapping_mul(step)) * u128::from(self.0)) >> 64) as u64);
        [(first + 1, 1), (self.0 + second, REPEATS)].map(|(period, samples)| Timer {
            period,
            samples,
            fired: 0,
            count: 0,
        })
    }

    /// `count` is the timer's at the sample. Where the kernel may not be sampled, a timer that fires there takes no
    /// sample and goes on, which only its count shows.
    pub fn weigh(self, timer: &mut Timer, count: u64, sees_kernel: bool) -> u64 {
        let since = count.saturating_sub(std::mem::replace(&mut timer.count, count));
        if timer.samples == 1 {
            let is_first = sees_kernel || since < timer.period + timer.period.max(SHORTEST_PERIOD);
            return if is_first { self.0 } else { 0 };
        }
        // A sample may come a little late, and the next then seems early.
        timer.fired += if sees_kernel { 1 } else { ((since + timer.period / 4) / timer.period).max(1) };
        if timer.fired > REPEATS.into() {
            return timer.period;
        }
        // In stretches. The nth sample lies anywhere from n to 2n.
        let (place, repeats) = ((timer.fired * timer.period) as f64 / self.0 as f64, f64::from(REPEATS));
        let possible = (1..=REPEATS).map(f64::from).filter(|&nth| (nth..2.0 * nth).contains(&place));
        let density: f64 = possible.map(|nth| 1.0 / nth).sum();
        let not_handed_over = (2.0 - place / repeats).min(1.0);
        (self.0 as f64 * not_handed_over / density) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: u64 = 1_000_000;

    /// What one thread's samples add up to, with the inherited timer's after the handover.
    fn sampled(number: u64, time: u64) -> u64 {
        let (stretch, mut total) = (Stretch::of(PERIOD), 0);
        let mut timers = stretch.timers(number);
        for timer in &mut timers {
            for nth in 1..=u64::from(timer.samples).min(time / timer.period) {
                total += stretch.weigh(timer, nth * timer.period, true);
            }
        }
        let inherited = time / PERIOD - timers[1].count / PERIOD;
        total + if timers[1].has_handed_over() { inherited * PERIOD } else { 0 }
    }

    #[test]
    fn a_pool_gets_its_time_however_little_each_thread_runs() {
        for time in (1..400).map(|step| 50_000 * step + 1) {
            let mean = (0..1000).map(|number| sampled(number, time)).sum::<u64>() / 1000;
            assert!(mean.abs_diff(time) <= time / 15, "{time} ns were sampled as {mean}");
        }
    }
}
