//! Says which events' records a full ring has lost. The ring gives only their number.

use ascribe_linux::clock;
use ascribe_linux::perf::{Counter, Rate};
use rustc_hash::FxHashMap;

use super::batch::{Input, Measure};
use super::events::Plan;

#[derive(Default)]
struct RingLosses {
    by_ring: u64,
    /// Those that have been handed on.
    by_plan: Vec<u64>,
}

#[derive(Default)]
pub struct Losses(FxHashMap<u32, RingLosses>);

impl Losses {
    /// The CPU's ring has lost `count` more. `totals` are by plan, as its events have counted since Linux 6.0. Without
    /// them, all goes to the timer that is in charge.
    pub fn add(
        &mut self,
        cpu: u32,
        count: u64,
        totals: Option<Vec<u64>>,
        plans: &[Plan],
        is_fast: bool,
        inputs: &mut Vec<(u64, Input)>,
    ) {
        let ring = self.0.entry(cpu).or_default();
        ring.by_ring += count;
        ring.by_plan.resize(plans.len(), 0);
        let totals = totals.filter(|totals| totals.iter().any(|&total| total > 0)).unwrap_or_else(|| {
            let mut totals = ring.by_plan.clone();
            totals[usize::from(is_fast)] += ring.by_ring.saturating_sub(ring.by_plan.iter().sum());
            totals
        });
        for ((plan, total), reported) in plans.iter().zip(totals).zip(&mut ring.by_plan) {
            if total <= *reported {
                continue;
            }
            let count = total - *reported;
            *reported = total;
            let is_replaced = plan.measure == Measure::CpuTime && !plan.is_fast_timer && is_fast;
            let weight = match plan.spec.rate {
                Rate::Period(period) if plan.spec.counter != Counter::DUMMY && !is_replaced => {
                    count.saturating_mul(period)
                }
                _ => 0,
            };
            inputs.push((clock::monotonic(), Input::Lost { thread: None, count, measure: plan.measure, weight }));
        }
    }
}
