use ascribe_native::Snapshot;
use ascribe_native::arch::Register;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::arch::{Listing, Processor};

const CODE: u64 = 0x40_0000;
const SP: u64 = 0x7000_0000;
const RAX: Register = Register::RAX;
const RDI: Register = Register::RDI;
const RDX: Register = Register::RDX;

/// Two variables of 4 KiB, at these addresses.
const A: u64 = 0x10_0000;
const B: u64 = 0x20_0000;

struct Case {
    listing: Listing,
    code: Vec<u8>,
    memory: Snapshot,
    recoverer: Recoverer<u64>,
}

impl Case {
    fn new(code: &[u8]) -> Self {
        Self {
            listing: Listing::sweep(code, CODE),
            code: code.into(),
            memory: Snapshot::default(),
            recoverer: Recoverer::default(),
        }
    }

    fn with<T>(
        &mut self,
        offset: u64,
        values: &[(Register, u64)],
        ask: impl FnOnce(&mut Recoverer<u64>, &Plan, &Moment) -> T,
    ) -> T {
        let mut registers = Registers::frame(CODE + offset, SP, Some(SP));
        values.iter().for_each(|&(register, value)| registers.set(register, Some(value)));
        let code = |address: u64, _| self.code.get(address.wrapping_sub(CODE) as usize..).unwrap_or_default().to_vec();
        let (plan, bytes) = (self.listing.plan(CODE + offset, Processor::Plain, &code), (A + 64).to_le_bytes());
        let stack = Stack::new(SP, &bytes);
        let moment =
            Moment { time: 1, registers: &registers, stack, caller: Some((SP + 16, 77)), memory: &self.memory };
        ask(&mut self.recoverer, &plan, &moment)
    }

    /// The variable, the address and the step of a sample at `offset` into the code.
    fn sample(&mut self, offset: u64, values: &[(Register, u64)]) -> Option<(u64, u64, Recovery)> {
        self.with(offset, values, |recoverer, plan, moment| {
            let mut locate = |guess: &Guess| [A, B].into_iter().find(|start| guess.address.wrapping_sub(*start) < 4096);
            recoverer.look_ahead(plan, moment, &mut locate);
            let Found { place, guess } = recoverer.recover(moment.blamed(plan)?, moment, &mut locate)?;
            Some((place?, guess.address, guess.recovery))
        })
    }
}

#[test]
fn the_previous_instruction_is_blamed_unless_it_touches_no_memory() {
    // add rax, [rdi+rdx*8+8]; lea rax, [rdi]; nop [rdi]; prefetcht0 [rdi]; rep stosb
    let mut case = Case::new(b"\x48\x03\x44\xd7\x08\x48\x8d\x07\x0f\x1f\x07\x0f\x18\x0f\x90\xf3\xaa");
    let found = [5, 8, 11, 14, 15].map(|offset| case.sample(offset, &[(RDI, A), (RDX, 2)]));
    let exact = |address| Some((A, address, Recovery::Exact));
    assert_eq!(found, [exact(A + 24), None, None, exact(A), exact(A)]);
}

#[test]
fn a_lost_register_is_computed_again_from_the_stack() {
    // mov rax, [rsp]; add rax, rdx; mov rax, [rax]; nop
    let mut case = Case::new(b"\x48\x8b\x04\x24\x48\x01\xd0\x48\x8b\x00\x90");
    assert_eq!(case.sample(10, &[(RAX, B), (RDX, 8)]), Some((A, A + 72, Recovery::Slice)));
}

#[test]
fn a_lost_index_leaves_the_variable() {
    // mov rax, [rdi+rax*8]; nop
    assert_eq!(Case::new(b"\x48\x8b\x04\xc7\x90").sample(4, &[(RDI, A), (RAX, 5)]), Some((A, A, Recovery::Base)));
}

