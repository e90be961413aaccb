//! Spark SQL's operators.

use ascribe_dataflow::{Spark, Thread};
use ascribe_model::{Attributes, Batch};

use super::{Attribution, Attributor, Catalog, Sampled};
use crate::decode::Report;

impl Attributor for Spark {
    fn learn(&mut self, report: &Report, catalog: &mut Catalog) {
        let mut rows = Batch::default();
        for fact in &report.spark_facts {
            Spark::learn(self, Thread { pid: fact.pid, tid: fact.tid }, fact.time, &fact.text, &mut rows);
        }
        catalog.define(rows);
    }

    fn attribute(&mut self, &Sampled { track, entry, frames }: &Sampled, catalog: &mut Catalog) -> Option<Attribution> {
        let track = (!self.is_idle()).then(|| catalog.track(track))??;
        let thread = Thread { pid: track.pid as u32, tid: track.tid as u32 };
        // A wait's ends are known only roughly.
        let time = entry.time.saturating_add(entry.duration.unwrap_or(0) / 2);
        let found = Spark::attribute(self, thread, time, frames, |frame| catalog.place_of(frame))?;
        let mut rows = Batch::default();
        self.add_listings(&found, |id| catalog.is_new(id), &mut rows);
        catalog.define(rows);
        let task = found.task.map(|task| (Attributes::TASK.into(), task));
        Some(Attribution { path: found.path, attributes: task.into_iter().collect() })
    }
}
