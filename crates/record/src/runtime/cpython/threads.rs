//! An interpreter's threads: where each keeps its state, and what it is called.

use std::ops::Range;

use ascribe_native::Memory;
use ascribe_native::arch::thread_pointer_of;
use ascribe_wire::chain::{NO_STEP, Spec};

use super::interpreter::Interpreter;
use super::objects::Objects;

const MOST_THREADS: usize = 100_000;
/// Of a thread's descriptor, the part that holds its first keyed values or a pointer to them.
const DESCRIPTOR_BYTES: usize = 0x610;
const KEYED_VALUES_BYTES: usize = 1024;
/// The lock, with the mutexes and conditions that threads sleep on.
const GIL_BYTES: u64 = 216;

pub struct ThreadState {
    address: u64,
    /// Its `pthread_t`.
    pub descriptor: u64,
}

fn linked(memory: &dyn Memory, first: Option<u64>, next: u64) -> impl Iterator<Item = u64> {
    std::iter::successors(first, move |address| memory.pointer(address.wrapping_add(next))).take(MOST_THREADS)
}

fn words_at(memory: &dyn Memory, address: u64, len: usize) -> impl Iterator<Item = (u64, u64)> + use<> {
    let words: Vec<u64> = memory.up_to(address, len).as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)).collect();
    (0..).step_by(8).zip(words)
}

impl Interpreter {
    /// The main one is the last.
    fn states(&self, memory: &dyn Memory) -> Vec<u64> {
        let first = memory.pointer(self.runtime.wrapping_add(self.layout.first_interpreter));
        linked(memory, first, self.layout.next_interpreter).collect()
    }

    pub fn threads(&self, memory: &dyn Memory) -> Vec<ThreadState> {
        let mut threads = Vec::new();
        for state in self.states(memory) {
            let first = memory.pointer(state.wrapping_add(self.layout.first_thread));
            for address in linked(memory, first, self.layout.next_thread).take(MOST_THREADS - threads.len()) {
                if let Some(descriptor) = memory.pointer(address.wrapping_add(self.layout.thread_descriptor)) {
                    threads.push(ThreadState { address, descriptor });
                }
            }
        }
        threads
    }

    /// The way from any thread's pointer to its youngest frame. Each thread has its state under one key of the C
    /// library, whether or not it holds the GIL. Finding a known state there takes no knowledge of that library.
    /// It comes with how far a thread's pointer lies past its descriptor.
    pub fn find_paths(&self, memory: &dyn Memory) -> Option<(Spec, u64)> {
        let steps_of = |thread: &ThreadState| {
            let position =
                |address, len| words_at(memory, address, len).find(|it| it.1 == thread.address).map(|it| it.0);
            position(thread.descriptor, DESCRIPTOR_BYTES).map(|direct| vec![direct]).or_else(|| {
                let mut pointers = words_at(memory, thread.descriptor, DESCRIPTOR_BYTES).filter(|it| it.1 != 0);
                pointers.find_map(|(offset, values)| Some(vec![offset, position(values, KEYED_VALUES_BYTES)?]))
            })
        };
        let (mut steps, distance) = self.threads(memory).iter().rev().take(4).find_map(|thread| {
            Some((steps_of(thread)?, thread_pointer_of(memory, thread.descriptor)?.wrapping_sub(thread.descriptor)))
        })?;
        steps[0] = steps[0].wrapping_sub(distance);
        steps.push(self.layout.current_frame);
        let path = |last: &[u64]| {
            let mut path = [&steps, last].concat();
            path.resize(self.spec.path.len(), NO_STEP);
            path.try_into().ok()
        };
        // In 3.11 and 3.12, each call of the loop has a record that holds its youngest frame, and then the previous record.
        let (last, detour) = match self.layout.frame_in_current {
            Some(frame) => (vec![frame], vec![frame + 8, frame]),
            None => Default::default(),
        };
        Some((Spec { path: path(&last)?, detour: path(&detour)?, ..self.spec }, distance))
    }

    /// Where each interpreter's GIL lies.
    pub fn locks(&self, memory: &dyn Memory) -> Vec<Range<u64>> {
        let starts = if self.layout.minor < 12 {
            vec![self.runtime.wrapping_add(self.layout.gil)]
        } else {
            self.states(memory).iter().filter_map(|state| memory.pointer(state.wrapping_add(self.layout.gil))).collect()
        };
        starts.into_iter().map(|start| start..start.saturating_add(GIL_BYTES)).collect()
    }

    /// The dictionary in which `threading` keeps its running threads, once that has been imported.
    pub fn running_threads(&self, memory: &dyn Memory) -> Option<u64> {
        let objects = Objects { layout: &self.layout, memory };
        let modules = objects.pointer(*self.states(memory).last()?, self.layout.modules)?;
        objects.item(objects.module_globals(objects.item(modules, "threading")?)?, "_active")
    }

    pub fn thread_name(&self, memory: &dyn Memory, running_threads: u64, descriptor: u64) -> Option<String> {
        let objects = Objects { layout: &self.layout, memory };
        // The keys are the threads' descriptors, and an integer of that size is its own hash.
        let thread = objects.entries(running_threads)?.into_iter().find(|entry| entry.hash == descriptor)?;
        objects.string(objects.attribute(thread.value, "_name")?)
    }
}
