//! What lies at an address: a static, a block of the heap, a frame of some thread, or a runtime's object.

use ascribe_attach::{LARGE_ARRAY, is_agent};
use ascribe_data::{FramePlace, Guess};
use ascribe_linux::proc::{self, Mapping, ThreadFiles};
use ascribe_linux::{Pid, clock};
use ascribe_native::Memory;
use ascribe_native::arch::{RED_ZONE, Registers, usual_frame_pointer};
use rustc_hash::FxHashMap;

use super::large_objects::LargeObjects;
use crate::process::ProcessSnapshot;
use crate::runtime::ObjectReader;
use crate::sink::Place;
use crate::sources::heap::ProcessHeap;
use crate::stack::StackSnapshot;
use crate::time::RateLimiter;
use crate::unwind::StackWalker;

/// The usual limit of a whole stack.
const USUAL_STACK: u64 = 8 << 20;
const LARGEST_FRAME: u64 = 1 << 30;

/// What one process's samples have shown of its memory.
#[derive(Default)]
pub struct Surroundings {
    /// Each thread's last stack pointers and pcs.
    pub stacks: FxHashMap<Pid, Vec<(u64, u64)>>,
    pub large_objects: LargeObjects,
    objects: Option<Box<dyn ObjectReader>>,
    mappings: Vec<Mapping>,
    reading_mappings: RateLimiter,
    searching_threads: RateLimiter,
}

impl Surroundings {
    pub fn note_stack(&mut self, tid: Pid, trail: &[(u64, u64)], last_frame_end: Option<u64>) {
        let known = self.stacks.entry(tid).or_default();
        trail.clone_into(known);
        if let Some(end) = last_frame_end {
            known.push((end, 0));
        }
    }
}

pub struct Locator<'a> {
    pub process: &'a ProcessSnapshot,
    pub surroundings: &'a mut Surroundings,
    pub heap: &'a mut ProcessHeap,
    pub tid: Pid,
    pub time: u64,
    pub registers: &'a Registers,
}

impl Locator<'_> {
    /// `bp` is known for the leaf of the sampled thread.
    fn local_in(&self, trail: &[(u64, u64)], bp: Option<u64>, address: u64) -> Option<Place> {
        if !(trail.first()?.0.saturating_sub(RED_ZONE)..trail.last()?.0).contains(&address) {
            return None;
        }
        let depth = trail.iter().skip(1).position(|&(end, _)| address < end)?;
        let ((sp, pc), (end, _)) = (trail[depth], trail[depth + 1]);
        if end.checked_sub(sp)? >= LARGEST_FRAME {
            return None;
        }
        let Some((module, pc)) = self.process.locate(pc, self.time) else { return Some(Place::OtherStack) };
        let bp = bp.filter(|_| depth == 0).unwrap_or(usual_frame_pointer(sp, end));
        let [end, sp, bp] = [end, sp, bp].map(|it| it.wrapping_sub(address) as i64);
        Some(Place::Local { module, pc: pc.wrapping_sub((depth > 0).into()), frame: FramePlace { end, sp, bp } })
    }

    fn on_a_stack(&self, address: u64) -> Option<Place> {
        let stacks = &self.surroundings.stacks;
        let own = self.local_in(stacks.get(&self.tid)?, self.registers.bp(), address);
        own.or_else(|| stacks.values().find_map(|trail| self.local_in(trail, None, address)))
    }

    /// Compiled loops address an array through a pointer into it, while another register holds the array.
    fn in_an_object(&mut self, guess: &Guess) -> Option<Place> {
        if guess.is_long_shot {
            return None;
        }
        let process = self.process;
        if self.surroundings.objects.is_none() {
            self.surroundings.objects =
                process.readable_runtimes().find_map(|it| it.object_reader(&process.memory)?.ok());
        }
        let objects = self.surroundings.objects.as_mut()?;
        let mut others = Vec::new();
        if guess.recovery.is_exact() && process.module_at(self.registers.pc(), self.time).is_none() {
            others.extend(self.registers.general());
        }
        let member = objects.member_at(&process.memory, guess.address, &guess.anchors, &others)?;
        let origin = member.extent.filter(|&(_, size)| size >= LARGE_ARRAY).and_then(|_| {
            self.surroundings.large_objects.origin_of(member.object, |handle| objects.referent(&process.memory, handle))
        });
        let (site, field) = origin.unzip();
        Some(Place::Object { member, site, field: field.flatten() })
    }

    pub fn locate(&mut self, guess: &Guess) -> Option<Place> {
        let (address, process) = (guess.address, self.process);
        self.heap.blocks.advance(self.time);
        if let Some(holder) = self.heap.blocks.recorded(address) {
            return Some(self.heap.place_of(holder, process));
        }
        if let Some((module, bias)) = process.space.module_holding(address, &mut process.modules_at(self.time)) {
            if is_agent(&module.name()) {
                return Some(Place::Agent);
            }
            return Some(Place::Static { module: module.id, address: address.wrapping_sub(*bias) });
        }
        let off_heap = self.surroundings.large_objects.off_heap_at(address);
        if let Some(place) = off_heap.or_else(|| self.on_a_stack(address)).or_else(|| self.in_an_object(guess)) {
            return Some(place);
        }
        let holder = self.heap.blocks.small(address, &process.memory)?;
        Some(self.heap.place_of(holder, process))
    }

    /// Threads often work on the locals of one that waits for them, and that has no samples.
    fn on_a_blocked_stack(&mut self, mapping: &Mapping, address: u64, walker: &mut StackWalker) -> Option<Place> {
        let pid = self.process.key.pid;
        let find_owner = || {
            let mut blocked =
                proc::threads(pid).into_iter().filter_map(|tid| Some((tid, ThreadFiles { pid, tid }.blocked()?)));
            blocked.find(|(_, it)| (mapping.start..=address).contains(&it.sp))
        };
        let (tid, blocked) = self.surroundings.searching_threads.run(find_owner)??;
        let bytes = self.process.memory.up_to(blocked.sp, (mapping.end - blocked.sp).min(USUAL_STACK) as usize);
        let registers = Registers::frame(blocked.pc, blocked.sp, None);
        walker.trace(self.process, tid, &mut StackSnapshot::whole(clock::monotonic(), registers, bytes));
        let walk = walker.last_walk();
        self.surroundings.note_stack(tid, &walk.trail, walk.last_frame_end());
        self.local_in(&self.surroundings.stacks[&tid], None, address)
    }

    /// For an address that is certain, and in no variable that is known.
    pub fn locate_elsewhere(&mut self, address: u64, walker: &mut StackWalker) -> Option<Place> {
        let Surroundings { mappings, reading_mappings, .. } = self.surroundings;
        let holds = |mapping: &Mapping| (mapping.start..mapping.end).contains(&address);
        if !mappings.iter().any(holds) {
            *mappings = reading_mappings.run(|| proc::mappings(self.process.key.pid))?.ok()?;
        }
        let mapping = mappings.iter().find(|mapping| holds(mapping))?.clone();
        let may_be_a_stack = mapping.path == "[stack]" || mapping.path.is_empty();
        if may_be_a_stack
            && !self.process.properties.moves_objects
            && let Some(local) = self.on_a_blocked_stack(&mapping, address, walker)
        {
            return Some(local);
        }
        Some(Place::Unclaimed(mapping.path))
    }
}
