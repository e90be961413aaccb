//! Java frames, for one unwinding worker.

use ascribe_jvm::{FrameCache, Unloading};
use ascribe_model::Batch;
use ascribe_native::{Memory, Unwinder};

use crate::runtime::interface::FrameWalker;
use crate::stack::StackSnapshot;

/// How the libraries start whose frames lie between a thread's start and its first Java frame.
const LAUNCHERS: [&str; 8] =
    ["libjvm.", "libjli.", "libjava.", "libc.", "libc-", "libpthread", "ld-musl", "libascribe-agent-loader-"];

pub struct JavaFrames(pub FrameCache);

impl FrameWalker for JavaFrames {
    fn begin_batch(&mut self, unloading: Unloading, now: u64) {
        self.0.begin_batch(unloading, now);
    }

    fn unwinder<'a>(&'a mut self, stack: &'a StackSnapshot, memory: &'a dyn Memory) -> Option<Box<dyn Unwinder + 'a>> {
        Some(Box::new(self.0.unwinder(memory, stack.time, &stack.frozen)))
    }

    fn confirm(&mut self, memory: &dyn Memory) -> bool {
        self.0.confirm(memory)
    }

    fn is_launcher(&self, file_name: &str) -> bool {
        LAUNCHERS.iter().any(|start| file_name.starts_with(start))
    }

    fn take_definitions(&mut self) -> Batch {
        std::mem::take(&mut self.0.definitions)
    }

    fn take_urgency(&mut self) -> bool {
        self.0.take_new_loader()
    }
}
