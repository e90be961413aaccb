//! The stack of a thread that is off the CPU.

use ascribe_linux::clock;
use ascribe_linux::proc::{Schedule, ThreadFiles};
use ascribe_native::arch::Registers;
use ascribe_native::{Failure, Memory};

use crate::platform;
use crate::process::ProcessTable;
use crate::sink::Detail;
use crate::stack::StackSnapshot;
use crate::unwind::{StackWalker, Trace};

const COPY_SIZES: [usize; 3] = [16 << 10, 128 << 10, 2 << 20];

/// None if the thread is not blocked, or has run since it had this `schedule`.
pub fn blocked_stack(
    files: ThreadFiles,
    schedule: Schedule,
    processes: &ProcessTable,
    walker: &mut StackWalker,
) -> Option<(Trace, Detail)> {
    let blocked = files.blocked()?;
    let process = processes.get(files.pid)?;
    let (snapshot, thread) = (&process.snapshot, process.threads.get(&files.tid)?);
    // /proc does not say which mode the registers are of, and a 64-bit stack hardly ever lies this low.
    if blocked.sp >> 32 == 0 && platform::of_process(files.pid).is_some_and(|it| !it.can_be_walked()) {
        let trace = Trace { pid: files.pid, failure: Some(Failure::NoRegisters), ..Trace::default() };
        return Some((trace, Detail::Blocked { system_call: None, on_monitor: false }));
    }
    let in_runtime =
        snapshot.readable_runtimes().find_map(|it| it.blocked_thread(&snapshot.memory, files.tid, &blocked));
    let in_runtime = in_runtime.unwrap_or_default();
    let mut trace = Trace::default();
    for size in COPY_SIZES {
        let bytes = snapshot.memory.up_to(blocked.sp, size);
        if files.schedule()? != schedule {
            return None;
        }
        let (is_all, now) = (bytes.len() < size, clock::monotonic());
        let mut stack = StackSnapshot::whole(now, Registers::frame(blocked.pc, blocked.sp, None), bytes);
        stack.resume = in_runtime.last_frame;
        stack.chain.clone_from(&in_runtime.chain);
        stack.scope = processes.scope_of(thread, now);
        (trace, _) = walker.trace(snapshot, files.tid, &mut stack);
        if trace.failure != Some(Failure::Cut) || is_all {
            break;
        }
    }
    // A `select` of no files is how older programs sleep.
    let is_sleep = blocked.first_argument == 0
        && matches!(blocked.system_call, Some(ascribe_linux::SYS_SELECT | libc::SYS_pselect6));
    let system_call = if is_sleep { Some(libc::SYS_nanosleep) } else { blocked.system_call };
    Some((
        trace,
        in_runtime.state.map_or(Detail::Blocked { system_call, on_monitor: in_runtime.is_on_monitor }, Detail::State),
    ))
}
