/** Works for a quarter of the time, until it is killed. It starts faster than Shop. */
public final class Pulse {
    private static volatile Object latest;

    private Pulse() {}

    public static void main(String[] arguments) throws InterruptedException {
        System.out.println("ready");
        while (true) {
            for (long end = System.nanoTime() + 5_000_000; System.nanoTime() < end; ) {
                latest = new byte[100];
            }
            Thread.sleep(15);
        }
    }
}
