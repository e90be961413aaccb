//! When to empty the rings, and when to send a parcel. At 1 kHz, waking costs the recorder more than decoding does, so
//! it waits as long as nothing that it must read can vanish meanwhile.

use super::Input;
use crate::{MILLISECOND, Options, SourceKind};

const PROMPT: u64 = 10 * MILLISECOND;
const LEISURELY: u64 = 40 * MILLISECOND;
/// After a fork, an exit or a new mapping, more of them are likely.
const UNREST: u64 = 100 * MILLISECOND;
/// More stack copies than this would no longer be in the processor's cache when they are decoded.
const FULL_PARCEL_BYTES: usize = 1 << 20;
/// Of an exact copies' ring, which cannot wake us.
const FILL_BETWEEN_DRAINS: f64 = 0.2;

pub(crate) struct Tempo {
    /// The other sources poll, or read memory that the program soon reuses.
    may_be_leisurely: bool,
    sent_at: u64,
    drained_at: u64,
    next_drain: u64,
    next_parcel: u64,
    unrest_until: u64,
}

impl Tempo {
    pub fn new(options: &Options, has_perf_events: bool) -> Self {
        let only_samples = options.sources.iter().all(|it| matches!(it, SourceKind::Cpu | SourceKind::Counter { .. }));
        let may_be_leisurely = has_perf_events && only_samples && options.spans.is_empty();
        Self { may_be_leisurely, sent_at: 0, drained_at: 0, next_drain: u64::MAX, next_parcel: 0, unrest_until: 0 }
    }

    pub fn wake_at(&self) -> u64 {
        self.next_parcel.min(self.next_drain)
    }

    /// `filled` is the share of the fullest ring that was in use.
    pub fn drained(&mut self, now: u64, filled: f64) {
        let took = (now - std::mem::replace(&mut self.drained_at, now)) as f64;
        self.next_drain = now.saturating_add(((took * FILL_BETWEEN_DRAINS / filled.max(1e-9)) as u64).max(MILLISECOND));
    }

    pub fn is_due(&self, now: u64, pending: &[(u64, Input)]) -> bool {
        now >= self.next_parcel || now >= self.sent_at + PROMPT && super::stack_bytes(pending) >= FULL_PARCEL_BYTES
    }

    /// `hurry_until` is the decoder's wish.
    pub fn sending(&mut self, now: u64, pending: &[(u64, Input)], hurry_until: u64) {
        if pending.iter().any(|(_, input)| !matches!(input, Input::Sample(..))) || self.sent_at == 0 {
            self.unrest_until = now + UNREST;
        }
        let is_calm = self.may_be_leisurely && now >= self.unrest_until.max(hurry_until);
        (self.sent_at, self.next_parcel) = (now, now + if is_calm { LEISURELY } else { PROMPT });
    }

    /// A process that is held at its exit waits for one more parcel.
    pub fn send_another_soon(&mut self) {
        self.next_parcel = self.sent_at + 2 * MILLISECOND;
    }
}
