package java.lang;

import static java.lang.AscribeReflection.call;
import static java.lang.AscribeReflection.is;
import static java.lang.AscribeReflection.list;
import static java.lang.AscribeReflection.orNull;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** What an operator's expressions are to the user: their functions, columns and lines. */
final class AscribeSparkColumns {
    private static final int MOST_EXPRESSIONS = 2000;
    /** Spark builds its aggregate functions from these, so any column may use them unseen. */
    private static final String[] PLUMBING = {"Cast", "BinaryOperator", "If", "Coalesce", "Greatest", "Least", "Predicate"};

    private final AscribeSparkRedaction redaction;
    /** In preorder, without leaves. */
    private final List<Object> expressions = new ArrayList<>();

    AscribeSparkColumns(Object plan, AscribeSparkRedaction redaction) throws ReflectiveOperationException {
        this.redaction = redaction;
        for (Object expression : list(call(plan, "expressions"))) {
            add(expression);
        }
    }

    private void add(Object expression) throws ReflectiveOperationException {
        if (!is(expression, "LeafExpression") && expressions.size() < MOST_EXPRESSIONS) {
            expressions.add(expression);
            for (Object child : list(call(expression, "children"))) {
                add(child);
            }
        }
    }

    /** What can stand in a comment of generated code. */
    static String safe(String name, AscribeSparkRedaction redaction) {
        StringBuilder safe = new StringBuilder();
        for (char next : redaction.apply(name == null ? "" : name).toCharArray()) {
            safe.append(Character.isLetterOrDigit(next) || " .-<>".indexOf(next) >= 0 ? next : '_');
        }
        return safe.toString();
    }

    static String functionOf(Object expression) throws ReflectiveOperationException {
        if (is(expression, "PythonFuncExpression")) {
            return (String) call(expression, "name");
        } else if (is(expression, "ScalaUDF")) {
            Object name = orNull(call(expression, "udfName"));
            return name == null ? "udf" : (String) name;
        } else if (is(expression, "AggregateExpression") || is(expression, "WindowExpression")) {
            return functionOf(list(call(expression, "children")).get(0));
        }
        if (is(expression, "Invoke") && "evaluate".equals(call(expression, "functionName"))) {
            return evaluatorOf(expression);
        }
        boolean isCall = is(expression, "StaticInvoke") || is(expression, "Invoke");
        return String.valueOf(call(expression, isCall ? "functionName" : "prettyName"));
    }

    /** Spark 4 turns functions such as parse_url into a call of an object, such as a ParseUrlEvaluator. */
    private static String evaluatorOf(Object invoke) throws ReflectiveOperationException {
        Class<?> evaluator = (Class<?>) AscribeReflection.get(invoke, "targetObject", "dataType", "cls");
        StringBuilder name = new StringBuilder();
        for (char next : evaluator.getSimpleName().replace("Evaluator", "").toCharArray()) {
            name.append(Character.isUpperCase(next) && name.length() > 0 ? "_" : "").append(Character.toLowerCase(next));
        }
        return name.toString();
    }

    private AscribeJson named(Object expression) throws ReflectiveOperationException {
        return new AscribeJson().put("function", safe(functionOf(expression), redaction))
                .put("column", safe(AscribeSparkOrigins.of(expression).column, redaction));
    }

    /** Those whose line is known. */
    List<AscribeJson> lines() throws ReflectiveOperationException {
        List<AscribeJson> lines = new ArrayList<>();
        for (Object expression : expressions) {
            String line = AscribeSparkOrigins.of(expression).line;
            if (line != null) {
                lines.add(named(expression).put("line", line));
            }
        }
        return lines;
    }

    private static boolean isPlumbing(Object expression) {
        for (String type : PLUMBING) {
            if (is(expression, type)) {
                return true;
            }
        }
        return false;
    }

    /** The functions that only one column uses. An aggregate that is not fused has code that names no column. */
    List<AscribeJson> ofOneColumn() throws ReflectiveOperationException {
        Map<String, Object> users = new LinkedHashMap<>();
        for (Object expression : expressions) {
            String function = functionOf(expression);
            Object other = users.getOrDefault(function, expression);
            boolean isSame = other != null
                    && Objects.equals(AscribeSparkOrigins.of(other).column, AscribeSparkOrigins.of(expression).column);
            users.put(function, isSame ? other : null);
        }
        List<AscribeJson> found = new ArrayList<>();
        for (Object expression : users.values()) {
            if (expression != null && !isPlumbing(expression) && AscribeSparkOrigins.of(expression).column != null) {
                found.add(named(expression));
            }
        }
        return found;
    }

    /** The class in which Spark evaluates a window function. */
    private static String frameOf(Object window) throws ReflectiveOperationException {
        if (is(call(window, "windowFunction"), "FrameLessOffsetWindowFunction")) {
            return "FrameLessOffsetWindowFunctionFrame";
        }
        Object frame = AscribeReflection.get(window, "windowSpec", "frameSpecification");
        boolean fromStart = is(call(frame, "lower"), "UnboundedPreceding$");
        boolean toEnd = is(call(frame, "upper"), "UnboundedFollowing$");
        String kind = fromStart && toEnd ? "Unbounded" : fromStart ? "UnboundedPreceding" : toEnd ? "UnboundedFollowing" : "Sliding";
        return kind + "WindowFunctionFrame";
    }

    /** Those that run outside generated code, each with the Python function or the class whose frames show it. */
    List<AscribeJson> parts() throws ReflectiveOperationException {
        List<AscribeJson> parts = new ArrayList<>();
        for (Object expression : expressions) {
            if (is(expression, "PythonFuncExpression")) {
                parts.add(named(expression).put("frame", safe(functionOf(expression), redaction)));
            } else if (is(expression, "WindowExpression")) {
                parts.add(named(expression).put("frame", frameOf(expression)));
            }
        }
        return parts;
    }

    /** The line of the logical operator that a physical one was planned for, or null. */
    static String lineOf(Object plan) throws ReflectiveOperationException {
        Object logical = orNull(call(plan, "logicalLink"));
        while (is(logical, "LogicalQueryStage")) {
            logical = call(logical, "logicalPlan");
        }
        // A scan is planned together with the projection and the filter above it.
        while (is(plan, "LeafExecNode") && (is(logical, "Project") || is(logical, "Filter"))) {
            logical = call(logical, "child");
        }
        return logical == null ? null : AscribeSparkOrigins.of(logical).line;
    }
}
