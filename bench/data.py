"""What `-e data` costs: the shim for each malloc, the program as a whole beside perf, and a job's size and merge."""

import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import duckdb
from common import ASCRIBE, REPOSITORY, Words, print_heading, print_row, report, run, seconds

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
    for size, count in [(64, 20_000), (1024, 20_000), (8192, 2_000)]:
        alone, added, lost = [], [], 0
        for sources in ["data", "alloc"]:
            bare, more = run([*recording(scratch, sources), program, str(size), str(count)]).split()
            alone.append(float(bare))
            added.append(f"{float(more):.1f}")
            lost += report(scratch / "profile")["quality"]["lost"]
        print_row([f"{size} B", f"{min(alone):.1f}", *added, str(lost)])


def cpu_seconds(timed: Words) -> float:
    return sum(map(float, run(timed).split()))


def slowdown(scratch: Path) -> None:
    """The program's own CPU time, which has the interrupts in it, and not the profilers' start and end."""
    timed: Words = ["bash", "-c", 'TIMEFORMAT="%U %S"; { time "$0" $1 >/dev/null; } 2>&1']
    perf: Words = ["perf", "record", "-q", "-e", "cpu-clock", "-F", "1000", "--call-graph", "dwarf", "-o"]
    print_heading("At 1 kHz", "-e cpu", "-e data", "perf")
    for title, arguments in {"Nodes from an array": [], "A malloc and free for each node": ["malloc"]}.items():
        program: Words = [*timed, compiled("bench/data/sweeps.c", scratch), *arguments]
        ratios: dict[str, list[float]] = {"cpu": [], "data": [], "perf": []}
        for _ in range(ROUNDS):
            alone = cpu_seconds(program)
            for name, found in ratios.items():
                prefix = [*perf, scratch / "perf.data", "--"] if name == "perf" else recording(scratch, name)
                found.append(cpu_seconds([*prefix, *program]) / alone)
        quartiles = ([f"{ratio - 1:+.1%}" for ratio in statistics.quantiles(found)] for found in ratios.values())
        print_row([title, *(f"{median} ({low} to {high})" for low, median, high in quartiles)])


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
