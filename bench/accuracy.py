"""How true each profiler is on programs that know their own profile, and how whole ascribe's stacks are elsewhere."""

import argparse
import sys
import tempfile
import zipfile
from pathlib import Path

from common import (
    ASCRIBE,
    ASYNC_PROFILER,
    REPOSITORY,
    TOOLS,
    Words,
    jdk_tool,
    print_heading,
    print_row,
    report,
    run,
    unpack_sources,
)

TRUTH = REPOSITORY / "tests/truth"
PROGRAMS = ["Split", "Bias", "Stubs", "Deep 100", "Deep 1000", "Deep 5000", "Idle", "Churn", "ShortThreads", "Virtual"]
WALL_PROGRAMS = ["Waits"]
PERIOD = 1_000_000


class Bench:
    """Each profiler's method returns what the program printed, and its collapsed stacks under their threads."""

    def __init__(self, jdk: int, seconds: int, scratch: Path) -> None:
        self.jdk, self.scratch = jdk, scratch
        self.java: Words = [jdk_tool(jdk, "java"), f"-Dseconds={seconds}", "-cp", scratch]
        run([jdk_tool(jdk, "javac"), "-d", scratch, *TRUTH.glob("*.java"), REPOSITORY / "bench/JfrStacks.java"])
        with zipfile.ZipFile(ASYNC_PROFILER) as jar:
            self.agent = jar.extract("linux-x64/libasyncProfiler.so", scratch)

    def record(self, flags: Words, command: Words) -> tuple[str, Path]:
        profile = Path(tempfile.mkdtemp(dir=self.scratch))
        return run([ASCRIBE, "record", "-q", "-o", profile, *flags, "--", *command]), profile

    def ascribe(self, source: str, program: Words) -> tuple[str, str]:
        said, profile = self.record(["-e", source], [*self.java, *program])
        return said, run([ASCRIBE, "export", profile, "--format", "collapsed", "--by", "thread,code"])

    def async_profiler(self, source: str, program: Words) -> tuple[str, str]:
        stacks = self.scratch / "async.txt"
        options = f"start,event={source},interval={PERIOD},threads,dot,total,collapsed,quiet,file={stacks}"
        return run([*self.java, f"-agentpath:{self.agent}={options}", *program]), stacks.read_text()

    def jfr(self, _source: str, program: Words) -> tuple[str, str]:
        recording = self.scratch / "recording.jfr"
        events = [
            f"+jdk.{event}#{setting}"
            for event in ("ExecutionSample", "NativeMethodSample")
            for setting in ("enabled=true", "period=1ms")
        ]
        said = run(
            [*self.java, f"-XX:StartFlightRecording=settings=none,{','.join(events)},filename={recording}", *program]
        )
        return said, run([*self.java, "JfrStacks", recording, str(PERIOD)])

    def score(self, said: str, stacks: str) -> str:
        files = [self.scratch / "said.txt", self.scratch / "stacks.txt"]
        for file, text in zip(files, (said, stacks), strict=True):
            file.write_text(text)
        return " / ".join(
            part.split()[1].rstrip("%") for part in run([sys.executable, TRUTH / "score.py", *files]).split(", ")
        )

    def compare(self) -> None:
        print_heading("Program", "ascribe", "async-profiler", "JFR")
        for program in PROGRAMS + WALL_PROGRAMS:
            source = "wall" if program in WALL_PROGRAMS else "cpu"
            profilers = [self.ascribe, self.async_profiler] + ([self.jfr] if source == "cpu" else [])
            scores = [self.score(*profiler(source, program.split())) for profiler in profilers]
            print_row([program, *scores, "has no wall clock"][:4])

    def real_programs(self) -> None:
        sources = unpack_sources(self.scratch)
        javac: Words = ["-nowarn", "-encoding", "UTF-8", "-d", sources, *sources.rglob("*.java")]
        spark: Words = [TOOLS / "venv/bin/python", REPOSITORY / "bench/query.py"]
        programs: dict[str, Words] = {
            f"javac, JDK {self.jdk}": [jdk_tool(self.jdk, "javac"), *javac],
            "PySpark, JDK 17": ["env", f"JAVA_HOME={TOOLS / 'jdk17'}", *spark],
            "xz, stripped": ["sh", "-c", 'xz -c "$0" >/dev/null', self.agent],
        }
        print_heading(
            "Program",
            "Samples",
            "Whole",
            "Whole without BPF",
            "Live reads right / wrong / refused",
            "Recorder's memory",
        )
        for name, command in programs.items():
            exact, fragments = (
                report(self.record(flags, command)[1]) for flags in (["--audit-live-reads"], ["--engine", "perf"])
            )
            counts = {diagnostic["code"]: diagnostic["count"] for diagnostic in exact["diagnostics"]}
            audit = " / ".join(str(counts.get(f"audit-{outcome}", 0)) for outcome in ("right", "wrong", "refused"))
            whole = [f"{100 * result['quality']['complete']:.2f}%" for result in (exact, fragments)]
            print_row(
                [
                    name,
                    f"{exact['quality']['samples']:,}",
                    *whole,
                    audit,
                    f"{exact['totals']['recorder-peak-memory'] / 1e6:.0f} MB",
                ]
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jdk", type=int, default=25, choices=[21, 25])
    parser.add_argument("--seconds", type=int, default=4)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.jdk, arguments.seconds, Path(scratch))
        print("Cells are complete % / error in points / coverage % / impossible %.")
        bench.compare()
        bench.real_programs()


if __name__ == "__main__":
    main()
