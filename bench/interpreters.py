"""Python profilers at 1 kHz: what each costs a real program, and how true it is on programs that know their profile.

The real program is the standard library's 2to3. It times its own work, so a profiler's start does not count.
"""

import argparse
import math
import random
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import median

from common import ASCRIBE, REPOSITORY, TOOLS, Words, print_heading, print_row, run, with_quartiles

PYTHON = TOOLS / "conda/python312/bin/python"
PEERS = TOOLS / "peers/bin"
SHAPES = ["split", "short", "deep", "generators", "callbacks", "threads"]
JOB = """
import lib2to3.refactor, pathlib, time
tool = lib2to3.refactor.RefactoringTool(lib2to3.refactor.get_fixers_from_package("lib2to3.fixes"))
library = pathlib.Path(pathlib.__file__).parent
start = time.perf_counter()
for name in ("argparse", "configparser", "mailbox"):
    tool.refactor_string((library / f"{name}.py").read_text(), name)
print("seconds", time.perf_counter() - start)
"""

# The names of the functions on each stack, without module and class.
Stacks = list[tuple[set[str], int]]
# Runs a command with a directory of its own, and gives its output and its stacks.
Profiler = Callable[[Words, Path], tuple[str, Stacks]]


def parse(collapsed: str, function: str) -> Stacks:
    rows = (line.rpartition(" ") for line in collapsed.splitlines() if line and not line.startswith("#"))
    return [(set(re.findall(function, f";{path};")), int(value)) for path, _, value in rows]


def plain(command: Words, _scratch: Path) -> tuple[str, Stacks]:
    return run(command), []


def ascribe(*flags: str) -> Profiler:
    def profile(command: Words, scratch: Path) -> tuple[str, Stacks]:
        output = run([ASCRIBE, "record", "-q", *flags, "-o", scratch, "--", *command])
        return output, parse(run([ASCRIBE, "export", "--format", "collapsed", scratch]), r"[.](\w+)(?=;)")

    return profile


def py_spy(*flags: str) -> Profiler:
    def profile(command: Words, scratch: Path) -> tuple[str, Stacks]:
        words: Words = [PEERS / "py-spy", "record", "-r", "1000", "-f", "raw", *flags, "-o", scratch / "stacks"]
        # It fails when it finds its child gone, after it has written everything.
        output = subprocess.run([*words, "--", *command], capture_output=True, text=True, check=False).stdout
        return output, parse((scratch / "stacks").read_text(), r";(\w+) \(")

    return profile


def austin(command: Words, scratch: Path) -> tuple[str, Stacks]:
    words: Words = [PEERS / "austin", "--sleepless", "-i", "1ms", "-o", scratch / "stacks", *command]
    output = subprocess.run(words, capture_output=True, text=True, check=False).stdout
    return output, parse((scratch / "stacks").read_text(), r"[:.](\w+):\d+(?=;)")


PROFILERS: dict[str, Profiler] = {
    "ascribe": ascribe(),
    "ascribe without BPF": ascribe("--engine", "perf"),
    "py-spy": py_spy(),
    "py-spy `--nonblocking`": py_spy("--nonblocking"),
    "Austin": austin,
}


def profiled(profiler: Profiler, command: Words) -> tuple[list[list[str]], Stacks]:
    scratch = Path(tempfile.mkdtemp())
    output, stacks = profiler(command, scratch)
    shutil.rmtree(scratch)
    return [[word.removeprefix("shapes.") for word in line.split()] for line in output.splitlines() if line], stacks


def slowdowns(rounds: int) -> dict[str, list[float]]:
    """A profiler has no figure for a round in which the program has not run to its end."""
    everyone, shuffler = {**PROFILERS, "plain": plain}, random.Random(1)
    added: dict[str, list[float]] = {name: [] for name in PROFILERS}
    for _ in range(rounds):
        took: dict[str, float] = {}
        for name in shuffler.sample(list(everyone), len(everyone)):
            said, _stacks = profiled(everyone[name], [PYTHON, "-W", "ignore", "-c", JOB])
            for words in said:
                if words[0] == "seconds":
                    took[name] = float(words[1])
        for name, values in added.items():
            if name in took:
                values.append(100 * (took[name] / took["plain"] - 1))
    return added


def error_and_impossible(profiler: Profiler, shape: str) -> tuple[float, float]:
    """The error is infinite if the program has not run to its end."""
    said, stacks = profiled(profiler, [PYTHON, "-B", REPOSITORY / "tests/truth/shapes.py", shape, "3"])
    truth = {words[1].split(".")[-1]: float(words[2]) for words in said if words[0] == "truth"}
    never = [set(words[1:]) for words in said if words[0] == "never"]
    if not truth:
        return math.inf, 0
    seen: Counter[str] = Counter()
    for functions, value in stacks:
        seen.update(dict.fromkeys(functions & set(truth), value))
    named = max(seen.total(), 1)
    impossible = sum(value for functions, value in stacks if any(pair <= functions for pair in never))
    return max(100 * abs(seen[name] / named - share) for name, share in truth.items()), 100 * impossible / named


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    print_heading("Profiler", *SHAPES, "Median error", "Most impossible")
    for name, profiler in PROFILERS.items():
        errors, impossible = zip(*(error_and_impossible(profiler, shape) for shape in SHAPES), strict=True)
        scores = [f"{error:.1f}" for error in (*errors, median(errors))]
        print_row([name, *scores, f"{max(impossible):.1f}%"])
    print_heading("Profiler", "Slowdown", "Rounds finished")
    for name, added in slowdowns(rounds).items():
        print_row([name, with_quartiles(added, "%"), str(len(added))])


if __name__ == "__main__":
    main()
