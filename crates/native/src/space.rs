//! The code that a process has mapped, and the step from one of its native frames to the caller.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::cfi::Rule;
use crate::x86_64::{Moment, Recipe, Register, Value, Verdict, follows_call, last_call, simulate};
use crate::{Cursor, Entered, Failure, Memory, Module, RawFrame, Stack, Step, SymbolTable, Unwinder, Walk};

const MAX_CACHED_SITES: usize = 100_000;
const SIMULATION_BUDGET: usize = 1000;
/// A longer jump is taken to leave the function.
const NEARBY: u64 = 1 << 16;
/// The dynamic loader's entry point is assembly without unwind information, and no longer than this.
const ENTRY_CODE_BYTES: u64 = 128;

/// An executable mapping.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub inode: u64,
    /// Empty for anonymous memory.
    pub path: String,
}

/// Finds the file behind a region.
pub trait ModuleSource {
    fn load(&mut self, region: &Region) -> Option<Arc<Module>>;
}

#[derive(Clone)]
struct Mapped {
    region: Region,
    /// With its bias. Loaded when a frame first lies in it.
    module: OnceCell<Option<(Arc<Module>, u64)>>,
}

enum Shape {
    Described(Rule),
    /// No unwind information, and what simulating the code gave.
    Undescribed(Option<Recipe>),
    /// The oldest frame of a process or a thread.
    Root,
}

/// What is known about one instruction.
struct Site {
    frame: RawFrame,
    shape: Shape,
}

#[derive(Default)]
pub struct AddressSpace {
    /// By start address.
    regions: BTreeMap<u64, Mapped>,
    sites: FxHashMap<(u64, bool), Rc<Site>>,
}

impl AddressSpace {
    /// The same code in a forked process.
    pub fn for_child(&self) -> Self {
        Self { regions: self.regions.clone(), sites: FxHashMap::default() }
    }

    /// Replaces whatever the region overlaps.
    pub fn map(&mut self, region: Region) {
        let overlapping = self.regions.range(..region.end).rev().take_while(|(_, old)| old.region.end > region.start);
        let overlapped: Vec<Mapped> = overlapping.map(|(_, old)| old.clone()).collect();
        if overlapped.iter().any(|old| old.region == region) {
            return;
        }
        if !overlapped.is_empty() {
            self.sites.clear();
        }
        for old in overlapped {
            self.regions.remove(&old.region.start);
            let (before, after) = (old.region.start..region.start, region.end..old.region.end);
            for kept in [before, after].into_iter().filter(|kept| !kept.is_empty()) {
                let file_offset = old.region.file_offset.wrapping_add(kept.start - old.region.start);
                let region = Region { start: kept.start, end: kept.end, file_offset, ..old.region.clone() };
                self.regions.insert(kept.start, Mapped { region, module: old.module.clone() });
            }
        }
        self.regions.insert(region.start, Mapped { region, module: OnceCell::new() });
    }

    fn mapped(&self, address: u64) -> Option<&Mapped> {
        self.regions.range(..=address).next_back().map(|(_, mapped)| mapped).filter(|it| address < it.region.end)
    }

    pub fn region_at(&self, address: u64) -> Option<&Region> {
        self.mapped(address).map(|mapped| &mapped.region)
    }

    /// The module at `address`, and its bias.
    pub fn module_at(&self, address: u64, source: &mut dyn ModuleSource) -> Option<&(Arc<Module>, u64)> {
        let Mapped { region, module } = self.mapped(address)?;
        let load = || {
            let module = source.load(region)?;
            let bias = module.bias(region.start, region.file_offset)?;
            Some((module, bias))
        };
        module.get_or_init(load).as_ref()
    }

    /// The module whose data lies at `address`, which is next to its code.
    pub fn module_holding(&self, address: u64, source: &mut dyn ModuleSource) -> Option<&(Arc<Module>, u64)> {
        let neighbours = [self.regions.range(..=address).next_back(), self.regions.range(address..).next()];
        let mut modules = neighbours.into_iter().flatten().filter_map(|(&start, _)| self.module_at(start, source));
        modules.find(|(module, bias)| module.holds(address.wrapping_sub(*bias)))
    }

    /// The executable: the kernel maps it below its libraries, or next to the vDSO alone.
    pub fn first_module(&self, source: &mut dyn ModuleSource) -> Option<&(Arc<Module>, u64)> {
        self.module_at(self.regions.values().find(|it| it.region.path.starts_with('/'))?.region.start, source)
    }
}

pub struct NativeUnwinder<'a> {
    pub space: &'a mut AddressSpace,
    pub modules: &'a mut dyn ModuleSource,
    /// Read only for code that no file holds.
    pub memory: &'a dyn Memory,
}

/// musl has no unwind tables, and its first frames never return.
fn starts_musl_thread(module: &Module, pc: u64) -> bool {
    let Some(call) = last_call(module, pc) else { return false };
    if module.name() == "libc.so" || module.name().starts_with("ld-musl") {
        return true;
    }
    // In a static program, the code may be anyone's.
    let ends =
        |symbols: SymbolTable| ["exit", "pthread_exit"].iter().any(|it| symbols.address_of(it) == Some(call.target));
    module.is_program() && !module.has_interpreter() && SymbolTable::internal(module).map_or(call.is_padded, ends)
}

