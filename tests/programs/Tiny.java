/** Methods so small that most samples land in prologues, epilogues and dispatch. */
public final class Tiny {
    interface Step { int apply(int x); }

    static final Step[] STEPS = {Tiny::one, Tiny::two, Tiny::three};

    static int one(int x) { return x + 1; }
    static int two(int x) { return one(x) ^ 2; }
    static synchronized int three(int x) { return two(one(x)); }

    static void calls() {
        int x = 0;
        for (int i = 0; i < 30_000; i++) x = STEPS[i % 3].apply(x);
        Truth.sink = x;
    }

    public static void main(String[] args) throws Exception {
        Truth.run(() -> Truth.time("Tiny.calls", Tiny::calls));
    }
}
