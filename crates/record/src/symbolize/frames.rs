//! Gives names to a trace's native, generated and kernel frames.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::sync::Arc;

use ascribe_attach::is_agent;
use ascribe_linux::Pid;
use ascribe_model::{Batch, Frame, Id, Mode, Symbol, SymbolKind, marker};
use ascribe_native::{Module, ModuleId, RawFrame, Symbolizer};
use rustc_hash::{FxHashMap, FxHashSet};

use super::catalog::Catalog;
use super::jit::JitNames;
use super::kernel::KernelSymbolizer;
use crate::process::ProcessKey;
use crate::sink::{Code, DecodedBatch};
use crate::unwind::{JitMap, Trace};

/// In these, a thread's user stack is gone or not there yet, so the kernel's frames are the whole stack.
const WITHOUT_USER_STACK: [&str; 6] =
    ["ret_from_fork", "do_exit", "do_group_exit", "load_elf_binary", "bprm_execve", "io_wq_worker"];

/// A leaked block, a wait or a device's command can bring its trace long after the code has gone. So the frames of
/// released modules and ended processes stay named, up to this many.
const MOST_RETIRED_FRAMES: usize = 60_000;

/// One module's frames by address, outermost first.
type Addresses = FxHashMap<u64, Box<[Id]>>;

enum Retired {
    Module(ModuleId),
    Managed(FxHashSet<Id>),
}

#[derive(Default)]
pub struct Namer {
    modules: FxHashMap<ModuleId, (Arc<Module>, OnceCell<Symbolizer>)>,
    agents: FxHashSet<ModuleId>,
    native: FxHashMap<ModuleId, Addresses>,
    /// The symbols and frames that each process's runtimes have named.
    managed: FxHashMap<ProcessKey, FxHashSet<Id>>,
    /// The oldest first, with the numbers of their frames.
    retired: VecDeque<(Retired, usize)>,
    retired_frames: usize,
    kernel_symbols: KernelSymbolizer,
    kernel: FxHashMap<u64, Id>,
    jits: FxHashMap<Pid, JitNames>,
}

impl Namer {
    pub fn new(sees_kernel: bool) -> Self {
        let kernel_symbols = if sees_kernel { KernelSymbolizer::open() } else { KernelSymbolizer::Unopened };
        Self { kernel_symbols, ..Self::default() }
    }

    /// Names the batch's native frames ahead of their use.
    pub fn prepare(&mut self, batch: &DecodedBatch, catalog: &mut Catalog) {
        self.learn(batch.modules.new.clone(), Vec::new());
        for (_, entry) in &batch.sink.entries {
            if let Code::Stack(trace) | Code::JavaStack(trace) = &entry.code {
                self.prepare_trace(trace, catalog);
            }
        }
    }

    pub fn prepare_trace(&mut self, trace: &Trace, catalog: &mut Catalog) {
        for frame in &trace.frames {
            if let RawFrame::Native { module, address } = *frame {
                self.native(module, address, catalog);
            }
        }
    }

    pub fn define_managed(&mut self, process: ProcessKey, definitions: Batch, catalog: &mut Catalog) {
        catalog.define(Batch { diagnostics: definitions.diagnostics, ..Batch::default() });
        let held = self.managed.entry(process).or_default();
        for symbol in definitions.symbols {
            if held.insert(symbol.id) {
                catalog.hold_symbol(symbol);
            }
        }
        for frame in definitions.frames {
            if held.insert(frame.id) {
                catalog.hold(frame);
            }
        }
    }

    pub fn learn(&mut self, modules: Vec<Arc<Module>>, jit_maps: Vec<JitMap>) {
        for module in modules {
            if is_agent(&module.name()) {
                self.agents.insert(module.id);
            }
            self.modules.entry(module.id).or_insert((module, OnceCell::new()));
        }
        for map in jit_maps {
            // Each worker announces it.
            if self.jits.get(&map.process.pid).is_none_or(|known| known.process() != map.process) {
                self.jits.insert(map.process.pid, JitNames::new(map));
            }
        }
        for jit in self.jits.values_mut() {
            jit.read_new_lines();
        }
    }

    fn retire(&mut self, retired: Retired, frames: usize) {
        self.retired_frames += frames + 1;
        self.retired.push_back((retired, frames + 1));
    }

    pub fn forget_process(&mut self, process: ProcessKey) {
        self.jits.retain(|_, jit| jit.process() != process);
        if let Some(frames) = self.managed.remove(&process) {
            let count = frames.len();
            self.retire(Retired::Managed(frames), count);
        }
    }

    /// Lets go of the module's file and its debug data.
    pub fn forget_module(&mut self, module: ModuleId) {
        self.modules.remove(&module);
        let frames = self.native.get(&module).map_or(0, |addresses| addresses.values().map(|it| it.len()).sum());
        self.retire(Retired::Module(module), frames);
    }

    /// The newest stays, however large it is.
    pub fn release_retired_frames(&mut self, catalog: &mut Catalog) {
        while self.retired_frames > MOST_RETIRED_FRAMES && self.retired.len() > 1 {
            let Some((oldest, count)) = self.retired.pop_front() else { return };
            self.retired_frames -= count;
            let frames: Vec<Id> = match oldest {
                Retired::Managed(frames) => frames.into_iter().collect(),
                Retired::Module(id) => self.native.remove(&id).unwrap_or_default().into_values().flatten().collect(),
            };
            for frame in frames {
                catalog.release(frame);
            }
        }
    }

