//! Finds the JVM in a process, as soon as it can be read.

use ascribe_jvm::{Flag, Jvm, OpenError, VmStructs};
use ascribe_linux::memory::MemoryWriter;
use ascribe_linux::{Pid, clock};
use ascribe_model::Diagnostic;
use ascribe_native::{Module, SymbolTable};

use super::modules::Modules;
use super::process::{LiveMemory, Process};
use crate::{MILLISECOND, SECOND};

/// Without it, the compilers say which inlined method a pc belongs to only at safepoints.
const EXACT_INLINING: &str = "DebugNonSafepoints";
const FIRST_RETRY: u64 = 5 * MILLISECOND;

#[derive(Default)]
pub(crate) enum Runtime {
    #[default]
    Native,
    /// `libjvm.so` is mapped. Once it is reported as unreadable, no more tries follow.
    Unread {
        retry_at: u64,
        retry_after: u64,
        is_reported: bool,
    },
    Hotspot(Box<Jvm>),
}

impl Runtime {
    pub fn unread() -> Self {
        Self::Unread { retry_at: 0, retry_after: FIRST_RETRY, is_reported: false }
    }
}

/// The error has a reason if waiting will not help.
fn open(library: &Module, bias: u64, memory: &LiveMemory) -> Result<Jvm, Option<String>> {
    let (exported, internal) = (SymbolTable::exported(library), SymbolTable::internal(library));
    let find = |table: &Option<SymbolTable>, name: &str| Some(table.as_ref()?.address_of(name)?.wrapping_add(bias));
    let table =
        find(&exported, "gHotSpotVMStructs").ok_or("this JVM is not HotSpot; use an OpenJDK build".to_string())?;
    if let Err(error) = memory.0.read(table, &mut [0]) {
        let is_denied = error.raw_os_error().is_some_and(|code| code == libc::EPERM || code == libc::ENOSYS);
        return Err(is_denied.then(|| "the JVM's memory may not be read; run as its user with CAP_SYS_PTRACE, or set kernel.yama.ptrace_scope to 0".into()));
    }
    let structs =
        VmStructs::read(memory, &|name| find(&exported, name).or_else(|| find(&internal, name))).ok_or(None)?;
    let release = structs.release(memory).unwrap_or("of unknown version".into());
    Jvm::open(structs, memory).map_err(|error| {
        (error != OpenError::NotReady).then(|| {
            format!("JVM {release} has an unknown layout: {error}; use JDK 8, 11, 17, 21 or 25, or a newer ascribe")
        })
    })
}

/// Returns the flag as it was. One that the user has switched off stays off.
fn switch_on(jvm: &Jvm, memory: &LiveMemory, writer: &MemoryWriter) -> Option<Flag> {
    let flag = jvm.structs().flag(memory, EXACT_INLINING)?;
    if !flag.is_on && !flag.was_chosen {
        writer.write(flag.address, &[1]).ok()?;
    }
    Some(flag)
}

/// For a process that is not being decoded yet.
pub(crate) fn switch_on_exact_inlining(pid: Pid) {
    let mut process = Process::new(pid, String::new(), 0);
    process.read_mappings();
    process.open_jvm(&mut Modules::default(), &mut Vec::new(), true);
}

impl Process {
    /// Returns whether the JVM has just become readable. With `runs_java`, a sample has been seen in generated code, so
    /// the JVM is up and a failure is final.
    pub(super) fn open_jvm(&mut self, modules: &mut Modules, notes: &mut Vec<Diagnostic>, runs_java: bool) -> bool {
        let Runtime::Unread { retry_at, retry_after, is_reported } = &mut self.runtime else { return false };
        let (now, library) = (clock::monotonic(), self.jvm_library.unwrap_or(0));
        if *is_reported || now < *retry_at && !(runs_java && *retry_after < SECOND) {
            return false;
        }
        *retry_after = retry_after.saturating_mul(2);
        *retry_at = now.saturating_add(*retry_after);
        let Some((library, bias)) = self.space.module_at(library, &mut modules.of(self.pid)) else { return false };
        let writer = self.memory.0.writer();
        let jvm = match open(library, *bias, &self.memory) {
            Ok(jvm) => jvm,
            Err(why) => {
                if let Some(reason) = why.filter(|_| runs_java) {
                    notes.push(Diagnostic::warning(
                        "unknown-jvm",
                        format!("only native frames are shown, because {reason}"),
                    ));
                    *is_reported = true;
                }
                return false;
            }
        };
        notes.extend(
            jvm.structs().release(&self.memory).map(|release| Diagnostic::info("jvm", format!("HotSpot {release}"))),
        );
        let coarse = match switch_on(&jvm, &self.memory, &writer) {
            Some(Flag { is_on: true, was_chosen: true, .. }) => None,
            Some(Flag { was_chosen: true, .. }) | None => Some("DebugNonSafepoints is off, so cost in inlined methods may be shown in their neighbours; leave out -XX:-DebugNonSafepoints"),
            Some(_) => self.has_older_code.then_some(
                "code that was compiled before the attach has coarse inlining data, so cost in inlined methods may be shown in their neighbours; add --recompile to have it compiled again",
            ),
        };
        notes.extend(coarse.map(|message| Diagnostic::warning("coarse-inlining", message)));
        self.runtime = Runtime::Hotspot(Box::new(jvm));
        self.jvm().into_iter().for_each(|(jvm, memory)| jvm.begin_batch(memory, now));
        true
    }
}
