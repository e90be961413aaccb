//! How Go lays out a frame. `bytes` is how far its stack pointer has moved since the call.

#[cfg(target_arch = "x86_64")]
mod layout {
    use ascribe_native::arch::{Recipe, Registers};
    use ascribe_native::{Failure, Memory, Stack};

    pub fn recipe(bytes: i32) -> Recipe {
        Recipe::fixed(bytes + 8)
    }

    /// A function without a frame keeps its caller's, which is not known from here.
    pub fn frame_pointer(sp: u64, bytes: u64) -> u64 {
        sp.wrapping_add(bytes.saturating_sub(8))
    }

    /// The call of C keeps the goroutine's frame pointer in its register.
    pub fn frame_pointer_before_c(registers: &Registers, _: &Stack<'_>, _: &dyn Memory) -> Option<u64> {
        registers.bp()
    }

    pub fn undo_injected_call(_: &mut Registers, _: &Stack<'_>) -> Result<(), Failure> {
        Ok(())
    }
}

#[cfg(target_arch = "aarch64")]
mod layout {
    use ascribe_native::arch::{Recipe, Register, Registers, Value};
    use ascribe_native::{Failure, Memory, Stack};

    /// The return address lies at the bottom of the frame, and the caller's frame pointer below that.
    pub fn recipe(bytes: i32) -> Recipe {
        Recipe {
            pc: Value::Loaded(Register::SP, 0),
            sp: Value::Sum(Register::SP, bytes),
            bp: Value::Loaded(Register::SP, -8),
        }
    }

    pub fn frame_pointer(sp: u64, _bytes: u64) -> u64 {
        sp.wrapping_sub(8)
    }

    /// The call of C clears the frame pointer. It saves the goroutine instead, and how deep in its stack that is.
    pub fn frame_pointer_before_c(registers: &Registers, stack: &Stack<'_>, memory: &dyn Memory) -> Option<u64> {
        const STACK_END_IN_GOROUTINE: u64 = 8;
        let (goroutine, depth) = (stack.word(registers.sp()).ok()?, stack.slot(registers.sp(), 1).ok()?);
        let end = memory.pointer(goroutine.wrapping_add(STACK_END_IN_GOROUTINE));
        end.map(|end| frame_pointer(end.wrapping_sub(depth), 0)).or(registers.bp())
    }

    /// The signal handler has pushed the link register, to make room for the return address.
    pub fn undo_injected_call(registers: &mut Registers, stack: &Stack<'_>) -> Result<(), Failure> {
        registers.set(Register::LR, Some(stack.word(registers.sp())?));
        registers.set(Register::SP, Some(registers.sp().wrapping_add(16)));
        Ok(())
    }
}

pub use layout::*;
