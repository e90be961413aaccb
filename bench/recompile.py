"""What a warm JVM pays for `record -p --recompile`, beside an attach without it and beside no attach."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from common import ASCRIBE, ASYNC_PROFILER, REPOSITORY, jdk_tool, print_heading, print_row, run, unpack_sources

WARM_UP_SECONDS = 70
STEADY_SECONDS = 20
RECOMPILING_SECONDS = 80


def compile_times(jvm: "subprocess.Popen[str]", seconds: float) -> list[float]:
    assert jvm.stdin and jvm.stdout
    times, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        print("work", file=jvm.stdin, flush=True)
        times.append(int(jvm.stdout.readline()) / 1e9)
    return times


def measure(version: int, scratch: Path, sources: Path) -> None:
    java: list[str | Path] = [jdk_tool(version, "java"), "-XX:+EnableDynamicAgentLoading"]
    java += ["-cp", f"{scratch}:{ASYNC_PROFILER}", "Workbench", "javac", sources]
    with subprocess.Popen(java, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as jvm:
        compile_times(jvm, WARM_UP_SECONDS)
        usual = median(compile_times(jvm, STEADY_SECONDS))
        for number, flags in enumerate([[], ["--recompile"]]):
            record: list[str | Path] = [ASCRIBE, "record", "-q", "-o", scratch / f"{version}-{number}"]
            with subprocess.Popen([*record, "-p", str(jvm.pid), "-d", "5m", *flags]) as recorder:
                times = compile_times(jvm, RECOMPILING_SECONDS if flags else STEADY_SECONDS)
                recorder.terminate()
            slowest, last = max(times) / usual, median(times[-5:]) / usual
            lost = sum(times) - usual * len(times)
            print_row([str(version), " ".join(["-p", *flags]), f"{slowest:.1f}", f"{last:.2f}", f"{lost:.1f} s"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jdks", type=int, nargs="+", default=[17, 25])
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        run([jdk_tool(17, "javac"), "-cp", ASYNC_PROFILER, "-d", scratch, REPOSITORY / "bench/Workbench.java"])
        sources = unpack_sources(scratch)
        print_heading("JDK", "Attach", "Slowest round", "Last five rounds", "Work lost")
        for version in parser.parse_args().jdks:
            measure(version, scratch, sources)


if __name__ == "__main__":
    main()
