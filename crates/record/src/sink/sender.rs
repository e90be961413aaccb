//! Takes batches to the write thread, and holds the decoder back while too much waits there. The backlog then thins the
//! samples, so that memory stays bounded however slow naming is.

use std::collections::VecDeque;
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::batch::DecodedBatch;
use super::entry::{Code, Entry};

const MOST_WAITING_BYTES: usize = 48 << 20;

pub struct BoundedSender {
    batches: SyncSender<DecodedBatch>,
    /// The receipt and the size of each batch that may still be waiting, the oldest first.
    waiting: VecDeque<(Weak<()>, usize)>,
}

fn size(entry: &Entry) -> usize {
    let (Code::Stack(trace) | Code::JavaStack(trace)) = &entry.code else { return size_of::<Entry>() };
    size_of::<Entry>() + size_of_val(&*trace.frames) / Arc::strong_count(trace)
}

impl BoundedSender {
    pub fn new(batches: SyncSender<DecodedBatch>) -> Self {
        Self { batches, waiting: VecDeque::new() }
    }

    /// False once the write thread has ended.
    pub fn send(&mut self, batch: DecodedBatch) -> bool {
        loop {
            self.waiting.retain(|(receipt, _)| receipt.strong_count() > 0);
            if self.waiting.iter().map(|(_, bytes)| bytes).sum::<usize>() <= MOST_WAITING_BYTES {
                break;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        let entries: usize = batch.sink.entries.iter().map(|(_, entry)| size(entry)).sum();
        self.waiting.push_back((Arc::downgrade(&batch.receipt), batch.modules.released_bytes + entries));
        self.batches.send(batch).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{RecvTimeoutError, sync_channel};

    use super::*;

    #[test]
    fn a_large_batch_holds_up_the_next_until_it_is_dropped() {
        let (sender, batches) = sync_channel(10);
        let mut large = DecodedBatch::default();
        large.modules.released_bytes = MOST_WAITING_BYTES + 1;
        let mut sender = BoundedSender::new(sender);
        assert!(sender.send(large));
        let next = std::thread::spawn(move || sender.send(DecodedBatch::default()));
        let large = batches.recv().unwrap();
        assert_eq!(batches.recv_timeout(Duration::from_millis(50)).err(), Some(RecvTimeoutError::Timeout));
        drop(large);
        assert!(next.join().unwrap());
    }
}
