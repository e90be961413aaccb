//! Each chunk of a rotating recorder opens with its levels in full, so that it can be read alone. Read in a row, the
//! levels of one chunk end where the next begins.

use std::collections::HashMap;
use std::sync::mpsc::SyncSender;

use ascribe_model::{Batch, Event, Id, Metric, Unit, metric};

use crate::parts::Message;

pub struct ChunkLevels {
    metrics: [Id; metric::LEVELS.len()],
    /// The value and the samples that would cancel the current chunk's, by all else that an event says.
    sums: HashMap<Event, (i64, i64)>,
}

impl Default for ChunkLevels {
    fn default() -> Self {
        Self { metrics: metric::LEVELS.map(|name| Metric::new(name, Unit::Bytes).id), sums: HashMap::new() }
    }
}

impl ChunkLevels {
    pub fn pass_on(&mut self, message: Message, sender: &SyncSender<Message>) -> anyhow::Result<()> {
        match &message {
            Message::Rows(batch) => {
                for event in batch.events.iter().filter(|event| self.metrics.contains(&event.metric)) {
                    let sum = self.sums.entry(Event { time: 0, value: 0, samples: 0, ..*event }).or_default();
                    *sum = (sum.0.saturating_sub(event.value), sum.1.saturating_sub(event.samples));
                }
            }
            Message::Begin(next, _) if !self.sums.is_empty() => {
                let ends = self.sums.drain().filter(|(_, sum)| *sum != (0, 0));
                let events =
                    ends.map(|(event, (value, samples))| Event { time: next.started, value, samples, ..event });
                sender.send(Message::Rows(Batch { events: events.collect(), ..Batch::default() }))?;
            }
            _ => {}
        }
        Ok(sender.send(message)?)
    }
}
