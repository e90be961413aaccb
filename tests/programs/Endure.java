import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongSupplier;

/**
 * Deoptimises, unloads classes, throws, contends, allocates and forks, and rests for as many milliseconds as its argument
 * says after each round. It answers each line of input once every kind of work has had another round with the result of
 * its first, and prints those results when its input ends.
 */
public final class Endure {
    static final Object MONITOR = new Object();
    static final ReentrantLock LOCK = new ReentrantLock();
    static final LongSupplier[] KINDS = {Stress::round, Endure::contend, Endure::contend, Endure::fork};

    static long allocate(int depth) {
        if (depth > 0) return allocate(depth - 1) + 1;
        StringBuilder text = new StringBuilder();
        for (int i = 0; i < 2000; i++) text.append(Integer.toString(i * 31));
        return text.toString().hashCode();
    }

    static long contend() {
        long sum;
        synchronized (MONITOR) {
            sum = allocate(1500);
        }
        LOCK.lock();
        try {
            return sum + allocate(3);
        } finally {
            LOCK.unlock();
        }
    }

    static long fork() {
        try {
            Thread.sleep(50);
            return new ProcessBuilder("sh", "-c", "exit 5").start().waitFor();
        } catch (java.io.IOException | InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static void repeat(LongSupplier work, long expected, AtomicLong rounds, long rest) {
        try {
            while (work.getAsLong() == expected) {
                rounds.incrementAndGet();
                Thread.sleep(rest);
            }
            System.out.println("a result changed");
        } catch (InterruptedException | RuntimeException | Error e) {
            e.printStackTrace(System.out);
        }
        Runtime.getRuntime().halt(1);
    }

    public static void main(String[] args) throws Exception {
        long rest = Long.parseLong(args[0]);
        long[] results = Arrays.stream(KINDS).mapToLong(LongSupplier::getAsLong).toArray();
        AtomicLong[] rounds = new AtomicLong[KINDS.length];
        for (int i = 0; i < KINDS.length; i++) {
            int kind = i;
            rounds[kind] = new AtomicLong();
            Thread thread = new Thread(null, () -> repeat(KINDS[kind], results[kind], rounds[kind], rest), "kind-" + kind, 8 << 20);
            thread.setDaemon(true);
            thread.start();
        }
        System.out.println("ready");
        for (BufferedReader input = new BufferedReader(new InputStreamReader(System.in)); input.readLine() != null;) {
            for (AtomicLong count : rounds) {
                for (long before = count.get(); count.get() == before;) Thread.sleep(1);
            }
            System.out.println("alive");
        }
        System.out.println(Arrays.toString(results));
        System.exit(7);
    }
}
