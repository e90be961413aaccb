//! One copy of each stack, for sources that remember many things which come from few.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::unwind::Trace;

#[derive(Default)]
pub struct SharedTraces(FxHashSet<Arc<Trace>>);

impl SharedTraces {
    /// With a number that stands for the stack while the copy is held.
    pub fn share(&mut self, trace: &Arc<Trace>) -> (Arc<Trace>, usize) {
        let shared = self.0.get(trace).unwrap_or(trace).clone();
        self.0.insert(shared.clone());
        let number = Arc::as_ptr(&shared) as usize;
        (shared, number)
    }

    pub fn forget_unused(&mut self) {
        self.0.retain(|trace| Arc::strong_count(trace) > 1);
    }
}
