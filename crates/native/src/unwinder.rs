//! The step from a native frame to its caller.

use std::cell::OnceCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::arch::{Recipe, Register, StackSwitch, code_address, follows_call, is_bare_signal_return, last_call};
use crate::cfi::Rule;
use crate::frames_from_code;
use crate::space::Unmappings;
use crate::{
    AddressSpace, Cursor, Entered, Failure, Memory, Module, ModuleSource, RawFrame, Stack, Step, SymbolTable, Unwinder,
    Walk,
};

const MAX_CACHED_SITES: usize = 100_000;
/// The dynamic loader's entry point is assembly without unwind information, and no longer than this.
const ENTRY_CODE_BYTES: u64 = 128;
const FRAME_RECORD_WITHIN: u64 = 4096;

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
    /// What the code gives, once a described frame's rule has failed.
    simulated: OnceCell<Option<Recipe>>,
}

/// What walks have learnt of one address space.
#[derive(Default)]
pub struct SiteCache {
    /// By pc, and whether that is a return address.
    sites: FxHashMap<(u64, bool), Rc<Site>>,
    /// The keys of those that lie in no file.
    anonymous: Vec<(u64, bool)>,
    unmappings: Unmappings,
}

impl SiteCache {
    fn clear(&mut self) {
        self.sites.clear();
        self.anonymous.clear();
    }

    fn forget_unmapped(&mut self, unmappings: Unmappings) {
        if self.unmappings.of_files != unmappings.of_files {
            self.clear();
        } else if self.unmappings.of_any != unmappings.of_any {
            for key in self.anonymous.drain(..) {
                self.sites.remove(&key);
            }
        }
        self.unmappings = unmappings;
    }
}

pub struct NativeUnwinder<'a> {
    space: &'a AddressSpace,
    cache: &'a mut SiteCache,
    modules: &'a mut dyn ModuleSource,
    /// Read only for code that no file holds.
    memory: &'a dyn Memory,
}

/// musl has no unwind tables, and its first frames never return.
pub fn starts_musl_thread(module: &Module, pc: u64) -> bool {
    let Some(call) = last_call(module, pc) else { return false };
    if module.name() == "libc.so" || module.name().starts_with("ld-musl") {
        return true;
    }
    // In a static program, the code may be anyone's.
    let ends =
        |symbols: SymbolTable| ["exit", "pthread_exit"].iter().any(|it| symbols.address_of(it) == Some(call.target));
    module.is_program() && !module.has_interpreter() && SymbolTable::internal(module).map_or(call.is_padded, ends)
}

impl<'a> NativeUnwinder<'a> {
    pub fn new(
        space: &'a AddressSpace,
        cache: &'a mut SiteCache,
        modules: &'a mut dyn ModuleSource,
        memory: &'a dyn Memory,
    ) -> Self {
        cache.forget_unmapped(space.unmappings());
        Self { space, cache, modules, memory }
    }

    fn study(&mut self, pc: u64, is_return_address: bool) -> Site {
        // A call may be the last instruction of its function.
        let inside = pc.wrapping_sub(is_return_address.into());
        let Some((module, bias)) = self.space.module_at(inside, self.modules) else {
            let shape = Shape::Undescribed(frames_from_code::in_generated_code(self.memory, pc));
            return Site { frame: RawFrame::Anonymous { address: inside }, shape, simulated: OnceCell::new() };
        };
        let address = inside.wrapping_sub(*bias);
        // In the system call that ends the signal trampoline, the pc is just past its end.
        let trampoline = || module.unwind_rule(address.wrapping_sub(1)).filter(|rule| rule.is_signal_frame);
        let shape = match module.unwind_rule(address).or_else(trampoline) {
            _ if is_bare_signal_return(&**module, pc.wrapping_sub(*bias)) => {
                Shape::Described(Rule::of_bare_signal_return(address))
            }
            Some(rule) => Shape::Described(rule),
            None if module.entry != 0
                && address.wrapping_sub(module.entry) < ENTRY_CODE_BYTES
                && module.is_program() =>
            {
                Shape::Root
            }
            None if is_return_address && starts_musl_thread(module, pc.wrapping_sub(*bias)) => Shape::Root,
            None => Shape::Undescribed(frames_from_code::in_file(module, pc.wrapping_sub(*bias))),
        };
        // A handler returns to the first instruction of the signal trampoline, which no call precedes.
        let is_trampoline = matches!(&shape, Shape::Described(rule) if rule.is_signal_frame);
        let address = if is_trampoline { pc.wrapping_sub(*bias) } else { address };
        Site { frame: RawFrame::Native { module: module.id, address }, shape, simulated: OnceCell::new() }
    }

    fn site(&mut self, pc: u64, is_return_address: bool) -> Rc<Site> {
        if let Some(site) = self.cache.sites.get(&(pc, is_return_address)) {
            return site.clone();
        }
        if self.cache.sites.len() >= MAX_CACHED_SITES {
            self.cache.clear();
        }
        let site = Rc::new(self.study(pc, is_return_address));
        if let RawFrame::Anonymous { .. } = site.frame {
            self.cache.anonymous.push((pc, is_return_address));
        }
        self.cache.sites.insert((pc, is_return_address), site.clone());
        site
    }

