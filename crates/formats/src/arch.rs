//! All that knows a processor: the registers in a perf.data sample.

use ascribe_native::arch::{Register, Registers};

/// For each DWARF register, its bit in `sample_regs_user`.
#[cfg(target_arch = "x86_64")]
fn register_bits() -> [u32; Register::COUNT] {
    [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8]
}

#[cfg(target_arch = "aarch64")]
fn register_bits() -> [u32; Register::COUNT] {
    std::array::from_fn(|number| number as u32)
}

/// `words` has one for each bit of `mask`. Nothing if no walk can start from them. A file may name no architecture.
pub(crate) fn registers(architecture: &str, words: &[[u8; 8]], mask: u64) -> Option<Registers> {
    if !["", std::env::consts::ARCH].contains(&architecture) {
        return None;
    }
    let mut registers = Registers::default();
    for (register, bit) in (0..).map(Register).zip(register_bits()).filter(|&(_, bit)| mask >> bit & 1 == 1) {
        let word = words.get((mask & ((1 << bit) - 1)).count_ones() as usize)?;
        registers.set(register, Some(u64::from_le_bytes(*word)));
    }
    registers.get(Register::PC).and(registers.get(Register::SP)).map(|_| registers)
}
