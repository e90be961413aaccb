//! Watches a JVM compile its code again, so that the recording can start when that is over.

use std::time::Duration;

use ascribe_linux::memory::ProcessMemory;
use ascribe_linux::proc::{self, ThreadFiles};
use ascribe_linux::{Pid, clock};
use ascribe_model::{Diagnostic, Role};
use ascribe_native::AddressSpace;
use rustc_hash::FxHashMap;

use super::library::is_jvm_library;
use super::running::Hotspot;
use crate::memory::LiveMemory;
use crate::module_cache::{ModuleCache, region_of};
use crate::notes::Notes;
use crate::runtime::interface::{ChainSource, Runtime, Target};
use crate::thread_ids::ThreadIds;
use crate::time::{MILLISECOND, SECOND};

/// The code has settled once the compilers have used less than this in [`QUIET_FOR`].
const QUIET_CPU: u64 = 50 * MILLISECOND;
const QUIET_FOR: u64 = SECOND;
const LONGEST_WAIT: u64 = 60 * SECOND;

pub struct Recompiling {
    pid: Pid,
    hotspot: Hotspot,
    space: AddressSpace,
    modules: ModuleCache,
    thread_ids: ThreadIds,
    began: u64,
    paused_before: Option<u64>,
    /// Each thread's CPU time at the last look, or None for one that is no compiler.
    threads: FxHashMap<Pid, Option<u64>>,
    compiler_cpu: u64,
    /// Since when the compilers have been quiet, and their time then.
    quiet_since: Option<u64>,
    cpu_when_quiet: u64,
}

impl Recompiling {
    /// Call it before the agent has the code discarded. It switches exact inlining data on.
    pub fn begin(pid: Pid) -> Self {
        let code = proc::mappings(pid).unwrap_or_default().into_iter().filter(|mapping| mapping.executable);
        let library = code.map(region_of).find(is_jvm_library).unwrap_or_default();
        let hotspot = Hotspot::new(library.start);
        let mut space = AddressSpace::default();
        space.map(library);
        let mut recompiling = Self {
            pid,
            hotspot,
            space,
            modules: ModuleCache::new(),
            thread_ids: ThreadIds::new(pid),
            began: clock::monotonic(),
            paused_before: None,
            threads: FxHashMap::default(),
            compiler_cpu: 0,
            quiet_since: None,
            cpu_when_quiet: 0,
        };
        recompiling.read_compilers();
        recompiling.paused_before = recompiling.paused();
        recompiling.compiler_cpu = 0;
        recompiling
    }

    fn paused(&self) -> Option<u64> {
        Some(self.hotspot.state.as_ref()?.pauses?.safepoints)
    }

    /// By the JVM's own names for its threads, since JDK 8 gives the kernel none.
    fn read_compilers(&mut self) {
        let Self { pid, hotspot, space, modules, thread_ids, .. } = self;
        let memory = LiveMemory(ProcessMemory::new(*pid));
        let mut target = Target {
            pid: *pid,
            memory,
            space,
            modules,
            thread_ids,
            has_older_code: false,
            chain_source: ChainSource::NotYet,
        };
        hotspot.update(&mut target, true, &mut Notes::default());
        hotspot.list_threads(&mut target);
        let Some(threads) = hotspot.state.as_ref().map(|state| state.threads.clone()) else { return };
        for &tid in threads.keys() {
            let files = ThreadFiles { pid: *pid, tid };
            let first_look = || {
                let name = hotspot.thread_name(&mut target, tid).or_else(|| Some(files.stat()?.name))?;
                (hotspot.role_of_thread(&name) == Role::Compiler).then_some(0)
            };
            if let Some(before) = self.threads.entry(tid).or_insert_with(first_look) {
                let now = files.schedule().map_or(*before, |schedule| schedule.running);
                self.compiler_cpu += now.saturating_sub(*before);
                *before = now;
            }
        }
    }

    /// Call it a few times a second. Once the recording may start, it says what the program has paid.
    pub fn poll(&mut self) -> Option<Diagnostic> {
        self.read_compilers();
        let now = clock::monotonic();
        if self.quiet_since.is_none() || self.compiler_cpu - self.cpu_when_quiet > QUIET_CPU {
            self.quiet_since = Some(now);
            self.cpu_when_quiet = self.compiler_cpu;
        }
        let quiet_since = self.quiet_since.unwrap_or(now);
        let has_settled = now - quiet_since >= QUIET_FOR;
        if !has_settled && now - self.began < LONGEST_WAIT {
            return None;
        }
        let seconds = |nanoseconds: u64| format!("{:.2} s", Duration::from_nanos(nanoseconds).as_secs_f64());
        let paused = self.paused().zip(self.paused_before).map(|(after, before)| after.saturating_sub(before));
        let pauses =
            paused.map(|time| format!(", and the program was stopped for {}", seconds(time))).unwrap_or_default();
        let cost = format!("the compilers used {} of CPU time{pauses}", seconds(self.compiler_cpu));
        Some(if has_settled {
            Diagnostic::info("recompiled", format!("recompiling took {}: {cost}", seconds(quiet_since - self.began)))
        } else {
            let message = format!(
                "the JVM was still compiling after {}, when the recording began: {cost}",
                seconds(now - self.began)
            );
            Diagnostic::warning("recompiled", message)
        })
    }
}
