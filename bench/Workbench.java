import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import javax.tools.ToolProvider;
import jdk.jfr.Recording;
import one.profiler.AsyncProfiler;

/**
 * One warm JVM under which every profiler takes its turn, so that all measure the same compiled code. It obeys one
 * command a line, and answers each with the nanoseconds that it took, or with the work done since it was last asked.
 */
public final class Workbench {
    static volatile long sink;
    static Recording recording;
    static final AtomicLong done = new AtomicLong();

    static void spin(int steps) {
        long x = sink | 1;
        for (int i = 0; i < steps; i++) x = (x ^ (x >>> 7)) * 0x9E3779B97F4A7C15L + i;
        if (x == 0) sink = x;
    }

    /**
     * Spins in units of under a microsecond. The work done is the time of the units that were not interrupted, since a
     * virtual core's speed varies by more than a profiler costs.
     */
    static void spinUntil(long end) {
        long worked = 0;
        for (long before = System.nanoTime(), now, usual = 0; before < end; before = now) {
            spin(300);
            now = System.nanoTime();
            if (now - before < 2000) usual = now - before;
            worked += usual;
        }
        done.addAndGet(worked);
    }

    static int descend(int frames, long end) {
        if (frames > 0) return descend(frames - 1, end) + 1;
        spinUntil(end);
        return 0;
    }

    static Runnable recursion(int depth) {
        return () -> {
            long start = System.nanoTime();
            for (int slice = 1; slice <= 30; slice++) descend(depth, start + slice * 10_000_000L);
        };
    }

    static Runnable counted(Runnable work) {
        return () -> {
            work.run();
            done.incrementAndGet();
        };
    }

    static Runnable twice(Runnable work) {
        ExecutorService other = Executors.newSingleThreadExecutor();
        return () -> {
            CompletableFuture<Void> beside = CompletableFuture.runAsync(work, other);
            work.run();
            beside.join();
        };
    }

    /** By reflection, so that the other workloads compile without Spark. */
    static Object call(Object target, String name, String... arguments) {
        try {
            Class<?>[] types = Stream.of(arguments).map(Object::getClass).toArray(Class<?>[]::new);
            Class<?> owner = target instanceof Class<?> type ? type : target.getClass();
            return owner.getMethod(name, types).invoke(target, (Object[]) arguments);
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(e);
        }
    }

    static Runnable spark() throws ClassNotFoundException {
        Object session = call(call(Class.forName("org.apache.spark.sql.SparkSession"), "builder"), "getOrCreate");
        String query = """
                SELECT region, sum(price) AS sum
                FROM (SELECT pmod(hash(id), 50000) AS customer, id % 997 / 10 AS price FROM range(8000000))
                JOIN (SELECT id AS customer, concat('region-', id % 25) AS region FROM range(50000)) USING (customer)
                WHERE price > 5 GROUP BY region ORDER BY sum""";
        return () -> call(call(session, "sql", query), "collectAsList");
    }

    static Runnable javac(Path sources) throws IOException {
        List<String> arguments = new ArrayList<>(List.of("-nowarn", "-proc:none", "-encoding", "UTF-8", "-implicit:none"));
        arguments.addAll(List.of("-sourcepath", sources.toString(), "-d", sources.resolve("classes").toString()));
        try (Stream<Path> files = Files.walk(sources)) {
            files.map(Path::toString).filter(name -> name.endsWith(".java")).sorted().limit(300).forEach(arguments::add);
        }
        String[] words = arguments.toArray(new String[0]);
        return () -> {
            if (ToolProvider.getSystemJavaCompiler().run(null, null, OutputStream.nullOutputStream(), words) != 0) {
                throw new IllegalStateException("javac failed");
            }
        };
    }

    static long obey(String[] command, Runnable work) throws IOException {
        long start = System.nanoTime();
        switch (command[0]) {
            case "work" -> work.run();
            case "done" -> { return done.getAndSet(0); }
            case "async-profiler" -> AsyncProfiler.getInstance().execute(command[1]);
            case "jfr-start" -> {
                recording = new Recording();
                recording.enable("jdk.ExecutionSample").withPeriod(Duration.ofNanos(Long.parseLong(command[1])));
                recording.start();
            }
            case "jfr-stop" -> recording.close();
            default -> throw new IllegalArgumentException(command[0]);
        }
        return System.nanoTime() - start;
    }

    public static void main(String[] args) throws IOException, ClassNotFoundException {
        Runnable work = switch (args[0]) {
            case "javac" -> counted(javac(Path.of(args[1])));
            case "spark" -> counted(spark());
            case "twice" -> twice(recursion(Integer.parseInt(args[1])));
            default -> recursion(Integer.parseInt(args[1]));
        };
        BufferedReader commands = new BufferedReader(new InputStreamReader(System.in));
        for (String line = commands.readLine(); line != null; line = commands.readLine()) {
            System.out.println(obey(line.split(" "), work));
        }
        System.exit(0);
    }
}
