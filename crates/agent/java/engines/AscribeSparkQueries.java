package java.lang;

import static java.lang.AscribeReflection.call;
import static java.lang.AscribeReflection.get;
import static java.lang.AscribeReflection.list;
import static java.lang.AscribeReflection.number;
import static java.lang.AscribeReflection.orNull;

import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ConcurrentHashMap;

/** Follows the driver's queries, jobs and stages. Each task takes an outline of its stage to its executor. */
final class AscribeSparkQueries {
    static final String EXECUTION = "spark.sql.execution.id";
    static final String OUTLINE = "ascribe.stage";

    /** An SQL execution, or a job outside any. */
    static final class Query {
        /** Of its session, which the scheduler's thread does not know. */
        final AscribeSparkRedaction redaction;

        private final AscribeWeakMap<Integer> ids = new AscribeWeakMap<>();
        private final AscribeJson name;
        private final long started;
        private final boolean isJob;
        private int lastId;
        private Object plan;
        private String line;

        Query(AscribeJson name, long started, boolean isJob, AscribeSparkRedaction redaction) {
            this.redaction = redaction;
            this.isJob = isJob;
            this.name = name;
            this.started = started;
        }

        /** Spark's own ids repeat within a query. */
        synchronized int idOf(Object operator) {
            Integer id = ids.get(operator);
            return id != null ? id : ids.putIfAbsent(operator, ++lastId);
        }
    }

    private static final Map<Long, Query> EXECUTIONS = new ConcurrentHashMap<>();
    private static final Map<Long, Query> JOBS = new ConcurrentHashMap<>();
    private static final Map<Long, AscribeSparkStage> STAGES = new ConcurrentHashMap<>();
    /** Spark describes a plan just before it announces its execution. Asking for the plan could start the planner. */
    private static final ThreadLocal<WeakReference<Object>> LAST_PLAN = new ThreadLocal<>();

    private AscribeSparkQueries() {}

    static AscribeJson name(String kind, long id) {
        return new AscribeJson().put("kind", kind).put("id", id);
    }

    static void notePlan(Object plan) {
        LAST_PLAN.set(new WeakReference<>(plan));
    }

    private static String localProperty(Object sparkObject, String key) throws ReflectiveOperationException {
        Object context = orNull(call(AscribeReflection.module(sparkObject, "org.apache.spark.SparkContext"), "getActive"));
        return context == null ? null : (String) call(context, "getLocalProperty", key);
    }

    private static Query execution(String id) {
        return id == null ? null : EXECUTIONS.get(Long.parseLong(id));
    }

    static void observe(Object event) throws ReflectiveOperationException {
        switch (AscribeReflection.simpleName(event.getClass())) {
            case "SparkListenerSQLExecutionStart": beginExecution(event); break;
            case "SparkListenerSQLAdaptiveExecutionUpdate": describe(EXECUTIONS.get(number(event, "executionId")), event, null); break;
            case "SparkListenerSQLExecutionEnd": end(EXECUTIONS.remove(number(event, "executionId")), event); break;
            case "SparkListenerJobStart": beginJob(event); break;
            case "SparkListenerJobEnd":
                Query job = JOBS.remove(number(event, "jobId"));
                end(job != null && job.isJob ? job : null, event);
                break;
            case "SparkListenerStageSubmitted":
                STAGES.put(number(event, "stageInfo", "stageId"), new AscribeSparkStage(call(event, "stageInfo")));
                break;
            case "SparkListenerTaskEnd":
                AscribeSparkStage running = STAGES.get(number(event, "stageId"));
                if (running != null) {
                    running.addTask(event);
                }
                break;
            case "SparkListenerStageCompleted":
                AscribeSparkStage stage = STAGES.remove(number(event, "stageInfo", "stageId"));
                if (stage != null) {
                    stage.end(call(event, "stageInfo"));
                }
                break;
            default:
        }
    }

    /** From a long call site, whose first lines are Spark's method and its caller, as in a stack trace. */
    private static String shortSite(String details) {
        String[] lines = details.split("\n", 3);
        int open = lines[0].indexOf('(');
        if (lines.length < 2 || open < 0 || !lines[1].endsWith(")")) {
            return "";
        }
        String place = lines[1].substring(lines[1].indexOf('(') + 1, lines[1].length() - 1);
        return lines[0].substring(lines[0].lastIndexOf('.', open) + 1, open) + " at " + place
                + (place.contains(":") ? "" : ":0");
    }

