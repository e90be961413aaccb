//! The events of commands whose times have not been read yet. They are only ever asked about, never waited for.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, Once};

use ascribe_wire::device::{Message, Timing};
use ascribe_wire::now;

use super::driver::{Driver, Handle, Info};
use crate::device::digest;
use crate::device::sender::send;
use crate::entry::{guarded, lock};

/// A program that never waits has its events looked at after this many commands.
const POLL_EVERY: usize = 64;
/// One command may be stuck while later ones of its queue finish, so all are looked at after this many.
const SEARCH_EVERY: usize = 4096;
/// Beyond this many in a queue, the oldest are given up.
const MOST_PENDING: usize = 1 << 18;
/// Nanoseconds. After a wait the device is idle, so where waits come this often, collecting is put off until it is not.
const SHORT_WAIT: u64 = 1_000_000;

pub struct Command {
    pub driver: &'static Driver,
    pub call: u64,
    pub event: Handle,
    /// Where a download that the program did not wait for is written.
    pub download: Option<Range<usize>>,
}

struct Pending {
    /// By queue, oldest first.
    queues: BTreeMap<Handle, VecDeque<Command>>,
    added: usize,
    has_downloads: bool,
    collected_at: u64,
    is_put_off: bool,
    /// Kept for its capacity.
    timings: Vec<Timing>,
}

static PENDING: Mutex<Pending> = Mutex::new(Pending {
    queues: BTreeMap::new(),
    added: 0,
    has_downloads: false,
    collected_at: 0,
    is_put_off: false,
    timings: Vec::new(),
});
/// The process whose events these are.
static OWNER: AtomicU32 = AtomicU32::new(0);
/// The program can learn that a download is complete without a wait, and may have changed the bytes by the next one.
pub static PROGRAM_POLLS: AtomicBool = AtomicBool::new(false);

/// When events are looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    Poll,
    /// The program has waited, and has yet to see what its downloads brought.
    Wait,
    Search,
}

/// Returns the trigger, if it is time to look.
pub fn add(queue: Handle, command: Command) -> Option<Trigger> {
    static ONCE: Once = Once::new();
    // This late, it runs before whatever the driver and the loader do at exit.
    ONCE.call_once(|| {
        OWNER.store(std::process::id(), Relaxed);
        // SAFETY: the library is never unloaded.
        unsafe { libc::atexit(at_exit) };
    });
    let mut pending = lock(&PENDING);
    pending.has_downloads |= command.download.is_some();
    pending.queues.entry(queue).or_default().push_back(command);
    pending.added += 1;
    let trigger = if pending.added.is_multiple_of(SEARCH_EVERY) { Trigger::Search } else { Trigger::Poll };
    (pending.is_put_off || pending.added.is_multiple_of(POLL_EVERY)).then_some(trigger)
}

extern "C" fn at_exit() {
    if OWNER.load(Relaxed) == std::process::id() {
        guarded(|| collect(Trigger::Search, None));
    }
}

/// Whether the agent has a reference to `event`.
pub fn holds(event: Handle) -> bool {
    lock(&PENDING).queues.values().flatten().any(|command| command.event == event)
}

/// The call `returned` has just done so.
pub fn after_wait(returned: Option<u64>) {
    let (time, mut pending) = (now(), lock(&PENDING));
    pending.is_put_off = !pending.has_downloads && time < pending.collected_at + SHORT_WAIT;
    let is_put_off = pending.is_put_off;
    drop(pending);
    if !is_put_off {
        collect(Trigger::Wait, returned);
    } else if let Some(call) = returned {
        send(&Message::Collected { time, returned: Some([call, time]), timings: Vec::new() });
    }
}

/// Sends the times of the commands that have ended, and says that the call `returned` has just done so.
pub fn collect(trigger: Trigger, returned: Option<u64>) {
    let (began, mut pending) = (now(), lock(&PENDING));
    let (mut queues, mut timings) = (mem::take(&mut pending.queues), mem::take(&mut pending.timings));
    let had_downloads = mem::take(&mut pending.has_downloads);
    pending.collected_at = began;
    pending.is_put_off = false;
    drop(pending);
    timings.clear();
    for commands in queues.values_mut() {
        while let Some(timing) = commands.front().and_then(|command| command.finish(trigger)) {
            timings.push(timing);
            commands.pop_front();
        }
        if trigger == Trigger::Search {
            commands.retain(|command| command.finish(trigger).map(|timing| timings.push(timing)).is_none());
            let excess = commands.len().saturating_sub(MOST_PENDING);
            timings.extend(commands.drain(..excess).map(|command| command.release(None, None)));
        }
    }
    // A few empty queues are kept for their capacity.
    let is_crowded = queues.len() > 8;
    queues.retain(|_, commands| !is_crowded || !commands.is_empty());
    let has_content = returned.is_some() || !timings.is_empty();
    let message = Message::Collected { time: now(), returned: returned.map(|call| [call, began]), timings };
    if has_content {
        send(&message);
    }
    let mut pending = lock(&PENDING);
    pending.has_downloads |= had_downloads && queues.values().any(|commands| !commands.is_empty());
    for (queue, mut newer) in mem::replace(&mut pending.queues, queues) {
        pending.queues.entry(queue).or_default().append(&mut newer);
    }
    if let Message::Collected { timings, .. } = message {
        pending.timings = timings;
    }
}

impl Command {
    /// Lets go of the event if its command has ended or failed.
    fn finish(&self, trigger: Trigger) -> Option<Timing> {
        const EXECUTION_STATUS: u32 = 0x11d3;
        const COMPLETE: i32 = 0;
        const QUEUED: u32 = 0x1280;
        const START: u32 = 0x1282;
        const END: u32 = 0x1283;

        // Its bytes can be hashed only when the program has just waited for them.
        let download = self.download.clone().filter(|_| !PROGRAM_POLLS.load(Relaxed));
        if download.is_some() && trigger == Trigger::Poll {
            return None;
        }
        match self.driver.small_number(Info::Event, self.event, EXECUTION_STATUS) {
            Some(1..) => None,
            Some(COMPLETE) => {
                let time = |name| self.driver.number(Info::Profiling, self.event, name);
                let times = || Some([time(QUEUED)?, time(START)?, time(END)?]);
                let download = download.filter(|_| trigger == Trigger::Wait);
                Some(self.release(times(), download.and_then(|range| digest::of_unchecked(range.start, range.len()))))
            }
            _ => Some(self.release(None, None)),
        }
    }

    fn release(&self, times: Option<[u64; 3]>, hash: Option<u64>) -> Timing {
        self.driver.release_event(self.event);
        Timing { call: self.call, times, hash }
    }
}
