//! The spans that agents send: invocations that `--span` times.

use ascribe_attach::pattern;
use ascribe_model::{Metric, Unit, metric};

use super::{Observation, Observed, Source};
use crate::Options;
use crate::decode::{Code, Detail, Entry, World};

pub(super) struct Spans {
    metric: Metric,
    is_declared: bool,
    /// The patterns that no span has matched so far.
    unmatched: Vec<String>,
}

impl Spans {
    pub fn new(options: &Options) -> Self {
        let metric = Metric::new(metric::SPAN, Unit::Nanoseconds);
        Self { metric, is_declared: false, unmatched: options.spans.clone() }
    }
}

impl Source for Spans {
    /// Its metric comes with the first span, since most recordings have none.
    fn metrics(&self) -> Vec<Metric> {
        Vec::new()
    }

    fn observe(&mut self, &Observation { time, pid, tid, ref what }: &Observation, world: &mut World) {
        if let Observed::Span { name, duration } = what {
            if !std::mem::replace(&mut self.is_declared, true) {
                world.out.batch.metrics.push(self.metric.clone());
            }
            self.unmatched.retain(|wanted| !pattern::names(wanted, name));
            let entry = Entry::counted(time, time.saturating_add(*duration), self.metric.id, *duration, Code::Nothing);
            world.emit(pid, tid, entry.with(Detail::Span(name.clone())));
        }
    }

    fn finish(&mut self, world: &mut World) {
        for wanted in &self.unmatched {
            let message =
                format!("--span {wanted} timed nothing: no Java method of that name began and ended while recording");
            world.warn("no-spans", &message);
        }
    }
}
