"""Runs each source at its highest rate against hostile programs, while others are attached to over and over.

It fails at a crash, a hang, a changed output, a profile that is not whole, or memory that grows.
"""

import argparse
import itertools
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import print_heading, print_row, report
from enduring import PATIENCE, Harm, Program, Running, build_programs, recorder, require

HIGHEST_RATES = "-i 50us --alloc-interval 1k"
LAUNCHES = [
    ("JDK 25", "-e cpu,wall,alloc,lock --span Endure.contend"),
    ("C++", "-e cpu,wall,alloc,page-faults@1"),
    ("JDK 8", "-e cpu,wall,alloc,lock --engine perf"),
    ("OpenCL", "-e accel"),
    ("JDK 21", "-e cpu,alloc,lock --engine signal"),
    ("C++", "-e data"),
    ("JDK 17", "-e data"),
    ("counted C++", "-e calls,cpu --engine signal"),
    ("JDK 11", "-e calls"),
]
NATIVE_ATTACHES = ["-e cpu", "-e wall", "-e data", "-e cpu,page-faults@1 --engine perf"]
JVM_ATTACHES = [
    *NATIVE_ATTACHES,
    "-e cpu,alloc,lock",
    "-e cpu --engine signal",
    "-e cpu --span Endure.contend",
    "-e cpu --recompile",
]
ATTACHED = {"JDK 25": JVM_ATTACHES, "JDK 8": JVM_ATTACHES, "JDK 17": JVM_ATTACHES, "C++": NATIVE_ATTACHES}

# Resident megabytes, threads and open files.
Footprint = tuple[float, int, int]


def footprint(pid: int) -> Footprint:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) / 1e3, int(status["Threads"]), len(list(Path(f"/proc/{pid}/fd").iterdir()))


def steady_memory(whose: str, readings: list[Footprint]) -> str:
    """Holds the last quarter of the readings against the third, since caches fill in the first half."""
    quarter = len(readings) // 4
    parts = readings[-2 * quarter : -quarter], readings[-quarter:]
    before, after = ([statistics.median(column) for column in zip(*part, strict=True)] for part in parts)
    allowed = [0.1 * before[0] + 8, 3, 3]
    is_steady = all(late - early <= most for early, late, most in zip(before, after, allowed, strict=True))
    require(is_steady, f"the megabytes, threads and files of {whose} grew from {before} to {after}")
    return f"{before[0]:.0f} to {after[0]:.0f} MB"


def whole_samples(profile: Path) -> int:
    quality = report(profile)["quality"]
    shutil.rmtree(profile)
    require(quality["status"] == "complete", f"the profile is {quality['status']}")
    return int(quality["samples"] + quality.get("calls", 0))


def launch(program: Program, flags: str, seconds: float, profile: Path) -> list[str]:
    running = Running(program, 2, [*recorder(f"{flags} {HIGHEST_RATES}", profile), "--"])
    end = time.monotonic() + seconds
    readings: list[tuple[Footprint, Footprint]] = []
    while time.monotonic() < end or len(readings) < 4:
        running.check_alive()
        readings.append((footprint(running.pid), footprint(running.process.pid)))
        time.sleep(1)
    running.check_exit()
    own, recorders = ([reading[side] for reading in readings] for side in (0, 1))
    samples = whole_samples(profile)
    require(samples > 0, "nothing was recorded")
    return [f"{samples:,}", steady_memory("the program", own), steady_memory("the recorder", recorders)]


def attach(program: Program, cycles: int, seconds: float, profile: Path) -> list[str]:
    running, start = Running(program, 100), time.monotonic()
    readings: list[Footprint] = []
    samples = 0
    for cycle, flags in zip(range(cycles), itertools.cycle(ATTACHED[program.name])):
        time.sleep(max(0, start + seconds * cycle / cycles - time.monotonic()))
        words = recorder(f"{flags} {HIGHEST_RATES} -p {running.pid} -d 150ms", profile)
        attached = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE, check=False)
        require(attached.returncode == 0, f"{flags} failed in cycle {cycle}: {attached.stderr}")
        samples += whole_samples(profile)
        running.check_alive()
        readings.append(footprint(running.pid))
    running.check_exit()
    require(samples > 0, "nothing was recorded")
    return [f"{samples:,}", steady_memory("the program", readings), ""]


def passes(title: list[str], case: Callable[..., list[str]], *arguments: object) -> bool:
    try:
        print_row([*title, *case(*arguments)])
    except (Harm, OSError, subprocess.TimeoutExpired) as harm:
        print_row([*title, f"FAILED: {harm}", "", ""])
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--cycles", type=int, default=1000, help="of attaching and detaching")
    options = parser.parse_args()
    seconds, cycles = 60 * options.minutes, max(4, -(-options.cycles // len(ATTACHED)))
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(1) as beside:
        scratch = Path(directory)
        programs = build_programs(scratch)
        print_heading("Program", "Recorded with", "Samples and calls", "The program's memory", "The recorder's")
        arguments = (cycles, seconds / len(ATTACHED), scratch / "attached")
        attaching = beside.map(
            lambda name: passes([name, f"{cycles} attaches"], attach, programs[name], *arguments), ATTACHED
        )
        launched = [
            passes([name, f"`{flags}`"], launch, programs[name], flags, seconds / len(LAUNCHES), scratch / str(number))
            for number, (name, flags) in enumerate(LAUNCHES)
        ]
        sys.exit(0 if all([*launched, *attaching]) else 1)


if __name__ == "__main__":
    main()
