//! What a walk gives.

use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use ascribe_linux::Pid;
use ascribe_linux::bpf::AlternateStack;
use ascribe_linux::files::View;
use ascribe_model::Batch;
use ascribe_native::{Failure, RawFrame};

use crate::notes::Notes;
use crate::process::{ProcessKey, Sample};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Trace {
    pub pid: Pid,
    /// Leaf first.
    pub frames: Vec<RawFrame>,
    /// Leaf first.
    pub kernel: Vec<u64>,
    /// Why the walk stopped before the root.
    pub failure: Option<Failure>,
    /// Its older frames were read at another moment than the sample.
    pub is_live_read: bool,
    /// The innermost scope of the tagging API.
    pub tag: Option<u64>,
}

impl Hash for Trace {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.frames.hash(state);
    }
}

/// What a walk has shown of where the stack ends.
#[derive(Clone, Copy, Debug)]
pub enum Extent {
    Unknown,
    /// The thread's first frame has this stack pointer.
    Root(u64),
    /// The copy that starts at `sp` was too short.
    Beyond {
        sp: u64,
        was_exact: bool,
    },
    /// A signal had taken the thread from this stack pointer to its alternate stack, and only that was copied.
    Switched {
        sp: u64,
        to: AlternateStack,
    },
}

pub struct Unwound {
    /// Its stack's bytes, like `trail`, are kept only if they did not give a whole walk, or a source needs them.
    pub sample: Box<Sample>,
    pub trace: Arc<Trace>,
    pub extent: Extent,
    /// The stack pointer and pc of each frame, leaf first.
    pub trail: Vec<(u64, u64)>,
    /// Where the last of them ends, if the walk failed there and that much is known.
    pub last_frame_end: Option<u64>,
}

/// Where a process's JIT would write its perf map.
pub struct JitMap {
    pub process: ProcessKey,
    pub view: View,
    pub path: PathBuf,
    /// An older file is an earlier process's.
    pub not_before: Option<SystemTime>,
}

/// What walks have found beside their traces, and what naming those needs.
#[derive(Default)]
pub struct Discoveries {
    pub notes: Notes,
    /// The symbols and frames that runtimes have named.
    pub definitions: Vec<(ProcessKey, Batch)>,
    pub jit_maps: Vec<JitMap>,
    /// The next samples may need memory that does not last.
    pub is_urgent: bool,
}

impl Discoveries {
    pub fn append(&mut self, mut other: Self) {
        self.notes.append(&mut other.notes);
        self.is_urgent |= other.is_urgent;
        self.definitions.append(&mut other.definitions);
        self.jit_maps.append(&mut other.jit_maps);
    }
}
