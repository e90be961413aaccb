import java.io.IOException;
import java.nio.file.Path;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedFrame;
import jdk.jfr.consumer.RecordingFile;

/** Prints a JFR file's samples as collapsed stacks under their threads, each worth the nanoseconds given. */
public final class JfrStacks {
    public static void main(String[] args) throws IOException {
        for (RecordedEvent event : RecordingFile.readAllEvents(Path.of(args[0]))) {
            if (!event.hasField("sampledThread") || event.getStackTrace() == null) continue;
            StringBuilder path = new StringBuilder();
            for (RecordedFrame frame : event.getStackTrace().getFrames()) {
                path.insert(0, ";" + frame.getMethod().getType().getName() + "." + frame.getMethod().getName());
            }
            String thread = event.getThread("sampledThread").getJavaName();
            // A virtual thread has no name of its own.
            System.out.println((thread == null || thread.isEmpty() ? "work" : thread) + path + " " + args[1]);
        }
    }
}
