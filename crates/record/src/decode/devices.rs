//! What the source for accelerators needs of a process: the threads and stacks that its calls come from.

use std::sync::Arc;

use ascribe_accel::{Origin, Walked};
use ascribe_jvm::Chunk;
use ascribe_linux::{Pid, clock};
use ascribe_model::Track;
use ascribe_wire::device::StackDelta;

use super::{Copy, Trace, World};

/// How the files of OpenCL's common drivers start.
const DRIVERS: [&str; 7] =
    ["libpocl.", "libnvidia-opencl.", "libamdocl", "libigdrcl.", "libintelocl.", "libMesaOpenCL.", "libRusticlOpenCL."];

pub(super) fn is_opencl_driver(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|file| DRIVERS.iter().any(|start| file.starts_with(start)))
}

impl World {
    pub fn track_of(&mut self, pid: Pid, thread: Option<u64>) -> Arc<Track> {
        let tid = thread.map_or(pid, |inner| self.outer_id(pid, inner as Pid));
        Arc::new(self.announce(pid, tid, clock::monotonic()).clone())
    }

    /// Walks the `stack` that `delta` has led to.
    pub fn caller(
        &mut self,
        pid: Pid,
        thread: u64,
        time: u64,
        delta: &StackDelta,
        stack: Vec<u8>,
    ) -> Walked<Origin<Arc<Trace>>> {
        let frozen =
            delta.frozen_chunks().into_iter().map(|it| Chunk { sp: it.sp, bottom: it.bottom, words: it.words });
        let (time, registers) = (time.min(clock::monotonic()), Some(delta.registers.into()));
        let copy = Copy { time, registers, stack, is_exact: true, frozen: frozen.collect(), ..Copy::default() };
        let tid = self.outer_id(pid, thread as Pid);
        let (trace, _) = self.trace(pid, tid, copy, Vec::new());
        Walked {
            is_whole: trace.failure.is_none(),
            returns: self.tracer.trail().iter().map(|&(_, pc)| pc).collect(),
            slots: self.tracer.naming_slots().to_vec(),
            result: Origin { track: self.track_of(pid, Some(thread)), stack: Some(trace) },
        }
    }
}
