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


def in_any_order(lines: list[str]) -> list[list[str]]:
    """The order of a split-off function's parameters differs between any two runs."""
    return [sorted(re.findall(r"\w+|\S", line)) for line in lines]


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
        job: Words = [python, REPOSITORY / "bench/tpch_job.py", small, tables]
        hooked = json.loads(run([ASCRIBE, "record", "-q", "-i", "5ms", "-o", profile, "--", *job, str(options.passes)]))
        print_attribution(profile, options.passes)
        print_hooks(profile)
        plain = json.loads(run([*job, "1"]))
    same_results = sum(rows == plain["results"][number] for number, rows in hooked["results"].items())
    same_code = sum(
        in_any_order(one) == in_any_order(other) for one, other in zip(hooked["code"], plain["code"], strict=True)
    )
    print(
        f"Equal with and without ascribe: {same_results} of 22 results, and {same_code} of 22 queries' generated code"
    )


if __name__ == "__main__":
    main()
