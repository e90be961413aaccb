//! HotSpot on aarch64.

use ascribe_native::arch::Register;

/// In the interpreter.
pub const METHOD: Register = Register(12);
pub const BYTECODE_POINTER: Register = Register(22);
pub const RETURN_ADDRESS_IN_ADAPTER: Register = Register::LR;
/// Outside an intrinsic's entry, a jump through a register only dispatches the next bytecode.
pub const RETURNS_BY_JUMP: bool = false;
/// An interpreted frame's stack pointer lies below the room for all its operands, and a callee's frame takes what is
/// unused of that. So the caller's stack pointer may lie below the callee's frame.
pub const RESERVES_OPERAND_STACK: bool = true;

/// In words from an interpreted frame's frame pointer.
pub const LOCALS_SLOT: i64 = -8;
/// In words from the frame pointer of the stub through which native code calls Java.
pub const CALL_WRAPPER_SLOT: i64 = -8;

/// No inline code keeps words on the stack for longer than a simulation looks.
pub const PUSHED_BYTES: [i32; 0] = [];

/// On the way into an interpreted method.
pub const fn sender_sp(version: u64) -> Register {
    Register(if version < 20 { 13 } else { 19 })
}

/// JDK 9 added the class mirror to the frame, and a word that keeps it aligned.
pub const fn bytecode_pointer_slot(version: u64) -> i64 {
    if version == 8 { -7 } else { -9 }
}
