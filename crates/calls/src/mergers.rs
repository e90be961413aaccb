//! The threads that merge one process's packets.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};

use ascribe_wire::calls::Arena;

use crate::Consumer;

/// Each has trees of its own, so more of them take more of the budget.
const MOST_THREADS: usize = 4;

/// Dropping it merges what is left, unfinished packets too.
pub struct Mergers {
    arena: Arc<Arena>,
    is_over: Arc<AtomicBool>,
    threads: Vec<JoinHandle<Box<dyn Consumer>>>,
}

fn merge(arena: &Arena, is_over: &AtomicBool, consumer: &mut dyn Consumer) {
    while !is_over.load(SeqCst) {
        arena.packets().merge_next(|packet| consumer.consume(arena, packet));
    }
}

impl Mergers {
    pub fn start<C: Consumer + Default + 'static>(arena: &Arc<Arena>) -> Mergers {
        let is_over = Arc::new(AtomicBool::new(false));
        let spawn = |_| {
            let (arena, is_over) = (arena.clone(), is_over.clone());
            let run = move || {
                let mut consumer: Box<dyn Consumer> = Box::new(C::default());
                merge(&arena, &is_over, &mut *consumer);
                consumer
            };
            thread::Builder::new().name("ascribe-merge".into()).spawn(run).ok()
        };
        let count = thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, MOST_THREADS));
        let threads = (0..count).filter_map(spawn).collect();
        Mergers { arena: arena.clone(), is_over, threads }
    }
}

impl Drop for Mergers {
    fn drop(&mut self) {
        self.is_over.store(true, SeqCst);
        self.arena.packets().wake_mergers();
        let mut consumers: Vec<_> = self.threads.drain(..).filter_map(|thread| thread.join().ok()).collect();
        if let Some(consumer) = consumers.first_mut() {
            for packet in self.arena.packets().close() {
                consumer.consume(&self.arena, packet);
            }
        }
    }
}