fn simulate_to_return(code: &dyn Memory, pc: u64, reach: u64) -> Option<Recipe> {
    simulate(code, pc.saturating_sub(reach)..pc.saturating_add(reach), pc, SIMULATION_BUDGET, |moment, machine| {
        match moment {
            Moment::Return => Verdict::Found(machine.frameless()),
            // The first instruction of a PLT entry.
            Moment::JumpAway if machine.executed <= 1 => Verdict::Found(machine.frameless()),
            // Only a function's start has this, so a call before it did not return.
            Moment::Enter if machine.executed > 4 => Verdict::Abandon,
            _ => Verdict::Continue,
        }
    })
}

/// How far above the stack pointer a function's frame pointer lies, when its prologue has run.
fn frame_pointer_offset(module: &Module, rule: &Rule) -> Option<u64> {
    let at_first_call =
        simulate(module, rule.function.clone(), rule.function.start, 200, |moment, machine| match moment {
            Moment::Call { .. } => Verdict::Found(machine.frameless()),
            _ => Verdict::Continue,
        })?;
    match (at_first_call.bp, at_first_call.sp) {
        (Value::Sum(Register::SP, bp), Value::Sum(Register::SP, above_sp)) => u64::try_from(bp - (above_sp - 8)).ok(),
        _ => None,
    }
}

impl NativeUnwinder<'_> {
    fn study(&mut self, pc: u64, is_return_address: bool) -> Site {
        // A call may be the last instruction of its function.
        let inside = pc.wrapping_sub(is_return_address.into());
        let Some((module, bias)) = self.space.module_at(inside, self.modules) else {
            let shape = Shape::Undescribed(simulate_to_return(self.memory, pc, NEARBY));
            return Site { frame: RawFrame::Anonymous { address: inside }, shape };
        };
        let address = inside.wrapping_sub(*bias);
        let shape = match module.unwind_rule(address) {
            Some(rule) => Shape::Described(rule),
            None if module.entry != 0
                && address.wrapping_sub(module.entry) < ENTRY_CODE_BYTES
                && module.is_program() =>
            {
                Shape::Root
            }
            None if is_return_address && starts_musl_thread(module, pc.wrapping_sub(*bias)) => Shape::Root,
            None => {
                // A tail call can lead anywhere in the file.
                let within = |reach| simulate_to_return(&**module, pc.wrapping_sub(*bias), reach);
                Shape::Undescribed(within(NEARBY).or_else(|| within(u64::MAX)))
            }
        };
        // A handler returns to the first instruction of the signal trampoline, which no call precedes.
        let is_trampoline = matches!(&shape, Shape::Described(rule) if rule.is_signal_frame);
        let address = if is_trampoline { pc.wrapping_sub(*bias) } else { address };
        Site { frame: RawFrame::Native { module: module.id, address }, shape }
    }

    fn site(&mut self, pc: u64, is_return_address: bool) -> Rc<Site> {
        if let Some(site) = self.space.sites.get(&(pc, is_return_address)) {
            return site.clone();
        }
        if self.space.sites.len() >= MAX_CACHED_SITES {
            self.space.sites.clear();
        }
        let site = Rc::new(self.study(pc, is_return_address));
        self.space.sites.insert((pc, is_return_address), site.clone());
        site
    }

    fn is_return_address(&mut self, pc: u64) -> bool {
        match self.space.module_at(pc, self.modules) {
            Some((module, bias)) => follows_call(&**module, pc.wrapping_sub(*bias)),
            None => self.space.mapped(pc).is_some(),
        }
    }

    /// A blocked thread's frame pointer is not known until some frame has saved it.
    fn recover_frame_pointer(&mut self, rule: &Rule, cursor: &mut Cursor, stack: &Stack<'_>) -> Option<()> {
        let (module, _) = self.space.module_at(cursor.registers.pc(), self.modules)?;
        let bp = cursor.registers.sp().checked_add(frame_pointer_offset(module, rule)?)?;
        self.is_return_address(stack.slot(bp, 1).ok()?).then(|| cursor.registers.set(Register::BP, Some(bp)))
    }
}

impl Unwinder for NativeUnwinder<'_> {
    fn owns(&self, pc: u64) -> bool {
        self.space.sites.contains_key(&(pc, true)) || self.space.mapped(pc).is_some()
    }

    fn step(&mut self, cursor: &mut Cursor, stack: &Stack<'_>, walk: &mut Walk) -> Result<Step, Failure> {
        // Managed methods return to their runtime's own code, so a guess that led here was wrong.
        if cursor.entered == Entered::FromManaged {
            return Err(Failure::BadFrame);
        }
        let site = self.site(cursor.registers.pc(), cursor.entered != Entered::Interrupted);
        walk.frames.push(site.frame);
        match &site.shape {
            Shape::Root => Ok(Step::Root),
            Shape::Described(rule) => {
                if rule.needs_frame_pointer() && cursor.registers.bp().is_none() {
                    self.recover_frame_pointer(rule, cursor, stack).ok_or(Failure::NoUnwindInfo)?;
                }
                rule.apply(cursor, stack)
            }
            Shape::Undescribed(simulated) => {
                walk.guessed = true;
                let candidates = [*simulated, Some(Recipe::FRAME_POINTER)].map(|recipe| {
                    let caller =
                        recipe.ok_or(Failure::NoUnwindInfo)?.caller(&cursor.registers, stack, Entered::FromNative);
                    let caller = caller.map_err(|it| if it == Failure::Cut { it } else { Failure::NoUnwindInfo })?;
                    self.is_return_address(caller.registers.pc()).then_some(caller).ok_or(Failure::NoUnwindInfo)
                });
                walk.choose(cursor, &candidates)
            }
        }
    }
}
