package java.lang;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;

/** Stand-ins for what a compiler cannot see. The agent puts the running JDK's names in their place. */
final class AscribeStubs {
    private AscribeStubs() {}

    /** {@link java.lang.Thread}, with the field that the agent adds. */
    static final class Thread {
        AscribeCalls ascribeCalls;
    }

    static final class Unsafe {
        static native Unsafe getUnsafe();

        native int getInt(Object base, long offset);

        native long getLong(Object base, long offset);

        native void putLong(Object base, long offset, long value);
    }

    @Retention(RetentionPolicy.RUNTIME)
    @interface DontInline {}
}
