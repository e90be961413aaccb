import java.util.function.LongUnaryOperator;

/** Keeps deoptimising, throwing and unloading classes, and prints a checksum that does not depend on how long it ran. */
public final class Stress {
    static final LongUnaryOperator[] OPERATIONS = {x -> x + 3, x -> x * 5, x -> x ^ 7, x -> 1000 / (x & 63)};

    static long round() {
        new Churn.Loader().plugin().run();
        long sum = 0;
        for (int i = 0; i < 200_000; i++) {
            try {
                sum += OPERATIONS[i / 50_000].applyAsLong(i);
            } catch (ArithmeticException e) {
                sum--;
            }
        }
        System.gc();
        return sum;
    }

    public static void main(String[] args) throws Exception {
        long first = round();
        System.out.println("ready");
        // With an argument, it runs until it is sent a line.
        while (args.length > 0 ? System.in.available() == 0 : Truth.running()) {
            if (round() != first) throw new AssertionError("the result changed");
        }
        System.out.println(first);
        System.exit(7);
    }
}
