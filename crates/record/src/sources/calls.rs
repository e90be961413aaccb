//! `-e calls`: follows the arenas in which processes count their calls, and has them read from time to time.

use std::sync::Arc;

use ascribe_calls::{Arena, Builder, Callee, Config, ContextTrees, Mergers, Names, SiteTrees};
use ascribe_linux::{Pid, clock};
use ascribe_model::{Diagnostic, Metric, Role, Track, Unit, metric};

use super::Source;
use crate::decode::World;
use crate::naming::{Purpose, Reading};
use crate::{Options, SECOND};

/// A reading takes time in proportion to the nodes, so large trees are read less often.
const REST_PER_NODE: u64 = 20_000;

const NOT_COUNTED_IN_JAVA: [&str; 3] = [
    "Calls inside the JDK's intrinsics, such as Math.max and StringBuilder.append, which compiled code may never run.",
    "Calls of intrinsics and native methods that no call site names: through an interface, reflection or a method handle.",
    "The classes that the JVM generates for lambdas and method handles, and all calls before the JVM is up.",
];
const NOT_COUNTED_IN_NATIVE_CODE: &str = "Functions that were built without -finstrument-functions.";
const SHARED_TRACK: &str = "[later threads]";

pub(super) struct Calls {
    metric: Metric,
    config: Config,
    /// The calls before the first poll are then left out.
    is_delayed: bool,
    followed: Vec<Followed>,
    has_counted: bool,
}

struct Followed {
    pid: Pid,
    mergers: Option<Mergers>,
    /// The one to be sent next.
    reading: Reading,
    /// By their numbers in the arena. The first is the main thread.
    threads: Vec<CountingThread>,
    methods_seen: u32,
}

struct CountingThread {
    tid: Pid,
    started_at: u64,
    /// Empty unless the JVM gave it one.
    java_name: String,
}

impl Calls {
    pub fn new(options: &Options) -> Self {
        let (metric, config) = (Metric::new(metric::CALLS, Unit::Count), options.calls.clone());
        Self { metric, config, is_delayed: !options.delay.is_zero(), followed: Vec::new(), has_counted: false }
    }

    fn follow(&mut self, pid: Pid, arena: Arc<Arena>, world: &mut World) {
        let since = world.processes[&pid].started_at.max(world.began.unwrap_or(0));
        let reading = Reading::new(arena, self.config.filter.clone(), self.metric.id, since);
        let mut followed = Followed { pid, mergers: None, reading, threads: Vec::new(), methods_seen: 0 };
        followed.add_thread(pid, String::new(), world);
        if self.is_delayed {
            followed.send(Purpose::Skip, world);
        }
        self.followed.push(followed);
    }

    /// Finds new arenas, and learns from each what only its process can tell. Lets go of those whose process has ended.
    fn update(&mut self, world: &mut World) {
        for (pid, arena) in world.arenas() {
            if !self.followed.iter().any(|followed| Arc::ptr_eq(&followed.reading.arena, &arena)) {
                self.follow(pid, arena, world);
            }
        }
        self.is_delayed = false;
        let living = world.arenas();
        for mut followed in std::mem::take(&mut self.followed) {
            let is_living = living.iter().any(|(_, arena)| Arc::ptr_eq(arena, &followed.reading.arena));
            if is_living {
                followed.learn(false, world);
                followed.start_mergers(self.config.builder);
                self.followed.push(followed);
            } else {
                self.end(followed, false, world);
            }
        }
    }

    fn end(&mut self, mut followed: Followed, is_living: bool, world: &mut World) {
        followed.start_mergers(self.config.builder);
        drop(followed.mergers.take());
        if is_living {
            followed.learn(true, world);
        }
        let names = followed.reading.arena.names();
        self.has_counted |= names.last_thread() > 0;
        let gaps = match names.callee(1) {
            Some(Callee::Method { .. }) => &NOT_COUNTED_IN_JAVA[..],
            Some(Callee::Function(_)) => &[NOT_COUNTED_IN_NATIVE_CODE],
            None => &[],
        };
        gaps.iter().for_each(|&gap| world.out.note(Diagnostic::info("not-counted", gap)));
        followed.send(Purpose::Last, world);
    }
}

