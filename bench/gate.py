"""How often the gate fails an unchanged Spark job, and whether it names a column that hashes a fifth more."""

import argparse
import json
import os
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

from common import ASCRIBE, REPOSITORY, TOOLS, jdk_tool, print_heading, print_row, report, run

Sides = tuple[list[Path], list[Path]]


def regressions(sides: Sides, options: list[str]) -> list[str]:
    before, after = sides
    words: list[str | Path] = [ASCRIBE, "diff", "--before", *before, "--after", *after, "--json", *options]
    gate = json.loads(subprocess.run(words, capture_output=True, text=True, check=False).stdout)["gate"]
    return [" > ".join(regression["path"]) for regression in gate["regressions"]]


def print_verdicts(title: str, unchanged: list[Sides], changed: list[Sides], options: list[str]) -> None:
    alarms = sum(bool(regressions(sides, options)) for sides in unchanged)
    named = sum(any("AS token at gate_job.py" in path for path in regressions(sides, options)) for sides in changed)
    print_row([title, f"{alarms} of {len(unchanged)}", f"{named} of {len(changed)}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10, help="of each of the two jobs, in turns")
    parser.add_argument("--fail-above", default="5%")
    parser.add_argument("--keep", type=Path, help="where to leave the profiles")
    arguments = parser.parse_args()
    os.environ.update(JAVA_HOME=str(jdk_tool(17, "java").parents[1]), SPARK_LOCAL_IP="127.0.0.1")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        old, new = ([folder / f"{name}{number}" for number in range(arguments.runs)] for name in ["old", "new"])
        job = [TOOLS / "venv/bin/python", REPOSITORY / "bench/gate_job.py"]
        for profiles in zip(old, new, strict=True):
            for profile, rounds in zip(profiles, ["10", "12"], strict=True):
                run([ASCRIBE, "record", "-q", "-o", profile, "--", *job, rounds])
        totals = [report(profile)["total"] / 1e9 for profile in old]
        print(f"The unchanged job took {min(totals):.1f} to {max(totals):.1f} s of CPU time.")

        print_heading("Runs a side", "An unchanged job fails", "The changed column is named")
        for basis in [[], ["--normalise"]]:
            options = ["--by", "operator", "--fail-above", arguments.fail_above, *basis]
            for size in [1, 3, arguments.runs // 2]:
                groups = [slice(start, start + size) for start in range(0, arguments.runs - size + 1, size)]
                unchanged = [(runs[one], runs[other]) for runs in [old, new] for one, other in pairwise(groups)]
                changed = [(old[group], new[group]) for group in groups]
                print_verdicts(" ".join([str(size), *basis]), unchanged, changed, options)


if __name__ == "__main__":
    main()
