//! Takes reports to the write thread, and holds the decoder back while too much waits there. The backlog then thins the
//! samples, so that memory stays bounded however slow naming is.

use std::collections::VecDeque;
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Code, Entry, Report};

const MOST_WAITING_BYTES: usize = 48 << 20;

pub(crate) struct Courier {
    reports: SyncSender<Report>,
    /// The receipt and the size of each report that may still be waiting, the oldest first.
    waiting: VecDeque<(Weak<()>, usize)>,
}

fn size(entry: &Entry) -> usize {
    let (Code::Stack(trace) | Code::JavaStack(trace)) = &entry.code else { return size_of::<Entry>() };
    size_of::<Entry>() + size_of_val(&*trace.frames) / Arc::strong_count(trace)
}

impl Courier {
    pub fn new(reports: SyncSender<Report>) -> Self {
        Self { reports, waiting: VecDeque::new() }
    }

    /// False once the write thread has ended.
    pub fn deliver(&mut self, report: Report) -> bool {
        loop {
            self.waiting.retain(|(receipt, _)| receipt.strong_count() > 0);
            if self.waiting.iter().map(|(_, bytes)| bytes).sum::<usize>() <= MOST_WAITING_BYTES {
                break;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        let bytes = report.entries.iter().map(|(_, entry)| size(entry)).sum();
        self.waiting.push_back((Arc::downgrade(&report.receipt), bytes));
        self.reports.send(report).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{RecvTimeoutError, sync_channel};

    use ascribe_model::Id;
    use ascribe_native::RawFrame;

    use super::*;
    use crate::decode::Trace;

    #[test]
    fn a_large_report_holds_up_the_next_until_it_is_dropped() {
        let (sender, reports) = sync_channel(10);
        let frames = vec![RawFrame::Gap; MOST_WAITING_BYTES / size_of::<RawFrame>()];
        let entry = Entry::sample(0, Id(0), 1, Code::Stack(Arc::new(Trace { frames, ..Trace::default() })));
        let mut courier = Courier::new(sender);
        assert!(courier.deliver(Report { entries: vec![(Id(0), entry)], ..Report::default() }));
        let next = std::thread::spawn(move || courier.deliver(Report::default()));
        let large = reports.recv().unwrap();
        assert_eq!(reports.recv_timeout(Duration::from_millis(50)).err(), Some(RecvTimeoutError::Timeout));
        drop(large);
        assert!(next.join().unwrap());
    }
}
