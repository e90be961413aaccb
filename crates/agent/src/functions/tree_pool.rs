//! The shared trees that no thread is using. A slot is only ever tried, so a signal handler never waits for one.

use std::sync::Mutex;

use ascribe_wire::calls::Tree;

static SLOTS: [Mutex<Option<Tree>>; 1024] = [const { Mutex::new(None) }; 1024];

pub fn take() -> Option<Tree> {
    SLOTS.iter().find_map(|slot| slot.try_lock().ok()?.take())
}

/// Without a free slot the tree keeps its counts, but gets no more.
pub fn give(tree: Tree) {
    if let Some(mut slot) = SLOTS.iter().find_map(|slot| slot.try_lock().ok().filter(|slot| slot.is_none())) {
        *slot = Some(tree);
    }
}

/// For a forked child. A slot that was held at the fork stays held, and so out of use.
pub fn forget() {
    for mut slot in SLOTS.iter().filter_map(|slot| slot.try_lock().ok()) {
        *slot = None;
    }
}
