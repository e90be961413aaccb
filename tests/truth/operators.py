"""Spark SQL queries whose cost lies where they put it. The arguments name groups of them.

Each query that counts has its case's name as its description. The last line of output is JSON: what each returned, and
the CPU time of its tasks by Spark's own account.
"""

import json
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession, functions

SETTINGS: dict[str, Any] = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.scheduler.mode": "FAIR",
    "spark.sql.shuffle.partitions": "2",
    "spark.shuffle.spill.numElementsForceSpillThreshold": "200000",
}
# Optimising Spark's planner would take a third of the run's CPU time.
DIRECTIVES = """[
    {match: ["*Generated*.*", "org/apache/spark/unsafe/*.*"], c2: {Exclude: false}},
    {match: "*.*", c2: {Exclude: true}}
]"""
# All numbers have seven digits, so each call of `library` costs the same.
FIRST = 1_000_000
# Longer queries make less of each task's fixed costs.
SCALE = 4 if "ASCRIBE_THOROUGH" in os.environ else 1


def library(value: str) -> str:
    return f"levenshtein(cast({value} AS string), repeat('ab', 64))"


def inlined(value: str, depth: int) -> str:
    return "xxhash64(" * depth + value + ")" * depth


def dear(value: int) -> int:
    return sum(range(value % 7, 6000)) % 2


def cheap(value: int) -> int:
    return sum(range(value % 7, 2000)) % 2


def fused(rows: int, condition: str = "id * 5", column: str = "id * 3", summand: str = "v", tasks: int = 1) -> str:
    """Range, Filter, Project and HashAggregate in one method. Using `v` twice keeps the Project."""
    numbers = f"range({FIRST}, {FIRST + rows}, 1, {tasks})"
    projected = f"SELECT id & 15 AS k, {column} AS v FROM {numbers} WHERE {condition} <> -1"
    return f"SELECT k, sum({summand}), max(v) FROM ({projected}) GROUP BY k"


def mix(rows: int, tasks: int = 1) -> str:
    """The three operators cost 1:2:4."""
    column = f"id + {library('id + 1')} + {library('id + 2')}"
    return fused(rows, library("id"), column, " + ".join(library(f"v + {step}") for step in range(1, 5)), tasks)


