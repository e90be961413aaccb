import java.nio.ByteBuffer;

/** Stalls on two arrays of one type and size, on a local array, and on memory outside the heap. */
public final class Sparse {
    private static final int LENGTH = 2 << 20;
    private static long[] shared = new long[LENGTH];

    private final long[] values = new long[LENGTH];

    private Sparse() {}

    private static int next(int state, long loaded) {
        return (state * 1103515245 + 12345 + (int) loaded) & 0x7fffffff;
    }

    private static int gather(long[] array, int state) {
        for (int done = 0; done < 20_000; done++) {
            state = next(state, array[state % LENGTH]);
        }
        return state;
    }

    private static int read(ByteBuffer buffer, int state) {
        for (int done = 0; done < 20_000; done++) {
            state = next(state, buffer.getLong(state % LENGTH * 8));
        }
        return state;
    }

    public static void main(String[] arguments) {
        Sparse matrix = new Sparse();
        long[] local = new long[LENGTH];
        ByteBuffer cache = ByteBuffer.allocateDirect(8 * LENGTH);
        // It moves the arrays.
        System.gc();
        int state = 1;
        for (long end = System.nanoTime() + 1_500_000_000L; System.nanoTime() < end; ) {
            state = read(cache, gather(local, gather(matrix.values, gather(shared, state))));
        }
        System.out.println(state >= 0);
    }
}
