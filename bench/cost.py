"""What each profiler costs a program: its slowdown, and all the CPU time that is added, the recorder's included.

The profilers take turns on one warm JVM in shuffled order. Each figure is the median over the rounds of a ratio to the
unprofiled turn of the same round.
"""

import argparse
import ctypes
import os
import random
import signal
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median, quantiles

from common import (
    ASCRIBE,
    ASYNC_PROFILER,
    REPOSITORY,
    TOOLS,
    Words,
    jdk_tool,
    print_heading,
    print_row,
    report,
    run,
    seconds,
    unpack_sources,
)

# The decoder works up to 100 ms behind the program, and the writer up to 400 ms behind that.
SETTLE_SECONDS = 0.5
SPARK_FLAGS = [
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in ("java.nio", "sun.nio.ch", "java.lang")),
    *(f"-Dspark.{setting}" for setting in ("master=local[2]", "ui.enabled=false", "log.level=OFF")),
    *(f"-Dspark.{setting}" for setting in ("driver.host=127.0.0.1", "driver.bindAddress=127.0.0.1")),
    "-Dspark.sql.shuffle.partitions=4",
]


def process_cpu(pid: int) -> int:
    return time.clock_gettime_ns((~pid << 3) | 2)


class Jvm:
    def __init__(self, version: int, scratch: Path, workload: list[str]) -> None:
        flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints", "--enable-native-access=ALL-UNNAMED"]
        class_path = f"{scratch}:{ASYNC_PROFILER}"
        if workload == ["spark"]:
            class_path += f":{next(TOOLS.glob('venv/lib/*/site-packages/pyspark/jars'))}/*"
            flags += SPARK_FLAGS
        command: Words = [jdk_tool(version, "java"), *flags, "-Xms1g", "-cp", class_path, "Workbench", *workload]
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=nowhere, cwd=scratch)
        self.shows_pauses = workload[0] == "depth"

    def obey(self, command: str) -> int:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(f"{command}\n".encode())
        self.process.stdin.flush()
        return int(self.process.stdout.readline())


@dataclass
class Contender:
    name: str
    hertz: int
    # Profiles the JVM while it is entered, and gives the pids whose CPU time counts beside the JVM's.
    profiling: Callable[[Jvm, "Contender"], AbstractContextManager[list[int]]]
    # Both are for each unit of work done.
    elapsed: list[float] = field(default_factory=list)
    cpu: list[float] = field(default_factory=list)
    samples: int = 0
    expected_samples: float = 0
    peak_memory: int = 0

    @property
    def period(self) -> int:
        return 10**9 // self.hertz


@contextmanager
def plain(_jvm: Jvm, _contender: Contender) -> Iterator[list[int]]:
    yield []


@contextmanager
def bare_timer(jvm: Jvm, contender: Contender) -> Iterator[list[int]]:
    """A cpu-clock event for each thread, which interrupts it and records nothing."""
    perf_event_open, software, size = 298, 1, 128
    attributes = struct.pack("IIQQ", software, size, 0, contender.period).ljust(size, b"\0")
    threads = [int(tid) for tid in os.listdir(f"/proc/{jvm.process.pid}/task")]
    events = [ctypes.CDLL(None).syscall(perf_event_open, attributes, tid, -1, -1, 0) for tid in threads]
    if max(events) < 0:
        raise SystemExit("perf events are denied: run this as root")
    yield []
    for event in filter(lambda event: event >= 0, events):
        os.close(event)


@contextmanager
def async_profiler(jvm: Jvm, contender: Contender) -> Iterator[list[int]]:
    jvm.obey(f"async-profiler start,loglevel=error,event=cpu,interval={contender.period}")
    yield []
    jvm.obey("async-profiler stop")


@contextmanager
def jfr(jvm: Jvm, contender: Contender) -> Iterator[list[int]]:
    jvm.obey(f"jfr-start {contender.period}")
    yield []
    jvm.obey("jfr-stop")


@contextmanager
def ascribe(jvm: Jvm, contender: Contender) -> Iterator[list[int]]:
    with tempfile.TemporaryDirectory() as profile:
        flags = ["-q", "-i", f"{contender.period}ns", "-p", str(jvm.process.pid), "-o", profile]
        flags += ["--engine", "perf"] if "without BPF" in contender.name else []
        with subprocess.Popen([str(ASCRIBE), "record", *flags]) as recorder:
            while not any(Path(profile).iterdir()) and recorder.poll() is None:
                time.sleep(0.01)
            yield [recorder.pid]
            recorder.send_signal(signal.SIGINT)
        result = report(Path(profile))
        contender.samples += result["quality"]["samples"] - result["quality"]["lost"]
        contender.expected_samples += result["totals"]["process-cpu"] / contender.period
        contender.peak_memory = max(contender.peak_memory, result["totals"]["recorder-peak-memory"])


