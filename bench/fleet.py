"""Times `ascribe report` on a fleet's directories beside DuckDB, and on a tenth of them."""

import argparse
import json
import os
import random
import sys
import tempfile
from pathlib import Path

from common import ASCRIBE, compare, print_heading, run, synthetic_stacks

VARIANTS = 20
THREADS = 8
# The self time of each method, straight from the files. It does less than a report, which adds totals and a tree.
HOTTEST = """
WITH sums AS (
    SELECT code, sum(value) AS value FROM '{0}/**/events.parquet'
    WHERE metric = (SELECT id FROM '{0}/*-0/metrics.parquet' WHERE name = 'cpu' LIMIT 1) GROUP BY code)
SELECT name, sum(value) AS self FROM sums
JOIN (SELECT DISTINCT id, frame FROM '{0}/**/nodes.parquet') AS nodes ON nodes.id = code
JOIN (SELECT DISTINCT id, symbol FROM '{0}/**/frames.parquet') AS frames ON frames.id = frame
JOIN (SELECT DISTINCT id, name FROM '{0}/**/symbols.parquet') AS symbols ON symbols.id = symbol
GROUP BY name ORDER BY self DESC LIMIT 15
"""


def write_variant(directory: Path, number: int, samples: int, stacks: list[str]) -> None:
    """One host's minutes: hot stacks are much more likely than others, as they are in a service."""
    draws, text = random.Random(number), directory.with_suffix(".txt")
    with text.open("w") as out:
        for index in range(samples):
            thread, time = index % THREADS, 1000 + (index // THREADS + draws.random()) / 100
            out.write(f"worker-{thread} {number + 1}/{100 + thread} {time:.9f}: 10000000 cpu-clock:\n")
            out.write(stacks[int(draws.random() ** 8 * len(stacks))])
    run([ASCRIBE, "merge", text, "-o", directory])
    text.unlink()


def link_fleet(folder: Path, variants: list[Path], count: int) -> Path:
    """Each directory has a label of its own, so no two recordings' threads are the same to a reader."""
    for index in range(count):
        variant, directory = variants[index % len(variants)], folder / f"host-{index}"
        directory.mkdir(parents=True)
        for table in variant.glob("*.parquet"):
            os.link(table, directory / table.name)
        manifest = json.loads((variant / "profile.json").read_text())
        manifest["run"]["labels"] = {"instance": str(index)}
        (directory / "profile.json").write_text(json.dumps(manifest))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directories", type=int, default=2000)
    parser.add_argument("--samples", type=int, default=50_000, help="in each directory")
    parser.add_argument("--stacks", type=int, default=20_000, help="distinct in the fleet")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="make the fleet in this directory, or use the one there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = options.keep or Path(temporary)
        variants = [scratch / f"variant-{number}" for number in range(VARIANTS)]
        sizes = {scratch / f"fleet-{count}": count for count in [options.directories // 10, options.directories]}
        if not variants[0].exists():
            scratch.mkdir(exist_ok=True)
            stacks = [
                "".join(f"\t1 {name} (/app)\n" for name in stack[::-1]) for stack in synthetic_stacks(options.stacks)
            ]
            for number, variant in enumerate(variants):
                write_variant(variant, number, options.samples, stacks)
            for folder, count in sizes.items():
                link_fleet(folder, variants, count)
        print_heading("Input", "ascribe", "DuckDB", "DuckDB's time / ascribe's", "DuckDB's memory / ascribe's")
        for folder, count in sizes.items():
            duckdb = [sys.executable, "-c", f"import duckdb; duckdb.sql({HOTTEST.format(folder)!r}).fetchall()"]
            title = f"{count * options.samples:,} samples in {count:,} directories"
            compare(title, [ASCRIBE, "report", folder], duckdb, options.rounds)
        size = sum(file.stat().st_size for file in variants[0].iterdir())
        print(f"\nOne directory takes {size:,} bytes, of which its events take", end=" ")
        print(f"{(variants[0] / 'events.parquet').stat().st_size / options.samples:.1f} a sample.")


if __name__ == "__main__":
    main()
