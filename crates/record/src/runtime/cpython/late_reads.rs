//! Reads a running thread's chain some milliseconds after its sample, where nothing can copy it at the interrupt.
//!
//! That is another moment of the same thread, and as fair a sample of its Python frames as the first. The sample's
//! native frames belong under them only if the thread has been at one instruction since before the sample.

use std::cell::RefCell;

use ascribe_linux::Pid;
use ascribe_linux::proc::ThreadFiles;
use ascribe_native::Memory;
use ascribe_wire::chain::{Chain, LARGEST_COPY, LINK_BYTES, Spec};
use rustc_hash::FxHashMap;

use super::code::reader;
use crate::time::SECOND;

/// The frames change while they are read, so two reads in a row must agree.
const MOST_READS: usize = 6;
/// A thread that is blocked by now is not where it used CPU time. A read of this age stands in.
const OLDEST_READ: u64 = SECOND;

#[derive(Default)]
pub struct LateRead {
    pub chain: Vec<u8>,
    pub has_stood_still: bool,
    read_at: u64,
    tried_at: u64,
}

#[derive(Default)]
pub struct LateReads {
    threads: FxHashMap<Pid, LateRead>,
    batch: u64,
}

thread_local! {
    /// Too large to clear for each copy.
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; LARGEST_COPY]);
}

/// It describes no code, since that can be read just as well afterwards.
pub fn read_chain(spec: &Spec, thread_pointer: u64, memory: &dyn Memory) -> Option<Vec<u8>> {
    let frame = spec.youngest_frame(thread_pointer, None, &mut reader(memory))?;
    BUFFER.with_borrow_mut(|buffer| {
        let len = spec.copy(frame, &mut reader(memory), |_| false, buffer);
        Some(buffer[..len].to_vec())
    })
}

fn root_of(chain: &[u8]) -> Option<(u64, u64)> {
    Chain::parse(chain)?.links().next_back().map(|link| (link.frame, link.identity))
}

fn hash_of(chain: &[u8]) -> Option<u64> {
    Chain::parse(chain).map(|chain| chain.hash())
}

/// The frames that two reads have in common, and whether all reads were like `earlier`.
fn read_again(spec: &Spec, thread_pointer: u64, memory: &dyn Memory, earlier: &[u8]) -> Option<(Vec<u8>, bool)> {
    let mut reads: Vec<Vec<u8>> = Vec::new();
    let has_old_root = |chain: &Vec<u8>| root_of(chain) == root_of(earlier);
    for _ in 0..MOST_READS {
        reads.extend(read_chain(spec, thread_pointer, memory));
        if let [.., one, other] = &reads[..]
            && has_old_root(one)
            && differing_links(one, other) == Some(0)
            && hash_of(one) != hash_of(earlier)
        {
            break;
        }
    }
    let has_stood_still = reads.iter().all(|chain| hash_of(chain) == hash_of(earlier));
    // A generator that yields while it is read has no caller any more, and looks like a root.
    let root = root_of(reads.iter().find(|it| has_old_root(it)).or(reads.iter().max_by_key(|it| it.len()))?);
    reads.retain(|chain| root_of(chain) == root);
    let (other, mut chain) = (reads.pop()?, reads.pop()?);
    chain.drain(..differing_links(&chain, &other)? * LINK_BYTES);
    Some((chain, has_stood_still))
}

/// How many of the youngest links of `one` the other lacks.
fn differing_links(one: &[u8], other: &[u8]) -> Option<usize> {
    let [one, other] = [one, other].map(Chain::parse);
    let (one, other) = (one?.links().rev(), other?.links().rev());
    let one: Vec<_> = one.collect();
    let same =
        one.iter().zip(other).take_while(|(one, other)| (one.frame, one.identity) == (other.frame, other.identity));
    Some(one.len() - same.count())
}

impl LateReads {
    pub fn begin_batch(&mut self, now: u64) {
        self.batch = now;
        self.threads.retain(|_, read| now.saturating_sub(read.tried_at) < OLDEST_READ);
    }

    pub fn of(
        &mut self,
        thread: ThreadFiles,
        spec: &Spec,
        thread_pointer: u64,
        memory: &dyn Memory,
    ) -> Option<&LateRead> {
        let now = self.batch;
        if self.threads.get(&thread.tid).is_none_or(|read| read.tried_at != now) {
            let read = self.threads.entry(thread.tid).or_default();
            let again = read_again(spec, thread_pointer, memory, &read.chain).filter(|_| thread.blocked().is_none());
            read.has_stood_still = false;
            read.tried_at = now;
            if let Some(again) = again {
                (read.chain, read.has_stood_still) = again;
                read.read_at = now;
            }
        }
        self.threads.get(&thread.tid).filter(|read| !read.chain.is_empty() && now - read.read_at < OLDEST_READ)
    }
}