impl Followed {
    fn start_mergers(&mut self, builder: Builder) {
        let arena = &self.reading.arena;
        if self.mergers.is_none() && arena.packets().is_in_use() {
            self.mergers = match builder {
                Builder::Tree => None,
                Builder::Packets => Some(Mergers::start::<ContextTrees>(arena)),
                Builder::Sites => Some(Mergers::start::<SiteTrees>(arena)),
            };
        }
    }

    fn add_thread(&mut self, tid: Pid, java_name: String, world: &mut World) {
        let thread = world.thread(self.pid, tid, clock::monotonic());
        self.threads.push(CountingThread { tid, started_at: thread.started_at, java_name });
        self.reading.tracks.push(thread.track.clone());
    }

    /// All of a process's shared trees have one track, which is no thread's.
    fn add_shared_tree(&mut self) {
        let (main, started_at) = (self.reading.tracks[0].clone(), self.threads[0].started_at);
        let id = Track::id_of(&main.host, SHARED_TRACK, main.pid, 0, started_at as i64);
        self.threads.push(CountingThread { tid: 0, started_at, java_name: String::new() });
        self.reading.tracks.push(Track { id, tid: 0, name: SHARED_TRACK.into(), role: Role::Application, ..main });
    }

    /// An entry that is incomplete holds up later ones, unless this `is_last`.
    fn learn(&mut self, is_last: bool, world: &mut World) {
        let arena = self.reading.arena.clone();
        let names = arena.names();
        for number in self.threads.len() as u32..=names.last_thread() {
            let Some((tid, name)) = names.thread(number).or(is_last.then(Default::default)) else { break };
            match tid {
                0 => self.add_thread(self.pid, name, world),
                Names::SHARED_TID => self.add_shared_tree(),
                _ => self.add_thread(world.outer_id(self.pid, tid), name, world),
            }
        }
        let mut has_mappings = false;
        for number in self.methods_seen + 1..=names.last_method() {
            match names.callee(number) {
                Some(Callee::Function(address)) => {
                    if !std::mem::replace(&mut has_mappings, true) {
                        world.refresh_mappings(self.pid);
                    }
                    self.reading.functions.insert(number, world.locate(self.pid, address));
                }
                None if !is_last => break,
                _ => {}
            }
            self.methods_seen = number;
        }
        self.refresh_tracks(world);
    }

    /// Threads are renamed after their first call.
    fn refresh_tracks(&mut self, world: &mut World) {
        let Some(process) = world.processes.get_mut(&self.pid) else { return };
        for (known, track) in self.threads.iter().zip(&mut self.reading.tracks) {
            let thread = process.threads.get_mut(&known.tid).filter(|thread| thread.started_at == known.started_at);
            let Some(thread) = thread else { continue };
            if !known.java_name.is_empty() && thread.may_have_longer_name() {
                thread.set_java_name(&known.java_name);
            }
            if thread.track.revision > track.revision {
                track.clone_from(&thread.track);
            }
        }
    }

    fn send(&mut self, purpose: Purpose, world: &mut World) {
        let now = clock::monotonic();
        let functions = std::mem::take(&mut self.reading.functions);
        world.out.readings.push(Reading { purpose, until: now, functions, ..self.reading.clone() });
        self.reading.since = now;
    }
}

impl Source for Calls {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.metric.clone()]
    }

    fn poll(&mut self, world: &mut World) {
        self.update(world);
        let now = clock::monotonic();
        for followed in &mut self.followed {
            let rest = (followed.reading.arena.taken_nodes().len() as u64 * REST_PER_NODE).max(SECOND);
            if now >= followed.reading.since + rest {
                followed.send(Purpose::Interim, world);
            }
        }
    }

    fn settle(&mut self, _pid: Pid, world: &mut World) {
        self.update(world);
    }

    fn finish(&mut self, world: &mut World) {
        for followed in std::mem::take(&mut self.followed) {
            self.end(followed, true, world);
        }
        if !self.has_counted && !world.command_lacks_agent() {
            let message = "no calls were counted: -e calls needs a JVM, or a dynamically linked program that was built with -finstrument-functions";
            world.warn("no-calls", message);
        }
    }
}
