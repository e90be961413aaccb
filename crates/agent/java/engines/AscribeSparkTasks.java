package java.lang;

import static java.lang.AscribeReflection.call;

import java.util.Properties;

/** Says what each of an executor's threads works on. */
final class AscribeSparkTasks {
    /** Null outside a task, and else whether its stage has operators. */
    private static final ThreadLocal<Boolean> HAS_OPERATORS = new ThreadLocal<>();
    private static final String BEFORE_STAGE = " in stage ";

    private AscribeSparkTasks() {}

    private static boolean hasOperators() {
        return Boolean.TRUE.equals(HAS_OPERATORS.get());
    }

    /** What a task says by itself, when its driver is not hooked. It is named like "task 0.0 in stage 3.0 (TID 5)". */
    private static String plainOutline(String task, Properties properties) {
        int start = task.indexOf(BEFORE_STAGE) + BEFORE_STAGE.length();
        long stage = Long.parseLong(task.substring(start, task.indexOf('.', start)));
        String execution = properties.getProperty(AscribeSparkQueries.EXECUTION);
        AscribeJson query = execution == null ? AscribeSparkQueries.name("job of stage", stage)
                : AscribeSparkQueries.name("query", Long.parseLong(execution));
        return new AscribeJson().put("query", query).put("stage", stage).toString();
    }

    static void begin(Object runner) throws ReflectiveOperationException {
        Object task = call(runner, "taskDescription");
        Properties properties = (Properties) call(task, "properties");
        String name = (String) call(task, "name");
        String outline = properties.getProperty(AscribeSparkQueries.OUTLINE);
        boolean hasOperators = outline != null && outline.contains("\"nodes\":");
        if (!AscribeSpark.findsOperators(runner) && hasOperators || outline == null) {
            outline = plainOutline(name, properties);
        }
        HAS_OPERATORS.set(hasOperators);
        AscribeSpark.send(
                AscribeJson.fact("task").put("id", call(task, "taskId")).put("name", name).put("stage", outline));
    }

    static void end() {
        HAS_OPERATORS.remove();
        AscribeSpark.send(AscribeJson.fact("done"));
    }

    static void enter(Object rdd) throws ReflectiveOperationException {
        if (hasOperators()) {
            AscribeSpark.send(AscribeJson.fact("enter").put("rdd", call(rdd, "id")));
        }
    }

    static void leave() {
        if (hasOperators()) {
            AscribeSpark.send(AscribeJson.fact("leave"));
        }
    }

    static void uses(Object code) throws ReflectiveOperationException {
        if (hasOperators()) {
            String file = AscribeSparkCompilers.fileName(AscribeSparkMarks.body(code));
            AscribeSparkCompilers.sendAgain(code, file);
            AscribeSpark.send(AscribeJson.fact("uses").put("file", file));
        }
    }

    /** Spark 3 feeds a Python worker from a thread of its own, which then runs the operators below. */
    static void help(Object context) throws ReflectiveOperationException {
        if (HAS_OPERATORS.get() == null && context != null) {
            AscribeSpark.send(AscribeJson.fact("helper").put("task", call(context, "taskAttemptId")));
        }
    }

    /** Spark gives a worker with its pid, or with a handle that has it. */
    static void addWorker(Object pair) throws ReflectiveOperationException {
        Object process = AscribeReflection.orNull(call(pair, "_2"));
        if (process != null && HAS_OPERATORS.get() != null) {
            Object pid = process instanceof Number ? process : call(process, "pid");
            AscribeSpark.send(AscribeJson.fact("worker").put("pid", pid));
        }
    }
}
