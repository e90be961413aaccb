import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ThreadFactory;

/** Uses CPU time, at several depths and on several kinds of thread. */
public class Burn {
    static final int DEPTH = 200;
    static final List<Thread> VIRTUAL = new ArrayList<>();
    static volatile Object sink;
    static volatile boolean isStopped;

    public static void main(String[] arguments) throws Exception {
        Commands.serve(Burn.class);
    }

    static long cpuTime() {
        return ((OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean()).getProcessCpuTime();
    }

    static long threads() throws Exception {
        long start = cpuTime();
        while (cpuTime() - start < 700_000_000L) {
            Commands.start(Thread::new, () -> sink = Commands.spin(5_000_000)).join();
        }
        return cpuTime();
    }

    static int descend(int depth, Commands.Task task) throws Exception {
        if (depth == 0) {
            task.run();
            return 0;
        }
        return descend(depth - 1, task) + 1;
    }

    static String deep() throws Exception {
        descend(5000, () -> {
            System.out.println("ready");
            System.in.read();
        });
        return "done";
    }

    /** Virtual threads that yield at a known depth, and make garbage so that their chunks get moved. */
    static String virtual() throws Exception {
        ThreadFactory factory = Commands.virtualThreads();
        for (int i = 0; i < 4; i++) {
            VIRTUAL.add(Commands.start(factory, () -> {
                while (!isStopped) {
                    descend(DEPTH, Burn::yieldAndSpin);
                }
            }));
        }
        return "started";
    }

    /** With or without an agent, JDK 25's Shenandoah can throw OutOfMemoryError in a thread that allocates at exit. */
    static String stopVirtual() throws InterruptedException {
        isStopped = true;
        for (Thread thread : VIRTUAL) {
            thread.join();
        }
        return "done";
    }

    static void yieldAndSpin() {
        for (int i = 0; i < 10; i++) {
            Thread.yield();
            sink = new byte[200_000];
            sink = Commands.spin(100_000);
        }
    }

    /** Starts a hot loop that never returns. */
    static String loop() {
        Commands.start(Thread::new, Loop::run);
        return "started";
    }

    static final class Loop {
        static void run() {
            while (true) {
                sink = Commands.spin(100);
            }
        }
    }

    static String takeSignal() throws Exception {
        Class<?> signal = Class.forName("sun.misc.Signal");
        Class<?> handler = Class.forName("sun.misc.SignalHandler");
        Class<?>[] interfaces = {handler};
        Object ignore = Proxy.newProxyInstance(Burn.class.getClassLoader(), interfaces, (proxy, method, with) -> null);
        Object urgent = signal.getConstructor(String.class).newInstance("URG");
        signal.getMethod("handle", signal, handler).invoke(null, urgent, ignore);
        return "done";
    }
}
