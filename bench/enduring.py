"""The programs that the soak and the fault trials profile, which check their own results while they run."""

import functools
import select
import subprocess
from dataclasses import dataclass
from pathlib import Path

from common import ASCRIBE, REPOSITORY, Words, jdk_tool, run

# A program that is silent for this many seconds hangs.
PATIENCE = 120


class Harm(Exception):
    """A program crashed, hung, changed its output or grew, or a profile is not what it should be."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Harm(otherwise)


@dataclass(frozen=True)
class Program:
    name: str
    words: tuple[str | Path, ...]

    @functools.cached_property
    def unprofiled_output(self) -> bytes:
        alone = subprocess.run([*self.words, "0"], stdin=subprocess.DEVNULL, capture_output=True, check=False)
        require(alone.returncode == 7, f"{self.name} fails without ascribe: {alone.stderr!r}")
        return alone.stdout.removeprefix(b"ready\n")


def build_programs(scratch: Path) -> dict[str, Program]:
    sources = ["programs/Endure.java", "programs/Stress.java", "truth/Churn.java", "truth/Truth.java"]
    run([jdk_tool(8, "javac"), "-d", scratch, *(REPOSITORY / "tests" / source for source in sources)])
    # A heap that is resident from the start does not pass for a leak.
    heap: Words = ["-Xms64m", "-Xmx64m", "-XX:+AlwaysPreTouch", "-XX:+UseG1GC", "-cp", scratch]
    programs = [Program(f"JDK {it}", (jdk_tool(it, "java"), *heap, "Endure")) for it in (8, 11, 17, 21, 25)]
    variants = {"C++": [], "counted C++": ["-finstrument-functions"], "OpenCL": ["-DWITH_OPENCL", "-lOpenCL"]}
    for number, (name, flags) in enumerate(variants.items()):
        binary = scratch / f"endure-{number}"
        compiler = ["c++", "-O1", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"]
        run([*compiler, REPOSITORY / "tests/programs/endure.cpp", *flags, "-ldl", "-o", binary])
        programs.append(Program(name, (binary,)))
    return {program.name: program for program in programs}


def recorder(flags: str, profile: Path) -> list[str | Path]:
    return [ASCRIBE, "record", "-q", "-o", profile, *flags.split()]


class Running:
    """A program that has said that it is ready. With a `prefix`, `process` is that and `pid` its child."""

    def __init__(self, program: Program, rest_milliseconds: int, prefix: Words = ()) -> None:
        self.program = program
        words = [*prefix, *program.words, str(rest_milliseconds)]
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        self.process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=nowhere, bufsize=0)
        self.expect(b"ready\n")
        own = self.process.pid
        self.pid = int(Path(f"/proc/{own}/task/{own}/children").read_text()) if prefix else own

    def line(self) -> bytes:
        assert self.process.stdout
        require(select.select([self.process.stdout], [], [], PATIENCE)[0], f"{self.program.name} hangs")
        return self.process.stdout.readline()

    def expect(self, output: bytes) -> None:
        for expected in output.splitlines(keepends=True):
            line = self.line()
            require(line == expected, f"{self.program.name} printed {line!r} for {expected!r}")

    def check_alive(self) -> None:
        assert self.process.stdin
        self.process.stdin.write(b"\n")
        self.expect(b"alive\n")

    def check_last_words(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        self.expect(self.program.unprofiled_output)

    def check_exit(self) -> None:
        self.check_last_words()
        status = self.process.wait(PATIENCE)
        require(status == 7 and not self.line(), f"{self.program.name} ended with status {status}")
