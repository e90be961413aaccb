//! Finds the shape of a frame that has no unwind table, by running its code forward on symbolic values until it
//! returns or reaches a state that the caller recognises. One method covers prologues, epilogues and hand-written stubs.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::code::{Code, successors};
use super::machine::{Machine, Moment, Successors};
use super::recipe::Recipe;
use crate::Memory;

pub enum Verdict {
    Found(Recipe),
    Continue,
    /// Try another branch.
    Abandon,
}

/// Follows the paths from `pc` inside `bounds`, the fall-through first, for `budget` instructions in all. `judge` sees
/// each instruction before it runs.
pub fn simulate(
    memory: &dyn Memory,
    bounds: Range<u64>,
    pc: u64,
    budget: usize,
    judge: impl FnMut(Moment, &Machine) -> Verdict,
) -> Option<Recipe> {
    simulate_in_order(Order::FallThroughFirst, memory, bounds, pc, budget, judge)
}

/// Which way a simulation goes first at a conditional branch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    FallThroughFirst,
    /// This skips loops, and so finds the end of a long function soon.
    FurthestFirst,
}

pub(crate) fn simulate_in_order(
    order: Order,
    memory: &dyn Memory,
    bounds: Range<u64>,
    pc: u64,
    budget: usize,
    mut judge: impl FnMut(Moment, &Machine) -> Verdict,
) -> Option<Recipe> {
    let mut code = Code::new(memory);
    let mut paths = vec![(pc, Machine::new())];
    let mut seen = FxHashSet::with_capacity_and_hasher(128, Default::default());
    while let Some((mut pc, mut machine)) = paths.pop() {
        while seen.len() < budget {
            let instruction = code.at(pc);
            let is_new = bounds.contains(&pc) && seen.insert(pc);
            let moment = if is_new { code.moment(&instruction, &bounds) } else { Moment::DeadEnd };
            match (judge(moment, &machine), moment) {
                (Verdict::Found(recipe), _) => return Some(recipe),
                (Verdict::Abandon, _)
                | (_, Moment::Return | Moment::JumpAway | Moment::JumpTo(_) | Moment::DeadEnd) => break,
                (Verdict::Continue, _) => {}
            }
            machine.executed += 1;
            machine.calm += 1;
            machine.execute(&instruction);
            let Successors { next, branch } = successors(&instruction);
            pc = next;
            if let Some(mut other) = branch.filter(|target| bounds.contains(target)) {
                if order == Order::FurthestFirst && other > pc {
                    std::mem::swap(&mut pc, &mut other);
                }
                paths.push((other, machine.clone()));
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Snapshot;

    fn recipe_at(code: &[u8], offset: u64) -> Option<Recipe> {
        let mut memory = Snapshot::default();
        memory.insert(0x1000, code);
        simulate(&memory, 0x1000..0x1000 + code.len() as u64, 0x1000 + offset, 100, |moment, machine| match moment {
            Moment::Return => Verdict::Found(machine.frameless()),
            _ => Verdict::Continue,
        })
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn every_stop_in_a_function_with_a_fixed_frame() {
        // push rbp; sub rsp, 16; xor ebp, ebp; add rsp, 16; pop rbp; ret
        let code = [0x55, 0x48, 0x83, 0xec, 0x10, 0x31, 0xed, 0x48, 0x83, 0xc4, 0x10, 0x5d, 0xc3];
        let expected = [Recipe::FRAMELESS, Recipe::fixed(16), Recipe::fixed(32), Recipe::fixed(16), Recipe::FRAMELESS];
        assert_eq!([0, 1, 5, 11, 12].map(|offset| recipe_at(&code, offset)), expected.map(Some));
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn a_realigned_stack_is_left_through_the_frame_pointer() {
        // push rbp; mov rbp, rsp; and rsp, -32; again: dec eax; je out; jmp again; out: leave; ret
        let code = [0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xe4, 0xe0, 0xff, 0xc8, 0x74, 0x02, 0xeb, 0xfa, 0xc9, 0xc3];
        assert_eq!(recipe_at(&code, 0), Some(Recipe::FRAMELESS));
        assert_eq!(recipe_at(&code, 8), Some(Recipe::FRAME_POINTER));
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn a_stack_pointer_that_is_restored_from_the_stack() {
        // mov rcx, rsp; push rax; push rcx; xor ecx, ecx; pop rsp; add rsp, 16; pop rbp; ret
        let code = [0x48, 0x89, 0xe1, 0x50, 0x51, 0x31, 0xc9, 0x5c, 0x48, 0x83, 0xc4, 0x10, 0x5d, 0xc3];
        let sp = crate::arch::Register::SP;
        let through_the_stack = Recipe {
            pc: crate::arch::Value::LoadedTwice(sp, 0, 24),
            sp: crate::arch::Value::LoadedSum(sp, 0, 32),
            bp: crate::arch::Value::LoadedTwice(sp, 0, 16),
        };
        assert_eq!([0, 5].map(|offset| recipe_at(&code, offset)), [Recipe::fixed(32), through_the_stack].map(Some));
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn an_endless_loop_has_no_recipe() {
        assert_eq!(recipe_at(&[0xeb, 0xfe], 0), None);
    }

    #[test]
    #[cfg(target_arch = "aarch64")]
    fn every_stop_in_a_function_that_saves_its_link_register() {
        // sub sp, sp, 32; stp x29, x30, [sp, 16]; mov x29, xzr; bl; ldp x29, x30, [sp, 16]; add sp, sp, 32; ret
        let words = [0xd100_83ff_u32, 0xa901_7bfd, 0xaa1f_03fd, 0x9400_0100, 0xa941_7bfd, 0x9100_83ff, 0xd65f_03c0];
        let code = words.map(u32::to_le_bytes).concat();
        let in_registers = Recipe { sp: Recipe::fixed(32).sp, ..Recipe::FRAMELESS };
        let expected = [Recipe::FRAMELESS, in_registers, Recipe::fixed(32), in_registers, Recipe::FRAMELESS];
        assert_eq!([0, 4, 8, 20, 24].map(|offset| recipe_at(&code, offset)), expected.map(Some));
    }
}
