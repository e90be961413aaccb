import java.io.FileInputStream;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/** Virtual threads that wait. It starts once its input has a line or has ended. */
public final class Parking {
    private static final Object GATE = new Object();
    private static volatile long sum;

    private Parking() {}

    private static void nap(long milliseconds) {
        try {
            Thread.sleep(milliseconds);
        } catch (InterruptedException stopped) {
            throw new IllegalStateException(stopped);
        }
    }

    private static void borrow() {
        LockSupport.parkNanos(30_000_000);
    }

    /** A virtual thread has no CPU clock, so this leaves out the gaps in which its carrier was preempted. */
    private static void compute(int milliseconds) {
        for (long left = milliseconds * 1_000_000L, last = System.nanoTime(); left > 0; sum++) {
            long now = System.nanoTime();
            left -= Math.min(now - last, 100_000);
            last = now;
        }
    }

    private static void inside() {
        compute(10);
    }

    private static void outside() {
        compute(10);
        nap(10);
    }

    private static void handle(boolean isSlow) {
        borrow();
        inside();
        nap(isSlow ? 600 : 60);
    }

    private static void holding() {
        synchronized (GATE) {
            nap(100);
        }
    }

    /** Its older frames are frozen by the nap, and then it works in and out of the kernel. */
    private static int readBelow(int depth) throws IOException {
        if (depth > 0) {
            return readBelow(depth - 1) + 1;
        }
        nap(10);
        return readRandom();
    }

    private static int readRandom() throws IOException {
        try (FileInputStream random = new FileInputStream("/dev/urandom")) {
            byte[] bytes = new byte[8192];
            for (long end = System.nanoTime() + 1_000_000_000L; System.nanoTime() < end; ) {
                sum += random.read(bytes);
                for (int step = 0; step < 10_000; step++) {
                    sum++;
                }
            }
        }
        return 0;
    }

    public static void main(String[] arguments) throws Exception {
        ExecutorService threads = (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        threads.submit(() -> nap(1)).get();
        System.out.println("ready");
        System.in.read();
        if (arguments[0].equals("requests")) {
            for (int request = 0; request < 40; request++) {
                boolean isSlow = request == 20;
                threads.submit(() -> {
                    handle(isSlow);
                    outside();
                });
                nap(40);
            }
        } else if (arguments[0].equals("monitor")) {
            for (int request = 0; request < 8; request++) {
                threads.submit(Parking::holding);
                nap(50);
            }
        } else if (arguments[0].equals("kernel")) {
            threads.submit(() -> readBelow(100));
        } else if (arguments[0].equals("dumps")) {
            for (int dump = 0; dump < 100; dump++) {
                ManagementFactory.getThreadMXBean().dumpAllThreads(false, false);
                nap(5);
            }
            nap(300);
            System.gc();
            nap(300);
        } else {
            CountDownLatch end = new CountDownLatch(1);
            AtomicLong waited = new AtomicLong();
            for (int count = 0; count < 100_000; count++) {
                threads.submit(() -> {
                    long start = System.nanoTime();
                    end.await();
                    return waited.addAndGet(System.nanoTime() - start);
                });
            }
            nap(1500);
            end.countDown();
            threads.shutdown();
            threads.awaitTermination(1, TimeUnit.MINUTES);
            System.out.println(waited);
        }
        threads.shutdown();
        threads.awaitTermination(1, TimeUnit.MINUTES);
    }
}
