package java.lang;

import static java.lang.AscribeReflection.call;

import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Follows the generation of one class for several operators, and marks each one's code. A mark holds the operator's
 * number in this class and no id, so that Spark's cache of compiled classes still serves equal plans.
 */
final class AscribeSparkFusion {
    private static final ThreadLocal<AscribeSparkFusion> CURRENT = new ThreadLocal<>();

    /** By their numbers. The first is the WholeStageCodegenExec. */
    final List<WeakReference<Object>> operators = new ArrayList<>();
    String file;

    private final AscribeSparkFusion outer = CURRENT.get();
    /** Spark drops an initialiser that equals an earlier one, so equal ones get equal marks. */
    private final Map<String, String> initialisers = new HashMap<>();
    private Object context;
    /** The operator that is writing code. */
    private int writer;

    private AscribeSparkFusion() {}

    private int number(Object operator) {
        for (int number = 0; number < operators.size(); number++) {
            if (operators.get(number).get() == operator) {
                return number;
            }
        }
        operators.add(new WeakReference<>(operator));
        return operators.size() - 1;
    }

    /** Returns the writer before. */
    private Integer handTo(Object operator) {
        int before = writer;
        writer = number(operator);
        return before;
    }

    private String mark(String code) {
        return AscribeSparkMarks.wrap(Integer.toString(writer), code);
    }

    static Object begin(Object stage) {
        AscribeSparkFusion fusion = new AscribeSparkFusion();
        fusion.number(stage);
        CURRENT.set(fusion);
        return fusion;
    }

    /** The result is the context and the source, or null after a failure. */
    static void end(Object entered, Object result) throws ReflectiveOperationException {
        AscribeSparkFusion fusion = (AscribeSparkFusion) entered;
        CURRENT.set(fusion.outer);
        fusion.context = null;
        fusion.initialisers.clear();
        if (result != null) {
            fusion.file = AscribeSparkCompilers.fileName(AscribeSparkMarks.body(call(result, "_2")));
            AscribeSparkPlan.generated(fusion.operators.get(0).get(), fusion);
        }
    }

    static Object produce(Object operator, Object context) {
        AscribeSparkFusion fusion = CURRENT.get();
        if (fusion == null) {
            return null;
        }
        fusion.context = context;
        return fusion.handTo(operator);
    }

    /** An operator's columns are computed where its consumer first needs them, and are its own cost even there. */
    static Object consume(Object operator, Object columns) throws ReflectiveOperationException {
        AscribeSparkFusion fusion = CURRENT.get();
        if (fusion == null) {
            return null;
        }
        if (columns != null) {
            for (Object column : AscribeReflection.list(columns)) {
                AscribeSparkMarks.markPending(Integer.toString(fusion.number(operator)), column);
            }
        }
        return fusion.handTo(call(operator, "parent"));
    }

    static String leave(Object writerBefore, String code) {
        if (writerBefore == null) {
            return code;
        }
        AscribeSparkFusion fusion = CURRENT.get();
        String marked = fusion.mark(code);
        fusion.writer = (Integer) writerBefore;
        return marked;
    }

    static String function(Object context, String code) {
        AscribeSparkFusion fusion = CURRENT.get();
        return fusion != null && fusion.context == context ? fusion.mark(code) : code;
    }

    /** Initialisers fetch broadcasts, and make sorters and hash maps. */
    static void markInitialiser(Object context) throws ReflectiveOperationException {
        AscribeSparkFusion fusion = CURRENT.get();
        if (fusion == null || fusion.context != context) {
            return;
        }
        Object all = call(context, "mutableStateInitCode");
        String last = (String) AscribeReflection.orNull(call(all, "lastOption"));
        if (last != null && !AscribeSparkMarks.isMarked(last)) {
            fusion.initialisers.putIfAbsent(last, fusion.mark(last));
            call(all, "update", (Integer) call(all, "length") - 1, fusion.initialisers.get(last));
        }
    }
}
