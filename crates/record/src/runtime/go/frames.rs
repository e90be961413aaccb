//! The step from a Go frame to its caller.

use std::sync::{Arc, Weak};

use ascribe_native::arch::Recipe;
use ascribe_native::{Cursor, Entered, Failure, GoTable, Memory, RawFrame, Stack, Step, Unwinder, Walk};

use super::arch;
use super::switches::{LateReads, Switch};
use crate::runtime::interface::{FrameWalker, Outcome, Unloading, Walked};
use crate::stack::StackSnapshot;

/// The runtime makes it look as if the interrupted instruction had called these.
const INJECTED: [&[u8]; 3] = [b"runtime.asyncPreempt", b"runtime.sigpanic0", b"runtime.sigpanic"];
/// It runs on the goroutine's stack, and makes it look as if the call of C had called it.
const CALLBACK: &[u8] = b"runtime.cgocallback";
const CALL_OF_C: &[u8] = b"runtime.asmcgocall";

pub struct GoFrames {
    /// A worker's caches outlive their process a little, and must not keep its file open.
    table: Weak<GoTable>,
    bias: u64,
    switch: Option<Switch>,
    late_reads: LateReads,
}

struct GoUnwinder<'a> {
    table: Arc<GoTable>,
    bias: u64,
    memory: &'a dyn Memory,
    switch: &'a mut Option<Switch>,
}

impl GoFrames {
    pub fn new(table: &Arc<GoTable>, bias: u64) -> Self {
        Self { table: Arc::downgrade(table), bias, switch: None, late_reads: LateReads::default() }
    }
}

impl Unwinder for GoUnwinder<'_> {
    fn owns(&self, pc: u64) -> bool {
        self.table.function_at(pc.wrapping_sub(self.bias)).is_some()
    }

    fn step(&mut self, cursor: &mut Cursor, stack: &Stack<'_>, walk: &mut Walk) -> Result<Step, Failure> {
        let is_interrupted = cursor.entered == Entered::Interrupted;
        // A call may be the last instruction of its function.
        let address = cursor.registers.pc().wrapping_sub(self.bias).wrapping_sub((!is_interrupted).into());
        let function = self.table.function_at(address).ok_or(Failure::BadFrame)?;
        walk.frames.push(RawFrame::Native { module: self.table.module().id, address });
        if function.is_first() {
            return Ok(Step::Root);
        }
        let bytes = function.frame_bytes(address).ok_or(Failure::NoUnwindInfo)?;
        if function.may_switch_stacks() && function.name() != CALLBACK {
            // It saves the frame pointer first and keeps its own, which shows whether the stack is still the same.
            let frame_pointer = match function.name() {
                CALL_OF_C if !is_interrupted => arch::frame_pointer_before_c(&cursor.registers, stack, self.memory),
                _ => cursor.registers.bp(),
            };
            let frame_pointer = frame_pointer.ok_or(Failure::OtherStack)?;
            let is_intact = frame_pointer == arch::frame_pointer(cursor.registers.sp(), bytes);
            // The scheduler clears it when it leaves a goroutine for good.
            if frame_pointer == 0 {
                return Ok(Step::Root);
            } else if !is_intact {
                *self.switch = Some(Switch { frame_pointer, has_frame: bytes > 0 });
                return Err(Failure::OtherStack);
            }
        }
        let recipe = if bytes == 0 { Recipe::FRAMELESS } else { arch::recipe(bytes.min(1 << 30) as i32) };
        let entered = if INJECTED.contains(&function.name()) { Entered::Interrupted } else { Entered::FromNative };
        *cursor = recipe.caller(&cursor.registers, stack, entered)?;
        if entered == Entered::Interrupted {
            arch::undo_injected_call(&mut cursor.registers, stack)?;
        }
        Ok(Step::Caller)
    }
}

impl FrameWalker for GoFrames {
    fn begin_batch(&mut self, _: Unloading, now: u64) {
        self.late_reads.batch = now;
    }

    fn unwinder<'a>(&'a mut self, _: &'a StackSnapshot, memory: &'a dyn Memory) -> Option<Box<dyn Unwinder + 'a>> {
        self.switch = None;
        Some(Box::new(GoUnwinder { table: self.table.upgrade()?, bias: self.bias, memory, switch: &mut self.switch }))
    }

    fn finish(&mut self, walked: &Walked, walk: &mut Walk, outcome: &mut Outcome) {
        if outcome.failure == Some(Failure::OtherStack)
            && let Some((switch, table)) = self.switch.take().zip(self.table.upgrade())
        {
            switch.add_callers(&table, self.bias, walked, &mut self.late_reads, walk, outcome);
        }
    }

    fn take_urgency(&mut self) -> bool {
        std::mem::take(&mut self.late_reads.was_needed)
    }
}