class Cases:
    def __init__(self, folder: str) -> None:
        builder = SparkSession.Builder().master("local[2]").config("spark.sql.warehouse.dir", folder)
        Path(folder, "directives").write_text(DIRECTIVES)
        options = f"-XX:+UnlockDiagnosticVMOptions -XX:CompilerDirectivesFile={folder}/directives -XX:+UseSerialGC"
        self.spark = builder.config(map=SETTINGS | {"spark.driver.extraJavaOptions": options}).getOrCreate()
        self.spark.sparkContext.setLogLevel("OFF")
        self.folder = folder
        self.results: dict[str, Any] = {}
        self.run("warm-up", mix(10_000))

    def run(self, name: str, sql: str) -> None:
        self.spark.sparkContext.setJobGroup(name, name)
        self.results[name] = sorted(self.spark.sql(sql).collect())

    @contextmanager
    def setting(self, key: str, value: str) -> Iterator[None]:
        self.spark.conf.set(f"spark.sql.{key}", value)
        yield
        self.spark.conf.unset(f"spark.sql.{key}")

    def single(self) -> None:
        rows = 250_000 * SCALE
        self.run("filter", fused(rows, condition=library("id")))
        self.run("project", fused(rows, column=f"id + {library('id')}"))
        self.run("aggregate", fused(rows, summand=library("v")))

    def mix(self) -> None:
        self.run("mix", mix(150_000))

    def inlined(self) -> None:
        """In turns, so that a machine whose speed drifts treats them alike."""
        rows, summand = 10_000_000, "v & 1023"
        queries = {}
        for depth in (16, 32):
            queries[f"filter-{depth}"] = fused(rows, condition=inlined("id", depth), summand=summand)
            queries[f"project-{depth}"] = fused(rows, column=inlined("id", depth), summand=summand)
            queries[f"aggregate-{depth}"] = fused(rows, summand=f"{inlined('v', depth)} & 1023")
        for sql in [*queries.values()] * 2:
            self.run("warm-up", sql)
        for name, sql in [*queries.items()] * 4:
            self.run(name, sql)

    def javac(self) -> None:
        with self.setting("codegen.compiler", "jdk"):
            self.run("javac", mix(40_000))

    def unfused(self) -> None:
        with self.setting("codegen.hugeMethodLimit", "10"):
            self.run("fallback", mix(30_000))

    def stages(self) -> None:
        """Stages that cost 3:1 on the same two threads, in turn and then at once."""

        def run(name: str, rows: int) -> None:
            self.spark.sparkContext.setLocalProperty("spark.scheduler.pool", name)
            self.run(name, fused(rows, condition=library("id"), tasks=4))

        run("large-in-turn", 150_000)
        run("small-in-turn", 50_000)
        other = threading.Thread(target=run, args=("large-at-once", 150_000))
        other.start()
        run("small-at-once", 50_000)
        other.join()

    def kinds(self) -> None:
        self.spark.sparkContext.setJobGroup("write", "write")
        for name, rows in {"large": 270_000, "small": 30_000}.items():
            table = self.spark.range(0, rows, 1, 1).selectExpr("id", "cast(hash(id) AS string) AS text")
            table.write.json(f"{self.folder}/{name}")
            self.spark.read.schema(table.schema).json(f"{self.folder}/{name}").createTempView(name)
        self.run("union", "SELECT max(text) FROM (SELECT * FROM small UNION ALL SELECT * FROM large)")
        pairs = "FROM range(600000) a JOIN range(300000) b ON hash(a.id) = hash(b.id * 2)"
        self.run("join", f"SELECT /*+ MERGE(a) */ count(*) {pairs}")
        self.run("broadcast", f"SELECT /*+ BROADCAST(b) */ count(*) {pairs}")
        window = "max(id * 3) OVER (PARTITION BY id % 100 ORDER BY id)"
        self.run("window", f"SELECT sum(w) FROM (SELECT {window} AS w, rank() OVER (ORDER BY id) FROM range(100000))")
        self.python()
        self.run("skew", f"SELECT sum(if(id < 400000, {library('id')}, 0)) FROM range(0, 2000000, 1, 5)")
        self.spark.sparkContext.setJobGroup("rdd", "rdd")
        self.results["rdd"] = self.spark.sparkContext.range(500_000, numSlices=1).map(abs).sum()

    def python(self) -> None:
        self.spark.udf.register("slow", lambda value: sum(range(value % 7, 1500)) % 2, "long")
        self.run("python", f"SELECT sum(slow(id)) FROM range(0, 20000, 1, 1) WHERE {library('id')} <> -1")

    def columns(self) -> None:
        """Two UDFs at 3:1 in one operator, and two columns at 4:1 in another."""
        self.run("limit", f"SELECT {library('id')} FROM range(1000000) LIMIT 20")
        self.spark.sparkContext.setJobGroup("columns", "columns")
        table = self.spark.range(FIRST, FIRST + 20_000, 1, 1)
        table = table.withColumn("slow", functions.udf(dear, "long")("id"))  # dear
        table = table.withColumn("fast", functions.udf(cheap, "long")("id"))  # cheap
        table.write.format("noop").mode("overwrite").save()  # save
        four = " + ".join(library(f"id + {step}") for step in range(1, 5))
        table = self.spark.range(FIRST, FIRST + 80_000, 1, 1).withColumn("wide", functions.expr(four))  # wide
        table = table.withColumn("narrow", functions.expr(library("id")))  # narrow
        table.write.format("noop").mode("overwrite").save()
        path = functions.expr("parse_url('http://a/' || id, 'PATH')").alias("path")
        self.spark.range(200_000).select(path).write.format("noop").mode("overwrite").save()  # path
        largest = functions.max(functions.sha2(functions.col("id").cast("string"), 512)).alias("top")
        self.spark.range(100_000).groupBy(functions.col("id") % 5).agg(largest).collect()  # top
        # Spark fuses no operator that has this function.
        parsed = functions.expr("from_json('{\"id\": ' || id || '}', 'id long')")
        table = self.spark.range(100_000).withColumn("json", parsed)  # json
        table.write.format("noop").mode("overwrite").save()

    def unended(self) -> None:
        self.spark.sparkContext.setJobGroup("unended", "unended")
        threading.Timer(3, self.print_results_and_exit).start()
        self.spark.range(0, 10**10, 1, 1).selectExpr(f"sum({library('id')})").collect()

    def print_results_and_exit(self) -> None:
        self.print_results()
        os._exit(0)

    def print_results(self) -> None:
        print(
            json.dumps({"results": self.results, "cpu": {name: self.task_cpu(name) for name in self.results}}),
            flush=True,
        )

    def explain(self) -> None:
        with self.setting("adaptive.enabled", "false"):
            self.results["explain"] = self.spark.sql(f"EXPLAIN CODEGEN {mix(1)}").collect()[0][0]
            nothing = "(SELECT id FROM range(9) WHERE hash(id) = 0) b"
            join = f"SELECT /*+ BROADCAST(b) */ a.id FROM range(99) a JOIN {nothing} ON a.id = b.id"
            self.results["empty join"] = self.spark.sql(f"EXPLAIN CODEGEN {join}").collect()[0][0]

    def redacted(self) -> None:
        """Spark's UI would show none of the secret."""
        secret = "987654321"
        with self.setting("redaction.string.regex", r"98765\d+"):
            self.spark.range(40_000).write.json(f"{self.folder}/{secret}")
            self.spark.read.schema("id long").json(f"{self.folder}/{secret}").createTempView("hidden")
            self.run(f"account {secret}", f"SELECT count(*) FROM hidden WHERE {library('id')} <> {secret}")

    def task_cpu(self, name: str) -> int:
        context: Any = self.spark.sparkContext
        scala, tracker = context._jsc.sc(), context.statusTracker()
        scala.listenerBus().waitUntilEmpty()
        ids = {stage for job in tracker.getJobIdsForGroup(name) for stage in tracker.getJobInfo(job).stageIds}
        stages = [scala.statusStore().lastStageAttempt(stage) for stage in ids]
        return sum(stage.executorCpuTime() + stage.executorDeserializeCpuTime() for stage in stages)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        cases = Cases(folder)
        for group in sys.argv[1:]:
            getattr(cases, group)()
        cases.print_results()
        cases.spark.stop()


if __name__ == "__main__":
    main()
