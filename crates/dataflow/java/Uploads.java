package ascribe;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.spark.SparkConf;
import org.apache.spark.deploy.SparkHadoopUtil;

/**
 * Moves sealed chunks to a Hadoop file system. The open chunk's journal is copied there whenever it has grown, and reads
 * as incomplete until the sealed chunk replaces it. So a JVM that is killed loses only its last moments.
 */
final class Uploads {
    static final String JOURNAL = "journal.arrows";
    private static final String MANIFEST = "profile.json";

    private final File profile;
    private final FileSystem files;
    private Path destination;
    private String announced = "";
    private long sentBytes;
    private boolean hasWarned;

    Uploads(SparkConf conf, File profile, String folder) throws IOException {
        Configuration hadoop = SparkHadoopUtil.get().newConfiguration(conf);
        // The last chunk goes while the JVM shuts down.
        hadoop.setBoolean("fs.automatic.close", false);
        this.profile = profile;
        destination = new Path(folder);
        files = FileSystem.newInstance(destination.toUri(), hadoop);
        // A chunk has checksums of its own.
        files.setWriteChecksum(false);
        // An application that is tried again keeps its id.
        for (int attempt = 2; files.exists(destination); attempt++) {
            destination = new Path(folder + "/attempt-" + attempt);
        }
        files.mkdirs(destination);
        // A copy does not keep the files' own modes.
        if (conf.get("spark.ascribe.options", "").contains("--full-command")) {
            files.setPermission(destination, new FsPermission("700"));
        }
    }

    static void delete(File file) {
        Arrays.stream(contents(file)).forEach(Uploads::delete);
        file.delete();
    }

    private static File[] contents(File folder) {
        File[] files = folder.listFiles(file -> !file.getName().startsWith("."));
        return files == null ? new File[0] : files;
    }

    /** Returns whether all went. What did not is tried again next time. */
    synchronized boolean send() {
        try {
            File[] chunks = contents(profile);
            Arrays.sort(chunks);
            for (File chunk : chunks) {
                send(chunk, chunk == chunks[chunks.length - 1]);
            }
            return true;
        } catch (IOException | RuntimeException error) {
            if (!hasWarned) {
                hasWarned = true;
                Recorder.warn("chunks stay in " + profile + " while they cannot be uploaded", error);
            }
            return false;
        }
    }

    private void send(File chunk, boolean isNewest) throws IOException {
        File manifest = new File(chunk, MANIFEST);
        File journal = new File(chunk, JOURNAL);
        if (!manifest.exists()) {
            return;
        }
        if (!journal.exists()) {
            publish(draft(contents(chunk)), chunk);
            delete(chunk);
        } else if (isNewest && (!announced.equals(chunk.getName()) || journal.length() > sentBytes)) {
            try {
                long bytes = journal.length();
                boolean isKnown = announced.equals(chunk.getName());
                Path draft = isKnown ? draft(journal) : draft(manifest, journal);
                // Its successor exists before it is sealed.
                if (Arrays.stream(contents(profile)).allMatch(other -> other.compareTo(chunk) <= 0)) {
                    if (isKnown) {
                        replace(new Path(draft, JOURNAL), new Path(new Path(destination, chunk.getName()), JOURNAL));
                    } else {
                        publish(draft, chunk);
                    }
                    announced = chunk.getName();
                    sentBytes = bytes;
                }
            } catch (IOException error) {
                if (journal.exists()) {
                    throw error;
                }
            }
        }
    }

    /** Readers skip a folder whose name starts with a dot. */
    private Path draft(File... contents) throws IOException {
        Path draft = new Path(destination, ".draft");
        files.delete(draft, true);
        for (File file : contents) {
            if ("file".equals(files.getUri().getScheme())) {
                // Hadoop would start a process for each file, to set its mode.
                Files.copy(file.toPath(), Files.createDirectories(Paths.get(draft.toUri().getPath())).resolve(file.getName()));
            } else {
                files.copyFromLocalFile(false, true, new Path(file.toURI()), new Path(draft, file.getName()));
            }
        }
        return draft;
    }

    private void publish(Path draft, File chunk) throws IOException {
        replace(draft, new Path(destination, chunk.getName()));
    }

    private void replace(Path draft, Path published) throws IOException {
        files.delete(published, true);
        if (!files.rename(draft, published)) {
            throw new IOException("cannot rename " + draft + " to " + published);
        }
    }
}
