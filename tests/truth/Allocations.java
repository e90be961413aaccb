import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;

/** Small, medium and large allocations, against the JVM's own count of each thread's bytes. Some stay reachable. */
public final class Allocations {
    static final class Point { long x; long y; }

    static final com.sun.management.ThreadMXBean THREADS =
        (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
    static final List<long[]> KEPT = new ArrayList<>();
    static final int KEPT_BYTES = 1 << 10;
    static volatile Object sink;

    static void small() { for (int i = 0; i < 150_000; i++) sink = new Point(); }
    static void medium() { for (int i = 0; i < 1_500; i++) sink = new int[1000]; }
    static void large() { for (int i = 0; i < 5; i++) sink = new byte[1 << 20]; }
    static void kept() { for (int i = 0; i < 200_000; i++) KEPT.add(new long[(KEPT_BYTES - 16) / 8]); }

    @SuppressWarnings("deprecation")
    static void count(String frame, Runnable work) {
        long id = Thread.currentThread().getId();
        long before = THREADS.getThreadAllocatedBytes(id);
        work.run();
        Truth.charge(frame, THREADS.getThreadAllocatedBytes(id) - before);
    }

    public static void main(String[] args) throws Exception {
        kept();
        System.out.println("live " + (long) KEPT.size() * KEPT_BYTES);
        Truth.run(() -> {
            count("Allocations.small", Allocations::small);
            count("Allocations.medium", Allocations::medium);
            count("Allocations.large", Allocations::large);
        });
    }
}