def take_turn(jvm: Jvm, contender: Contender) -> None:
    with contender.profiling(jvm, contender) as helpers:
        pids = [jvm.process.pid, *helpers]
        # The profiler's own start is not its running cost.
        jvm.obey("work")
        time.sleep(SETTLE_SECONDS)
        jvm.obey("done")
        before = sum(map(process_cpu, pids))
        elapsed = jvm.obey("work")
        time.sleep(SETTLE_SECONDS)
        cpu, done = sum(map(process_cpu, pids)) - before, jvm.obey("done")
        contender.elapsed.append(elapsed / done)
        contender.cpu.append(cpu / done)


def pause_for_each_sample(contender: Contender, baseline: Contender) -> str:
    lost = [1 - base / value for value, base in zip(contender.elapsed, baseline.elapsed, strict=True)]
    return f"{median(lost) * contender.period / 1000:.1f} µs"


def percent_added(values: list[float], baseline: list[float]) -> str:
    added = [100 * (value / base - 1) for value, base in zip(values, baseline, strict=True)]
    low, _, high = quantiles(added)
    return f"{median(added):.1f}% ({low:.0f} to {high:.0f})"


def compare(name: str, jvm: Jvm, warm_ups: int, options: argparse.Namespace) -> None:
    profilers = [("ascribe", ascribe), ("async-profiler", async_profiler)]
    profilers += [("a bare timer", bare_timer)] if jvm.shows_pauses else []
    profilers += [("ascribe without BPF", ascribe)] if options.all else []
    contenders = [Contender(title, hertz, profiling) for hertz in options.rates for title, profiling in profilers]
    # JFR samples at 1 kHz at most.
    contenders += [Contender("JFR", 1000, jfr)] if options.all else []
    baseline, shuffler = Contender("plain", 1, plain), random.Random(1)
    for _ in range(warm_ups):
        jvm.obey("work")
    for _ in range(options.rounds):
        for contender in shuffler.sample([baseline, *contenders], len(contenders) + 1):
            take_turn(jvm, contender)
    for each in sorted(contenders, key=lambda contender: contender.hertz):
        pause = pause_for_each_sample(each, baseline) if jvm.shows_pauses else ""
        added = [percent_added(each.elapsed, baseline.elapsed), percent_added(each.cpu, baseline.cpu)]
        own = (
            [f"{each.samples / each.expected_samples:.1%}", f"{each.peak_memory / 1e6:.0f} MB"] if each.samples else []
        )
        print_row([name, f"{each.hertz / 1000:g} kHz", each.name, pause, *added, *(own or ["", ""])])


def launch(jdk: int, scratch: Path) -> None:
    def recorded(name: str, command: Words) -> Words:
        return [ASCRIBE, "record", "-q", "-o", scratch / name, "--", *command]

    java: Words = [jdk_tool(jdk, "java"), "-version"]
    pairs = [(seconds(java), seconds(recorded(f"version-{number}", java))) for number in range(15)]
    alone, added = median(one for one, _ in pairs), median(other - one for one, other in pairs)
    print(f"\n`java -version` takes {1000 * alone:.0f} ms, and `record` adds {1000 * added:.0f} ms.")
    spark: Words = ["env", f"JAVA_HOME={TOOLS / 'jdk17'}", TOOLS / "venv/bin/python", REPOSITORY / "bench/query.py"]
    run(recorded("spark", spark))
    peak = report(scratch / "spark")["totals"]["recorder-peak-memory"]
    print(f"The recorder of a whole PySpark job takes {peak / 1e6:.0f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jdk", type=int, default=25, choices=[17, 21, 25])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--rates", type=int, nargs="+", default=[1000, 5000, 10000], metavar="HZ")
    parser.add_argument("--all", action="store_true", help="also JFR, and ascribe without BPF")
    everything = ["javac", "spark", "10", "100", "1000", "100x2", "1000x2", "launch"]
    parser.add_argument("--workloads", nargs="+", default=everything, metavar="javac|spark|DEPTH[x2]|launch")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        source = REPOSITORY / "bench/Workbench.java"
        run([jdk_tool(options.jdk, "javac"), "-cp", ASYNC_PROFILER, "-d", scratch, source])
        titles = ["Pause", "Slowdown", "All added CPU", "Rate delivered", "Recorder's memory"]
        print_heading("Program", "Rate", "Profiler", *titles)
        for workload in options.workloads:
            match workload.split("x"):
                case ["launch"]:
                    launch(options.jdk, scratch)
                    continue
                case ["javac"]:
                    name, warm_ups, words = "warm javac", 40, ["javac", str(unpack_sources(scratch))]
                case ["spark"]:
                    name, warm_ups, words = "Spark", 60, ["spark"]
                case [depth, "2"]:
                    name, warm_ups, words = f"depth {depth}, two threads", 4, ["twice", depth]
                case _:
                    name, warm_ups, words = f"depth {workload}", 4, ["depth", workload]
            jvm = Jvm(options.jdk, scratch, words)
            with jvm.process:
                compare(name, jvm, warm_ups, options)


if __name__ == "__main__":
    main()
