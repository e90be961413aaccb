//! Tells HotSpot's own threads by their names.

use ascribe_model::Role;

/// How HotSpot's own threads' names start, as far as Linux keeps them.
const ROLES: [(Role, &[&str]); 3] = [
    (
        Role::Gc,
        &[
            "GC Thread#",
            "GC task thread",
            "G1 ",
            "ParGC",
            "CMS ",
            "Gang worker",
            "Concurrent Mark",
            "Shenandoah",
            "StringDedup",
            "ZDirector",
            "ZDriver",
            "ZStat",
            "ZUn",
            "ZWorker",
            "XDirector",
            "XDriver",
            "XStat",
            "XUn",
            "XWorker",
            "RuntimeWorker#",
        ],
    ),
    (Role::Compiler, &["C1 CompilerThre", "C2 CompilerThre", "JVMCI", "Sweeper thread"]),
    (
        Role::Vm,
        &[
            "VM Thread",
            "VM Periodic Tas",
            "Service Thread",
            "Signal Dispatch",
            "Reference Handl",
            "Finalizer",
            "Monitor Deflati",
            "Notification Th",
            "Common-Cleaner",
            "Attach Listener",
            "ArchiveWorker",
            "Safepoint Clean",
        ],
    ),
];

pub fn role_of_thread(name: &str) -> Role {
    let own = ROLES.iter().find(|(_, starts)| starts.iter().any(|start| name.starts_with(start)));
    own.map_or(Role::Application, |(role, _)| *role)
}
