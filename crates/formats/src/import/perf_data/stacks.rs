//! A sample's call path: from its call chain, its branch stack, or its copy of the stack.

use std::path::PathBuf;

use ascribe_linux::proc::{self, KernelSymbols};
use ascribe_model::{Id, Mode, Symbol, SymbolKind, marker};
use ascribe_native::{
    AddressSpace, Cursor, Entered, Failure, NativeUnwinder, PerfMap, RawFrame, SiteCache, Snapshot, Stack, Walk,
};
use perf_event_open_sys::bindings as sys;
use rustc_hash::FxHashMap;

use super::header::Session;
use super::sample::Sample;
use super::{Fault, Sink};
use crate::arch;
use crate::import::binaries::read_regular;

#[derive(Default)]
pub(super) struct Stacks {
    /// Empty unless the file was recorded since this machine last started.
    kernel_symbols: KernelSymbols,
    kernel_frames: FxHashMap<u64, Id>,
    jits: FxHashMap<i32, PerfMap>,
    walk: Walk,
    frames: Vec<Id>,
}

/// The kernel's addresses and the program's, each from the leaf. A caller's is moved back into its call.
fn addresses(sample: &Sample, is_in_kernel: bool) -> [Vec<u64>; 2] {
    let (mut parts, mut is_user) = ([Vec::new(), Vec::new()], !is_in_kernel);
    let chain = sample.chain.iter().map(|&word| u64::from_le_bytes(word));
    for address in chain.chain(sample.ip.filter(|_| sample.chain.is_empty())) {
        let part = &mut parts[usize::from(is_user)];
        match address {
            sys::PERF_CONTEXT_MAX.. => {
                is_user = matches!(address, sys::PERF_CONTEXT_USER | sys::PERF_CONTEXT_GUEST_USER)
            }
            _ => part.push(address.wrapping_sub((!part.is_empty()).into())),
        }
    }
    if !sample.calls.is_empty() {
        parts[1].truncate(1);
        parts[1].extend(sample.calls.iter().step_by(3).map(|&from| u64::from_le_bytes(from)));
    }
    parts
}

impl Stacks {
    /// The kernel moves at each start, so a known symbol at the recorded address shows that it is the same one.
    pub fn kernel_starts(&mut self, session: &Session, symbol: &str, address: u64) {
        let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        if session.os_release == release.trim() && self.kernel_symbols.is_empty() {
            self.kernel_symbols = Some(KernelSymbols::load()).filter(|it| it.has(symbol, address)).unwrap_or_default();
        }
    }

    pub fn path(
        &mut self,
        (sample, is_in_kernel, register_mask): (&Sample, bool, u64),
        (space, sites): &mut (AddressSpace, SiteCache),
        session: &mut Session,
        sink: &mut Sink,
    ) -> Result<Option<Id>, Fault> {
        let [kernel, user] = addresses(sample, is_in_kernel);
        let mut raw: Vec<_> = user.into_iter().map(|address| RawFrame::Anonymous { address }).collect();
        if !sample.stack.is_empty() {
            let outcome = match arch::registers(&session.architecture, sample.registers, register_mask) {
                Some(registers) => {
                    let stack = Stack::new(registers.sp(), sample.stack);
                    let no_memory = Snapshot::default();
                    let unwinder = &mut NativeUnwinder::new(space, sites, &mut session.binaries, &no_memory);
                    let outcome =
                        self.walk.run(Cursor { registers, entered: Entered::Interrupted }, &stack, &mut [unwinder]);
                    raw.clone_from(&self.walk.frames);
                    outcome
                }
                None => Err(Failure::NoRegisters),
            };
            if let Err(failure) = outcome {
                self.frames.extend([marker::TRUNCATED, failure.marker()].map(|name| sink.named(name)));
                let leaf = sample.ip.filter(|_| raw.is_empty() && !is_in_kernel);
                raw.extend(leaf.map(|address| RawFrame::Anonymous { address }));
            }
        }
        for frame in raw.into_iter().rev() {
            match frame {
                RawFrame::Native { module, address } => {
                    self.frames.extend(session.binaries.in_module(module, address, sink))
                }
                RawFrame::Anonymous { address } if session.binaries.name(space, address, sink, &mut self.frames) => {}
                RawFrame::Anonymous { address } => self.generated(sample.pid, address, &session.host, sink),
                RawFrame::Named(_) | RawFrame::Gap => self.frames.push(sink.named(marker::UNKNOWN)),
            }
        }
        for address in kernel.into_iter().rev() {
            self.kernel(address, sink);
        }
        sink.path(self.frames.drain(..))
    }

    fn generated(&mut self, pid: i32, address: u64, host: &str, sink: &mut Sink) {
        let map = self.jits.entry(pid).or_insert_with(|| {
            let (mut map, path) = (PerfMap::default(), PathBuf::from(format!("/tmp/perf-{pid}.map")));
            let text = (host == proc::host_name()).then(|| read_regular(&path)).flatten();
            if let Some((_, text)) = text {
                map.extend(&text);
            }
            map
        });
        self.frames.push(match map.name_at(address) {
            Some(name) => sink.frame_of(name, |name| (Symbol::new(SymbolKind::Jit, name, "", ""), Mode::Plain)),
            None => sink.named(marker::UNKNOWN),
        });
    }

    fn kernel(&mut self, address: u64, sink: &mut Sink) {
        let name = self.kernel_symbols.name(address).map(|name| name.split('.').next().unwrap_or(name));
        let frame = *self.kernel_frames.entry(name.map_or(0, |_| address)).or_insert_with(|| {
            sink.frame(
                Symbol::new(SymbolKind::Kernel, name.unwrap_or(marker::UNNAMED_KERNEL), "kernel", ""),
                0,
                Mode::Plain,
            )
        });
        if name.is_some() || self.frames.last() != Some(&frame) {
            self.frames.push(frame);
        }
    }
}