    fn is_return_address(&mut self, pc: u64) -> bool {
        match self.space.module_at(pc, self.modules) {
            Some((module, bias)) => follows_call(&**module, pc.wrapping_sub(*bias)),
            None => self.space.region_at(pc).is_some(),
        }
    }

    /// A blocked thread's frame pointer is not known until some frame has saved it.
    fn recover_frame_pointer(&mut self, rule: &Rule, cursor: &mut Cursor, stack: &Stack<'_>) -> Option<()> {
        let (module, _) = self.space.module_at(cursor.registers.pc(), self.modules)?;
        let bp = cursor.registers.sp().checked_add(frames_from_code::frame_pointer_offset(module, &rule.function)?)?;
        self.is_return_address(code_address(stack.slot(bp, 1).ok()?))
            .then(|| cursor.registers.set(Register::BP, Some(bp)))
    }

    /// Hand-written code has rules that need what a sample lacks: a scratch register that its own callees happen to
    /// keep, or a word in the red zone.
    #[cold]
    fn caller_despite(&mut self, rule: &Rule, site: &Site, mut cursor: Cursor, stack: &Stack<'_>) -> Option<Cursor> {
        if let Some(base) = rule.scratch_base().filter(|&base| cursor.registers.get(base).is_none()) {
            cursor.registers.assume_preserved(base);
            rule.apply(&mut cursor, stack).ok()?;
            return self.is_return_address(cursor.registers.pc()).then_some(cursor);
        }
        let (module, bias) = self.space.module_at(cursor.registers.pc(), self.modules)?;
        let address = cursor.registers.pc().wrapping_sub(*bias);
        let recipe = (*site.simulated.get_or_init(|| frames_from_code::in_function(module, &rule.function, address)))?;
        recipe
            .for_any_trip_count()
            .filter_map(|recipe| recipe.caller(&cursor.registers, stack, Entered::FromNative).ok())
            .find(|caller| self.is_return_address(caller.registers.pc()))
    }

    /// The kernel does not tell a blocked thread's link register, so the caller of a leaf function stays unknown. But
    /// that caller's frame record lies near the stack pointer, and leads to the next.
    fn skip_caller(&mut self, cursor: &mut Cursor, stack: &Stack<'_>) -> Option<()> {
        let sp = cursor.registers.sp();
        let (pc, sp, bp) = (0..FRAME_RECORD_WITHIN).step_by(16).find_map(|offset| {
            let record = sp.checked_add(offset)?;
            let (bp, pc) = (stack.word(record).ok()?, code_address(stack.slot(record, 1).ok()?));
            if bp <= record
                || !self.is_return_address(pc)
                || !self.is_return_address(code_address(stack.slot(bp, 1).ok()?))
            {
                return None;
            }
            let Shape::Described(rule) = &self.site(pc, true).shape else { return None };
            Some((pc, rule.stack_pointer_from(bp).filter(|&sp| sp > record)?, bp))
        })?;
        cursor.registers.forget();
        cursor.registers.place(pc, sp, Some(bp));
        cursor.entered = Entered::FromNative;
        Some(())
    }
}

impl Unwinder for NativeUnwinder<'_> {
    fn owns(&self, pc: u64) -> bool {
        self.cache.sites.contains_key(&(pc, true)) || self.space.region_at(pc).is_some()
    }

    fn step(&mut self, cursor: &mut Cursor, stack: &Stack<'_>, walk: &mut Walk) -> Result<Step, Failure> {
        // Managed methods return to their runtime's own code, so a guess that led here was wrong.
        if cursor.entered == Entered::FromManaged {
            return Err(Failure::BadFrame.because("a managed method would return to native code"));
        }
        let site = self.site(cursor.registers.pc(), cursor.entered != Entered::Interrupted);
        walk.frames.push(site.frame);
        match &site.shape {
            Shape::Root => Ok(Step::Root),
            Shape::Described(rule) if rule.lacks_return_address(&cursor.registers) => {
                self.skip_caller(cursor, stack)
                    .ok_or_else(|| Failure::NoUnwindInfo.because("the link register is unknown"))?;
                walk.guessed = true;
                walk.frames.push(RawFrame::Gap);
                Ok(Step::Caller)
            }
            Shape::Described(rule) => {
                if rule.needs_frame_pointer() && cursor.registers.bp().is_none() {
                    self.recover_frame_pointer(rule, cursor, stack)
                        .ok_or_else(|| Failure::NoUnwindInfo.because("no frame has saved the frame pointer"))?;
                }
                if rule.is_signal_frame && walk.switch.is_none() {
                    walk.switch = StackSwitch::at(cursor.registers.sp(), stack);
                }
                let callee = *cursor;
                match rule.apply(cursor, stack) {
                    Err(failure) if failure != Failure::Cut => {
                        *cursor = self.caller_despite(rule, &site, callee, stack).ok_or(failure)?;
                        walk.guessed = true;
                        Ok(Step::Caller)
                    }
                    result => result,
                }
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
