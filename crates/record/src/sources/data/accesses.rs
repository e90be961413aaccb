//! From a sample to the memory that it stalls on.

use std::sync::Arc;

use ascribe_data::{Found, Guess, Lines, Moment, Recoverer};
use ascribe_model::access::Recovery;
use ascribe_native::{RawFrame, Stack};

use super::locality::{FirstTouches, Nodes};
use super::locator::{Locator, Surroundings};
use super::planner::Planner;
use crate::process::{Cause, ProcessSnapshot};
use crate::sink::{Access, Place};
use crate::sources::heap::ProcessHeap;
use crate::unwind::{StackWalker, Trace, Unwound};

/// What serves all processes.
pub struct Shared {
    pub planner: Planner,
    pub nodes: Nodes,
    pub walker: StackWalker,
}

/// What one process's samples have shown so far.
pub struct Accesses {
    recoverer: Recoverer<Place>,
    lines: Lines,
    first_touches: FirstTouches,
    pub surroundings: Surroundings,
    pub blamed_samples: u64,
}

/// The same stack, with its leaf at the instruction that is blamed.
fn blaming(trace: &Arc<Trace>, pc: u64, instruction: u64) -> Arc<Trace> {
    let mut frames = trace.frames.clone();
    if let Some(RawFrame::Native { address, .. }) = frames.first_mut() {
        *address = address.wrapping_add(instruction.wrapping_sub(pc));
    }
    Arc::new(Trace { frames, kernel: Vec::new(), ..**trace })
}

/// The stack of a load that the hardware has sampled at `instruction`. If the interrupt came only in another function,
/// the sample's frames are not the load's, and neither are their locals.
pub fn at_instruction(
    unwound: &Unwound,
    process: &ProcessSnapshot,
    instruction: u64,
    access: &mut Access,
) -> Arc<Trace> {
    let Unwound { sample, trace, .. } = unwound;
    let pc = sample.stack.registers.map_or(instruction, |registers| registers.pc());
    // Generated code has frames only for the pc that was walked from.
    let Some((module, bias)) = process.module_at(instruction, sample.time) else { return trace.clone() };
    let address = instruction.wrapping_sub(*bias);
    if pc == instruction || module.function_at(address).is_some_and(|it| it.contains(&pc.wrapping_sub(*bias))) {
        return blaming(trace, pc, instruction);
    }
    if let Some(Place::Local { .. }) = access.place {
        access.place = Some(Place::OtherStack);
    }
    let frames = vec![RawFrame::Native { module: module.id, address }, RawFrame::Gap];
    Arc::new(Trace { frames, kernel: Vec::new(), ..**trace })
}

impl Accesses {
    pub fn new(interval: u64) -> Self {
        Self {
            recoverer: Recoverer::default(),
            lines: Lines::new(interval),
            first_touches: FirstTouches::default(),
            surroundings: Surroundings::default(),
            blamed_samples: 0,
        }
    }

    /// The access of a timer's sample. None if it fell after anything else.
    pub fn blame(
        &mut self,
        Unwound { sample, trace, trail, .. }: &Unwound,
        process: &ProcessSnapshot,
        heap: &mut ProcessHeap,
        shared: &mut Shared,
    ) -> Option<(Arc<Trace>, Access)> {
        let registers = sample.stack.registers.as_ref().filter(|_| trace.kernel.is_empty())?;
        let (tid, time) = (sample.tid, sample.time);
        let plan = shared.planner.plan(process, registers.pc(), time);
        let stack = Stack::new(registers.sp(), &sample.stack.bytes);
        let moment = Moment { time, registers, stack, caller: trail.get(1).copied(), memory: &process.memory };
        let mut locator = Locator { process, surroundings: &mut self.surroundings, heap, tid, time, registers };

        let operand = moment.blamed(&plan);
        let found = operand
            .filter(|it| !it.is_thread_local)
            .and_then(|it| self.recoverer.recover(it, &moment, &mut |guess| locator.locate(guess)));
        self.recoverer.look_ahead(&plan, &moment, &mut |guess| locator.locate(guess));
        let operand = operand?;
        self.blamed_samples += 1;

        let mut access = Access { stride: moment.large_stride(operand), ..Access::default() };
        if operand.is_thread_local {
            access.place = Some(Place::ThreadLocal);
            access.recovery = Some(Recovery::Exact);
        } else if let Some(Found { place, guess }) = found {
            let recovery = if plan.is_ahead { Recovery::Ahead } else { guess.recovery };
            access.place = place.or_else(|| locator.locate_elsewhere(guess.address, &mut shared.walker));
            access.recovery = Some(recovery);
            access.address = guess.has_element.then_some(guess.address);
            if guess.has_element && recovery.is_exact() {
                access.sharing = self.lines.touch(time, tid, guess.address, operand.is_write);
            }
        }
        access.locality = shared.nodes.locality(trace.pid, &self.first_touches, sample.stack.cpu, access.address);
        Some((blaming(trace, registers.pc(), operand.instruction), access))
    }

    /// The access at an address that came with the sample.
    pub fn reported(
        &mut self,
        Unwound { sample, trace, .. }: &Unwound,
        process: &ProcessSnapshot,
        heap: &mut ProcessHeap,
        shared: &mut Shared,
        address: u64,
    ) -> Option<Access> {
        let (registers, surroundings) = (sample.stack.registers.as_ref()?, &mut self.surroundings);
        let mut locator = Locator { process, surroundings, heap, tid: sample.tid, time: sample.time, registers };
        let recovery = Recovery::Reported;
        let guess = Guess { address, anchors: [address; 2], recovery, has_element: true, is_long_shot: false };
        let place = locator.locate(&guess).or_else(|| locator.locate_elsewhere(address, &mut shared.walker));
        let mut access = Access { place, address: Some(address), recovery: Some(recovery), ..Access::default() };
        if let Cause::FirstTouch { .. } = sample.cause {
            shared.nodes.note_first_touch(&mut self.first_touches, sample.stack.cpu, address);
        } else {
            access.locality = shared.nodes.locality(trace.pid, &self.first_touches, sample.stack.cpu, Some(address));
        }
        Some(access)
    }
}
