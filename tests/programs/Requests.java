import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.function.Function;

/**
 * Handles requests, of which one in 200 is slow for a reason of its own, and one in 10 fails. It handles {@code COUNT}
 * of them, or without that goes on until a line comes.
 */
public final class Requests implements Function<Integer, Integer> {
    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();

    static void burn(long nanoseconds) {
        long end = THREADS.getCurrentThreadCpuTime() + nanoseconds;
        while (THREADS.getCurrentThreadCpuTime() < end) {}
    }

    static void usual() {
        burn(200_000);
    }

    static void rare() {
        burn(150_000_000);
    }

    /** It has a bridge method. */
    @Override
    public Integer apply(Integer request) {
        usual();
        if (request % 200 == 199) rare();
        if (request % 10 == 0) throw new IllegalArgumentException();
        return request;
    }

    static void handle(Function<Integer, Integer> handler, int request) {
        try {
            handler.apply(request);
        } catch (IllegalArgumentException expected) {
            usual();
        }
    }

    public static void main(String[] args) throws IOException {
        Requests handler = new Requests();
        System.out.println("ready");
        for (int i = 0; args.length > 0 ? i < Integer.parseInt(args[0]) : System.in.available() == 0; i++) handle(handler, i);
        System.out.println("done");
    }
}
