package java.lang;

import java.lang.AscribeSparkHook.Need;
import java.util.Set;
import java.util.StringJoiner;
import java.util.concurrent.ConcurrentHashMap;

/** What Spark's hooked methods call. Nothing that goes wrong in a hook reaches Spark. */
public final class AscribeSpark {
    private static final AscribeSparkHook[] HOOKS = AscribeSparkHook.values();
    private static final Set<AscribeSparkHook> FAILED = ConcurrentHashMap.newKeySet();

    private static volatile boolean isChecked;
    private static volatile boolean lacksEssential;

    private AscribeSpark() {}

    private static native void declare(int hook, String owner, String method, int arity, int places);

    private static native boolean isApplied(int hook);

    /** The agent adds the thread and the time. */
    private static native void send(String fact);

    /** The agent calls this before it rewrites a class. */
    static void start() {
        isChecked = false;
        AscribeSparkCompilers.forgetSent();
        for (AscribeSparkHook hook : HOOKS) {
            declare(hook.ordinal(), hook.owner.replace('.', '/'), hook.method, hook.arity, hook.places);
        }
    }

    static void send(AscribeJson fact) {
        send(new AscribeJson().put("spark", fact).toString());
    }

    /** Whether operators can be trusted. The first call names the hooks that this version of Spark did not take. */
    static boolean findsOperators(Object sparkObject) {
        if (!isChecked) {
            isChecked = true;
            check(sparkObject);
        }
        return !lacksEssential;
    }

    private static void check(Object sparkObject) {
        StringJoiner missing = new StringJoiner(", ");
        for (AscribeSparkHook hook : HOOKS) {
            // A class is hooked as it loads.
            boolean exists = AscribeReflection.find(sparkObject, hook.owner) != null;
            if (!isApplied(hook.ordinal()) && (exists || hook.need != Need.IF_PRESENT)) {
                missing.add(hook.toString());
                lacksEssential |= hook.need == Need.ESSENTIAL;
            }
        }
        if (missing.length() > 0) {
            send(AscribeJson.fact("unhooked").put("version", version(sparkObject))
                    .put("hooks", missing.toString()).put("essential", lacksEssential));
        }
    }

    private static String version(Object sparkObject) {
        try {
            Object spark = AscribeReflection.module(sparkObject, "org.apache.spark.package");
            return (String) AscribeReflection.call(spark, "SPARK_VERSION");
        } catch (ReflectiveOperationException | RuntimeException | LinkageError unknown) {
            return "of an unknown version";
        }
    }

    static void report(AscribeSparkHook hook, Throwable error) {
        try {
            lacksEssential |= hook.need == Need.ESSENTIAL;
            if (FAILED.add(hook)) {
                // Other messages may quote a query.
                String detail = error instanceof NoSuchMethodException ? " " + error.getMessage() : "";
                send(AscribeJson.fact("failed").put("hook", hook.toString())
                        .put("error", error.getClass().getName() + detail)
                        .put("essential", hook.need == Need.ESSENTIAL));
            }
        } catch (Throwable again) {
            // With no stack or heap left, there is no way to say so.
        }
    }

    public static Object enter(int hook, Object self, Object[] arguments) {
        try {
            return enter(HOOKS[hook], self, arguments);
        } catch (Throwable error) {
            report(HOOKS[hook], error);
            return null;
        }
    }

    public static Object exit(Object result, int hook, Object self, Object[] arguments, Object entered) {
        try {
            return exit(result, HOOKS[hook], self, arguments, entered);
        } catch (Throwable error) {
            report(HOOKS[hook], error);
            return result;
        }
    }

    public static void fail(Throwable thrown, int hook, Object self, Object[] arguments, Object entered) {
        exit(null, hook, self, arguments, entered);
    }

    private static Object enter(AscribeSparkHook hook, Object self, Object[] arguments)
            throws ReflectiveOperationException {
        switch (hook) {
            case GENERATE: return AscribeSparkFusion.begin(self);
            case PRODUCE: return AscribeSparkFusion.produce(self, arguments[0]);
            case CONSUME: return AscribeSparkFusion.consume(self, arguments[1]);
            case FUNCTION: arguments[1] = AscribeSparkFusion.function(self, (String) arguments[1]); break;
            case CODE_LENGTH: arguments[0] = AscribeSparkMarks.strip((String) arguments[0]); break;
            case FORMAT: arguments[0] = AscribeSparkMarks.unmarked(arguments[0]); break;
            case COMPILE: AscribeSparkTasks.uses(arguments[0]); break;
            case JANINO: AscribeSparkCompilers.janino(self, arguments); break;
            case JAVAC: AscribeSparkCompilers.javac(arguments); break;
            case BROADCAST: AscribeSparkQueries.beginBroadcast(arguments[0]); break;
            case PYTHON_CALL: AscribeSparkOrigins.notePythonCall(self); break;
            case EVENT: AscribeSparkQueries.observe(arguments[0]); break;
            case SUBMIT: AscribeSparkQueries.submit(arguments[0]); break;
            case TASK: AscribeSparkTasks.begin(self); break;
            case PARTITION: AscribeSparkTasks.enter(self); break;
            case TASK_CONTEXT: AscribeSparkTasks.help(arguments[0]); break;
            // The others take an operator's rows, and start its job without calling its execute.
            default: AscribeSparkPlan.adoptInputs(self);
        }
        return null;
    }

    private static Object exit(Object result, AscribeSparkHook hook, Object self, Object[] arguments, Object entered)
            throws ReflectiveOperationException {
        switch (hook) {
            case PRODUCE: case CONSUME: return AscribeSparkFusion.leave(entered, (String) result);
            case BLOCK_LENGTH: return AscribeSparkMarks.strip(self.toString()).length();
            case JAVAC_OPTIONS: return AscribeSparkCompilers.withLines(result);
            case GENERATE: AscribeSparkFusion.end(entered, result); break;
            case EXPRESSION: AscribeSparkMarks.markExpression(self, result); break;
            case ALIAS: AscribeSparkMarks.markColumn(self, result); break;
            case PROJECTION: AscribeSparkOrigins.unaliased(arguments[0], result); break;
            case ANALYZED: AscribeSparkOrigins.analyzed(self); break;
            case STATE: AscribeSparkFusion.markInitialiser(self); break;
            case CLASS_SIZE: AscribeSparkMarks.discount(self, (String) arguments[1], arguments[2]); break;
            case JAVAC_OUTPUT: AscribeSparkCompilers.rename((byte[]) result); break;
            case PLAN: AscribeSparkQueries.notePlan(arguments[0]); break;
            case TASK: case BROADCAST: AscribeSparkTasks.end(); break;
            case PARTITION: AscribeSparkTasks.leave(); break;
            case PYTHON: AscribeSparkTasks.addWorker(result); break;
            default: AscribeSparkPlan.executed(self, result);
        }
        return result;
    }
}
