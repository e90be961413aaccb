//! The native methods of the Java probe. Each Java thread has a writer, which only it uses.

use std::sync::{Arc, Mutex, OnceLock};

use ascribe_wire::calls::{Arena, Builder, Names, Packet, Tree};

use super::probes::HELPER;
use crate::entry::{guarded, lock};
use crate::hotspot::jni::{Field, Jni, Object};
use crate::jvm::helpers::Native;
use crate::{memory, thread_churn};

/// See `AscribeCalls.ROOM_BITS`.
const ROOM_BITS: u32 = 20;

/// The probes outlive the session, and so does what they write to.
static SHARED: OnceLock<Shared> = OnceLock::new();
/// Those of virtual threads that have ended. Reusing their trees keeps a million short threads within the budget.
static VIRTUAL_POOL: Pool = Mutex::new(Vec::new());
/// Those of ended threads that started when [`thread_churn`] was high.
static SHARED_POOL: Pool = Mutex::new(Vec::new());

type Pool = Mutex<Vec<Writer>>;

struct Shared {
    arena: Arc<Arena>,
    uses_packets: bool,
    thread_name: Field,
    virtual_thread: Option<Object>,
}

struct Writer {
    arena: &'static Arena,
    thread: u32,
    /// Where it goes when its thread ends, unless it is that thread's own.
    pool: Option<&'static Pool>,
    tree: Option<Tree>,
    packet: Option<Packet<'static>>,
}

pub fn start(jni: Jni, arena: &Arc<Arena>, builder: Builder) -> Option<&'static Arena> {
    let thread_name = jni.field(jni.class(c"java/lang/Thread")?, c"name", c"Ljava/lang/String;")?;
    let virtual_thread = jni.class(c"java/lang/BaseVirtualThread").and_then(|class| jni.new_global(class));
    if builder != Builder::Tree {
        arena.packets().beat();
    }
    let shared =
        || Shared { arena: arena.clone(), uses_packets: builder != Builder::Tree, thread_name, virtual_thread };
    Some(&SHARED.get_or_init(shared).arena)
}

pub fn natives() -> Vec<Native> {
    let natives = [
        (c"nodes", c"()J", nodes as *const ()),
        (c"usesPackets", c"()Z", uses_packets as *const ()),
        (c"open", c"(Ljava/lang/Thread;)J", open as *const ()),
        (c"close", c"(J)V", close as *const ()),
        (c"root", c"(J)I", root as *const ()),
        (c"grow", c"(JII)I", grow as *const ()),
        (c"swap", c"(J[JII)J", swap as *const ()),
    ];
    natives.map(|(name, signature, function)| Native { class: HELPER, name, signature, function }).into()
}

extern "C" fn nodes(_: Jni, _class: Object) -> usize {
    SHARED.get().map_or(0, |shared| shared.arena.nodes().as_ptr() as usize)
}

extern "C" fn uses_packets(_: Jni, _class: Object) -> bool {
    SHARED.get().is_some_and(|shared| shared.uses_packets)
}

extern "C" fn open(jni: Jni, _class: Object, thread: Object) -> Option<Box<Writer>> {
    guarded(|| {
        let Shared { arena, uses_packets, thread_name, virtual_thread } = SHARED.get()?;
        let is_virtual = virtual_thread.is_some_and(|class| jni.is_instance(thread, class));
        let own = memory::thread_id() as u32;
        let (pool, tid) = match (is_virtual, thread_churn::is_high()) {
            (true, _) => (Some(&VIRTUAL_POOL), own),
            (false, true) => (Some(&SHARED_POOL), Names::SHARED_TID),
            (false, false) => (None, own),
        };
        let writer = pool.and_then(|pool| lock(pool).pop()).unwrap_or_else(|| {
            // A virtual thread goes by its carrier's name.
            let name = jni.object_field(thread, *thread_name).filter(|_| pool.is_none());
            let thread = arena.names().add_thread(tid, name.and_then(|name| jni.text(name)).as_deref());
            Writer { arena, thread, pool, tree: (!uses_packets).then(|| Tree::new(arena, thread)), packet: None }
        });
        Some(Box::new(writer))
    })?
}

extern "C" fn close(_: Jni, _class: Object, writer: Option<Box<Writer>>) {
    guarded(|| {
        let mut writer = writer?;
        if let Some(packet) = writer.packet.take() {
            writer.arena.packets().hand_in(packet);
        }
        match writer.pool {
            Some(pool) => lock(pool).push(*writer),
            None => thread_churn::note_end(),
        }
        Some(())
    });
}

extern "C" fn root(_: Jni, _class: Object, writer: Option<&Writer>) -> u32 {
    writer.and_then(|writer| writer.tree.as_ref()).map_or(0, Tree::root)
}

extern "C" fn grow(_: Jni, _class: Object, writer: Option<&mut Writer>, parent: u32, method: u32) -> u32 {
    let enter = |Writer { arena, tree, .. }: &mut Writer| Some(tree.as_mut()?.enter(arena, parent, method, 1));
    guarded(|| enter(writer?)).flatten().unwrap_or(0)
}

/// Returns how far before the nodes the packet's free words start, and their number.
extern "C" fn swap(
    jni: Jni,
    _: Object,
    writer: Option<&mut Writer>,
    stack: Object,
    callers: u32,
    method: u32,
) -> usize {
    let swap = |writer: &mut Writer| {
        let packets = writer.arena.packets();
        let is_busy = writer.packet.is_some();
        if let Some(full) = writer.packet.take() {
            packets.hand_in(full);
        }
        writer.packet = packets.take(writer.thread, callers as usize, is_busy);
        let Some(packet) = writer.packet else {
            writer.arena.names().spill(method);
            return 0;
        };
        let (copy, free) = packet.room().split_at(callers as usize);
        jni.copy_longs(stack, 1, copy);
        (writer.arena.nodes().as_ptr() as usize - free.as_ptr() as usize) << ROOM_BITS | free.len()
    };
    guarded(|| writer.map(swap)).flatten().unwrap_or(0)
}
