import java.lang.management.ManagementFactory;
import java.util.concurrent.atomic.AtomicLongArray;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;

/** Flink jobs on a MiniCluster, whose cost lies where they put it. The arguments name them. */
public final class Chains {
    private static final AtomicLongArray SPENT = new AtomicLongArray(8);

    private Chains() {}

    private static long spin(long value, int steps) {
        for (int step = 0; step < steps; step++) {
            value = (value ^ value >>> 29) * 0x9e3779b97f4a7c15L + step;
        }
        return value;
    }

    /** One class serves several operators, so their frames are all alike. */
    private static final class Costly implements MapFunction<Long, Long> {
        private static final long serialVersionUID = 1;
        private final int weight;

        Costly(int weight) {
            this.weight = weight;
        }

        @Override
        public Long map(Long value) {
            long start = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
            long result = spin(value, weight * 50_000);
            SPENT.addAndGet(weight, ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() - start);
            return result;
        }
    }

    private static final class Counting extends RichMapFunction<Long, Long> {
        private static final long serialVersionUID = 1;
        private transient ValueState<Long> count;

        @Override
        public void open(OpenContext context) {
            count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Long.class));
        }

        @Override
        public Long map(Long value) throws Exception {
            for (int round = 0; round < 30; round++) {
                count.update(count.value() == null ? 1 : count.value() + 1);
            }
            return value;
        }
    }

    private static void chain(StreamExecutionEnvironment flink, long records) throws Exception {
        flink.fromSequence(1, records).map(new Costly(1)).name("one").map(new Costly(2)).name("two")
                .map(new Costly(4)).name("four").sinkTo(new DiscardingSink<>());
        flink.execute("chain");
        System.out.println("spent " + SPENT.get(1) + " " + SPENT.get(2) + " " + SPENT.get(4));
    }

    private static void branches(StreamExecutionEnvironment flink) throws Exception {
        DataStream<Long> numbers = flink.fromSequence(1, 2000);
        numbers.filter(value -> spin(value, 150_000) == 0).name("left").sinkTo(new DiscardingSink<>());
        numbers.map(new Costly(1)).name("right").sinkTo(new DiscardingSink<>());
        flink.execute("branches");
    }

    private static void state(StreamExecutionEnvironment flink) throws Exception {
        flink.fromSequence(1, 1_500_000).keyBy(value -> value % 50_000).map(new Counting()).name("count")
                .sinkTo(new DiscardingSink<>());
        flink.execute("state");
    }

    private static void sql(StreamExecutionEnvironment flink) throws Exception {
        StreamTableEnvironment tables = StreamTableEnvironment.create(flink);
        tables.getConfig().set("pipeline.name", "sql");
        tables.createTemporaryView("numbers", flink.fromSequence(1, 60_000));
        tables.executeSql("CREATE TABLE nowhere (k BIGINT, h STRING) WITH ('connector' = 'blackhole')");
        String hash = "SHA512(REPEAT(CAST(f0 AS STRING), 500))";
        tables.executeSql("INSERT INTO nowhere SELECT MOD(f0, 9), MAX(" + hash + ") FROM numbers GROUP BY MOD(f0, 9)").await();
    }

    public static void main(String[] jobs) throws Exception {
        Configuration settings = new Configuration();
        for (String key : new String[] {"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}) {
            settings.setString(key, "127.0.0.1");
        }
        for (String job : jobs) {
            StreamExecutionEnvironment flink = StreamExecutionEnvironment.createLocalEnvironment(1, settings);
            switch (job) {
                case "chain": chain(flink, 3000); break;
                case "endless": chain(flink, Integer.MAX_VALUE); break;
                case "branches": branches(flink); break;
                case "state": state(flink); break;
                default: sql(flink);
            }
        }
    }
}
