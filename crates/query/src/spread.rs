//! How evenly a selection lies over hosts or ranks, and which of them stand out.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::{Axis, Key, Selection};

pub const AXES: [Axis; 2] = [Axis::Host, Axis::Rank];

/// Iglewicz and Hoaglin's bound on a modified z-score.
const OUTLYING: f64 = 3.5;
/// Turns the median absolute deviation of a normal distribution into its standard deviation.
const MAD_TO_DEVIATION: f64 = 1.4826;
/// However alike the others are, a smaller distance from the median is of no interest.
const LEAST_DISTANCE: f64 = 0.1;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Member<'p> {
    pub name: &'p str,
    pub total: i64,
    pub outlier: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Spread<'p> {
    pub axis: String,
    pub count: usize,
    pub min: i64,
    pub median: i64,
    pub mean: i64,
    pub max: i64,
    pub outliers: usize,
    /// The farthest from the median first.
    pub members: Vec<Member<'p>>,
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

impl<'p> Selection<'p> {
    /// Nothing unless the axis has two values. One whose events all fail a filter on code or time counts with zero.
    pub fn spread_across(&self, axis: &Axis) -> Option<Spread<'p>> {
        let (profile, mut totals) = (self.profile, FxHashMap::default());
        for (index, (context, value)) in self.by_context().enumerate() {
            match profile.key(context, axis) {
                Key::Label(label) if label != profile.unknown() && self.admits(index) => {
                    *totals.entry(label).or_insert(0) += value;
                }
                _ => {}
            }
        }
        let count = Some(totals.len()).filter(|&count| count >= 2)?;
        let middle = median(totals.values().map(|&total| total as f64).collect());
        let distance = |total: i64| (total as f64 - middle).abs();
        let scatter = MAD_TO_DEVIATION * median(totals.values().map(|&total| distance(total)).collect());
        let sampling = (middle.abs() * self.sample_weight()).sqrt();
        let bound = (OUTLYING * scatter.max(sampling).max(self.sample_weight())).max(LEAST_DISTANCE * middle.abs());
        let member =
            |(&label, &total)| Member { name: profile.labels.get(label).name, total, outlier: distance(total) > bound };
        let mut members: Vec<_> = totals.iter().map(member).collect();
        members.sort_by_key(|member| (Reverse((distance(member.total) as i64, member.total)), member.name));
        Some(Spread {
            axis: axis.to_string(),
            count,
            min: *totals.values().min()?,
            median: middle as i64,
            mean: totals.values().sum::<i64>() / count as i64,
            max: *totals.values().max()?,
            outliers: members.iter().filter(|member| member.outlier).count(),
            members,
        })
    }
}
