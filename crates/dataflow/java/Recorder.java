package ascribe;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.lang.ProcessBuilder.Redirect;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.apache.spark.SparkConf;

/** The ascribe in this jar, attached to this JVM. */
final class Recorder {
    private static final String OUTPUT = "spark.ascribe.output";
    private static final File YAMA = new File("/proc/sys/kernel/yama/ptrace_scope");
    private static final long PATIENCE_SECONDS = 60;
    private static final long POLL_MILLIS = 50;

    private File folder;
    private Process process;
    private Uploads uploads;
    private ScheduledExecutorService uploader;

    static void warn(String what, Throwable cause) {
        System.err.println("ascribe: " + what + ": " + cause);
    }

    private File profile() {
        return new File(folder, "profile");
    }

    /** Returns once Spark is hooked, so that no task runs unseen. */
    synchronized void start(SparkConf conf) {
        if (System.getenv("ASCRIBE_RECORDER") != null) {
            return;
        }
        try {
            if (conf.get(OUTPUT, "").isEmpty()) {
                throw new IOException("set " + OUTPUT + " to a folder that every node can write to");
            }
            folder = Files.createTempDirectory("ascribe-").toFile();
            // An executor can be ended while it is still stopping its plugins.
            Runtime.getRuntime().addShutdownHook(new Thread(this::stop, "ascribe-stop"));
            launch(conf);
            awaitSamples();
        } catch (IOException | RuntimeException | LinkageError error) {
            warn("this JVM is not recorded", error);
            stop();
        } catch (InterruptedException interruption) {
            Thread.currentThread().interrupt();
        }
    }

    private static native void allowChildrenToRead();

    private File unpack(String resource, String name) throws IOException {
        File file = new File(folder, name);
        try (InputStream bytes = Recorder.class.getResourceAsStream(resource)) {
            Files.copy(bytes, file.toPath());
        }
        return file;
    }

    @SuppressWarnings("restricted")
    private void launch(SparkConf conf) throws IOException {
        if (YAMA.canRead() && Files.readAllLines(YAMA.toPath()).contains("1")) {
            File library = unpack("agent", "agent.so");
            System.load(library.getPath());
            library.delete();
            allowChildrenToRead();
        }
        // Another recorder on this host knows it by this name.
        File program = unpack("ascribe", "ascribe-spark");
        program.setExecutable(true);
        String pid = ManagementFactory.getRuntimeMXBean().getName().split("@")[0];
        List<String> command = new ArrayList<>(Arrays.asList(program.getPath(), "record", "--quiet", "--pid", pid,
                "--output", profile().getPath(), "--rotate", conf.get("spark.ascribe.rotate", "30s")));
        command.addAll(Arrays.asList(conf.get("spark.ascribe.options", "").split("\\s+")));
        command.removeIf(String::isEmpty);
        process = new ProcessBuilder(command).redirectError(Redirect.INHERIT).start();
        // A JVM that is killed would leave it behind.
        program.delete();
    }

    /** The journal first grows once the agent is in place. */
    private void awaitSamples() throws IOException, InterruptedException {
        File journal = new File(profile(), "chunk-000001/" + Uploads.JOURNAL);
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(PATIENCE_SECONDS);
        for (long first = 0; first == 0 || journal.length() == first; first = first == 0 ? journal.length() : first) {
            if (process.waitFor(POLL_MILLIS, TimeUnit.MILLISECONDS)) {
                throw new IOException("the recorder ended with code " + process.exitValue());
            }
            if (System.nanoTime() - deadline > 0) {
                throw new IOException("the recorder did not start in " + PATIENCE_SECONDS + " s");
            }
        }
    }

    synchronized void uploadAs(SparkConf conf, String application, String name) {
        if (process == null) {
            return;
        }
        try {
            uploads = new Uploads(conf, profile(), conf.get(OUTPUT, "") + "/" + application + "/" + name);
        } catch (IOException | RuntimeException | LinkageError error) {
            warn("this JVM is not recorded, since " + OUTPUT + " cannot be written", error);
            stop();
            return;
        }
        uploader = Executors.newSingleThreadScheduledExecutor(work -> {
            Thread thread = new Thread(work, "ascribe-upload");
            thread.setDaemon(true);
            return thread;
        });
        uploader.scheduleAtFixedRate(uploads::send, 0, 1, TimeUnit.SECONDS);
    }

    /** Has the last chunk sealed, and uploads it. */
    synchronized void stop() {
        try {
            if (uploader != null) {
                uploader.shutdown();
                uploader.awaitTermination(PATIENCE_SECONDS, TimeUnit.SECONDS);
            }
            if (process != null) {
                process.destroy();
                if (!process.waitFor(PATIENCE_SECONDS, TimeUnit.SECONDS)) {
                    process.destroyForcibly();
                }
            }
        } catch (InterruptedException interruption) {
            Thread.currentThread().interrupt();
        }
        if (folder != null && (uploads == null || uploads.send())) {
            Uploads.delete(folder);
        }
        folder = null;
        process = null;
        uploader = null;
    }
}
