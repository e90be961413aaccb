import java.lang.management.ManagementFactory;

/** Prints the JVM's options, and allocates for as many milliseconds as $MILLISECONDS says. */
public class Options {
    static volatile byte[] kept;

    static void allocate() {
        for (int i = 0; i < 1000; i++) kept = new byte[10_000];
    }

    public static void main(String[] arguments) throws InterruptedException {
        System.out.println(ManagementFactory.getRuntimeMXBean().getInputArguments());
        long end = System.currentTimeMillis() + Long.parseLong(System.getenv().getOrDefault("MILLISECONDS", "0"));
        do {
            allocate();
            Thread.sleep(10);
        } while (System.currentTimeMillis() < end);
    }
}
