"""Runs the 1:2:4 query on a standalone master and two workers on loopback.

With the arguments JAR and FOLDER, that jar records into that folder. One executor is then killed, and the query runs
again on the other. Each result's sum is printed.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import pyspark
from operators import SETTINGS, mix
from pyspark.sql import SparkSession

HOME = Path(pyspark.__file__).parent
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SECRET = 987654321


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def start(stack: ExitStack, name: str, *arguments: str) -> int:
    """Each daemon leads a process group, which has its executors too."""
    words = [f"{HOME}/bin/spark-class", f"org.apache.spark.deploy.{name}", "--host", "127.0.0.1", "--webui-port", "0"]
    environment = os.environ | {"SPARK_DAEMON_JAVA_OPTS": f"{QUICK_JVM} -Dspark.master.rest.enabled=false"}
    quiet = subprocess.DEVNULL
    daemon = subprocess.Popen([*words, *arguments], env=environment, stdout=quiet, stderr=quiet, process_group=0)
    stack.callback(daemon.wait)
    stack.callback(os.killpg, daemon.pid, signal.SIGKILL)
    return daemon.pid


def children(pid: int) -> list[int]:
    return [int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]


def is_java(pid: int) -> bool:
    """Spark's start script can leave a shell behind, which the worker never collects."""
    try:
        return Path(f"/proc/{pid}/comm").read_text() == "java\n"
    except OSError:
        return False


def is_uploaded(executor: Path, moment: int) -> bool:
    """Whether a chunk that began after that moment follows a sealed one."""
    try:
        chunks = sorted(executor.glob("chunk-*"))
        started = json.loads((chunks[-1] / "profile.json").read_text())["run"]["started"]
        return bool(started > moment) and (chunks[-2] / "events.parquet").exists()
    except (FileNotFoundError, IndexError):
        return False


def main() -> None:
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        os.environ.update(SPARK_HOME=str(HOME), SPARK_LOCAL_DIRS=scratch)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        master = f"spark://127.0.0.1:{port}"
        start(stack, "master.Master", "--port", str(port))
        wait_until(lambda: is_listening(port))
        size = ["--cores", "1", "--memory", "1g"]
        workers = [start(stack, "worker.Worker", *size, "--work-dir", f"{scratch}/{it}", master) for it in "ab"]

        settings = SETTINGS | {
            "spark.driver.extraJavaOptions": QUICK_JVM,
            "spark.executor.extraJavaOptions": f"{QUICK_JVM} -Djava.io.tmpdir={scratch}",
            "spark.cores.max": "2",
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
            "spark.sql.warehouse.dir": scratch,
        }
        if sys.argv[1:]:
            settings |= {
                "spark.jars": sys.argv[1],
                "spark.plugins": "ascribe.SparkPlugin",
                "spark.ascribe.output": sys.argv[2],
                "spark.ascribe.rotate": "5s",
                "spark.ascribe.options": "--redact",
            }
        spark = SparkSession.Builder().master(master).config(map=dict(settings)).getOrCreate()
        spark.sparkContext.setLogLevel("OFF")
        spark.sparkContext.setJobDescription(str(SECRET))

        def run(rows: int) -> None:
            print(sum(row[1] for row in spark.sql(mix(rows, tasks=2).replace("<> -1", f"<> {SECRET}")).collect()))

        run(80_000)
        if sys.argv[1:]:
            now = time.time_ns()
            wait_until(lambda: sum(is_uploaded(it, now) for it in Path(sys.argv[2]).glob("*/executor-*")) == 2)
            # Without its worker, no other executor takes its place.
            for pid in [*children(workers[0]), workers[0]]:
                os.kill(pid, signal.SIGKILL)
            run(10_000)
        spark.stop()
        wait_until(lambda: not any(map(is_java, children(workers[1]))))


if __name__ == "__main__":
    main()
