import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.ReentrantLock;

/** One thread waits in turn for a monitor and for a parked lock, and times each wait itself. */
public final class Locks {
    static final class Gate {}

    static final Gate GATE = new Gate();
    static final ReentrantLock LOCK = new ReentrantLock();
    static final Semaphore TURN = new Semaphore(0);
    static volatile boolean held;

    static void hold(long millis) {
        held = true;
        Waits.pause(millis);
    }

    static void holdEachInTurn() {
        while (true) {
            TURN.acquireUninterruptibly();
            synchronized (GATE) { hold(12); }
            TURN.acquireUninterruptibly();
            LOCK.lock();
            hold(5);
            LOCK.unlock();
        }
    }

    static void onMonitor() { synchronized (GATE) { Truth.sink++; } }

    static void onLock() {
        LOCK.lock();
        LOCK.unlock();
    }

    static void contend(String frame, Runnable acquire) {
        held = false;
        TURN.release();
        while (!held) Thread.yield();
        Waits.time(frame, acquire);
    }

    public static void main(String[] args) throws Exception {
        Thread holder = new Thread(Locks::holdEachInTurn, "holder");
        holder.setDaemon(true);
        holder.start();
        Truth.run(() -> {
            contend("Locks.onMonitor", Locks::onMonitor);
            contend("Locks.onLock", Locks::onLock);
        });
    }
}
