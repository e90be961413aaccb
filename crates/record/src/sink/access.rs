//! The memory that an entry is about.

use std::sync::Arc;

use ascribe_data::{FramePlace, Holder};
use ascribe_model::access::Recovery;
use ascribe_native::ModuleId;

use crate::runtime::Member;
use crate::unwind::Trace;

/// What becomes an event's variable and its attributes.
#[derive(Clone, Default)]
pub struct Access {
    pub place: Option<Place>,
    /// Only if the element is known, and not just the variable.
    pub address: Option<u64>,
    pub recovery: Option<Recovery>,
    pub locality: Option<&'static str>,
    pub level: Option<&'static str>,
    pub stride: Option<u64>,
    pub sharing: Option<&'static str>,
}

/// Where a variable is, before it has its name.
#[derive(Clone)]
pub enum Place {
    /// At the file's own addresses.
    Static {
        module: ModuleId,
        address: u64,
    },
    Block {
        site: Option<Arc<Trace>>,
        holder: Holder,
    },
    /// In the frame of the function that is at `pc`.
    Local {
        module: ModuleId,
        pc: u64,
        frame: FramePlace,
    },
    /// In a frame of generated code.
    OtherStack,
    ThreadLocal,
    /// A large array may have its site, and the field that it was stored in there.
    Object {
        member: Member,
        site: Option<Arc<Trace>>,
        field: Option<Arc<str>>,
    },
    /// A block that a JVM has allocated outside its heap.
    OffHeap {
        site: Arc<Trace>,
        offset: u64,
        size: u64,
    },
    /// In the agent's own data, which libc touches for it.
    Agent,
    /// Only its mapping is known, by its path in /proc.
    Unclaimed(String),
}
