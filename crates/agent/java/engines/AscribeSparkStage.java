package java.lang;

import static java.lang.AscribeReflection.call;
import static java.lang.AscribeReflection.get;
import static java.lang.AscribeReflection.number;
import static java.lang.AscribeReflection.orNull;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** Spark's own figures for a running stage. Only the scheduler's thread uses it. */
final class AscribeSparkStage {
    final Object info;
    /** Null until it has tasks. */
    AscribeJson query;

    private final List<Long> runTimes = new ArrayList<>();
    /** What each task has read. */
    private final List<Long> rows = new ArrayList<>();
    private final List<Long> bytes = new ArrayList<>();
    private long longest;
    private int longestIndex;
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
        Object input = get(event, "taskMetrics", "inputMetrics");
        Object shuffled = get(event, "taskMetrics", "shuffleReadMetrics");
        rows.add(number(input, "recordsRead") + number(shuffled, "recordsRead"));
        bytes.add(number(input, "bytesRead") + number(shuffled, "totalBytesRead"));
        if (runTime >= longest) {
            longestIndex = rows.size() - 1;
            longest = runTime;
            straggler = "task " + call(task, "id") + " in stage " + call(event, "stageId") + "."
                    + call(event, "stageAttemptId") + " (TID " + call(task, "taskId") + ")";
        }
    }

    private static long median(List<Long> values) {
        List<Long> sorted = new ArrayList<>(values);
        Collections.sort(sorted);
        return sorted.isEmpty() ? 0 : sorted.get((sorted.size() - 1) / 2);
    }

    /** It sorts the run times. */
    private AscribeJson balance() {
        Collections.sort(runTimes);
        return rows.size() < 2 ? null : new AscribeJson().put("second_task", runTimes.get(runTimes.size() - 2))
                .put("median_rows", median(rows)).put("longest_rows", rows.get(longestIndex))
                .put("median_bytes", median(bytes)).put("longest_bytes", bytes.get(longestIndex));
    }

    void end(Object ended) throws ReflectiveOperationException {
        Object metrics = call(ended, "taskMetrics");
        Object started = orNull(call(ended, "submissionTime"));
        Object completed = orNull(call(ended, "completionTime"));
        if (query == null || metrics == null || started == null || completed == null) {
            return;
        }
        AscribeSpark.send(AscribeJson.fact("stage").put("query", query).put("stage", call(ended, "stageId"))
                .put("started", started).put("ended", completed).put("tasks", runTimes.size())
                .put("median_task", median(runTimes)).put("balance", balance())
                .put("longest_task", longest).put("straggler", straggler)
                .put("spilled", call(metrics, "diskBytesSpilled"))
                .put("shuffle_read", get(metrics, "shuffleReadMetrics", "totalBytesRead"))
                .put("shuffle_written", get(metrics, "shuffleWriteMetrics", "bytesWritten"))
                .put("fetch_wait", get(metrics, "shuffleReadMetrics", "fetchWaitTime"))
                .put("gc", call(metrics, "jvmGCTime")));
    }
}
