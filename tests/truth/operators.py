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

from pyspark.sql import SparkSession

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


def inlined(value: str) -> str:
    return "xxhash64(" * 16 + value + ")" * 16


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
        rows, summand = 40_000_000, "v & 1023"
        queries = {
            "plain": fused(rows, summand=summand),
            "inlined-filter": fused(rows, condition=inlined("id"), summand=summand),
            "inlined-project": fused(rows, column=inlined("id"), summand=summand),
            "inlined-aggregate": fused(rows, summand=f"{inlined('v')} & 1023"),
        }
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

    def explain(self) -> None:
        with self.setting("adaptive.enabled", "false"):
            self.results["explain"] = self.spark.sql(f"EXPLAIN CODEGEN {mix(1)}").collect()[0][0]
            nothing = "(SELECT id FROM range(9) WHERE hash(id) = 0) b"
            join = f"SELECT /*+ BROADCAST(b) */ a.id FROM range(99) a JOIN {nothing} ON a.id = b.id"
            self.results["empty join"] = self.spark.sql(f"EXPLAIN CODEGEN {join}").collect()[0][0]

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
        print(json.dumps({"results": cases.results, "cpu": {name: cases.task_cpu(name) for name in cases.results}}))
        cases.spark.stop()


if __name__ == "__main__":
    main()
