package java.lang;

import static java.lang.AscribeReflection.call;
import static java.lang.AscribeReflection.is;

import java.lang.reflect.Constructor;

/**
 * Comments that say whose a piece of generated code is; dataflow's source.rs reads them. They add no line. Spark never
 * measures, shows or compiles them, so its code is what it would have been.
 */
final class AscribeSparkMarks {
    private static final String MARK = "/*@";
    private static final String END = MARK + "*/";

    private static volatile Constructor<?> newBlock;
    private static volatile Object emptyList;

    private AscribeSparkMarks() {}

    /** A bar may be a template's margin, which must stay first in its line. */
    private static boolean isBlank(char character) {
        return character <= ' ' || character == '|';
    }

    /** Blank code stays as it is, since Spark tests for it. */
    static String wrap(String name, String code) {
        int start = 0;
        int end = code.length();
        while (start < end && isBlank(code.charAt(start))) {
            start++;
        }
        while (start < end && isBlank(code.charAt(end - 1))) {
            end--;
        }
        if (start == end) {
            return code;
        }
        // Spark drops a blank line by how the one before it ends, so the mark ends a line only where a comment did.
        end -= code.startsWith("*/", end - 2) ? 0 : 1;
        return new StringBuilder(code.length() + name.length() + 2 * END.length()).append(code, 0, start)
                .append(MARK).append(name).append("*/").append(code, start, end).append(END)
                .append(code, end, code.length()).toString();
    }

    static boolean isMarked(String code) {
        return code.contains(MARK);
    }

    static String strip(String code) {
        int mark = code.indexOf(MARK);
        if (mark < 0) {
            return code;
        }
        StringBuilder stripped = new StringBuilder(code.length());
        int from = 0;
        for (int end; mark >= 0 && (end = code.indexOf("*/", mark + MARK.length())) >= 0; ) {
            stripped.append(code, from, mark);
            from = end + 2;
            mark = code.indexOf(MARK, from);
        }
        return stripped.append(code, from, code.length()).toString();
    }

    /** Marks the code that an ExprCode has yet to emit. */
    static void markPending(String name, Object exprCode) throws ReflectiveOperationException {
        String code = call(exprCode, "code").toString();
        if (code.isEmpty()) {
            return;
        }
        if (newBlock == null) {
            emptyList = AscribeReflection.module(exprCode, "scala.collection.immutable.Nil");
            newBlock = AscribeReflection.find(exprCode, AscribeSparkHook.CODEGEN + "CodeBlock").getConstructors()[0];
        }
        Object block = newBlock.newInstance(call(emptyList, "$colon$colon", wrap(name, code)), emptyList);
        // Its margins have been stripped already.
        call(block, "_marginChar_$eq", call(emptyList, "headOption"));
        call(exprCode, "code_$eq", block);
    }

    static void markExpression(Object expression, Object exprCode) throws ReflectiveOperationException {
        if (is(expression, "BoundReference") || is(expression, "Literal")) {
            return;
        }
        AscribeSparkRedaction redaction = AscribeSparkRedaction.current(expression);
        String function = AscribeSparkColumns.safe(AscribeSparkColumns.functionOf(expression), redaction);
        String column = AscribeSparkColumns.safe(AscribeSparkOrigins.of(expression).column, redaction);
        markPending("=" + function + "&" + column, exprCode);
    }

    /** For the expressions whose origins are unknown, as on an executor. */
    static void markColumn(Object alias, Object exprCode) throws ReflectiveOperationException {
        String column = isMarked(call(exprCode, "code").toString()) ? AscribeSparkOrigins.columnOf(alias) : null;
        if (column != null) {
            markPending("=&" + AscribeSparkColumns.safe(column, AscribeSparkRedaction.current(alias)), exprCode);
        }
    }

    /** A CodeAndComment without marks. */
    static Object unmarked(Object code) throws ReflectiveOperationException {
        return code.getClass().getConstructors()[0].newInstance(strip(body(code)), call(code, "comment"));
    }

    static String body(Object codeAndComment) throws ReflectiveOperationException {
        return (String) call(codeAndComment, "body");
    }

    /** Takes a function's marks out of the size at which Spark starts another class. */
    static void discount(Object context, String function, Object className) throws ReflectiveOperationException {
        Object sizes = call(context, "classSize");
        int size = (Integer) AscribeReflection.orNull(call(sizes, "get", className));
        call(sizes, "update", className, size - function.length() + strip(function).length());
    }
}
