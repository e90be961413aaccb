//! Reads the stack that a signal has interrupted, for a sample in a handler on an alternate stack.
//!
//! That stack stands still while the handler runs. A late read is right if the thread is still in the same handler:
//! it still blocks more signals than before, and the registers that the kernel saved are still the sample's.

use ascribe_linux::{Pid, proc};
use ascribe_native::arch::StackSwitch;
use ascribe_native::{Memory, Stack};

const LARGEST_READ: usize = 256 << 10;

/// What was read while one handler ran. It also serves the samples that are decoded after the handler has returned.
pub struct Interrupted {
    context: Vec<u8>,
    pub bytes: Vec<u8>,
}

impl Interrupted {
    /// `previous` is what the thread's last sample was completed with.
    pub fn read(
        (pid, tid): (Pid, Pid),
        memory: &dyn Memory,
        switch: &StackSwitch,
        handler: &Stack<'_>,
        previous: Option<Self>,
    ) -> Option<Self> {
        let context = handler.bytes_at(switch.context.clone())?.to_vec();
        let bytes = memory.up_to(switch.interrupted_sp, LARGEST_READ);
        let is_in_handler = proc::blocked_signals(pid, tid).is_some_and(|blocked| blocked & !switch.mask != 0);
        if is_in_handler && memory.up_to(switch.context.start, context.len()) == context {
            return Some(Self { context, bytes });
        }
        previous.filter(|previous| previous.context == context)
    }

    pub fn context(&self) -> &[u8] {
        &self.context
    }
}
