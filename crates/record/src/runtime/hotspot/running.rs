//! Follows one JVM, from when its library is mapped.

use std::sync::Arc;

use ascribe_jvm::{Flag, ObjectReader, PerfData, Unloading};
use ascribe_linux::{Pid, clock};
use ascribe_model::{Diagnostic, Role};

use super::library::{self, Unreadable};
use super::snapshot::JvmSnapshot;
use crate::notes::Notes;
use crate::runtime::interface::{Clue, Runtime, RuntimeProperties, RuntimeSnapshot, Target};
use crate::time::{MILLISECOND, RateLimiter};

const FIRST_RETRY: u64 = 5 * MILLISECOND;

pub struct Hotspot {
    /// An address in `libjvm.so`.
    library: u64,
    /// None until it can be read.
    pub state: Option<JvmSnapshot>,
    retry_at: u64,
    first_tried_at: Option<u64>,
    /// For samples in generated code, of which a starting JVM has many.
    retrying: RateLimiter,
    has_given_up: bool,
    counters: PerfData,
    /// A count that changes whenever classes are unloaded.
    class_epoch: u64,
    objects: Option<ObjectReader>,
    listing: RateLimiter,
}

pub fn detect(clue: Clue) -> Option<Box<dyn Runtime>> {
    match clue {
        Clue::Mapped(region) if library::is_jvm_library(region) => Some(Box::new(Hotspot::new(region.start))),
        _ => None,
    }
}

fn coarse_inlining_warning(flag: Option<Flag>, has_older_code: bool) -> Option<&'static str> {
    match flag {
        Some(Flag { is_on: true, was_chosen: true, .. }) => None,
        Some(Flag { was_chosen: true, .. }) | None => Some(
            "DebugNonSafepoints is off, so inlined methods are shown together, as [inlined code]; leave out -XX:-DebugNonSafepoints",
        ),
        Some(_) if has_older_code => Some(
            "in code that was compiled before the attach, inlined methods are shown together, as [inlined code]; add --recompile to tell them apart",
        ),
        Some(_) => None,
    }
}

impl Hotspot {
    pub fn new(library: u64) -> Self {
        Self {
            library,
            state: None,
            retry_at: 0,
            first_tried_at: None,
            retrying: RateLimiter::default(),
            has_given_up: false,
            counters: PerfData::default(),
            class_epoch: 0,
            objects: None,
            listing: RateLimiter::default(),
        }
    }

    /// The wait grows with the time since the first try, so a JVM that starts slowly is missed for only a part of that.
    fn open_if_due(&mut self, target: &Target, has_started: bool, notes: &mut Notes) {
        let now = clock::monotonic();
        if now >= self.retry_at {
            self.retry_at = now + FIRST_RETRY.max((now - *self.first_tried_at.get_or_insert(now)) / 16);
            self.open(target, now, has_started, notes);
        } else if has_started {
            let mut retrying = std::mem::take(&mut self.retrying);
            retrying.run(|| self.open(target, now, has_started, notes));
            self.retrying = retrying;
        }
    }

    fn open(&mut self, target: &Target, now: u64, has_started: bool, notes: &mut Notes) {
        let mut modules = target.modules.finder(target.pid, now);
        let Some((library, bias)) = target.space.module_at(self.library, &mut modules) else { return };
        let writer = target.memory.0.writer();
        let jvm = match library::open(library, *bias, &target.memory) {
            Ok(jvm) => jvm,
            Err(Unreadable::Never(reason)) if has_started => {
                notes.warn("unknown-jvm", &format!("only native frames are shown, because {reason}"));
                self.has_given_up = true;
                return;
            }
            Err(Unreadable::Never(reason)) => return tracing::debug!(target.pid, "a JVM is unreadable: {reason}"),
            Err(Unreadable::NotNow) => return tracing::debug!(target.pid, "a JVM has not started yet"),
        };
        if let Some(release) = jvm.structs().release(&target.memory) {
            notes.info("jvm", &format!("HotSpot {release}"));
        }
        if let Some((home, _)) = library.origin.path.to_string_lossy().rsplit_once("/lib/") {
            notes.add(Diagnostic::java_home(home));
        }
        let flag = library::switch_on_exact_inlining(&jvm, &target.memory, &writer);
        if let Some(warning) = coarse_inlining_warning(flag, target.has_older_code) {
            notes.warn("coarse-inlining", warning);
        }
        let jvm = Arc::new(jvm);
        self.state = Some(JvmSnapshot { jvm, unloading: Unloading::default(), pauses: None, threads: Arc::default() });
    }
}

impl Runtime for Hotspot {
    fn properties(&self) -> RuntimeProperties {
        RuntimeProperties { moves_objects: true, accepts_agent: true, generates_code: true, switches_stacks: false }
    }

    fn update(&mut self, target: &mut Target, has_started: bool, notes: &mut Notes) {
        if self.state.is_none() && !self.has_given_up {
            self.open_if_due(target, has_started, notes);
        }
        let Some(state) = &mut self.state else { return };
        self.counters.update(state.jvm.structs(), &target.memory);
        state.pauses = self.counters.pauses();
        // Classes unload only in collections, which stand in where -XX:-UsePerfData hides the exact count.
        let epoch = self.counters.unloaded_classes().or_else(|| state.jvm.collections(&target.memory));
        if let Some(epoch) = epoch.filter(|&epoch| epoch != self.class_epoch) {
            self.class_epoch = epoch;
            state.unloading = Unloading { count: state.unloading.count + 1, seen_at: clock::monotonic() };
        }
    }

    fn snapshot(&self) -> Option<Arc<dyn RuntimeSnapshot>> {
        Some(Arc::new(self.state.clone()?))
    }

    fn role_of_thread(&self, name: &str) -> Role {
        ascribe_jvm::role_of_thread(name)
    }

    fn list_threads(&mut self, target: &mut Target) {
        let Some(state) = &mut self.state else { return };
        let Some(threads) = self.listing.run(|| state.jvm.threads(&target.memory)) else { return };
        // The list may have been changing.
        if !threads.is_empty() {
            state.threads = Arc::new(threads.iter().map(|it| (target.thread_ids.outer(it.tid), it.address)).collect());
        }
    }

    fn thread_name(&mut self, target: &mut Target, tid: Pid) -> Option<String> {
        if !self.state.as_ref()?.threads.contains_key(&tid) {
            self.list_threads(target);
        }
        let state = self.state.as_ref()?;
        let &thread = state.threads.get(&tid)?;
        if self.objects.is_none() {
            self.objects = ObjectReader::open(state.jvm.clone(), &target.memory);
        }
        // The main thread takes this name when its work is done.
        self.objects.as_mut()?.thread_name(&target.memory, thread).filter(|name| name != "DestroyJavaVM")
    }
}
