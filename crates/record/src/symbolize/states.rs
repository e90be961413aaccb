//! Says what a blocked thread waits for, from its frames and its system call.

use ascribe_model::{Role, state};
use ascribe_native::Failure;

/// Functions in which a pool's thread, or one of the JVM's own, waits for work.
const IDLE: [&str; 35] = [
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
    "org.eclipse.jetty.util.thread.ReservedThreadExecutor$ReservedThread.reservedWait",
    "org.eclipse.jetty.io.ManagedSelector.nioSelect",
    "org.apache.catalina.core.StandardServer.await",
    "org.jboss.threads.EnhancedQueueExecutor$PoolThreadNode.park",
    "io.netty.util.HashedWheelTimer$Worker.waitForNextTick",
    "akka.actor.LightArrayRevolverScheduler.waitNanos",
    "org.apache.pekko.actor.LightArrayRevolverScheduler.waitNanos",
    "com.lmax.disruptor.ProcessingSequenceBarrier.waitFor",
    "org.apache.kafka.queue.KafkaEventQueue$EventHandler.handleEvents",
    "org.apache.kafka.server.util.ShutdownableThread.pause",
    "org.apache.kafka.raft.internals.BlockingMessageQueue.poll",
    "org.apache.kafka.coordinator.common.runtime.EventAccumulator.poll",
    "kafka.server.KafkaRaftServer.awaitShutdown",
    "kafka.server.KafkaServer.awaitShutdown",
    "kafka.network.RequestChannel.receiveRequest",
    "java.util.concurrent.ForkJoinPool.deactivate",
    "akka.dispatch.forkjoin.ForkJoinPool.scan",
    "rayon_core::sleep::Sleep::sleep",
    "tokio::runtime::scheduler::multi_thread::worker::Context::park",
    // The launcher's first thread waits for the main thread, and that at last for all the others.
    "JLI_Launch",
    "jni_DestroyJavaVM",
];

/// These also run the pool's tasks, so they mean idleness only right above the JDK's own waiting.
const ALSO_RUNS_TASKS: [&str; 3] = [
    "java.util.TimerThread.mainLoop",
    "akka.dispatch.forkjoin.ForkJoinPool.scan",
    "org.apache.kafka.queue.KafkaEventQueue$EventHandler.handleEvents",
];

/// A thread under one of these has a task, so whatever it waits for holds that up.
const TASKS: [&str; 5] = [
    "ThreadPoolExecutor.runWorker",
    "FutureTask.run",
    "ForkJoinTask.doExec",
    "VirtualThread.run",
    "QueuedThreadPool.runJob",
];
/// In these a thread without a task waits for a connection, for any of many, or for a timer.
const EVENT_WAITS: [&str; 5] = [
    "sun.nio.ch.SelectorImpl.select",
    "sun.nio.ch.ServerSocketChannelImpl.accept",
    "java.net.ServerSocket.accept",
    "java.util.concurrent.DelayQueue.poll",
    "java.util.concurrent.DelayQueue.take",
];
/// A thread's own loop takes from its queue itself, or through one more method. Deeper down, a request wants something.
const DEEPEST_LOOP: usize = 2;

fn is_of_jdk(name: &str) -> bool {
    ["java.", "jdk.", "sun."].iter().any(|package| name.starts_with(package))
}

/// Whether it is a thread of the program's own that serves a queue or a selector.
fn serves_events(names: &[&str]) -> bool {
    let has_task = names.iter().any(|name| TASKS.iter().any(|task| name.ends_with(task)));
    if has_task || !names.first().is_some_and(|root| root.ends_with(".run")) {
        return false;
    }
    let takes = |name: &&str| {
        name.starts_with("java.util.concurrent.")
            && ["Queue.take", "Queue.poll", "Deque.take"].iter().any(|it| name.ends_with(it))
    };
    let own_frames =
        |depth| names[..depth].iter().filter(|name| !is_of_jdk(name) && !name.contains("$$Lambda")).count();
    let is_in_loop =
        |depth| own_frames(depth) <= DEEPEST_LOOP && !names[..depth].iter().any(|it| it.contains("lambda$"));
    names.iter().any(|name| EVENT_WAITS.contains(name))
        || names.iter().position(takes).is_some_and(|depth| own_frames(depth) == 1 || is_in_loop(depth))
}

