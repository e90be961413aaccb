//! `record --push`: a thread that sends each finished chunk. The chunks on the disk are its queue.

mod destination;
mod request;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use ascribe_model::{Diagnostic, Status};
use ascribe_record::Options;
use ascribe_store::{Recording, chunks};
pub use destination::Destination;
use request::Answer;

/// An empty file in a chunk that is not to be sent again.
const PUSHED: &str = ".pushed";
const LOOK_EVERY: Duration = Duration::from_millis(250);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(3600);
/// A command's exit waits this long at most for the last chunks.
const LAST_CHANCE: Duration = Duration::from_secs(5);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The directories to send, and what has become of them.
struct Queue {
    output: PathBuf,
    rotates: bool,
    name: String,
    /// All before this have been dealt with.
    next: u64,
    /// How many chunks were dropped, by the warning that says why.
    dropped: BTreeMap<String, i64>,
    last_failure: Option<String>,
    later_warnings: Arc<Mutex<Vec<Diagnostic>>>,
}

impl Queue {
    fn numbers(&self) -> Vec<u64> {
        if self.rotates { chunks::numbers_in(&self.output) } else { vec![0] }
    }

    fn path(&self, number: u64) -> PathBuf {
        if self.rotates { chunks::path_of(&self.output, number) } else { self.output.clone() }
    }

    fn count_dropped(&mut self, count: u64, cause: &str) {
        let message = format!("a chunk did not reach {}: {cause}", self.name);
        *self.dropped.entry(message.clone()).or_default() += count as i64;
        lock(&self.later_warnings)
            .push(Diagnostic { count: count as i64, ..Diagnostic::warning("push-dropped", message) });
    }

    /// The oldest that waits. Those that `--keep` has deleted meanwhile are counted.
    fn oldest(&mut self) -> Option<PathBuf> {
        let first = self.next;
        for number in self.numbers().into_iter().filter(|&number| number >= first) {
            if number > self.next {
                let cause = self.last_failure.as_deref().unwrap_or("sending was too slow");
                self.count_dropped(number - self.next, &format!("--keep deleted it first, since {cause}"));
            }
            self.next = number;
            if !self.path(number).join(PUSHED).exists() {
                return Some(self.path(number));
            }
            self.next += 1;
        }
        None
    }

    fn settle(&mut self, chunk: &Path, refusal: Option<String>) {
        let _ = fs::write(chunk.join(PUSHED), "");
        if let Some(cause) = refusal {
            self.count_dropped(1, &cause);
        }
        self.next += 1;
        self.last_failure = None;
    }
}

struct Sending {
    destination: Destination,
    queue: Arc<Mutex<Queue>>,
    backoff: Duration,
    not_before: Instant,
}

impl Sending {
    /// Returns whether a chunk has been dealt with.
    fn send_oldest(&mut self) -> bool {
        let Some(chunk) = lock(&self.queue).oldest().filter(|_| Instant::now() >= self.not_before) else {
            return false;
        };
        let body = match Recording::open(&chunk) {
            Ok(Some(recording)) if recording.status == Status::Recording => return false,
            // It is being made or deleted, or a recorder was killed as it began it.
            Ok(None) if chunk.exists() && lock(&self.queue).numbers().last() > chunks::number_of(&chunk).as_ref() => {
                Ok(Vec::new())
            }
            Ok(None) => return false,
            _ => request::body(&chunk, &self.destination),
        };
        let refusal = match body
            .map(|body| if body.is_empty() { Answer::Accepted } else { request::send(&body, &self.destination) })
        {
            Ok(Answer::Accepted) => None,
            Ok(Answer::Refused(cause)) => Some(cause),
            Ok(Answer::Unavailable(cause, asked)) => {
                // A fleet must not come back all at once.
                let jitter = 0.5 + (RandomState::new().hash_one(0) % 1000) as f64 / 1000.0;
                let pause = asked.unwrap_or_default().min(LONGEST_ASKED_PAUSE).max(self.backoff.mul_f64(jitter));
                self.not_before = Instant::now() + pause;
                self.backoff = (self.backoff * 2).min(LONGEST_PAUSE);
                lock(&self.queue).last_failure = Some(cause);
                return false;
            }
            Err(_) if !chunk.exists() => return false,
            Err(error) => Some(format!("{error:#}")),
        };
        self.backoff = FIRST_PAUSE;
        lock(&self.queue).settle(&chunk, refusal);
        true
    }

    fn run(mut self, ended: &Receiver<()>) {
        while ended.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
            while self.send_oldest() {}
        }
        let deadline = Instant::now() + LAST_CHANCE;
        while lock(&self.queue).oldest().is_some() && self.not_before.max(Instant::now()) < deadline {
            if !self.send_oldest() {
                thread::sleep(Duration::from_millis(20));
            }
        }
    }
}

pub struct Pusher {
    queue: Arc<Mutex<Queue>>,
    /// Dropped when the recording has ended.
    ending: Sender<()>,
    /// Disconnected when the thread has.
    done: Receiver<()>,
}

impl Pusher {
    pub fn start(destination: Destination, options: &Options) -> Self {
        let mut queue = Queue {
            output: options.output.clone(),
            rotates: options.rotation.is_some(),
            name: destination.name.clone(),
            next: 0,
            dropped: BTreeMap::new(),
            last_failure: None,
            later_warnings: options.later_warnings.clone(),
        };
        queue.next = queue.numbers().first().copied().unwrap_or(1);
        let (queue, (ending, ended), (is_running, done)) = (Arc::new(Mutex::new(queue)), channel(), channel());
        let sending = Sending { destination, queue: queue.clone(), backoff: FIRST_PAUSE, not_before: Instant::now() };
        let _ = thread::Builder::new().name("ascribe-push".into()).spawn(move || {
            let _is_running: Sender<()> = is_running;
            sending.run(&ended);
        });
        Self { queue, ending, done }
    }

    /// Returns what the user should know.
    pub fn finish(self) -> Vec<String> {
        drop(self.ending);
        let _ = self.done.recv_timeout(LAST_CHANCE);
        let mut queue = lock(&self.queue);
        queue.oldest();
        let mut warnings: Vec<_> =
            queue.dropped.iter().map(|(why, count)| format!("{why} ({count} dropped)")).collect();
        let is_waiting = |&number: &u64| number >= queue.next && !queue.path(number).join(PUSHED).exists();
        let waiting = queue.numbers().into_iter().filter(is_waiting).count();
        if waiting > 0 {
            let cause = queue.last_failure.as_deref().unwrap_or("it has not answered in time");
            let outlook =
                if queue.rotates { "the next recorder in this folder sends them" } else { "the profile is saved" };
            warnings.push(format!("{waiting} of the chunks have not reached {}: {cause}; {outlook}", queue.name));
        }
        warnings
    }
}
