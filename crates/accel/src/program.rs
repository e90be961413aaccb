//! One process's use of accelerators: what OpenCL and CUDA have in common.

use std::sync::Arc;

use ascribe_model::Track;
use ascribe_wire::device::{Call, Message, Operation};

use crate::clock::SECOND;
use crate::cuda::Cuda;
use crate::event::Origin;
use crate::opencl::OpenCl;
use crate::output::Output;
use crate::state::DeviceState;

pub struct Program<S> {
    state: DeviceState<S>,
    opencl: OpenCl<S>,
    cuda: Cuda<S>,
}

impl<S: Clone> Program<S> {
    /// `main` is the process's first thread.
    pub fn new(main: Arc<Track>) -> Self {
        Self { state: DeviceState::new(main), opencl: OpenCl::default(), cuda: Cuda::default() }
    }

    /// `origin` is that of a call, or of a range.
    pub fn receive(&mut self, message: &Message, origin: Option<Origin<S>>, out: &mut Output<S>) {
        let Self { state, opencl, cuda } = self;
        let origin = || origin.unwrap_or_else(|| state.unknown_origin.clone());
        match *message {
            Message::Call { call: Call { id, begin, operation: Operation::Cuda { ref writes, is_command }, .. } } => {
                cuda.call(id, begin, writes, is_command, origin(), state);
            }
            Message::Call { ref call } => opencl.call(call, origin(), state, out),
            Message::Range { id, time, ref name, .. } => cuda.range(id, time, name.as_deref(), origin(), out),
            Message::Intercepting => {}
            Message::Device { ref device } => state.devices.describe(device, out.energy.add_device(device)),
            Message::Queue { id, device } => state.devices.open_queue(id, device),
            Message::Program { id, ref source } => state.devices.read_source(id, source),
            Message::Kernel { id, program, ref name, ref task } => state.devices.define_kernel(id, program, name, task),
            Message::Alias { id, parent, offset } => state.contents.alias(id, parent, offset),
            Message::Collected { time, returned, ref timings } => opencl.collected(time, returned, timings, state, out),
            Message::Freed { buffer, time } => {
                opencl.free(buffer, state, out);
                state.free(buffer, time, out);
            }
            Message::Copied { call, ref transfer } => cuda.copied(call, transfer, state),
            Message::Loading { call, input } => cuda.loading(call, input),
            Message::Activity { call, device, stream, start, end, ref activity } => {
                cuda.activity(call, (device, stream), [start, end], activity, state, out);
            }
            Message::Flushed { time } => cuda.flushed_at = time,
            Message::Dropped { count } => out.dropped = out.dropped.saturating_add(count),
        }
    }

    /// Lets go of what has been held back for long enough.
    pub fn expire(&mut self, now: u64, out: &mut Output<S>) {
        self.opencl.release_uploads(now, &mut self.state, out);
        self.cuda.settle_memory(now.saturating_sub(2 * SECOND), &mut self.state, out);
    }

    /// The process or the recording has ended at `time`.
    pub fn finish(mut self, time: u64, out: &mut Output<S>) {
        self.opencl.finish(time, &mut self.state, out);
        self.cuda.settle_memory(u64::MAX, &mut self.state, out);
        out.dropped = out.dropped.saturating_add(self.cuda.withheld());
    }
}
