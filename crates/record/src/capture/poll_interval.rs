//! When to empty the rings, and when to send a batch. At 1 kHz, waking costs the recorder more than decoding does, so
//! it waits as long as nothing that it must read can vanish meanwhile.

use ascribe_linux::perf::Record;
use ascribe_model::IdHasher;

use super::batch::{Input, stack_bytes};
use crate::options::{Options, SourceKind, Target};
use crate::time::MILLISECOND;

const PROMPT: u64 = 10 * MILLISECOND;
const LEISURELY: u64 = 100 * MILLISECOND;
/// After a fork, an exit or a new mapping, more of them are likely.
const UNREST: u64 = 100 * MILLISECOND;
/// More stack copies than this would no longer be in the processor's cache when they are decoded.
const FULL_BATCH_BYTES: usize = 1 << 20;

pub struct PollInterval {
    /// The other sources poll, or read memory that the program soon reuses.
    may_be_leisurely: bool,
    /// The mean time between batches otherwise. Whoever asks for few samples wants few polls too.
    usual: u64,
    sent_at: u64,
    next_batch: u64,
    unrest_until: u64,
}

fn is_unrest(input: &Input) -> bool {
    match input {
        Input::Sample(..) => false,
        // A JIT keeps growing its code cache, and has no file that could vanish.
        Input::Change(Record::Mapped { mapping, .. }) => mapping.inode != 0,
        _ => true,
    }
}

impl PollInterval {
    pub fn new(options: &Options, has_perf_events: bool) -> Self {
        let only_samples = options.sources.iter().all(|it| matches!(it, SourceKind::Cpu | SourceKind::Counter { .. }));
        let may_be_leisurely =
            has_perf_events && only_samples && options.spans.is_empty() && !matches!(options.target, Target::Cgroup(_));
        let usual = options.period().clamp(PROMPT, LEISURELY / 2);
        Self { may_be_leisurely, usual, sent_at: 0, next_batch: 0, unrest_until: 0 }
    }

    pub fn wake_at(&self) -> u64 {
        self.next_batch
    }

    pub fn is_calm(&self) -> bool {
        self.next_batch >= self.sent_at + LEISURELY
    }

    /// A thread has taken its first sample, or a ring is filling up.
    pub fn hasten(&mut self) {
        self.next_batch = self.next_batch.min(self.sent_at + PROMPT);
    }

    pub fn is_due(&self, now: u64, pending: &[(u64, Input)]) -> bool {
        now >= self.next_batch || now >= self.sent_at + PROMPT && stack_bytes(pending) >= FULL_BATCH_BYTES
    }

    /// `hurry_until` is the decoder's wish.
    pub fn sending(&mut self, now: u64, pending: &[(u64, Input)], hurry_until: u64) {
        if pending.iter().any(|(_, input)| is_unrest(input)) || self.sent_at == 0 {
            self.unrest_until = now + UNREST;
        }
        let is_at_rest = now >= self.unrest_until.max(hurry_until);
        let (is_calm, mean) = (self.may_be_leisurely && is_at_rest, if is_at_rest { self.usual } else { PROMPT });
        // Polls at even distances would lock onto a program's own rhythm.
        let uneven = mean / 2 + IdHasher::new("poll").number(now as i64).finish().0 as u64 % mean;
        self.sent_at = now;
        self.next_batch = now + if is_calm { LEISURELY } else { uneven };
    }

    /// A process that is held at its exit waits for one more batch.
    pub fn send_another_soon(&mut self) {
        self.next_batch = self.sent_at + 2 * MILLISECOND;
    }
}
