//! What lies at an address: a static, a block of the heap, a frame of some thread, or a Java object.

use std::sync::Arc;

use ascribe_data::{FramePlace, Guess, Holder};
use ascribe_jvm::Member;
use ascribe_linux::proc::{Mapping, ThreadFiles};
use ascribe_linux::{Pid, clock};
use ascribe_native::x86_64::{Register, Registers};
use ascribe_native::{Memory, ModuleId, Platform, SymbolTable, Walk};
use rustc_hash::FxHashMap;

use super::modules::Modules;
use super::process::{Pace, Process};
use super::{Copy, Trace, World};

const RED_ZONE: u64 = 128;
/// The usual limit of a whole stack.
const USUAL_STACK: u64 = 8 << 20;
const LARGEST_FRAME: u64 = 1 << 30;
/// By then the shim has long said hello, and the program is more than a short command.
const SAMPLES_BEFORE_ADVICE: u32 = 20;
const OWN_ALLOCATORS: [&str; 5] = ["malloc", "_rjem_malloc", "je_malloc", "mi_malloc", "tc_malloc"];

/// Where a variable is, before it has its name.
#[derive(Clone)]
pub(crate) enum Place {
    /// At the file's own addresses.
    Static {
        module: ModuleId,
        address: u64,
    },
    Block {
        site: Option<Arc<Trace>>,
        holder: Holder,
    },
    /// In the frame of the function that is at `pc`.
    Local {
        module: ModuleId,
        pc: u64,
        frame: FramePlace,
    },
    /// In a frame of generated code.
    OtherStack,
    ThreadLocal,
    Object(Member),
    /// Only its mapping is known, by its path in /proc.
    Unclaimed(String),
}

#[derive(Default)]
pub(super) struct Surroundings {
    /// Each thread's last stack pointers and pcs.
    stacks: FxHashMap<Pid, Vec<(u64, u64)>>,
    mappings: Vec<Mapping>,
    searching: Pace,
    samples: u32,
}

impl Surroundings {
    /// A large local is often why a walk fails, and then the last frame's end is known all the same.
    pub fn note_stack(&mut self, tid: Pid, walk: &Walk) -> &[(u64, u64)] {
        let trail = self.stacks.entry(tid).or_default();
        trail.clone_from(&walk.trail);
        trail.extend(walk.unfinished.filter(|(frame, _)| Some(frame) == walk.trail.last()).map(|(_, end)| (end, 0)));
        trail
    }
}

pub(super) struct Locator<'a> {
    pub process: &'a mut Process,
    pub modules: &'a mut Modules,
    pub tid: Pid,
    pub time: u64,
    pub registers: &'a Registers,
}

/// `bp` is known for the leaf of the sampled thread. Any other frame that uses it has it just below its return address.
fn local_in(
    process: &Process,
    modules: &mut Modules,
    trail: &[(u64, u64)],
    bp: Option<u64>,
    address: u64,
) -> Option<Place> {
    (trail.first()?.0.saturating_sub(RED_ZONE)..trail.last()?.0).contains(&address).then_some(())?;
    let depth = trail.iter().skip(1).position(|&(end, _)| address < end)?;
    let ((sp, pc), (end, _)) = (trail[depth], trail[depth + 1]);
    end.checked_sub(sp).filter(|&size| size < LARGEST_FRAME)?;
    let Some((module, bias)) = process.space.module_at(pc, &mut modules.of(process.pid)) else {
        return Some(Place::OtherStack);
    };
    let [end, sp, bp] =
        [end, sp, bp.filter(|_| depth == 0).unwrap_or(end.wrapping_sub(16))].map(|it| it.wrapping_sub(address) as i64);
    let pc = pc.wrapping_sub(*bias).wrapping_sub((depth > 0).into());
    Some(Place::Local { module: module.id, pc, frame: FramePlace { end, sp, bp } })
}

impl Locator<'_> {
    fn on_a_stack(&mut self, address: u64) -> Option<Place> {
        let (process, stacks) = (&*self.process, &self.process.accesses.surroundings.stacks);
        let own = local_in(process, self.modules, stacks.get(&self.tid)?, self.registers.bp(), address);
        let mut others =
            stacks.iter().filter(|(tid, _)| process.threads.get(tid).is_some_and(|it| it.ended_at.is_none()));
        own.or_else(|| others.find_map(|(_, trail)| local_in(process, self.modules, trail, None, address)))
    }

    /// Compiled loops address an array through a pointer into it, while another register holds the array.
    fn in_an_object(&mut self, guess: &Guess) -> Option<Place> {
        let is_generated =
            self.process.space.module_at(self.registers.pc(), &mut self.modules.of(self.process.pid)).is_none();
        let (jvm, memory) = self.process.jvm().filter(|_| !guess.is_long_shot)?;
        let others = (0..16).filter(|_| is_generated && guess.recovery.is_exact());
        let others: Vec<u64> = others.filter_map(|number| self.registers.get(Register(number))).collect();
        jvm.member_at(memory, guess.address, &guess.anchors, &others).map(Place::Object)
    }

    pub fn locate(&mut self, guess: &Guess) -> Option<Place> {
        let (address, blocks) = (guess.address, &mut self.process.heap.blocks);
        blocks.advance(self.time);
        if let Some(holder) = blocks.recorded(address) {
            return Some(self.process.place_of_block(holder, self.modules));
        }
        if let Some((module, bias)) = self.process.space.module_holding(address, &mut self.modules.of(self.process.pid))
        {
            return Some(Place::Static { module: module.id, address: address.wrapping_sub(*bias) });
        }
        self.on_a_stack(address).or_else(|| self.in_an_object(guess)).or_else(|| {
            let holder = self.process.heap.blocks.small(address, &self.process.memory)?;
            Some(self.process.place_of_block(holder, self.modules))
        })
    }
}

