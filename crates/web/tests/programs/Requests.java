/** Handles 200 requests, of which two reload a cache. */
public final class Requests {
    static volatile double sink;

    static void parse() { for (int i = 0; i < 100_000; i++) sink = Math.sqrt(i); }

    static void reload() throws InterruptedException { Thread.sleep(500); }

    static void handle(int request) throws InterruptedException {
        parse();
        Thread.sleep(2);
        if (request % 100 == 50) reload();
    }

    public static void main(String[] args) throws InterruptedException {
        for (int request = 0; request < 200; request++) handle(request);
    }
}
