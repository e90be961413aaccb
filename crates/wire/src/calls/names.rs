//! The methods and threads that trees and packets name by number. Adding one takes no lock and allocates nothing.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

const METHODS: usize = 1 << 21;
const THREADS: usize = 1 << 20;
const TEXT: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MethodKind {
    Java = 1,
    /// A Java method that is implemented in native code.
    Native,
}

const FUNCTION: u32 = 3;

/// What a method's number stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Callee {
    /// The class is in the JVM's form, and the file has no directory. The line is the method's first, or 0.
    Method { kind: MethodKind, class: String, name: String, file: String, line: u16 },
    /// The address of a function of C or C++.
    Function(u64),
}

#[repr(C)]
struct Method {
    /// The calls for which no tree had room.
    spilled: AtomicU64,
    address_or_line: AtomicU64,
    texts: [AtomicU32; 3],
    /// Written last.
    kind: AtomicU32,
}

#[repr(C)]
struct Thread {
    name: AtomicU32,
    /// Written last.
    tid: AtomicU32,
}

/// In each table, 0 is no entry's number. What finds the table full gets the last, which has no content.
#[repr(C, align(64))]
pub struct Names {
    last_method: AtomicU32,
    last_thread: AtomicU32,
    last_byte: AtomicU32,
    methods: [Method; METHODS],
    threads: [Thread; THREADS],
    text: [AtomicU8; TEXT],
}

/// Returns the first of `count` new numbers in a table of `size`.
fn claim(last: &AtomicU32, count: usize, size: usize) -> Option<usize> {
    let grown = |last| (last as usize + count < size - 1).then(|| last + count as u32);
    last.fetch_update(Relaxed, Relaxed, grown).ok().map(|last| last as usize + 1)
}

impl Names {
    pub const UNKNOWN_METHOD: u32 = METHODS as u32 - 1;
    pub const UNKNOWN_THREAD: u32 = THREADS as u32 - 1;
    /// In place of a thread's id, for a tree that threads use one after another.
    pub const SHARED_TID: u32 = u32::MAX;

    pub fn add_text(&self, text: &str) -> u32 {
        let length = text.len().min(u16::MAX.into());
        let Some(start) = claim(&self.last_byte, 2 + length, TEXT) else { return 0 };
        let bytes = (length as u16).to_le_bytes().into_iter().chain(text.bytes().take(length));
        for (slot, byte) in self.text[start..].iter().zip(bytes) {
            slot.store(byte, Relaxed);
        }
        start as u32
    }

    fn text(&self, start: &AtomicU32) -> String {
        let slots = self.text.get(start.load(Relaxed) as usize..).filter(|slots| slots.len() < TEXT);
        let mut bytes = slots.unwrap_or_default().iter().map(|slot| slot.load(Relaxed));
        let length = u16::from_le_bytes([(); 2].map(|()| bytes.next().unwrap_or(0)));
        String::from_utf8_lossy(&Vec::from_iter(bytes.take(length.into()))).into_owned()
    }

    fn add(&self, kind: u32, address_or_line: u64, texts: [u32; 3]) -> u32 {
        let Some(id) = claim(&self.last_method, 1, METHODS) else { return Self::UNKNOWN_METHOD };
        let method = &self.methods[id];
        method.address_or_line.store(address_or_line, Relaxed);
        for (slot, text) in method.texts.iter().zip(texts) {
            slot.store(text, Relaxed);
        }
        method.kind.store(kind, Release);
        id as u32
    }

    /// The texts are its class, its name and its file.
    pub fn add_method(&self, kind: MethodKind, texts: [u32; 3], line: u16) -> u32 {
        self.add(kind as u32, line.into(), texts)
    }

    pub fn add_function(&self, address: usize) -> u32 {
        self.add(FUNCTION, address as u64, [0; 3])
    }

    pub fn last_method(&self) -> u32 {
        self.last_method.load(Relaxed).min(Self::UNKNOWN_METHOD)
    }

    fn method(&self, id: u32) -> &Method {
        &self.methods[id.min(Self::UNKNOWN_METHOD) as usize]
    }

    /// `None` until it is complete.
    pub fn callee(&self, id: u32) -> Option<Callee> {
        let method = self.method(id);
        let (kind, number) = (method.kind.load(Acquire), method.address_or_line.load(Relaxed));
        let Some(kind) = [MethodKind::Java, MethodKind::Native].into_iter().find(|&known| known as u32 == kind) else {
            return (kind == FUNCTION).then_some(Callee::Function(number));
        };
        let [class, name, file] = method.texts.each_ref().map(|start| self.text(start));
        Some(Callee::Method { kind, class, name, file, line: number as u16 })
    }

    /// Counts a call without its context or thread. It needs no room, so a method's total is always exact.
    pub fn spill(&self, id: u32) {
        self.method(id).spilled.fetch_add(1, Relaxed);
    }

    pub fn spilled(&self, id: u32) -> u64 {
        self.method(id).spilled.load(Relaxed)
    }

    /// Without a name, the recorder's is used.
    pub fn add_thread(&self, tid: u32, name: Option<&str>) -> u32 {
        let Some(id) = claim(&self.last_thread, 1, THREADS) else { return Self::UNKNOWN_THREAD };
        self.threads[id].name.store(name.map_or(0, |name| self.add_text(name)), Relaxed);
        self.threads[id].tid.store(tid, Release);
        id as u32
    }

    pub fn last_thread(&self) -> u32 {
        self.last_thread.load(Relaxed).min(Self::UNKNOWN_THREAD)
    }

    /// Its id in the process's PID namespace, and its name if it has one. `None` until it is complete.
    pub fn thread(&self, id: u32) -> Option<(u32, String)> {
        let thread = self.threads.get(id as usize)?;
        Some(thread.tid.load(Acquire)).filter(|&tid| tid != 0).map(|tid| (tid, self.text(&thread.name)))
    }
}
