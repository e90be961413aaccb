import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;

/** Allocates objects of several sizes. Each command returns the bytes that the JVM itself has counted. */
public class Allocate {
    static final class Small {
        long first;
    }

    static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    static final List<Object> KEPT = new ArrayList<>();
    static Object sink;

    public static void main(String[] arguments) throws Exception {
        Commands.serve(Allocate.class);
    }

    @SuppressWarnings("deprecation")
    static long repeat(int count, Runnable step) {
        long thread = Thread.currentThread().getId();
        long start = THREADS.getThreadAllocatedBytes(thread);
        for (int i = 0; i < count; i++) {
            step.run();
        }
        return THREADS.getThreadAllocatedBytes(thread) - start;
    }

    static long small() {
        return repeat(16_000_000, () -> sink = new Small());
    }

    static long medium() {
        return repeat(100_000, () -> sink = new String[1000][]);
    }

    static long large() {
        return repeat(400, () -> sink = new long[125_000]);
    }

    /** Equal bytes in short and in long arrays, in turn. */
    static long mixed() {
        return repeat(5000, () -> {
            for (int i = 0; i < 1000; i++) {
                sink = new short[32];
            }
            sink = new float[19_996];
        }) / 2;
    }

    /** So few that the ring holds a record of each, even if the recorder gets no turn meanwhile. */
    static long keepFew() {
        repeat(4000, () -> KEPT.add(new int[246]));
        return 4000 * 1000;
    }

    /** Keeps the int arrays, holds the char arrays weakly, and drops the double arrays. */
    static long keep() {
        repeat(40_000, () -> KEPT.add(new int[246]));
        repeat(10_000, () -> KEPT.add(new WeakReference<>(new char[492])));
        repeat(10_000, () -> sink = new double[123]);
        sink = null;
        return 40_000 * 1000;
    }
}