#[test]
fn a_chase_trusts_what_it_loaded_and_a_mere_link_prefers_a_sibling() {
    // again: mov rax, [rax]; jz +0; jne again
    let mut chase = Case::new(b"\x48\x8b\x00\x74\x00\x75\xf9");
    chase.sample(0, &[(RAX, A)]);
    assert_eq!(chase.sample(3, &[(RAX, B)]), Some((B, B, Recovery::Loaded)));

    // mov rax, [rdi]; mov rax, [rax+8]; nop
    let mut link = Case::new(b"\x48\x8b\x07\x48\x8b\x40\x08\x90");
    assert_eq!(link.sample(7, &[(RAX, B), (RDI, 8)]), Some((B, B + 8, Recovery::Loaded)));
    link.sample(3, &[(RAX, A), (RDI, 8)]);
    assert_eq!(link.sample(7, &[(RAX, B), (RDI, 8)]), Some((A, A + 8, Recovery::Sibling)));
}

#[test]
fn the_next_turn_of_a_loop_gives_an_element() {
    // again: mov rax, [rdi+rax*8]; xor rax, 1; jne again
    let mut case = Case::new(b"\x48\x8b\x04\xc7\x48\x83\xf0\x01\x75\xf6");
    assert_eq!(case.sample(4, &[(RDI, A), (RAX, 4)]), Some((A, A + 40, Recovery::Ahead)));
}

#[test]
fn an_address_is_followed_into_the_function_that_returned_it() {
    // call +5; mov rax, [rax]; nop; nop; then the callee: mov [rsp-8], rdi; mov rax, [rsp-8]; add rax, rdx; ret
    let mut case =
        Case::new(b"\xe8\x05\0\0\0\x48\x8b\x00\x90\x90\x48\x89\x7c\x24\xf8\x48\x8b\x44\x24\xf8\x48\x01\xd0\xc3");
    assert_eq!(case.sample(8, &[(RDI, B), (RDX, 16), (RAX, 0)]), Some((B, B + 16, Recovery::Slice)));
}

#[test]
fn the_red_zone_is_read_only_while_the_same_call_runs() {
    // mov rax, [rbp-8]; mov eax, [rax]; nop
    let mut case = Case::new(b"\x48\x8b\x45\xf8\x8b\x00\x90");
    case.memory.insert(SP - 8, &[B, 0, 78].map(u64::to_le_bytes).concat());
    assert_eq!(case.sample(6, &[(RAX, 1)]), None);
    case.memory.insert(SP + 8, &77u64.to_le_bytes());
    assert_eq!(case.sample(6, &[(RAX, 1)]), Some((B, B, Recovery::Reread)));
}

#[test]
fn a_stride_may_be_in_a_register() {
    // again: add eax, [rdi]; add rdi, rdx; dec ecx; jne again
    let mut case = Case::new(b"\x03\x07\x48\x01\xd7\xff\xc9\x75\xf7");
    let strides = [8, 8192].map(|step| case.with(2, &[(RDX, step)], |_, plan, it| it.large_stride(&plan.blamed[0])));
    assert_eq!(strides, [None, Some(8192)]);
}

#[test]
fn a_fused_comparison_is_blamed_from_behind_its_branch() {
    // cmp [rdi], eax; jne +1; nop; nop
    let listing = Listing::sweep(b"\x39\x07\x75\x01\x90\x90", CODE);
    assert_eq!(
        [Processor::Plain, Processor::Fusing].map(|it| listing.plan(CODE + 4, it, &|_, _| Vec::new()).blamed.len()),
        [0, 1]
    );
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 300, ..Config::default() })]

    #[test]
    fn any_bytes_are_safe_to_plan_and_evaluate(code in prop::collection::vec(any::<u8>(), 96), value in any::<u64>()) {
        let Some(listing) = Listing::around(&code, CODE, CODE + 64) else { return Ok(()) };
        let mut case = Case { listing, ..Case::new(&[]) };
        let values: Vec<_> = (0..16).map(|number| (Register(number), value)).collect();
        for offset in 0..96 {
            let found = case.sample(offset, &values);
            prop_assert!(found.is_none_or(|(start, address, _)| (start..start + 4096).contains(&address)));
        }
    }
}
