package java.lang;

/** What a timed method calls as it begins and ends. */
public final class AscribeSpans {
    private AscribeSpans() {}

    /** Returns the time, as {@link System#nanoTime} would. */
    public static native long begin();

    public static native void end(int span, long start);
}
