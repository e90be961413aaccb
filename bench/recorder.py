"""What the recorder itself costs, from its start to the sealed profile, and how many samples it can take."""

import argparse
import os
import random
import subprocess
import tempfile
import zipfile
from pathlib import Path
from statistics import median

from common import (
    ASCRIBE,
    ASYNC_PROFILER,
    REPOSITORY,
    Words,
    jdk_tool,
    print_heading,
    print_row,
    report,
    run,
    unpack_sources,
    with_quartiles,
)

JDK = 25
BUSY_CORES = 128


def cpu_seconds(words: Words) -> float:
    """Of a command and all that it has waited for."""
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{words[0]} failed")
    return usage.ru_utime + usage.ru_stime


def launch(name: str, arguments: Words, scratch: Path, agent: str, rounds: int) -> None:
    java = jdk_tool(JDK, "java")
    peer = f"-agentpath:{agent}=start,event=cpu,interval=1ms,quiet,file={scratch}/peer.jfr"
    own: list[float] = []
    added: dict[str, list[float]] = {"ascribe": [], "async-profiler": []}
    shuffler = random.Random(1)
    for _ in range(rounds):
        profile = Path(tempfile.mkdtemp(dir=scratch))
        commands: dict[str, Words] = {
            "plain": [java, *arguments],
            "ascribe": [ASCRIBE, "record", "-q", "-o", profile, "--", java, *arguments],
            "async-profiler": [java, peer, *arguments],
        }
        took = {title: cpu_seconds(commands[title]) for title in shuffler.sample(list(commands), len(commands))}
        program = report(profile)["totals"]["process-cpu"] / 1e9
        own.append(100 * (took["ascribe"] / program - 1))
        for title, values in added.items():
            values.append(100 * (took[title] / took["plain"] - 1))
    print_row([name, with_quartiles(own, "%", 2), *(with_quartiles(values, "%") for values in added.values())])


def replay(scratch: Path, sources: Path, rounds: int) -> None:
    java: Words = [jdk_tool(JDK, "java"), "-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"]
    workbench: Words = [*java, "-cp", f"{scratch}:{ASYNC_PROFILER}", "Workbench", "javac", sources]
    with subprocess.Popen(workbench, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as jvm:

        def work(times: int) -> None:
            assert jvm.stdin and jvm.stdout
            for _ in range(times):
                print("work", file=jvm.stdin, flush=True)
                jvm.stdout.readline()

        work(20)
        words: Words = [ASCRIBE.parent / "examples/replay", str(jvm.pid), str(rounds), scratch / "replays"]
        with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as replaying:
            work(20)
            printed, _ = replaying.communicate("\n")
    rows = [[float(word) for word in line.split()] for line in printed.splitlines()]
    by_workers = {count: [row[2:] for row in rows if row[0] == count] for count in (1, 2)}
    print(f"\n{rows[0][1]:,.0f} samples of warm javac, replayed as those of {BUSY_CORES} threads:")
    print_heading("Stage", "Samples a second", f"Of one core, for {BUSY_CORES} busy ones at 1 kHz")
    stages = [
        ("Capture", 1, 0),
        ("Decoding on one worker, from empty caches", 1, 1),
        ("Decoding on one worker", 1, 2),
        ("Decoding on two workers", 2, 2),
        ("Naming and writing", 1, 3),
    ]
    for title, workers, column in stages:
        rates = [1e6 / row[column] for row in by_workers[workers]]
        print_row([title, with_quartiles(rates, "", 0), f"{BUSY_CORES * 1000 / median(rates):.0%}"])
    gains = [one[2] / two[2] for one, two in zip(by_workers[1], by_workers[2], strict=True)]
    print(f"\nTwo workers decode {with_quartiles(gains, ' times', 2)} as fast as one.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parts = ["javac", "steady", "replay"]
    parser.add_argument("--parts", nargs="+", default=parts, choices=parts)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        sources = unpack_sources(scratch)
        programs = [REPOSITORY / "bench/Workbench.java", *(REPOSITORY / "tests/truth").glob("*.java")]
        run([jdk_tool(JDK, "javac"), "-cp", ASYNC_PROFILER, "-d", scratch, *programs])
        with zipfile.ZipFile(ASYNC_PROFILER) as jar:
            agent = jar.extract("linux-x64/libasyncProfiler.so", scratch)
        print_heading("Program", "The recorder's CPU", "All added CPU", "The same under async-profiler")
        if "javac" in options.parts:
            javac: Words = ["com.sun.tools.javac.Main", "-nowarn", "-encoding", "UTF-8", "-d", scratch / "classes"]
            launch("cold javac", [*javac, *sources.rglob("*.java")], scratch, agent, options.rounds)
        if "steady" in options.parts:
            launch("20 s of Split", ["-cp", scratch, "-Dseconds=20", "Split"], scratch, agent, options.rounds)
        if "replay" in options.parts:
            replay(scratch, sources, options.rounds)


if __name__ == "__main__":
    main()
