"""Queries a folder on DuckDB and on a Spark cluster, and reduces it there. Prints each engine's answers as JSON.

It runs in a directory with duckdb.sql, spark.sql, reduce.py and the folder `fleet`, and writes `reduced` there.
"""

import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import duckdb
import pyspark
from pyspark.sql import SparkSession

LOOPBACK = "127.0.0.1"
WORKERS = 2
PATIENCE = 300
# Six JVMs start, and none lives long enough to gain from more.
JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
QUERIES = {
    "methods": "SELECT name, self, total FROM methods WHERE metric = 'cpu'",
    "stacks": "SELECT stack, value FROM stacks WHERE metric = 'wall'",
    "groups": "SELECT concat_ws(chr(59), labels['zone'], host, thread, coalesce(stack, '[no operator]')), sum(value)"
    " FROM events LEFT JOIN paths ON paths.id = operator WHERE metric = 'cpu' GROUP BY 1",
}


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"no {what}"
        time.sleep(0.2)


@contextmanager
def daemon(name: str, *arguments: str) -> Iterator[None]:
    launcher = Path(pyspark.__file__).parent / "bin/spark-class"
    words = [str(launcher), f"org.apache.spark.deploy.{name}", "--host", LOOPBACK, "--webui-port", "0", *arguments]
    process = subprocess.Popen(words, stdout=sys.stderr, start_new_session=True)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextmanager
def cluster() -> Iterator[SparkSession]:
    os.environ.update(
        SPARK_LOCAL_IP=LOOPBACK,
        PYSPARK_PYTHON=sys.executable,
        SPARK_HOME=str(Path(pyspark.__file__).parent),
        SPARK_LOCAL_DIRS=str(Path("scratch").resolve()),
        JAVA_TOOL_OPTIONS=JVM_OPTIONS,
        SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false",
    )
    with socket.create_server((LOOPBACK, 0)) as spare:
        port = spare.getsockname()[1]
    master = f"spark://{LOOPBACK}:{port}"
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": LOOPBACK,
        "spark.sql.shuffle.partitions": str(WORKERS),
        "spark.sql.codegen.wholeStage": "false",
        "spark.locality.wait": "0",
    }
    with ExitStack() as stack:
        stack.enter_context(daemon("master.Master", "--port", str(port)))
        wait_until(lambda: is_listening(port), "master")
        for index in range(WORKERS):
            work = str(Path(f"worker-{index}").resolve())
            stack.enter_context(daemon("worker.Worker", "--cores", "1", "--memory", "1g", "--work-dir", work, master))
        spark = stack.enter_context(SparkSession.Builder().master(master).config(map=dict(settings)).getOrCreate())
        wait_until(lambda: spark.sparkContext._jsc.sc().getExecutorIds().size() == WORKERS, "executors")
        yield spark


def main() -> None:
    database = duckdb.connect()
    database.execute(Path("duckdb.sql").read_text())
    answers = {"duckdb": {name: database.execute(query).fetchall() for name, query in QUERIES.items()}}
    with cluster() as spark:
        for statement in Path("spark.sql").read_text().split(";")[:-1]:
            spark.sql(statement)
        answers["spark"] = {name: [tuple(row) for row in spark.sql(query).collect()] for name, query in QUERIES.items()}
        folders = [str(Path(name).resolve()) for name in ["fleet", "reduced"]]
        runpy.run_path("reduce.py")["main"]([*folders, "--keep", "thread,labels,host"])
    print(json.dumps(answers))


if __name__ == "__main__":
    main()
