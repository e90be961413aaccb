//! Addresses that follow from code which is not just above the sample: the loop's next turn, and a callee.

use iced_x86::{FlowControl, Instruction};

use super::Listing;
use super::listing::decode;
use super::slice::Slicer;
use crate::arch::expression::Expression;

const LONGEST_TURN: usize = 200;
const LONGEST_CALLEE: usize = 160;

impl Listing {
    /// The address that the load at `index`, which has just run, uses in the next turn of its loop.
    pub(super) fn next_turn(&self, index: usize) -> Option<[Expression; 3]> {
        let body = self.innermost_loop(index).filter(|body| body.len() <= LONGEST_TURN)?;
        let addresses = self.instructions[body.start].next_ip()..self.instructions[body.end - 1].next_ip();
        let stays_inside = |branch: &Instruction| addresses.contains(&branch.near_branch_target());
        (!self.instructions[body.clone()].iter().any(stays_inside)).then_some(())?;
        let turn =
            Self::straight((index + 1..body.end).chain(body.start..=index).map(|it| self.instructions[it]).collect());
        Some(Slicer { listing: &turn, sampled: 0, depth: 0 }.address_terms(turn.len() - 1))
    }

    /// The address of the load at `index`, which has just run, if a function without branches has just returned it.
    /// Unoptimised C++ calls one for each `operator[]`. `code` is at the addresses of this listing.
    pub(super) fn through_callee(&self, index: usize, code: &dyn Fn(u64, usize) -> Vec<u8>) -> Option<[Expression; 3]> {
        let first = self.history(index).take(LONGEST_TURN).last().unwrap_or(index);
        let call = self.instructions.get(first.checked_sub(1)?).filter(|it| it.flow_control() == FlowControl::Call)?;
        let bytes = code(call.near_branch_target(), LONGEST_CALLEE);
        let is_in_line = |it: &Instruction| matches!(it.flow_control(), FlowControl::Next | FlowControl::Call);
        let mut callee: Vec<_> = decode(&bytes, call.near_branch_target()).collect();
        let end = callee
            .iter()
            .position(|it| !is_in_line(it))
            .filter(|&end| callee[end].flow_control() == FlowControl::Return)?;
        callee.truncate(end);
        // What `ret` does to the registers: add rsp, 8.
        callee.extend(decode(b"\x48\x83\xc4\x08", 0));
        callee.extend(&self.instructions[first..=index]);
        let joined = Self::straight(callee);
        Some(Slicer { listing: &joined, sampled: joined.len(), depth: 0 }.address_terms(joined.len() - 1))
    }
}
