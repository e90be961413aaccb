package java.lang;

import static java.lang.AscribeReflection.call;
import static java.lang.AscribeReflection.get;
import static java.lang.AscribeReflection.is;
import static java.lang.AscribeReflection.list;
import static java.lang.AscribeReflection.read;

import java.util.ArrayList;
import java.util.List;

/** What Flink's hooked methods call. None of them runs for each record, and nothing that goes wrong reaches Flink. */
public final class AscribeFlink {
    private static final int TASK = 0;
    private static final int WAIT_BEGINS = 1;
    private static final int WAIT_ENDS = 2;
    private static final int AT_ENTRY = 1;
    private static final String GAUGE = "org/apache/flink/runtime/metrics/TimerGauge";

    /** The gauges that time back pressure, with the names of their tasks' threads. */
    private static final AscribeWeakMap<String> GAUGES = new AscribeWeakMap<>();
    private static volatile boolean hasFailed;

    private AscribeFlink() {}

    private static native void declare(int hook, String owner, String method, int arity, int places);

    private static native boolean isApplied(int hook);

    private static native void send(String fact);

    private static void send(AscribeJson fact) {
        send(new AscribeJson().put("flink", fact).toString());
    }

    /** The agent calls this before it rewrites a class. */
    static void start() {
        hasFailed = false;
        declare(TASK, "org/apache/flink/streaming/runtime/tasks/StreamTask", "createStreamTaskStateInitializer", -1, AT_ENTRY);
        declare(WAIT_BEGINS, GAUGE, "markStart", 0, AT_ENTRY);
        declare(WAIT_ENDS, GAUGE, "markEnd", 0, AT_ENTRY);
        describeRunningTasks();
    }

    /** The agent calls this again once the hooks are in, since a task may have started meanwhile. */
    static void describeRunningTasks() {
        ThreadGroup root = Thread.currentThread().getThreadGroup();
        while (root.getParent() != null) {
            root = root.getParent();
        }
        Thread[] threads = new Thread[2 * root.activeCount()];
        for (int index = root.enumerate(threads) - 1; index >= 0; index--) {
            try {
                describeRunning(threads[index]);
            } catch (Throwable error) {
                report(error);
            }
        }
    }

    /** After an attach, the tasks have long been started. */
    private static void describeRunning(Thread thread) throws ReflectiveOperationException {
        if (thread.getClass() != Thread.class || !thread.getName().contains(")#")) {
            return;
        }
        Object work;
        try {
            work = read(thread, "target");
        } catch (NoSuchFieldException fromJava19) {
            work = read(read(thread, "holder"), "task");
        }
        Object task = is(work, "TaskActions") ? read(work, "invokable") : null;
        if (is(task, "StreamTask") && read(task, "operatorChain") != null) {
            describe(task, thread.getName());
        }
    }

    private static AscribeJson describeOperator(Object operator, Object loader) throws ReflectiveOperationException {
        Object config = read(operator, "config");
        List<Object> outputs = new ArrayList<>();
        for (Object edge : list(call(config, "getChainedOutputs", loader))) {
            outputs.add(call(edge, "getTargetId"));
        }
        Object function = is(operator, "AbstractUdfStreamOperator") ? call(operator, "getUserFunction") : null;
        return new AscribeJson().put("id", call(config, "getVertexID")).put("name", call(config, "getOperatorName"))
                .put("class", operator.getClass().getName()).put("outputs", outputs)
                .put("function", function == null ? null : function.getClass().getName());
    }

    private static void describe(Object task, String thread) throws ReflectiveOperationException {
        Object environment = call(task, "getEnvironment");
        List<AscribeJson> operators = new ArrayList<>();
        for (Object wrapper : list(call(read(task, "operatorChain"), "getAllOperators"))) {
            operators.add(describeOperator(call(wrapper, "getStreamOperator"), call(task, "getUserCodeClassLoader")));
        }
        send(AscribeJson.fact("task").put("thread", thread).put("job", get(environment, "getJobInfo", "getJobName"))
                .put("task", get(environment, "getTaskInfo", "getTaskName")).put("operators", operators));
        GAUGES.putIfAbsent(get(environment, "getMetricGroup", "getIOMetricGroup", "getSoftBackPressuredTimePerSecond"), thread);
    }

    private static void report(Throwable error) {
        try {
            if (!hasFailed) {
                hasFailed = true;
                send(AscribeJson.fact("failed").put("error", error.toString()));
            }
        } catch (Throwable again) {
            // With no stack or heap left, there is no way to say so.
        }
    }

    public static Object enter(int hook, Object self, Object[] arguments) {
        try {
            String thread = hook == TASK ? null : GAUGES.get(self);
            if (thread != null) {
                send(AscribeJson.fact("pressure").put("thread", thread).put("is_on", hook == WAIT_BEGINS));
            } else if (hook == TASK) {
                describe(self, Thread.currentThread().getName());
                if (!isApplied(WAIT_BEGINS) || !isApplied(WAIT_ENDS)) {
                    throw new NoSuchMethodException("TimerGauge.markStart");
                }
            }
        } catch (Throwable error) {
            report(error);
        }
        return null;
    }
}
