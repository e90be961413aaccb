package ascribe;

import static java.nio.charset.StandardCharsets.UTF_8;

/**
 * Lets a query engine tell ascribe which operator is running. In a JVM that ascribe did not launch, it does nothing.
 *
 * <pre>{@code
 * Tag query = Tag.ROOT.define("query", "daily report");
 * Tag filter = query.define("operator", "Filter");
 * try (Tag.Scope scope = filter.enter()) {
 *     filter.countRows(runFilter(batch));
 * }
 * }</pre>
 *
 * <p>Copy this file into your sources. It needs Java 8, and must keep its package and its name, by which the JVM finds
 * the native methods in ascribe's agent. MIT licence.
 */
public final class Tag {
    /** The parent of the outermost tags. Its own scopes are ignored. */
    public static final Tag ROOT = new Tag(0, null);

    private static final boolean IS_PROFILED = hasAgent();
    private static final Scope NO_SCOPE = new Scope(ROOT, null);
    /** Each thread's innermost open tag. */
    private static final ThreadLocal<long[]> CURRENT = ThreadLocal.withInitial(() -> new long[1]);

    private final long id;
    private final byte[] name;

    private Tag(long id, byte[] name) {
        this.id = id;
        this.name = name;
    }

    /**
     * A tag below this one. The same parent, level and name give the same tag, which is valid in every thread.
     *
     * @param level what kind of thing it is, such as {@code "operator"}
     */
    public Tag define(String level, String name) {
        if (!IS_PROFILED) {
            return ROOT;
        }
        byte[] bytes = String.valueOf(name).getBytes(UTF_8);
        return new Tag(define(id, String.valueOf(level).getBytes(UTF_8), bytes), bytes);
    }

    /**
     * Ascribes to this tag what the thread does until it closes the scope, apart from scopes inside it. Each scope is
     * also stored as a span, so open one for a batch or a request, not for a row.
     */
    public Scope enter() {
        return IS_PROFILED && id != 0 ? new Scope(this, CURRENT.get()) : NO_SCOPE;
    }

    /** Ascribes these lines of a generated class, and what they call, to this tag. The class needs line numbers. */
    public void mapLines(String className, int firstLine, int lastLine) {
        if (IS_PROFILED) {
            mapLines(id, String.valueOf(className).getBytes(UTF_8), firstLine, lastLine);
        }
    }

    /** Adds to the rows that this tag has put out. Call it for each batch, not for each row. */
    public void countRows(long rows) {
        if (IS_PROFILED && rows > 0) {
            countRows(id, rows);
        }
    }

    /** The thread that opened it must close it. */
    public static final class Scope implements AutoCloseable {
        private final Tag tag;
        private final long began;
        private final long outer;
        private long[] current;

        private Scope(Tag tag, long[] current) {
            this.tag = tag;
            this.current = current;
            outer = current == null ? 0 : current[0];
            if (current != null) {
                setCurrent(current, tag.id);
            }
            began = System.nanoTime();
        }

        @Override
        public void close() {
            if (current != null) {
                span(tag.name, began);
                setCurrent(current, outer);
                current = null;
            }
        }
    }

    private static void setCurrent(long[] current, long tag) {
        current[0] = tag;
        // A virtual thread can leave its carrier in the middle of a scope, and others' work would get its tag.
        if (!Thread.currentThread().getClass().getName().equals("java.lang.VirtualThread")) {
            switchTo(tag);
        }
    }

    private static boolean hasAgent() {
        try {
            countRows(0, 0);
            return true;
        } catch (UnsatisfiedLinkError absent) {
            return false;
        }
    }

    private static native long define(long parent, byte[] level, byte[] name);

    private static native void mapLines(long tag, byte[] className, int firstLine, int lastLine);

    private static native void countRows(long tag, long rows);

    private static native void switchTo(long tag);

    private static native void span(byte[] name, long began);
}
