package java.lang;

import static java.lang.AscribeReflection.call;

import java.util.regex.Pattern;

/** Hides what Spark hides in its UI. Operators already hide their options, such as passwords, as they describe them. */
final class AscribeSparkRedaction {
    static final AscribeSparkRedaction NONE = new AscribeSparkRedaction(null);

    private static final String CONF = "org.apache.spark.sql.internal.SQLConf";
    /** As Spark spells it. */
    private static final String REPLACEMENT = "*********(redacted)";

    private final Pattern pattern;

    private AscribeSparkRedaction(Pattern pattern) {
        this.pattern = pattern;
    }

    /** What this thread's session or task says in spark.sql.redaction.string.regex or spark.redaction.string.regex. */
    static AscribeSparkRedaction current(Object sparkObject) throws ReflectiveOperationException {
        if (AscribeReflection.find(sparkObject, CONF) == null) {
            return NONE;
        }
        Object conf = call(AscribeReflection.module(sparkObject, CONF), "get");
        Object regex = AscribeReflection.orNull(call(conf, "stringRedactionPattern"));
        return regex == null ? NONE : new AscribeSparkRedaction((Pattern) call(regex, "pattern"));
    }

    String apply(Object text) {
        return pattern == null || text == null ? (String) text : pattern.matcher((String) text).replaceAll(REPLACEMENT);
    }
}