fn waits_for_work(names: &[&str]) -> bool {
    let is_waiting_code = |name: &&str| {
        name.starts_with("java.lang.Object.wait")
            || name.ends_with("Unsafe.park")
            || name.contains("ConditionObject.await")
    };
    let is_idle = |(depth, name): (usize, &&str)| {
        IDLE.contains(name) && (!ALSO_RUNS_TASKS.contains(name) || names.get(depth + 1).is_some_and(is_waiting_code))
    };
    names.iter().enumerate().any(is_idle) || serves_events(names)
}

fn has_frame(names: &[&str], start: &str) -> bool {
    names.iter().any(|name| name.starts_with(start))
}

/// Of a virtual thread that has left its carrier.
pub fn of_parked<'a>(names: impl Iterator<Item = &'a str>, on_monitor: bool) -> &'static str {
    let names: Vec<&str> = names.collect();
    if waits_for_work(&names) {
        state::IDLE
    } else if on_monitor && !has_frame(&names, "java.lang.Object.wait") {
        state::BLOCKED
    } else if has_frame(&names, "java.lang.VirtualThread.sleep") {
        state::SLEEPING
    } else if has_frame(&names, "sun.nio.ch.Poller.") {
        state::IO
    } else if has_frame(&names, "java.lang.VirtualThread.tryYield") {
        state::RUNNABLE
    } else {
        state::WAITING
    }
}

fn of_system_call(number: Option<i64>) -> &'static str {
    match number {
        Some(libc::SYS_nanosleep | libc::SYS_clock_nanosleep | ascribe_linux::SYS_PAUSE) => state::SLEEPING,
        Some(
            libc::SYS_futex | libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_rt_sigtimedwait | libc::SYS_rt_sigsuspend,
        ) => state::WAITING,
        Some(ascribe_linux::SYS_VFORK | libc::SYS_clone | libc::SYS_clone3) => state::WAITING,
        Some(libc::SYS_flock) => state::BLOCKED,
        // Outside a system call, a thread waits for a page.
        _ => state::IO,
    }
}

/// `names` go from the root to the leaf.
pub fn of_blocked<'a>(
    names: impl Iterator<Item = &'a str>,
    role: Role,
    system_call: Option<i64>,
    on_monitor: bool,
) -> &'static str {
    let names: Vec<&str> = names.collect();
    let carries =
        has_frame(&names, "jdk.internal.vm.Continuation.enter") || has_frame(&names, Failure::FrozenFrames.marker());
    let is_pinned = has_frame(&names, "java.lang.VirtualThread.parkOnCarrierThread")
        || carries && (on_monitor || has_frame(&names, "java.lang.Object.wait"));
    if is_pinned {
        state::PINNED
    } else if role != Role::Application || waits_for_work(&names) {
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

    #[test]
    fn a_queue_means_idleness_only_for_the_thread_that_serves_it() {
        let is_idle = |path: &str| waits_for_work(&Vec::from_iter(path.split(' ')));
        let take = "java.util.concurrent.ArrayBlockingQueue.take jdk.internal.misc.Unsafe.park";
        let select = "sun.nio.ch.SelectorImpl.select";
        let task = "java.lang.Thread.run java.util.concurrent.ThreadPoolExecutor.runWorker";
        assert!(is_idle(&format!("java.lang.Thread.run Handler.run Channel.receive {take}")));
        assert!(is_idle(&format!("java.lang.Thread.run App$$Lambda.run App.lambda$main$0 {take}")));
        assert!(is_idle(&format!("Processor.run Processor.poll Selector.poll Selector.select {select}")));
        assert!(!is_idle(&format!("java.lang.Thread.run Handler.run Shop.handle Pool.borrow {take}")));
        assert!(!is_idle(&format!("java.lang.Thread.run App$$Lambda.run App.lambda$main$0 Pool.borrow {take}")));
        assert!(!is_idle(&format!("App.main {take}")));
        assert!(!is_idle(&format!("{task} Pool.borrow {take}")) && !is_idle(&format!("{task} Client.get {select}")));
    }
}
