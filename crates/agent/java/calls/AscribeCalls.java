package java.lang;

/**
 * One thread's place in its calling context tree, and the probes that move it.
 *
 * <p>All of the JDK calls these probes, so they call only native methods. Counting is the last thing
 * that can throw in each: a call that overflows the stack before it starts is not counted.
 */
public final class AscribeCalls {
    // The layout of wire::calls::Node.
    private static final int NODE_SHIFT = 5;
    private static final int KEY = 8;
    private static final int CHILDREN = 16;
    private static final int SIBLINGS = 24;
    private static final int ALIAS = 1 << 31;

    // The bits of wire::calls::Call.
    private static final int LINE_SHIFT = 24;
    private static final int DEPTH_SHIFT = 40;
    private static final long IS_NEW = 1L << 63;
    /** A packet's free words lie in the low bits of what {@link #swap} returns. */
    private static final int ROOM_BITS = 20;

    private static final AscribeStubs.Unsafe MEMORY = AscribeStubs.Unsafe.getUnsafe();
    private static final long NODES = nodes();
    private static final boolean USES_PACKETS = usesPackets();
    /** The context in which nothing is counted: no depth, or a node that never gets a child. */
    private static final int MUTED = USES_PACKETS ? -1 : 1;

    /** The context of the next call: a node of the tree, or with packets a depth. */
    public int current;
    /** What {@link #current} was before the last entry. Each method puts it back as it ends. */
    public int previous;
    /** A call has begun that no overriding method has claimed. */
    public boolean isUnclaimed;

    private final long writer;
    /** With packets: the calls in progress by their depths, and the line that each is at. */
    private long[] stack;
    private char[] lines;
    /** With packets: the addresses of the next free word, and of the packet's end. */
    private long next;
    private long end;

    private AscribeCalls(Thread thread) {
        writer = open(thread);
        if (USES_PACKETS) {
            stack = new long[32];
            lines = new char[32];
        } else {
            current = root(writer);
        }
    }

    private static native long nodes();

    private static native boolean usesPackets();

    private static native long open(Thread thread);

    private static native void close(long writer);

    private static native int root(long writer);

    /** Counts a call in a context that the tree lacks, and returns the callee's context. */
    private static native int grow(long writer, int parent, int method);

    /** Starts a new packet with the callers. If there is none, it counts the call and returns 0. */
    private static native long swap(long writer, long[] stack, int callers, int method);

    /** Only has the class initialised. */
    static void start() {}

    private static AscribeCalls own() {
        AscribeCalls calls = ((AscribeStubs.Thread) (Object) Thread.currentThread()).ascribeCalls;
        return calls != null ? calls : create();
    }

    @AscribeStubs.DontInline
    private static AscribeCalls create() {
        Thread thread = Thread.currentThread();
        return ((AscribeStubs.Thread) (Object) thread).ascribeCalls = new AscribeCalls(thread);
    }

    /** Starts a method. */
    public static AscribeCalls enter(int method) {
        AscribeCalls calls = own();
        int parent = calls.current;
        calls.current = calls.count(parent, method);
        calls.previous = parent;
        return calls;
    }

    /** Starts a method that the JIT may replace. Nothing in it is counted, whether it runs or not. */
    @AscribeStubs.DontInline
    public static AscribeCalls mute() {
        AscribeCalls calls = own();
        calls.previous = calls.current;
        calls.current = MUTED;
        return calls;
    }

    /** Precedes the call of a native method, which may call back. */
    @AscribeStubs.DontInline
    public void enterNative(int method) {
        current = count(current, method);
    }

    /** Precedes the call of a method in which nothing is counted. */
    @AscribeStubs.DontInline
    public void countLeaf(int method) {
        count(current, method);
    }

    /** Follows a call that may have reached {@code method}, or one that overrides it. */
    @AscribeStubs.DontInline
    public void countIfUnclaimed(int method) {
        if (isUnclaimed) {
            isUnclaimed = false;
            count(current, method);
        }
    }

    /** Ends an overriding method that is not counted itself. */
    public static void claim() {
        own().isUnclaimed = false;
    }

    /** Says from which line the next calls are made. */
    public void at(int line) {
        if (current != MUTED) {
            lines[current] = (char) line;
        }
    }

    /** Lets go of what a thread that has ended held. */
    public static void release(Object thread) {
        AscribeCalls calls = ((AscribeStubs.Thread) thread).ascribeCalls;
        if (calls != null) {
            close(calls.writer);
            ((AscribeStubs.Thread) thread).ascribeCalls = null;
        }
    }

    /** Returns the callee's context. */
    private int count(int parent, int method) {
        if (USES_PACKETS) {
            return parent == MUTED ? MUTED : append(parent, method);
        }
        int child = MEMORY.getInt(null, address(parent) + CHILDREN + ((method & 1) << 2));
        long node = address(child);
        if (MEMORY.getInt(null, node + KEY) != method) {
            return search(parent, child, method);
        }
        MEMORY.putLong(null, node, MEMORY.getLong(null, node) + 1);
        return child;
    }

    private static long address(int node) {
        return NODES + ((long) node << NODE_SHIFT);
    }

    @AscribeStubs.DontInline
    private int search(int parent, int first, int method) {
        for (int child = first, bits = method >>> 1; child != 0; bits >>>= 1) {
            long node = address(child);
            int key = MEMORY.getInt(null, node + KEY);
            if ((key & ~ALIAS) == method) {
                int context = key == method ? child : MEMORY.getInt(null, node + CHILDREN);
                MEMORY.putLong(null, node, MEMORY.getLong(null, node) + 1);
                return context;
            }
            child = MEMORY.getInt(null, node + SIBLINGS + ((bits & 1) << 2));
        }
        return parent == MUTED ? MUTED : grow(writer, parent, method);
    }

    private int append(int callers, int method) {
        int depth = callers + 1;
        if (depth == stack.length) {
            deepen();
        }
        long call = (long) depth << DEPTH_SHIFT | (long) lines[callers] << LINE_SHIFT | method;
        stack[depth] = call;
        lines[depth] = 0;
        if (next != end || startPacket(callers, method)) {
            MEMORY.putLong(null, next, call | IS_NEW);
            next += Long.BYTES;
        }
        return depth;
    }

    @AscribeStubs.DontInline
    private void deepen() {
        long[] deeperStack = new long[2 * stack.length];
        char[] deeperLines = new char[2 * lines.length];
        System.arraycopy(stack, 0, deeperStack, 0, stack.length);
        System.arraycopy(lines, 0, deeperLines, 0, lines.length);
        stack = deeperStack;
        lines = deeperLines;
    }

    @AscribeStubs.DontInline
    private boolean startPacket(int callers, int method) {
        long packet = swap(writer, stack, callers, method);
        next = NODES - (packet >>> ROOM_BITS);
        end = next + Long.BYTES * (packet & (1 << ROOM_BITS) - 1);
        return packet != 0;
    }
}
