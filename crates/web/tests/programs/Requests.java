/** Handles 200 requests, of which the last two reload a cache. */
public final class Requests {
    static volatile double sink;
    static long longestParse;

    static void parse() { for (int i = 0; i < 100_000; i++) sink = Math.sqrt(i); }

    /** Far longer than any parsing has taken, however busy the machine is. */
    static void reload() throws InterruptedException { Thread.sleep(Math.max(500, 10 * longestParse / 1_000_000)); }

    static void handle(int request) throws InterruptedException {
        long start = System.nanoTime();
        parse();
        longestParse = Math.max(longestParse, System.nanoTime() - start);
        if (request >= 198) reload();
    }

    public static void main(String[] args) throws InterruptedException {
        for (int request = 0; request < 200; request++) handle(request);
    }
}