    private static void beginExecution(Object event) throws ReflectiveOperationException {
        long id = number(event, "executionId");
        String site = localProperty(event, "callSite.short");
        // The event has the description as the UI shows it, redacted and cut, or else the call site.
        Object description = localProperty(event, "spark.job.description") == null ? null : call(event, "description");
        AscribeSparkRedaction redaction = AscribeSparkRedaction.current(event);
        AscribeJson name = name("query", id).put("description", redaction.apply(description))
                .put("site", redaction.apply(site != null ? site : shortSite(String.valueOf(call(event, "details")))));
        Query query = new Query(name, number(event, "time"), false, redaction);
        query.plan = LAST_PLAN.get() == null ? null : LAST_PLAN.get().get();
        LAST_PLAN.remove();
        query.line = AscribeSparkOrigins.currentLine();
        EXECUTIONS.put(id, query);
        describe(query, event, null);
    }

    private static void beginJob(Object event) throws ReflectiveOperationException {
        long id = number(event, "jobId");
        Properties properties = (Properties) call(event, "properties");
        Query query = execution(properties == null ? null : properties.getProperty(EXECUTION));
        if (query == null) {
            // The last stage is named after the action.
            Object last = null;
            for (Object stage : list(call(event, "stageInfos"))) {
                last = last == null || number(stage, "stageId") > number(last, "stageId") ? stage : last;
            }
            query = new Query(name("job", id).put("site", last == null ? null : call(last, "name")),
                    number(event, "time"), true, AscribeSparkRedaction.NONE);
        }
        JOBS.put(id, query);
    }

    private static void end(Query query, Object event) throws ReflectiveOperationException {
        if (query != null) {
            describe(query, event, call(event, "time"));
            query.plan = null;
        }
    }

    /** A query that is killed never ends, so its plan is also sent as it starts, and whenever that changes. */
    private static void describe(Query query, Object event, Object ended) throws ReflectiveOperationException {
        if (query == null) {
            return;
        }
        List<AscribeJson> operators = Collections.emptyList();
        try {
            if (query.plan != null && AscribeSpark.findsOperators(event)) {
                AscribeSparkTree tree = new AscribeSparkTree(query, null, true);
                tree.add(query.plan);
                operators = tree.nodes;
            }
        } catch (ReflectiveOperationException | RuntimeException error) {
            // Any operator may fail to describe itself, and other queries are none the worse for it.
            AscribeSpark.report(AscribeSparkHook.PLAN, error);
        }
        AscribeSpark.send(AscribeJson.fact("query").put("query", query.name).put("started", query.started)
                .put("ended", ended).put("line", query.line).put("operators", operators));
    }

    private static String outline(Query query, Long stage, AscribeSparkTree tree) throws ReflectiveOperationException {
        AscribeJson outline = new AscribeJson().put("query", query.name).put("stage", stage);
        return (tree == null ? outline : outline.put("nodes", tree.nodes).put("fusions", tree.fusions())).toString();
    }

    /** The operators that own a stage's RDDs, under the one that takes their rows. Null if there are none. */
    private static AscribeSparkTree operators(Query query, Object stageInfo) throws ReflectiveOperationException {
        List<Long> rdds = new ArrayList<>();
        for (Object rdd : list(call(stageInfo, "rddInfos"))) {
            rdds.add(number(rdd, "id"));
        }
        // An RDD is younger than its inputs.
        rdds.sort(Collections.reverseOrder());
        AscribeSparkTree tree = null;
        for (long rdd : rdds) {
            Object owner = AscribeSparkPlan.owner(rdd);
            if (owner != null) {
                tree = tree != null ? tree : new AscribeSparkTree(query, AscribeSparkPlan.consumer(owner), false);
                tree.add(owner);
            }
        }
        return tree;
    }

    /** The tasks get a copy of their job's properties, so the outline stays out of Spark's event log. */
    static void submit(Object taskSet) throws ReflectiveOperationException {
        long id = number(taskSet, "stageId");
        Query query = JOBS.get(number(taskSet, "priority"));
        AscribeSparkStage stage = STAGES.get(id);
        if (query == null || stage == null) {
            return;
        }
        stage.query = query.name;
        String outline = outline(query, id, AscribeSpark.findsOperators(taskSet) ? operators(query, stage.info) : null);
        Properties properties = null;
        for (Object task : (Object[]) call(taskSet, "tasks")) {
            if (properties == null) {
                properties = (Properties) ((Properties) get(task, "localProperties")).clone();
                properties.setProperty(OUTLINE, outline);
            }
            call(task, "localProperties_$eq", properties);
        }
    }

    /** The hash table of a broadcast is built on the driver, outside any task. */
    static void beginBroadcast(Object exchange) throws ReflectiveOperationException {
        AscribeSparkPlan.adoptInputs(exchange);
        Query query = execution(localProperty(exchange, EXECUTION));
        if (query != null && AscribeSpark.findsOperators(exchange)) {
            String outline = outline(query, null, new AscribeSparkTree(query, exchange, false));
            AscribeSpark.send(AscribeJson.fact("task").put("stage", outline));
        }
    }
}
