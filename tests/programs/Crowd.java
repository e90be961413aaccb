/** More busy threads than CPUs, each of which works inside a method and outside it in turn. */
public final class Crowd {
    static volatile long sink;

    static void spin() {
        for (int i = 0; i < 300_000; i++) sink++;
    }

    static void inside() {
        spin();
    }

    static void outside() {
        spin();
    }

    public static void main(String[] args) {
        long end = System.nanoTime() + 1_500_000_000L;
        for (int i = 0; i < 4 * Runtime.getRuntime().availableProcessors(); i++) {
            new Thread(() -> {
                while (System.nanoTime() < end) {
                    inside();
                    outside();
                }
            }).start();
        }
    }
}
