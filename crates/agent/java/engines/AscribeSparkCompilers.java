package java.lang;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Has generated code compiled without its marks and with line numbers. Every query has classes of the same names, so
 * each is told by the name of its source file, which follows from the marked source.
 */
final class AscribeSparkCompilers {
    /** What javac takes the name to be. Ours are as long, so a class file keeps its layout. */
    private static final String JAVAC_FILE = "GeneratedClass.java";
    private static final int HASH_DIGITS = 11;
    /** A class file's line numbers have 16 bits. */
    private static final int MOST_LINES = 65_000;

    /** Spark's own cache has a hundred classes by default. */
    private static final int KEPT_CHARACTERS = 8 << 20;

    /** Sources that this recorder has, and those that only an earlier one has. By file, the least recently used first. */
    private static final Map<String, String> SENT = new LinkedHashMap<>(16, 0.75f, true);
    private static final Map<String, String> UNSENT = new LinkedHashMap<>();
    private static long keptCharacters;
    private static final ThreadLocal<String> IN_JAVAC = new ThreadLocal<>();

    private AscribeSparkCompilers() {}

    static String fileName(String marked) {
        long hash = 0xcbf29ce484222325L;
        for (int index = 0; index < marked.length(); index++) {
            hash = (hash ^ marked.charAt(index)) * 0x100000001b3L;
        }
        String digits = Long.toString(hash >>> 2 | 1L << 62, Character.MAX_RADIX);
        return "gen" + digits.substring(digits.length() - HASH_DIGITS) + ".java";
    }

    private static boolean canBeMapped(String source) {
        int lines = 0;
        for (int end = source.indexOf('\n'); end >= 0; end = source.indexOf('\n', end + 1)) {
            lines++;
        }
        return lines < MOST_LINES && AscribeSparkMarks.isMarked(source);
    }

    private static synchronized void keep(String file, String source) {
        String before = SENT.put(file, source);
        keptCharacters += source.length() - (before == null ? 0 : before.length());
        while (keptCharacters > KEPT_CHARACTERS) {
            Map<String, String> oldest = UNSENT.isEmpty() ? SENT : UNSENT;
            keptCharacters -= oldest.remove(oldest.keySet().iterator().next()).length();
        }
    }

    static synchronized void forgetSent() {
        UNSENT.putAll(SENT);
        SENT.clear();
    }

    /** Spark does not compile again what it has cached, so a later recorder gets the source when that is next used. */
    static synchronized void sendAgain(Object sparkObject, String file) throws ReflectiveOperationException {
        String source = SENT.get(file) == null ? UNSENT.remove(file) : null;
        if (source != null) {
            keptCharacters -= source.length();
            send(sparkObject, file, source);
        }
    }

    private static void send(Object sparkObject, String file, String source) throws ReflectiveOperationException {
        boolean redact = AscribeSparkRedaction.current(sparkObject) != AscribeSparkRedaction.NONE;
        keep(file, source);
        AscribeSpark.send(AscribeJson.fact("source").put("file", file).put("text", source).put("redact", redact));
    }

    /** The arguments are a file name and the source. Others use Janino too, with other names. */
    static void janino(Object evaluator, Object[] arguments) throws ReflectiveOperationException {
        if (!"generated.java".equals(arguments[0]) || !(arguments[1] instanceof String)) {
            return;
        }
        String source = (String) arguments[1];
        arguments[1] = AscribeSparkMarks.strip(source);
        if (canBeMapped(source)) {
            AscribeReflection.call(evaluator, "setDebuggingInformation", true, true, false);
            arguments[0] = fileName(source);
            send(evaluator, (String) arguments[0], source);
        }
    }

    /** The arguments start with the code as it was generated, and the compilation unit that Spark made of it. */
    static void javac(Object[] arguments) throws ReflectiveOperationException {
        String unit = (String) arguments[1];
        arguments[1] = AscribeSparkMarks.strip(unit);
        IN_JAVAC.set(canBeMapped(unit) ? fileName(AscribeSparkMarks.body(arguments[0])) : null);
        if (IN_JAVAC.get() != null) {
            send(arguments[0], IN_JAVAC.get(), unit);
        }
    }

    static Object withLines(Object options) {
        List<Object> changed = new ArrayList<>();
        for (Object option : (List<?>) options) {
            changed.add("-g:none".equals(option) && IN_JAVAC.get() != null ? "-g:source,lines" : option);
        }
        return changed;
    }

    /** javac insists that a public class's file is named after it, so the name is changed in its output. */
    static void rename(byte[] classFile) {
        String constant = "\1\0" + (char) JAVAC_FILE.length() + JAVAC_FILE;
        int found = new String(classFile, StandardCharsets.ISO_8859_1).indexOf(constant);
        if (found >= 0 && IN_JAVAC.get() != null) {
            byte[] name = IN_JAVAC.get().getBytes(StandardCharsets.ISO_8859_1);
            System.arraycopy(name, 0, classFile, found + constant.length() - name.length, name.length);
        }
    }
}