impl World {
    /// Threads often work on the locals of one that waits for them, and that has no samples.
    fn on_a_blocked_stack(&mut self, pid: Pid, mapping: &Mapping, address: u64) -> Option<Place> {
        let process = self.processes.get_mut(&pid).filter(|process| !process.has_jvm())?;
        let Process { threads, accesses, .. } = process;
        accesses.surroundings.stacks.retain(|tid, _| threads.contains_key(tid));
        let blocked = |&tid: &Pid| Some((tid, ThreadFiles { pid, tid }.blocked()?));
        let find = || threads.keys().filter_map(blocked).find(|(_, it)| (mapping.start..=address).contains(&it.sp));
        let (tid, blocked) = accesses.surroundings.searching.run(find)??;
        let stack = process.memory.up_to(blocked.sp, (mapping.end - blocked.sp).min(USUAL_STACK) as usize);
        let registers = Some(Registers::frame(blocked.pc, blocked.sp, None));
        let copy = Copy { time: clock::monotonic(), registers, stack, is_exact: true, ..Copy::default() };
        self.tracer.trace(process, copy, Vec::new(), &mut self.out);
        let (_, walk, modules) = self.tracer.last_sample();
        let trail = &process.accesses.surroundings.note_stack(tid, walk).to_vec();
        local_in(process, modules, trail, None, address)
    }

    /// For an address that is certain, and in no variable that is known.
    pub(super) fn place_elsewhere(&mut self, pid: Pid, address: u64) -> Option<Place> {
        let process = self.processes.get_mut(&pid)?;
        let find =
            |all: &[Mapping]| all.iter().find(|mapping| (mapping.start..mapping.end).contains(&address)).cloned();
        let mapping = find(&process.accesses.surroundings.mappings).or_else(|| {
            process.accesses.surroundings.mappings = process.read_mappings()?;
            find(&process.accesses.surroundings.mappings)
        })?;
        let may_be_a_stack = mapping.path == "[stack]" || mapping.path.is_empty();
        let local = may_be_a_stack.then(|| self.on_a_blocked_stack(pid, &mapping, address)).flatten();
        local.or(Some(Place::Unclaimed(mapping.path)))
    }

    /// Says once for each process which of its variables cannot be seen, and why.
    pub(super) fn name_what_is_missing(&mut self, pid: Pid) -> Option<()> {
        let (is_attached, process) = (self.is_attached(), self.processes.get_mut(&pid)?);
        let samples = &mut process.accesses.surroundings.samples;
        *samples = samples.saturating_add(1);
        (*samples == SAMPLES_BEFORE_ADVICE).then_some(())?;
        if process.has_jvm() {
            let is_readable = process.jvm().is_none_or(|(jvm, memory)| jvm.has_readable_objects(memory));
            let message =
                "this JVM does not describe its objects, so Java fields have no names; use JDK 8, 11, 17, 21 or 25";
            return (!is_readable).then(|| self.warn("no-fields", message));
        }
        let (program, _) = process.space.first_module(&mut self.tracer.modules.of(pid))?;
        let tables = [SymbolTable::internal(program), SymbolTable::exported(program)];
        let defines = |name: &&&str| tables.iter().flatten().any(|table| table.address_of(name).is_some());
        let why = match OWN_ALLOCATORS.iter().find(defines) {
            _ if is_attached => "ascribe attached to it; launch it under ascribe".into(),
            _ if program.platform() != Platform::Glibc => {
                format!("it is {}; link it dynamically against glibc", program.platform())
            }
            Some(name) => format!("it has an allocator of its own (`{name}`); link that as a shared library"),
            None if !process.heap.blocks.is_followed() => {
                "the shim was not loaded into it; leave LD_PRELOAD as ascribe sets it".into()
            }
            None => return None,
        };
        let message = format!("the heap variables of {} are not told apart, since {why}", program.name());
        self.warn("no-heap", &message);
        Some(())
    }
}
