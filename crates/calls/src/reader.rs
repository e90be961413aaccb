//! Turns what a process's trees have gained since the last reading into nodes and counts.

use std::sync::Arc;

use ascribe_jvm::class_name;
use ascribe_model::{Id, Node, Symbol, SymbolKind, marker};
use ascribe_wire::calls::{self, Arena, Callee, Key, MethodKind, Names, Zone};
use ascribe_wire::pattern::Filter;
use rustc_hash::FxHashMap;

/// Stands for a node that has no path yet.
const UNREAD: Id = Id(0);
/// Stands for the empty path.
const TOP: Id = Id(1);

/// Where a reading goes.
pub trait Sink {
    /// The function with this method number and its first line, once the recorder has found it.
    fn function(&mut self, method: u32) -> Option<(Symbol, u32)>;

    /// Whether the recorder knows the thread with this number.
    fn has_thread(&self, thread: u32) -> bool;

    fn frame(&mut self, symbol: Symbol, line: u32) -> Id;

    fn node(&mut self, node: Node);

    /// `thread` is 0 for calls of any thread.
    fn calls(&mut self, thread: u32, node: Id, calls: u64, zone: Zone);
}

struct Method {
    symbol: Symbol,
    /// `None` if the filter leaves it out.
    frame: Option<Id>,
    /// The class of a native method, or of a static initialiser.
    native_in: Option<String>,
    initialises: Option<String>,
}

pub struct Reader {
    arena: Arc<Arena>,
    /// For functions. The agent has applied it to Java's methods.
    filter: Filter,
    methods: FxHashMap<u32, Method>,
    /// By the index of a node.
    paths: Vec<Id>,
    counts_read: Vec<u64>,
    /// By the index of a run of nodes.
    threads: Vec<u32>,
    spills_read: FxHashMap<u32, u64>,
}

fn extend(path: Id, frame: Id, sink: &mut impl Sink) -> Id {
    let node = Node::new((path != TOP).then_some(path), frame);
    sink.node(node);
    node.id
}

fn extend_by_marker(path: Id, name: &str, sink: &mut impl Sink) -> Id {
    extend(path, sink.frame(Symbol::marker(name), 0), sink)
}

impl Reader {
    pub fn new(arena: Arc<Arena>, filter: Filter) -> Reader {
        let (methods, paths, counts_read, threads, spills_read) = Default::default();
        Reader { arena, filter, methods, paths, counts_read, threads, spills_read }
    }

    /// Leaves the calls so far out of later readings.
    pub fn skip(&mut self) {
        self.counts_read = self.arena.taken_nodes().iter().map(calls::Node::count).collect();
        self.spills_read = spills(self.arena.names()).collect();
    }

    /// Has the next reading give every node again.
    pub fn start_over(&mut self) {
        self.paths.clear();
    }

    fn method(&mut self, id: u32, sink: &mut impl Sink) -> Option<&Method> {
        if !self.methods.contains_key(&id) {
            let (mut native_in, mut initialises) = (None, None);
            let (symbol, line, is_admitted) = match self.arena.names().callee(id) {
                Some(Callee::Method { kind, class, name, file, line }) => {
                    let package = class.rfind('/').filter(|_| !file.is_empty()).map_or("", |end| &class[..=end]);
                    let full_name = format!("{}.{name}", class_name(&class));
                    let symbol = Symbol::new(SymbolKind::Java, full_name, "", format!("{package}{file}"));
                    native_in = (kind == MethodKind::Native).then(|| class.clone());
                    initialises = (name == "<clinit>").then_some(class);
                    (symbol, line.into(), true)
                }
                Some(Callee::Function(_)) => {
                    let (symbol, line) = sink.function(id)?;
                    let is_admitted = self.filter.admits(&symbol.name);
                    (symbol, line, is_admitted)
                }
                None => (Symbol::marker(marker::UNKNOWN), 0, true),
            };
            let frame = is_admitted.then(|| sink.frame(symbol.clone(), line));
            self.methods.insert(id, Method { symbol, frame, native_in, initialises });
        }
        self.methods.get(&id)
    }

