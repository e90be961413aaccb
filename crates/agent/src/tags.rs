//! The agent's side of the tagging API in crates/tags. Programs are built against these names and signatures.

use std::hash::{DefaultHasher, Hash, Hasher};

use ascribe_wire::now;
use ascribe_wire::tags::{TagFact, TagMessage};

use crate::entry::guarded;
use crate::{lifecycle, memory, session};

/// Longer names and levels are cut to this many bytes.
const LONGEST_TEXT: usize = 1024;

#[repr(C)]
struct Functions {
    define: unsafe extern "C" fn(u64, *const u8, usize, *const u8, usize) -> u64,
    map_code: extern "C" fn(u64, u64, u64),
    count_rows: extern "C" fn(u64, u64),
}

#[unsafe(export_name = "ascribe_tags_v1")]
static FUNCTIONS: Functions = Functions { define: define_native, map_code, count_rows };

pub fn send(tag: u64, fact: TagFact) {
    lifecycle::join(|_| true);
    session::with(|session| {
        // What says where later samples belong is needed even while there are none.
        if session.is_sampling() || !matches!(fact, TagFact::Rows(_)) {
            let message = TagMessage { tag, tid: memory::thread_id() as u32, time: now(), fact };
            message.encode(|head, size, body| session.send_with(head, size, body));
        }
    });
}

/// A tag is a hash of what defines it, so it means the same after a fork and needs no table here.
pub fn define(parent: u64, level: &[u8], name: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    (parent, level, name).hash(&mut hasher);
    let tag = hasher.finish().max(1);
    let [level, name] = [level, name].map(|text| String::from_utf8_lossy(&text[..text.len().min(LONGEST_TEXT)]).into());
    send(tag, TagFact::Defined { parent, level, name });
    tag
}

unsafe extern "C" fn define_native(
    parent: u64,
    level: *const u8,
    level_size: usize,
    name: *const u8,
    name_size: usize,
) -> u64 {
    // SAFETY: the caller passes two strings with their lengths.
    let (level, name) =
        unsafe { (std::slice::from_raw_parts(level, level_size), std::slice::from_raw_parts(name, name_size)) };
    guarded(|| define(parent, level, name)).unwrap_or(0)
}

extern "C" fn map_code(tag: u64, start: u64, size: u64) {
    guarded(|| send(tag, TagFact::Code { start, size }));
}

pub extern "C" fn count_rows(tag: u64, rows: u64) {
    if tag != 0 && rows != 0 {
        guarded(|| send(tag, TagFact::Rows(rows)));
    }
}