    /// An address is named once, so what was read for it is seldom needed again.
    pub fn shed_memory(&self) {
        for (module, symbolizer) in self.modules.values() {
            module.bytes.shed_pages();
            if let Some(symbolizer) = symbolizer.get() {
                symbolizer.forget_idle_units();
            }
        }
    }

    pub fn symbolizer(&self, module: ModuleId) -> Option<&Symbolizer> {
        let (module, symbolizer) = self.modules.get(&module).filter(|(module, _)| !module.is_overwritten())?;
        Some(symbolizer.get_or_init(|| Symbolizer::new(module.clone())))
    }

    fn name_address(&self, module: ModuleId, address: u64, catalog: &mut Catalog) -> Option<Box<[Id]>> {
        let (symbolizer, mut frames) = (self.symbolizer(module)?, Vec::new());
        for location in symbolizer.locations(address) {
            let symbol = Symbol::new(SymbolKind::Native, location.function, symbolizer.module().name(), location.file);
            let frame =
                Frame::new(symbol.id, location.line, if location.inlined { Mode::Inlined } else { Mode::Plain });
            catalog.add_symbols([symbol]);
            frames.push(catalog.hold(frame));
        }
        Some(frames.into())
    }

    /// Outermost first. None if the module's file is gone, and the address had no name before.
    pub fn native(&mut self, module: ModuleId, address: u64, catalog: &mut Catalog) -> Option<&[Id]> {
        if self.native.get(&module).is_none_or(|addresses| !addresses.contains_key(&address)) {
            let frames = self.name_address(module, address, catalog)?;
            self.native.entry(module).or_default().insert(address, frames);
        }
        Some(self.native.get(&module)?.get(&address)?)
    }

    fn kernel(&mut self, address: u64, catalog: &mut Catalog) -> Id {
        *self.kernel.entry(address).or_insert_with(|| {
            let name = self.kernel_symbols.name(address);
            let name = name.as_deref().and_then(|name| name.split('.').next()).unwrap_or(marker::UNNAMED_KERNEL);
            catalog.frame(Symbol::new(SymbolKind::Kernel, name, "kernel", ""), 0, Mode::Plain)
        })
    }

    /// Takes the agent's frames out of the trace's `path`. Its own work, and its own threads, get one marker.
    pub fn hide_agent(&self, trace: &Trace, path: &mut Vec<Id>, catalog: &mut Catalog) {
        if !trace.frames.iter().any(|it| matches!(it, RawFrame::Native { module, .. } if self.agents.contains(module)))
        {
            return;
        }
        let profiler = catalog.marker(marker::PROFILER);
        let is = |frame: &Id, test: fn(&Symbol) -> bool| catalog.symbol_of(*frame).is_some_and(test);
        let is_ours = |frame: &Id| is(frame, |symbol| is_agent(&symbol.module));
        let is_system = |frame: &Id| is(frame, |it| it.module.starts_with("libc.") || it.kind == SymbolKind::Kernel);
        let is_own_thread = path.iter().all(|frame| is_ours(frame) || is_system(frame));
        let leaf = path.iter().rposition(|frame| !is(frame, |symbol| symbol.kind == SymbolKind::Kernel));
        let marked = if is_own_thread { path.iter().position(is_ours) } else { leaf.filter(|&at| is_ours(&path[at])) };
        if let Some(position) = marked {
            path[position] = profiler;
        }
        path.retain(|frame| !is_ours(frame));
    }

    /// Adds the trace's frames to `path`, root first.
    pub fn name(&mut self, trace: &Trace, catalog: &mut Catalog, path: &mut Vec<Id>) {
        // A caller's address is that of the instruction after its call.
        let addresses =
            trace.kernel.iter().enumerate().rev().map(|(depth, address)| address.wrapping_sub((depth > 0).into()));
        let mut kernel: Vec<Id> = addresses.map(|address| self.kernel(address, catalog)).collect();
        kernel.dedup_by(|one, other| {
            one == other && catalog.symbol_of(*one).is_some_and(|symbol| symbol.name == marker::UNNAMED_KERNEL)
        });

        let lacks_user_stack =
            |frame: &Id| catalog.symbol_of(*frame).is_some_and(|symbol| WITHOUT_USER_STACK.contains(&&*symbol.name));
        if trace.failure.is_some() && kernel.iter().any(lacks_user_stack) {
            return path.append(&mut kernel);
        }
        if let Some(failure) = trace.failure {
            path.push(catalog.marker(marker::TRUNCATED));
            path.push(catalog.marker(failure.marker()));
        }
        for frame in trace.frames.iter().rev() {
            match *frame {
                RawFrame::Named(id) => path.push(id),
                RawFrame::Native { module, address } => match self.native(module, address, catalog) {
                    Some(frames) => path.extend_from_slice(frames),
                    None => path.push(catalog.marker(marker::UNKNOWN)),
                },
                RawFrame::Anonymous { address } => {
                    let named = self.jits.get_mut(&trace.pid).and_then(|jit| jit.frame(address, catalog));
                    path.push(named.unwrap_or_else(|| catalog.marker(marker::UNKNOWN)));
                }
                RawFrame::Gap => path.push(catalog.marker(marker::UNKNOWN)),
            }
        }
        path.append(&mut kernel);
    }
}
