package org.apache.spark.scheduler;

/** Posts an event that lacks the methods of Spark's, so that its hook fails. */
public final class LiveListenerBus {
    private LiveListenerBus() {}

    static void post(Object event) {
        System.out.println("posted");
    }

    public static void postJobEnd() {
        post(new SparkListenerJobEnd());
    }
}

final class SparkListenerJobEnd {}
