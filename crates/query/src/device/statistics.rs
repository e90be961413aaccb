//! How the times of one kernel's runs are distributed.

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::distribution::{Distribution, Ranked};

/// In nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Statistics {
    pub mean: i64,
    pub geometric_mean: i64,
    pub median: i64,
    pub p99: i64,
    pub min: i64,
    pub max: i64,
    pub deviation: i64,
    /// The deviation as a share of the mean.
    pub variation: f64,
}

#[derive(Default)]
struct Sums {
    count: f64,
    times: f64,
    logarithms: f64,
    /// Of the distances from the mean.
    squares: f64,
}

impl Statistics {
    /// Of each group.
    pub(super) fn of(times: &Distribution) -> FxHashMap<u32, Self> {
        let mut groups = FxHashMap::<u32, (Self, Sums)>::default();
        for Ranked { group, value, rank, count } in times.ranked() {
            let (row, sums) = groups.entry(group).or_insert((Self { min: value, ..Self::default() }, Sums::default()));
            sums.count += 1.0;
            sums.times += value as f64;
            sums.logarithms += (value as f64).ln();
            // `max` is still the value before this one.
            if rank == count / 2 + 1 {
                row.median = if count % 2 == 0 { row.max.midpoint(value) } else { value };
            }
            if rank == (count * 99).div_ceil(100) {
                row.p99 = value;
            }
            row.max = value;
        }
        for Ranked { group, value, .. } in times.ranked() {
            let (_, sums) = groups.entry(group).or_default();
            sums.squares += (value as f64 - sums.times / sums.count).powi(2);
        }
        groups.into_iter().map(|(group, (row, sums))| (group, row.with_means(&sums))).collect()
    }

    fn with_means(self, &Sums { count, times, logarithms, squares }: &Sums) -> Self {
        let (mean, deviation) = (times / count, (squares / (count - 1.0).max(1.0)).sqrt());
        Self {
            mean: mean.round() as i64,
            geometric_mean: (logarithms / count).exp().round() as i64,
            deviation: deviation.round() as i64,
            variation: if mean > 0.0 { deviation / mean } else { 0.0 },
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_measures_are_the_usual_ones() {
        let all = Statistics::of(&Distribution::new([(0, 800), (0, 100), (1, 5), (0, 400), (0, 200)].into_iter()));
        let it = all[&0];
        assert_eq!(
            [it.mean, it.geometric_mean, it.median, it.p99, it.min, it.deviation],
            [375, 283, 300, 800, 100, 310]
        );
        assert_eq!([all[&1].median, all[&1].max, all[&1].deviation], [5, 5, 0]);
    }
}
