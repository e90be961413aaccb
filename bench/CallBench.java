import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.IntUnaryOperator;
import java.util.stream.Stream;
import javax.tools.ToolProvider;

/** The workloads of calls.py. Each prints the elapsed nanoseconds of every round on a line. */
public final class CallBench {
    static volatile int sink;

    static int fib(int n) {
        return n < 2 ? n : fib(n - 1) + fib(n - 2);
    }

    /** The baseline of the ParCCT paper: one tree for all threads, with a lock in each node. */
    static final class SharedNode {
        private final int method;
        private SharedNode child;
        private SharedNode sibling;
        private long calls;

        SharedNode(int method) {
            this.method = method;
        }

        synchronized SharedNode enter(int callee) {
            SharedNode node = child;
            while (node != null && node.method != callee) node = node.sibling;
            if (node == null) {
                node = new SharedNode(callee);
                node.sibling = child;
                child = node;
            }
            node.calls++;
            return node;
        }
    }

    /** Instrumented as in the paper, which passes the caller's node as an argument. */
    static int sharedFib(int n, SharedNode caller) {
        SharedNode node = caller.enter(1);
        return n < 2 ? n : sharedFib(n - 1, node) + sharedFib(n - 2, node);
    }

    static Runnable onThreads(int count, IntUnaryOperator work, int n) {
        return () -> {
            Thread[] threads = new Thread[count];
            Arrays.setAll(threads, index -> new Thread(() -> sink = work.applyAsInt(n)));
            for (Thread thread : threads) thread.start();
            try {
                for (Thread thread : threads) thread.join();
            } catch (InterruptedException interrupted) {
                throw new IllegalStateException(interrupted);
            }
        };
    }

    static Runnable javac(Path sources, String packages) throws IOException {
        List<String> arguments = new ArrayList<>(List.of("-nowarn", "-proc:none", "-encoding", "UTF-8", "-implicit:none"));
        arguments.addAll(List.of("-sourcepath", sources.toString(), "-d", sources.resolve("classes").toString()));
        try (Stream<Path> files = Files.walk(sources)) {
            files.map(Path::toString).filter(name -> name.matches(".*/(" + packages + ")/.*java")).sorted().forEach(arguments::add);
        }
        String[] words = arguments.toArray(new String[0]);
        return () -> {
            if (ToolProvider.getSystemJavaCompiler().run(null, null, OutputStream.nullOutputStream(), words) != 0) {
                throw new IllegalStateException("javac failed");
            }
        };
    }

    /** ROUNDS, then one of: fib THREADS N, shared THREADS N, javac SOURCES PACKAGES. */
    public static void main(String[] args) throws IOException {
        SharedNode root = new SharedNode(0);
        Runnable work = switch (args[1]) {
            case "fib" -> onThreads(Integer.parseInt(args[2]), CallBench::fib, Integer.parseInt(args[3]));
            case "shared" -> onThreads(Integer.parseInt(args[2]), n -> sharedFib(n, root), Integer.parseInt(args[3]));
            default -> javac(Path.of(args[2]), args[3]);
        };
        for (int round = Integer.parseInt(args[0]); round > 0; round--) {
            long start = System.nanoTime();
            work.run();
            System.out.println(System.nanoTime() - start);
        }
    }
}
