package java.lang;

import static java.lang.AscribeReflection.call;
import static java.lang.AscribeReflection.is;
import static java.lang.AscribeReflection.list;

import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;

/** Lists the operators of one stage, or of a whole query, in preorder. */
final class AscribeSparkTree {
    /** Spark fuses these whenever it can. */
    private static final List<String> FUSIBLE =
            Arrays.asList("ProjectExec", "FilterExec", "HashAggregateExec", "ExpandExec");
    private static final List<String> ROW_METRICS =
            Arrays.asList("numOutputRows", "shuffleRecordsWritten", "pythonNumRowsReceived");
    /** In place of the number of a fused class. */
    private static final Object FELL_BACK = new Object();
    private static final int MOST_FIELDS = 25;
    private static final int LONGEST_DETAIL = 400;

    final List<AscribeJson> nodes = new ArrayList<>();

    private final Map<Object, Integer> indexes = new IdentityHashMap<>();
    private final List<AscribeSparkFusion> fusions = new ArrayList<>();
    private final AscribeSparkQueries.Query query;
    private final boolean isWholeQuery;

    /** The root is {@code sink}, or without one it stands for handing the result over. */
    AscribeSparkTree(AscribeSparkQueries.Query query, Object sink, boolean isWholeQuery)
            throws ReflectiveOperationException {
        this.query = query;
        this.isWholeQuery = isWholeQuery;
        nodes.add(sink != null ? named(sink)
                : new AscribeJson().put("id", 0).put("name", "Result").put("class", "Result"));
    }

    private AscribeJson named(Object plan) throws ReflectiveOperationException {
        boolean hasParts = !isWholeQuery && (is(plan, "WindowExecBase") || is(plan, "PythonSQLMetrics"));
        boolean isAggregate = !isWholeQuery && (is(plan, "SortAggregateExec") || is(plan, "HashAggregateExec"));
        return new AscribeJson().put("id", query.idOf(plan))
                .put("columns", isAggregate ? new AscribeSparkColumns(plan, query.redaction).ofOneColumn() : null)
                .put("parts", hasParts ? new AscribeSparkColumns(plan, query.redaction).parts() : null)
                .put("name", query.redaction.apply(call(plan, "nodeName")))
                .put("class", AscribeReflection.simpleName(plan.getClass()));
    }

    /** Adds an input of the root, unless it is there. */
    void add(Object plan) throws ReflectiveOperationException {
        add(plan, 0, null, false);
    }

    private void add(Object plan, int parent, Object fused, boolean isBuilt) throws ReflectiveOperationException {
        List<Long> rdds = new ArrayList<>();
        for (; ; plan = AscribeSparkPlan.inputs(plan).get(0)) {
            AscribeSparkPlan known = AscribeSparkPlan.of(plan);
            if (known.rdd != null) {
                rdds.add(known.rdd);
            }
            if (!AscribeSparkPlan.isWrapper(plan)) {
                break;
            }
            boolean fuses = is(plan, "WholeStageCodegenExec") && !AscribeSparkPlan.fellBack(plan);
            fused = fuses ? call(plan, "codegenStageId") : is(plan, "WholeStageCodegenExec") ? FELL_BACK : null;
            if (fuses && known.fusion != null && !fusions.contains(known.fusion)) {
                fusions.add(known.fusion);
            }
        }
        int index = nodes.size();
        if (indexes.putIfAbsent(plan, index) != null) {
            return;
        }
        AscribeJson node = named(plan).put("parent", parent).put("fused", fused == FELL_BACK ? null : fused);
        nodes.add(isWholeQuery ? describe(plan, node, fused) : node.put("rdds", rdds).put("built", isBuilt));
        if (!isWholeQuery && is(plan, "Exchange")) {
            return;
        }
        Object built = null;
        if (is(plan, "HashJoin")) {
            built = call(plan, is(call(plan, "buildSide"), "BuildLeft$") ? "left" : "right");
        }
        for (Object input : AscribeSparkPlan.inputs(plan)) {
            add(input, index, fused, input == built);
        }
        if (isWholeQuery) {
            for (Object subquery : list(call(plan, "subqueries"))) {
                add(subquery, index, null, false);
            }
        }
    }

    /** It reads lazy values, which is safe where Spark has just done so, and once the query has ended. */
    private AscribeJson describe(Object plan, AscribeJson node, Object fused)
            throws ReflectiveOperationException {
        Object metrics = call(plan, "metrics");
        for (String name : ROW_METRICS) {
            Object metric = AscribeReflection.orNull(call(metrics, "get", name));
            // A limit counts the rows of its shuffle, which it need not use.
            if (metric != null && !is(plan, "LimitExec") && !is(plan, "TakeOrderedAndProjectExec")) {
                node.put("rows", call(metric, "value"));
                break;
            }
        }
        if (is(plan, "LimitExec") || is(plan, "TakeOrderedAndProjectExec")) {
            node.put("limit", is(plan, "LocalLimitExec") ? null : call(plan, "limit"));
        }
        node.put("line", AscribeSparkColumns.lineOf(plan));
        if (!is(plan, "LeafExecNode")) {
            node.put("expressions", new AscribeSparkColumns(plan, query.redaction).lines());
        }
        String detail = query.redaction.apply(call(plan, "simpleString", MOST_FIELDS));
        boolean isFusible = FUSIBLE.contains(AscribeReflection.simpleName(plan.getClass()));
        return node.put("detail", detail.length() > LONGEST_DETAIL ? detail.substring(0, LONGEST_DETAIL) + "…" : detail)
                .put("fell_back", fused == FELL_BACK || fused == null && isFusible);
    }

    /** For each fused class, the node of each number in its marks. */
    List<AscribeJson> fusions() throws ReflectiveOperationException {
        List<AscribeJson> described = new ArrayList<>();
        for (AscribeSparkFusion fusion : fusions) {
            List<Integer> members = new ArrayList<>();
            for (WeakReference<Object> operator : fusion.operators) {
                members.add(indexes.getOrDefault(AscribeSparkPlan.unwrapped(operator.get()), -1));
            }
            described.add(new AscribeJson().put("file", fusion.file).put("nodes", members));
        }
        return described;
    }
}