    /// The path of a node, or `None` if the recorder does not know all of it yet.
    fn path(&mut self, nodes: &[calls::Node], index: usize, sink: &mut impl Sink) -> Option<Id> {
        let (key, parent) = (nodes[index].key()?, nodes[index].parent() as usize);
        if let Key::Root(thread) = key {
            self.threads[index / calls::Node::RUN] = thread;
            return sink.has_thread(thread).then_some(TOP);
        }
        let read_path = |index: usize| self.paths.get(index).copied().filter(|&path| path != UNREAD);
        let above = read_path(parent)?;
        self.threads[index / calls::Node::RUN] = self.threads[parent / calls::Node::RUN];
        // The calling method, and the path that leads to it.
        let caller = match nodes[parent].key()? {
            Key::Method(caller) => read_path(nodes[parent].parent() as usize).map(|path| (caller, path)),
            _ => None,
        };
        let frame = match key {
            Key::Method(method) => self.method(method, sink)?.frame,
            _ => None,
        };
        let caller = caller.and_then(|(caller, path)| Some((self.methods.get(&caller)?, path)));
        Some(match (key, frame, caller) {
            (Key::Recursion, ..) => extend_by_marker(above, marker::RECURSION, sink),
            (Key::Overflow, ..) => extend_by_marker(above, marker::OVERFLOW, sink),
            (Key::Line(line), _, Some((caller, path))) => {
                extend(path, sink.frame(caller.symbol.clone(), line.into()), sink)
            }
            // A native method is counted before it is linked, and so before its class is initialised.
            (Key::Method(method), Some(frame), Some((caller, path)))
                if caller.native_in.is_some() && caller.native_in == self.methods[&method].initialises =>
            {
                extend(path, frame, sink)
            }
            (_, Some(frame), _) => extend(above, frame, sink),
            _ => above,
        })
    }

    /// The last reading keeps no counts, and so takes less memory.
    pub fn read(&mut self, is_last: bool, sink: &mut impl Sink) {
        let arena = self.arena.clone();
        let nodes = arena.taken_nodes();
        self.paths.resize(nodes.len(), UNREAD);
        self.threads.resize(nodes.len().div_ceil(calls::Node::RUN), 0);
        if !is_last {
            self.counts_read.resize(nodes.len(), 0);
        }
        for (index, node) in nodes.iter().enumerate() {
            if self.paths[index] == UNREAD {
                let Some(path) = self.path(nodes, index, sink) else { continue };
                self.paths[index] = path;
            }
            let count = node.count();
            let gained =
                count.saturating_sub(self.counts_read.get_mut(index).map_or(0, |read| std::mem::replace(read, count)));
            let is_admitted = |method| self.methods.get(&method).is_some_and(|method| method.frame.is_some());
            if gained > 0 && matches!(node.key(), Some(Key::Method(method)) if is_admitted(method)) {
                sink.calls(self.threads[index / calls::Node::RUN], self.paths[index], gained, node.zone());
            }
        }
        for (method, count) in spills(arena.names()) {
            let Some(frame) = self.method(method, sink).and_then(|method| method.frame) else { continue };
            let gained = count.saturating_sub(self.spills_read.insert(method, count).unwrap_or(0));
            if gained > 0 {
                let path = extend(extend_by_marker(TOP, marker::OVERFLOW, sink), frame, sink);
                sink.calls(0, path, gained, Zone::Overflow);
            }
        }
    }
}

/// The methods with calls that no tree had room for.
fn spills(names: &Names) -> impl Iterator<Item = (u32, u64)> {
    let methods = (1..=names.last_method().min(Names::UNKNOWN_METHOD - 1)).chain([Names::UNKNOWN_METHOD]);
    methods.map(|method| (method, names.spilled(method))).filter(|&(_, count)| count > 0)
}
