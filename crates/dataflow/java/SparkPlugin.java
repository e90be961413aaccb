package ascribe;

import java.util.Collections;
import java.util.Map;
import org.apache.spark.SparkContext;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;

/** Starts a recorder beside the driver and beside each executor. Whatever goes wrong with it, the job runs on. */
public final class SparkPlugin implements org.apache.spark.api.plugin.SparkPlugin {
    @Override
    public DriverPlugin driverPlugin() {
        return new Driver();
    }

    @Override
    public ExecutorPlugin executorPlugin() {
        return new Executor();
    }

    private static final class Driver implements DriverPlugin {
        private final Recorder recorder = new Recorder();

        @Override
        public Map<String, String> init(SparkContext spark, PluginContext context) {
            recorder.start(context.conf());
            return Collections.emptyMap();
        }

        /** The application has had no id until now. */
        @Override
        public void registerMetrics(String application, PluginContext context) {
            recorder.uploadAs(context.conf(), application, "driver");
        }

        @Override
        public void shutdown() {
            recorder.stop();
        }
    }

    private static final class Executor implements ExecutorPlugin {
        private final Recorder recorder = new Recorder();

        @Override
        public void init(PluginContext context, Map<String, String> fromDriver) {
            // In local mode it shares the driver's JVM.
            if (!context.executorID().equals("driver")) {
                recorder.start(context.conf());
                recorder.uploadAs(context.conf(), context.conf().get("spark.app.id", "application"),
                        "executor-" + context.executorID());
            }
        }

        @Override
        public void shutdown() {
            recorder.stop();
        }
    }
}
