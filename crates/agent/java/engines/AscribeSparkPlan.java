package java.lang;

import static java.lang.AscribeReflection.call;
import static java.lang.AscribeReflection.get;
import static java.lang.AscribeReflection.is;

import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * What is known of a node of a physical plan, and the ways between nodes.
 *
 * <p>The scheduler's thread comes here while another may hold a node's monitor and wait for a job. So nothing here
 * reads a lazy value, such as a node's children, which could take that monitor.
 */
final class AscribeSparkPlan {
    /** They do no work of their own, and stand for the operator inside. */
    private static final List<String> WRAPPERS = Arrays.asList("WholeStageCodegenExec", "InputAdapter",
            "AdaptiveSparkPlanExec", "QueryStageExec", "AQEShuffleReadExec");
    private static final int FIRST_SWEEP = 1024;

    private static final AscribeWeakMap<AscribeSparkPlan> KNOWN = new AscribeWeakMap<>();
    /** The innermost node that returned each RDD. */
    private static final Map<Long, WeakReference<Object>> OWNERS = new HashMap<>();
    private static int sweepAt = FIRST_SWEEP;

    /** Of its last execution. */
    volatile Long rdd;
    /** Of a WholeStageCodegenExec. */
    volatile AscribeSparkFusion fusion;
    private volatile WeakReference<Object> consumer = new WeakReference<>(null);

    private AscribeSparkPlan() {}

    static AscribeSparkPlan of(Object plan) {
        return KNOWN.putIfAbsent(plan, new AscribeSparkPlan());
    }

    static synchronized Object owner(long rdd) {
        return OWNERS.containsKey(rdd) ? OWNERS.get(rdd).get() : null;
    }

    private static synchronized void own(long rdd, Object plan) {
        if (OWNERS.size() >= sweepAt) {
            OWNERS.values().removeIf(owner -> owner.get() == null);
            sweepAt = FIRST_SWEEP + 2 * OWNERS.size();
        }
        OWNERS.putIfAbsent(rdd, new WeakReference<>(plan));
    }

    static void generated(Object stage, AscribeSparkFusion fusion) {
        of(stage).fusion = fusion;
    }

    static void executed(Object plan, Object rdd) throws ReflectiveOperationException {
        long id = AscribeReflection.number(rdd, "id");
        own(id, plan);
        of(plan).rdd = id;
        adoptInputs(plan);
    }

    static void adoptInputs(Object plan) throws ReflectiveOperationException {
        for (Object input : inputs(plan)) {
            of(input).consumer = new WeakReference<>(plan);
        }
    }

    /** The operator that takes a node's rows, or null. */
    static Object consumer(Object plan) {
        do {
            plan = of(plan).consumer.get();
        } while (isWrapper(plan));
        return plan;
    }

    /** A WholeStageCodegenExec whose code was too large or did not compile hands on its child's RDD. */
    static boolean fellBack(Object stage) {
        Long rdd = of(stage).rdd;
        return rdd != null && owner(rdd) != stage;
    }

    static boolean isWrapper(Object plan) {
        for (String wrapper : WRAPPERS) {
            if (is(plan, wrapper)) {
                return true;
            }
        }
        return false;
    }

    static Object unwrapped(Object plan) throws ReflectiveOperationException {
        while (isWrapper(plan)) {
            plan = inputs(plan).get(0);
        }
        return plan;
    }

    static List<Object> inputs(Object plan) throws ReflectiveOperationException {
        if (is(plan, "AdaptiveSparkPlanExec")) {
            return Collections.singletonList(call(plan, "executedPlan"));
        } else if (is(plan, "QueryStageExec")) {
            return Collections.singletonList(call(plan, "plan"));
        } else if (is(plan, "InMemoryTableScanExec")) {
            return Collections.singletonList(get(plan, "relation", "cachedPlan"));
        } else if (is(plan, "LeafExecNode")) {
            return Collections.emptyList();
        }
        List<Object> inputs = new ArrayList<>();
        for (Object field : AscribeReflection.list(call(plan, "productIterator"))) {
            if (is(field, "SparkPlan")) {
                inputs.add(field);
            } else if (is(field, "Seq") && is(AscribeReflection.orNull(call(field, "headOption")), "SparkPlan")) {
                inputs.addAll(AscribeReflection.list(field));
            }
        }
        return inputs;
    }
}
