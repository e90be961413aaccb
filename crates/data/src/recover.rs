//! Finds the variable of a blamed access by the first step that succeeds, and says which step that was.

use ascribe_model::access::Recovery;
use ascribe_native::arch::{RED_ZONE, Registers};
use ascribe_native::{Memory, Stack};
use rustc_hash::FxHashMap;

use crate::arch::{Expression, Operand, Partial, Plan};

/// An older sibling is trusted less than a pointer that is read now.
const FRESH_SIBLING: u64 = 20_000_000;
const MAX_SIBLINGS: usize = 50_000;
/// The next line of a shorter stride is usually on its way into the cache.
const LARGE_STRIDE: std::ops::RangeInclusive<u64> = 512..=1 << 32;

/// A thread as a sample shows it.
pub struct Moment<'a> {
    pub time: u64,
    pub registers: &'a Registers,
    pub stack: Stack<'a>,
    /// The stack pointer and the pc of the sampled function's caller.
    pub caller: Option<(u64, u64)>,
    /// The process as it is now.
    pub memory: &'a dyn Memory,
}

/// An address to look up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guess {
    pub address: u64,
    /// Where an object may start: at the base register, or at the address without its displacement.
    pub anchors: [u64; 2],
    pub recovery: Recovery,
    /// It is an address that the instruction uses, and not just one in the same variable.
    pub has_element: bool,
    /// The address lies in what the instruction read from only if a pointer leads to its own kind of thing.
    pub is_long_shot: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found<Place> {
    /// None if the address is certain and belongs to nothing known.
    pub place: Option<Place>,
    pub guess: Guess,
}

/// One process's memory of earlier samples. `Place` is whatever the caller finds at an address.
pub struct Recoverer<Place> {
    /// By instruction and caller, with their times.
    siblings: FxHashMap<(u64, u64), (u64, Found<Place>)>,
}

impl<Place> Default for Recoverer<Place> {
    fn default() -> Self {
        Self { siblings: FxHashMap::default() }
    }
}

impl Moment<'_> {
    fn copied(&self, address: u64, bytes: usize) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.stack.start)?).ok()?;
        let copied = self.stack.bytes.get(offset..)?.get(..bytes)?;
        Some(copied.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// The red zone is the function's only while its return address is still in place.
    fn reread(&self, address: u64, bytes: usize) -> Option<u64> {
        let is_same_call = || self.caller.is_some_and(|(sp, pc)| self.memory.u64(sp.wrapping_sub(8)) == Some(pc));
        let is_in_red_zone = self.stack.start.wrapping_sub(address) <= RED_ZONE;
        let now = || self.memory.unsigned(address, bytes).filter(|_| !is_in_red_zone || is_same_call());
        self.copied(address, bytes).or_else(now)
    }

    fn guess(&self, terms: &[Expression; 3], read: &dyn Fn(u64, usize) -> Option<u64>) -> Option<Guess> {
        let (mut known, mut is_whole) = ([0; 3], true);
        for (known, term) in known.iter_mut().zip(terms) {
            *known = match term.evaluate(self.registers, read) {
                Partial::Whole(value) => value,
                Partial::WithoutIndex(value) => {
                    is_whole = false;
                    value
                }
                Partial::Nothing => return None,
            };
        }
        let [base, index, displacement] = known;
        let is_plain = |term: &Expression| match term {
            Expression::Binary(_, register, scale) => {
                matches!((&**register, &**scale), (Expression::Register(_), Expression::Constant(_)))
            }
            _ => matches!(term, Expression::Register(_) | Expression::Constant(_)),
        };
        let recovery = match is_whole {
            true if terms.iter().all(is_plain) => Recovery::Exact,
            true => Recovery::Slice,
            false => Recovery::Base,
        };
        let anchors = [base, base.wrapping_add(index)];
        Some(Guess {
            address: anchors[1].wrapping_add(displacement),
            anchors,
            recovery,
            has_element: is_whole,
            is_long_shot: false,
        })
    }

    /// The bytes between one access and the next, if they are many.
    pub fn large_stride(&self, operand: &Operand) -> Option<u64> {
        let (step, accesses) = operand.stride.as_ref()?;
        let step = step.evaluate(self.registers, &|address, bytes| self.copied(address, bytes)).whole()?;
        Some((step as i64).unsigned_abs() / accesses.max(&1)).filter(|stride| LARGE_STRIDE.contains(stride))
    }

    /// The access that this sample blames. A string copy's two take turns.
    pub fn blamed<'p>(&self, plan: &'p Plan) -> Option<&'p Operand> {
        plan.blamed.get(self.time.count_ones() as usize % plan.blamed.len().max(1))
    }

    fn key(&self, operand: &Operand) -> (u64, u64) {
        (operand.instruction, self.caller.map_or(0, |(_, pc)| pc))
    }
}

