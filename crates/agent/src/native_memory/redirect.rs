//! Leads every library's calls of the allocator through the hooks, for good. Without a session they only pass them on.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::hooks::{self, Hook};
use crate::elf::{Object, each_object, find_object};
use crate::libraries;

/// Has the loader answer with the hook from now on, if the first library that defines its function is one to `accept`.
fn export(hook: &Hook, accept: impl Fn(&Object) -> bool) -> bool {
    let replace = |library: &Object, real| {
        hook.real.store(real, SeqCst);
        accept(library) && library.export_at(hook.name, hook.function).is_some()
    };
    find_object(|library| library.function(hook.name).map(|real| replace(library, real))) == Some(true)
}

/// What an allocator maps is counted in its blocks, and what the JVM maps is its heap, its code and the JDK's classes.
fn manages_own_mappings(library: &Object) -> bool {
    let path = library.path().to_bytes();
    library.function(c"malloc").is_some() || path.ends_with(b"/libjvm.so") || path.ends_with(b"/libjimage.so")
}

fn redirect() -> bool {
    let mut hooks: Vec<Hook> = hooks::of_unmapping().into_iter().chain(hooks::of_blocks()).collect();
    hooks.retain(|hook| export(hook, |_| true));
    let has_malloc = hooks.iter().any(|hook| hook.name == c"malloc");
    let is_allocator = |library: &Object| library.function(c"malloc").is_some();
    hooks.extend(hooks::of_operators().into_iter().filter(|hook| export(hook, is_allocator)));
    let mappings: Vec<Hook> = hooks::of_new_mappings().into_iter().filter(|hook| export(hook, |_| true)).collect();

    // This waits for a library that is being loaded. Any later one is bound to the hooks, and is not written to here.
    let own = redirect as *const () as usize;
    libraries::library_at(own as *const _);
    each_object(|library| {
        if library.holds(own) {
            return;
        }
        let keeps_mappings = manages_own_mappings(library);
        library.rebind(|name, address| {
            let hook = hooks.iter().chain(&mappings).find(|hook| hook.name == name)?;
            let real = hook.real.load(Relaxed);
            if keeps_mappings && mappings.iter().any(|mapping| mapping.name == name) {
                // An address of its own is that of a lazy binding, which would find the hook.
                return library.holds(address).then_some(real).filter(|&real| real != address);
            }
            (address == real).then_some(hook.function)
        });
    });
    has_malloc
}

/// Returns whether `malloc` is hooked.
pub fn install() -> bool {
    static IS_INSTALLED: OnceLock<bool> = OnceLock::new();
    *IS_INSTALLED.get_or_init(redirect)
}
