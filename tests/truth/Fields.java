import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** Long-lived Java data, one kind at a time: a pointer chase, a primitive array, a field, and a cached array. */
public class Fields {
    static final int NODES = 1 << 19, WORDS = 1 << 22, ACCOUNTS = 1 << 18, ROUNDS = 8;
    static final String[] NAMES = {"Fields$Node.next", "long[]", "Fields$Account.balance", "int[]"};
    static final double[] SHARES = {0.38, 0.32, 0.26, 0.04};

    static class Node {
        Node next;
        long a, b, c, d, e, f;
    }

    static class Owned {
        long a, b, c, d, e, f, g, h, i, j, k, l;
    }

    static class Account extends Owned {
        long balance;
    }

    static Node list;
    static final long[] words = new long[WORDS];
    static final Account[] accounts = new Account[ACCOUNTS];
    static final int[] cached = new int[512];
    static long state = 1;

    static void chase() {
        Node node = list;
        for (int step = 0; step < 4000; step++) node = node.next;
        list = node;
    }

    static void gather() {
        long at = state;
        for (int step = 0; step < 4000; step++) at = at * 1664525 + 1013904223 + words[(int) at & (WORDS - 1)];
        state = at;
    }

    /** The array is read in order, and its accounts lie anywhere. */
    static void audit() {
        long at = state;
        for (int step = 0; step < 4000; step++) at += 1 + accounts[(int) at & (ACCOUNTS - 1)].balance;
        state = at;
    }

    static void count() {
        int at = 0;
        for (int step = 0; step < 100000; step++) at = cached[at];
        state += at;
    }

    static void work(int turn) {
        if (turn == 0) chase();
        else if (turn == 1) gather();
        else if (turn == 2) audit();
        else count();
    }

    static void build() {
        Node[] nodes = new Node[NODES];
        for (int at = 0; at < NODES; at++) nodes[at] = new Node();
        Account[] fresh = new Account[ACCOUNTS];
        for (int at = 0; at < ACCOUNTS; at++) fresh[at] = new Account();
        // A collector lays objects out in the order of their references, so they are shuffled after it has run.
        System.gc();
        for (int at = 0; at < NODES; at++) nodes[at].next = nodes[(at * 1664525 + 1013904223) & (NODES - 1)];
        for (int at = 0; at < ACCOUNTS; at++) accounts[at] = fresh[(at * 1664525 + 1013904223) & (ACCOUNTS - 1)];
        list = nodes[0];
    }

    static void takeTurns(double seconds, long[] spent) {
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        for (int turn = 0; turn < ROUNDS * NAMES.length; turn++) {
            int kind = turn % NAMES.length;
            long start = clock.getCurrentThreadCpuTime();
            while (clock.getCurrentThreadCpuTime() - start < seconds * 1e9 * SHARES[kind] / ROUNDS) work(kind);
            spent[kind] += clock.getCurrentThreadCpuTime() - start;
        }
    }

    public static void main(String[] arguments) {
        build();
        for (int warming = 0; warming < 400; warming++) work(warming % NAMES.length);
        long[] spent = new long[NAMES.length];
        takeTurns(Double.parseDouble(arguments[0]), spent);
        long total = java.util.Arrays.stream(spent).sum();
        for (int kind = 0; kind < NAMES.length; kind++) {
            System.out.println("truth " + NAMES[kind] + " " + (double) spent[kind] / total);
        }
    }
}
