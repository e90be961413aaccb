//! HotSpot on x86-64.

use ascribe_native::arch::Register;

/// In the interpreter.
pub const METHOD: Register = Register::RBX;
pub const BYTECODE_POINTER: Register = Register::R13;
/// An adapter moves the return address through it.
pub const RETURN_ADDRESS_IN_ADAPTER: Register = Register::RAX;
/// The interpreter pops a return address, and jumps to it.
pub const RETURNS_BY_JUMP: bool = true;
/// An interpreted frame's stack pointer stays at the top of its operands.
pub const RESERVES_OPERAND_STACK: bool = false;

/// In words from an interpreted frame's frame pointer.
pub const LOCALS_SLOT: i64 = -7;
/// In words from the frame pointer of the stub through which native code calls Java.
pub const CALL_WRAPPER_SLOT: i64 = -6;

/// JDK 8's inline x87 code keeps this many bytes on the stack for longer than any simulation looks.
pub const PUSHED_BYTES: [i32; 3] = [8, 16, 24];

/// On the way into an interpreted method.
pub const fn sender_sp(_version: u64) -> Register {
    Register::R13
}

/// JDK 9 added the class mirror to the frame.
pub const fn bytecode_pointer_slot(version: u64) -> i64 {
    if version == 8 { -7 } else { -8 }
}
