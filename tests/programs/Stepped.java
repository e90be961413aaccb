/** Runs one call chain under the stepper: main, drive, outer, middle, inner. Then it waits for its memory to be read. */
public final class Stepped {
    interface Link { double middle(int value); }

    static final class First implements Link {
        @Override public synchronized double middle(int value) { return inner(value, 1, 2, 3, 4, 5, 6, 7) + 1; }
    }

    static final class Second implements Link {
        @Override public double middle(int value) { return inner(value, 7, 6, 5, 4, 3, 2, 1) + 2; }
    }

    static final class Third implements Link {
        @Override public double middle(int value) { return inner(value, 0, 0, 0, 0, 0, 0, 0) + 3; }
    }

    static final Link[] LINKS = {new First(), new Second(), new Third()};
    static final int[] FROM = new int[64];
    static final int[] TO = new int[64];
    static Object sink;

    static native void start();
    static native void stop();

    static double inner(int value, long a, long b, long c, long d, long e, long f, long g) {
        System.arraycopy(FROM, 0, TO, 0, 20 + (value & 15));
        sink = LINKS;
        return Math.sin(value) + Math.sqrt(a + b + c + d + e + f + g);
    }

    static double outer(int value) {
        double sum = 0;
        for (Link link : LINKS) sum += link.middle(value);
        return sum;
    }

    static void drive(boolean stepping, int value) {
        if (stepping) start();
        outer(value);
        stop();
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        for (int i = 0; i < 20_000; i++) drive(false, i & 7);
        drive(true, 1);
        System.out.println("ready");
        System.in.read();
    }
}
