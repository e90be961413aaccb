"""What the benchmarks share: where things are, and how to read a profile."""

import json
import os
import subprocess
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


def jdk_tool(version: int, name: str) -> Path:
    return TOOLS / f"jdk{version}/bin/{name}"


def report(profile: Path) -> dict[str, Any]:
    parsed: dict[str, Any] = json.loads(run([ASCRIBE, "report", profile, "--json", "--top", "1"]))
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
