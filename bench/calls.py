"""What counting every call costs, beside JFR's method timing, uftrace and the ParCCT paper's shared tree.

The contenders take turns, each in a process of its own. A figure is the median over the turns.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from common import ASCRIBE, REPOSITORY, Words, jdk_tool, print_heading, print_row, report, run, unpack_sources

# About 8,000 lines.
SMALL_SOURCES = "complex|fraction|special"
JAVAC_ROUNDS = 10
FIB_ROUNDS = 7


def calls_of_fib(n: int) -> int:
    older, newer = 1, 1
    for _ in range(n):
        older, newer = newer, older + newer + 1
    return older


def round_times(words: Words) -> list[int]:
    return [int(line) for line in run(words).splitlines() if line.isdigit()]


@dataclass
class Bench:
    scratch: Path
    turns: int

    @property
    def profile(self) -> Path:
        return self.scratch / "profile"

    def java(self, *flags: str) -> Words:
        return [jdk_tool(25, "java"), *flags, "-cp", self.scratch, "CallBench"]

    def ascribe(self, *flags: str) -> Words:
        return [ASCRIBE, "record", "-q", "-e", "calls", "-o", self.profile, *flags, "--"]

    def times(self, words: Words) -> list[int]:
        shutil.rmtree(self.profile, ignore_errors=True)
        return round_times(words)

    def fib(self) -> None:
        flags = ["-O2", "-fno-optimize-sibling-calls", "-Wall", "-Wextra", "-Werror", "-pthread"]
        for name, extra in [("plain", []), ("hooked", ["-finstrument-functions"])]:
            run(["cc", *flags, *extra, REPOSITORY / "bench/fib.c", "-o", self.scratch / name])
        timing = f"-XX:StartFlightRecording:method-timing=CallBench::fib,filename={self.scratch}/timing.jfr"
        rounds = str(FIB_ROUNDS)
        # The dearer a call, the smaller the argument.
        contenders: list[tuple[str, Words, int]] = [
            ("Java alone", [*self.java(), rounds, "fib"], 34),
            ("ascribe, a tree for each thread", [*self.ascribe(), *self.java(), rounds, "fib"], 34),
            ("ascribe, packets", [*self.ascribe("--builder", "packets"), *self.java(), rounds, "fib"], 33),
            ("One shared tree with locks", [*self.java(), rounds, "shared"], 29),
            ("JFR's method timing", [*self.java(timing), rounds, "fib"], 28),
            ("C alone", [self.scratch / "plain", rounds], 33),
            ("C with glibc's empty hooks", [self.scratch / "hooked", rounds], 32),
            ("ascribe, C", [*self.ascribe(), self.scratch / "hooked", rounds], 32),
            ("uftrace, C", ["uftrace", "record", "-d", self.profile, self.scratch / "hooked", rounds], 26),
        ]
        costs: dict[tuple[str, int], list[float]] = {}
        for _ in range(self.turns):
            for threads in (1, 2):
                for name, words, n in contenders:
                    warm = self.times([*words, str(threads), str(n)])[2:]
                    costs.setdefault((name, threads), []).append(median(warm) / calls_of_fib(n))
        print_heading("fib: elapsed ns a call", "1 thread", "2 threads")
        for name, _, _ in contenders:
            print_row([name, *(f"{median(costs[name, threads]):.1f}" for threads in (1, 2))])

    def javac(self) -> None:
        workload: Words = [str(JAVAC_ROUNDS), "javac", unpack_sources(self.scratch), SMALL_SOURCES]
        contenders = {"tree": self.ascribe(), "packets": self.ascribe("--builder", "packets")}
        ratios: dict[str, list[tuple[float, float]]] = {name: [] for name in contenders}
        contexts = {}
        for _ in range(self.turns):
            plain = self.times([*self.java(), *workload])
            for name, recorder in contenders.items():
                counted = self.times([*recorder, *self.java(), *workload])
                ratios[name].append((counted[0] / plain[0], median(counted[5:]) / median(plain[5:])))
                contexts[name] = report(self.profile)["quality"]["full_context"]
        print_heading("javac: times slower", "First compilation", "Sixth to tenth", "Calls with a full context")
        for name, pairs in ratios.items():
            print_row(
                [name, *(f"{median(column):.2f}" for column in zip(*pairs, strict=True)), f"{contexts[name]:.1%}"]
            )

    def repeats(self) -> None:
        """Two compilations, each in a JVM of its own, and how far each method's calls differ between them."""
        workload: Words = ["1", "javac", unpack_sources(self.scratch), SMALL_SOURCES]
        totals = []
        for _ in range(2):
            shutil.rmtree(self.scratch / "sources/classes", ignore_errors=True)
            self.times([*self.ascribe(), *self.java(), *workload])
            totals.append({row["name"]: row["self"] for row in report(self.profile, rows=None)["methods"]})
        first, second = totals
        different = sum(abs(first.get(name, 0) - second.get(name, 0)) for name in first | second)
        print_heading("javac, twice: calls", "Calls that differ", "In a million")
        print_row([f"{sum(first.values()):,}", f"{different:,}", f"{1e6 * different / sum(first.values()):.2f}"])

    def billion(self) -> None:
        self.times([*self.ascribe(), *self.java(), "1", "javac", unpack_sources(self.scratch), "math3"])
        summary = report(self.profile)
        start = time.monotonic()
        with subprocess.Popen([ASCRIBE, "view", "--no-open", self.profile], stdout=subprocess.PIPE) as viewer:
            assert viewer.stdout and viewer.stdout.readline()
            opening = time.monotonic() - start
            viewer.terminate()
        print_heading("javac on all sources: calls", "With a full context", "Recorder with the trees", "Viewer loads")
        peak = summary["totals"]["recorder-peak-memory"]
        share = summary["quality"]["full_context"]
        print_row([f"{summary['total']:,}", f"{share:.1%}", f"{peak / 1e6:.0f} MB", f"{opening:.1f} s"])


PARTS: dict[str, Callable[[Bench], None]] = {
    "fib": Bench.fib,
    "javac": Bench.javac,
    "repeats": Bench.repeats,
    "billion": Bench.billion,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=PARTS, action="append", help="all, unless some are named")
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run([jdk_tool(25, "javac"), "-d", scratch, REPOSITORY / "bench/CallBench.java"])
        for part in arguments.part or PARTS:
            PARTS[part](Bench(Path(scratch), arguments.turns))


if __name__ == "__main__":
    main()
