/** Time in `String.indexOf`, whose inlined intrinsic keeps words on the stack all through its loops. */
public final class Searches {
    static String header = "Content-Type: text/plain", wanted = "json";
    static String page = String.join("\n", java.util.Collections.nCopies(200, header));

    static void inShort() { for (int i = 0; i < 100_000; i++) Truth.sink = header.indexOf(wanted, i & 3); }

    static void inLong() { for (int i = 0; i < 1000; i++) Truth.sink = page.indexOf(wanted, i & 3); }

    static void forConstant() { for (int i = 0; i < 1000; i++) Truth.sink = page.indexOf("xml", i & 3); }

    public static void main(String[] args) throws Exception {
        Truth.run(
            () -> Truth.time("Searches.inShort", Searches::inShort),
            () -> Truth.time("Searches.inLong", Searches::inLong),
            () -> Truth.time("Searches.forConstant", Searches::forConstant));
    }
}
