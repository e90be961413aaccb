//! The accesses to memory that a sample at one pc may be blamed on.

use super::expression::Expression;

/// One instruction's access to memory.
#[derive(Clone, Debug)]
pub struct Operand {
    pub instruction: u64,
    /// The base, the scaled index and the displacement.
    pub terms: [Expression; 3],
    /// The same with the registers as the instruction left them, if it loaded one of them.
    pub after: Option<[Expression; 3]>,
    /// The same in the next turn of its loop, if it lost its address in this one.
    pub next: Option<[Expression; 3]>,
    /// What it loads becomes its next address, as in `p = p->next`.
    pub is_chase: bool,
    /// It writes, or it is the load of an update.
    pub is_write: bool,
    pub is_thread_local: bool,
    /// The bytes for each turn of its loop, and how many accesses share them.
    pub stride: Option<(Expression, u64)>,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// None after arithmetic, and two for a string copy.
    pub blamed: Vec<Operand>,
    /// The blamed access has yet to run.
    pub is_ahead: bool,
    /// Loads that are about to overwrite their own address.
    pub upcoming: Vec<Operand>,
}
