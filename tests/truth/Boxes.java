/** Two loops and a boxed result in one compiled method. C2 describes much of each loop as part of the boxing. */
public final class Boxes {
    static volatile Object kept;

    static long first(long x) {
        for (int i = 0; i < 30_000; i++) x = (x ^ (x >>> 7)) * 0x9E3779B97F4A7C15L + i;
        return x;
    }

    static long second(long x) {
        for (int i = 0; i < 10_000; i++) x = (x ^ (x >>> 7)) * 0x9E3779B97F4A7C15L + i;
        return x;
    }

    static void both() {
        long start = Truth.cpu();
        long x = first(start);
        long middle = Truth.cpu();
        x = second(x);
        Truth.charge("Boxes.second", Truth.cpu() - middle);
        Truth.charge("Boxes.first", middle - start);
        kept = x;
    }

    public static void main(String[] args) throws Exception {
        Truth.run(Boxes::both);
    }
}
