"""What the benchmarks share: where things are, and how to read a profile."""

import json
import os
import random
import statistics
import subprocess
import time
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parent.parent
TOOLS = REPOSITORY / ".tools"
ASYNC_PROFILER = TOOLS / "async-profiler.jar"
ASCRIBE = Path(os.environ.get("ASCRIBE", REPOSITORY / "target/release/ascribe"))

Words = Sequence[str | Path]


def run(words: Words) -> str:
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(f"{words[0]} failed:\n{result.stderr}")
    return result.stdout


def seconds(words: Words) -> float:
    start = time.perf_counter()
    run(words)
    return time.perf_counter() - start


def jdk_tool(version: int, name: str) -> Path:
    return TOOLS / f"jdk{version}/bin/{name}"


def report(profile: Path, rows: int | None = 1) -> dict[str, Any]:
    top = [] if rows is None else ["--top", str(rows)]
    parsed: dict[str, Any] = json.loads(run([ASCRIBE, "report", profile, "--json", *top]))
    return parsed


def unpack_sources(scratch: Path) -> Path:
    """Apache Commons Math, for javac to compile."""
    with zipfile.ZipFile(TOOLS / "commons-math3-sources.jar") as jar:
        jar.extractall(scratch / "sources")
    return scratch / "sources"


def print_row(cells: Iterable[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_heading(*titles: str) -> None:
    print()
    print_row(titles)
    print_row("---" for _ in titles)


def with_quartiles(values: list[float], unit: str, digits: int = 1) -> str:
    low, _, high = statistics.quantiles(values, method="inclusive")
    return f"{statistics.median(values):,.{digits}f}{unit} ({low:,.{digits}f} to {high:,.{digits}f})"


def synthetic_stacks(count: int) -> list[tuple[str, ...]]:
    """Each branches off an earlier one near its end, so that they share their roots as a program's do."""
    draws, names = random.Random(0), [f"com.example.part{n % 40}.Class{n // 10}.method{n}" for n in range(5000)]
    stacks = [tuple(names[:12])]
    while len(stacks) < count:
        earlier = draws.choice(stacks)
        added = (names[int(draws.random() ** 3 * len(names))] for _ in range(draws.randint(1, 4)))
        stacks.append((*earlier[: len(earlier) - draws.randint(0, 1)], *added))
    return stacks


def time_and_memory(words: Words) -> tuple[float, float]:
    """Seconds, and megabytes at the peak. GNU time stands between, since a child of ours would start at our size."""
    start = time.perf_counter()
    result = subprocess.run(["/usr/bin/time", "-f", "%M", *words], capture_output=True, text=True, check=True)
    return time.perf_counter() - start, int(result.stderr.split()[-1]) * 1024 / 1e6


def compare(title: str, ours: Words, theirs: Words, rounds: int) -> None:
    """Prints a row of the medians of interleaved runs, and their ratios."""
    runs = [(*time_and_memory(ours), *time_and_memory(theirs)) for _ in range(rounds)]
    seconds, size, peer_seconds, peer_size = (statistics.median(column) for column in zip(*runs, strict=True))
    costs = [f"{seconds:.2f} s, {size:.0f} MB", f"{peer_seconds:.2f} s, {peer_size:.0f} MB"]
    print_row([title, *costs, f"{peer_seconds / seconds:.2f}", f"{peer_size / size:.1f}"])
