import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.concurrent.locks.StampedLock;

/**
 * Makes one thread wait for another. Each command returns bounds of the waiting time in nanoseconds: how long the lock
 * was at least held against a blocked waiter, and how long the waiter took to get it.
 */
public class Contend {
    static final class Gate {}

    interface Guard {
        void hold(Commands.Task task) throws Exception;
    }

    static final long HOLD_MILLISECONDS = 10;
    static final Gate GATE = new Gate();
    static boolean wasBlocked;
    static ThreadFactory threads = Thread::new;

    public static void main(String[] arguments) throws Exception {
        Commands.serve(Contend.class);
    }

    static String useVirtualThreads() throws Exception {
        threads = Commands.virtualThreads();
        return "done";
    }

    /** It naps, since on a busy machine each yield would give a whole time slice away. */
    static void awaitBlocked(Thread thread) {
        while (thread.getState() == Thread.State.RUNNABLE) {
            LockSupport.parkNanos(10_000);
        }
    }

    static String contend(Guard guard) throws Exception {
        long[] bounds = new long[2];
        Thread[] waiter = new Thread[1];
        for (int round = 0; round < 5; round++) {
            guard.hold(() -> {
                waiter[0] = Commands.start(threads, () -> {
                    long start = System.nanoTime();
                    guard.hold(() -> bounds[1] += System.nanoTime() - start);
                });
                awaitBlocked(waiter[0]);
                Thread.sleep(HOLD_MILLISECONDS);
                bounds[0] += HOLD_MILLISECONDS * 1_000_000;
            });
            waiter[0].join();
        }
        return bounds[0] + " " + bounds[1];
    }

    static String contend(Lock lock) throws Exception {
        return contend(task -> {
            lock.lock();
            task.run();
            lock.unlock();
        });
    }

    static String monitor() throws Exception {
        return contend(task -> {
            synchronized (GATE) {
                task.run();
            }
        });
    }

    static String reentrant() throws Exception {
        return contend(new ReentrantLock());
    }

    static String readWrite() throws Exception {
        return contend(new ReentrantReadWriteLock().writeLock());
    }

    static String stamped() throws Exception {
        return contend(new StampedLock().asWriteLock());
    }

    static String semaphore() throws Exception {
        Semaphore semaphore = new Semaphore(1);
        return contend(task -> {
            semaphore.acquire();
            task.run();
            semaphore.release();
        });
    }

    /** Many short waits. */
    static String many() throws Exception {
        Lock lock = new ReentrantLock();
        long[] waited = new long[1];
        for (int round = 0; round < 3000; round++) {
            lock.lock();
            Thread waiter = Commands.start(threads, () -> {
                long start = System.nanoTime();
                lock.lock();
                waited[0] += System.nanoTime() - start;
                lock.unlock();
            });
            awaitBlocked(waiter);
            LockSupport.parkNanos(100_000);
            lock.unlock();
            waiter.join();
        }
        return Long.toString(waited[0]);
    }

    static String idle() throws Exception {
        new LinkedBlockingQueue<Object>().poll(20, TimeUnit.MILLISECONDS);
        new CountDownLatch(1).await(20, TimeUnit.MILLISECONDS);
        synchronized (GATE) {
            GATE.wait(20);
        }
        return "done";
    }

    /** A wait times out while the monitor is held. */
    static String reenter() throws Exception {
        Thread waiter = Commands.start(threads, () -> {
            synchronized (GATE) {
                while (!wasBlocked) {
                    GATE.wait(1);
                }
            }
        });
        while (waiter.getState() != Thread.State.TIMED_WAITING) {
            Thread.yield();
        }
        synchronized (GATE) {
            while (waiter.getState() != Thread.State.BLOCKED) {
                Thread.sleep(10);
            }
            // It shows as blocked a moment before it starts to wait.
            Thread.sleep(HOLD_MILLISECONDS);
            wasBlocked = true;
        }
        waiter.join();
        return "done";
    }

    static String stuck() {
        awaitBlocked(Commands.start(threads, new Semaphore(0)::acquire));
        return "done";
    }
}
