import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** A warm JVM to attach to. It says "ready", and ends with its standard input. */
public final class Service {
    static volatile Object sink;
    static volatile long rounds;

    static void allocate() { for (int i = 0; i < 200; i++) sink = new byte[1000]; }

    static void round(String[] args) {
        if (args.length > 1) {
            Deep.left();
        } else {
            Bias.loopFirst();
            allocate();
        }
        rounds++;
    }

    public static void main(String[] args) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(1, task -> new Thread(task, "pooled"));
        pool.submit(() -> {}).get();
        for (int i = args.length > 0 ? Integer.parseInt(args[0]) : 0; i > 0; i--) {
            new Thread(() -> { while (true) java.util.concurrent.locks.LockSupport.park(); }, "parked").start();
        }
        if (args.length > 1) Deep.depth = Integer.parseInt(args[1]);
        Truth.start("work", () -> { while (true) round(args); });
        while (rounds < 300) Thread.sleep(10);
        System.out.println("ready");
        while (System.in.read() >= 0) continue;
        System.exit(0);
    }
}
