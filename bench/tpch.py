"""How much of warm TPC-H's task time gets an operator, what the hooks cost, and whether they change anything."""

import argparse
import json
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from common import ASCRIBE, REPOSITORY, TOOLS, Words, jdk_tool, print_heading, print_row, run

SET_UP = "[task set-up]"
# Spark orders parameters and subexpressions by identity hashes, which otherwise differ between any two runs.
CONSTANT_HASHES = "JAVA_TOOL_OPTIONS=-XX:+UnlockExperimentalVMOptions -XX:hashCode=2"


def collapsed(profile: Path, *query: str) -> Iterator[tuple[list[str], int]]:
    for line in run([ASCRIBE, "export", profile, "--format", "collapsed", *query]).splitlines():
        path, value = line.rsplit(" ", 1)
        yield path.split(";"), int(value)


def print_coverage(name: str, costs: Counter[str]) -> None:
    total = costs.total()
    on_operators = sum(cost for operator, cost in costs.items() if not operator.startswith("["))
    shares = [on_operators / total, on_operators / (total - costs[SET_UP])]
    top = ", ".join(f"{operator} {cost / total:.1%}" for operator, cost in costs.most_common(3))
    print_row([name, f"{total / 1e9:.1f} s", *(f"{share:.1%}" for share in shares), top])


def print_attribution(profile: Path, last_pass: int) -> None:
    by_query: dict[int, Counter[str]] = {number: Counter() for number in range(1, 23)}
    for (query, *levels), value in collapsed(profile, "--by", "operator", "--where", "task=^task"):
        if found := re.search(rf"\(pass {last_pass} Q(\d+)\)$", query):
            by_query[int(found[1])][levels[1].split(" #")[0]] += value
    print_heading("Query", "Task CPU", "On an operator", "Without task set-up", "Costliest")
    for number, costs in by_query.items():
        print_coverage(f"Q{number}", costs)
    whole = sum(by_query.values(), Counter[str]())
    print_coverage("All", whole)
    print("\nThe rest:", {name: f"{cost / whole.total():.2%}" for name, cost in whole.items() if name.startswith("[")})


def print_hooks(profile: Path) -> None:
    is_hook = re.compile(r"^java\.lang\.AscribeSpark|^ascribe_(agent|classfile)::").search
    stacks = list(collapsed(profile))
    hooks = sum(value for path, value in stacks if any(map(is_hook, path)))
    print(f"Hooks and class rewriting: {hooks / sum(value for _, value in stacks):.2%} of all CPU time")


def print_equal(what: str, recorded: Words, plain: Words, profile: Path) -> None:
    hooked = json.loads(run([ASCRIBE, "record", "-q", "-i", "5ms", "-o", profile, "--", *recorded]))
    equal = sum(one == other for one, other in zip(hooked, json.loads(run(plain)), strict=True))
    print(f"Equal with and without ascribe: the {what} of {equal} of {len(hooked)} queries")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", default="1")
    parser.add_argument("--passes", type=int, default=2, help="the last one is measured")
    parser.add_argument("--spark", choices=["3", "4"], default="4")
    parser.add_argument("--keep", type=Path, help="where to leave the profile")
    options = parser.parse_args()
    os.environ.update(JAVA_HOME=str(jdk_tool(17, "java").parents[1]), SPARK_LOCAL_IP="127.0.0.1")
    python = TOOLS / ("venv" if options.spark == "4" else "spark3") / "bin/python"
    with tempfile.TemporaryDirectory() as scratch:
        small, tables, profile = (
            Path(scratch, "small"),
            Path(scratch, "tables"),
            options.keep or Path(scratch, "profile"),
        )
        for scale, folder in [("0.01", small), (options.scale, tables)]:
            run([TOOLS / "venv/bin/tpchgen-cli", "parquet", "-s", scale, "-o", folder])
        job: Words = [python, REPOSITORY / "bench/tpch_job.py"]
        # Explaining a plan runs its broadcasts, so it gets the small tables.
        explaining: Words = ["env", CONSTANT_HASHES, *job, small, "code"]
        print_equal("generated code", explaining, explaining, Path(scratch, "explained"))
        print_equal("results", [*job, tables, str(options.passes)], [*job, tables, "1"], profile)
        print_attribution(profile, options.passes)
        print_hooks(profile)


if __name__ == "__main__":
    main()
