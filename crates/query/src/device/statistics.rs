//! How the times of one kernel's runs are distributed.

use serde::Serialize;

/// In nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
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

impl Statistics {
    pub(super) fn of(times: &mut [i64]) -> Option<Self> {
        times.sort_unstable();
        let (min, max, count) = (*times.first()?, *times.last()?, times.len());
        let mean_of =
            |term: &dyn Fn(f64) -> f64| times.iter().map(|&time| term(time as f64)).sum::<f64>() / count as f64;
        let mean = mean_of(&|time| time);
        let deviation = (mean_of(&|time| (time - mean).powi(2)) * count as f64 / (count - 1).max(1) as f64).sqrt();
        Some(Self {
            mean: mean.round() as i64,
            geometric_mean: mean_of(&f64::ln).exp().round() as i64,
            median: times[(count - 1) / 2].midpoint(times[count / 2]),
            p99: times[(count * 99).div_ceil(100) - 1],
            min,
            max,
            deviation: deviation.round() as i64,
            variation: if mean > 0.0 { deviation / mean } else { 0.0 },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_measures_are_the_usual_ones() {
        let it = Statistics::of(&mut [800, 100, 400, 200]).unwrap();
        assert_eq!(
            [it.mean, it.geometric_mean, it.median, it.p99, it.min, it.deviation],
            [375, 283, 300, 800, 100, 310]
        );
        assert_eq!(Statistics::of(&mut []), None);
    }
}
