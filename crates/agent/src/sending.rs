//! Puts a record into one recorder's ring, or counts it as lost.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ascribe_wire::{Control, Encoder, Head, Ring};

/// After this much silence samples are only counted as lost, so that a dead recorder costs the program little.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(5);

/// The head is followed by at most `size` bytes from `body`.
pub fn send(ring: &Ring, head: &Head, size: usize, body: &impl Fn(&mut Encoder)) -> bool {
    let control = ring.control();
    let is_sent = control.silence() < SILENCE_LIMIT
        && ring.push(head.size() + size, |buffer| {
            let mut encoder = Encoder::new(buffer);
            encoder.head(head);
            body(&mut encoder);
        });
    if !is_sent {
        control.lost.fetch_add(1, Relaxed);
        if let Some(index) = Control::WEIGHED.iter().position(|&kind| kind == head.kind) {
            let [count, weight] = &control.lost_samples[index];
            count.fetch_add(1, Relaxed);
            weight.fetch_add(head.value, Relaxed);
        }
    }
    is_sent
}
