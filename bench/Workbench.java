import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import javax.tools.ToolProvider;
import jdk.jfr.Recording;
import one.profiler.AsyncProfiler;

/**
 * One warm JVM under which every profiler takes its turn, so that all measure the same compiled code. It obeys one
 * command a line, and answers each with the nanoseconds that it took.
 */
public final class Workbench {
    static volatile long sink;
    static Recording recording;

    static int descend(int frames) {
        if (frames > 0) return descend(frames - 1) + 1;
        long x = sink | 1;
        for (int i = 0; i < 10_000_000; i++) x = (x ^ (x >>> 7)) * 0x9E3779B97F4A7C15L + i;
        sink = x;
        return 0;
    }

    static Runnable recursion(int depth) {
        return () -> { for (int i = 0; i < 20; i++) descend(depth); };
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

    static void obey(String[] command, Runnable work) throws IOException {
        switch (command[0]) {
            case "work" -> work.run();
            case "async-profiler" -> AsyncProfiler.getInstance().execute(command[1]);
            case "jfr-start" -> {
                recording = new Recording();
                recording.enable("jdk.ExecutionSample").withPeriod(Duration.ofNanos(Long.parseLong(command[1])));
                recording.start();
            }
            case "jfr-stop" -> recording.close();
            default -> throw new IllegalArgumentException(command[0]);
        }
    }

    public static void main(String[] args) throws IOException {
        Runnable work = args[0].equals("javac") ? javac(Path.of(args[1])) : recursion(Integer.parseInt(args[1]));
        BufferedReader commands = new BufferedReader(new InputStreamReader(System.in));
        for (String line = commands.readLine(); line != null; line = commands.readLine()) {
            long start = System.nanoTime();
            obey(line.split(" "), work);
            System.out.println(System.nanoTime() - start);
        }
    }
}
