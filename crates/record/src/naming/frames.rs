//! Gives names to a trace's native, generated and kernel frames.

use std::cell::OnceCell;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use ascribe_linux::Pid;
use ascribe_linux::proc::KernelSymbols;
use ascribe_model::{Id, Mode, Symbol, SymbolKind, marker};
use ascribe_native::{Module, ModuleId, RawFrame, Symbolizer};
use rustc_hash::FxHashMap;

use super::catalog::Catalog;
use super::jit::JitNames;
use crate::decode::{Code, JitMap, Report, Trace};

/// In these, a thread's user stack is gone or not there yet, so the kernel's frames are the whole stack.
const WITHOUT_USER_STACK: [&str; 6] =
    ["ret_from_fork", "do_exit", "do_group_exit", "load_elf_binary", "bprm_execve", "io_wq_worker"];

#[derive(Default)]
pub(super) struct Namer {
    modules: FxHashMap<ModuleId, (Arc<Module>, OnceCell<Symbolizer>)>,
    /// Outermost first.
    native: FxHashMap<(ModuleId, u64), Box<[Id]>>,
    kernel_symbols: OnceCell<KernelSymbols>,
    loading_kernel_symbols: Option<JoinHandle<KernelSymbols>>,
    kernel: FxHashMap<u64, Id>,
    jits: FxHashMap<Pid, JitNames>,
}

impl Namer {
    /// The kernel takes longer to list its symbols than a short command runs, so that starts at once.
    pub fn new(sees_kernel: bool) -> Self {
        let load = || thread::Builder::new().name("ascribe-kernel".into()).spawn(KernelSymbols::load).ok();
        Self { loading_kernel_symbols: sees_kernel.then(load).flatten(), ..Self::default() }
    }

    pub fn awaits_kernel_symbols(&self) -> bool {
        self.loading_kernel_symbols.as_ref().is_some_and(|thread| !thread.is_finished())
    }

    /// Names the report's native frames ahead of their use.
    pub fn prepare(&mut self, report: &Report, catalog: &mut Catalog) {
        self.learn(report.modules.clone(), Vec::new());
        for (_, entry) in &report.entries {
            let (Code::Stack(trace) | Code::JavaStack(trace)) = &entry.code else { continue };
            for frame in &trace.frames {
                if let RawFrame::Native { module, address } = *frame {
                    self.native(module, address, catalog);
                }
            }
        }
    }

    pub fn learn(&mut self, modules: Vec<Arc<Module>>, jit_maps: Vec<JitMap>) {
        for module in modules {
            self.modules.entry(module.id).or_insert((module, OnceCell::new()));
        }
        self.jits.extend(jit_maps.into_iter().map(|map| (map.pid, JitNames::new(map))));
        self.jits.values_mut().for_each(JitNames::read_new_lines);
    }

    pub fn forget_processes(&mut self, ended: &[Pid]) {
        self.jits.retain(|pid, _| !ended.contains(pid));
    }

    /// An address is named once, so what was read for it is seldom needed again.
    pub fn shed_memory(&self) {
        for (module, symbolizer) in self.modules.values() {
            module.bytes.shed_pages();
            symbolizer.get().into_iter().for_each(Symbolizer::forget_idle_units);
        }
    }

    pub fn symbolizer(&self, module: ModuleId) -> Option<&Symbolizer> {
        self.modules.get(&module).map(|(module, symbolizer)| symbolizer.get_or_init(|| Symbolizer::new(module.clone())))
    }

    /// Outermost first.
    pub fn native(&mut self, module: ModuleId, address: u64, catalog: &mut Catalog) -> &[Id] {
        self.native.entry((module, address)).or_insert_with(|| {
            let Some((module, symbolizer)) = self.modules.get(&module) else {
                return [catalog.marker(marker::UNKNOWN)].into();
            };
            let locations = symbolizer.get_or_init(|| Symbolizer::new(module.clone())).locations(address).into_iter();
            let frames = locations.map(|location| {
                let symbol = Symbol::new(SymbolKind::Native, location.function, module.name(), location.file);
                catalog.frame(symbol, location.line, if location.inlined { Mode::Inlined } else { Mode::Plain })
            });
            frames.collect()
        })
    }

    fn kernel(&mut self, address: u64, catalog: &mut Catalog) -> Id {
        *self.kernel.entry(address).or_insert_with(|| {
            let loading = self.loading_kernel_symbols.take();
            let load = || loading.and_then(|thread| thread.join().ok()).unwrap_or_else(KernelSymbols::load);
            let name = self.kernel_symbols.get_or_init(load).name(address);
            let name = name.map_or(marker::UNNAMED_KERNEL, |name| name.split('.').next().unwrap_or(name));
            catalog.frame(Symbol::new(SymbolKind::Kernel, name, "kernel", ""), 0, Mode::Plain)
        })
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
        path.extend(
            trace
                .failure
                .into_iter()
                .flat_map(|failure| [marker::TRUNCATED, failure.marker()])
                .map(|name| catalog.marker(name)),
        );
        for frame in trace.frames.iter().rev() {
            match *frame {
                RawFrame::Named(id) => path.push(id),
                RawFrame::Native { module, address } => path.extend_from_slice(self.native(module, address, catalog)),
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
