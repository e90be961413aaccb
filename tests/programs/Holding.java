import java.util.concurrent.locks.ReentrantLock;

/** One thread holds a monitor for a second and then a lock, and never has to wait itself. Another waits for it. */
public final class Holding {
    private static final Object MONITOR = new Object();
    private static final ReentrantLock LOCK = new ReentrantLock();

    private Holding() {}

    private static void look() {
        synchronized (MONITOR) {
            LOCK.lock();
        }
        LOCK.unlock();
    }

    private static void refresh() throws InterruptedException {
        synchronized (MONITOR) {
            new Thread(Holding::look).start();
            Thread.sleep(1000);
        }
    }

    private static void compact() {
        for (long end = System.nanoTime() + 1_000_000_000; System.nanoTime() < end; ) {
            Thread.yield();
        }
        LOCK.unlock();
    }

    public static void main(String[] arguments) throws InterruptedException {
        LOCK.lock();
        refresh();
        compact();
    }
}
