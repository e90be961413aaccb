package java.lang;

/** What a timed method calls as it ends. */
public final class AscribeSpans {
    private AscribeSpans() {}

    /** {@code start} is a value of {@link System#nanoTime}. */
    public static native void end(int span, long start);
}
