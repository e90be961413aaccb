package java.lang;

import static java.lang.AscribeSparkScala.call;
import static java.lang.AscribeSparkScala.get;
import static java.lang.AscribeSparkScala.number;
import static java.lang.AscribeSparkScala.orNull;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** Spark's own figures for a running stage. Only the scheduler's thread uses it. */
final class AscribeSparkStage {
    final Object info;
    /** Null until it has tasks. */
    AscribeSparkJson query;

    private final List<Long> runTimes = new ArrayList<>();
    private long longest;
    private String straggler = "";

    AscribeSparkStage(Object info) {
        this.info = info;
    }

    void addTask(Object event) throws ReflectiveOperationException {
        Object task = call(event, "taskInfo");
        if (!(Boolean) call(task, "successful") || call(event, "taskMetrics") == null) {
            return;
        }
        long runTime = number(event, "taskMetrics", "executorRunTime");
        runTimes.add(runTime);
        if (runTime >= longest) {
            longest = runTime;
            straggler = "task " + call(task, "id") + " in stage " + call(event, "stageId") + "."
                    + call(event, "stageAttemptId") + " (TID " + call(task, "taskId") + ")";
        }
    }

    void end(Object ended) throws ReflectiveOperationException {
        Object metrics = call(ended, "taskMetrics");
        Object started = orNull(call(ended, "submissionTime"));
        Object completed = orNull(call(ended, "completionTime"));
        if (query == null || metrics == null || started == null || completed == null) {
            return;
        }
        Collections.sort(runTimes);
        AscribeSpark.send(AscribeSparkJson.fact("stage").put("query", query).put("stage", call(ended, "stageId"))
                .put("started", started).put("ended", completed).put("tasks", runTimes.size())
                .put("median_task", runTimes.isEmpty() ? 0 : runTimes.get((runTimes.size() - 1) / 2))
                .put("longest_task", longest).put("straggler", straggler)
                .put("spilled", call(metrics, "diskBytesSpilled"))
                .put("shuffle_read", get(metrics, "shuffleReadMetrics", "totalBytesRead"))
                .put("shuffle_written", get(metrics, "shuffleWriteMetrics", "bytesWritten"))
                .put("fetch_wait", get(metrics, "shuffleReadMetrics", "fetchWaitTime"))
                .put("gc", call(metrics, "jvmGCTime")));
    }
}