impl<Place: Clone> Recoverer<Place> {
    fn remember(&mut self, key: (u64, u64), time: u64, found: &Found<Place>) {
        if self.siblings.len() >= MAX_SIBLINGS {
            self.siblings.clear();
        }
        let guess = Guess { recovery: Recovery::Sibling, ..found.guess };
        self.siblings.insert(key, (time, Found { guess, ..found.clone() }));
    }

    /// Notes the variables of the loads that are about to lose their addresses.
    pub fn look_ahead(&mut self, plan: &Plan, moment: &Moment, locate: &mut dyn FnMut(&Guess) -> Option<Place>) {
        for operand in plan.upcoming.iter().filter(|operand| !operand.is_thread_local) {
            let guess = moment.guess(&operand.terms, &|address, bytes| moment.copied(address, bytes));
            if let Some((guess, place)) = guess.and_then(|guess| Some((guess, locate(&guess)?))) {
                self.remember(moment.key(operand), moment.time, &Found { place: Some(place), guess });
            }
        }
    }

    pub fn recover(
        &mut self,
        operand: &Operand,
        moment: &Moment,
        locate: &mut dyn FnMut(&Guess) -> Option<Place>,
    ) -> Option<Found<Place>> {
        let copied = |address, bytes| moment.copied(address, bytes);
        let known = moment.guess(&operand.terms, &copied);
        if let Some(guess) = known.filter(|guess| guess.recovery.is_exact()) {
            return Some(Found { place: locate(&guess), guess });
        }
        let mut find = |guess: Option<Guess>| Some(Found { place: Some(locate(&guess?)?), guess: guess? });
        let loaded = || {
            let guess = moment.guess(operand.after.as_ref()?, &copied)?;
            Some(Guess {
                recovery: Recovery::Loaded,
                has_element: operand.is_chase,
                is_long_shot: !operand.is_chase,
                ..guess
            })
        };
        // An array that counts from one has its displacement before its start.
        let undisplaced = known.map(|guess| Guess { address: guess.anchors[1], ..guess });
        let is_displaced_back = known.is_some_and(|guess| guess.address < guess.anchors[1]);
        let sibling = self.siblings.get(&moment.key(operand)).cloned();
        let fresh = sibling.clone().filter(|(time, _)| moment.time.abs_diff(*time) < FRESH_SIBLING);
        let next = operand.next.as_ref().and_then(|terms| moment.guess(terms, &copied)).filter(|it| it.has_element);
        let found = find(next.map(|guess| Guess { recovery: Recovery::Ahead, ..guess }))
            .or_else(|| find(known))
            .or_else(|| find(undisplaced.filter(|_| is_displaced_back)))
            .or_else(|| find(loaded().filter(|_| operand.is_chase)))
            .or(fresh.map(|(_, found)| found))
            .or_else(|| {
                let guess = moment.guess(&operand.terms, &|address, bytes| moment.reread(address, bytes));
                find(guess.map(|guess| Guess { recovery: Recovery::Reread, ..guess }))
            });
        if let Some(found) = found.as_ref().filter(|found| found.guess.recovery != Recovery::Sibling) {
            // It serves when the next read comes too late, and is never so fresh as to prevent that read.
            let is_newer = sibling.as_ref().is_none_or(|(time, _)| time + FRESH_SIBLING < moment.time);
            if is_newer {
                self.remember(moment.key(operand), moment.time.saturating_sub(FRESH_SIBLING), found);
            }
        }
        found.or(sibling.map(|(_, found)| found)).or_else(|| find(loaded()))
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
