//! Says what a blocked thread waits for, from its frames and its system call.

use ascribe_model::{Role, state};

/// Functions in which a pool's thread, or one of the JVM's own, waits for work.
const IDLE: [&str; 19] = [
    "java.util.concurrent.ThreadPoolExecutor.getTask",
    "java.util.concurrent.ForkJoinPool.awaitWork",
    "java.util.concurrent.DelayScheduler.loop",
    "java.util.TimerThread.mainLoop",
    "java.lang.ref.ReferenceQueue.remove",
    "java.lang.ref.NativeReferenceQueue.remove",
    "java.lang.VirtualThread.takeVirtualThreadListToUnblock",
    "sun.nio.ch.Poller.pollerLoop",
    "io.netty.channel.nio.NioEventLoop.select",
    "io.netty.channel.nio.NioIoHandler.select",
    "io.netty.channel.epoll.Native.epollWait",
    "io.netty.util.concurrent.SingleThreadEventExecutor.takeTask",
    "org.apache.tomcat.util.threads.ThreadPoolExecutor.getTask",
    "org.eclipse.jetty.util.thread.QueuedThreadPool$Runner.idleJobPoll",
    "akka.dispatch.forkjoin.ForkJoinPool.scan",
    "rayon_core::sleep::Sleep::sleep",
    "tokio::runtime::scheduler::multi_thread::worker::Context::park",
    // The launcher's first thread waits for the main thread, and that at last for all the others.
    "JLI_Launch",
    "jni_DestroyJavaVM",
];

/// These also run the pool's tasks, so they mean idleness only as the last frame before the JDK's own waiting.
const ALSO_RUNS_TASKS: [&str; 2] = ["java.util.TimerThread.mainLoop", "akka.dispatch.forkjoin.ForkJoinPool.scan"];

fn of_system_call(number: Option<i64>) -> &'static str {
    match number {
        Some(libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_pause) => state::SLEEPING,
        Some(
            libc::SYS_futex | libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_rt_sigtimedwait | libc::SYS_rt_sigsuspend,
        ) => state::WAITING,
        Some(libc::SYS_vfork | libc::SYS_clone | libc::SYS_clone3) => state::WAITING,
        Some(libc::SYS_flock) => state::BLOCKED,
        // Outside a system call, a thread waits for a page.
        _ => state::IO,
    }
}

/// `names` go from the root to the leaf.
pub(super) fn of_blocked<'a>(
    names: impl Iterator<Item = &'a str>,
    role: Role,
    system_call: Option<i64>,
    on_monitor: bool,
) -> &'static str {
    let names: Vec<&str> = names.collect();
    let is_waiting_code = |name: &&str| name.starts_with("java.lang.Object.wait") || name.ends_with("Unsafe.park");
    let is_idle = |(depth, name): (usize, &&str)| {
        IDLE.contains(name) && (!ALSO_RUNS_TASKS.contains(name) || names.get(depth + 1).is_some_and(is_waiting_code))
    };
    if role != Role::Application || names.iter().enumerate().any(is_idle) {
        state::IDLE
    } else if on_monitor || names.iter().any(|name| name.contains("pthread_mutex_lock")) {
        state::BLOCKED
    } else if names.iter().any(|name| name.starts_with("java.lang.Thread.sleep")) {
        state::SLEEPING
    } else {
        of_system_call(system_call)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timers_task_is_not_idle_though_its_loop_is() {
        let state = |names: &[&str]| of_blocked(names.iter().copied(), Role::Application, Some(libc::SYS_futex), false);
        assert_eq!(state(&["java.util.TimerThread.mainLoop", "java.lang.Object.wait", "JVM_MonitorWait"]), state::IDLE);
        assert_eq!(state(&["java.util.TimerThread.mainLoop", "Task.run", "java.lang.Object.wait"]), state::WAITING);
        assert_eq!(state(&["java.util.TimerThread.mainLoop", "Task.run", "java.lang.Thread.sleep0"]), state::SLEEPING);
    }
}
