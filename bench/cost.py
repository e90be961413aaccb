"""What each profiler costs a program: its slowdown, and all the CPU time that is added, the recorder's included.

The profilers take turns on one warm JVM in shuffled order. Each figure is the median over the rounds of a ratio to the
unprofiled turn of the same round.
"""

import argparse
import random
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median, quantiles

from common import ASCRIBE, ASYNC_PROFILER, REPOSITORY, jdk_tool, print_heading, print_row, report, run, unpack_sources

# The decoder works up to 10 ms behind the program, and the writer up to 100 ms behind that.
SETTLE_SECONDS = 0.12


def process_cpu(pid: int) -> int:
    return time.clock_gettime_ns((~pid << 3) | 2)


class Jvm:
    def __init__(self, version: int, scratch: Path, workload: list[str]) -> None:
        flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints", "--enable-native-access=ALL-UNNAMED"]
        command = [jdk_tool(version, "java"), *flags, "-Xms1g", "-cp", f"{scratch}:{ASYNC_PROFILER}", "Workbench"]
        self.process = subprocess.Popen([*map(str, command), *workload], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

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
    elapsed: list[int] = field(default_factory=list)
    cpu: list[int] = field(default_factory=list)
    lost: int = 0
    peak_memory: int = 0

    @property
    def period(self) -> int:
        return 10**9 // self.hertz


@contextmanager
def plain(_jvm: Jvm, _contender: Contender) -> Iterator[list[int]]:
    yield []


@contextmanager
def async_profiler(jvm: Jvm, contender: Contender) -> Iterator[list[int]]:
    jvm.obey(f"async-profiler start,event=cpu,interval={contender.period}")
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
        contender.lost += result["quality"]["lost"]
        contender.peak_memory = max(contender.peak_memory, result["totals"]["recorder-peak-memory"])


def take_turn(jvm: Jvm, contender: Contender) -> None:
    with contender.profiling(jvm, contender) as helpers:
        pids = [jvm.process.pid, *helpers]
        # The profiler's own start is not its running cost.
        jvm.obey("work")
        time.sleep(SETTLE_SECONDS)
        before = sum(map(process_cpu, pids))
        contender.elapsed.append(jvm.obey("work"))
        time.sleep(SETTLE_SECONDS)
        contender.cpu.append(sum(map(process_cpu, pids)) - before)


def percent_added(values: list[int], baseline: list[int]) -> str:
    added = [100 * (value / base - 1) for value, base in zip(values, baseline, strict=True)]
    low, _, high = quantiles(added)
    return f"{median(added):.1f}% ({low:.0f} to {high:.0f})"


def compare(name: str, jvm: Jvm, warm_ups: int, rounds: int, rates: list[int]) -> None:
    profilers = [("ascribe", ascribe), ("ascribe without BPF", ascribe), ("async-profiler", async_profiler)]
    contenders = [Contender(title, hertz, profiling) for hertz in rates for title, profiling in profilers]
    # JFR samples at 1 kHz at most.
    contenders = sorted([*contenders, Contender("JFR", 1000, jfr)], key=lambda contender: contender.hertz)
    baseline, shuffler = Contender("plain", 1, plain), random.Random(1)
    for _ in range(warm_ups):
        jvm.obey("work")
    for _ in range(rounds):
        for contender in shuffler.sample([baseline, *contenders], len(contenders) + 1):
            take_turn(jvm, contender)
    for each in contenders:
        recorder = [str(each.lost), f"{each.peak_memory / 1e6:.0f} MB"] if each.peak_memory else ["", ""]
        added = [percent_added(each.elapsed, baseline.elapsed), percent_added(each.cpu, baseline.cpu)]
        print_row([name, f"{each.hertz / 1000:g} kHz", each.name, *added, *recorder])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jdk", type=int, default=25, choices=[17, 21, 25])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--rates", type=int, nargs="+", default=[1000, 5000], metavar="HZ")
    parser.add_argument("--workloads", nargs="+", default=["javac", "10", "100", "1000"], metavar="javac|DEPTH")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        source = REPOSITORY / "bench/Workbench.java"
        run([jdk_tool(arguments.jdk, "javac"), "-cp", ASYNC_PROFILER, "-d", scratch, source])
        print_heading("Program", "Rate", "Profiler", "Slowdown", "All added CPU", "Lost", "Recorder's memory")
        for workload in arguments.workloads:
            is_javac = workload == "javac"
            words = ["javac", str(unpack_sources(scratch))] if is_javac else ["depth", workload]
            jvm = Jvm(arguments.jdk, scratch, words)
            with jvm.process:
                name, warm_ups = ("warm javac", 40) if is_javac else (f"depth {workload}", 10)
                compare(name, jvm, warm_ups, arguments.rounds, arguments.rates)


if __name__ == "__main__":
    main()
