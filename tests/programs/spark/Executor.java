package org.apache.spark.executor;

import java.util.Properties;
import org.apache.spark.scheduler.LiveListenerBus;

/** Stands for a version of Spark that ascribe does not know: it has tasks and events, and all else has another name. */
public final class Executor {
    static volatile long sink;

    private Executor() {}

    static final class Description {
        final int stage;

        Description(int stage) {
            this.stage = stage;
        }

        long taskId() {
            return stage;
        }

        String name() {
            return "task 0.0 in stage " + stage + ".0 (TID " + stage + ")";
        }

        Properties properties() {
            Properties properties = new Properties();
            properties.setProperty("spark.sql.execution.id", "7");
            return properties;
        }
    }

    static final class TaskRunner implements Runnable {
        private final Description description;

        TaskRunner(int stage) {
            description = new Description(stage);
        }

        Description taskDescription() {
            return description;
        }

        @Override
        public void run() {
            java.lang.management.ThreadMXBean threads = java.lang.management.ManagementFactory.getThreadMXBean();
            long end = threads.getCurrentThreadCpuTime() + description.stage * 150_000_000L;
            while (threads.getCurrentThreadCpuTime() < end) {
                for (int step = 0; step < 100_000; step++) {
                    sink += step;
                }
            }
        }
    }

    public static void main(String[] arguments) {
        new TaskRunner(1).run();
        LiveListenerBus.postJobEnd();
        new TaskRunner(3).run();
        System.out.println("done");
    }
}
