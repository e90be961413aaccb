import java.io.IOException;
import java.net.URI;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Has the JVM verify classes: those of java.base, or each file in the folders that it is given, by itself. */
public final class Linker extends ClassLoader {
    static List<Path> files(Path folder) throws IOException {
        try (Stream<Path> paths = Files.walk(folder)) {
            return paths.filter(path -> path.toString().endsWith(".class")).sorted().collect(Collectors.toList());
        }
    }

    /** As a sandbox may, it knows only a few classes. */
    @Override
    protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
        if (Boolean.getBoolean("strict") && !name.equals("java.lang.Object")) throw new ClassNotFoundException(name);
        return super.loadClass(name, resolve);
    }

    /** Asking for its members links a class. */
    static String link(String name, byte[] file) {
        try {
            Class<?> type = file == null ? Class.forName(name, false, null) : new Linker().defineClass(null, file, 0, file.length);
            type.getConstructors();
            return "linked";
        } catch (ClassNotFoundException | LinkageError | SecurityException error) {
            return error.getClass().getName();
        }
    }

    public static void main(String[] args) throws IOException {
        for (String folder : args) {
            for (Path file : files(Paths.get(folder))) {
                System.out.println(file.getFileName() + " " + link(null, Files.readAllBytes(file)));
            }
        }
        if (args.length == 0) {
            Path jar = Paths.get(System.getProperty("java.home"), "lib/rt.jar");
            FileSystem jdk = Files.exists(jar) ? FileSystems.newFileSystem(jar, (ClassLoader) null) : FileSystems.getFileSystem(URI.create("jrt:/"));
            Path root = jdk.getPath(Files.exists(jar) ? "/" : "/modules/java.base");
            for (Path file : files(Files.exists(jar) ? root.resolve("java") : root)) {
                String name = root.relativize(file).toString().replace(".class", "").replace('/', '.');
                System.out.println(name + " " + link(name, null));
            }
        }
    }
}
