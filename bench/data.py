"""What `-e data` costs: the shim for each malloc, the program as a whole beside perf, and a job's size and merge."""

import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import duckdb
from common import ASCRIBE, REPOSITORY, Words, print_heading, print_row, report, run

ROUNDS = 11
RANKS = [1, 10, 100, 1000]


def compiled(source: str, scratch: Path) -> Path:
    program = scratch / Path(source).stem
    run(["cc", "-O2", "-g", "-Wall", "-Wextra", "-Werror", "-fopenmp", REPOSITORY / source, "-o", program])
    return program


def recording(scratch: Path, sources: str, *flags: str) -> Words:
    shutil.rmtree(scratch / "profile", ignore_errors=True)
    return [ASCRIBE, "record", "-q", "-e", sources, *flags, "-o", scratch / "profile", "--"]


def shim(scratch: Path) -> None:
    program = compiled("bench/data/pairs.c", scratch)
    print_heading("ns for a malloc and free", "alone", "added by -e data", "added by -e alloc", "records lost")
    for size, count in [(64, 500_000), (1024, 500_000), (8192, 20_000)]:
        pairs: Words = [program, str(size), str(count)]
        times: dict[str, list[float]] = {"": [], "data": [], "alloc": []}
        lost = 0
        for _ in range(3):
            for sources, found in times.items():
                found.append(float(run([*(recording(scratch, sources) if sources else []), *pairs])))
                lost += report(scratch / "profile")["quality"]["lost"] if sources else 0
        alone, *others = (min(found) for found in times.values())
        print_row([f"{size} B", f"{alone:.1f}", *(f"{other - alone:.1f}" for other in others), str(lost)])


def cpu_seconds(timed: Words) -> float:
    return sum(map(float, run(timed).split()))


def slowdown(scratch: Path) -> None:
    """The program's own CPU time, which has the interrupts in it, and not the profilers' start and end."""
    timed: Words = ["bash", "-c", 'TIMEFORMAT="%U %S"; { time "$0" >/dev/null; } 2>&1']
    program: Words = [*timed, compiled("bench/data/sweeps.c", scratch)]
    perf: Words = ["perf", "record", "-q", "-e", "cpu-clock", "-F", "1000", "--call-graph", "dwarf", "-o"]
    ratios: dict[str, list[float]] = {"-e cpu": [], "-e data": [], "perf": []}
    for _ in range(ROUNDS):
        alone = cpu_seconds(program)
        for name, found in ratios.items():
            prefix = [*perf, scratch / "perf.data", "--"] if name == "perf" else recording(scratch, name.split()[1])
            found.append(cpu_seconds([*prefix, *program]) / alone)
    print_heading("At 1 kHz", "median slowdown", "quartiles")
    for name, found in ratios.items():
        low, median, high = (f"{ratio - 1:+.1%}" for ratio in statistics.quantiles(found))
        print_row([name, median, f"{low} to {high}"])


def copy_as_rank(profile: Path, job: Path, rank: int) -> None:
    """The same events on other threads of another host."""
    target = Path(shutil.copytree(profile, job / f"rank-{rank}"))
    changes = {
        "tracks": f"xor(id, {rank}) AS id, {rank}::BIGINT AS rank, 'host{rank // 64}' AS host",
        "events": f"xor(track, {rank}) AS track",
    }
    for table, columns in changes.items():
        rows = f"SELECT * REPLACE ({columns}) FROM '{profile}/{table}.parquet'"
        duckdb.sql(f"COPY ({rows}) TO '{target}/{table}.parquet' (COMPRESSION zstd)")
    manifest = json.loads((target / "profile.json").read_text())
    (target / "profile.json").write_text(json.dumps({**manifest, "checksums": {}}))


def seconds(words: Words) -> float:
    start = time.perf_counter()
    run(words)
    return time.perf_counter() - start


def size(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def ranks(scratch: Path) -> None:
    run([*recording(scratch, "data", "-i", "10ms"), compiled("tests/programs/teams.c", scratch), "all"])
    print_heading("Ranks", "bytes for each", "merged, for each", "merge, ms for each", "report, ms for each")
    job, merged, copied = scratch / "job", scratch / "merged", 0
    for count in RANKS:
        for rank in range(copied, count):
            copy_as_rank(scratch / "profile", job, rank)
        copied = count
        shutil.rmtree(merged, ignore_errors=True)
        times = [seconds([ASCRIBE, "merge", job, "-o", merged]), seconds([ASCRIBE, "report", job])]
        sizes = [size(job), size(merged)]
        print_row([str(count), *(f"{each // count:,}" for each in sizes), *(f"{1e3 * t / count:.1f}" for t in times)])


def main() -> None:
    parts = {"shim": shim, "slowdown": slowdown, "ranks": ranks}
    with tempfile.TemporaryDirectory() as scratch:
        for name in [word for word in sys.argv[1:] if word in parts] or parts:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
